"""Sends the daemon's traces from a thread of its own, so that a slow collector delays nothing else."""

import logging
import threading
import time
from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING

from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.past_run import PastRun
from tfcoroner.model.run_record import Snapshot
from tfcoroner.model.trace import MAX_WAITING_SPANS, RedactedTrace, batches
from tfcoroner.outlets.delivery.failure import DeliveryError, problem_of
from tfcoroner.outlets.delivery.otel_settings import OTEL, check_otel_variables
from tfcoroner.outlets.metrics import Metrics
from tfcoroner.redaction.redactor import Redactor

if TYPE_CHECKING:
    from tfcoroner.outlets.delivery.otel import OtelCollector

FIRST_PAUSE_SECONDS = 1.0
LAST_PAUSE_SECONDS = 300.0

_log = logging.getLogger(__name__)


class TraceSender:
    """Thread-safe. Traces wait only in memory. When there are too many, those with no death go first."""

    def __init__(self, metrics: Metrics) -> None:
        check_otel_variables()
        self._metrics = metrics
        self._changed = threading.Condition()
        self._waiting: deque[RedactedTrace] = deque()
        self._spans = 0
        self._is_sending = False
        self._retry_at = self._pause = 0.0
        self._problem: str | None = None
        threading.Thread(target=self._work, name="traces", daemon=True).start()

    def add_run(
        self, snapshot: Snapshot, run: PastRun, incident: RedactedIncident | None, files: list[Attachment]
    ) -> None:
        from tfcoroner.recording.trace import trace_of

        redactor = Redactor(snapshot.secrets)
        self.add(trace_of(snapshot.record, snapshot.change_times, redactor, run, incident, files))

    def add(self, trace: RedactedTrace) -> None:
        with self._changed:
            self._waiting.append(trace)
            self._spans += trace.span_count
            while self._spans > MAX_WAITING_SPANS:
                dropped = next((one for one in self._waiting if not one.has_death), self._waiting[0])
                self._waiting.remove(dropped)
                self._spans -= dropped.span_count
            self._changed.notify_all()

    def flush(self, deadline: float) -> bool:
        """Tries at once, and returns whether all is sent. It does not wait out a collector that is down."""
        with self._changed:
            self._retry_at = 0.0
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_idle() or self._retry_at, deadline - time.monotonic())
            return self._is_idle()

    def _is_idle(self) -> bool:
        return not (self._waiting or self._is_sending)

    @cached_property
    def _collector(self) -> "OtelCollector":
        from tfcoroner.outlets.delivery.otel import OtelCollector

        return OtelCollector()

    def _work(self) -> None:
        while True:
            with self._changed:
                while not self._waiting or self._retry_at > time.monotonic():
                    self._changed.wait(self._retry_at - time.monotonic() if self._waiting else None)
                batch = [self._waiting.popleft() for _ in next(batches(self._waiting))]
                self._spans -= sum(trace.span_count for trace in batch)
                self._is_sending = True
            pause = self._attempt(batch)
            with self._changed:
                self._is_sending, self._retry_at = False, pause and time.monotonic() + pause
                if pause:
                    self._waiting.extendleft(reversed(batch))
                    self._spans += sum(trace.span_count for trace in batch)
                self._changed.notify_all()

    def _attempt(self, batch: list[RedactedTrace]) -> float:
        """Returns how long to wait before the batch is tried again, or 0 if it is done with."""
        try:
            self._collector.send(batch)
        except Exception as error:
            self._metrics.delivery_failed(OTEL)
            if (problem := problem_of(error)) != self._problem:
                _log.warning("Traces do not reach the OpenTelemetry collector. %s", problem)
            self._problem = problem
            if isinstance(error, DeliveryError) and not error.is_refusal:
                pause = max(FIRST_PAUSE_SECONDS, 2 * self._pause, error.retry_after)
                self._pause = min(pause, LAST_PAUSE_SECONDS)
                return self._pause
        else:
            if self._problem:
                _log.info("Traces reach the OpenTelemetry collector again.")
            self._problem = None
        self._pause = 0.0
        return 0.0
