"""Interrupts each core once when the job's time is nearly up, to save its state and free its lock."""

import time

from tfcoroner.wrap.relay.notices import Notices
from tfcoroner.wrap.relay.stop import OrderlyStop

TIMED_OUT = 124
"""As `timeout` ends. It stands in only for a status of 0."""
LOOK_SECONDS = 0.2
NEVER = float("inf")


class Deadline:
    def __init__(self, seconds: float | None, stop: OrderlyStop, notices: Notices) -> None:
        self.due = NEVER if seconds is None else time.monotonic() + seconds
        self._stop, self._notices = stop, notices
        self._has_passed = False

    def act(self) -> None:
        is_first, self._has_passed = not self._has_passed, True
        try:
            cores = self._stop.cores()
        except (MemoryError, OSError) as error:
            self._notices.warn(f"the deadline has passed, but Terraform could not be found: {error!r}.")
            self.due = NEVER
            return
        if not is_first:
            self._stop.interrupt_latecomers(cores, "deadline")
        elif not cores:
            self._notices.warn(
                "the deadline has passed while no Terraform runs. One that starts is interrupted."
            )
        else:
            for core in cores:
                self._stop.interrupt(core, "deadline")
        self.due = time.monotonic() + LOOK_SECONDS
