"""Holds the snapshots that wait to be judged, and decides which is next."""

import threading
import time

from msgspec.structs import replace

from tfcoroner.model.run_record import Snapshot
from tfcoroner.model.verdict import Missing
from tfcoroner.recording.access import JobIdentity

MAX_WAITING = 4096
MAX_WAITING_LOG_BYTES = 16 << 20
SPARE_LOG_BYTES = 2 << 20
LARGE_LOG_BYTES = 32 << 10
"""Judging more than this can take a noticeable time."""
YIELD_BYTES_PER_SECOND = 100 << 10
"""A snapshot lets smaller ones pass for one second for each so many bytes of its logs."""


class WaitingRun:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.log_bytes = snapshot, _log_bytes(snapshot)
        self.identity = JobIdentity.of(snapshot.record)
        self.turn = time.monotonic() + self.log_bytes / YIELD_BYTES_PER_SECOND
        self.recorded = threading.Event()


class Backlog:
    """It is not thread-safe. One run's snapshots are taken one at a time, so they are recorded in order."""

    def __init__(self) -> None:
        self._waiting: dict[str, WaitingRun] = {}
        self._taken: dict[str, WaitingRun] = {}

    def __bool__(self) -> bool:
        return bool(self._waiting or self._taken)

    def runs(self) -> list[WaitingRun]:
        return [*self._taken.values(), *self._waiting.values()]

    def add(self, snapshot: Snapshot) -> bool:
        """Returns whether there was room. Of each run, only the latest snapshot waits."""
        earlier = self._waiting.get(snapshot.record.key)
        if earlier is None and len(self._waiting) >= MAX_WAITING:
            return False
        held = sum(run.log_bytes for run in self._waiting.values() if run is not earlier)
        # Large logs get only part of the room, so that noisy jobs cost a quiet one nothing.
        room = MAX_WAITING_LOG_BYTES + (0 if _log_bytes(snapshot) > LARGE_LOG_BYTES else SPARE_LOG_BYTES)
        if snapshot.logs and held > room:
            lost = Missing(what="logs", why="Too many runs were waiting to be recorded.")
            snapshot = replace(snapshot, logs=[], missing=[*snapshot.missing, lost])
        run = self._waiting[snapshot.record.key] = WaitingRun(snapshot)
        if earlier:
            run.snapshot = replace(snapshot, final=snapshot.final or earlier.snapshot.final)
            run.turn, run.recorded = min(run.turn, earlier.turn), earlier.recorded
        return True

    def take(self, *, large: bool) -> WaitingRun | None:
        """Returns the next run with large logs, or with small ones. Pass it to `finish` afterwards."""
        ready = (
            run
            for key, run in self._waiting.items()
            if key not in self._taken and (run.log_bytes > LARGE_LOG_BYTES) == large
        )
        if run := min(ready, key=lambda one: one.turn, default=None):
            self._taken[run.snapshot.record.key] = self._waiting.pop(run.snapshot.record.key)
        return run

    def finish(self, run: WaitingRun) -> None:
        del self._taken[run.snapshot.record.key]
        run.recorded.set()


def _log_bytes(snapshot: Snapshot) -> int:
    return sum(len(piece) for log in snapshot.logs for piece in log.pieces)
