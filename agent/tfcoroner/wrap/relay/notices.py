"""Warnings that `run` prints on standard error while the command runs, and only between its lines."""

import contextlib
import os
import re
import select
import signal
import stat

END_BYTES = 64
"""So much of the output's end tells whether a line is unfinished."""
_MAX_WAITING_BYTES = 64 << 10
# Terraform often resets the colour after a line's end.
_BETWEEN_LINES = re.compile(rb"(?:\A|\n)(?:\x1b\[[0-9;]*m)*\Z")
# Core adds nothing to this line but its end, and in CI no answer ever comes.
_AT_A_PROMPT = re.compile(rb"Enter a value:(?: |\x1b\[[0-9;]*m)+\Z")


class Notices:
    def __init__(self) -> None:
        """Make it in the relay. A process that is forked from there can `warn` too."""
        self.source, self._inlet = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._relay = os.getpid()

    def warn(self, text: str) -> None:
        """It never waits. `text` becomes one line, which is dropped if too many are waiting."""
        line = "".join(char if char.isprintable() else " " for char in f"tfcoroner: {text}")
        cut = line.encode()[: select.PIPE_BUF - 1].decode(errors="ignore")
        with contextlib.suppress(OSError):
            os.write(self._inlet, f"{cut}\n".encode())
            if self._relay in (os.getpid(), os.getppid()):
                os.kill(self._relay, signal.SIGCHLD)

    def take(self, end_of_output: bytes = b"") -> bytes:
        """Those that wait. Inside a line, they come with an end for it: see `splits_no_line`."""
        try:
            waiting = os.read(self.source, _MAX_WAITING_BYTES)
        except BlockingIOError:
            return b""
        return waiting if is_between_lines(end_of_output) else b"\n" + waiting

    def print_to_file(self, *, is_last: bool = False) -> bool:
        """For a standard error that the command writes to directly. Returns whether they must wait on."""
        end = _end_of_standard_error()
        if not is_last and not splits_no_line(end):
            return True
        with contextlib.suppress(OSError):
            if waiting := self.take(end):
                os.write(2, waiting)
        return False


def is_between_lines(end_of_output: bytes) -> bool:
    return _BETWEEN_LINES.search(end_of_output) is not None


def splits_no_line(end_of_output: bytes) -> bool:
    return is_between_lines(end_of_output) or _AT_A_PROMPT.search(end_of_output) is not None


def _end_of_standard_error() -> bytes:
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := os.fstat(2)).st_mode):
            with open("/proc/self/fd/2", "rb", buffering=0) as file:
                return os.pread(file.fileno(), END_BYTES, max(0, status.st_size - END_BYTES))
    return b""
