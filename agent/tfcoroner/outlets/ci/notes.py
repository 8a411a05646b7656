"""Tells a job about its incident: in its log, and in its CI system's own terms."""

import os
import re
import stat
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

from msgspec.structs import replace

from tfcoroner.host.ci import ci_job
from tfcoroner.logs.syntax.colours import COLOUR
from tfcoroner.model.incident import Incident
from tfcoroner.model.next_run import Notice
from tfcoroner.model.recovery import Recovery
from tfcoroner.outlets.ci.commands import defuse
from tfcoroner.outlets.commands import RecoverySource, verdict_with_commands, with_commands
from tfcoroner.outlets.reports.markdown import render_note, render_notice_note
from tfcoroner.outlets.reports.wording import cause_label, visible
from tfcoroner.outlets.text.recovery import hazards_beyond_the_steps, overview
from tfcoroner.outlets.text.terminal import render_notice, render_verdict, wants_colour

ANNOTATE_SECONDS = 10
MAX_ANNOTATION_CHARACTERS = 4000
"""GitHub's runner cuts a message at 4,096."""
MAX_SUMMARY_BYTES = 1 << 20
"""GitHub's runner drops a step's whole summary when it is larger."""

_COLOURS = re.compile(f"({COLOUR})")

RETRIED = "The job ran it again, and that run succeeded."
MAY_BE_TWICE = "What the first run created and did not record may now exist twice."

_JOB_LOG = RecoverySource(["--log", "JOB_LOG"], note="JOB_LOG is this job's whole log, saved as a file.")

Level = Literal["error", "warning"]


class _Note(NamedTuple):
    key: str
    title: str
    text: str
    """For the job's log."""
    lines: list[str]
    """For an annotation."""
    closing: str
    markdown: str
    level: Level


class WhereKept(NamedTuple):
    """Where the reader of a job's log can find its incidents."""

    state_dir: str | None = None
    """The store's folder, unless it is the default one."""
    needs_sudo: bool = False
    has_bundles: bool = False

    def in_store(self, incident_id: str) -> RecoverySource:
        source = RecoverySource.in_store(incident_id, state_dir=self.state_dir)
        return source._replace(needs_sudo=source.needs_sudo or self.needs_sudo)

    def source(self, incident_id: str, environ: Mapping[str, str]) -> RecoverySource:
        """Whoever reads a CI job's log is seldom on its runner, which may be gone by then."""
        if ci_job(environ) is None:
            return self.in_store(incident_id)
        return RecoverySource.in_bundle(incident_id) if self.has_bundles else _JOB_LOG

    def with_commands(self, notice: Notice) -> Notice:
        source = self.in_store(notice.incident) if notice.incident else _JOB_LOG
        if notice.incident and notice.remote:
            source = RecoverySource(["--remote", notice.incident])
        return replace(notice, recovery=with_commands(notice.recovery, source))


def announce(
    incident: Incident,
    environ: Mapping[str, str],
    out: TextIO,
    kept: WhereKept = WhereKept(),  # noqa: B008
    *,
    retried: bool = False,
) -> None:
    """Prints the verdict on `out`. A CI system that cannot take a note costs only that note."""
    incident = verdict_with_commands(incident, kept.source(incident.id, environ))
    closing = f"Incident {incident.id}"
    left_changes = incident.recovery and (incident.recovery.counts.total or incident.recovery.gaps)
    outcome = [f"{RETRIED} {MAY_BE_TWICE}" if left_changes else RETRIED] if retried else []
    verdict = render_verdict(incident, colour=wants_colour(out)).rstrip()
    recovery = [overview(incident.recovery), *_step_lines(incident.recovery)] if incident.recovery else []
    note = _Note(
        key=incident.id,
        title=_title(incident.cause),
        text="\n\n".join([verdict, *outcome, closing]),
        lines=[
            incident.summary,
            *outcome,
            *recovery,
            *(one.text for one in hazards_beyond_the_steps(incident)),
            *incident.advice,
        ],
        closing=closing,
        markdown=render_note(incident, *outcome),
        level="warning" if retried else "error",
    )
    _post(note, environ, out)


def announce_notice(notice: Notice, environ: Mapping[str, str], out: TextIO, level: Level = "error") -> None:
    """Takes a notice that `WhereKept.with_commands` has completed."""
    note = _Note(
        key=f"{notice.cause}-{notice.incident or 'notice'}",
        title=_title(notice.cause),
        text=render_notice(notice),
        lines=[notice.summary, *_step_lines(notice.recovery)],
        closing=overview(notice.recovery),
        markdown=render_notice_note(notice),
        level=level,
    )
    _post(note, environ, out)


def _step_lines(recovery: Recovery) -> list[str]:
    return [f"{step.text} {step.command or ''}".rstrip() for step in recovery.steps]


def _post(note: _Note, environ: Mapping[str, str], out: TextIO) -> None:
    # Always defused: inside a container, a job's output is read by a runner that it cannot see.
    note = note._replace(text=_as_text(f"{note.text}\n"))
    system = next((system for name, system in _SYSTEMS if environ.get(name, "").lower() == "true"), _plain)
    # A process that was killed may have left a line unfinished.
    text = "\n" + system(note, environ)
    with suppress(OSError):
        out.write(text.encode(out.encoding or "utf-8", "backslashreplace").decode(out.encoding or "utf-8"))
        out.flush()
    if system is _buildkite:
        _annotate_buildkite(note, environ)


def _as_text(text: str) -> str:
    """Leaves nothing that a runner would read as a command, and no control character but colours."""
    parts = _COLOURS.split(text)
    parts[::2] = map(visible, parts[::2])
    return defuse("".join(parts))


def _title(cause: str) -> str:
    return f"tfcoroner - {cause_label(cause)}"


def _annotation(note: _Note, percent: str) -> str:
    message = visible("\n".join(note.lines))[:MAX_ANNOTATION_CHARACTERS]
    # The runner writes the decoded message into the log, so it is defused as well as escaped.
    return _as_text(f"{message}\n{note.closing}").replace("%", percent).replace("\n", "%0A")


def _plain(note: _Note, environ: Mapping[str, str]) -> str:
    return note.text


def _github(note: _Note, environ: Mapping[str, str]) -> str:
    if path := environ.get("GITHUB_STEP_SUMMARY"):
        summary = f"\n{note.markdown}".encode()
        with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "ab") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size + len(summary) <= MAX_SUMMARY_BYTES:
                file.write(summary)
    return f"{note.text}::{note.level} title={note.title}::{_annotation(note, '%25')}\n"


def _gitlab(note: _Note, environ: Mapping[str, str]) -> str:
    section = f"{int(time.time())}:tfcoroner\r\x1b[0K"
    colour = 31 if note.level == "error" else 33
    header = f"\x1b[{colour};1m{note.title}\x1b[0m"
    return f"\x1b[0Ksection_start:{section}{header}\n{note.text}\x1b[0Ksection_end:{section}\n"


def _azure(note: _Note, environ: Mapping[str, str]) -> str:
    text = f"{note.text}##vso[task.logissue type={note.level}]{note.title}: {_annotation(note, '%AZP25')}\n"
    folder = environ.get("AGENT_TEMPDIRECTORY")
    if folder and folder.isprintable():
        import tempfile

        with suppress(OSError):
            # The file's name becomes the heading on the run's page. The agent empties this folder.
            path = Path(tempfile.mkdtemp(dir=folder), "tfcoroner.md")
            path.parent.chmod(0o755)  # In a container job, the agent may be another user.
            path.write_bytes(note.markdown.encode())
            text += f"##vso[task.uploadsummary]{str(path).replace('%', '%AZP25')}\n"
    return text


def _buildkite(note: _Note, environ: Mapping[str, str]) -> str:
    # The first line opens the group that failed, which a new group would otherwise leave folded.
    return f"^^^ +++\n+++ {note.title}\n{note.text}"


def _annotate_buildkite(note: _Note, environ: Mapping[str, str]) -> None:
    import subprocess

    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(
            ["buildkite-agent", "annotate", "--style", note.level, "--context", f"tfcoroner-{note.key}"],
            input=note.markdown.encode(),
            env=environ,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=ANNOTATE_SECONDS,
        )


_SYSTEMS: tuple[tuple[str, Callable[[_Note, Mapping[str, str]], str]], ...] = (
    ("BUILDKITE", _buildkite),
    ("GITHUB_ACTIONS", _github),
    ("GITLAB_CI", _gitlab),
    ("TF_BUILD", _azure),
)
