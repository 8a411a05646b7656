"""The stored form of an incident: a line of header, a line of incident, then its files end to end.

One file holds it all, so that one rename stores it all.
"""

import errno
import re
import zlib
from collections.abc import Sequence
from typing import Annotated, BinaryIO

import msgspec
from msgspec import Meta, Struct

from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.redaction.ids import mark_if_it_kept_secret_ids
from tfcoroner.store.folder import Folder

FORMAT = 1
FOLDER = "incidents"
ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{6}", re.ASCII)
MAX_LINE_BYTES = 16 << 20
MAX_FILE_BYTES = 256 << 20
_SUFFIX = ".incident"
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_ATTACHMENT_PATH = re.compile(r"(logs/)?\w[\w.-]{0,99}", re.ASCII)

SequenceNumber = Annotated[int, Meta(ge=0, lt=1 << 62)]


class DamagedError(Exception):
    """A stored incident cannot be read. The message says why."""


class StoredFile(Struct):
    path: str
    size: int
    crc32: int
    cut: str | None = None


class Uptime(Struct):
    boot_id: str
    seconds: float


class Header(Struct, kw_only=True):
    format: int
    job: str
    """A digest of the quota key."""
    sequence: SequenceNumber
    """The order of arrival, which no step of the clock disturbs."""
    stored: float
    uptime: Uptime | None = None
    """The same moment as `stored`, by a clock that is never set."""
    crc32: int
    files: list[StoredFile]


class Record(Struct):
    header: Header
    incident: RedactedIncident
    attachments: list[Attachment] = []


class _Version(Struct):
    format: int


def file_name(incident_id: str) -> str:
    return incident_id + _SUFFIX


def stored_ids(folder: Folder) -> list[str]:
    stems = (name.removesuffix(_SUFFIX) for name in folder.names() if name.endswith(_SUFFIX))
    return [stem for stem in stems if ID.fullmatch(stem)]


def encode(
    incident: RedactedIncident,
    attachments: Sequence[Attachment],
    *,
    job: str,
    sequence: int,
    stored: float,
    uptime: Uptime | None = None,
) -> tuple[Record, list[bytes]]:
    """Raises ValueError for anything that `load` would refuse."""
    line = _json_line(incident)
    files = [
        StoredFile(each.path, len(each.content), zlib.crc32(each.content), each.cut) for each in attachments
    ]
    header = Header(
        format=FORMAT,
        job=job,
        sequence=sequence,
        stored=stored,
        uptime=uptime,
        crc32=zlib.crc32(line),
        files=files,
    )
    if not ID.fullmatch(incident.id) or len(line) > MAX_LINE_BYTES or not all(map(_is_allowed, files)):
        raise ValueError("its id, its size or one of its files is outside the store's limits")
    try:
        as_stored = msgspec.json.decode(line, type=RedactedIncident)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    return Record(header, as_stored), [_json_line(header), line, *(each.content for each in attachments)]


def load(folder: Folder, incident_id: str, *, with_files: bool = False) -> Record | None:
    if not ID.fullmatch(incident_id):
        return None
    try:
        with folder.reading(file_name(incident_id)) as file:
            record = _read(file, with_files=with_files)
    except FileNotFoundError:
        return None
    except PermissionError:
        raise
    except OSError as error:
        if error.errno in _SHORTAGES:
            raise
        raise DamagedError(error.strerror) from None
    except BAD_JSON:
        raise DamagedError("it is not in the store's format") from None
    if record.incident.id != incident_id:
        raise DamagedError("it holds another incident")
    return record


def _read(file: BinaryIO, *, with_files: bool) -> Record:
    first_line = file.readline(MAX_LINE_BYTES)
    if msgspec.json.decode(first_line, type=_Version).format > FORMAT:
        raise DamagedError("a later release of tfcoroner wrote it")
    header = msgspec.json.decode(first_line, type=Header)
    line = file.readline(MAX_LINE_BYTES)
    if zlib.crc32(line) != header.crc32 or not all(map(_is_allowed, header.files)):
        raise DamagedError("it fails its checksum")
    record = Record(header, msgspec.json.decode(line, type=RedactedIncident))
    files = (_read_attachment(file, stored) for stored in header.files)
    record.attachments = list(files) if with_files else []
    mark_if_it_kept_secret_ids(record.incident, record.attachments or files)
    return record


def _read_attachment(file: BinaryIO, stored: StoredFile) -> Attachment:
    content = file.read(stored.size)
    if zlib.crc32(content) != stored.crc32:
        return Attachment(stored.path, b"", "All of it: the stored copy is damaged.", damaged=True)
    return Attachment(stored.path, content, stored.cut)


def _is_allowed(stored: StoredFile) -> bool:
    return 0 <= stored.size <= MAX_FILE_BYTES and _ATTACHMENT_PATH.fullmatch(stored.path) is not None


def _json_line(value: Struct) -> bytes:
    try:
        return msgspec.json.encode(value) + b"\n"
    except UnicodeEncodeError:
        # Names from /proc can hold bytes that are not UTF-8, which Python keeps as lone surrogates.
        import json

        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="replace") + b"\n"
