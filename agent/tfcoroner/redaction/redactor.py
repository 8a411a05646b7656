"""Replaces known values and secret shapes with markers, in strings, streams and structs."""

import codecs
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct

from tfcoroner.model.incident import Incident
from tfcoroner.model.verdict import Evidence
from tfcoroner.redaction.arguments import assignments
from tfcoroner.redaction.blocks import BlockRedactor
from tfcoroner.redaction.forms import forms
from tfcoroner.redaction.http_fields import http_field_spans
from tfcoroner.redaction.keys import key_spans
from tfcoroner.redaction.known import MAX_TOTAL_BYTES, MAX_VALUES, OVER_LIMIT, to_bytes
from tfcoroner.redaction.needles import MIN_NEEDLE_BYTES, Needles, pieces
from tfcoroner.redaction.pairs import pair_spans
from tfcoroner.redaction.public import outside_public_text, public_names
from tfcoroner.redaction.spans import marker, replace
from tfcoroner.redaction.tokens import token_spans
from tfcoroner.redaction.wrapped import WrappedValues, flatten

MAX_LINE_BYTES = 16 << 20
MAX_FORMS = 150_000
MAX_FORM_BYTES = 24 << 20
WITHHELD = marker("too-many-values")
LONG_LINE = marker("line-too-long")

_BATCH_BYTES = 64 << 10
# Made by tfcoroner or the kernel. A value that happened to match one would break look-ups and sorting.
_NOT_FREE_TEXT = frozenset(
    (
        "cause",
        "boot_id",
        "container",
        "signature",
        "signal",
        "time",
        "started",
        "ended",
        "first_seen",
        "stalled_since",
    )
)

AnyStruct = TypeVar("AnyStruct", bound=Struct)


class Redactor:
    """`secrets` maps each value to its name. The search tables are built on first use."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets = dict(secrets)
        self.withheld_lines = 0

    @property
    def over_limit(self) -> bool:
        """Whether there are too many values to search for, so that all text is withheld."""
        return self._tables is None

    @property
    def spans_lines(self) -> bool:
        """Whether some value could be wrapped over several lines."""
        return bool(self._tables and self._tables[1])

    def text(self, text: str, names: Collection[bytes] = ()) -> str:
        """The result is always valid Unicode. No known value is sought inside `names`."""
        return b"".join(self.stream_bytes([to_bytes(text)], names)).decode(errors="replace")

    def stream(self, chunks: Iterable[str]) -> Iterator[str]:
        return codecs.iterdecode(self.stream_bytes(map(to_bytes, chunks)), "utf-8", "replace")

    def stream_bytes(self, chunks: Iterable[bytes], names: Collection[bytes] = ()) -> Iterator[bytes]:
        """Gives out each line once it is whole, unless it ends with the start of a wrapped value."""
        if self._tables is None:
            if any(chunks):
                yield WITHHELD.encode()
            return
        known, wrapped = self._tables
        blocks = BlockRedactor()
        for batch, wrapped_spans in wrapped.batches(self._whole_lines(chunks)):
            values = *outside_public_text(batch.text, known.spans(batch), names), *wrapped_spans
            shapes = *token_spans(batch), *http_field_spans(batch.text), *key_spans(batch), *pair_spans(batch)
            yield replace(batch.text, (*values, *blocks.spans(batch.text), *shapes))

    def unfinished(self, text: bytes) -> int:
        """The length of the longest end of `text` that is the start of a known value."""
        return self._tables[0].unfinished(text) if self._tables else 0

    def command_line(self, argv: Sequence[str], names: Collection[bytes] = ()) -> list[str]:
        hidden = {assignment.position: assignment for assignment in assignments(argv)}
        result = []
        for position, argument in enumerate(argv):
            if assignment := hidden.get(position):
                front = argument[: len(argument) - len(assignment.value)]
                result.append(self.text(front + marker("argument"), names))
            else:
                result.append(self.text(argument, names))
        return result

    def struct(self, struct: AnyStruct) -> AnyStruct:
        """Providers, frames and addresses that its fields name stay whole, in its prose too."""
        return self._struct(struct, public_names(struct))

    def _struct(self, struct: AnyStruct, names: Collection[bytes]) -> AnyStruct:
        changes: dict[str, Any] = {
            name: self.command_line(value, names) if name == "command_line" else self._value(value, names)
            for name in _free_text_fields(type(struct))
            if (value := getattr(struct, name))
        }
        if isinstance(struct, Evidence) and "text" in changes and self._tables:
            # One line of a log, taken from between its neighbours.
            line = changes["text"].encode()
            changes["text"] = replace(line, self._tables[1].fragments(line)).decode(errors="replace")
        return msgspec.structs.replace(struct, **changes)

    def _whole_lines(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Batches of whole lines. A line over the limit is withheld, since it cannot be searched whole."""
        line = bytearray()
        too_long = False
        for chunk in chunks:
            for offset in range(0, len(chunk), _BATCH_BYTES):
                part = chunk[offset : offset + _BATCH_BYTES]
                rest_of_line, newline, later = part.partition(b"\n")
                if not too_long and len(line) + len(rest_of_line) > MAX_LINE_BYTES:
                    line[:], too_long = LONG_LINE.encode(), True
                    self.withheld_lines += 1
                if not too_long:
                    line += rest_of_line
                if newline:
                    whole = later.rfind(b"\n") + 1
                    yield b"".join((line, newline, later[:whole]))
                    line[:], too_long = later[whole:], False
        if line:
            yield bytes(line)

    def _value(self, value: Any, names: Collection[bytes]) -> Any:
        if isinstance(value, str):
            return self.text(value, names)
        if isinstance(value, Struct):
            return self._struct(value, names)
        if isinstance(value, dict):
            return {self._value(key, names): self._value(item, names) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return type(value)(self._value(item, names) for item in value)
        return value

    @cached_property
    def _tables(self) -> tuple[Needles, WrappedValues] | None:
        secrets = self._secrets
        if OVER_LIMIT.items() <= secrets.items() or len(secrets) > MAX_VALUES:
            return None
        if sum(map(len, secrets)) > MAX_TOTAL_BYTES:
            return None
        exact: dict[bytes, str] = {}
        spaced: dict[bytes, str] = {}
        size = 0
        for value, name in secrets.items():
            for form in _distinct(forms(value)):
                flat = flatten(form)
                for table, text, wanted in (exact, form, b"\n" not in form), (spaced, flat, b" " in flat):
                    if wanted and len(text) >= MIN_NEEDLE_BYTES:
                        for piece in pieces(text):
                            table.setdefault(piece, name)
                            size += len(piece)
                if size > MAX_FORM_BYTES or len(exact) + len(spaced) > MAX_FORMS:
                    return None
        return Needles(exact), WrappedValues(spaced)


class RecallingRedactor(Redactor):
    """For a record that is redacted again and again with the same secrets, and changes little in between.

    `earlier` is the `results` of the last time. Where all the text is in it, no search table is built.
    """

    def __init__(self, secrets: Mapping[str, str], earlier: Mapping[str, str]) -> None:
        super().__init__(secrets)
        self.results: dict[str, str] = {}
        self._earlier = earlier

    def text(self, text: str, names: Collection[bytes] = ()) -> str:
        if text not in self.results:
            self.results[text] = self._earlier[text] if text in self._earlier else super().text(text, names)
        return self.results[text]


def _distinct(items: Iterable[bytes]) -> Iterator[bytes]:
    seen = set()
    for item in items:
        if item not in seen:
            seen.add(item)
            yield item


@cache
def _free_text_fields(kind: type[Struct]) -> list[str]:
    return [
        field.name
        for field in msgspec.structs.fields(kind)
        if field.name not in _NOT_FREE_TEXT
        and not (issubclass(kind, Incident) and field.name == "id")
        and not any(get_origin(option) is Literal for option in (field.type, *get_args(field.type)))
    ]
