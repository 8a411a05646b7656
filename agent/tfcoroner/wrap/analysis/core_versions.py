"""Asks core for its version after a crash, since a trace does not give it."""

import contextlib
import functools
import os
import re

from tfcoroner.model.run_record import Snapshot

ANSWER_SECONDS = 10
_BLOCK_BYTES = 1 << 20
# Go records a program's main package so. A version manager under core's name would answer for another core.
_IS_CORE = (b"path\tgithub.com/hashicorp/terraform\n", b"path\tgithub.com/opentofu/opentofu/cmd/tofu\n")
_ANSWER = re.compile(rb"(?:Terraform|OpenTofu) v(\d{1,4}\.\d{1,4}\.\d{1,4}(?:-[a-z]{1,8}\d{0,10})?)\n")


class CoreVersions:
    def __init__(self) -> None:
        self._programs: dict[int, tuple[str, tuple[int, ...]]] = {}

    def note(self, pid: int, program: str) -> None:
        """`program` is a path that leads to core's binary now."""
        with contextlib.suppress(OSError):
            self._programs[pid] = os.path.realpath(program), _identity(os.stat(program))

    def fill_in(self, snapshot: Snapshot) -> None:
        """A crash is reported to a tracker, which asks for the version."""
        run, core = snapshot.record.context.run, snapshot.record.processes[0]
        program = None if snapshot.record.went_well else self._programs.get(core.pid)
        # Another user's program must not run with this one's rights.
        if program and run.version is None and run.uid == os.geteuid() and _shows_a_crash(snapshot):
            run.version = _ask(*program)


def _shows_a_crash(snapshot: Snapshot) -> bool:
    from tfcoroner.diagnosis.detect.saved.deaths import CORE_PANICKED

    has_trace = any(b"goroutine " in piece for log in snapshot.logs for piece in log.pieces)
    # With its errors thrown away, only the status shows it.
    return has_trace or snapshot.record.processes[0].exit_code == CORE_PANICKED


@functools.cache
def _ask(path: str, identity: tuple[int, ...]) -> str | None:
    """Only the very file that ran is run again."""
    import subprocess

    with contextlib.suppress(OSError, subprocess.TimeoutExpired), contextlib.ExitStack() as cleanup:
        cleanup.callback(os.close, fd := os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        if _identity(os.fstat(fd)) == identity and _is_core(fd):
            # Away from the job's files and variables, which may be what it crashed on.
            answer = subprocess.run(
                [f"/proc/self/fd/{fd}", "version"],
                cwd="/proc",
                env={"CHECKPOINT_DISABLE": "1", "HOME": "/proc"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=[fd],
                timeout=ANSWER_SECONDS,
            )
            return found[1].decode() if (found := _ANSWER.match(answer.stdout)) else None
    return None


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _is_core(fd: int) -> bool:
    overlap = max(map(len, _IS_CORE))
    blocks = (os.pread(fd, _BLOCK_BYTES + overlap, at) for at in range(0, os.fstat(fd).st_size, _BLOCK_BYTES))
    return any(mark in block for block in blocks for mark in _IS_CORE)
