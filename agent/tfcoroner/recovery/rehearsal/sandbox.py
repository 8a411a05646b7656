"""A private folder and the programs that run in it. Neither outlives this process, however it ends."""

import ctypes
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from tfcoroner.errors import UserError

STOP_SECONDS = 5
_MFD_CLOEXEC = 1
# It reads +GROUP when a program starts, and -GROUP when it has ended. Its input ends when this process does.
_JANITOR = """
trap '' HUP INT TERM
groups=' '
while read -r line; do
  group=${line#?}
  case $line in
    +*) groups="$groups$group " ;;
    *) groups="${groups%% $group *} ${groups#* $group }" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"""


class MemoryFile:
    """A file that is on no disk, and that a child can open by `path`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.path = path_of(file.fileno())

    def read(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def write(self, content: bytes) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._file.write(content)


def path_of(descriptor: int) -> str:
    return f"/proc/{os.getpid()}/fd/{descriptor}"


@contextmanager
def memory_file() -> Iterator[MemoryFile]:
    # The packages' Python lacks memfd_create in its `os`.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"tfcoroner", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "r+b", buffering=0) as file:
        yield MemoryFile(file)


class Sandbox:
    def __init__(self, folder: Path, handle: int, janitor: IO[bytes]) -> None:
        self.folder, self._janitor = folder, janitor
        self.short_path = path_of(handle)
        """Another name for `folder`. Providers put sockets there, whose paths have at most 107 bytes."""

    @contextmanager
    def start(
        self, command: Sequence[str], folder: Path, environ: Mapping[str, str], output: int = subprocess.PIPE
    ) -> Iterator["subprocess.Popen[bytes]"]:
        """Starts a program whose output goes to no terminal. It is stopped when the block ends."""
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise UserError(f"Cannot run {command[0]}: {error.strerror}.") from None
        with process:
            try:
                self._janitor.write(b"+%d\n" % process.pid)
                yield process
            finally:
                _stop(process)
                self._janitor.write(b"-%d\n" % process.pid)

    def run(
        self, command: Sequence[str], folder: Path, environ: Mapping[str, str]
    ) -> "subprocess.CompletedProcess[bytes]":
        with self.start(command, folder, environ) as process:
            output, errors = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, output, errors)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Interrupts it first, since a daemon on this machine would report a kill as a death."""
    try:
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=STOP_SECONDS)
    finally:
        if process.returncode != 0:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def sandbox() -> Iterator[Sandbox]:
    """A shell in a session of its own cleans up, so that even SIGKILL leaves nothing."""
    try:
        folder = tempfile.mkdtemp(prefix="tfcoroner-")
    except OSError as error:
        raise UserError(f"Cannot make a private folder: {error.strerror}. Set TMPDIR.") from None
    with subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, "janitor", folder],
        cwd="/",
        env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    ) as janitor:
        assert janitor.stdin
        handle = os.open(folder, os.O_PATH | os.O_DIRECTORY)
        try:
            yield Sandbox(Path(folder).resolve(), handle, janitor.stdin)
        finally:
            os.close(handle)
