"""Reads the version of Terraform or OpenTofu from its executable, without running it.

Go's build information names the program, but gives its version as `(devel)`. Core keeps the real one in a
string variable, and the linker puts those near the start of the section `.data`. A few libraries keep theirs
there too, so there is an answer only if just one of the strings could be core's version.
"""

import contextlib
import os
import re
from itertools import pairwise

from tfcoroner.stacks.executable import Elf
from tfcoroner.stacks.reading import WORD, NoStacksError, Read, reader_of, words

DATA_BYTES = 128 << 10
MAX_REMEMBERED = 64
MAIN_PACKAGES = (b"path\tgithub.com/hashicorp/terraform\n", b"path\tgithub.com/opentofu/opentofu/cmd/tofu\n")
"""A version manager under core's name has another."""
_VERSION = re.compile(rb"((?:0\.1[2-5]|1\.\d{1,3})\.\d{1,3}(?:-[a-z]{1,8}\d{0,10})?)\n?")
_LENGTHS = range(len("1.0.0"), 32)

_known: dict[tuple[int, ...], str | None] = {}


def core_version(path: str) -> str | None:
    """Returns None if it cannot be told. It can block, so keep it off the daemon's event loop."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        opened.callback(os.close, file := os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        if (key := identity(os.fstat(file))) not in _known:
            if len(_known) >= MAX_REMEMBERED:
                _known.clear()
            _known[key] = _version_in(reader_of(file))
        return _known.get(key)
    return None


def identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def is_core(read: Read) -> bool:
    with contextlib.suppress(NoStacksError):
        return _names_core(Elf(read), read)
    return False


def _version_in(read: Read) -> str | None:
    try:
        elf = Elf(read)
    except NoStacksError:
        return None
    data = elf.sections.get(b".data")
    if data is None or not _names_core(elf, read):
        return None
    # A string variable is two words: an address and a length.
    values = words(read(data.offset, min(data.size, DATA_BYTES)))
    pairs = pairwise(values)
    texts = (read(elf.offset_of(address), length) for address, length in pairs if length in _LENGTHS)
    versions = {found[1] for text in texts if (found := _VERSION.fullmatch(text))}
    return versions.pop().decode() if len(versions) == 1 else None


def _names_core(elf: Elf, read: Read) -> bool:
    section = elf.sections.get(b".go.buildinfo")
    info = read(section.offset, 256) if section else b""
    # Before Go 1.18 the text is not in the section, whose fourth word leads to a string variable.
    for address in words(info[3 * WORD : 4 * WORD]):
        for text in words(read(elf.offset_of(address), WORD)) if address else ():
            info = read(elf.offset_of(text), 256)
    return any(package in info for package in MAIN_PACKAGES)
