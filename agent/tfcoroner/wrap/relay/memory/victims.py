"""Works out which process the kernel would kill at a limit, and steers its choice from core to a provider."""

import contextlib
import ctypes
import os
from collections.abc import Collection

from tfcoroner.wrap.relay.memory.limits import Fields, MemoryLimit, read_number
from tfcoroner.wrap.relay.processes import CoreProcess

_SMALLEST_RIVAL_SHARE = 0.05
"""To kill a process smaller than this share of the limit would not save the run."""
_MOST_ADJUSTMENT = 1000
"""oom_score_adj counts in thousandths of the limit."""
_PROVIDER_LEAD = 10
_PIDFD_OPEN, _PROCESS_MRELEASE = 434, 448

_OWN = Fields("RssAnon", "VmSwap", unit=1024)
_ALL = Fields("VmRSS", "VmSwap", unit=1024)
_SECCOMP = Fields("Seccomp")


def size_of(pid: int) -> int:
    """Returns the bytes of a process's own memory, in swap too. The pages of files do not count."""
    return sum(_OWN.read(f"/proc/{pid}/status"))


def is_ours_to_lose(limit: MemoryLimit, capacity: int, core: CoreProcess, ours: Collection[int]) -> bool:
    """Whether the kernel would kill one of `ours`. If it would kill a neighbour, the run may well finish."""
    sizes = list(map(size_of, ours))
    largest, adjustment = max(sizes), _adjustment(core.process.pid)
    unexplained = limit.held().by_processes - sum(sizes)

    def outranks(size: int, its_adjustment: int) -> bool:
        lead = max(0, its_adjustment - adjustment) * capacity / _MOST_ADJUSTMENT
        return size >= capacity * _SMALLEST_RIVAL_SHARE and size + lead > largest

    if unexplained < capacity * _SMALLEST_RIVAL_SHARE:
        return True
    for pid in set(limit.pids()).difference(ours):
        if (size := size_of(pid)) and outranks(size, _adjustment(pid)):
            return False
        unexplained -= size
    # The rest belongs to processes that are hidden from here. It may all be a single one's.
    return not outranks(unexplained, 0)


def prefer_providers(core: CoreProcess, capacity: int) -> None:
    """Ranks each provider just above core. Any higher, and it would be killed in a neighbour's place."""
    core_size, base = sum(_ALL.read(f"/proc/{core.process.pid}/status")), _adjustment(core.process.pid)
    for provider in core.providers:
        behind = (core_size - size_of(provider.pid)) * _MOST_ADJUSTMENT // capacity
        wanted = min(base + max(0, behind + _PROVIDER_LEAD), _MOST_ADJUSTMENT)
        if wanted != _adjustment(provider.pid):
            with contextlib.suppress(OSError), open(f"/proc/{provider.pid}/oom_score_adj", "w") as file:
                file.write(str(wanted))


def take_memory_back(pid: int) -> None:
    """Frees a killed process's memory at once, and ends its growth. Alone, SIGKILL waits for a read of tmpfs.

    The kernel refuses this for a process that is not dying, and lacks it before Linux 5.15.
    """
    # A filter may answer a call that it does not know by killing the caller.
    if _SECCOMP.read("/proc/self/status") == [0]:
        syscall = ctypes.CDLL(None).syscall
        if (pidfd := syscall(_PIDFD_OPEN, pid, 0)) >= 0:
            syscall(_PROCESS_MRELEASE, pidfd, 0)
            os.close(pidfd)


def _adjustment(pid: int) -> int:
    return read_number(f"/proc/{pid}/oom_score_adj")
