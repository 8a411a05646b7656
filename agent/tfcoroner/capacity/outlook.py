"""Where one command's need is heading, and the steps that it took on the way."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from msgspec import Struct

from tfcoroner.capacity import series
from tfcoroner.capacity.changes import changes_behind, changes_between
from tfcoroner.capacity.sizing import own_need
from tfcoroner.model.capacity import Step, Trend
from tfcoroner.model.past_run import PastRun

DAY_SECONDS = 86_400
SHORTEST_SPAN_DAYS = 2
"""Runs that lie closer together give no rate by the calendar."""
_LEVEL_RUNS = 5
_RUNS_TO_SEE_A_HALT = 20
_TRENDS: dict[int, Trend] = {1: "growing", 0: "steady", -1: "shrinking"}


class Outlook(Struct, kw_only=True):
    trend: Trend | None = None
    noise: float = 0.0
    steps: list[Step] = []
    span_days: float = 0.0
    per_day: series.Slope | None = None


def outlook_of(runs: Sequence[PastRun]) -> Outlook:
    """`runs` are comparable, and oldest first."""
    if len(runs) < series.MIN_RUNS:
        return Outlook()
    needs = list(map(own_need, runs))
    explained = {index for index, pair in enumerate(pairwise(runs), 1) if changes_between(*pair)}
    starts = series.steps(needs, explained)
    bounds = [0, *starts, len(runs)]
    steps = [_step(runs, needs, *three) for three in zip(bounds, starts, bounds[2:], strict=False)]
    levelled = _without_lone_steps(needs, starts, steps)
    days = [(run.timestamp - runs[0].timestamp) / DAY_SECONDS for run in runs]
    outlook = Outlook(noise=series.noise(needs), steps=steps, span_days=days[-1])
    direction = series.direction(levelled)
    if direction and outlook.span_days >= SHORTEST_SPAN_DAYS:
        outlook.per_day = series.slope(days, levelled)
        if len(steps) < 2 and _has_halted(days, levelled, outlook.per_day.middle):
            direction, outlook.per_day = 0, None
    outlook.trend = _TRENDS[direction]
    return outlook


def _step(runs: Sequence[PastRun], needs: Sequence[int], start: int, index: int, end: int) -> Step:
    before = round(median(needs[max(start, index - _LEVEL_RUNS) : index]))
    after = round(median(needs[index : min(end, index + _LEVEL_RUNS)]))
    changes = changes_behind(runs[index - 1], runs[index], after - before)
    return Step(time=runs[index].time, before_bytes=before, after_bytes=after, changes=changes)


def _without_lone_steps(needs: Sequence[int], starts: Sequence[int], steps: Sequence[Step]) -> list[float]:
    """One step is an event, and so is one that was undone. Several the same way are a trend."""
    levelled: list[float] = list(needs)
    if abs(sum(1 if step.after_bytes > step.before_bytes else -1 for step in steps)) < 2:
        for index, step in zip(starts, steps, strict=True):
            levelled[:index] = [need * step.after_bytes / step.before_bytes for need in levelled[:index]]
    return levelled


def _has_halted(days: Sequence[float], needs: Sequence[float], per_day: float) -> bool:
    """Whether the last third of the time is shown to move at under half that rate."""
    first = next(index for index, day in enumerate(days) if day >= days[-1] * 2 / 3)
    if len(days) - first < _RUNS_TO_SEE_A_HALT or not per_day:
        return False
    lately = series.slope(days[first:], needs[first:])
    return max(lately.low / per_day, lately.high / per_day) < 0.5
