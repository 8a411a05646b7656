"""Reads the fleet's incidents: those that runners sent, and those of runs whose records stopped."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RUNNER_LOST, RedactedIncident, rfc3339
from tfcoroner.outlets.delivery.bucket import BucketReader
from tfcoroner.outlets.delivery.failure import DeliveryError
from tfcoroner.outlets.delivery.live_bucket import LiveBucketReader, OpenRun, run_of, time_ms
from tfcoroner.recording.corrections import corrects
from tfcoroner.settings import Settings
from tfcoroner.store.query import (
    DEFAULT_LIMIT,
    Filters,
    NoSuchIncidentError,
    Page,
    Position,
    id_time_ms,
    normal_prefix,
    only_match,
)
from tfcoroner.store.record import ID

MAX_LATER_INCIDENTS = 1000
"""How many IDs after a lost run's start are searched for its real incident."""
_PARALLEL_READS = 8
_ID_START = re.compile(r"\d{8}(?:T(\d{0,6}))?", re.ASCII)
_SPANS_MS = (86_400_000, 36_000_000, 3_600_000, 600_000, 60_000, 10_000, 1000)
"""The time that an ID's start leaves open, by how many digits follow its T."""
_GOES_AWAY = "A runner_lost incident goes away once its run is heard from again."


class FleetReader(BucketReader):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        with self._location.plain_errors():
            self._live = LiveBucketReader(self._location)
        self._files: dict[str, tuple[RedactedIncident, list[Attachment]]] = {}
        self._refusal: str | None = None

    def page(
        self, filters: Filters | None = None, cursor: str | None = None, limit: int = DEFAULT_LIMIT
    ) -> Page:
        filters = filters or Filters()
        sent = Page([]) if filters.cause == RUNNER_LOST else super().page(filters, cursor, limit)
        sent.incidents = _each_run_once(sent.incidents)
        if filters.cause not in (None, RUNNER_LOST) or filters.role or filters.provider or filters.version:
            return sent
        above = Position.from_cursor(cursor) if cursor else None
        below = Position.from_cursor(sent.next) if sent.next else None
        lost = self._lost_between(filters, above, below, limit + 1)
        merged = sorted([*sent.incidents, *lost], key=Position.of, reverse=True)
        cut = Position.of(merged[limit - 1]).cursor if len(merged) > limit else sent.next
        return replace(sent, incidents=merged[:limit], next=cut, notices=self.notices())

    def get(self, prefix: str | None = None) -> RedactedIncident:
        if prefix is None:
            newest = self.page(limit=1)
            return newest.incidents[0] if newest.incidents and not newest.damaged else super().get()
        start = normal_prefix(prefix)
        try:
            sent = [super().get(prefix)]
        except NoSuchIncidentError:
            sent = []
        found = sent if sent and ID.fullmatch(start) else [*sent, *self._lost_by_id(start)]
        try:
            only_match(start, [one.id for one in found], self.place)
        except NoSuchIncidentError as error:
            raise NoSuchIncidentError(f"{error} {_GOES_AWAY}") from None
        return found[0]

    def bundle_chunks(self, incident_id: str) -> Iterator[bytes]:
        if incident_id not in self._files:
            return super().bundle_chunks(incident_id)
        from tfcoroner.outlets.bundle.archive import bundle_bytes

        return iter([bundle_bytes(*self._files[incident_id])])

    def bundle_file(self, incident_id: str, path: str) -> bytes:
        if incident_id not in self._files:
            return super().bundle_file(incident_id, path)
        return b"".join(file.content for file in self._files[incident_id][1] if file.path == path)

    def open_runs(self, filters: Filters, *, is_bounded: bool = False) -> list[OpenRun]:
        """Returns the runs of that project and time whose end has not arrived, whether alive or lost."""
        try:
            with self._location.plain_errors():
                return self._live.open_runs(
                    filters.since_ms, filters.until_ms, filters.project, is_bounded=is_bounded
                )
        except DeliveryError as error:
            # A reader may be allowed only the incidents.
            if not error.is_refusal:
                raise
            self._refusal = f"Lost runs are left out, since v1/live/ cannot be read. {error}"
            return []

    def _lost_between(
        self, filters: Filters, above: Position | None, below: Position | None, limit: int
    ) -> list[RedactedIncident]:
        from tfcoroner.recording.live.lost_run import lost_run_id

        span = replace(
            filters,
            since_ms=below.time_ms if below else filters.since_ms,
            until_ms=above.time_ms if above else filters.until_ms,
        )
        runs = self.open_runs(span, is_bounded=filters.since_ms is None)
        placed = {Position(time_ms(run), lost_run_id(run)): run for run in runs if run.is_lost}
        inside = (at for at in placed if (not above or at < above) and (not below or at > below))
        return self._incidents_of([placed[at] for at in sorted(inside, reverse=True)], filters, limit)

    def _lost_by_id(self, start: str) -> list[RedactedIncident]:
        from tfcoroner.recording.live.lost_run import lost_run_id

        span = Filters()
        if known := _ID_START.match(start):
            clock = known[1] or ""
            if (since := id_time_ms(f"{start[:8]}T{clock:0<6}Z")) is None:
                return []
            span = Filters(since_ms=since, until_ms=since + _SPANS_MS[len(clock)])
        runs = self.open_runs(span, is_bounded=not known)
        named = [run for run in runs if run.is_lost and lost_run_id(run).startswith(start)]
        return self._incidents_of(named, Filters(), 2)

    def _incidents_of(self, runs: list[OpenRun], filters: Filters, limit: int) -> list[RedactedIncident]:
        from concurrent.futures import ThreadPoolExecutor

        found: list[RedactedIncident] = []
        rest = iter(runs)
        with self._location.plain_errors(), ThreadPoolExecutor(_PARALLEL_READS) as pool:
            while batch := list(islice(rest, limit - len(found))):
                found += filter(filters.has_facets_of, filter(None, pool.map(self._incident_of, batch)))
        return found

    def _incident_of(self, run: OpenRun) -> RedactedIncident | None:
        from tfcoroner.recording.live.lost_run import lost_incident

        if self._has_sent_its_incident(run):
            return None
        incident, files = lost_incident(run, self._live.changes_of(run))
        self._files[incident.id] = incident, files
        return incident

    def _has_sent_its_incident(self, run: OpenRun) -> bool:
        """That of a provider which died while the run went on does not count."""
        started = datetime.fromisoformat(run.last.run.started or run.last.time)
        ids = islice(self.ids_from(f"{started:%Y%m%dT%H%M}"), MAX_LATER_INCIDENTS)
        sent = (self.read(one) for one in ids if one.endswith(f"-{run_of(run.series)[:6]}"))
        return any(
            one and one.host.boot_id == run.last.host.boot_id and (not one.recovery or one.recovery.run_ended)
            for one in sent
        )

    def notices(self) -> list[str]:
        """Says what the search for lost runs may have missed."""
        notices = [self._refusal] if self._refusal else []
        if count := len(self._live.damaged):
            notices.append(
                f"Live runs whose records are damaged, or of a later release, are left out: {count}."
            )
        if (stop := self._live.stopped_at_ms) is not None:
            notices.append(f"Lost runs were looked for back to {rfc3339(stop / 1000)}. --since goes further.")
        return notices


def _each_run_once(incidents: list[RedactedIncident]) -> list[RedactedIncident]:
    """A daemon and `run` may both have sent one death. The incident that explains it better stays."""
    best: dict[str, RedactedIncident] = {}
    for one in incidents:
        run = next((key for key, other in best.items() if _are_of_one_run(one, other)), one.id)
        other = best.setdefault(run, one)
        if corrects(other, one) or (not corrects(one, other) and len(one.missing) < len(other.missing)):
            best[run] = one
    return sorted(best.values(), key=Position.of, reverse=True)


def _are_of_one_run(one: RedactedIncident, other: RedactedIncident) -> bool:
    """An ID ends with the start of its run's key."""
    is_alike = one.id[-6:] == other.id[-6:] and one.host.boot_id == other.host.boot_id
    return is_alike and bool(one.host.boot_id) and one.run.command == other.run.command
