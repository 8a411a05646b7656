"""Compares a run that died with the good runs before it."""

from collections.abc import Sequence
from statistics import median

from tfcoroner.capacity.changes import changes_between
from tfcoroner.capacity.sizing import filled_its_cgroup, limit_for, whole_need
from tfcoroner.model.capacity import PastRunsSummary
from tfcoroner.model.past_run import PastRun

_NOTABLY_LOWER = 0.95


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
