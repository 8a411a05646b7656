"""Listens to the scanner, and writes each line that is kept, in order, with a marker for those between."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from tfcoroner.logs.errors.diagnostic import Diagnostic
from tfcoroner.logs.facts import Ending, ScannedLog
from tfcoroner.logs.go.traces import TraceReader
from tfcoroner.logs.outline import errors, progress, tf_log, traces
from tfcoroner.logs.outline.facts import within_outline
from tfcoroner.logs.outline.prefixes import Prefixes
from tfcoroner.logs.outline.system_log import SystemLines
from tfcoroner.logs.reading import Reading
from tfcoroner.logs.scan import Scanner
from tfcoroner.logs.skipping import WORDS, any_of
from tfcoroner.logs.syntax.lines import Line, LineBatcher
from tfcoroner.logs.syntax.markers import LINE_START, REWORDED, lines_left_out

MAX_WAITING = 5000
"""More lines than the longest error or trace has, so the oldest entry has ended by then."""
MAX_ERRORS_OF_A_CAUSE = 2000
"""Later ones are only counted. The outline of a very short error is longer than the error."""

# An outline also keeps each record of TF_LOG, and a few lines that mean nothing to a verdict.
_WORTH_READING = re.compile(any_of((*WORDS, "] ", '"@', "Still ", "!!!")))


class _Entry(Struct):
    """One line, or one whole error. What an open error or trace may keep is known only when it ends."""

    lines: list[str] = []
    """None of them for a line that is left out."""
    prefix: str = ""
    decide: Callable[[int], list[str]] | None = None
    count: int = 1
    """How many lines of the log it stands for."""
    numbers: list[int] = []
    """The numbers by which the facts know those lines."""


def outline(chunks: Iterable[str], *, trust_kernel_lines: bool = False) -> Iterator[str]:
    """The outline of one unbroken stretch of a log, in whole lines, as soon as they are known."""
    return filter(None, _Outliner("", trust_kernel_lines=trust_kernel_lines).read_piece(chunks))


def scan_with_outline(pieces: Iterable[str], *, file: str) -> tuple[list[str], ScannedLog]:
    """Scans the log of one watched run, which has a gap between each two pieces.

    Returns each piece's outline, and the log's facts, whose text is all in that outline.
    """
    kept: dict[int, list[str]] = {}
    outliner = _Outliner(file, kept=kept)
    outlines = ["".join(outliner.read_piece([piece])) for piece in pieces]
    return outlines, within_outline(outliner.scanner.log, "".join(outlines), kept)


class _Outliner:
    def __init__(
        self, file: str, *, trust_kernel_lines: bool = False, kept: dict[int, list[str]] | None = None
    ) -> None:
        """With `kept`, the log is of one run, and what is written for each line is noted there by number."""
        self.scanner = Scanner(file, None, trust_kernel_lines, self._hear, one_run=kept is not None)
        self._kept = kept
        self._system = SystemLines() if trust_kernel_lines else None
        self._prefixes = Prefixes()
        self._waiting: deque[_Entry] = deque()
        self._errors: dict[str, tuple[Diagnostic, _Entry]] = {}
        self._errors_by_cause: Counter[str | None] = Counter()
        self._raw = ""
        self._heard = False
        self._in_record = self._in_fields = False
        self._left_out = 0
        self._after_blank = True

    def read_piece(self, chunks: Iterable[str]) -> Iterator[str]:
        """Ends all that is open with the piece, so that nothing after a gap passes for part of a trace."""
        blocks = LineBatcher(chunks)
        for block in blocks:
            yield "".join(self._read_block(block))
        self.scanner.close()
        self.scanner.log.long_lines += blocks.long_lines
        yield "".join(self._write(0))
        if self._left_out:
            yield f"{lines_left_out(self._left_out)}\n"
        self._left_out, self._after_blank, self._in_record, self._in_fields = 0, True, False, False

    def _read_block(self, block: str) -> Iterator[str]:
        position = 0
        while (position := self._pass_quiet_lines(block, position)) < len(block):
            after = block.index("\n", position) + 1
            yield from self._read(block[position : after - 1])
            if (position := self.scanner.pass_repeats(block, position, after)) > after:
                lines = block[after:position].split("\n")
                self._waiting.append(_Entry(count=sum("Error: " in line for line in lines)))

    def _pass_quiet_lines(self, block: str, position: int) -> int:
        """Most of a plan is left out, so it is counted without being read. Gives the position reached."""
        is_amid_something = self._in_record or self._waiting or self._system or self.scanner.is_open()
        if is_amid_something or not (self._left_out or self._after_blank):
            return position
        word = _WORTH_READING.search(block, position)
        end = max(position, block.rfind("\n", position, word.start()) + 1) if word else len(block)
        lines = block[position:end].split("\n")[:-1]
        self.scanner.pass_lines(len(lines))
        self._left_out += sum(map(bool, map(str.strip, lines)))
        return end

    def _read(self, raw: str) -> Iterator[str]:
        if self._in_record and raw.startswith("  |"):
            # A field's long value, such as an HTTP body.
            self._waiting.append(_Entry())
        elif self._in_fields and raw.startswith("  "):
            fields = tf_log.fields_of_line(raw)
            self._waiting.append(_Entry([f"  {fields}"] if "=" in fields else []))
        else:
            self._raw, self._heard, self._in_record, self._in_fields = raw, False, False, False
            self.scanner.read_line(raw)
            if not self._heard:
                self._waiting.append(_Entry())
        return self._write(MAX_WAITING if self.scanner.is_open() else 0)

    def _hear(self, line: Line, reading: Reading) -> None:
        self._heard = True
        if line.level and not isinstance(reading, Diagnostic):
            self._hear_record(line, reading)
        elif isinstance(reading, Diagnostic):
            self._hear_error(line, reading)
        elif isinstance(reading, TraceReader):
            self._hear_trace(line, line.text, reading, self._prefixes.of(line, self._raw))
        elif line.record is None and not line.text.strip():
            self._waiting.append(_Entry([""] if line.box is None else [], count=0))
        elif (kept := self._plain(line, reading)) != "":
            prefix = self._prefixes.of(line, self._raw) + self._mark(kept) if kept else ""
            # Node's error is known for an ending only at its second line.
            number = reading.evidence.line if isinstance(reading, Ending) else None
            self._waiting.append(
                _Entry([kept] if kept else [], prefix, numbers=[number or self.scanner.line_number])
            )

    def _mark(self, kept: str) -> str:
        """Returns the mark for a line whose start is not in the job's line as it stands."""
        return "" if kept.startswith(LINE_START) or kept.partition("<")[0].strip() in self._raw else REWORDED

    def _plain(self, line: Line, reading: Reading) -> str | None:
        """None for a line that is left out, and empty for one that is heard again as text."""
        if isinstance(reading, Ending):
            return progress.ending_line(reading)
        if line.record:
            return progress.planned_change(line.record)
        if reading == "stop":
            return progress.stop_line(line.text.strip())
        if reading == "crash":
            return traces.trace_line(line.text)
        if reading == "progress":
            return progress.progress_line(line.text) or progress.planned_or_command(line.text)
        if line.box:
            return None
        kept = self._system.kept(line) if self._system else None
        return kept or (progress.progress_line(line.text) if reading == "other" else None)

    def _hear_record(self, line: Line, reading: Reading) -> None:
        module, message = tf_log.split_module(line.text.strip())
        prefix = self._prefixes.of(line, self._raw)
        if isinstance(reading, TraceReader):
            self._hear_trace(line, message, reading, prefix, module)
        else:
            kept = module + tf_log.message_line(message, line.record)
            self._waiting.append(_Entry([kept], prefix, numbers=[self.scanner.line_number]))
        self._in_record, self._in_fields = True, tf_log.has_fields(message)

    def _hear_trace(self, line: Line, text: str, reader: TraceReader, prefix: str, module: str = "") -> None:
        if kept := traces.trace_line(text):
            self._waiting.append(_Entry([module + kept], prefix, numbers=[self.scanner.line_number]))
            return

        def decide(_: int) -> list[str]:
            message = traces.message_line(text, reader) or (line.level and tf_log.message_line(text, None))
            return [module + message] if message else []

        self._waiting.append(_Entry(prefix=prefix, decide=decide, numbers=[self.scanner.line_number]))

    def _hear_error(self, line: Line, error: Diagnostic) -> None:
        known, entry = self._errors.get(line.stream, (None, None))
        if entry and known is error:
            entry.count += bool(line.text.strip())
            entry.numbers.append(self.scanner.line_number)
            return
        prefix = self._prefixes.of(Line("", line.stream, line.unit, line.stamp), self._raw)
        prefix += self._mark("Error:") if line.text.lstrip().startswith("Error:") else REWORDED
        entry = _Entry(
            prefix=prefix,
            decide=lambda count: self._error_lines(error, count),
            numbers=[self.scanner.line_number],
        )
        self._errors[line.stream] = error, entry
        self._waiting.append(entry)

    def _error_lines(self, error: Diagnostic, count: int) -> list[str]:
        cause = error.problem.cause if error.problem else None
        self._errors_by_cause[cause] += 1
        return (
            errors.error_lines(error, count) if self._errors_by_cause[cause] <= MAX_ERRORS_OF_A_CAUSE else []
        )

    def _write(self, may_wait: int) -> Iterator[str]:
        waiting = self._waiting
        while waiting and (len(waiting) > may_wait or waiting[0].decide is None):
            entry = waiting.popleft()
            lines = entry.decide(entry.count) if entry.decide else entry.lines
            if self._kept is not None:
                for number in set(entry.numbers):
                    self._kept.setdefault(number, []).extend(lines)
            if not lines:
                self._left_out += entry.count
            elif entry.count:
                if self._left_out:
                    yield f"{lines_left_out(self._left_out)}\n"
                self._left_out, self._after_blank = 0, False
                yield from (f"{entry.prefix}{line}".rstrip() + "\n" for line in lines)
            elif not (self._left_out or self._after_blank):
                self._after_blank = True
                yield "\n"
        if not waiting:
            self._errors.clear()
