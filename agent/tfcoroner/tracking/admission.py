"""Decides which run each new process belongs to, and lets go of runs and processes."""

from collections.abc import Callable
from typing import Protocol

from tfcoroner.model.programs import PROVIDER_COMM
from tfcoroner.model.run_record import ProcessRecord, Snapshot
from tfcoroner.model.verdict import Role
from tfcoroner.tracking.limits import MAX_RUNS, secrets_are_too_large, user_has_too_many
from tfcoroner.tracking.machine import Machine, RunSetup, SeenProcess
from tfcoroner.tracking.process_tree import has_become_another, is_shim, note_shared_logs
from tfcoroner.tracking.run import LiveRun, new_run
from tfcoroner.tracking.table import Known, ProcessTable


class Listener(Protocol):
    def process_started(self, role: Role) -> None: ...

    def report(self, snapshot: Snapshot) -> None: ...

    def copy_output(self, pid: int, fds: list[int] | None) -> None:
        """Says which descriptors eBPF should copy; None to leave the process alone."""


class Admission:
    """It calls `follow` with each new run, and `wake_for` with each run that has gained a process."""

    def __init__(
        self,
        machine: Machine,
        listener: Listener,
        runs: dict[str, LiveRun],
        table: ProcessTable,
        *,
        follow: Callable[[LiveRun, float], None],
        wake_for: Callable[[LiveRun], None],
    ) -> None:
        self._machine, self._listener, self._runs, self._table = machine, listener, runs, table
        self._follow, self._wake_for = follow, wake_for

    def admit(self, seen: SeenProcess, now: float, *, late: bool) -> None:
        process = seen.process
        self.forget_if_shim(process.parent_pid or 0)
        parent = self._table.live(process.parent_pid)
        if process.role == "provider" and parent is None and process.parent_pid:
            parent = self._find_core(process.parent_pid, now)
        joins = parent and parent[1].role == "core"
        wrapped = parent and (seen.program, seen.argv[1:]) == (parent[0].program, parent[0].arguments)
        if parent and joins and (process.role == "provider" or wrapped):
            admitted = self._join(parent[0], parent[1], process, now)
        else:
            admitted = process.role == "core" and self._start_run(seen, now, late=late)
        if admitted:
            self._listener.process_started(process.role)
        else:
            self._listener.copy_output(process.pid, None)

    def _find_core(self, pid: int, now: float) -> Known | None:
        """It is dying, or its exec was missed, or it runs under another name."""
        core, known = self._machine.identify(pid, now, (), any_name=True), self._table.by_pid.get(pid)
        if core and known and known[1].start_ticks == core.process.start_ticks:
            return known
        if core and core.process.role == "core":
            self.admit(core, now, late=True)
        return self._table.live(pid)

    def _start_run(self, core: SeenProcess, now: float, *, late: bool) -> bool:
        if len(self._runs) >= MAX_RUNS:
            return False
        run = new_run(self._machine, core, self._machine.set_up(core, late=late))
        others = self._runs.values()
        if user_has_too_many(run, others) or any(is_shim(run, other) for other in others):
            run.logs.release()
            return False
        if secrets_are_too_large(run, others):
            run.forget_secrets()
        for shim in [other for other in others if is_shim(other, run)]:
            self.forget(shim)
        self._begin(run, now)
        return True

    def begin(self, core: SeenProcess, setup: RunSetup, now: float) -> LiveRun:
        run = new_run(self._machine, core, setup)
        self._begin(run, now)
        return run

    def _begin(self, run: LiveRun, now: float) -> None:
        pid = run.record.processes[0].pid
        run.copied[pid] = list(run.logs.streams)
        self._listener.copy_output(pid, run.copied[pid])
        run.look(now)
        note_shared_logs(run, self._runs.values())
        self._follow(run, now)

    def look(self, run: LiveRun, now: float) -> None:
        files = len(run.logs.written)
        run.look(now)
        if len(run.logs.written) > files:
            note_shared_logs(run, self._runs.values())

    def forget_if_shim(self, pid: int) -> None:
        """A shim that has called exec is another program now, perhaps with more secrets."""
        if (known := self._table.by_pid.get(pid)) and has_become_another(known[0], self._machine):
            # Dropped first, so that eBPF goes on copying.
            self._table.drop(known[1])
            self.forget(known[0])

    def _join(self, run: LiveRun, parent: ProcessRecord, process: ProcessRecord, now: float) -> bool:
        if not run.add(process):
            return False
        self._table.follow(run, process)
        if process.role == "core":
            run.copied[process.pid] = run.logs.copied_from(process.pid)
        elif run.record.backend != "local" and len(run.record.processes) < 16:
            backend = self._machine.backend(parent)
            # A dead core holds no lock, whatever its backend.
            run.record.backend = backend if self._machine.is_alive(parent) else run.record.backend
        self._listener.copy_output(process.pid, run.fds_to_copy(process))
        self.look(run, now)
        if run.troubled:
            run.trouble(now)
        self._wake_for(run)
        return True

    def exec_again(self, run: LiveRun, process: ProcessRecord) -> None:
        """An exec resets the name and what eBPF copies."""
        if process.role == "provider":
            process.comm = self._machine.comm(process.pid) or PROVIDER_COMM
        self._listener.copy_output(process.pid, run.fds_to_copy(process))

    def forget(self, run: LiveRun) -> None:
        del self._runs[run.record.key]
        run.logs.release()
        for process in run.record.processes:
            self.drop(process)

    def drop(self, process: ProcessRecord) -> None:
        if self._table.drop(process) and process.ended is None:
            self._listener.copy_output(process.pid, None)
