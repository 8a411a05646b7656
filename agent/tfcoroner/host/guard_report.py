"""Finds the guards of a `run` above core, and reads the report that `wrap/relay/memory/report.py` writes."""

import contextlib
import os
import weakref
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec

from tfcoroner.host import descriptors, procfs
from tfcoroner.model.run_record import Ancestor

MAX_REPORT_BYTES = 1 << 18
_LINK = "/memfd:tfcoroner-memory-guard"
_WITNESS_COMM = "signal-witness"
_RELAY_COMMS = ("tfcoroner", "python")

_Bytes = Annotated[int, msgspec.Meta(ge=1, le=1 << 50)]


class GuardSignal(msgspec.Struct, frozen=True):
    """One line of the report. Its pids are those that the job sees."""

    version: Literal[1]
    time: float
    pid: int
    signal: Literal[2, 9]
    scope: Literal["cgroup", "global"]
    limit_bytes: _Bytes
    used_bytes: _Bytes
    victim_pid: int
    victim_bytes: _Bytes


class GuardReportReader:
    """It holds the report open, which then outlasts `run`."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        weakref.finalize(self, os.close, fd)

    def signals(self) -> list[GuardSignal]:
        """A job could write here too, so a line may hold only numbers and fixed words."""
        found = []
        with contextlib.suppress(OSError, ValueError, RecursionError):
            for line in os.pread(self._fd, MAX_REPORT_BYTES, 0).splitlines():
                found.append(msgspec.json.decode(line, type=GuardSignal))
        return found


def has_cancel_guard(pid: int) -> bool:
    """Under that guard, `run`'s witness leads the process group of core, or of a script around it."""
    core = procfs.stat(pid)
    groups = {one.group for one in (core, *procfs.ancestors(core))} if core else set()
    return any(leader.comm == _WITNESS_COMM for leader in filter(None, map(procfs.stat, groups)))


def find_guard_report(ancestors: Iterable[Ancestor]) -> GuardReportReader | None:
    for pid in (one.pid for one in ancestors if one.comm.startswith(_RELAY_COMMS)):
        fd = next((fd for fd, target in descriptors.open_files(pid) if target == _LINK), None)
        if fd is not None and (user := procfs.credentials(pid)):
            with contextlib.suppress(descriptors.NotAFileError, descriptors.UnreadableDescriptorError):
                return GuardReportReader(descriptors.open_written_file(pid, fd, user))
    return None
