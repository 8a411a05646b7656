"""What the relay tells the analysis. Both are one program, so it crosses the socket as a pickle."""

import pickle
import socket
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

Reason = Literal["deadline", "cancel", "memory"]


class Options(NamedTuple):
    without: tuple[str, ...]
    config: str | None
    state_dir: str | None
    bundle_dir: str | None
    add_tf_log: bool | None
    """With None, logging is added where that is known to be harmless."""
    is_core_name: Callable[[str], object]
    """Says whether a path names Terraform or OpenTofu. The relay imports no other part of the project."""
    deadline: float | None = None
    warn: bool = False
    guards_cancels: bool = False
    guards_memory: bool = False
    grace: float | None = None
    """How many seconds pass between a cancel and the SIGKILL, if the user has said."""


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
    start_ticks: int = 0
    """A run's key is made from this, so that `run` and a daemon agree on it."""


class Piece(NamedTuple):
    """Some of the output, and when it passed."""

    targets: tuple[int, ...]
    time: float
    data: bytes
    lost_before: int = 0
    waited: float = 0.0
    """How many seconds before `time` it may have been written."""


class CancelSignal(NamedTuple):
    """The first signal to cancel the job that the relay got, alone or with its group."""

    time: float
    number: int
    code: int
    sender_pid: int
    sender_comm: str
    sender_uid: int


class Action(NamedTuple):
    """A signal that the relay sent to stop Terraform: SIGINT to a core, or SIGKILL to a provider."""

    time: float
    reason: Reason
    number: int
    pid: int
    start_ticks: int


class CommandEnd(NamedTuple):
    status: int
    time: float


def send(channel: socket.socket, message: Launch | list[Piece | Action | CancelSignal] | CommandEnd) -> None:
    content = pickle.dumps(message)
    channel.sendall(len(content).to_bytes(8) + content)


def receive(channel: socket.socket) -> Any:
    """Reads no further than one message, so that epoll sees the next. EOFError if the relay has gone."""
    size = int.from_bytes(channel.recv(8, socket.MSG_WAITALL))
    content = channel.recv(size, socket.MSG_WAITALL) if size else b""
    if not size or len(content) < size:
        raise EOFError
    return pickle.loads(content)
