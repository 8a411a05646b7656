"""Knows which signals are meant for the command, and ends `run` as the command ended."""

import contextlib
import ctypes
import os
import signal
from typing import NoReturn

_NAMES = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "ABRT", "XCPU", "VTALRM", "PROF", "IO", "PWR")
PASSED_ON: frozenset[int] = frozenset(
    [*(signal.Signals[f"SIG{name}"] for name in _NAMES), *range(signal.SIGRTMIN, signal.SIGRTMAX + 1)]
)
"""Each would end the relay, and the command with it, though Terraform ignores most of them."""
CANCELS = (signal.SIGINT, signal.SIGTERM)
GUARDED_CANCELS = (*CANCELS, signal.SIGHUP)
"""Core does not catch a hang-up, so only the guard can make an orderly stop of one."""
_SENT_BY_THE_KERNEL = 128
_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4


def came_from_the_terminal(received: signal.struct_siginfo) -> bool:
    """Says whether a key sent it, and so to the whole group. A hang-up goes only to the session's leader."""
    return received.si_code == _SENT_BY_THE_KERNEL and received.si_signo != signal.SIGHUP


def signal_at_parents_death(number: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, number)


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
