"""Lists the files in folders, zip files and tar archives. No file is ever written under its own name."""

import contextlib
import errno
import functools
import io
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, cast

from msgspec import Struct

from tfcoroner.errors import UserError
from tfcoroner.outlets.text.terminal import printable
from tfcoroner.saved.files import UnreadableFileError

MAX_FILES = 10_000
MAX_BYTES = 4 << 30
MAX_NESTING = 3
MAX_LISTING_BYTES = 16 << 20
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    tarfile.TarError,
    NotImplementedError,
    UnicodeDecodeError,
    RecursionError,
)
"""What the two libraries raise for an archive that makes no sense."""
_TOO_MUCH = "Unpack it yourself, and name only the logs of one run."


class ArchiveMember(Struct):
    name: str
    """As the verdict shows it."""
    path: PurePosixPath
    size: int
    open: Callable[[], IO[bytes]]
    was_named: bool = False
    """The person named this very file."""
    archive: str = ""
    """The name of the archive that it lies in."""


class Allowance:
    """What the folders and archives of one command may hold, all together."""

    def __init__(self) -> None:
        self._files = self._bytes = 0

    def count_file(self, container: str) -> None:
        self._files += 1
        if self._files > MAX_FILES:
            raise UserError(f"{container} holds over {MAX_FILES:,} files. Name only the logs of one run.")

    def check_room(self, container: str, size: int) -> None:
        if self._bytes + size > MAX_BYTES:
            raise UserError(f"{container} unpacks to over {MAX_BYTES >> 30} GiB. {_TOO_MUCH}")

    def spend(self, container: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.check_room(container, len(chunk))
            self._bytes += len(chunk)
            yield chunk


def list_arguments(paths: Iterable[str], allowance: Allowance) -> list[ArchiveMember]:
    """Each file once, however many of the paths lead to it."""
    members: dict[str, ArchiveMember] = {}
    for path in paths:
        if path == "-":
            members[path] = ArchiveMember(
                "standard input", PurePosixPath(path), 0, _open_standard_input, was_named=True
            )
        elif Path(path).is_dir():
            for found in _walk(path, allowance):
                members.setdefault(os.path.realpath(found), _on_disk(found, was_named=False))
        else:
            members[os.path.realpath(path)] = _on_disk(path, was_named=True)
    return list(members.values())


def _open_standard_input() -> IO[bytes]:
    return open(0, "rb", closefd=False)


def _on_disk(path: str, *, was_named: bool) -> ArchiveMember:
    size = Path(path).stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113
    return ArchiveMember(
        printable(path), PurePosixPath(Path(path).absolute()), size, lambda: open(path, "rb"), was_named
    )


def _walk(top: str, allowance: Allowance) -> Iterator[str]:
    """Links to folders are not followed, and pipes and devices are passed over, since they may never end."""

    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot read {printable(error.filename)}: {error.strerror}.")

    for folder, folders, files in os.walk(top, onerror=refuse):
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        for name in sorted(files):
            allowance.count_file(printable(top))
            if not _is_hidden(name) and os.path.isfile(path := str(Path(folder, name))):  # noqa: PTH113
                yield path


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name == "__MACOSX"


def list_zip(name: str, file: IO[bytes], allowance: Allowance) -> list[ArchiveMember]:
    archive = zipfile.ZipFile(_ShortReads(name, file))
    if {"tfplan", "tfstate"} <= set(archive.namelist()):
        raise UnreadableFileError(f"{name} is a saved plan. Give the output of the command instead.")

    def open_member(entry: zipfile.ZipInfo) -> IO[bytes]:
        # The library unpacks the other methods with no bound on the memory that one read takes.
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableFileError(f"A file in {name} is encrypted, or packed in a rare way. {_TOO_MUCH}")
        return archive.open(entry)

    entries = []
    for entry in archive.infolist():
        allowance.count_file(name)
        # Windows PowerShell writes backslashes.
        path = entry.filename.replace("\\", "/")
        if not (path.endswith("/") or stat.S_ISLNK(entry.external_attr >> 16)):
            entries.append((path, entry.file_size, functools.partial(open_member, entry)))
    return _members(name, entries)


def list_tar(name: str, file: IO[bytes], allowance: Allowance) -> tuple[list[ArchiveMember], bool]:
    """Also says whether the archive is cut short."""
    archive = tarfile.open(fileobj=_ShortReads(name, file), mode="r:")  # noqa: SIM115
    entries = []
    with contextlib.suppress(tarfile.ReadError):
        for entry in archive:
            allowance.count_file(name)
            if entry.isfile():
                opener = cast(Callable[[], IO[bytes]], functools.partial(archive.extractfile, entry))
                entries.append((entry.name, entry.size, opener))
        return _members(name, entries), False
    return _members(name, entries), True


def _members(
    archive: str, entries: Iterable[tuple[str, int, Callable[[], IO[bytes]]]]
) -> list[ArchiveMember]:
    return [
        ArchiveMember(
            f"{archive}/{printable(str(PurePosixPath(path)))}",
            PurePosixPath(path),
            size,
            opener,
            archive=archive,
        )
        for path, size, opener in entries
        if not any(map(_is_hidden, PurePosixPath(path).parts))
    ]


class _ShortReads(io.RawIOBase):
    """Both libraries read a list or a header whole, at whatever size the archive claims for it."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name, self._file = name, file

    def read(self, size: int = -1) -> bytes:
        if size > MAX_LISTING_BYTES:
            raise UserError(f"The list of files in {self._name} is over {MAX_LISTING_BYTES >> 20} MiB.")
        return self._file.read(size if size >= 0 else MAX_LISTING_BYTES)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except (ValueError, OverflowError):
            raise OSError(errno.EINVAL, "it points outside itself") from None

    def seekable(self) -> bool:
        return True
