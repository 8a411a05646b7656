"""Starts the relay's children: the command, the analysis, and a copier that may outlive it."""

import contextlib
import gc
import os
import signal
import socket
from collections.abc import Callable

from tfcoroner.wrap.relay.command import SignalState, become
from tfcoroner.wrap.relay.descriptors import close_all_but
from tfcoroner.wrap.relay.handover import Options
from tfcoroner.wrap.relay.memory_access import MemoryAccess
from tfcoroner.wrap.relay.notices import Notices
from tfcoroner.wrap.relay.pump import Pump
from tfcoroner.wrap.relay.signals import PASSED_ON, signal_at_parents_death


def has_ended(child: int) -> bool:
    return os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def start_command(
    argv: list[str],
    environ: dict[str, str],
    signals: SignalState,
    pumps: list[Pump],
    start_threads: Callable[[int], None],
) -> int:
    """The child waits at a gate until all else has started."""
    relay, gate = os.getpid(), os.eventfd(0)
    if not (command := os.fork()):
        try:
            # SIGKILL cannot be caught and passed on, so the kernel is asked to.
            signal_at_parents_death(signal.SIGKILL)
            for pump in pumps:
                for fd in pump.targets:
                    os.dup2(pump.inlet, fd)
            if os.getppid() == relay:
                os.eventfd_read(gate)
                become(argv, environ, signals)
        finally:
            os._exit(126)
    try:
        start_threads(command)
    except BaseException:
        dismiss(command)
        raise
    # A signal to the group missed the command if it came before the fork. If not, the two merge.
    for number in signal.sigpending() & PASSED_ON:
        os.kill(command, number)
    os.eventfd_write(gate, 1)
    return command


def start_analysis(options: Options, notices: Notices, memory: MemoryAccess) -> tuple[int, socket.socket]:
    ours, theirs = socket.socketpair()
    # A collection writes to every object that it visits, so each process would get its own copy of them.
    gc.freeze()
    if not (pid := os.fork()):
        try:
            ours.close()
            # Out of the job's process group, and deaf to the signals that cancel it.
            os.setsid()
            from tfcoroner.wrap.analysis.start import start

            start(theirs, options, notices, memory)
        finally:
            os._exit(0)
    theirs.close()
    gc.enable()
    return pid, ours


def dismiss(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def leave_copying(pump: Pump) -> None:
    """What the command left running still writes, and must not meet a broken pipe.

    It may be Terraform saving its state after a cancel, so no signal that cancels the job ends the copier.
    """
    with contextlib.suppress(OSError):
        if not os.fork():
            try:
                os.setsid()
                os.chdir("/")
                close_all_but(pump.source, pump.targets[0])
                pump.copy_to_the_end()
            finally:
                os._exit(0)
