"""Tends the history on a thread of its own: takes in new runs, prunes, sets the metric, and sends batches."""

import logging
import threading
import time
from typing import TYPE_CHECKING

from tfcoroner.errors import UserError
from tfcoroner.model.incident import rfc3339
from tfcoroner.outlets.metrics import Metrics
from tfcoroner.recording.faults import contained
from tfcoroner.settings import Settings
from tfcoroner.store.limits import SteadyClock

if TYPE_CHECKING:
    from tfcoroner.store.history.inbox import Entry
    from tfcoroner.store.history.tables import Tables

AFTER_A_RUN_SECONDS = 3.0
BATCH_SECONDS = 60.0
IDLE_SECONDS = 300.0
"""`run` may leave records in the same folder, and runs grow old."""
HURRIED_SECONDS = 1.0
HEADROOM_DAYS = 7
_WORK_SECONDS = 1.0

_log = logging.getLogger(__name__)


class HistoryWorker:
    """Thread-safe."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._clock = SteadyClock()
        self._changed = threading.Condition()
        self._due = self._send_at = self._hurry_until = 0.0
        self._asked = self._done = 0
        """Each `hurry` has a number. A round that leaves nothing unsent answers all those before it."""
        self._last_problem: str | None = None

    def start(self) -> None:
        threading.Thread(target=self._work, name="historian", daemon=True).start()

    def remember(self, entry: "Entry") -> None:
        """Raises OSError."""
        from tfcoroner.store.history import inbox

        inbox.leave(self._settings.state_path, [entry])
        self._wake_by(time.monotonic() + AFTER_A_RUN_SECONDS)

    def hurry_until(self, deadline: float) -> int:
        """Returns what to pass to `wait`."""
        with self._changed:
            self._asked += 1
            self._hurry_until = max(self._hurry_until, deadline)
            self._wake_by(0)
            return self._asked

    def wait(self, asked: int, deadline: float) -> bool:
        """Whether every run that had been recorded by then is in the bucket, if there is one."""
        with self._changed:
            is_done = self._changed.wait_for(lambda: self._done >= asked, deadline - time.monotonic())
        return is_done or not self._settings.upload_url

    def _wake_by(self, moment: float) -> None:
        with self._changed:
            if moment < self._due:
                self._due = moment
                self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                while (pause := self._due - time.monotonic()) > 0:
                    self._changed.wait(pause)
                self._due, asked = time.monotonic() + IDLE_SECONDS, self._asked
            is_all_sent = False
            with contained("tending the history"):
                is_all_sent = self._round(
                    is_hurried=asked > self._done and time.monotonic() < self._hurry_until
                )
            with self._changed:
                now = time.monotonic()
                if is_all_sent or not self._settings.upload_url:
                    self._done = asked
                    self._changed.notify_all()
                else:
                    self._wake_by(
                        now + HURRIED_SECONDS if now < self._hurry_until else max(self._send_at, now + 1)
                    )

    def _round(self, *, is_hurried: bool) -> bool:
        """Returns whether nothing is left to send."""
        from tfcoroner.store.history.keeper import has_history, open_to_keep

        try:
            if not has_history(self._settings.state_path):
                return True
            with open_to_keep(self._settings.state_path) as history:
                history.take_in()
                may_send = is_hurried or time.monotonic() >= self._send_at
                is_all_sent = not self._settings.upload_url or (may_send and self._send(history.tables))
                # After a change of limits or of release there may be much to do, and a flush must not wait.
                stop_at = time.monotonic() + _WORK_SECONDS
                history.prune(self._settings, self._clock.now(), lambda: time.monotonic() > stop_at)
                history.tables.refresh_summaries(lambda: time.monotonic() > stop_at)
                if time.monotonic() > stop_at:
                    self._wake_by(stop_at + _WORK_SECONDS)
                since = rfc3339(time.time() - HEADROOM_DAYS * 86_400)
                self._metrics.least_headroom(history.tables.summaries.least_headroom(since))
        except OSError as error:
            self._metrics.store_failed()
            self._send_at = time.monotonic() + BATCH_SECONDS
            self._complain(f"Cannot keep the history in {self._settings.state_path}: {error.strerror}.")
            return False
        if is_all_sent:
            self._last_problem = None
        return is_all_sent

    def _send(self, tables: "Tables") -> bool:
        from tfcoroner.outlets.delivery.run_bucket import RunBucket

        while (batch := tables.next_batch()) is not None:
            self._send_at = time.monotonic() + BATCH_SECONDS
            try:
                if batch:
                    RunBucket(self._settings).send(batch)
            except UserError as error:
                self._metrics.delivery_failed("upload")
                self._complain(f"The upload of runs failed, and will be tried again. {error}")
                return False
            tables.note_batch_sent()
        return True

    def _complain(self, problem: str) -> None:
        if problem != self._last_problem:
            _log.warning("%s", problem)
        self._last_problem = problem
