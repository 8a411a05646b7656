"""A process in the command's group, which tells the relay what signals that group has had.

A second interrupt makes Terraform exit without saving its state, and nothing in a signal says whether it
went to one process or to the whole group.
"""

import contextlib
import os
import select
import signal
import time

from tfcoroner.wrap.relay.descriptors import close_all_but, is_ready
from tfcoroner.wrap.relay.processes import read_process
from tfcoroner.wrap.relay.signals import CANCELS, PASSED_ON, came_from_the_terminal, signal_at_parents_death

WITNESS_SECONDS = 0.1
_SAME_SIGNAL_SECONDS = 1.0


class Witness:
    def __init__(self, *, has_own_group: bool) -> None:
        """Call it with the signals blocked.

        With `has_own_group`, it makes a group for the command to join, and kills that if the relay dies.
        """
        self.pid: int | None = None
        self.own_group = 0 if has_own_group else None
        self._seen: dict[int, float] = {}
        self._start()

    def also_got(self, number: int) -> bool:
        deadline = time.monotonic() + WITNESS_SECONDS
        while time.monotonic() - self._seen.pop(number, float("-inf")) > _SAME_SIGNAL_SECONDS:
            if self.pid is None:
                return self._guess(number)
            if is_ready(self._reports, select.POLLIN, deadline - time.monotonic()):
                if not (numbers := os.read(self._reports, 64)):
                    return self._guess(number)
                self._seen |= dict.fromkeys(numbers, time.monotonic())
            elif (process := read_process(self.pid)) is None or process.state in "Tt":
                return self._guess(number)
            elif process.state in "RD":
                # On a starved machine the witness has the signal long before it can say so.
                deadline += WITNESS_SECONDS
            elif not is_ready(self._reports, select.POLLIN, 0):
                return False
        return True

    def has_news(self) -> bool:
        return self.pid is not None and is_ready(self._reports, select.POLLIN, 0)

    def went_to_the_group(self, received: signal.struct_siginfo) -> bool:
        return self.also_got(received.si_signo) or came_from_the_terminal(received)

    def pass_on(self, received: signal.struct_siginfo, command: int) -> None:
        """Sends the command a signal that was meant for it, unless it has had that one already."""
        number, to_the_group = received.si_signo, self.went_to_the_group(received)
        if to_the_group:
            # `timeout` signals its child and then the group. The command would have had the two as one.
            signal.sigtimedwait({number}, 0)
        with contextlib.suppress(OSError):
            if not to_the_group or os.getpgid(command) != (self.own_group or os.getpgrp()):
                os.kill(command, number)

    def check(self) -> int | None:
        """Replaces a witness that was killed. Returns the signal that has just stopped it, if any."""
        if self.pid is None:
            return None
        news = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WSTOPPED | os.WNOHANG)
        if news and news.si_code != os.CLD_STOPPED:
            self.pid = None
            os.close(self._reports)
            os.close(self._lifeline)
            # One that ended by itself could not join its group, and nor could the next.
            if news.si_code != os.CLD_EXITED:
                with contextlib.suppress(OSError):
                    self._start()
            return None
        return news.si_status if news else None

    def dismiss(self) -> None:
        if self.pid is not None:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
            self.pid = None

    def _start(self) -> None:
        self._reports, report = os.pipe()
        lifeline, self._lifeline = os.pipe()
        if not (pid := os.fork()):
            try:
                _stand_by(report, lifeline, self.own_group)
            finally:
                os._exit(0)
        self.pid = pid
        os.close(report)
        os.close(lifeline)
        if self.own_group is not None:
            os.setpgid(pid, self.own_group)
            self.own_group = self.own_group or pid
        # It cannot know of the signals that came before it did.
        self._seen |= dict.fromkeys(filter(self._guess, signal.sigpending()), time.monotonic())

    def _guess(self, number: int) -> bool:
        """With no word from the witness, it is safer to drop a cancel than to repeat one."""
        return self.own_group is None and number in CANCELS


def _stand_by(report: int, lifeline: int, own_group: int | None) -> None:
    close_all_but(report, lifeline)
    # Under its parent's name, `pkill tfcoroner` would look like a signal to the group.
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as comm:
        comm.write("signal-witness")
    # It may be stopped when the relay dies.
    signal_at_parents_death(signal.SIGCONT)
    if own_group is not None:
        os.setpgid(0, own_group)
    os.set_blocking(report, False)
    signal.set_wakeup_fd(report)
    for number in PASSED_ON:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.read(lifeline, 1)
    if own_group is not None:
        # The SIGKILL that ended the relay was meant for the whole job, and could not reach this group.
        os.killpg(0, signal.SIGKILL)
