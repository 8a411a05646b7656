"""Where one command's need is heading, and the steps that it took on the way."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median, median_low

from msgspec import Struct

from tfcoroner.capacity import series
from tfcoroner.capacity.changes import changes_behind, changes_between
from tfcoroner.capacity.days import DAY_SECONDS, by_day
from tfcoroner.capacity.sizing import own_need, whole_need
from tfcoroner.model.capacity import NeedStep, Trend
from tfcoroner.model.past_run import PastRun

SHORTEST_SPAN_DAYS = 2
"""Runs that lie closer together give no rate by the calendar."""
MAX_COMPARED = 90
_DAYS_TO_GO_BY_DAYS = 10
_LEVEL_RUNS = 5
_RUNS_TO_PROVE_A_FALL = 3
"""Fewer may have had -target, or the day's large run may be still to come."""
_RUNS_TO_SEE_A_HALT = 20
_CLEARLY_FASTER = {10: 2.0, 24: 1.25}
"""By the count of the latest runs, how many times faster than all runs they must grow."""


class Outlook(Struct, kw_only=True):
    runs: list[PastRun] = []
    """Those that were compared."""
    is_daily: bool = False
    trend: Trend | None = None
    steps: list[NeedStep] = []
    span_days: float = 0.0
    per_day: series.Slope | None = None


def outlook_of(alike: Sequence[PastRun]) -> Outlook:
    """`alike` are of one command, and oldest first."""
    whole = [run for run in alike if run.is_comparable]
    # Runs whose end was not seen count only where there is little else.
    if len(good := [run for run in whole if run.outcome == "ok"]) >= series.MIN_RUNS:
        whole = good
    # A day's largest run is the one that meets the limit, however many small ones surround it.
    largest = [max(day, key=own_need) for day in by_day(whole)]
    is_daily = len(largest) >= (series.MIN_RUNS if len(whole) > MAX_COMPARED else _DAYS_TO_GO_BY_DAYS)
    runs = (largest if is_daily else whole)[-MAX_COMPARED:]
    outlook = Outlook(runs=runs, is_daily=is_daily and len(largest) < len(whole))
    if len(runs) < series.MIN_RUNS:
        return outlook
    needs = list(map(own_need, runs))
    starts = _step_starts(runs, needs)
    bounds = [0, *starts, len(runs)]
    sides = [
        (slice(max(start, index - _LEVEL_RUNS), index), slice(index, min(end, index + _LEVEL_RUNS)))
        for start, index, end in zip(bounds, starts, bounds[2:], strict=False)
    ]
    outlook.steps = [_step(runs[before], runs[after]) for before, after in sides]
    levelled = _without_lone_steps(needs, sides)
    days = [(run.timestamp - runs[0].timestamp) / DAY_SECONDS for run in runs]
    outlook.span_days = days[-1]
    direction = series.direction(levelled)
    if direction and outlook.span_days >= SHORTEST_SPAN_DAYS:
        outlook.per_day = series.slope(days, levelled)
    if faster := _faster_lately(days, levelled, outlook.per_day.middle if outlook.per_day else 0):
        outlook.trend, (outlook.per_day, outlook.span_days) = "growing", faster
    elif direction:
        outlook.trend = "growing" if direction > 0 else "shrinking"
        if outlook.per_day and len(starts) < 2 and _has_halted(days, levelled, outlook.per_day.middle):
            outlook.trend, outlook.per_day = "steady", None
    elif series.is_level(levelled) and series.is_level(needs[bounds[-2] :]):
        outlook.trend = "steady"
    return outlook


def _step_starts(runs: Sequence[PastRun], needs: Sequence[int]) -> list[int]:
    explained = {index for index, pair in enumerate(pairwise(runs), 1) if changes_between(*pair)}
    return [
        index
        for index in series.steps(needs, explained)
        if needs[index] > needs[index - 1] or len(runs) - index >= _RUNS_TO_PROVE_A_FALL
    ]


def _step(before: Sequence[PastRun], after: Sequence[PastRun]) -> NeedStep:
    """Its figures are the needs of two of these runs, so they can be found on the chart."""
    low, high = (median_low(map(whole_need, side)) for side in (before, after))
    changes = changes_behind(before[-1], after[0], high - low)
    return NeedStep(time=after[0].time, before_bytes=low, after_bytes=high, changes=changes)


def _without_lone_steps(needs: Sequence[int], sides: Sequence[tuple[slice, slice]]) -> list[float]:
    """One step is an event, and so is one that was undone. Several the same way are a trend."""
    levelled: list[float] = list(needs)
    ratios = [median(needs[after]) / median(needs[before]) for before, after in sides]
    # A few runs cannot show that the need was level on both sides.
    if len(needs) >= 2 * _LEVEL_RUNS and abs(sum(1 if ratio > 1 else -1 for ratio in ratios)) < 2:
        for (before, _), ratio in zip(sides, ratios, strict=True):
            levelled[: before.stop] = [need * ratio for need in levelled[: before.stop]]
    return levelled


def _faster_lately(
    days: Sequence[float], needs: Sequence[float], per_day: float
) -> tuple[series.Slope, float] | None:
    """The rate and the span of the latest runs, if they clearly grow faster. Flat months would hide that."""
    for count, times in _CLEARLY_FASTER.items():
        if len(days) > count and (span := days[-1] - days[-count]) >= SHORTEST_SPAN_DAYS:
            lately = series.slope(days[-count:], needs[-count:])
            if lately.low > times * max(0, per_day) and series.direction(needs[-count:]) > 0:
                return lately, span
    return None


def _has_halted(days: Sequence[float], needs: Sequence[float], per_day: float) -> bool:
    """Whether the last third of the time is shown to move at under half that rate."""
    first = next(index for index, day in enumerate(days) if day >= days[-1] * 2 / 3)
    if len(days) - first < _RUNS_TO_SEE_A_HALT or not per_day:
        return False
    lately = series.slope(days[first:], needs[first:])
    return max(lately.low / per_day, lately.high / per_day) < 0.5
