"""Lets a command in a process group of its own use the terminal, which stays with `run`.

Ctrl-C must come to `run` alone, so the command's group is in the background. The kernel stops such a group
when it reads the terminal or sets its modes, but checks only as the call begins. So `run` lends it the
terminal for that moment, and then takes it back.
"""

import contextlib
import os
import signal
import time
from collections.abc import Callable

from tfcoroner.wrap.relay.deadline import NEVER

LENT_SECONDS = 0.05
"""If the call has not begun by then, the group is stopped again, and has another turn."""
_RETRY_SECONDS = 0.2


class SharedTerminal:
    def __init__(self, group: int, resume: Callable[[], None]) -> None:
        """`resume` continues the processes of the command's `group`."""
        self.due = NEVER
        self._group, self._resume = group, resume
        self._is_wanted = False
        self._fd = -1
        with contextlib.suppress(OSError):
            self._fd = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)

    def group_was_stopped(self, number: int) -> None:
        if number == signal.SIGTSTP and self.take_back():
            # Ctrl-Z came while the terminal was lent.
            os.killpg(0, number)
        elif number in (signal.SIGTTIN, signal.SIGTTOU):
            if self._foreground() not in (os.getpgrp(), self._group):
                # The job is in the background, and would have been stopped like this without `run`.
                os.killpg(0, number)
            self._is_wanted, self.due = True, time.monotonic()

    def suspend(self) -> None:
        """Answers Ctrl-Z. It returns when the job has been continued."""
        with contextlib.suppress(OSError):
            os.killpg(self._group, signal.SIGTSTP)
        signal.raise_signal(signal.SIGTSTP)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTSTP})
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
        self._resume()

    def act(self) -> None:
        if not self._is_wanted:
            self.take_back()
        elif self._foreground() in (os.getpgrp(), self._group, None):
            self._give_to(self._group)
            self._resume()
            self._is_wanted, self.due = False, time.monotonic() + LENT_SECONDS
        else:
            self.due = time.monotonic() + _RETRY_SECONDS

    def take_back(self) -> bool:
        """Returns whether it was lent."""
        self.due = NEVER
        if is_lent := self._foreground() == self._group:
            self._give_to(os.getpgrp())
        return is_lent

    def _foreground(self) -> int | None:
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(self._fd)
        return None

    def _give_to(self, group: int) -> None:
        # From the background, this call would itself stop `run`.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})
        with contextlib.suppress(OSError):
            os.tcsetpgrp(self._fd, group)
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
