"""How one command that looks like core relates to another."""

from collections.abc import Iterable

from tfcoroner.model.run_record import Ancestor
from tfcoroner.tracking.machine import Machine
from tfcoroner.tracking.run import LiveRun

SHIM_DEPTH = 2
"""tenv's `terraform` starts `tenv`, which starts the real one."""


def is_shim(outer: LiveRun, inner: LiveRun) -> bool:
    """Whether the outer only passes its arguments on, to another program that does the work."""
    return (
        len(outer.record.processes) == 1
        and outer.arguments == inner.arguments
        and outer.program != inner.program
        and is_above(outer, inner, SHIM_DEPTH)
    )


def has_become_another(run: LiveRun, machine: Machine) -> bool:
    """An exec from a second thread, as Go may make, is first reported as an exit with status 0."""
    first, *others = run.record.processes
    if others or run.program is None or not machine.is_alive(first):
        return False
    return first.status == 0 or machine.program(first.pid) not in (None, run.program)


def note_shared_logs(run: LiveRun, everyone: Iterable[LiveRun]) -> None:
    """Marks the runs that write to one file. Call it when a run begins, and when it opens another log."""
    for other in everyone:
        if other is not run and other.record.ended is None:
            run.record.shares_output |= run.logs.share_with(other.logs)
            other.record.shares_output |= other.logs.share_with(run.logs) or is_above(other, run)


def is_above(outer: LiveRun, inner: LiveRun, depth: int | None = None) -> bool:
    return _as_ancestor(outer, inner, depth) is not None


def replaced_the_shell_of(later: LiveRun, earlier: LiveRun) -> bool:
    """In `apply || apply`, a shell may exec the second. That then has the pid of the first one's parent."""
    ancestor = _as_ancestor(later, earlier)
    return ancestor is not None and ancestor.comm != later.record.processes[0].comm


def _as_ancestor(outer: LiveRun, inner: LiveRun, depth: int | None = None) -> Ancestor | None:
    first, ancestors = outer.record.processes[0], inner.record.context.ancestors[:depth]
    same = (one for one in ancestors if (one.pid, one.start_ticks) == (first.pid, first.start_ticks))
    return next(same, None)
