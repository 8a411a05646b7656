"""Stops Terraform in good order. The deadline, the cancel guard and the memory guard all act through it.

One SIGINT makes core save its state and free its lock. A second makes it exit without doing either.
"""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterable

from tfcoroner.wrap.relay.handover import Action, Reason
from tfcoroner.wrap.relay.notices import Notices
from tfcoroner.wrap.relay.processes import CoreProcess, Identity, JobProcess, JobProcesses, all_pids

LONG_COMMANDS = frozenset({"plan", "apply", "destroy", "refresh", "import", "test"})
_BECAUSE: dict[Reason, str] = {
    "deadline": "the deadline has passed",
    "cancel": "the job is cancelled",
    "memory": "memory is about to run out",
}


class OrderlyStop:
    """Any thread of the relay may use it."""

    def __init__(
        self, is_core_name: Callable[[str], object], notices: Notices, tell: Callable[[Action], None]
    ) -> None:
        """`tell` passes each action on to the analysis."""
        self.command = -1
        """The pid of the command, once it has started."""
        self.group: int | None = None
        """The command's process group, if that is not `run`'s too."""
        self.reasons: set[Reason] = set()
        """Why a signal has been sent so far."""
        self._is_core_name, self._notices, self._tell = is_core_name, notices, tell
        self._lock = threading.RLock()
        self._interrupted: set[Identity] = set()
        self._command_is_interrupted = self._cancel_was_passed_on = False

    def processes(self, among: Iterable[int] | None = None) -> JobProcesses:
        """Reads those pids, or all of /proc. An interrupted core stays in the job when its parent dies."""
        return JobProcesses(
            {self.command}, self.group, self._interrupted, all_pids() if among is None else among
        )

    def cores(self, processes: JobProcesses | None = None) -> list[CoreProcess]:
        return (processes or self.processes()).cores(self._is_core_name)

    def interrupt(self, core: CoreProcess, reason: Reason) -> bool:
        """Sends SIGINT, unless this core may have had one already. Returns whether it sent one."""
        with self._lock:
            if self._cancel_was_passed_on or self.is_interrupted(core):
                return False
            self.count_as_interrupted(core)
            name = f"{core.name} (pid {core.process.pid})"
            if not self._send(core.process, name, signal.SIGINT, reason):
                return False
        self._notices.warn(
            f"{_BECAUSE[reason]}. {name} was sent one SIGINT, to save its state and free its lock."
        )
        return True

    def interrupt_latecomers(self, cores: list[CoreProcess], reason: Reason) -> None:
        """A script may go on to its next apply, which must stop too. It may still unlock, or push a state."""
        for core in cores:
            if core.command in LONG_COMMANDS:
                self.interrupt(core, reason)

    def end_provider(self, provider: JobProcess, reason: Reason) -> bool:
        """Kills it, so that core stops waiting for its calls. Returns whether it was killed."""
        name = f"a provider (pid {provider.pid})"
        if not self._send(provider, name, signal.SIGKILL, reason):
            return False
        self._notices.warn(
            f"{_BECAUSE[reason]}, so {name} was killed, to let Terraform save its state and free its lock."
        )
        return True

    def end_core(self, core: CoreProcess, reason: Reason) -> bool:
        """Kills it, where the kernel is about to kill the whole job. Returns whether it was killed."""
        name = f"{core.name} (pid {core.process.pid})"
        if not self._send(core.process, name, signal.SIGKILL, reason):
            return False
        self._notices.warn(
            f"{_BECAUSE[reason]}, so {name} was killed, before the kernel killed the whole job."
        )
        return True

    def is_interrupted(self, core: CoreProcess) -> bool:
        return core.process.identity in self._interrupted

    def count_as_interrupted(self, core: CoreProcess) -> None:
        """Notes an interrupt that reached this core some other way."""
        with self._lock:
            self._interrupted.add(core.process.identity)
            self._command_is_interrupted |= self.command in (one.pid for one in (core.process, *core.shims))

    def leave_to_the_cancel(self) -> bool:
        """Notes an unguarded cancel. That may reach any core, so none is interrupted after it.

        Returns True if it is the first and the command has been interrupted. It must then not be passed on.
        """
        with self._lock:
            is_first, self._cancel_was_passed_on = not self._cancel_was_passed_on, True
            return is_first and self._command_is_interrupted

    def _send(self, process: JobProcess, name: str, number: int, reason: Reason) -> bool:
        action = Action(time.monotonic(), reason, number, process.pid, process.start_ticks)
        with contextlib.suppress(ProcessLookupError):
            try:
                process.send(number)
            except PermissionError:
                self._notices.warn(f"{_BECAUSE[reason]}, but {name} is another user's, and runs on.")
            else:
                self.reasons.add(reason)
                self._tell(action)
                return True
        return False
