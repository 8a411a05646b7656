"""Reads many lines of one kind at a time: progress, errors, and the rest of a goroutine dump.

A long log is nearly all such lines. Each stretch begins with a line that was read the ordinary way, which
shows what its prefix means. Lines that differ from it only in their time then need no peeling.
"""

import re
from collections.abc import Callable

from tfcoroner.logs.errors.repeats import RepeatedErrors
from tfcoroner.logs.go.traces import TraceReader
from tfcoroner.logs.syntax.addresses import ADDRESS
from tfcoroner.logs.syntax.lines import MAX_TEXT, Line
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.terraform.output import OutputReader
from tfcoroner.logs.terraform.progress_lines import AFTER_THE_ADDRESS, WORDS, ProgressLine
from tfcoroner.model.verdict import Evidence

MAX_LABELS = 1000

_CLOCK = r"\[?\d[\d:.,TZ+/-]{7,40}+\]? "
_PRINTABLE = r"[^\x00-\x08\x0a-\x1f\x7f\ufeff\u200b]"
# Groups 1 and 2 are the prefix: a time, and whatever else.
_PROGRESS = (
    rf"(?m)((?>{_CLOCK})?+)((?:[^\n]{{0,200}}? )??)({ADDRESS}){AFTER_THE_ADDRESS}{_PRINTABLE}{{0,2000}}+\n"
)
_BOX_TOP = rf"(?>{_CLOCK})?+([^\n╷]{{0,200}})╷\n"
_BOX = (
    rf"{_BOX_TOP}(?P<sides>(?>(?>{_CLOCK})?+\1│{_PRINTABLE}{{0,{MAX_TEXT}}}+\n){{1,300}}+)"
    rf"(?>{_CLOCK})?+\1╵\n(?:(?>{_CLOCK})?+\n)?"
)
# With the blank lines after it. Groups 1 and 2 are its label and its words.
_ONE_LINE_ERROR = (
    rf"(?>{_CLOCK})?+([^\n]{{0,200}}?)Error: ({_PRINTABLE}{{1,2000}}+)\n(?>(?>{_CLOCK})?+\1?\n)*+"
)
_SIDE = r"│([^\n]*)"
_GOROUTINE = r"goroutine \d{1,20} [^\n]{1,200}\]:"
_FUNCTION = r"[\w~%/.·-]{1,300}+(?:\(\*?\w+(?:\[\.\.\.\])?\)[\w.·-]*+)?(?:\[\.\.\.\][\w.-]*+)?"
_DUMP_LINE = (
    rf"{_GOROUTINE}|(?:created by )?{_FUNCTION}(?:\(|$| in goroutine )[^\n]*+|[^\s:]{{1,500}}+:\d[^\n]*+"
)
_OF_A_DUMP = r"(?=$|goroutine |panic\(|created by |[^\s(:]*[./])"
_DUMP = (
    rf"(?m)(?>{_CLOCK})?+([^\n]{{0,200}}?)\s?{_GOROUTINE}\n"
    rf"(?P<rest>(?>(?>{_CLOCK})?+\1[ \t]*+{_OF_A_DUMP}(?:{_DUMP_LINE})?\n)*+)"
)

Quote = Callable[[str, int], Evidence]
"""Makes evidence of a text at a line's number."""


class BulkReader:
    """Each method takes the number of the line before `position`, and gives the position that it reached."""

    def __init__(self, quote: Quote) -> None:
        self._quote = quote
        self._readers: dict[str, tuple[OutputReader, bool]] = {}
        """By a progress line's label: who reads it, and whether its time has a date."""

    def learn_label(self, raw: str, line: Line, output: OutputReader) -> None:
        """`raw` was just read as progress, and ends with its newline."""
        found = compiled(_PROGRESS).match(raw)
        if found and raw[found.start(3) :].rstrip() == line.text and line.box is None:
            if len(self._readers) >= MAX_LABELS:
                self._readers.clear()
            self._readers[found[2]] = output, line.stamp is not None

    def forget_labels(self) -> None:
        self._readers.clear()

    def read_progress(self, block: str, position: int, number: int) -> int:
        readers, next_line = self._readers, compiled(_PROGRESS).match
        last_lines: dict[OutputReader, tuple[re.Match[str], int]] = {}
        while readers and (found := next_line(block, position)):
            clock, label, address, words, resource_id = found.groups()
            output, is_dated = readers.get(label) or (None, False)
            if output is None or (output not in last_lines and not output.is_idle):
                break
            number += 1
            activity, phase = WORDS[words]
            heading = block[found.start(3) : found.end(4)]
            step = ProgressLine(address, activity, phase, None if phase == "still" else resource_id, heading)
            output.progress.step(step, self._quote, number, clock[:-1] if is_dated else None)
            last_lines[output], position = (found, number), found.end()
        for output, (found, number) in sorted(last_lines.items(), key=lambda item: item[1][1]):
            output.progress.working(self._quote(block[found.start(3) : found.end()], number))
        return position

    def read_boxes(self, block: str, position: int, number: int, output: OutputReader) -> int:
        """The line at `position` has the top of a box, and `output` is its reader."""
        label = None
        while box := compiled(_BOX).match(block, position):
            sides = box["sides"]
            if label not in (None, box[1]) or "[0m" in sides or "%0A" in sides or "[tfcoroner" in sides:
                break
            if not output.read_box(compiled(_SIDE).findall(sides), self._quote, number + 2):
                break
            label, number, position = box[1], number + box[0].count("\n"), box.end()
        return position

    def count_repeats(self, block: str, position: int, known: RepeatedErrors) -> int:
        """The line at `position` began an error. Only the next heading shows that an error has one line."""
        next_error, repeats, reached = compiled(_ONE_LINE_ERROR).match, [], position
        if first := next_error(block, position):
            label, position = first[1], first.end()
            while (found := next_error(block, position)) and found[1] == label:
                if (earlier := known.find(found[2])) is None:
                    break
                repeats.append((found[2], earlier))
                reached, position = position, found.end()
        known.count(repeats[:-1])
        return reached

    def skim_dump(self, block: str, position: int, trace: TraceReader) -> int:
        """The line at `position` begins a goroutine that is not the failed one. Only its functions matter."""
        dump = compiled(_DUMP).match(block, position)
        if dump is None:
            return position
        call = rf"\n(?>{_CLOCK})?+.{{{len(dump[1])}}} *+(?:created by )?({_FUNCTION})(?=[(\n]| in goroutine)"
        trace.skim(set(compiled(call).findall(block, dump.start("rest") - 1, dump.end())))
        return dump.end()
