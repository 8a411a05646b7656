"""Past runs and root modules, as tables for a terminal."""

from collections.abc import Sequence

from tfcoroner.model.capacity import Capacity
from tfcoroner.model.past_run import PastRun
from tfcoroner.outlets.text.table import render_columns
from tfcoroner.outlets.text.terminal import printable
from tfcoroner.phrases import size

_WIDEST_CELL = 80


def render_runs(runs: Sequence[PastRun], *, with_host: bool) -> str:
    columns: dict[str, Sequence[str | None]] = {
        "TIME": [run.time.partition(".")[0] + "Z" for run in runs],
        "ROOT MODULE": [run.root_module.title for run in runs],
        "COMMAND": [run.command for run in runs],
        "OUTCOME": [run.cause or run.outcome for run in runs],
        "SECONDS": [None if run.seconds is None else f"{run.seconds:.1f}" for run in runs],
        "PEAK": [_size(run.peak_bytes) for run in runs],
        "LIMIT": [_size(run.limit_bytes) for run in runs],
        **({"HOST": [run.host for run in runs]} if with_host else {}),
    }
    return render_columns(columns, widest=_WIDEST_CELL)


def render_capacity(modules: Sequence[Capacity]) -> str:
    """The table, and below it the notes of each root module that has some."""
    columns: dict[str, Sequence[str | None]] = {
        "ROOT MODULE": [module.root_module.title for module in modules],
        **({"JOB": [module.job for module in modules]} if any(module.job for module in modules) else {}),
        "COMMAND": [module.command for module in modules],
        "RUNS": [str(module.runs) for module in modules],
        "PEAK": [_size(module.peak_bytes) for module in modules],
        "NEED": list(map(need, modules)),
        "LIMIT": [_size(module.limit_bytes) for module in modules],
        "HEADROOM": list(map(headroom, modules)),
        "TREND": [module.trend for module in modules],
        "SUGGESTED": [_size(module.suggested_limit_bytes) for module in modules],
    }
    blocks = [render_columns(columns, widest=_WIDEST_CELL)]
    blocks += filter(None, [untold_trends(modules)])
    for module in modules:
        if module.notes:
            lines = (" ".join(printable(text).split()) for text in (module.root_module.title, *module.notes))
            blocks.append("\n  ".join(lines))
    return "\n\n".join(blocks)


def untold_trends(modules: Sequence[Capacity]) -> str | None:
    if all(module.trend for module in modules):
        return None
    return "Where no trend is given, it cannot be told: there are too few whole runs, or they vary too much."


def need(module: Capacity) -> str | None:
    return f"{size(module.need_bytes)}{'+' if module.is_lower_bound else ''}" if module.need_bytes else None


def headroom(module: Capacity) -> str | None:
    ratio = module.headroom_ratio
    return None if ratio is None else f"{int(ratio * 100)}%" if ratio > 0 else "none"


def _size(count: int | None) -> str | None:
    return size(count) if count else None
