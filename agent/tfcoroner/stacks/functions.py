"""Turns a program counter into a function, a frame's size, and source lines, by Go's `pclntab`.

The tables are read from the file, a few bytes at a time. Read through the job's memory, they would add to
its resident size, and the AWS provider's are 300 MB.
"""

import struct
from bisect import bisect_right
from typing import NamedTuple

from tfcoroner.model.verdict import Frame
from tfcoroner.stacks.executable import Executable
from tfcoroner.stacks.layout import Module
from tfcoroner.stacks.reading import DamagedMemoryError, Read, unpack

MAX_NAME_BYTES = 400
MAX_GENERIC_NAME_BYTES = 16 << 10
MAX_TABLE_BYTES = 256 << 10
MAX_INLINED = 32
MAX_KEPT_FRAMES = 8192

_BUCKET = struct.Struct("<I16B")
_BUCKET_BYTES, _SUB_BUCKET_BYTES = 4096, 256
_UINT32 = struct.Struct("<I")
_NONE = 0xFFFFFFFF
_PCDATA_INLINE_INDEX, _FUNCDATA_INLINE_TREE = 2, 3
# runtime._func and runtime.inlinedCall, as they were before 1.20 and are since.
_FUNCTION = struct.Struct("<II8xIIIII3xB"), struct.Struct("<II8xIIIII7xB")
_INLINED_CALL = struct.Struct("<12xII"), struct.Struct("<4xII4x")
_CONTROL_CHARACTERS = dict.fromkeys((*range(32), *range(127, 160)), "?")


class Place(NamedTuple):
    """What is known of one program counter."""

    pc: int
    entry: int
    frame_bytes: int
    frames: tuple[Frame, ...]
    """The calls that were inlined here, innermost first, and last the function itself."""


class Places(dict[int, Place | None]):
    """What looks at one process have learnt, by program counter. It starts afresh when it is full."""

    _frames = 0

    def keep(self, pc: int, place: Place | None) -> None:
        if self._frames >= MAX_KEPT_FRAMES:
            self.clear()
            self._frames = 0
        self[pc] = place
        self._frames += len(place.frames) if place else 1


class _PcTable:
    """A value for each range of a function's code, as pairs of varints. It is decoded as far as needed."""

    def __init__(self, read: Read, offset: int, step: int) -> None:
        self._read, self._offset, self._step = read, offset, step
        self._content, self._position = b"", 0
        self._ends, self._values = [0], [-1]

    def at(self, target: int) -> int:
        while self._ends[-1] <= target:
            try:
                self._decode_past(target)
            except IndexError:
                size = len(self._content)
                self._content = self._read(self._offset, min(4 * size + 256, MAX_TABLE_BYTES))
                if len(self._content) <= size:
                    raise DamagedMemoryError from None
        return self._values[bisect_right(self._ends, target)]

    def _decode_past(self, target: int) -> None:
        content, position, step = self._content, self._position, self._step
        ends, values = self._ends, self._values
        end, value = ends[-1], values[-1]
        while end <= target:
            change, length = content[position], content[position + 1]
            if not change and position:
                raise DamagedMemoryError
            if change | length < 0x80:
                position += 2
            else:
                change, position = _varint(content, position)
                length, position = _varint(content, position)
            value += ~(change >> 1) if change & 1 else change >> 1
            end += length * step
            ends.append(end)
            values.append(value)
            self._position = position


def _varint(content: bytes, position: int) -> tuple[int, int]:
    value = 0
    for shift in 0, 7, 14, 21, 28:
        byte = content[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise DamagedMemoryError


class Functions:
    """Serves one look."""

    def __init__(self, executable: Executable, module: Module, read: Read, bias: int, places: Places) -> None:
        self.is_arm64 = executable.is_arm64
        self._executable, self._module, self._read, self._bias = executable, module, read, bias
        self._function, self._inlined_call = (
            _FUNCTION[executable.go >= 20],
            _INLINED_CALL[executable.go >= 20],
        )
        self._places = places
        self._files: dict[int, str | None] = {}

    def place(self, pc: int) -> Place | None:
        """None unless it is in Go code. For a return address, pass the byte before it."""
        try:
            return self._places[pc]
        except KeyError:
            if not self._module.text <= pc < self._module.etext:
                return None
        try:
            place = self._look_up(pc - self._module.text)
        except DamagedMemoryError:
            place = None
        self._places.keep(pc, place)
        return place

    def called_from(self, return_address: int) -> int | None:
        """The target of the call before that address, unless the call is through a pointer."""
        code = self._read(self._executable.offset_of(return_address - 5 - self._bias), 5)
        operand = int.from_bytes(code[1:], "little", signed=True)
        if not self.is_arm64:
            target = return_address + operand if code[:1] == b"\xe8" else None
        elif operand >> 26 & 0x3F == 0b100101:
            target = return_address - 4 + 4 * ((operand & 0x1FFFFFF) - (operand & 0x2000000))
        else:
            target = None
        return target if target and self._module.text <= target < self._module.etext else None

    def _look_up(self, offset: int) -> Place:
        module, read = self._module, self._read
        at = module.pclntable + self._record_of(offset)
        entry, name, pcsp, pcfile, pcln, tables, unit, data = unpack(self._function, read, at)
        if entry > offset or not pcsp:
            raise DamagedMemoryError
        sizes, files, lines = (self._table(one) for one in (pcsp, pcfile, pcln))
        target, frames = offset - entry, list[Frame]()
        frame_bytes = sizes.at(target)

        def add(name: int) -> None:
            file = self._file(unit + files.at(target))
            frames.append(Frame(function=self._name(name), file=file, line=lines.at(target)))

        if tables > _PCDATA_INLINE_INDEX and data > _FUNCDATA_INLINE_TREE:
            at += self._function.size
            (indexes_at,) = unpack(_UINT32, read, at + 4 * _PCDATA_INLINE_INDEX)
            (tree,) = unpack(_UINT32, read, at + 4 * (tables + _FUNCDATA_INLINE_TREE))
            indexes = self._table(indexes_at)
            while indexes_at and tree != _NONE and len(frames) < MAX_INLINED:
                if (index := indexes.at(target)) < 0:
                    break
                call_at = module.gofunc + tree + index * self._inlined_call.size
                inlined, call_site = unpack(self._inlined_call, read, call_at)
                add(inlined)
                target = call_site
        add(name)
        if frame_bytes < 0:
            raise DamagedMemoryError
        return Place(module.text + offset, module.text + entry, frame_bytes, tuple(frames))

    def _record_of(self, offset: int) -> int:
        """The runtime's own index leads to within a few functions of the right one."""
        bucket, within = divmod(offset, _BUCKET_BYTES)
        first, *steps = unpack(_BUCKET, self._read, self._module.findfunctab + bucket * _BUCKET.size)
        content = self._read(self._module.ftab + 8 * (first + steps[within // _SUB_BUCKET_BYTES]), 8 * 66)
        pairs: tuple[int, ...] = struct.unpack_from(f"<{len(content) // 8 * 2}I", content)
        for position in range(2, len(pairs), 2):
            if pairs[position] > offset:
                return pairs[position - 1]
        raise DamagedMemoryError

    def _table(self, offset: int) -> _PcTable:
        return _PcTable(self._read, self._module.pctab + offset, 4 if self.is_arm64 else 1)

    def _name(self, offset: int) -> str:
        """As Go prints it, with `[...]` for a generic function's types."""
        at = self._module.funcnametab + offset
        name, ended, _ = self._read(at, MAX_NAME_BYTES).partition(b"\0")
        if not ended:
            name = self._read(at, MAX_GENERIC_NAME_BYTES).partition(b"\0")[0]
        if b"[" in name:
            name = name.partition(b"[")[0] + b"[...]" + (name.rpartition(b"]")[2] if b"]" in name else b"")
        if not name:
            raise DamagedMemoryError
        return _text(name)

    def _file(self, index: int) -> str | None:
        if index not in self._files:
            if len(self._files) >= MAX_KEPT_FRAMES:
                self._files.clear()
            (offset,) = unpack(_UINT32, self._read, self._module.cutab + 4 * index)
            name = self._read(self._module.filetab + offset, MAX_NAME_BYTES) if offset != _NONE else b""
            self._files[index] = _text(name.partition(b"\0")[0]) or None
        return self._files[index]


def _text(name: bytes) -> str:
    text = name[:MAX_NAME_BYTES].decode(errors="replace")
    return text if text.isprintable() else text.translate(_CONTROL_CHARACTERS)
