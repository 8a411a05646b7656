"""Writes the command's output where it was meant to go, in pieces that tear no line."""

import contextlib
import fcntl
import os
import select
import sys
import termios

from tfcoroner.wrap.relay.descriptors import ready_among

_SURE_ROOM_BYTES = 32 << 10
"""A pipe takes this much without making its writer wait, however its pages are filled."""


def write_until_told(fd: int, data: bytes, give_up: int | None) -> bytes:
    """Returns what is left when `give_up` becomes readable."""
    awaited = {fd: select.POLLOUT} | ({} if give_up is None else {give_up: select.POLLIN})
    position = 0
    while position < len(data) and give_up not in ready_among(awaited):
        with contextlib.suppress(BlockingIOError):
            position += os.write(fd, data[position : _end_of_piece(fd, data, position)])
    return data[position:]


def _end_of_piece(fd: int, data: bytes, start: int) -> int:
    """The kernel keeps a write to a shared pipe whole only up to PIPE_BUF, or while there is room."""
    limit = start + select.PIPE_BUF
    if limit >= len(data):
        return len(data)
    if after_a_line := data.rfind(b"\n", start, limit) + 1:
        return after_a_line
    end_of_line = data.find(b"\n", limit) + 1 or len(data)
    return min(end_of_line, max(limit, start + _SURE_ROOM_BYTES - _unread(fd)))


def _unread(fd: int) -> int:
    try:
        return int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder)
    except OSError:
        return 0
