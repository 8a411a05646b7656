"""The run has been told to stop. A CI system kills it some seconds later, if it has not."""

from msgspec.structs import replace

from tfcoroner.conditions.condition import Condition, StackRequest
from tfcoroner.model.run_record import CANCEL_SIGNALS
from tfcoroner.model.stacks import Wait

SHORTEST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 30.0
UNWINDING_SECONDS = 5.0
"""If a stalled run stops within this, the look that shows its wait stays the last."""


class Cancelled(Condition):
    _look_at = 0.0

    def ask(self, now: float) -> StackRequest | None:
        run = self.run
        if run.observed.cancelled is None:
            core = run.record.processes[0]
            sent = core.first_signal(*CANCEL_SIGNALS) if core.signals else None
            signs = sent.time if sent else None, run.record.job_cancelled, run.progress.interrupted
            if not any(signs):
                return None
            run.observed = replace(run.observed, cancelled=min(filter(None, signs)))
            if run.observed.stall:
                self._look_at = now + UNWINDING_SECONDS
        return StackRequest(list(run.alive.values())) if now >= self._look_at else None

    def looked(self, waits: list[Wait] | None, now: float) -> None:
        age = now - (self.run.observed.cancelled or now)
        self._look_at = now + min(max(SHORTEST_PAUSE_SECONDS, age / 2), LONGEST_PAUSE_SECONDS)
