"""Turns every cancel into an orderly stop.

The command runs in a process group of its own, so a signal to the job reaches only `run`. Each core then
gets one SIGINT, and the rest of the job is ended when the last core has saved its state and gone.
"""

import contextlib
import os
import signal
import threading
import time

from tfcoroner.wrap.relay.deadline import LOOK_SECONDS, NEVER
from tfcoroner.wrap.relay.processes import CoreProcess, JobProcess, JobProcesses
from tfcoroner.wrap.relay.script_hold import ScriptHold, send_if_possible
from tfcoroner.wrap.relay.signals import CANCELS, GUARDED_CANCELS, came_from_the_terminal
from tfcoroner.wrap.relay.stop import OrderlyStop
from tfcoroner.wrap.relay.terminal import SharedTerminal
from tfcoroner.wrap.relay.witness import Witness

USUAL_GRACE_SECONDS = 10.0
"""From a cancel to SIGKILL, on GitHub, Azure and Buildkite, and after `docker stop`."""
GITLAB_SHELL_GRACE_SECONDS = 600.0
RESERVE_SECONDS = 4.0
"""Providers are ended this long before the SIGKILL, which leaves time for the unlock and the verdict."""
LAST_LINES_SECONDS = 0.5
"""How long the programs that pass on core's output are given for its last lines."""
_STEP_SECONDS = 0.05


def grace_in(environ: dict[str, str]) -> float:
    is_gitlab_shell = environ.get("GITLAB_CI") == environ.get("CI_SHARED_ENVIRONMENT") == "true"
    return GITLAB_SHELL_GRACE_SECONDS if is_gitlab_shell else USUAL_GRACE_SECONDS


class CancelGuard:
    def __init__(self, grace: float, stop: OrderlyStop, witness: Witness) -> None:
        assert witness.own_group
        self.signal: int | None = None
        """The one that cancelled the job."""
        self._group = stop.group = witness.own_group
        self._patience = max(grace - RESERVE_SECONDS, grace / 2)
        self._stop, self._witness, self._hold = stop, witness, ScriptHold()
        self._terminal = SharedTerminal(self._group, self._resume)
        self._is_cancelled = threading.Event()
        self._step_at = self._end_providers_at = NEVER
        self._last_core_at = 0.0
        self._pipeline: list[JobProcess] | None = None
        """The rest of core's pipeline, once the scripts have been ended."""

    @property
    def due(self) -> float:
        return min(self._step_at, self._terminal.due)

    def admit(self, command: int) -> None:
        """Call it before the command's exec."""
        os.setpgid(command, self._group)

    def take(self, received: signal.struct_siginfo) -> None:
        """Deals with a signal that `run` got. The command's group has not had it."""
        number, from_the_terminal = received.si_signo, came_from_the_terminal(received)
        if number in GUARDED_CANCELS and signal.getsignal(number) is not signal.SIG_IGN:
            self._cancel(number, by_hand=from_the_terminal)
        elif number == signal.SIGTSTP:
            self._terminal.suspend()
        elif from_the_terminal or number == signal.SIGWINCH:
            self._signal_the_group(number)
        else:
            self._witness.pass_on(received, self._stop.command)

    def group_was_stopped(self, number: int) -> None:
        self._terminal.group_was_stopped(number)

    def act(self) -> None:
        if time.monotonic() >= self._terminal.due:
            self._terminal.act()
            # A Ctrl-C that came while the terminal was lent went to the command's group alone.
            if self.signal is None and self._witness.has_news() and self._witness.also_got(signal.SIGINT):
                self._count_all_as_interrupted()
                self._cancel(signal.SIGINT, by_hand=True)
        if time.monotonic() >= self._step_at:
            if self.signal is not None:
                self._step()
            self._step_at = NEVER if self.signal is None else time.monotonic() + _STEP_SECONDS

    def has_more_to_guard(self) -> bool:
        """For when the command has ended. A core that outlives it would be out of the job's reach."""
        if self.signal is None:
            self._step_at = time.monotonic() + LOOK_SECONDS
        elif self._pipeline is None:
            return True
        elif any(process.is_alive for process in self._pipeline):
            return time.monotonic() < self._last_core_at + 2 * LAST_LINES_SECONDS or bool(self._stop.cores())
        return bool(self._stop.cores())

    def expects_readers_to_leave(self) -> bool:
        """For any thread. A cancel can end the reader of `run`'s output just before it reaches `run`."""
        return self._is_cancelled.wait(LAST_LINES_SECONDS)

    def close(self) -> None:
        self._terminal.take_back()

    def _cancel(self, number: int, *, by_hand: bool) -> None:
        now = time.monotonic()
        if self.signal is None:
            self.signal, self._step_at = number, now
            self._is_cancelled.set()
            # systemd, Jenkins and GitLab's Docker executor signal each process, whatever its group.
            if number in CANCELS and self._witness.also_got(number):
                self._count_all_as_interrupted()
            # No SIGKILL follows a Ctrl-C. Someone who presses it again has waited long enough.
            self._end_providers_at = NEVER if by_hand else now + self._patience
        else:
            self._end_providers_at = min(self._end_providers_at, now if by_hand else now + self._patience)

    def _count_all_as_interrupted(self) -> None:
        for core in self._stop.cores():
            self._stop.count_as_interrupted(core)

    def _step(self) -> None:
        now, cores = time.monotonic(), self._stop.cores()
        if self._pipeline is not None:
            self._stop.interrupt_latecomers(cores, "cancel")
        elif cores:
            self._last_core_at = now
            for core in cores:
                self._hold.hold(core, cores)
                self._stop.interrupt(core, "cancel")
        elif now > self._last_core_at + LAST_LINES_SECONDS or not any(
            reader.is_alive for reader in self._hold.readers
        ):
            self._end_scripts()
        if now >= self._end_providers_at:
            self._end_providers(cores)

    def _end_providers(self, cores: list[CoreProcess]) -> None:
        for core in filter(self._stop.is_interrupted, cores):
            for provider in core.providers:
                self._stop.end_provider(provider, "cancel")

    def _end_scripts(self) -> None:
        # Else a script could start a core between the look and the SIGTERM.
        self._signal_the_group(signal.SIGSTOP)
        processes = self._stop.processes()
        if not self._stop.cores(processes):
            others = [one for one in processes.by_pid.values() if one.pid != self._witness.pid]
            self._pipeline = self._hold.end_scripts(others)
        self._resume(processes)

    def _resume(self, processes: JobProcesses | None = None) -> None:
        if not self._hold.frozen:
            self._signal_the_group(signal.SIGCONT)
        # Programs such as `timeout` have a group of their own.
        if self.signal is not None:
            for process in (processes or self._stop.processes()).by_pid.values():
                if process.identity not in self._hold.frozen:
                    send_if_possible(process, signal.SIGCONT)

    def _signal_the_group(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._group, number)
