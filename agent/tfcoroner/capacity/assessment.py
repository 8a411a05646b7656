"""One root module's need, headroom and outlook, from a sample of its runs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from tfcoroner.capacity.changes import changes_between, new_versions
from tfcoroner.capacity.notes import notes_on
from tfcoroner.capacity.outlook import DAY_SECONDS, Outlook, outlook_of
from tfcoroner.capacity.series import MIN_RUNS
from tfcoroner.capacity.sizing import filled_its_cgroup, limit_for, whole_need
from tfcoroner.model.capacity import Capacity, PastRunsSummary, Point
from tfcoroner.model.incident import rfc3339
from tfcoroner.model.past_run import PastRun

RECENT_RUNS = 10
RECENT_DAYS = 30
FURTHEST_FORECAST = 6
"""In multiples of the time that was observed."""
OVERSIZED_TIMES, OVERSIZED_BYTES = 2, 512 << 20
MAX_STEPS = 5
_FULL_COMMANDS = ("plan", "apply", "destroy")
"""A limit that suits only the likes of `init` is of no use to a job."""
_NOTABLY_LOWER = 0.95


def assess(runs: Sequence[PastRun], count: int) -> tuple[Capacity, list[Point]]:
    """`runs` are oldest first, and stand for `count` runs in all."""
    project, directory, workspace = runs[-1].root_module
    capacity = Capacity(
        project=project, directory=directory, workspace=workspace, runs=count, last_run=runs[-1].time
    )
    measured = [run for run in runs if run.unreclaimable_bytes or filled_its_cgroup(run)]
    if not measured:
        capacity.notes = ["Its runs were too brief to be measured."]
        return capacity, []
    alike, limited = _tightest_command(measured)
    comparable = _comparable(alike)
    outlook = outlook_of(comparable)
    recent = _recent(alike, outlook)
    largest = max(recent, key=lambda run: (limit_for(run), whole_need(run)))

    capacity.command, capacity.comparable_runs = largest.command, len(comparable)
    capacity.peak_bytes = max(run.peak_bytes or 0 for run in recent) or None
    capacity.unreclaimable_bytes, capacity.others_bytes = largest.unreclaimable_bytes, largest.others_bytes
    # A refused allocation, or a machine that others filled, says nothing of how much would have done.
    starved = next(
        (run for run in recent[::-1] if run.ran_out_of_memory and not filled_its_cgroup(run)), None
    )
    has_worked = any(run.is_comparable and run.command in _FULL_COMMANDS for run in runs)
    if filled_its_cgroup(largest) or (comparable and has_worked and not starved):
        capacity.suggested_limit_bytes = limit_for(largest)
    capacity.need_bytes = whole_need(largest)
    capacity.is_lower_bound = bool(largest.ran_out_of_memory or starved or not comparable)
    capacity.trend, capacity.steps = outlook.trend, outlook.steps[-MAX_STEPS:]
    capacity.growth_bytes_per_day = outlook.per_day and round(outlook.per_day.middle)
    capacity.limit_scope, capacity.runner = limited.limit_scope, limited.runner
    if limit := limited.limit_bytes:
        capacity.limit_bytes, capacity.headroom_bytes = limit, 0 if starved else limit - capacity.need_bytes
        capacity.headroom_ratio = round(capacity.headroom_bytes / limit, 4)
        capacity.meets_limit = _meets_limit(outlook, capacity.headroom_bytes, alike[-1])
        capacity.oversized = (
            limited.limit_scope == "cgroup"
            and outlook.trend in ("steady", "shrinking")
            and capacity.suggested_limit_bytes is not None
            and not capacity.is_lower_bound
            and limit >= max(OVERSIZED_TIMES * limit_for(largest), limit_for(largest) + OVERSIZED_BYTES)
        )
    capacity.notes = notes_on(capacity, outlook, largest, starved)
    return capacity, _points(alike)


def summarize_past_runs(died: PastRun, good: Sequence[PastRun]) -> PastRunsSummary:
    """`good` are the latest runs of its root module and command that went well, oldest first."""
    past_runs = PastRunsSummary(
        others_bytes=died.others_bytes or 0,
        runner=died.runner,
        good_runs=len(good),
        in_project=bool(died.project),
    )
    if filled_its_cgroup(died) and died.limit_bytes:
        past_runs.suggested_limit_bytes = limit_for(died)
    if good:
        past_runs.usual_peak_bytes = round(median(run.peak_bytes or 0 for run in good))
        before, now = good[-1].limit_bytes, died.limit_bytes
        if before and now and now < _NOTABLY_LOWER * before and good[-1].limit_scope == died.limit_scope:
            past_runs.limit_fell_from_bytes = before
        past_runs.changes = changes_between(good[-1], died)
        largest = max(good, key=whole_need)
        # The limit was below what good runs took, and nothing else is new: they show how much is enough.
        if past_runs.suggested_limit_bytes and whole_need(largest) >= whole_need(died):
            past_runs.is_lower_bound = bool(past_runs.changes)
            floor = past_runs.suggested_limit_bytes if past_runs.changes else 0
            past_runs.suggested_limit_bytes = max(floor, limit_for(largest))
    return past_runs


def _tightest_command(runs: Sequence[PastRun]) -> tuple[list[PastRun], PastRun]:
    """The runs of the command with the least headroom, and the run that shows its limit now."""
    by_command = defaultdict(list)
    for run in runs:
        by_command[run.command].append(run)
    # Each CI job may have a limit of its own, which any later command of that job shows.
    latest_of_job = {run.job: run for run in runs}

    def fullness(alike: list[PastRun]) -> tuple[float, int]:
        need, limit = max(map(whole_need, alike[-RECENT_RUNS:])), latest_of_job[alike[-1].job].limit_bytes
        return (need / limit if limit else 0.0), need

    oldest = runs[-1].timestamp - RECENT_DAYS * DAY_SECONDS
    tightest = max((alike for alike in by_command.values() if alike[-1].timestamp >= oldest), key=fullness)
    return tightest, latest_of_job[tightest[-1].job]


def _comparable(alike: Sequence[PastRun]) -> list[PastRun]:
    """Runs whose end was not seen count only where there is little else."""
    comparable = [run for run in alike if run.is_comparable]
    good = [run for run in comparable if run.outcome == "ok"]
    return good if len(good) >= MIN_RUNS else comparable


def _recent(alike: Sequence[PastRun], outlook: Outlook) -> list[PastRun]:
    """The runs that show today's need. A row of early failures must not push out the last whole runs."""
    whole = [run for run in alike if run.is_comparable][-RECENT_RUNS:]
    since = whole[0].time if len(whole) == RECENT_RUNS else ""
    for step in outlook.steps:
        # One small run proves no fall: it may have had -target.
        if sum(run.time >= step.time for run in whole) >= MIN_RUNS:
            since = max(since, step.time)
    recent = [run for run in alike if run.time >= since]
    # Enough good runs have followed a death to show what it would have taken.
    settled = whole[-MIN_RUNS].time if len(whole) >= MIN_RUNS else ""
    return [
        run for run in recent if not run.ran_out_of_memory or run.time >= settled or _still_binds(run, whole)
    ]


def _still_binds(killed: PastRun, whole: Sequence[PastRun]) -> bool:
    """Under the same limit, a run that dies now and then will die again."""
    return (whole[-1].limit_bytes or 0) <= (killed.limit_bytes or 0)


def _meets_limit(outlook: Outlook, headroom: int, latest: PastRun) -> str | None:
    rate = outlook.per_day
    if outlook.trend != "growing" or rate is None or headroom <= 0 or rate.low <= rate.middle / 3:
        return None
    days = headroom / rate.middle
    if days > FURTHEST_FORECAST * outlook.span_days:
        return None
    return rfc3339(latest.timestamp + days * DAY_SECONDS)[: len("2026-12-25")]


def _points(alike: Sequence[PastRun]) -> list[Point]:
    shown = [run for run in alike if run.is_comparable or run.outcome == "crashed"]
    versions = [[], *(new_versions(*pair) for pair in pairwise(shown))]
    return [
        Point(
            run.timestamp, run.peak_bytes or 0, whole_need(run), run.limit_bytes, run.cause, run.incident, new
        )
        for run, new in zip(shown, versions, strict=False)
    ]
