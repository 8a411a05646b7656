"""Where records wait, in small files, until they are taken into the database.

Leaving one takes no lock and waits for no disk, so a job's `run` never queues behind another process.
"""

import errno
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.past_run import FORMAT, PastRun
from tfcoroner.store.folder import Folder

FOLDER, INBOX, DATABASE = "history", "inbox", "runs.sqlite"
CHECKED = "runs.checked"
"""It holds the database's `stamp` as of its last check, or SUSPECT once a reader has met damage."""
SUSPECT = b"suspect"
MAX_FILES = 10_000
MAX_FILE_BYTES = 32 << 20
_NAME = re.compile(rf"[0-9a-f]{{32}}\.v{FORMAT}\.jsonl")
"""The files of a later format are left for the release that wrote them."""


class Entry(Struct, kw_only=True):
    """A run, with what only this machine keeps of it."""

    format: Literal[1] = 1
    job: str
    """A digest of the key under which the job's share of the history is counted."""
    good_versions: dict[str, str] = {}
    """If it went well, its providers' versions, by a digest of the project and the provider's address."""
    run: PastRun


def leave(state_path: Path, entries: Sequence[Entry]) -> int:
    """Returns how many files now wait. Raises OSError."""
    with Folder.open(state_path, create=True) as state:
        state.make_private_if_empty()
        with state.child(FOLDER, create=True) as history, history.child(INBOX, create=True) as inbox:
            if (waiting := len(inbox.names())) >= MAX_FILES:
                raise OSError(errno.EDQUOT, f"{MAX_FILES} records already wait in {inbox.path}")
            lines = (msgspec.json.encode(entry) + b"\n" for entry in entries)
            inbox.write(f"{os.urandom(16).hex()}.v{FORMAT}.jsonl", lines, durable=False)
    return waiting + 1


def needs_a_check(state_path: Path) -> bool:
    """Whether the database has changed since it was last checked. Raises OSError."""
    with suppress(FileNotFoundError), Folder.open(state_path) as state, state.child(FOLDER) as history:
        return stamp(history) != history.read(CHECKED)
    return False


def stamp(history: Folder) -> bytes:
    status = history.status(DATABASE)
    return f"{status.st_size} {status.st_ctime_ns}".encode()


def waiting(inbox: Folder) -> list[str]:
    return list(filter(_NAME.fullmatch, inbox.names()))


def read(inbox: Folder, name: str) -> Iterator[Entry]:
    """A line that a power cut has damaged is passed over."""
    try:
        with inbox.reading(name) as file:
            lines = file.read(MAX_FILE_BYTES).splitlines()
    except OSError as error:
        # Another process has taken it, or it is no regular file.
        if error.errno in (errno.ENOENT, errno.ELOOP, errno.EINVAL):
            return
        raise
    for line in lines:
        with suppress(*BAD_JSON):
            yield msgspec.json.decode(line, type=Entry)
