"""Bytes from a job's executable or memory, neither of which can be trusted to be there or to make sense."""

import os
import struct
from collections.abc import Callable

Read = Callable[[int, int], bytes]
"""Takes a position and a size. It gives fewer bytes, or none, where there are no more."""

WORD = 8


class NoStacksError(Exception):
    """The message says why, as a clause: "it is not a Go program"."""


class DamagedMemoryError(NoStacksError):
    def __init__(self) -> None:
        super().__init__("it ended during the look, or its tables are damaged")


def reader_of(fd: int) -> Read:
    """Not mmap, since a mapped file that the job truncates would kill this process."""

    def read(position: int, size: int) -> bytes:
        try:
            return os.pread(fd, size, position)
        except (OSError, OverflowError):
            return b""

    return read


def unpack(layout: struct.Struct, read: Read, position: int) -> tuple[int, ...]:
    content = read(position, layout.size)
    if len(content) != layout.size:
        raise DamagedMemoryError
    return layout.unpack(content)


def words(content: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(content) // WORD}Q", content)
