"""Decides from the sizes alone when the guard acts, and when it measures next.

A run that would have finished must not be stopped, so every step comes as late as it can. Growth is
expected to go on only for as long as it has lasted: one short burst brings no step much nearer.
"""

import bisect
import enum
from typing import NamedTuple

MIB = 1 << 20
SAVE_SHARE, SAVE_LEAST_BYTES, SAVE_MOST_BYTES = 0.03, 12 * MIB, 256 * MIB
"""The room that is kept for core to save in, when memory grows slowly."""
EARLIEST_SHARE = 0.09
"""However fast memory grows, nothing is done while more than this share of the limit is free."""
OWN_BYTES = 32 * MIB
"""About what `run` itself holds. The job would have had that room without it."""

KILL_SECONDS = 0.1
"""The warning that is needed to kill a provider, which ends its growth at once."""
SAVE_SECONDS = 2.0
"""The warning that is needed for core to save, when the growth cannot be ended."""
INTERRUPT_SECONDS = 0.5
"""With less time than this, an interrupt alone is not enough."""
LAST_SECONDS = 0.002

FASTEST_BYTES_PER_SECOND = 4 << 30
SHORTEST_PAUSE, CALM_PAUSE, LONGEST_PAUSE = 0.001, 0.025, 1.0
"""Only a run that is growing is measured more often than CALM_PAUSE."""
_RATE_SECONDS = 0.05
_SAMPLES_TO_THE_STEP = 4


class GuardAction(enum.IntEnum):
    """Each includes those before it."""

    WAIT = enum.auto()
    INTERRUPT = enum.auto()
    KILL_PROVIDERS = enum.auto()
    KILL_CORE = enum.auto()


class Growth:
    """How much memory was held during the last few seconds."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._sizes: list[int] = []

    def add(self, time: float, size: int) -> None:
        self._times.append(time)
        self._sizes.append(size)
        old = max(0, bisect.bisect(self._times, time - SAVE_SECONDS) - 1)
        del self._times[:old], self._sizes[:old]

    @property
    def latest(self) -> int:
        return self._sizes[-1]

    def within(self, seconds: float) -> int:
        """Returns the bytes gained in that time, or in its last part if memory fell before that."""
        return max(0, self.latest - min(self._before(seconds), self._before(seconds / 8)))

    def _before(self, seconds: float) -> int:
        times, sizes = self._times, self._sizes
        then = times[-1] - seconds
        if not (after := bisect.bisect(times, then)):
            return sizes[0]
        share = (then - times[after - 1]) / (times[after] - times[after - 1])
        return sizes[after - 1] + int(share * (sizes[after] - sizes[after - 1]))


class MemoryForecast(NamedTuple):
    limit: int
    room: int
    growth: Growth

    def step(self, *, provider_grows: bool) -> GuardAction:
        room, gained = self.room, self.growth.within
        if room > self.threshold(provider_grows=provider_grows) or not gained(SAVE_SECONDS):
            return GuardAction.WAIT
        if room > self._room_to_save / 2 + gained(INTERRUPT_SECONDS):
            return GuardAction.INTERRUPT
        if provider_grows or room > self._room_to_save / 4 + gained(LAST_SECONDS):
            return GuardAction.KILL_PROVIDERS
        return GuardAction.KILL_CORE

    def threshold(self, *, provider_grows: bool) -> int:
        """Returns the room at which the first step is taken."""
        least = self._room_to_save
        earliest = max(least, int(self.limit * EARLIEST_SHARE) - OWN_BYTES)
        return min(earliest, least + self.growth.within(KILL_SECONDS if provider_grows else SAVE_SECONDS))

    def pause(self) -> float:
        """Returns the seconds until the next measurement."""
        distance = self.room - self.threshold(provider_grows=False)
        if distance <= 0:
            distance = max(0, self.room) // _SAMPLES_TO_THE_STEP
        pause = min(max(distance / FASTEST_BYTES_PER_SECOND, CALM_PAUSE), LONGEST_PAUSE)
        if rate := self.growth.within(_RATE_SECONDS) / _RATE_SECONDS:
            return min(pause, max(distance / rate / _SAMPLES_TO_THE_STEP, SHORTEST_PAUSE))
        return pause

    @property
    def _room_to_save(self) -> int:
        wanted = min(max(self.limit * SAVE_SHARE, SAVE_LEAST_BYTES), SAVE_MOST_BYTES)
        return int(min(wanted, self.limit * EARLIEST_SHARE))
