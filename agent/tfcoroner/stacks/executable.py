"""What the ELF file says: the processor, the release of Go, and where the runtime's data is."""

import re
import struct
from typing import NamedTuple

from tfcoroner.stacks.reading import NoStacksError, Read, unpack

OLDEST_GO = 18
MAX_HEADERS = 256
MAX_NAMES_BYTES = 1 << 16

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_X86_64, _ARM64 = 62, 183
_LOAD = 1
_FILE_HEADER = struct.Struct("<18xH4xQQQ8xH2xHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_SECTION = struct.Struct("<I12xQQQ24x")
# \xff Go buildinf:, two bytes of flags, padding, then a length and "go1.26.3". Before 1.18 it held pointers.
_BUILD_INFO = b"\xff Go buildinf:"
_VERSION = re.compile(rb"go1\.(\d{1,3})")
_VERSION_IS_INLINE = 2


class Section(NamedTuple):
    address: int
    offset: int
    size: int


class Elf:
    """Addresses here are the linker's. A process adds its load bias to them."""

    def __init__(self, read: Read) -> None:
        if read(0, len(_ELF_64_LITTLE_ENDIAN)) != _ELF_64_LITTLE_ENDIAN:
            raise NoStacksError("it is not a program for x86-64 or arm64")
        machine, self.entry, segments_at, sections_at, segments, sections, names = unpack(
            _FILE_HEADER, read, 0
        )
        if machine not in (_X86_64, _ARM64):
            raise NoStacksError("it is not a program for x86-64 or arm64")
        if not names < sections <= MAX_HEADERS or segments > MAX_HEADERS:
            raise NoStacksError("its executable has no usable table of sections, as when it is packed")
        self.is_arm64 = machine == _ARM64
        headers = [unpack(_SEGMENT, read, segments_at + n * _SEGMENT.size) for n in range(segments)]
        self._segments = [Section(address, at, size) for kind, at, address, size in headers if kind == _LOAD]
        headers = [unpack(_SECTION, read, sections_at + n * _SECTION.size) for n in range(sections)]
        text = read(headers[names][2], min(headers[names][3], MAX_NAMES_BYTES))
        self.sections = {
            text[name : name + 32].partition(b"\0")[0]: Section(*rest) for name, *rest in headers
        }

    def offset_of(self, address: int) -> int:
        """Its place in the file, or -1, at which nothing can be read."""
        for start, offset, size in self._segments:
            if start <= address < start + size:
                return offset + address - start
        return -1


class Executable(Elf):
    """A Go program whose stacks can be read."""

    def __init__(self, read: Read) -> None:
        super().__init__(read)
        self.go = self._go_release(read)
        """The 26 of Go 1.26."""

    def _go_release(self, read: Read) -> int:
        if b".noptrdata" not in self.sections:
            raise NoStacksError("it is not a Go program")
        section = self.sections.get(b".go.buildinfo")
        info = read(section.offset, 96) if section else b""
        is_inline = len(info) > 32 and info.startswith(_BUILD_INFO) and info[15] & _VERSION_IS_INLINE
        version = _VERSION.search(info, 32) if is_inline else None
        if is_inline and not version:
            raise NoStacksError("it does not say which release of Go built it")
        if not version or int(version[1]) < OLDEST_GO:
            raise NoStacksError(f"it was built with a Go older than 1.{OLDEST_GO}")
        return int(version[1])
