"""Chooses what a root module's chart draws."""

from collections.abc import Sequence
from itertools import pairwise

from tfcoroner.capacity.changes import new_versions
from tfcoroner.capacity.outlook import Outlook
from tfcoroner.capacity.sizing import whole_need
from tfcoroner.model.capacity import Point, RunDifference, RunSeries
from tfcoroner.model.past_run import PastRun

MAX_DEATHS = 60


def series_of(outlook: Outlook, runs: Sequence[PastRun], death_count: int) -> RunSeries:
    """The runs that the outlook compared, and the deaths of every command among `runs`."""
    points, steps = list(map(_point, outlook.runs)), {step.time: step for step in outlook.steps}
    for point, (before, run) in zip(points[1:], pairwise(outlook.runs), strict=True):
        step = steps.get(run.time)
        causes = [change for change in step.changes if change.kind == "version"] if step else []
        point.new_versions = _by_weight(new_versions(before, run), causes, before, run)
        if step and causes:
            point.step_bytes = abs(step.after_bytes - step.before_bytes)
    # If there are too many, the OOM kills stay, since the chart is about memory.
    deaths = sorted((run for run in runs if run.died), key=lambda run: run.ran_out_of_memory)[-MAX_DEATHS:]
    deaths.sort(key=lambda run: run.time)
    return RunSeries(points, outlook.is_daily, list(map(_point, deaths)), death_count - len(deaths))


def _point(run: PastRun) -> Point:
    point = Point(run.timestamp, run.peak_bytes or 0, whole_need(run), run.limit_bytes)
    if run.died:
        point.cause, point.incident, point.command = run.cause or "unknown", run.incident, run.command
    return point


def _by_weight(
    versions: list[RunDifference], causes: list[RunDifference], before: PastRun, after: PastRun
) -> list[RunDifference]:
    """The cause of a step comes first, and then the version of the part whose memory moved most."""

    def peak(run: PastRun, provider: str | None) -> int:
        return run.provider_peak_bytes.get(provider, 0) if provider else run.core_peak_bytes or 0

    def weight(change: RunDifference) -> tuple[bool, int, int]:
        had, has = peak(before, change.provider), peak(after, change.provider)
        return change in causes, abs(has - had), has

    return sorted(versions, key=weight, reverse=True)
