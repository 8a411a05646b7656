"""Sends the command's output to the analysis as it passes. It drops what it must, and never waits."""

import contextlib
import socket
import threading
from collections import deque

from tfcoroner.wrap.relay.handover import Action, CancelSignal, CommandEnd, Launch, Piece, send

BACKLOG_BYTES = 8 << 20
"""For each stream. Past it the oldest is dropped, since a run's last words matter most."""
_BATCH_BYTES = 256 << 10
_PIECE_OVERHEAD_BYTES = 200
_PAUSE_SECONDS = 0.02


class _Backlog:
    def __init__(self) -> None:
        self.pieces: deque[Piece] = deque()
        self._size = self._lost = 0

    def add(self, piece: Piece) -> None:
        self.pieces.append(piece)
        self._size += len(piece.data) + _PIECE_OVERHEAD_BYTES
        while self._size > BACKLOG_BYTES:
            self._lost += len(self._pop().data)

    def take_batch(self) -> list[Piece]:
        batch, rest = [], max(0, self._size - _BATCH_BYTES)
        while self._size > rest:
            batch.append(self._pop()._replace(lost_before=self._lost))
            self._lost = 0
        return batch

    def _pop(self) -> Piece:
        self._size -= len(self.pieces[0].data) + _PIECE_OVERHEAD_BYTES
        return self.pieces.popleft()


class Feed:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._backlogs: dict[tuple[int, ...], _Backlog] = {}
        self._news: list[Action | CancelSignal] = []
        self._changed = threading.Condition()
        self._ending: CommandEnd | None = None
        self._has_ended = threading.Event()
        self._is_heard = True

    def start(self, launch: Launch) -> None:
        threading.Thread(target=self._send_all, args=[launch], daemon=True).start()

    def add(self, piece: Piece) -> None:
        with self._changed:
            if self._is_heard:
                self._backlogs.setdefault(piece.targets, _Backlog()).add(piece)
                self._changed.notify()

    def tell(self, news: Action | CancelSignal) -> None:
        """Unlike output, this is never dropped."""
        with self._changed:
            self._news.append(news)
            self._changed.notify()

    def end(self, ending: CommandEnd) -> None:
        """It is sent after all the output."""
        with self._changed:
            self._ending = ending
            self._changed.notify()
        self._has_ended.set()

    def _send_all(self, launch: Launch) -> None:
        with contextlib.suppress(OSError, MemoryError):
            send(self._channel, launch)
            while batch := self._next_batch():
                send(self._channel, batch)
                if not self._has_backlog():
                    # Many small writes then cost one message.
                    self._has_ended.wait(_PAUSE_SECONDS)
            assert self._ending is not None
            send(self._channel, self._ending)
            return
        with self._changed:
            self._is_heard = False
            self._backlogs.clear()
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def _next_batch(self) -> list[Piece | Action | CancelSignal]:
        with self._changed:
            self._changed.wait_for(lambda: self._ending or self._has_backlog())
            batch = [piece for backlog in self._backlogs.values() for piece in backlog.take_batch()]
            news, self._news = self._news, []
        return [*news, *sorted(batch, key=lambda piece: piece.time)]

    def _has_backlog(self) -> bool:
        with self._changed:
            return bool(self._news) or any(backlog.pieces for backlog in self._backlogs.values())
