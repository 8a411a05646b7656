"""Judges snapshots and stores incidents, on a thread of its own so that a slow disk delays no event."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.daemon.failure_notes import FailureNotes
from tfcoroner.daemon.history_worker import HistoryWorker
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.run_record import RunRecord, Snapshot
from tfcoroner.model.verdict import Missing
from tfcoroner.outlets.delivery import Delivery
from tfcoroner.outlets.metrics import Metrics
from tfcoroner.recording.access import JobIdentities
from tfcoroner.recording.faults import contained
from tfcoroner.settings import Settings
from tfcoroner.store.writer import Store

MAX_WAITING = 4096
MAX_WAITING_LOG_BYTES = 16 << 20
MAX_UNSAVED = 16
RETRY_SECONDS = 5.0
PRUNE_SECONDS = 3600.0

_log = logging.getLogger(__name__)


class _Write(Struct):
    incident: RedactedIncident | None
    """None withdraws it."""
    files: list[Attachment] | None = None
    job: str = ""
    deliver: bool = False


class Recorder:
    def __init__(
        self, settings: Settings, store: Store, metrics: Metrics, delivery: Delivery, historian: HistoryWorker
    ) -> None:
        self.tickets = JobIdentities()
        self.remarks = FailureNotes(settings.state_path)
        self._settings, self._store, self._metrics, self._delivery = settings, store, metrics, delivery
        self._historian = historian
        self._cases: dict[str, RedactedIncident] = {}
        self._inherited: set[str] = set()
        self._unsaved: dict[str, _Write] = {}
        self._changed = threading.Condition()
        self._snapshots: dict[str, Snapshot] = {}
        self._chores: deque[Callable[[], None]] = deque()
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)

    def inherit(self, stored: list[RedactedIncident], live_keys: list[str]) -> None:
        """Takes up what an earlier daemon stored. Call it before `start`."""
        keys = {key[:6]: key for key in live_keys}
        for incident in stored:
            if key := keys.get(incident.id[-6:]):
                self._cases[key] = incident
                self._inherited.add(key)
            elif not incident.final:
                self._save(replace(incident, final=True), None, "", newly_final=True)

    def start(self) -> None:
        self._thread.start()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def report(self, snapshot: Snapshot) -> None:
        """Only a run's latest snapshot waits, so a crash loop cannot build a queue."""
        with self._changed:
            waiting = self._snapshots.get(snapshot.record.key)
            if waiting and waiting.final:
                snapshot = replace(snapshot, final=True)
            if waiting is None and len(self._snapshots) >= MAX_WAITING:
                self._metrics.store_failed()
                return
            if snapshot.logs and sum(map(_log_bytes, self._snapshots.values())) > MAX_WAITING_LOG_BYTES:
                lost = Missing(what="logs", why="Too many runs were waiting to be recorded.")
                snapshot = replace(snapshot, logs=[], missing=[*snapshot.missing, lost])
            self._snapshots[snapshot.record.key] = snapshot
            self._changed.notify()

    def later(self, chore: Callable[[], None]) -> None:
        """Runs it once every snapshot that waits has been dealt with."""
        with self._changed:
            if chore not in self._chores:
                self._chores.append(chore)
            self._changed.notify()

    def drain(self, seconds: float) -> bool:
        done = threading.Event()
        self.later(done.set)
        return done.wait(seconds)

    def attempt(self, write: Callable[[], None]) -> bool:
        try:
            write()
        except OSError as error:
            self._metrics.store_failed()
            if not self._unsaved:
                _log.warning("Cannot write to %s: %s.", self._settings.state_path, error.strerror)
            return False
        return True

    def _work(self) -> None:
        prune_at, retry_at = time.monotonic() + PRUNE_SECONDS, 0.0
        while True:
            with self._changed:
                if not self._snapshots and not self._chores:
                    self._changed.wait(RETRY_SECONDS if self._unsaved else PRUNE_SECONDS)
                job = self._next()
            with contained("recording a run"):
                if self._unsaved and time.monotonic() >= retry_at:
                    retry_at = time.monotonic() + RETRY_SECONDS
                    self._retry()
                job()
                if time.monotonic() >= prune_at:
                    prune_at = time.monotonic() + PRUNE_SECONDS
                    self.attempt(self._store.prune)
            del job

    def _next(self) -> Callable[[], None]:
        if self._snapshots:
            return partial(self._record, self._snapshots.pop(next(iter(self._snapshots))))
        return self._chores.popleft() if self._chores else lambda: None

    def _record(self, snapshot: Snapshot) -> None:
        from tfcoroner.recording.conclude import conclude
        from tfcoroner.recording.history_record import End, entry_of
        from tfcoroner.recording.recovery import with_last_recovery

        record = snapshot.record
        over = snapshot.final and record.ended is not None
        earlier = self._cases.pop(record.key, None) if over else self._cases.get(record.key)
        inherited = record.key in self._inherited
        if over:
            self._inherited.discard(record.key)
            self.tickets.note_run(record)
        conclusion = conclude(snapshot, self._settings, earlier.id if earlier else None)
        with contextlib.suppress(OSError):
            conclusion = conclusion.counted_in(self._store)
        found, incident = conclusion.found, conclusion.incident
        files: list[Attachment] | None = conclusion.files
        # What an earlier daemon stored had logs to go on, so it is as good as final.
        is_settled = earlier and (earlier.final or (inherited and not record.succeeded))
        stands = is_settled and not _corrects(earlier, incident)
        if earlier and stands:
            incident, files = _amended(earlier, incident, record.exit_code, snapshot.final), None
            if over and earlier.recovery and not earlier.recovery.run_ended:
                incident, files = with_last_recovery(incident, snapshot, found, self._settings.state_path)
        if incident:
            self._keep(record, incident, files, earlier, over=over)
        elif earlier:
            self._withdraw(record, earlier.id)
        if over:
            end = End.of("crashed" if stands else conclusion.outcome, found.version, incident)
            self._metrics.run_ended(end.outcome, record.peak_bytes or None)
            entry = entry_of(record, end, snapshot.secrets)
            self.attempt(partial(self._historian.remember, entry))
            self.remarks.note_end(snapshot, found, entry)

    def _keep(
        self,
        record: RunRecord,
        incident: RedactedIncident,
        files: list[Attachment] | None,
        earlier: RedactedIncident | None,
        *,
        over: bool,
    ) -> None:
        if not over:
            self._cases[record.key] = incident
        ticket = self.tickets.issue(incident.id, record)
        if incident != earlier or files is not None:
            was_final = earlier is not None and earlier.final
            incident.final |= was_final
            is_new = incident.final and not was_final
            self._save(
                incident, files, ticket.job, newly_final=is_new, corrected=was_final and files is not None
            )

    def _withdraw(self, record: RunRecord, incident_id: str) -> None:
        self._cases.pop(record.key, None)
        self.tickets.withdraw(incident_id)
        self._write(incident_id, _Write(None))

    def _save(
        self,
        incident: RedactedIncident,
        files: list[Attachment] | None,
        job: str,
        *,
        newly_final: bool,
        corrected: bool = False,
    ) -> None:
        write = _Write(incident, files, job, deliver=newly_final or corrected)
        if unsaved := self._unsaved.get(incident.id):
            write.files = unsaved.files if files is None else files
            write.deliver |= unsaved.deliver
        self._write(incident.id, write)
        # Counted even when the disk refuses it, so that the alert still fires.
        if newly_final:
            self._metrics.incident_final(incident)
            _log.info("Incident %s: %s (%s).", incident.id, incident.cause, incident.certainty)

    def _write(self, incident_id: str, write: _Write) -> None:
        def apply() -> None:
            if write.incident is None:
                self._store.withdraw(incident_id)
                return
            if write.deliver:
                self._delivery.enqueue(incident_id)
            self._store.put(write.incident, write.files, job=write.job)
            self._delivery.wake()

        if self.attempt(apply):
            self._unsaved.pop(incident_id, None)
        elif incident_id in self._unsaved or len(self._unsaved) < MAX_UNSAVED:
            self._unsaved[incident_id] = write

    def _retry(self) -> None:
        for incident_id, write in list(self._unsaved.items()):
            self._write(incident_id, write)


def _corrects(earlier: RedactedIncident | None, latest: RedactedIncident | None) -> bool:
    """Whether later evidence, such as a trace that core held back, explains an unexplained death."""
    if earlier is None or latest is None or latest.cause == earlier.cause:
        return False
    has_proof = latest.cause == "oom_kill" or latest.panic is not None
    return has_proof and earlier.cause in ("vanished", "killed")


def _amended(
    earlier: RedactedIncident, latest: RedactedIncident | None, exit_code: int | None, final: bool
) -> RedactedIncident:
    """A final incident only gains the run's status and new kinds of hazard."""
    kinds = {hazard.kind for hazard in earlier.hazards}
    added = [hazard for hazard in (latest.hazards if latest else ()) if hazard.kind not in kinds]
    run = earlier.run if exit_code is None else replace(earlier.run, exit_code=exit_code)
    return replace(earlier, final=earlier.final or final, run=run, hazards=earlier.hazards + added)


def _log_bytes(snapshot: Snapshot) -> int:
    return sum(len(piece) for log in snapshot.logs for piece in log.pieces)
