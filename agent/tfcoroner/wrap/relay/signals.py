"""Passes on the signals that were meant for the command, but never one that it has already had.

A second interrupt makes Terraform exit without saving its state. Nothing in a signal says whether
it went to one process or to the whole group, so a witness process in the group tells the two apart.
"""

import contextlib
import ctypes
import os
import select
import signal
import time
from typing import NoReturn

from tfcoroner.wrap.relay.descriptors import close_all_but, is_ready

_NAMES = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "ABRT", "XCPU", "VTALRM", "PROF", "IO", "PWR")
PASSED_ON: frozenset[int] = frozenset(
    [*(signal.Signals[f"SIG{name}"] for name in _NAMES), *range(signal.SIGRTMIN, signal.SIGRTMAX + 1)]
)
"""Each would end the relay, and the command with it, though Terraform ignores most of them."""
WITNESS_SECONDS = 0.1
_SENT_BY_THE_TERMINAL = 128
_SAME_SIGNAL_SECONDS = 1.0
_PR_SET_DUMPABLE = 4


class Witness:
    def __init__(self) -> None:
        """Call it with the signals blocked, and before any other descriptor is opened."""
        self._reports, report = os.pipe()
        lifeline, self._lifeline = os.pipe()
        self._seen: dict[int, float] = {}
        self.pid = os.fork()
        if not self.pid:
            try:
                _stand_by(report, lifeline)
            finally:
                os._exit(0)
        os.close(report)
        os.close(lifeline)

    def went_to_the_group(self, received: signal.struct_siginfo) -> bool:
        number = received.si_signo
        return self._also_got(number) or (
            received.si_code == _SENT_BY_THE_TERMINAL and number != signal.SIGHUP
        )

    def pass_on(self, received: signal.struct_siginfo, command: int) -> None:
        number, to_the_group = received.si_signo, self.went_to_the_group(received)
        if to_the_group:
            # `timeout` signals its child and then the group. The command would have had the two as one.
            signal.sigtimedwait({number}, 0)
        with contextlib.suppress(OSError):
            if not to_the_group or os.getpgid(command) != os.getpgrp():
                os.kill(command, number)

    def _also_got(self, number: int) -> bool:
        deadline = time.monotonic() + WITNESS_SECONDS
        while time.monotonic() - self._seen.pop(number, float("-inf")) > _SAME_SIGNAL_SECONDS:
            waited = not is_ready(self._reports, select.POLLIN, deadline - time.monotonic())
            if waited and self._has_yet_to_run():
                deadline += WITNESS_SECONDS
            elif waited or not (numbers := os.read(self._reports, 64)):
                return False
            else:
                self._seen |= dict.fromkeys(numbers, time.monotonic())
        return True

    def _has_yet_to_run(self) -> bool:
        """On a starved machine the witness has the signal long before it can say so."""
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/stat", "rb") as file:
            return file.read().rpartition(b") ")[2][:1] in (b"R", b"D")
        return False


def signals_survived_by(pid: int) -> set[int]:
    """Those that it catches, ignores or blocks, which shows until it is reaped. All, if that is hidden."""
    try:
        with open(f"/proc/{pid}/status", "rb") as file:
            masks = [int(line[7:], 16) for line in file if line[:7] in (b"SigCgt:", b"SigIgn:", b"SigBlk:")]
    except OSError:
        return set(PASSED_ON)
    return {number for number in PASSED_ON if any(mask >> (number - 1) & 1 for mask in masks)}


def comm_of(pid: int) -> str:
    """A sender such as `kill` has often gone by now."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/comm", "rb") as file:
        return file.read().removesuffix(b"\n").decode(errors="replace")
    return "a process"


def end_as(status: int) -> NoReturn:
    """Dies of the signal that the command died of. A shell's loop stops at Ctrl-C only if its child does."""
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        # The relay's memory holds the job's secrets, and nothing that a core dump is wanted for.
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)
        with contextlib.suppress(OSError, ValueError):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        os.kill(os.getpid(), number)
        # A container's first process cannot signal itself.
        os._exit(128 + number)
    # Nothing is buffered, and Python's own tidying up would only add to the job's time.
    os._exit(os.WEXITSTATUS(status))


def _stand_by(report: int, lifeline: int) -> None:
    close_all_but(report, lifeline)
    # Under its parent's name, `pkill tfcoroner` would look like a signal to the group.
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as comm:
        comm.write("signal-witness")
    os.set_blocking(report, False)
    signal.set_wakeup_fd(report)
    for number in PASSED_ON:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)
    os.read(lifeline, 1)
