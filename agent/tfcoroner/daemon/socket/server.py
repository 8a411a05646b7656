"""The Unix socket on which jobs reach the daemon. Any user may connect, so callers take turns."""

import contextlib
import os
import socket
import stat
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from tfcoroner.daemon.socket.protocol import MAX_REQUEST_BYTES, Reply, Request
from tfcoroner.errors import UserError
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.recording.access import Caller
from tfcoroner.recording.faults import contained

MAX_CLIENTS = 64
MAX_CLIENTS_PER_USER = 16
"""So many are answered at once, each on a thread."""
MAX_WAITING = 1024
MAX_WAITING_PER_USER = 256
REQUEST_SECONDS = 2.0
REPLY_SECONDS = 10.0
_PEER = struct.Struct("=iII")


class _Client(NamedTuple):
    connection: socket.socket
    pid: int
    uid: int
    connected: float


class AgentSocket:
    def __init__(self, path: Path, answer: Callable[[Request, Caller], Reply]) -> None:
        self._path, self._answer = path, answer
        self._clients: Counter[int] = Counter()
        self._waiting: list[_Client] = []
        self._lock = threading.Lock()
        self._socket = self._listen()

    def listen_again_if_deleted(self) -> bool:
        """If so, `fileno` has changed."""
        if os.path.lexists(self._path):
            return False
        unreachable, self._socket = self._socket, self._listen()
        unreachable.close()
        return True

    def fileno(self) -> int:
        return self._socket.fileno()

    def accept(self) -> None:
        try:
            connection, _ = self._socket.accept()
        except OSError:
            return
        pid, uid, _ = _PEER.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size))
        with self._lock:
            of_user = sum(client.uid == uid for client in self._waiting)
            if len(self._waiting) >= MAX_WAITING or of_user >= MAX_WAITING_PER_USER:
                connection.close()
                return
            self._waiting.append(_Client(connection, pid, uid, time.monotonic()))
            client = self._next_client()
        if client:
            threading.Thread(target=self._serve_in_turn, args=(client,), daemon=True).start()

    def close(self) -> None:
        self._socket.close()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _listen(self) -> socket.socket:
        path, listener = self._path, socket.socket(socket.AF_UNIX)
        try:
            if not path.parent.exists():
                path.parent.mkdir(parents=True)
                path.parent.chmod(0o755)
            self._remove_stale()
            listener.bind(str(path))
            path.chmod(0o666)
            listener.listen(MAX_WAITING)
        except OSError as error:
            listener.close()
            raise UserError(
                f"Cannot listen on {path}: {error.strerror or error}. Set `socket` to another path."
            ) from None
        listener.setblocking(False)
        return listener

    def _remove_stale(self) -> None:
        with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
            if stat.S_ISSOCK(self._path.lstat().st_mode) and probe.connect_ex(str(self._path)):
                self._path.unlink()

    def _next_client(self) -> _Client | None:
        """Takes the first waiting client whose user has room. Call it with the lock held."""
        ready = (client for client in self._waiting if self._clients[client.uid] < MAX_CLIENTS_PER_USER)
        client = next(ready, None) if self._clients.total() < MAX_CLIENTS else None
        if client:
            self._waiting.remove(client)
            self._clients[client.uid] += 1
        return client

    def _serve_in_turn(self, client: _Client | None) -> None:
        while client:
            self._serve(*client)
            with self._lock:
                self._clients -= Counter([client.uid])
                client = self._next_client()

    def _serve(self, connection: socket.socket, pid: int, uid: int, connected: float) -> None:
        with connection, contained("answering on the socket"), contextlib.suppress(OSError):
            caller = Caller.of(pid, uid, connected)
            connection.settimeout(REQUEST_SECONDS)
            try:
                request = msgspec.json.decode(connection.recv(MAX_REQUEST_BYTES), type=Request)
            except BAD_JSON:
                reply = Reply(error="The daemon does not understand the request. Is it an older release?")
            else:
                unseen = Reply(error="The daemon cannot see this process. It needs the host's pid namespace.")
                reply = self._answer(request, caller) if caller else unseen
            connection.settimeout(REPLY_SECONDS)
            connection.sendall(msgspec.json.encode(reply))
