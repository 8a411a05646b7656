"""The run's memory is near its limit, or climbs so fast that it soon will be."""

from collections import deque

from tfcoroner.conditions.condition import Condition, NearLimit, StackRequest, Surroundings
from tfcoroner.model.run_record import ProcessRecord
from tfcoroner.model.stacks import Wait
from tfcoroner.tracking.run import NEVER, LiveRun

NEAR_RATIO = 0.85
CLIMB_SECONDS = 2.0
CLIMB_SHARE = 1 / 4
"""A run climbs fast if it took this share of the room that is left within CLIMB_SECONDS."""
LEAST_CLIMB_BYTES = 16 << 20
STEP_SHARE = 1 / 8
"""It is read again when it has taken this share of the room that is left, or after STEADY_SECONDS."""
LEAST_STEP_BYTES = 1 << 20
STEADY_SECONDS = 5.0
FRESH_SECONDS = 1.0
FASTEST_BYTES_PER_SECOND = 1 << 30
"""Samples come often enough that a run which grows this fast is measured before it meets its limit."""
SHORTEST_SAMPLE_SECONDS = 0.1
CLIMBING_SAMPLE_SECONDS = 0.025
SAMPLE_SECONDS_PER_RUN = 0.02
"""Bounds the cost when a machine that is nearly full has many runs."""


class MemoryShort(Condition):
    def __init__(self, run: LiveRun, around: Surroundings) -> None:
        super().__init__(run, around)
        self._sizes = deque([(run.record.processes[0].started, 0)])
        self._looked_at = -NEVER
        self._at_look: dict[int, int] = {}
        self._asked_at: dict[int, int] = {}
        self._has_alarmed = False

    def ask(self, now: float) -> StackRequest | None:
        run = self.run
        if now >= self.due:
            self.around.sample(run, now)
        if not run.fullness.used_bytes or not run.alive:
            return None
        sizes = {pid: process.unreclaimable for pid, process in run.alive.items()}
        room = max(0, run.fullness.limit_bytes - run.fullness.used_bytes)
        climbs = self._has_climbed(sum(sizes.values()), max(LEAST_CLIMB_BYTES, room * CLIMB_SHARE), now)
        self._plan_sample(room, now, climbs=climbs)
        if not climbs and run.fullness.ratio < NEAR_RATIO:
            return None
        self._alarm(now, has_looked=False)
        growth = {pid: size - self._at_look.get(pid, 0) for pid, size in sizes.items()}
        has_grown = sum(growth.values()) >= max(LEAST_STEP_BYTES, room * STEP_SHARE)
        if not has_grown and now < self._looked_at + STEADY_SECONDS:
            return None
        self._asked_at = sizes
        # The kernel kills the largest, which the one that grows fastest may be by then.
        pids = dict.fromkeys([max(growth, key=growth.__getitem__), _largest(run).pid])
        return StackRequest([run.alive[pid] for pid in pids])

    def looked(self, waits: list[Wait] | None, now: float) -> None:
        self._looked_at, self._at_look = now, self._asked_at
        self._alarm(now, has_looked=True)

    def _has_climbed(self, size: int, by: float, now: float) -> bool:
        self._sizes.append((now, size))
        while self._sizes[1][0] <= now - CLIMB_SECONDS:
            self._sizes.popleft()
        return size >= by and any(
            size - earlier >= by * max(1.0, (now - then) / CLIMB_SECONDS) for then, earlier in self._sizes
        )

    def _plan_sample(self, room: int, now: float, *, climbs: bool) -> None:
        shortest = CLIMBING_SAMPLE_SECONDS if climbs else SHORTEST_SAMPLE_SECONDS
        seconds = max(
            shortest, room / FASTEST_BYTES_PER_SECOND / 2, SAMPLE_SECONDS_PER_RUN * len(self.around.runs)
        )
        if seconds >= self.around.settings.sample_seconds:
            self.due = NEVER
        elif now >= self.due or now + seconds < self.due:
            self.due = now + seconds

    def _alarm(self, now: float, *, has_looked: bool) -> None:
        """With a recent look in hand it waits for no other, since the kill may come at any moment."""
        run = self.run
        if self._has_alarmed or run.fullness.ratio < NEAR_RATIO or not run.alive:
            return
        largest = _largest(run)
        look = run.observed.looks.get(largest.pid)
        is_fresh = look is not None and now < look.time + FRESH_SECONDS
        rivals = (_largest(other).unreclaimable for other in self.around.runs if other.alive)
        if (is_fresh or has_looked) and largest.unreclaimable >= max(rivals):
            self._has_alarmed = True
            self.around.raise_alarm(run, NearLimit(run.fullness, largest, look))


def _largest(run: LiveRun) -> ProcessRecord:
    return max(run.alive.values(), key=lambda process: process.unreclaimable)
