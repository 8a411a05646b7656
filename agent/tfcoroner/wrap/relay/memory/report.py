"""Tells whoever watches the run what the memory guard did.

The report is a file in the relay's memory, with one line of JSON for each signal. The analysis and a daemon
both open it through /proc, so it needs no socket or folder that a container might lack.
`host/guard_report.py` reads it.
"""

import contextlib
import ctypes
import json
import os
import time
from typing import NamedTuple

NAME = "tfcoroner-memory-guard"
VERSION = 1
_MFD_CLOEXEC = 1


class Shortage(NamedTuple):
    """What the guard saw when it acted."""

    scope: str
    limit_bytes: int
    used_bytes: int
    victim_pid: int
    """The process of the run that grew the most."""
    victim_bytes: int


class GuardReport:
    def __init__(self) -> None:
        # The packages' Python lacks this in its `os`. If it fails, the guard works on without a report.
        create = getattr(ctypes.CDLL(None), "memfd_create", None)
        self._fd: int = create(NAME.encode(), _MFD_CLOEXEC) if create else -1

    def add(self, shortage: Shortage, pid: int, signal: int) -> None:
        line = {"version": VERSION, "time": time.monotonic(), "pid": pid, "signal": signal}
        with contextlib.suppress(OSError):
            os.write(self._fd, json.dumps(line | shortage._asdict()).encode() + b"\n")
