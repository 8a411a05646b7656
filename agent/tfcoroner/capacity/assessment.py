"""One root module's need, headroom and outlook.

One rule holds throughout. Replayed over the last 30 days, a suggested limit kills no run that succeeded, and
is above every limit that killed one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tfcoroner.capacity.days import DAY_SECONDS, WINDOW_DAYS, Tally, date_of
from tfcoroner.capacity.notes import notes_on
from tfcoroner.capacity.outlook import Outlook
from tfcoroner.capacity.points import series_of
from tfcoroner.capacity.series import MIN_RUNS
from tfcoroner.capacity.sizing import filled_its_cgroup, limit_for, most_demanding
from tfcoroner.capacity.workload import UNKNOWN_RANK, JobLimit, Workload, workloads
from tfcoroner.model.capacity import Capacity, RunSeries
from tfcoroner.model.past_run import PastRun

OVERSIZED_TIMES, OVERSIZED_BYTES = 2, 512 << 20
MAX_STEPS = 5
_MAX_WORKLOADS = 8
_FULL_COMMANDS = ("plan", "apply", "destroy")
"""A limit that suits only the likes of `init` is of no use to a job."""
_IDLE_RANK = 1e6


class Assessment(NamedTuple):
    capacity: Capacity
    series: RunSeries
    rank: float
    """The root module with the lowest will run out of memory next."""
    good_until: str | None
    """The last day on which this is true, unless there is a new run. None is for ever."""


def assess(runs: Sequence[PastRun], tallies: Sequence[Tally], now: float) -> Assessment:
    """`runs` are oldest first, and include each day's representatives. `tallies` count all that there are."""
    last, window = runs[-1], WINDOW_DAYS * DAY_SECONDS
    count = sum(sum(tally.commands.values()) for tally in tallies)
    project, directory, workspace = last.root_module
    capacity = Capacity(
        project=project,
        directory=directory,
        workspace=workspace,
        runs=count,
        all_runs=count,
        last_run=last.time,
    )
    latest = min(last.timestamp, now)
    capacity.is_idle = date_of(latest + window) < date_of(now)
    since, series, rank = date_of(latest - window), RunSeries(), UNKNOWN_RANK
    if parts := sorted(workloads(runs, since, now), key=_tightness)[:_MAX_WORKLOADS]:
        shown = min(parts, key=lambda part: (part.rank, -part.need))
        recent, outlook = [run for run in runs if run.day >= since], _outlook_to_show(shown, parts)
        _describe(capacity, shown, recent)
        capacity.runs = sum(tally.commands.get(capacity.command or "", 0) for tally in tallies)
        capacity.oom_kills = sum(tally.oom_kills for tally in tallies if tally.day >= since)
        _forecast(capacity, shown, outlook, now)
        job_limit = _suggest(capacity, shown, parts, recent)
        capacity.notes = notes_on(capacity, shown, len(outlook.steps) - len(capacity.steps), job_limit)
        series, rank = series_of(outlook, runs, sum(tally.deaths for tally in tallies)), shown.rank
    else:
        capacity.notes = ["Its latest runs were too brief to be measured."]
    if capacity.is_idle:
        # These go by the day of their last run, and within a day as the others do.
        return Assessment(capacity, series, _IDLE_RANK - latest // DAY_SECONDS + math.tanh(rank) / 2, None)
    moves_daily = any(part.kills or part.outlook.trend == "growing" for part in parts)
    return Assessment(capacity, series, rank, date_of(now if moves_daily else latest + window))


def _tightness(part: Workload) -> tuple[bool, float, int]:
    return not part.kills, part.headroom_share, -part.need


def _outlook_to_show(shown: Workload, parts: Sequence[Workload]) -> Outlook:
    """One killed apply must not hide what the plans have been doing."""
    if len(shown.outlook.runs) >= MIN_RUNS:
        return shown.outlook
    known = [
        part
        for part in parts
        if len(part.outlook.runs) >= MIN_RUNS and part.largest.command in _FULL_COMMANDS
    ]
    return max(known, key=lambda part: (part.limit == shown.limit, len(part.runs)), default=shown).outlook


def _describe(capacity: Capacity, shown: Workload, recent: Sequence[PastRun]) -> None:
    largest = shown.largest
    capacity.job, capacity.command = (shown.starved or largest).job, largest.command
    capacity.peak_bytes = max(run.peak_bytes or 0 for run in shown.recent) or None
    capacity.unreclaimable_bytes, capacity.others_bytes = largest.unreclaimable_bytes, largest.others_bytes
    capacity.need_bytes = shown.need
    capacity.is_lower_bound = bool(largest.ran_out_of_memory or shown.kills or not shown.outlook.runs)
    limited = next((run for run in recent[::-1] if JobLimit.of(run) == shown.limit), largest)
    capacity.limit_scope, capacity.runner = limited.limit_scope, limited.runner
    if shown.limit.size:
        capacity.limit_bytes, capacity.headroom_bytes = shown.limit.size, shown.headroom
        capacity.headroom_ratio = round(shown.headroom_share, 4)
    if killed := next((run for run in recent[::-1] if run.ran_out_of_memory), None):
        capacity.last_oom_kill, capacity.last_oom_incident = killed.time, killed.incident


def _forecast(capacity: Capacity, shown: Workload, outlook: Outlook, now: float) -> None:
    capacity.trend_command = outlook.runs[0].command if outlook.runs else capacity.command
    capacity.comparable_runs = len(outlook.runs)
    # The runs that were killed are not in the trend, so the others cannot show that all is steady.
    capacity.trend = None if shown.kills and outlook.trend == "steady" else outlook.trend
    capacity.growth_bytes_per_day = outlook.per_day and round(outlook.per_day.middle)
    highest = sorted(outlook.steps, key=lambda step: abs(step.after_bytes - step.before_bytes))
    capacity.steps = sorted(highest[-MAX_STEPS:], key=lambda step: step.time)
    if shown.days_left and not capacity.is_idle:
        capacity.meets_limit = date_of(now + shown.days_left * DAY_SECONDS)


def _suggest(
    capacity: Capacity, shown: Workload, parts: Sequence[Workload], recent: Sequence[PastRun]
) -> int:
    """Returns the limit that is enough for the jobs under the limit that is shown."""
    limits = {part: part.suggestion(with_growth=not capacity.is_idle) for part in parts}
    suggested = max(limit_for(most_demanding(recent)), *limits.values())
    others = [part for part in parts if part.limit != shown.limit]
    job_limit = suggested
    if any(limits[part] == suggested for part in others):
        job_limit = max(limits[part] for part in parts if part not in others)
    has_worked = any(run.is_comparable and run.command in _FULL_COMMANDS for run in recent)
    is_known = shown.filled_its_cgroup or (has_worked and not shown.starved)
    # A machine that ran short may have had more memory than this, and still not enough.
    highest_fatal = max((run.limit_bytes or 0 for run in recent if run.ran_out_of_memory), default=0)
    if is_known and suggested > highest_fatal:
        capacity.suggested_limit_bytes = suggested
        capacity.suggested_until = None if capacity.is_idle else shown.lasts_until(suggested)
        capacity.oversized = (
            capacity.limit_scope == "cgroup"
            and capacity.trend in ("steady", "shrinking")
            and not (capacity.is_lower_bound or any(map(filled_its_cgroup, recent)))
            and (capacity.limit_bytes or 0) >= max(OVERSIZED_TIMES * suggested, suggested + OVERSIZED_BYTES)
        )
    return job_limit
