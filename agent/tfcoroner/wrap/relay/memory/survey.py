"""Keeps a list of the job's cores and their sizes, so that the guard need not search when time is short."""

from typing import NamedTuple

from tfcoroner.wrap.relay.memory.victims import size_of
from tfcoroner.wrap.relay.processes import CoreProcess, JobProcess, all_pids
from tfcoroner.wrap.relay.stop import LONG_COMMANDS, OrderlyStop


class RunMember(NamedTuple):
    """Core or one of its providers."""

    gained: int
    """The bytes that it took since the survey before the last."""
    size: int
    process: JobProcess
    core: CoreProcess

    @property
    def is_provider(self) -> bool:
        return self.process is not self.core.process


class Survey:
    def __init__(self, stop: OrderlyStop) -> None:
        self.cores: list[CoreProcess] = []
        """Those that may have a state to save or a lock to free. Stopping any other would gain nothing."""
        self.job: set[int] = set()
        self._stop = stop
        self._outsiders: set[int] = set()
        self._sizes: dict[int, int] = {}
        self._earlier_sizes: dict[int, int] = {}

    def find_cores(self) -> None:
        """Reads only the job's processes and new ones, so that a busy machine costs no more."""
        pids = all_pids()
        processes = self._stop.processes(among=pids - self._outsiders)
        self.job = set(processes.by_pid)
        self._outsiders = pids - self.job
        self.cores = [core for core in self._stop.cores(processes) if core.command in LONG_COMMANDS]

    def note_sizes(self) -> None:
        self._earlier_sizes = self._sizes
        self._sizes = {one.process.pid: one.size for one in self.members(self.cores)}

    def members(self, cores: list[CoreProcess]) -> list[RunMember]:
        """Measures those that still have memory."""
        return [
            RunMember(size - self._earlier_sizes.get(process.pid, 0), size, process, core)
            for core in cores
            for process in (core.process, *core.providers)
            if (size := size_of(process.pid))
        ]
