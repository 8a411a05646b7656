"""Reads all that a person gives to `diagnose` or `recover --log`: logs, folders, archives and bundles."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

import msgspec
from msgspec import Struct

from tfcoroner.errors import UserError
from tfcoroner.logs.facts import RunFacts, ScannedLog
from tfcoroner.logs.scan import scan_log
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.recovery import RECOVERY_JSON
from tfcoroner.model.verdict import SCHEMA, Missing
from tfcoroner.outlets.text.terminal import printable
from tfcoroner.redaction.ids import mark_if_it_kept_secret_ids
from tfcoroner.saved import archives
from tfcoroner.saved.files import TAR, ZIP, Content, ReadingMeter, SavedLog, UnreadableFileError
from tfcoroner.saved.json_arrays import one_entry_a_line
from tfcoroner.saved.layouts import Choice, choose

MAX_INCIDENT_BYTES = 32 << 20
"""Twice what the store takes, since a bundle's copy is indented."""
MAX_RECOVERY_BYTES = 64 << 20
MAX_NAMES = 8


class SavedInput(Struct, kw_only=True):
    """Only the logs in which something was understood are here. `missing` names the rest."""

    logs: list[ScannedLog]
    """Those that belong to no one job and to no bundle."""
    jobs: dict[str, list[ScannedLog]]
    """By the name of the file or folder, where a CI system's archive tells jobs apart."""
    incident: Incident | None
    """That of the newest bundle."""
    incident_logs: list[ScannedLog]
    incident_files: list[Attachment] = []
    missing: list[Missing]


def read_saved(paths: Sequence[str]) -> SavedInput:
    with ReadingMeter() as progress:
        reader = _Reader(progress)
        reader.read_all(archives.list_arguments(paths, reader.allowance), depth=0)
    if not (reader.has_text or reader.incidents):
        if reader.unreadable:
            raise UserError(reader.unreadable[0])
        if reader.empty:
            verb = "is" if len(reader.empty) == 1 else "are"
            raise UserError(f"Nothing to read: {listed(reader.empty)} {verb} empty.")
        raise UserError(f"Nothing to read: there is no log in {listed([printable(path) for path in paths])}.")
    newest = max(reader.incidents, key=lambda name: reader.incidents[name].time, default=None)
    return SavedInput(
        logs=reader.logs,
        jobs=dict(reader.jobs),
        incident=reader.incidents[newest] if newest else None,
        incident_logs=reader.bundle_logs[newest] if newest else [],
        incident_files=reader.bundle_files[newest] if newest else [],
        missing=_missing(reader, newest),
    )


class _Reader:
    def __init__(self, progress: ReadingMeter) -> None:
        self._progress = progress
        self.allowance = archives.Allowance()
        self.logs: list[ScannedLog] = []
        self.jobs: dict[str, list[ScannedLog]] = defaultdict(list)
        self.incidents: dict[str, Incident] = {}
        self.bundle_logs: dict[str, list[ScannedLog]] = defaultdict(list)
        self.bundle_files: dict[str | None, list[Attachment]] = defaultdict(list)
        self.has_text = False
        self.empty: list[str] = []
        self.not_understood: list[str] = []
        self.cut_short: list[str] = []
        self.unreadable: list[str] = []

    def read_all(self, members: Sequence[archives.ArchiveMember], depth: int) -> None:
        """`depth` is the number of archives that they lie in."""
        choices = sorted(choose(members), key=lambda choice: choice.kind != "incident")
        if depth and choices:
            self.allowance.check_room(members[0].archive, sum(choice.member.size for choice in choices))
        for choice in choices:
            member = choice.member
            try:
                self._read(choice, depth)
                continue
            except UnreadableFileError as error:
                why = str(error)
            except archives.DAMAGE as error:
                why = f"{member.name} is damaged ({error}). Fetch it again."
            except OSError as error:
                why = f"Cannot read {member.name}: {error.strerror or error}."
            if member.was_named:
                raise UserError(why)
            self.unreadable.append(why)

    def _read(self, choice: Choice, depth: int) -> None:
        member = choice.member
        with member.open() as opened, ExitStack() as stack:
            # A zip file's member has `peek` and `read1` too.
            raw = cast(io.BufferedReader, opened)
            content = Content(member.name, raw)
            chunks: Iterable[bytes] = self._progress.follow(content, raw, member.size)
            if depth or content.archive:
                chunks = self.allowance.spend(member.archive or member.name, chunks)
            if content.archive in (ZIP, TAR):
                # An archive is read out of order, which only a plain file allows.
                is_plain = not (depth or content.compression) and raw.seekable()
                file = opened if is_plain else stack.enter_context(_temporary_copy(chunks))
                file.seek(0)
                self._read_archive(content, file, depth + 1)
            elif content.archive:
                raise UnreadableFileError(f"{member.name} is {content.archive}. Give the log as text.")
            elif choice.kind == "incident":
                self.incidents[member.name] = _decode_incident(member.name, chunks)
            elif choice.kind == "recovery":
                self.bundle_files[choice.bundle].append(Attachment(RECOVERY_JSON, _start_of(chunks)))
            else:
                self._read_log(choice, SavedLog(member.name, chunks))
            if content.is_cut_short:
                self.cut_short.append(member.name)

    def _read_archive(self, content: Content, file: IO[bytes], depth: int) -> None:
        if depth > archives.MAX_NESTING:
            raise UnreadableFileError(f"{content.name} is an archive inside {archives.MAX_NESTING} others.")
        if content.archive == ZIP:
            members = archives.list_zip(content.name, file, self.allowance)
        else:
            members, is_cut_short = archives.list_tar(content.name, file, self.allowance)
            content.is_cut_short |= is_cut_short
        self.read_all(members, depth)

    def _read_log(self, choice: Choice, log: SavedLog) -> None:
        # A bundle's output is the job's, and the daemon did not take it for the kernel's word either.
        is_jobs_own = choice.bundle is not None and choice.member.path.parent.name == "logs"
        facts = scan_log(
            one_entry_a_line(log), file=log.name, trust_kernel_lines=not is_jobs_own, one_run=is_jobs_own
        )
        self.has_text |= not log.is_empty
        if log.is_empty:
            self.empty.append(log.name)
        if choice.bundle in self.incidents:
            self.bundle_logs[choice.bundle].append(facts)
        elif not _says_anything(facts):
            self.not_understood.append(log.name)
        else:
            (self.jobs[choice.job] if choice.job else self.logs).append(facts)


def _says_anything(log: ScannedLog) -> bool:
    facts = log.lanes[0][0]
    blank = RunFacts(file=log.file, progress=facts.progress)
    return sum(map(len, log.lanes)) > 1 or facts != blank or facts.progress.activity is not None


def _temporary_copy(chunks: Iterable[bytes]) -> IO[bytes]:
    file = tempfile.SpooledTemporaryFile(max_size=4 << 20)  # noqa: SIM115
    for chunk in chunks:
        file.write(chunk)
    return file


def _start_of(chunks: Iterable[bytes]) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk[: MAX_RECOVERY_BYTES - len(content)]
    return bytes(content)


def _decode_incident(name: str, chunks: Iterable[bytes]) -> Incident:
    text = io.StringIO()
    for piece in SavedLog(name, chunks):
        text.write(piece)
        if text.tell() > MAX_INCIDENT_BYTES:
            raise UnreadableFileError(f"{name} is over {MAX_INCIDENT_BYTES >> 20} MiB, so it is no incident.")
    try:
        incident = msgspec.json.decode(text.getvalue(), type=Incident)
    except BAD_JSON as error:
        raise UnreadableFileError(f"{name} is damaged, or is no incident of tfcoroner's ({error}).") from None
    if incident.schema > SCHEMA:
        raise UnreadableFileError(f"{name} is in the format of a later release. Upgrade tfcoroner.")
    mark_if_it_kept_secret_ids(incident, None)
    return incident


def _missing(reader: _Reader, newest: str | None) -> list[Missing]:
    missing = [Missing(what="unreadable_file", why=why) for why in reader.unreadable[:MAX_NAMES]]
    if more := len(reader.unreadable[MAX_NAMES:]):
        missing.append(Missing(what="unreadable_file", why=f"{more} more files could not be read."))
    if reader.not_understood:
        why = f"No output of Terraform, TF_LOG or OOM report was found in {listed(reader.not_understood)}."
        missing.append(Missing(what="unrecognised_file", why=why))
    if newest and (ids := {one.id for one in reader.incidents.values()} - {reader.incidents[newest].id}):
        why = f"This is the newest incident. Give one bundle alone to see another: {listed(sorted(ids))}."
        missing.append(Missing(what="other_incidents", why=why))
    if reader.cut_short:
        verb = "is" if len(reader.cut_short) == 1 else "are"
        missing.append(Missing(what="log_end", why=f"{listed(reader.cut_short)} {verb} cut short."))
    return missing


def log_source(paths: Sequence[str]) -> list[str]:
    """The arguments with which `tfcoroner recover` reads the same input. A pipe cannot be read twice.

    The paths are absolute, because an earlier step may send the reader to another folder.
    """
    files = (Path(path).absolute() for path in paths)
    return ["--log", *(str(file) if file.is_file() or file.is_dir() else "JOB_LOG" for file in files)]


def listed(names: Sequence[str]) -> str:
    more = len(names) - MAX_NAMES
    return ", ".join(names[:MAX_NAMES]) + (f" and {more} more" if more > 0 else "")
