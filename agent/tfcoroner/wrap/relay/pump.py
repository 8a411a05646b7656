"""Copies what the command writes to where it was meant to go, and shows it to the analysis."""

import contextlib
import fcntl
import os
import select
import signal
import stat
import termios
import threading
import time
from collections.abc import Callable

from tfcoroner.wrap.relay.descriptors import is_ready, let_go, ready_among
from tfcoroner.wrap.relay.destination import write_until_told
from tfcoroner.wrap.relay.handover import Piece
from tfcoroner.wrap.relay.notices import END_BYTES, Notices, is_between_lines, splits_no_line

_READ_BYTES = 16 * os.sysconf("SC_PAGE_SIZE")
"""All that a pipe holds, so that a read never ends inside one of the command's short writes."""
_BUFFERED_AT_MOST = 1 << 20
_HELD_UP_SECONDS = 0.5
_LOOK_SECONDS = 0.25
"""A quiet source is looked at so often, which tells a late read from a late write."""
_ONLY_ITS_END = 0


class Pump:
    def __init__(self, targets: tuple[int, ...], show: Callable[[Piece], None], notices: Notices) -> None:
        """Standard output and error share one pump when they share a destination, which keeps their order."""
        self.targets = targets
        self.is_open = self.is_copying = True
        self.outlasts_its_reader: Callable[[], bool] = lambda: False
        """Says whether to discard the output when its reader leaves, and so break no pipe."""
        self._show: Callable[[Piece], None] | None = show
        self._notices = notices if 2 in targets else None
        self._unwritten = self._end = b""
        self._held_up_since: float | None = None
        self._empty_at = time.monotonic()
        self._is_terminal = os.isatty(targets[0])
        self.source, self.inlet = os.openpty() if self._is_terminal else os.pipe()
        status = os.fstat(self.inlet)
        self.inlet_id = status.st_dev, status.st_ino
        self._stop = os.eventfd(0)
        self._give_up: int | None = os.eventfd(0)
        if self._is_terminal:
            modes = termios.tcgetattr(targets[0])
            # The real terminal translates the line ends, so this one must not.
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(self.inlet, termios.TCSANOW, modes)
            self.copy_window_size()

    @property
    def has_more(self) -> bool:
        return self.is_open or bool(self._unwritten)

    def copy_window_size(self) -> None:
        if self._is_terminal and self.is_open:
            with contextlib.suppress(OSError):
                fcntl.ioctl(
                    self.source,
                    termios.TIOCSWINSZ,
                    fcntl.ioctl(self.targets[0], termios.TIOCGWINSZ, bytes(8)),
                )

    def start(self) -> None:
        os.close(self.inlet)
        threading.Thread(target=self._work, daemon=True).start()

    def finish(self) -> None:
        """Once all that the command wrote has been passed on, `is_copying` falls and SIGCHLD is raised."""
        os.eventfd_write(self._stop, 1)

    def give_up(self) -> None:
        """The same, but it waits for no reader. What is left is for `copy_to_the_end`."""
        if self._give_up is not None:
            os.eventfd_write(self._give_up, 1)

    def copy_to_the_end(self) -> None:
        """For a process of its own."""
        self._show = self._notices = self._give_up = None
        self._write(b"")
        while self.is_open:
            self._step({})

    def _work(self) -> None:
        try:
            while not self._unwritten and self._stop not in self._step({self._stop: select.POLLIN}):
                pass
            # Bounded, since a background process of the command's may write for ever.
            left = _BUFFERED_AT_MOST
            while (
                left > 0 and self.is_open and not self._unwritten and is_ready(self.source, select.POLLIN, 0)
            ):
                left -= self._copy()
            if self._notices and not self._unwritten:
                self._write(self._notices.take(self._end))
        finally:
            self.is_copying = False
            os.kill(os.getpid(), signal.SIGCHLD)

    def _step(self, awaited: dict[int, int]) -> dict[int, int]:
        if self.is_open:
            awaited |= {self.source: select.POLLIN, self.targets[0]: _ONLY_ITS_END}
        if self._notices and splits_no_line(self._end):
            awaited[self._notices.source] = select.POLLIN
        began = time.monotonic()
        if not (ready := ready_among(awaited, _LOOK_SECONDS if self._show else None)):
            self._empty_at = began + _LOOK_SECONDS
        if self.targets[0] in ready:
            self._lose_the_reader()
        elif self.is_open and self.source in ready:
            self._copy()
        if self._notices and self._notices.source in ready and splits_no_line(self._end):
            self._write(self._notices.take(self._end))
        return ready

    def _copy(self) -> int:
        data, now = b"", time.monotonic()
        # A terminal reports its end as an error.
        with contextlib.suppress(OSError):
            data = os.read(self.source, _READ_BYTES)
        if not data:
            self._close()
            return 0
        if self._show:
            passed = self._held_up_since or now
            self._show(Piece(self.targets, passed, data, waited=max(0.0, passed - self._empty_at)))
            if not is_ready(self.source, select.POLLIN, 0):
                self._empty_at = now
        self._write(self._with_notices(data))
        # What piled up behind a slow reader was written long before it can be read.
        was_slow = self.is_open and time.monotonic() - now > _HELD_UP_SECONDS
        self._held_up_since = now if was_slow and is_ready(self.source, select.POLLIN, 0) else None
        return len(data)

    def _with_notices(self, data: bytes) -> bytes:
        """Those that have waited for a line to end go in after it."""
        if not self._notices or is_between_lines(self._end) or not (cut := data.find(b"\n") + 1):
            return data
        return data[:cut] + self._notices.take() + data[cut:]

    def _write(self, data: bytes) -> None:
        self._end = (self._end + data[-END_BYTES:])[-END_BYTES:]
        try:
            self._unwritten = write_until_told(self.targets[0], self._unwritten + data, self._give_up)
        except OSError:
            self._unwritten = b""
            self._lose_the_reader()

    def _lose_the_reader(self) -> None:
        if self.outlasts_its_reader():
            let_go(self.targets)
        else:
            self._close()

    def _close(self) -> None:
        """Each side sees the other's end: the command a broken pipe, and the reader the end of its input."""
        if self.is_open:
            self.is_open = False
            os.close(self.source)
            if 2 not in self.targets:
                let_go(self.targets)


def output_groups() -> list[tuple[int, ...]]:
    """Descriptors 1 and 2, together when they are one file. Closed ones are left out."""
    groups: dict[tuple[int, int], tuple[int, ...]] = {}
    for fd in 1, 2:
        with contextlib.suppress(OSError):
            status = os.fstat(fd)
            groups[status.st_dev, status.st_ino] = (*groups.get((status.st_dev, status.st_ino), ()), fd)
    return list(groups.values())


def pump_for(targets: tuple[int, ...], show: Callable[[Piece], None], notices: Notices) -> Pump | None:
    """None leaves the command its own descriptor: a file can be read afterwards."""
    mode = os.fstat(targets[0]).st_mode
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(targets[0]):
        is_writable = fcntl.fcntl(targets[0], fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        # Where the reader has left already, the command's very first write must fail.
        if is_writable and not is_ready(targets[0], _ONLY_ITS_END, 0):
            # Some containers have no terminal to spare. The command must run all the same.
            with contextlib.suppress(OSError, termios.error):
                return Pump(targets, show, notices)
    return None
