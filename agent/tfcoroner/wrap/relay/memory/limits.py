"""Reads each limit on a process's memory, and how much of it is held by memory that cannot be reclaimed.

Only what is known to be held counts, and it is summed from a single file. Page cache, and whatever else the
kernel does not list, is taken for room. So an error makes the guard late, and never early.
"""

import contextlib
import os
import re
from typing import Literal, NamedTuple

from tfcoroner.wrap.relay.processes import all_pids

CGROUP_ROOT = "/sys/fs/cgroup"
MEMINFO = "/proc/meminfo"
VM_SETTINGS = "/proc/sys/vm"

_UNLIMITED = 1 << 60
"""On cgroup v1, no limit is written as a number above this."""
_FILE_BYTES = 1 << 14


def read(path: str) -> bytes:
    """Returns the start of a small file, or nothing if it cannot be read."""
    with contextlib.suppress(OSError):
        fd = os.open(path, os.O_RDONLY)
        try:
            return os.read(fd, _FILE_BYTES)
        finally:
            os.close(fd)
    return b""


def read_number(path: str, default: int = 0) -> int:
    try:
        return int(read(path))
    except ValueError:
        return default


class Fields:
    """Picks some numbers from a file of names and values, such as memory.stat. One that it lacks is 0."""

    def __init__(self, *names: str, unit: int = 1) -> None:
        self._names, self._unit = [name.encode() for name in names], unit
        self._pattern = re.compile(rb"\n(%s):?[ \t]+(\d+)" % b"|".join(map(re.escape, self._names)))

    def read(self, path: str) -> list[int]:
        found = dict(self._pattern.findall(b"\n" + read(path)))
        return [int(found.get(name, 0)) * self._unit for name in self._names]


_V2_HELD = Fields(
    *("anon", "shmem", "active_anon", "inactive_anon", "swapcached"),
    *("unevictable", "slab_unreclaimable", "kernel_stack", "pagetables", "percpu", "vmalloc", "sock"),
)
_V1_HELD = Fields(
    "total_rss", "total_shmem", "total_active_anon", "total_inactive_anon", "total_swap", "total_unevictable"
)
_V1_LIMITS = Fields("hierarchical_memory_limit", "hierarchical_memsw_limit", "total_swap")
_MACHINE_HELD = Fields(
    *("AnonPages", "Shmem", "Active(anon)", "Inactive(anon)", "SwapTotal", "SwapFree", "SwapCached"),
    *("Unevictable", "SUnreclaim", "KernelStack", "PageTables", "Percpu", "Hugetlb"),
    unit=1024,
)
_MACHINE_SIZE = Fields("MemTotal", "SwapTotal", "SwapFree", unit=1024)


class Size(NamedTuple):
    limit: int
    capacity: int
    """How much can be held before the kernel kills. It includes the swap that may be used."""


class Held(NamedTuple):
    total: int
    by_processes: int
    """The part that is in processes' own memory, and not in tmpfs or the kernel."""


class MemoryLimit:
    """A limit at which the kernel kills."""

    scope: Literal["cgroup", "global"] = "cgroup"

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.group: str | None = None
        """The cgroup that the kernel kills whole, if it picks any process in there."""

    def size(self) -> Size | None:
        """Returns None if no limit is set here."""
        raise NotImplementedError

    def held(self) -> Held:
        raise NotImplementedError

    def pids(self) -> list[int]:
        """Returns the processes under this limit that can be seen from here."""
        pids: list[int] = []
        for folder, _, _ in os.walk(self.folder):
            with contextlib.suppress(OSError), open(f"{folder}/cgroup.procs", "rb") as file:
                pids += map(int, file)
        return pids


class CgroupV2Limit(MemoryLimit):
    def __init__(self, folder: str, above: list[str]) -> None:
        super().__init__(folder)
        self._above = above
        self._may_swap = False

    def size(self) -> Size | None:
        if not (limit := read_number(f"{self.folder}/memory.max")):
            return None
        _, swap_total, swap_free = _MACHINE_SIZE.read(MEMINFO)
        self._may_swap = swap_total > 0
        if not (swap_free and read_number(f"{VM_SETTINGS}/swappiness", 1)):
            return Size(limit, limit + self._swapped())
        for folder in self.folder, *self._above:
            allowed = read_number(f"{folder}/memory.swap.max", _UNLIMITED)
            swap_free = min(swap_free, max(0, allowed - read_number(f"{folder}/memory.swap.current")))
        return Size(limit, limit + self._swapped() + swap_free)

    def held(self) -> Held:
        anon, shmem, active, inactive, in_both, *rest = _V2_HELD.read(f"{self.folder}/memory.stat")
        return _held(anon, shmem, active + inactive, self._swapped() - in_both, sum(rest))

    def _swapped(self) -> int:
        return read_number(f"{self.folder}/memory.swap.current") if self._may_swap else 0


class CgroupV1Limit(MemoryLimit):
    def size(self) -> Size | None:
        # These two include the limits of ancestors that a container cannot see.
        limit, with_swap, swapped = _V1_LIMITS.read(f"{self.folder}/memory.stat")
        if not 0 < limit < _UNLIMITED:
            return None
        swap_free = (
            _MACHINE_SIZE.read(MEMINFO)[2] if read_number(f"{self.folder}/memory.swappiness", 1) else 0
        )
        return Size(limit, min(limit + swapped + swap_free, with_swap or _UNLIMITED))

    def held(self) -> Held:
        anon, shmem, active, inactive, swapped, locked = _V1_HELD.read(f"{self.folder}/memory.stat")
        return _held(anon, shmem, active + inactive, swapped, locked)


class MachineLimit(MemoryLimit):
    """MemAvailable will not do here, since it counts some of the page cache as taken."""

    scope = "global"

    def size(self) -> Size | None:
        total, swap_total, _ = _MACHINE_SIZE.read(MEMINFO)
        kept_free = read_number(f"{VM_SETTINGS}/min_free_kbytes") * 1024
        return Size(total, total - kept_free + swap_total) if total else None

    def held(self) -> Held:
        anon, shmem, active, inactive, swap_total, swap_free, in_both, *rest = _MACHINE_HELD.read(MEMINFO)
        return _held(anon, shmem, active + inactive, swap_total - swap_free - in_both, sum(rest))

    def pids(self) -> list[int]:
        return list(all_pids())


def limits_of(membership: str) -> list[MemoryLimit]:
    """Takes the text of /proc/PID/cgroup. Returns every place where a limit may be set, nearest first."""
    paths = {
        controller: path
        for _, controllers, path in (line.split(":", 2) for line in membership.split("\n") if ":" in line)
        for controller in controllers.split(",")
    }
    limits: list[MemoryLimit]
    if "memory" in paths:
        limits = [CgroupV1Limit(folder) for folder in _folders(f"{CGROUP_ROOT}/memory", paths["memory"])]
    else:
        folders = _folders(CGROUP_ROOT, paths.get("", "/.."))
        limits = [CgroupV2Limit(folder, folders[depth + 1 :]) for depth, folder in enumerate(folders)]
    limits.append(MachineLimit("/proc"))
    group = None
    for limit in limits:
        group = limit.group = limit.folder if read_number(f"{limit.folder}/memory.oom.group") else group
    return limits


def _folders(mount: str, path: str) -> list[str]:
    """Without a cgroup namespace, a container has its own cgroup mounted as the root."""
    names = [name for name in path.split("/") if name]
    if ".." in names:
        return []
    chain = ("/".join([mount, *names[:depth]]) for depth in range(len(names), -1, -1))
    return [folder for folder in chain if os.access(f"{folder}/memory.stat", os.R_OK)]


def _held(anon: int, shmem: int, on_lists: int, swapped: int, rest: int) -> Held:
    # The counter still has pages given back with MADV_FREE, as Terraform before 0.15 does. The kernel's
    # lists still have the freed parts of huge pages. It can reclaim both.
    resident, swapped = min(anon + shmem, on_lists), max(0, swapped)
    return Held(resident + swapped + rest, max(0, resident - shmem) + swapped)
