"""Works through one target's queue, on a thread of its own."""

import logging
import random
import threading
import time

from msgspec import Struct

from tfcoroner.outlets.delivery.failure import DeliveryError, problem_of
from tfcoroner.outlets.delivery.spool import Spool
from tfcoroner.outlets.delivery.targets import Target
from tfcoroner.outlets.metrics import Metrics, QueueSize
from tfcoroner.settings import Settings
from tfcoroner.store import record
from tfcoroner.store.folder import Folder

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 300.0
_HOLD_SECONDS = 60.0
"""How long an incident that is not yet final waits, when no `wake` comes, before it is looked at again."""
_SECOND_LOOK_SECONDS = 2.0
_log = logging.getLogger(__name__)


class _QueuedDelivery(Struct):
    """Its times are monotonic, so a step of the clock neither hastens nor stalls it."""

    queued: float
    ready: float
    attempts: int = 0
    was_missing: bool = False


class Courier:
    def __init__(self, name: str, target: Target, settings: Settings, metrics: Metrics) -> None:
        self.name = name
        self._target = target
        self._settings = settings
        self._metrics = metrics
        self._spool = Spool(settings.state_path, name)
        self._changed = threading.Condition()
        self._entries: dict[str, _QueuedDelivery] = {}
        self._length_and_oldest = (0, 0.0)
        self._pause = 0.0
        self._failed_at = self._paused_until = self._told_to_wait_until = self._hurry_until = 0.0
        self._last_problem: str | None = None
        self._wakes = 0
        self._stopping = False

    def start(self) -> None:
        now, wall = time.monotonic(), time.time()
        with self._changed:
            try:
                for queued, incident_id in self._spool.load():
                    self._entries[incident_id] = _QueuedDelivery(
                        queued=now - max(0, wall - queued), ready=now
                    )
            except OSError as error:
                self._spool_failed(error)
            self._settle()
        self._metrics.watch_backlog(self.name, self._backlog)
        threading.Thread(target=self._run, name=self.name, daemon=True).start()

    def enqueue(self, incident_id: str) -> None:
        now = time.monotonic()
        with self._changed:
            before = self._entries.get(incident_id)
            # A new entry even so: the version now in flight, if any, does not count for this one.
            self._entries[incident_id] = _QueuedDelivery(
                before.queued if before else now, ready=now + _HOLD_SECONDS
            )
            try:
                if before is None:
                    self._spool.add(incident_id, time.time())
            except OSError as error:
                self._spool_failed(error)
            self._settle()

    def wake(self) -> None:
        now = time.monotonic()
        with self._changed:
            self._wakes += 1
            for entry in self._entries.values():
                if entry.ready > now and not entry.was_missing:
                    entry.ready = now
                    # The pause may be for an incident that the target will never take.
                    self._paused_until = min(self._paused_until, self._failed_at + FIRST_PAUSE_SECONDS)
            self._changed.notify_all()

    def hurry_until(self, deadline: float) -> None:
        with self._changed:
            self._hurry_until = max(self._hurry_until, deadline)
            self.wake()

    def wait_until_empty(self, deadline: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._entries or self._stopping, deadline - time.monotonic())

    def waiting(self) -> list[str]:
        with self._changed:
            return list(self._entries)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()

    def _backlog(self) -> QueueSize:
        # No lock: it is held across writes, and a scrape must not wait for the disk.
        length, oldest = self._length_and_oldest
        return QueueSize(length, time.monotonic() - oldest if length else 0)

    def _run(self) -> None:
        while due := self._wait_for_due():
            try:
                self._attempt(*due)
            except Exception as error:
                retry_after = error.retry_after if isinstance(error, DeliveryError) else 0
                self._failed(due[1], problem_of(error), retry_after)

    def _wait_for_due(self) -> tuple[str, _QueuedDelivery] | None:
        with self._changed:
            while not self._stopping:
                if not self._entries:
                    self._changed.wait()
                    continue
                now = time.monotonic()
                hurried = now < self._hurry_until
                paused_until = self._paused_until
                if hurried:
                    paused_until = min(paused_until, self._failed_at + FIRST_PAUSE_SECONDS)
                first_ready = min(entry.ready for entry in self._entries.values())
                if (due := max(first_ready, paused_until, self._told_to_wait_until)) > now:
                    self._changed.wait(due - now)
                    continue
                ready = [pair for pair in self._entries.items() if pair[1].ready <= now]
                # On a machine about to go, the newest matters most. One that is refused blocks no other.
                return min(reversed(ready) if hurried else ready, key=lambda pair: pair[1].attempts)
            return None

    def _attempt(self, incident_id: str, entry: _QueuedDelivery) -> None:
        wakes = self._wakes
        stored = self._load(incident_id)
        if stored and stored.incident.final:
            self._target.send(stored.incident, stored.attachments)
            self._sent(incident_id, entry)
            return
        with self._changed:
            if self._wakes != wakes:
                # Its final `put` may have come since the load, so it stays ready.
                return
            if stored:
                entry.ready = time.monotonic() + _HOLD_SECONDS
            elif not entry.was_missing:
                # The `wake` may have been for another incident, with this one's `put` still to come.
                entry.was_missing, entry.ready = True, time.monotonic() + _SECOND_LOOK_SECONDS
            elif self._entries.get(incident_id) is entry and not self._stopping:
                self._drop(incident_id, "it is no longer in the store")
                self._settle()

    def _load(self, incident_id: str) -> record.Record | None:
        try:
            with Folder.open(self._settings.state_path) as state, state.child(record.FOLDER) as incidents:
                return record.load(incidents, incident_id, with_files=True)
        except (record.DamagedError, FileNotFoundError):
            return None

    def _sent(self, incident_id: str, entry: _QueuedDelivery) -> None:
        with self._changed:
            self._metrics.delivery_sent(self.name)
            if self._last_problem:
                _log.info("The %s works again.", self.name)
            self._pause, self._last_problem = 0, None
            if self._entries.get(incident_id) is entry and not self._stopping:
                del self._entries[incident_id]
                self._spool.remove(incident_id)
                self._settle()

    def _failed(self, entry: _QueuedDelivery, problem: str, retry_after: float) -> None:
        with self._changed:
            self._metrics.delivery_failed(self.name)
            if problem != self._last_problem:
                _log.warning("The %s failed, and will be tried again. %s", self.name, problem)
            self._last_problem = problem
            entry.attempts += 1
            self._pause = min(max(2 * self._pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
            self._failed_at = time.monotonic()
            # Spread out, so that a fleet does not come back in step after an outage.
            self._paused_until = self._failed_at + self._pause * random.uniform(0.5, 1)
            self._told_to_wait_until = self._failed_at + min(retry_after, LONGEST_PAUSE_SECONDS)

    def _settle(self) -> None:
        """Enforces the bound and tells everyone, after a change to the entries."""
        while len(self._entries) > self._settings.max_queue:
            self._drop(next(iter(self._entries)), "the queue is full; max_queue sets its size")
        oldest = next(iter(self._entries.values()), None)
        self._length_and_oldest = (len(self._entries), oldest.queued if oldest else 0)
        self._changed.notify_all()

    def _drop(self, incident_id: str, why: str) -> None:
        del self._entries[incident_id]
        self._spool.remove(incident_id)
        self._metrics.delivery_dropped(self.name)
        _log.warning("Incident %s will not reach the %s: %s.", incident_id, self.name, why)

    def _spool_failed(self, error: OSError) -> None:
        self._metrics.store_failed()
        _log.warning(
            "The %s queue is in memory only, and will not survive a restart: %s.", self.name, error.strerror
        )
