"""From what a run held to the limit that it needs. `python -m bench.limits` checks these figures."""

import math
from collections.abc import Sequence

from tfcoroner.model.past_run import PastRun

HOT_SHARE = 0.3
"""Of a program's resident pages, those that must stay in memory for it to keep its speed."""
MARGIN = 1.2
"""Go's collector lets the heap's peak vary from run to run."""
MARGIN_AFTER_A_KILL = 1.5
"""A killed run shows only that it needed more than it had."""
_STEPS_PER_DOUBLING = 16
_SMALLEST_STEP = 8 << 20


def own_need(run: PastRun) -> int:
    # Of a run that was never sampled, only the peak is known.
    return (run.unreclaimable_bytes or run.peak_bytes or 0) + round(HOT_SHARE * (run.file_bytes or 0))


def whole_need(run: PastRun) -> int:
    """With all else that its limit had to hold."""
    need = own_need(run) + (run.others_bytes or 0)
    # Its last moments fell between two samples, but the kill shows that the cgroup was full.
    return max(need, run.limit_bytes or 0) if filled_its_cgroup(run) else need


def filled_its_cgroup(run: PastRun) -> bool:
    return run.cause == "oom_kill" and run.limit_scope == "cgroup"


def limit_for(run: PastRun, growth_bytes: float = 0) -> int:
    """The limit that holds such a run, rounded up to a figure that a person would type."""
    wanted = (whole_need(run) + growth_bytes) * (MARGIN_AFTER_A_KILL if filled_its_cgroup(run) else MARGIN)
    step = max(_SMALLEST_STEP, (1 << int(wanted).bit_length()) // (2 * _STEPS_PER_DOUBLING))
    return math.ceil(wanted / step) * step


def most_demanding(runs: Sequence[PastRun]) -> PastRun:
    """The run whose limit holds all the others, and is above every cgroup's limit that killed one.

    A kill stops counting once a later whole run of its command has needed as much, and so shown how much.
    """
    counted, largest_since = [], dict[str | None, int]()
    for run in reversed(runs):
        need, shown = whole_need(run), largest_since.get(run.command, -1)
        if run.is_comparable:
            largest_since[run.command] = max(need, shown)
        if not filled_its_cgroup(run) or need > shown:
            counted.append(run)
    return max(counted, key=lambda run: (limit_for(run), whole_need(run)))
