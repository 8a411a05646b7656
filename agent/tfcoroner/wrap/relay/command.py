"""Starts the command with the environment and signal state that `run` itself was given."""

import contextlib
import errno
import os
import signal
from typing import NamedTuple, NoReturn


class SignalState(NamedTuple):
    mask: set[int]
    ignores_children: bool


def original_environment() -> dict[str, str]:
    """Python adds LC_CTYPE to its own when the locale is C."""
    environ = {name: value for name, value in os.environ.items() if name}
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
        if given:
            environ["LC_CTYPE"] = os.fsdecode(given[0].partition(b"=")[2])
        else:
            environ.pop("LC_CTYPE", None)
    return environ


def take_signals(awaited: frozenset[int]) -> SignalState:
    """Blocks them, and returns what `become` must put back."""
    # With SIGCHLD ignored, the kernel would throw the command's status away.
    ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) is signal.SIG_IGN
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return SignalState(signal.pthread_sigmask(signal.SIG_BLOCK, awaited), ignores_children)


def become(argv: list[str], environ: dict[str, str], state: SignalState) -> NoReturn:
    status = 126
    try:
        # Python ignores these for itself.
        for number in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(number, signal.SIG_DFL)
        if state.ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, state.mask)
        try:
            os.execvpe(argv[0], argv, environ)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # As a shell does with a script that has no #! line.
            os.execve("/bin/sh", ["sh", "-c", '"$0" "$@"', *argv], environ)
    except (OSError, ValueError) as error:
        status = 127 if isinstance(error, FileNotFoundError | ValueError) else 126
        say(f"cannot run {argv[0]!r}: {getattr(error, 'strerror', 'It is empty')}.")
    finally:
        os._exit(status)


def say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, os.fsencode(f"tfcoroner: {text}\n"))


def program_path(name: str, environ: dict[str, str]) -> str:
    """The file that exec finds for this name."""
    paths = [] if "/" in name else [f"{folder or '.'}/{name}" for folder in os.get_exec_path(environ)]
    return next((path for path in paths if os.access(path, os.X_OK)), name)


def start_of_file(path: str, size: int) -> bytes:
    """Empty unless it is a regular file: to read a pipe would take the command's input."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):  # noqa: PTH113
            with open(path, "rb") as file:
                return file.read(size)
    return b""
