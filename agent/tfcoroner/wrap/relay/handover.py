"""What the relay tells the analysis. Both are one program, so it crosses the socket as a pickle."""

import pickle
import socket
from typing import Any, NamedTuple


class Options(NamedTuple):
    without: tuple[str, ...]
    config: str | None
    state_dir: str | None
    bundle_dir: str | None
    add_tf_log: bool
    deadline: float | None = None
    warn: bool = False


class Launch(NamedTuple):
    pid: int
    argv: list[str]
    environ: dict[str, str]
    started: float
    file_sizes: dict[tuple[int, ...], int]
    """For outputs that are regular files, their size before the command began."""
    private_log: str | None
    pumped: dict[tuple[int, ...], tuple[int, int]] = {}
    """For outputs that the relay copies, the device and inode of what the command writes to."""


class Piece(NamedTuple):
    """Some of the output, and when it passed."""

    targets: tuple[int, ...]
    time: float
    data: bytes
    lost_before: int = 0


class Cancel(NamedTuple):
    """The first SIGINT or SIGTERM that the relay got, alone or with its group."""

    time: float
    number: int
    code: int
    sender_pid: int
    sender_comm: str
    sender_uid: int


class Ending(NamedTuple):
    status: int
    time: float
    cancel: Cancel | None = None


def send(channel: socket.socket, message: Launch | list[Piece] | Ending) -> None:
    content = pickle.dumps(message)
    channel.sendall(len(content).to_bytes(8) + content)


def receive(channel: socket.socket) -> Any:
    """Reads no further than one message, so that epoll sees the next. EOFError if the relay has gone."""
    size = int.from_bytes(channel.recv(8, socket.MSG_WAITALL))
    content = channel.recv(size, socket.MSG_WAITALL) if size else b""
    if not size or len(content) < size:
        raise EOFError
    return pickle.loads(content)
