"""Judges snapshots and stores incidents, off the event loop, so that a slow disk delays no event.

One thread is the store's only writer. A second one judges the runs that have large logs, so that a noisy job
does not hold up a quiet one's incident.
"""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.daemon.backlog import Backlog, WaitingRun
from tfcoroner.daemon.failure_notes import FailureNotes
from tfcoroner.daemon.history_worker import HistoryWorker
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.run_record import RunRecord, Snapshot
from tfcoroner.outlets.delivery import Delivery
from tfcoroner.outlets.metrics import Metrics
from tfcoroner.recording.access import JobIdentities
from tfcoroner.recording.corrections import amended, corrects
from tfcoroner.recording.faults import contained
from tfcoroner.settings import Settings
from tfcoroner.store.writer import Store

if TYPE_CHECKING:
    from tfcoroner.daemon.trace_sender import TraceSender
    from tfcoroner.recording.conclude import Conclusion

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
        self.remarks = FailureNotes(settings)
        self._settings, self._store, self._metrics, self._delivery = settings, store, metrics, delivery
        self._historian = historian
        self.traces: TraceSender | None = None
        self._incidents: dict[str, RedactedIncident] = {}
        self._inherited: set[str] = set()
        self._unsaved: dict[str, _Write] = {}
        self._changed = threading.Condition()
        self._backlog = Backlog()
        self._judged: deque[tuple[WaitingRun, Conclusion | None]] = deque()
        self._chores: deque[Callable[[], None]] = deque()
        self._threads = (
            threading.Thread(target=self._work, name="recorder", daemon=True),
            threading.Thread(target=self._judge_large_logs, name="large-logs", daemon=True),
        )

    def inherit(self, stored: list[RedactedIncident], live_keys: list[str]) -> None:
        """Takes up what an earlier daemon stored. Call it before `start`."""
        keys = {key[:6]: key for key in live_keys}
        for incident in stored:
            if key := keys.get(incident.id[-6:]):
                self._incidents[key] = incident
                self._inherited.add(key)
            elif not incident.final:
                self._save(replace(incident, final=True), None, "", newly_final=True)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def report(self, snapshot: Snapshot) -> None:
        with self._changed:
            if not self._backlog.add(snapshot):
                self._metrics.store_failed()
            self._changed.notify_all()

    def waiting(self) -> list[WaitingRun]:
        """Returns the runs that have been reported and are not yet recorded."""
        with self._changed:
            return self._backlog.runs()

    def holds(self, run_key: str) -> bool:
        """Whether the run is still to be judged."""
        return any(run.snapshot.record.key == run_key for run in self.waiting())

    def later(self, chore: Callable[[], None]) -> None:
        """Runs it once every snapshot that waits has been dealt with."""
        with self._changed:
            if chore not in self._chores:
                self._chores.append(chore)
            self._changed.notify_all()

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
                job = self._changed.wait_for(self._next, RETRY_SECONDS if self._unsaved else PRUNE_SECONDS)
            with contained("recording a run"):
                if job:
                    job()
                if self._unsaved and time.monotonic() >= retry_at:
                    retry_at = time.monotonic() + RETRY_SECONDS
                    self._retry()
                if time.monotonic() >= prune_at:
                    prune_at = time.monotonic() + PRUNE_SECONDS
                    self.attempt(self._store.prune)
            del job

    def _next(self) -> Callable[[], None] | None:
        if self._judged:
            return partial(self._finish, *self._judged.popleft())
        if run := self._backlog.take(large=False):
            return lambda: self._finish(run, self._conclude(run.snapshot))
        return self._chores.popleft() if self._chores and not self._backlog else None

    def _judge_large_logs(self) -> None:
        while True:
            with self._changed:
                run = self._changed.wait_for(partial(self._backlog.take, large=True))
            assert run
            conclusion = self._conclude(run.snapshot)
            with self._changed:
                self._judged.append((run, conclusion))
                self._changed.notify_all()
                # A slow disk must not let judged runs pile up outside the backlog's limit.
                self._changed.wait_for(run.recorded.is_set)
            del run, conclusion

    def _conclude(self, snapshot: Snapshot) -> "Conclusion | None":
        with contained("judging a run"):
            from tfcoroner.recording.conclude import conclude

            earlier = self._incidents.get(snapshot.record.key)
            return conclude(snapshot, self._settings, earlier.id if earlier else None)
        return None

    def _finish(self, run: WaitingRun, conclusion: "Conclusion | None") -> None:
        with contained("recording a run"):
            if conclusion:
                self._record(run.snapshot, conclusion)
        with self._changed:
            self._backlog.finish(run)
            self._changed.notify_all()

    def _record(self, snapshot: Snapshot, conclusion: "Conclusion") -> None:
        from tfcoroner.recording.history_record import End, entry_of
        from tfcoroner.recording.recovery import with_last_recovery

        record = snapshot.record
        over = snapshot.final and record.ended is not None
        earlier = self._incidents.pop(record.key, None) if over else self._incidents.get(record.key)
        inherited = record.key in self._inherited
        if over:
            self._inherited.discard(record.key)
            self.tickets.note_run(record)
        with contextlib.suppress(OSError):
            conclusion = conclusion.counted_in(self._store)
        found, incident = conclusion.found, conclusion.incident
        files: list[Attachment] | None = conclusion.files
        # What an earlier daemon stored had logs to go on, so it is as good as final.
        is_settled = earlier and (earlier.final or (inherited and not record.succeeded))
        stands = earlier and is_settled and not corrects(earlier, incident)
        if earlier and stands:
            incident, files = amended(earlier, incident, record.exit_code, final=snapshot.final), None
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
            if self.traces:
                self.traces.add_run(snapshot, entry.run, incident, files or conclusion.files)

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
            self._incidents[record.key] = incident
        ticket = self.tickets.issue(incident.id, record)
        if incident != earlier or files is not None:
            was_final = earlier is not None and earlier.final
            incident.final |= was_final
            is_new = incident.final and not was_final
            self._save(
                incident, files, ticket.job, newly_final=is_new, corrected=was_final and files is not None
            )

    def _withdraw(self, record: RunRecord, incident_id: str) -> None:
        self._incidents.pop(record.key, None)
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
