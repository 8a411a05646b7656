"""Follows those of `run`'s own outputs that are regular files, which the command writes to directly."""

import contextlib
import os
import time

from tfcoroner.tracking.buffers import FileTail
from tfcoroner.wrap.relay.handover import Piece

STEP_BYTES = 1 << 20
_OLDEST_SECONDS = 0.25
"""A file server may stamp files by a clock of its own."""


class OwnFiles:
    def __init__(self, sizes: dict[tuple[int, ...], int]) -> None:
        self._files: dict[tuple[int, ...], tuple[int, FileTail]] = {}
        self._read_at = 0.0
        for targets, size in sizes.items():
            with contextlib.suppress(OSError):
                fd = os.open(f"/proc/self/fd/{targets[0]}", os.O_RDONLY | os.O_NONBLOCK)
                self._files[targets] = fd, FileTail(fd, size)

    @property
    def followed(self) -> list[tuple[int, ...]]:
        return list(self._files)

    def read(self, *, to_the_end: bool = False) -> list[Piece]:
        pieces, previous, self._read_at = [], self._read_at, time.monotonic()
        for targets, (fd, tail) in self._files.items():
            with contextlib.suppress(OSError):
                lost, data = tail.read(STEP_BYTES, to_the_end=to_the_end)
                if data or lost:
                    # The last write tells which run was writing better than the time of this look.
                    age = min(max(0.0, time.time() - os.fstat(fd).st_mtime), _OLDEST_SECONDS)
                    written = time.monotonic() - age
                    pieces.append(Piece(targets, written, data, lost, waited=max(0.0, written - previous)))
        return pieces
