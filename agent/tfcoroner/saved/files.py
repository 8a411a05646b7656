"""Opens one file that a person gives to `diagnose`, as a stream of bytes or of text."""

import gzip
import io
import itertools
import lzma
import sys
import time
import zlib
from collections.abc import Iterable, Iterator

import webencodings

from tfcoroner.errors import UserError

CHUNK = 64 * 1024
_SAMPLE = 4096
_TAR_HEADER = 512
ZIP, XZ, TAR = "a zip file", "an xz file", "a tar archive"
_ARCHIVES = {
    b"PK\x03\x04": ZIP,
    b"PK\x05\x06": ZIP,
    b"\xfd7zXZ": XZ,
    b"\x28\xb5\x2f\xfd": "a zstd file",
    b"BZh9": "a bzip2 file",
    b"LPKSHHRH": "a journal file (read it with journalctl --file)",
}


class UnreadableFileError(UserError):
    """It stops the command if the person named the file. In a folder or an archive, the rest is read."""


def archive_kind(head: bytes) -> str | None:
    """What a file is, if its first bytes show a packed form other than gzip."""
    if head[257:262] == b"ustar":
        return TAR
    return next((what for magic, what in _ARCHIVES.items() if head.startswith(magic)), None)


class Content:
    """The bytes of a file, with its gzip or xz compression taken off."""

    def __init__(self, name: str, raw: io.BufferedReader) -> None:
        self.name, self.is_cut_short = name, False
        self._stream: io.BufferedIOBase = raw
        self.compression = None
        if raw.peek(8).startswith(b"\x1f\x8b"):
            self._stream, self.compression = gzip.GzipFile(fileobj=raw), "gzip"
        elif archive_kind(raw.peek(8)) == XZ:
            self._stream, self.compression = lzma.LZMAFile(raw), "xz"  # noqa: SIM115
        self._head = b""
        while len(self._head) < _TAR_HEADER and (more := self._next()):
            self._head += more
        self.archive = archive_kind(self._head)

    def __iter__(self) -> Iterator[bytes]:
        return itertools.chain([self._head], iter(self._next, b""))

    def _next(self) -> bytes:
        try:
            return b"" if self.is_cut_short else self._stream.read1(CHUNK)
        except EOFError:
            # A job that was killed while it compressed its log still leaves most of it.
            self.is_cut_short = True
            return b""
        except (gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
            kind = self.compression or "compressed"
            raise UnreadableFileError(
                f"{self.name} is a damaged {kind} file ({error}). Fetch it again."
            ) from None


class SavedLog:
    """The text of a log."""

    def __init__(self, name: str, chunks: Iterable[bytes]) -> None:
        self.name, self._chunks = name, chunks
        self.is_empty = True

    def __iter__(self) -> Iterator[str]:
        texts, _ = webencodings.iter_decode(self._chunks, "utf-8")
        for text in texts:
            if self.is_empty and text.strip():
                self._refuse_binary(text[:_SAMPLE])
                self.is_empty = False
            yield text

    def _refuse_binary(self, sample: str) -> None:
        # A log that was truncated while in use begins with a run of NULs.
        sample = sample.strip("\0")
        odd = sum(1 for char in sample if char < "\x07" or "\x0e" <= char < "\x1b" or char == "\ufffd")
        if odd > 8 and odd > len(sample) * 0.3:
            raise UnreadableFileError(
                f"{self.name} is binary, not a log. If it is UTF-16 with no byte-order mark, "
                "save it as UTF-8."
            )


class ReadingMeter:
    """A line on the terminal, once reading has taken a second."""

    def __init__(self) -> None:
        self._due = time.monotonic() + 1 if sys.stderr.isatty() else float("inf")
        self._shown = 0

    def __enter__(self) -> "ReadingMeter":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r" + " " * self._shown, end="\r", file=sys.stderr, flush=True)

    def follow(self, content: Content, raw: io.BufferedReader, size: int) -> Iterator[bytes]:
        """Passes the content on. `size` is that of `raw`, or 0 if it is not known."""
        count = 0
        for chunk in content:
            count += len(chunk)
            if time.monotonic() >= self._due:
                self._due = time.monotonic() + 0.2
                amount = f"{raw.tell() / size:.0%}" if size else f"{count >> 20} MiB"
                line = f"Reading {content.name[-50:]}: {amount}".ljust(self._shown)
                self._shown = len(line)
                print("\r" + line, end="", file=sys.stderr, flush=True)
            yield chunk
