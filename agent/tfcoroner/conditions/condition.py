"""What a condition is, and what it may ask for."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from tfcoroner.model.need import Fullness
from tfcoroner.model.run_record import ProcessRecord
from tfcoroner.model.stacks import Look, Stall, Wait
from tfcoroner.settings import Settings
from tfcoroner.tracking.run import NEVER, LiveRun


class NearLimit(NamedTuple):
    fullness: Fullness
    largest: ProcessRecord
    look: Look | None


Alarm = Stall | NearLimit


class Surroundings(NamedTuple):
    settings: Settings
    runs: Collection[LiveRun]
    sample: Callable[[LiveRun, float], None]
    """Measures a run ahead of its turn."""
    raise_alarm: Callable[[LiveRun, Alarm], None]


class StackRequest(NamedTuple):
    """For a look at these processes' stacks."""

    processes: list[ProcessRecord]
    pause_seconds: float | None = None
    """If set, they are read several times, this far apart, to tell what the run waits for."""


class Condition:
    """One run's detector. It is asked after each sample, and at `due`, on the event loop."""

    def __init__(self, run: LiveRun, around: Surroundings) -> None:
        self.run, self.around = run, around
        self.due = NEVER

    def ask(self, now: float) -> StackRequest | None:
        """A request that cannot be served now is dropped, so make it again while it still matters."""
        raise NotImplementedError

    def still_matters(self, now: float) -> bool:
        """If not, the look that it asked for is thrown away, and replaces no earlier one."""
        return True

    def looked(self, waits: list[Wait] | None, now: float) -> None:
        """The look that it asked for is over, and the stacks are in `run.observed`."""
        raise NotImplementedError
