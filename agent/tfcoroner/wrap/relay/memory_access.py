"""Lets the analysis read the command's memory where Yama allows only ancestors to, as on Ubuntu.

The analysis is the command's sibling. The kernel checks only as the file is opened, so the relay, which is
an ancestor, opens it and hands the descriptor over.
"""

import contextlib
import errno
import os
import socket
import threading

_YAMA = "/proc/sys/kernel/yama/ptrace_scope"
_ANSWER_SECONDS = 5.0


class MemoryAccess:
    """Made before the analysis is forked, and then used from both sides."""

    def __init__(self) -> None:
        self._ends = socket.socketpair(type=socket.SOCK_SEQPACKET) if _is_for_ancestors() else None

    def serve(self) -> None:
        """In the relay. Without a thread to spare, there are only no stacks."""
        if self._ends:
            self._ends[1].close()
            try:
                threading.Thread(target=_serve, args=[self._ends[0]], daemon=True).start()
            except RuntimeError:
                self._ends[0].close()

    def open(self, pid: int) -> int:
        """In the analysis, on any thread. Each request brings a socket for its own answer."""
        try:
            return _open(pid)
        except PermissionError:
            if not self._ends:
                raise
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs:
                socket.send_fds(self._ends[1], [pid.to_bytes(4)], [theirs.fileno()])
            ours.settimeout(_ANSWER_SECONDS)
            _, descriptors, _, _ = socket.recv_fds(ours, 1, 1)
        if not descriptors:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return descriptors[0]


def _serve(requests: socket.socket) -> None:
    """The kernel itself refuses any process that is not the relay's descendant."""
    with contextlib.suppress(OSError):
        while (request := socket.recv_fds(requests, 4, 1))[1]:
            with socket.socket(fileno=request[1][0]) as answer, contextlib.suppress(OSError):
                memory = _open(int.from_bytes(request[0]))
                try:
                    socket.send_fds(answer, [b"."], [memory])
                finally:
                    os.close(memory)


def _open(pid: int) -> int:
    return os.open(f"/proc/{pid}/mem", os.O_RDONLY)


def _is_for_ancestors() -> bool:
    with contextlib.suppress(OSError), open(_YAMA, "rb") as file:
        return file.read().strip() == b"1"
    return False
