"""Keeps the relay's own descriptors apart from the job's."""

import contextlib
import os
import select
import sys
from collections.abc import Iterable


def occupy_closed_streams() -> None:
    """Else a pipe of the relay's would take the place of one. Exec closes them again for the command."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)
    sys.stderr = sys.stderr or open(2, "w", closefd=False)  # noqa: SIM115


def close_all_but(*kept: int) -> None:
    """A helper that held the job's descriptors would keep its locks and pipes open."""
    with contextlib.suppress(OSError):
        for fd in set(map(int, os.listdir("/proc/self/fd"))).difference(kept):
            with contextlib.suppress(OSError):
                os.close(fd)


def inherited() -> list[int]:
    """The caller's descriptors, but for standard output and error. Python's own are closed by an exec."""
    found = []
    with contextlib.suppress(OSError):
        for fd in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                found += [fd] if fd not in (1, 2) and os.get_inheritable(fd) else []
    return found


def let_go(fds: Iterable[int]) -> None:
    """When the command closes one, the caller must see its end: a lock is freed, or a pipe is broken."""
    with contextlib.suppress(OSError), open(os.devnull, "r+b", buffering=0) as nothing:
        for fd in fds:
            os.dup2(nothing.fileno(), fd, inheritable=False)


def is_ready(fd: int, event: int, seconds: float | None = None) -> bool:
    return bool(ready_among({fd: event}, seconds))


def ready_among(events: dict[int, int], seconds: float | None = None) -> dict[int, int]:
    """A descriptor whose other end has gone is always ready. `select` would fail on one above 1023."""
    poller = select.poll()
    for fd, event in events.items():
        poller.register(fd, event)
    return dict(poller.poll(None if seconds is None else max(0.0, seconds) * 1000))
