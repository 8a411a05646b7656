"""Counts across the fleet: the summary of its runs, and how often one incident's fault has struck.

Each reads a fixed span of days, so what else the bucket holds costs nothing.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from tfcoroner.model.incident import RUNNER_LOST, History, RedactedIncident, rfc3339
from tfcoroner.model.summary import Summary
from tfcoroner.outlets.delivery.bucket import BucketReader
from tfcoroner.outlets.delivery.failure import DeliveryError
from tfcoroner.outlets.delivery.run_bucket import RunBucketReader
from tfcoroner.recording.fleet import FleetReader
from tfcoroner.recording.live.lost_run import lost_incident
from tfcoroner.settings import Settings
from tfcoroner.store.history.query import RunFilters
from tfcoroner.store.query import Facets, Filters, Position
from tfcoroner.store.summary import Progress, SummaryReading, every_incident
from tfcoroner.summary.ledger import Ledger, victim_of
from tfcoroner.summary.versions import is_version, release_order

SAMPLE_A_DAY = 300
"""How many batches of runs are read of a day that is only compared with."""
COUNTED_DAYS = 30
"""An incident's fault is counted for this long before it and after it."""
GOOD_VERSION_SAMPLE = 100
_SPAN_MS = COUNTED_DAYS * 86_400_000


def fleet_summary(settings: Settings, filters: Filters, progress: Progress = str) -> Summary:
    reading, runs, fleet = SummaryReading(filters, progress), RunBucketReader(settings), FleetReader(settings)
    progress(f"Reading {runs.place}")
    for day in runs.days(
        reading.run_filters, SAMPLE_A_DAY, whole_from_ms=reading.since_ms, progress=progress
    ):
        reading.ledger.add_records(day)
    reading.read_incidents(BucketReader(settings).page)
    progress("Looking for lost runs")
    _add_lost_runs(reading.ledger, fleet, filters, is_bounded=False)
    reading.notices += [*runs.notices(), *fleet.notices()]
    return reading.summary()


def with_fleet_history(
    incident: RedactedIncident, settings: Settings, progress: Progress = str
) -> tuple[RedactedIncident, list[str]]:
    """Returns a copy whose history is the fleet's and not its own runner's, and what that may lack."""
    if incident.signature is None:
        return incident, []
    facets, time_ms = Facets.of(incident), Position.of(incident).time_ms
    span = Filters(since_ms=time_ms - _SPAN_MS, until_ms=time_ms + _SPAN_MS)
    ledger, notices = Ledger(), []
    ledger.add_incident(incident)
    if incident.cause == RUNNER_LOST:
        fleet = FleetReader(settings)
        progress("Looking for lost runs")
        _add_lost_runs(ledger, fleet, span, is_bounded=True)
        notices += fleet.notices()
    else:
        # The index's keys have the cause and the provider, so few other incidents are fetched.
        alike = replace(
            span, cause=facets.cause, role=facets.role, provider=facets.provider, signature=facets.signature
        )
        for count, other in enumerate(every_incident(BucketReader(settings).page, alike, set()), 1):
            ledger.add_incident(other)
            progress(f"Reading incidents: {count:,}")
    dead, (name, _) = ledger.runs(), victim_of(incident)
    history = History(occurrences=len(dead), first_seen=rfc3339(dead[0].time))
    if name:
        struck = {run.kind.version_of(name) for run in dead}
        own = (incident.history or History()).last_good_version
        try:
            found = _last_good_version(incident, struck, RunBucketReader(settings), progress)
        except DeliveryError as error:
            # A reader may be allowed only the incidents.
            notices.append(f"The fleet's last good version is not known. {error}")
            found = None
        history.last_good_version = found or (None if own in struck else own)
    return replace(incident, history=history), notices


def _add_lost_runs(ledger: Ledger, fleet: FleetReader, span: Filters, *, is_bounded: bool) -> None:
    for run in fleet.open_runs(span, is_bounded=is_bounded):
        if run.is_lost:
            # The earlier changes are not counted, and so are not fetched.
            ledger.add_incident(lost_incident(run, run.last.changes)[0], run.last.provider_versions)


def _last_good_version(
    incident: RedactedIncident, struck: Iterable[str | None], runs: RunBucketReader, progress: Progress
) -> str | None:
    """Returns the newest version before the victim's that ran well, in the same project if one did."""
    (name, version), facets = victim_of(incident), Facets.of(incident)
    time_ms, struck = Position.of(incident).time_ms, set(struck)
    good: set[tuple[bool, str]] = set()
    span = RunFilters(since_ms=time_ms - _SPAN_MS, until_ms=time_ms + 86_400_000)
    for day in runs.days(span, GOOD_VERSION_SAMPLE, progress=progress):
        for run in day:
            # Every `init` runs core well, and shows nothing.
            core = run.version if (run.tool, run.command) == (name, incident.run.command) else None
            used = run.provider_versions.get(name or "", core)
            is_older = version is None or release_order(used) < release_order(version)
            if used and run.outcome == "ok" and not run.incident and is_version(used) and is_older:
                good |= set() if used in struck else {(run.project == facets.project, used)}
        if any(is_in_project for is_in_project, _ in good):
            break
    return max(good, key=lambda one: (one[0], release_order(one[1])))[1] if good else None
