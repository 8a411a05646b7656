"""Readers for /proc. Each gives None or nothing once the process has gone."""

import os
import re
import time
from collections.abc import Callable, Iterator

from msgspec import Struct

from tfcoroner.model.run_record import ProcessLimit

MAX_STRINGS_BYTES = 1 << 20
MAX_ANCESTORS = 64
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_FORKED_WITHOUT_EXEC = 0x40
_STATUS_FIELD = re.compile(rb"^(Uid|Gid|Groups|NSpid|CapEff|Vm(?:HWM|PTE|Swap)|Rss\w+):(.*)$", re.MULTILINE)
_UNRECLAIMABLE = (b"RssAnon", b"RssShmem", b"VmPTE", b"VmSwap")
_MEMINFO = re.compile(rb"MemTotal: +(\d+) kB\n.*\nMemAvailable: +(\d+) kB")


class Stat(Struct, frozen=True):
    """A pid and its start, in ticks since boot, identify a process."""

    pid: int
    start_ticks: int
    comm: str
    parent_pid: int
    group: int = 0
    session: int = 0
    ended: bool = False
    has_execed: bool = True


class ProcessOwner(Struct, frozen=True):
    uid: int
    gids: frozenset[int]
    capabilities: int
    job_pid: int | None


def read(path: str, limit: int = 4096) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(fd, limit)
    except OSError:
        return b""
    finally:
        os.close(fd)


Read = Callable[[str, int], bytes]


def open_memory(pid: int) -> int:
    """The kernel checks the right to read only now. After an exec, the descriptor reads nothing."""
    return os.open(f"/proc/{pid}/mem", os.O_RDONLY)


def link(path: str) -> str | None:
    try:
        return os.readlink(os.fsencode(path)).decode(errors="replace").removesuffix(" (deleted)")
    except OSError:
        return None


def mount_namespace(pid: int) -> str | None:
    return link(f"/proc/{pid}/ns/mnt")


def own_pid_namespace(pid: int) -> str | None:
    """Returns None for the machine's first namespace, whose number the kernel fixes."""
    namespace = link(f"/proc/{pid}/ns/pid")
    return None if namespace == "pid:[4026531836]" else namespace


def parse_stat(content: bytes) -> Stat | None:
    """382 (terraform-provi) S 358 357 357 0 -1 4194560 ...; the name may hold anything."""
    head, _, tail = content.rpartition(b") ")
    pid, _, comm = head.partition(b" (")
    fields = tail.split()
    try:
        return Stat(
            pid=int(pid),
            start_ticks=int(fields[19]),
            comm=comm.decode(errors="replace"),
            parent_pid=int(fields[1]),
            group=int(fields[2]),
            session=int(fields[3]),
            ended=fields[0] in (b"Z", b"X"),
            has_execed=not int(fields[6]) & _FORKED_WITHOUT_EXEC,
        )
    except (ValueError, IndexError):
        return None


def stat(pid: int) -> Stat | None:
    return parse_stat(read(f"/proc/{pid}/stat"))


def ancestors(process: Stat) -> Iterator[Stat]:
    """Nearest first."""
    for _ in range(MAX_ANCESTORS):
        parent = stat(process.parent_pid)
        if parent is None or parent.start_ticks > process.start_ticks:
            return
        yield parent
        process = parent


def started(start_ticks: int) -> float:
    """The start on CLOCK_MONOTONIC. Ticks count time in suspend too."""
    return start_ticks / _TICKS_PER_SECOND - (time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic())


def _strings(path: str) -> list[str] | None:
    content = read(path, 1 << 16)
    if len(content) == 1 << 16:
        content = read(path, MAX_STRINGS_BYTES + 1)
    if not content or len(content) > MAX_STRINGS_BYTES:
        return None
    return content.decode(errors="surrogateescape").removesuffix("\0").split("\0")


def argv(pid: int) -> list[str] | None:
    return _strings(f"/proc/{pid}/cmdline")


def is_inside_exec(pid: int) -> bool:
    """It has its new program, but no arguments yet. One that is exiting has neither."""
    return not read(f"/proc/{pid}/cmdline", 1) and link(f"/proc/{pid}/exe") is not None


def environ(pid: int) -> dict[str, str] | None:
    """None unless all of it could be read, since a part would leave secrets unknown."""
    path = f"/proc/{pid}/environ"
    entries = _strings(path)
    if entries is None:
        return {} if _is_empty(path) and argv(pid) else None
    variables: dict[str, str] = {}
    for position, entry in enumerate(entries):
        name, _, value = entry.partition("=")
        # Go takes the first of two variables with one name. The second may still be a secret.
        variables[f"{name}#{position}" if name in variables else name] = value
    return variables


def _is_empty(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return not file.read(1)
    except OSError:
        return False


def _status(pid: int) -> dict[bytes, list[bytes]]:
    return {
        name: value.split() for name, value in _STATUS_FIELD.findall(read(f"/proc/{pid}/status", 1 << 16))
    }


def credentials(pid: int) -> ProcessOwner | None:
    status = _status(pid)
    if b"CapEff" not in status:
        return None
    return ProcessOwner(
        uid=int(status[b"Uid"][0]),
        gids=frozenset(map(int, [status[b"Gid"][0], *status[b"Groups"]])),
        capabilities=int(status[b"CapEff"][0], 16),
        job_pid=int(status[b"NSpid"][-1]) if b"NSpid" in status else None,
    )


def memory_limit(pid: int) -> ProcessLimit | None:
    """The lower of the process's limits on its address space and its data. Its children inherit them."""
    # Max address space         3000000000           3000000000           bytes
    rows = re.findall(rb"^Max (address space|data size) +(\d+) ", read(f"/proc/{pid}/limits"), re.MULTILINE)
    limits = [
        ProcessLimit("data" if name == b"data size" else "address_space", int(soft)) for name, soft in rows
    ]
    return min(limits, key=lambda limit: limit.size_bytes, default=None)


def peak_and_unreclaimable(pid: int) -> tuple[int, int]:
    """The most bytes that were ever resident, and those held now that the kernel cannot simply drop."""
    status = _status(pid)
    peak, *held = (int(status.get(name, [b"0"])[0]) << 10 for name in (b"VmHWM", *_UNRECLAIMABLE))
    return peak, sum(held)


def resident(pid: int, read: Read = read) -> tuple[int, int] | None:
    """All resident bytes, and those of them that files back and other processes can share."""
    fields = read(f"/proc/{pid}/statm", 256).split()
    return (int(fields[1]) * PAGE_BYTES, int(fields[2]) * PAGE_BYTES) if fields else None


def machine_memory(read: Read = read) -> tuple[int, int]:
    """Bytes in use, and in all. None count as in use where systemd's ProcSubset=pid hides the figure."""
    if not (found := _MEMINFO.match(read("/proc/meminfo", 128))):
        return 0, os.sysconf("SC_PHYS_PAGES") * PAGE_BYTES
    total, available = int(found[1]) << 10, int(found[2]) << 10
    return total - available, total


def boot_id() -> str | None:
    return read("/proc/sys/kernel/random/boot_id").decode().strip() or None
