"""Interrupts each core once when the job's time is nearly up, to save its state and free its lock."""

import contextlib
import os
import signal
import time
from typing import TYPE_CHECKING

from tfcoroner.wrap.relay.notices import Notices

if TYPE_CHECKING:
    from tfcoroner.tracking.machine import SeenProcess

TIMED_OUT = 124
"""As `timeout` ends. It stands in only for a status of 0."""
LOOK_SECONDS = 0.2
_NEVER = float("inf")
_LONG_COMMANDS = frozenset({"plan", "apply", "destroy", "refresh", "import", "test"})


class Deadline:
    def __init__(self, seconds: float | None, notices: Notices) -> None:
        self.due = _NEVER if seconds is None else time.monotonic() + seconds
        self.interrupted: set[tuple[int, int]] = set()
        """The pid and start of each core that has had its interrupt."""
        self._notices = notices
        self._has_passed = False
        self._is_cancelled = False
        self._shims: set[tuple[int, int]] = set()

    def takes_the_place_of(self, command: int) -> bool:
        """Notes that the job is being cancelled. True if the command has had this interrupt already.

        Core takes a second one as an order to exit without saving its state.
        """
        self.due = _NEVER
        is_first, self._is_cancelled = not self._is_cancelled, True
        return is_first and any(pid == command for pid, _ in self.interrupted | self._shims)

    def act(self) -> None:
        is_first, self._has_passed = not self._has_passed, True
        try:
            cores = [core for core in _cores(self._shims) if self._needs_interrupt(core, is_first=is_first)]
        except (ImportError, MemoryError, OSError) as error:
            self._notices.warn(f"the deadline has passed, but Terraform could not be found: {error!r}.")
            self.due = _NEVER
            return
        for core in cores:
            self._interrupt(core)
        if is_first and not cores:
            self._notices.warn(
                "the deadline has passed while no Terraform runs. One that starts is interrupted."
            )
        self.due = time.monotonic() + LOOK_SECONDS

    def _needs_interrupt(self, core: "SeenProcess", *, is_first: bool) -> bool:
        from tfcoroner.host.names import command_of

        if _identity(core) in self.interrupted:
            return False
        # A script may go on to the next apply, which has no time left. It may also unlock or push a state.
        return is_first or command_of(core.argv) in _LONG_COMMANDS

    def _interrupt(self, core: "SeenProcess") -> None:
        process = core.process
        name = f"{process.name} (pid {process.pid})"
        self.interrupted.add(_identity(core))
        try:
            os.kill(process.pid, signal.SIGINT)
        except PermissionError:
            self._notices.warn(f"the deadline has passed, but {name} is another user's, and runs on.")
        except ProcessLookupError:
            self.interrupted.remove(_identity(core))
        else:
            self._notices.warn(
                f"the deadline has passed. {name} was sent one SIGINT, to save its state and free its lock."
            )


def _cores(shims: set[tuple[int, int]]) -> list["SeenProcess"]:
    """Those below `run` that do the work themselves. A shim would pass its own interrupt on, as a second."""
    from tfcoroner.host import procfs
    from tfcoroner.settings import Settings
    from tfcoroner.tracking.machine import Machine

    machine, cores = Machine(Settings(under=os.getpid())), {}
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
        found = machine.identify(pid, time.monotonic(), ())
        if found and found.process.role == "core" and found.argv:
            cores[pid] = found
    for core in cores.values():
        with contextlib.suppress(StopIteration):
            stat = procfs.stat(core.process.pid)
            above = next(one.pid for one in (procfs.ancestors(stat) if stat else ()) if one.pid in cores)
            if cores[above].argv[1:] == core.argv[1:]:
                shims.add(_identity(cores[above]))
    return [core for core in cores.values() if _identity(core) not in shims]


def _identity(core: "SeenProcess") -> tuple[int, int]:
    return core.process.pid, core.process.start_ticks
