"""Asks core for its version after a crash, if that could not be read from its executable."""

import contextlib
import functools
import os
import re

from tfcoroner.model.run_record import Snapshot
from tfcoroner.stacks.core_version import identity, is_core
from tfcoroner.stacks.reading import reader_of

ANSWER_SECONDS = 10
_ANSWER = re.compile(rb"(?:Terraform|OpenTofu) v(\d{1,4}\.\d{1,4}\.\d{1,4}(?:-[a-z]{1,8}\d{0,10})?)\n")


class CoreVersions:
    def __init__(self) -> None:
        self._programs: dict[int, tuple[str, tuple[int, ...]]] = {}

    def note(self, pid: int, program: str) -> None:
        """`program` is a path that leads to core's binary now."""
        with contextlib.suppress(OSError):
            self._programs[pid] = os.path.realpath(program), identity(os.stat(program))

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
def _ask(path: str, ran: tuple[int, ...]) -> str | None:
    """Only the very file that ran is run again."""
    import subprocess

    with contextlib.suppress(OSError, subprocess.TimeoutExpired), contextlib.ExitStack() as cleanup:
        cleanup.callback(os.close, fd := os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        if identity(os.fstat(fd)) == ran and is_core(reader_of(fd)):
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
