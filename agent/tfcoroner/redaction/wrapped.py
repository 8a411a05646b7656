"""Finds values that hold white space after Terraform has wrapped, indented or boxed them."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from tfcoroner.logs.syntax.colours import COLOUR
from tfcoroner.redaction.batch import Batch
from tfcoroner.redaction.known import MIN_VALUE_BYTES
from tfcoroner.redaction.needles import MAX_NEEDLE_BYTES, Needles
from tfcoroner.redaction.spans import Span

MAX_GAP_BYTES = 1024
"""Words further apart than this are not one value. It bounds what a stream holds back."""

_MAX_QUICK_SEARCHES = 256

# Colours, white space and the gutters `|` and `│` all count as one space. The bytes of `│` are blanked
# one by one; that also blanks parts of other characters, but alike in the value and in the text.
_COLOUR = COLOUR.encode()
_BLANK = b"\x1b|" + "│".encode()
_COLOURS = re.compile(_COLOUR)
_TO_SPACE = bytes.maketrans(_BLANK, b" " * len(_BLANK))
_WORD = re.compile(rb"%b|([^\s%b]++)" % (_COLOUR, _BLANK))
_LINE = re.compile(rb"[^\r\n]++")


def flatten(text: bytes) -> bytes:
    return b" ".join(_COLOURS.sub(b" ", text).translate(_TO_SPACE).split())


class WrappedValues:
    def __init__(self, flattened: Mapping[bytes, str]) -> None:
        self._flattened = flattened
        self._needles = Needles(flattened)

    def __bool__(self) -> bool:
        return bool(self._needles)

    def batches(self, texts: Iterable[bytes]) -> Iterator[tuple[Batch, list[Span]]]:
        """Passes on whole lines with their spans, and holds back those that may begin a value."""
        held = b""
        carried: list[Span] = []
        for text in texts:
            batch = Batch(held + text)
            settled, found = self._scan(batch) if self._needles else (len(batch.text), [])
            # What starts in the lines held back is found again with the next batch.
            spans = carried + [span for parts in found if parts[0][0] < settled for span in parts]
            held = batch.text[settled:]
            if settled:
                yield Batch(batch.text[:settled]) if held else batch, [s for s in spans if s[0] < settled]
            carried = [
                (start - settled, end - settled, name) for start, end, name in spans if start >= settled
            ]
        if held:
            batch = Batch(held)
            yield batch, carried + [span for parts in self._scan(batch)[1] for span in parts]

    def fragments(self, line: bytes) -> list[Span]:
        """Parts of a value that may have begun on the line before this one, or gone on to the next."""
        if not self._needles:
            return []
        words = _Words(line)
        flat = words.flat[:-1]
        starting = self._backwards.unfinished(flat[::-1] + b" ") - 1
        ending = self._needles.unfinished(flat + b" ") - 1
        if any(flat in needle for needle in self._flattened):
            starting = len(flat)
        return [
            (*part, "wrapped")
            for start, end in ((0, starting), (len(flat) - ending, len(flat)))
            if end - start >= MIN_VALUE_BYTES
            for part in words.lines(start, end)
        ]

    @cached_property
    def _backwards(self) -> Needles:
        return Needles({needle[::-1]: name for needle, name in self._flattened.items()})

    def _is_idle(self, batch: Batch) -> bool:
        """A quick way to tell that no value is in the batch, or begins at its end."""
        if candidates := self._needles.candidates(batch):
            flat = flatten(batch.text)
            if len(candidates) > _MAX_QUICK_SEARCHES or any(needle in flat for needle in candidates):
                return False
        elif len(flat := flatten(batch.text[-8 * MAX_NEEDLE_BYTES :])) < 2 * MAX_NEEDLE_BYTES:
            flat = flatten(batch.text)
        return self._needles.unfinished(flat[-MAX_NEEDLE_BYTES:] + b" ") < 2

    def _scan(self, batch: Batch) -> tuple[int, list[list[Span]]]:
        """How much of the text no later line can change, and each value's spans, one for each line."""
        text = batch.text
        if self._is_idle(batch):
            return len(text), []
        words = _Words(text)
        found = [
            parts
            for start, end, name in self._needles.spans(Batch(words.flat[:-1]))
            if (parts := [(*part, name) for part in words.lines(start, end)])
        ]
        if (open_length := self._needles.unfinished(words.flat)) < 2:
            return len(text), found
        return text.rfind(b"\n", 0, words.position(len(words.flat) - open_length)) + 1, found


class _Words:
    """The flattened text, with a way back to the text. Each word is followed by one byte."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._starts: list[int] = []
        self._flat_starts: list[int] = []
        flat = bytearray()
        end = 0
        for word in _WORD.finditer(text):
            if word.lastindex:
                if word.start() - end > MAX_GAP_BYTES:
                    flat[-1:] = b"\n"
                self._starts.append(word.start())
                self._flat_starts.append(len(flat))
                flat += word[0] + b" "
                end = word.end()
        if len(text) - end > MAX_GAP_BYTES:
            flat[-1:] = b"\n"
        self.flat = bytes(flat)

    def position(self, flat_position: int) -> int:
        index = bisect_right(self._flat_starts, flat_position) - 1
        return self._starts[index] + flat_position - self._flat_starts[index]

    def lines(self, flat_start: int, flat_end: int) -> Iterator[tuple[int, int]]:
        """On each line, the stretch from its first word to its last."""
        for line in _LINE.finditer(self._text, self.position(flat_start), self.position(flat_end)):
            if words := [word for word in _WORD.finditer(self._text, *line.span()) if word.lastindex]:
                yield words[0].start(), words[-1].end()
