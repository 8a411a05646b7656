"""What the daemon owes to systemd and to a machine that is short of memory."""

import contextlib
import ctypes
import os
import re
import resource
import socket
import sys

from tfcoroner.host import procfs

_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_CAP_IPC_LOCK = 1 << 14
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_MADV_DONTNEED = 4
_READ_ONLY_FILE = re.compile(rb"([0-9a-f]+)-([0-9a-f]+) r-[x-]p \S+ \S+ \d+ +/")
_SWITCH_SECONDS = 0.0001


def notify(message: str) -> None:
    """sd_notify(3), which must work without systemd-python too."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(
                message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address
            )


def watchdog_seconds() -> float | None:
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e6 if microseconds.isdecimal() else None


def favour_the_watcher() -> None:
    """After each system call, the watcher waits out a busy thread's turn, and a new run takes 70 calls."""
    sys.setswitchinterval(_SWITCH_SECONDS)


def protect_process() -> None:
    """The daemon's memory holds jobs' secrets, so it leaves no core dump."""
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError, ValueError):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):
        # Otherwise glibc keeps freed log buffers, in an arena for each thread.
        libc.mallopt(_M_MMAP_THRESHOLD, 128 << 10)
        libc.mallopt(_M_ARENA_MAX, 1)


def lock_memory() -> None:
    """Keeps the daemon in RAM while the machine thrashes. Call it when the daemon has started.

    What only the start needed is given back first, or it would be locked for good.
    """
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)
    for start, end in _unchanged_file_mappings():
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_DONTNEED)
    user = procfs.credentials(os.getpid())
    unlimited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
    # Under a limit, locking future memory would make allocations fail.
    if unlimited or (user and user.capabilities & _CAP_IPC_LOCK and _owns_the_kernel()):
        libc.mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT)


def _unchanged_file_mappings() -> list[tuple[int, int]]:
    """Returns the libraries' code and constants, whose pages the kernel maps again when they are next used.

    A read-only mapping with anonymous or swapped pages was written to by the loader, and must be kept.
    """
    mappings, addresses = [], None
    with contextlib.suppress(OSError), open("/proc/self/smaps", "rb") as smaps:
        for line in smaps:
            if found := _READ_ONLY_FILE.match(line):
                addresses = int(found[1], 16), int(found[2], 16)
            elif line.startswith(b"Anonymous:") and line.split()[1] != b"0":
                addresses = None
            elif line.startswith(b"Swap:"):
                mappings += [addresses] if addresses and line.split()[1] == b"0" else []
                addresses = None
    return mappings


def _owns_the_kernel() -> bool:
    """Capabilities inside a user namespace lift no limit."""
    return procfs.read("/proc/self/uid_map").split() == [b"0", b"0", b"4294967295"]
