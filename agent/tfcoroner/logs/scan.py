"""Reads one log of any kind, in one pass and bounded memory."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from tfcoroner.logs.bulk import BulkReader
from tfcoroner.logs.errors import diagnostic
from tfcoroner.logs.errors.problems import record_error
from tfcoroner.logs.facts import MAX_ITEMS, PlannedAction, ScannedLog
from tfcoroner.logs.go.traces import TraceReader
from tfcoroner.logs.reading import Listener, Reading
from tfcoroner.logs.runs import Lane, Lanes
from tfcoroner.logs.skipping import Skipper
from tfcoroner.logs.syntax import records
from tfcoroner.logs.syntax.lines import Line, LineBatcher, PrefixStripper, whole_words
from tfcoroner.logs.syntax.records import text_at
from tfcoroner.logs.system.reader import SystemLogReader
from tfcoroner.logs.terraform.last_lines import LastLines
from tfcoroner.logs.terraform.output import OutputReader
from tfcoroner.logs.terraform.progress import is_at_work
from tfcoroner.logs.terraform.tflog import PLAIN_REQUEST, TfLogReader
from tfcoroner.logs.terraform.units import UnitSorter
from tfcoroner.model.verdict import Evidence

__all__ = ["Scanner", "scan_log"]

MAX_STREAMS = 256
MAX_NESTING = 3
_NUMBERED = re.compile(r"\d{3}|\d/\d")
_REPLACE_REASONS = {
    "tainted": "it is tainted",
    "requested": "it was requested with -replace",
    "cannot_update": "a changed argument cannot be updated in place",
    "replace_triggered_by": "changes in replace_triggered_by",
}


def scan_log(
    chunks: Iterable[str],
    *,
    file: str,
    source: str | None = None,
    trust_kernel_lines: bool = True,
    one_run: bool = False,
) -> ScannedLog:
    """`source` labels all evidence; by default each line's kind does.

    A live job can print anything, so its output is read without `trust_kernel_lines`.
    With `one_run`, the caller knows that the log holds a single run, so it is not split.
    """
    scanner = Scanner(file, source, trust_kernel_lines, one_run=one_run)
    blocks = LineBatcher(chunks)
    for block in blocks:
        scanner.read_block(block)
    scanner.close()
    scanner.log.long_lines = blocks.long_lines
    return scanner.log


def _flattened(line: Line, text: str) -> str | None:
    return records.joined_boxes(text) or (None if line.box else records.flattened_output(text))


class _Stream(NamedTuple):
    """The readers of the lines that share a prefix."""

    lane: Lane
    output: OutputReader
    tf_log: TfLogReader

    def is_open(self, number: int) -> bool:
        return self.output.is_open(number) or self.tf_log.is_open(number)


class Scanner:
    def __init__(
        self,
        file: str,
        source: str | None,
        trust_kernel_lines: bool,
        listener: Listener = lambda *_: None,
        *,
        one_run: bool = False,
    ) -> None:
        self._tell = listener
        self.log = ScannedLog(file=file)
        self._lanes = Lanes(self.log, one_run=one_run)
        self._source = source
        self._number = 0
        self._peeler = PrefixStripper(
            lambda: any(one.output.is_quoting for one in self._open_streams.values())
        )
        self._stretches = BulkReader(self._quote)
        self._units = None if one_run else UnitSorter(self._lanes)
        self._streams: dict[str, _Stream] = {}
        self._open_streams: dict[str, _Stream] = {}
        self._latest: _Stream | None = None
        self.last_lines = LastLines(
            lambda text, line: replace(self._evidence(text, "tf_log"), line=line), lambda: self._number
        )
        self._tf_logs: dict[Lane, TfLogReader] = {}
        self._tf_log = self._tf_log_of(self._lanes.shared)
        self._system = SystemLogReader(self.log.system) if trust_kernel_lines else None

    @property
    def line_number(self) -> int:
        return self._number

    def read_block(self, block: str) -> None:
        if not self._lanes.one_run:
            self.last_lines.add(block, self._number)
        block = "\n" + block
        skipper, position = Skipper(block), self._read_progress(block, 1)
        while position < len(block):
            if not self.is_open():
                position = self._pass(block, position, skipper.next_line(position))
                if position == len(block):
                    return
            end = block.index("\n", position)
            if request := PLAIN_REQUEST.match(block, position, end):
                self._number, position = self._number + 1, end + 1
                self._tf_log.read_request(whole_words(block[request.end() : end]))
            elif (reached := self._read_progress(block, position)) > position:
                position = reached
            else:
                position = self._read_from(block, position, end + 1)

    def read_line(self, text: str) -> None:
        """The slow way, in which the listener hears the line."""
        self._number += 1
        self._read(self._peeler.peel(text), 0)

    def pass_lines(self, count: int) -> None:
        """For lines that have none of the skipper's words, while nothing is open."""
        self._number += count

    def pass_repeats(self, block: str, start: int, after: int) -> int:
        """Counts the errors that only repeat others, after the line just read. Gives the position reached."""
        output = self._latest.output if self._latest else None
        if output is None or not output.may_repeat(self._number) or self._needs_every_line():
            return after
        reached = self._stretches.count_repeats(block, start, output.repeats)
        return self._pass(block, after, max(after, reached))

    def close(self) -> None:
        self._number += 1
        for lane in self._lanes.by_name.values():
            lane.close_readers()
        if self._system:
            self._system.close()
        self._lanes.close()

    def is_open(self) -> bool:
        """Whether an error, a trace or a kernel's report has begun and not ended."""
        number = self._number
        while self._open_streams:
            name = next(iter(self._open_streams))
            if self._open_streams[name].is_open(number):
                return True
            del self._open_streams[name]
        return self._system is not None and self._system.is_open(number)

    def _pass(self, block: str, position: int, reached: int) -> int:
        self._number += block.count("\n", position, reached)
        return reached

    def _read_progress(self, block: str, position: int) -> int:
        if self._needs_every_line():
            return position
        return self._pass(block, position, self._stretches.read_progress(block, position, self._number))

    def _read_from(self, block: str, position: int, after: int) -> int:
        """Reads one line, and any stretch that it begins. Gives the position that it reached."""
        line = self._peeler.peel(block[position : after - 1])
        if line.box == "top" and not self._needs_every_line():
            output = self._stream(line).output
            if (reached := self._stretches.read_boxes(block, position, self._number, output)) > position:
                return self._pass(block, position, reached)
        self._number += 1
        reading = self._read(line, 0)
        if reading == "progress" and not self._needs_every_line():
            self._stretches.learn_label(block[position:after], line, self._stream(line).output)
        elif isinstance(reading, TraceReader) and line.text.endswith("]:"):
            has_no_room = len(self._stream(line).lane.facts.crashes.traces) >= MAX_ITEMS
            if reading.is_whole or has_no_room:
                return self._pass(
                    block, after, max(after, self._stretches.skim_dump(block, position, reading))
                )
        return self.pass_repeats(block, position, after)

    def _needs_every_line(self) -> bool:
        """In a kernel's report or Terragrunt's, a line's meaning rests on those before it."""
        in_report = self._units is not None and self._units.in_report
        return in_report or (self._system is not None and self._system.is_open(self._number))

    def _stream(self, line: Line) -> _Stream:
        stream = self._streams.get(line.stream)
        if stream is None:
            if len(self._streams) >= MAX_STREAMS:
                self._drop_stream(next(iter(self._streams)))
            lane = self._lanes.of(line.unit, line.stream)
            stream = self._streams[line.stream] = _Stream(lane, OutputReader(lane), self._tf_log_of(lane))
            lane.readers[line.stream] = stream.output.close
        return stream

    def _drop_stream(self, name: str) -> None:
        if stream := self._streams.pop(name, None):
            stream.lane.readers.pop(name)()
            self._open_streams.pop(name, None)
            self._stretches.forget_labels()

    def _tf_log_of(self, lane: Lane) -> TfLogReader:
        if lane not in self._tf_logs:
            self._tf_logs[lane] = TfLogReader(lane, self.last_lines)
            lane.readers[None] = self._tf_logs[lane].close
        return self._tf_logs[lane]

    def _give_a_lane(self, line: Line) -> None:
        """A label may be anything, such as the number of a request. It names runs once one works under it."""
        label = line.stream.removesuffix(" out")
        if (
            label
            and label not in self._lanes.by_name
            and not _NUMBERED.search(label)
            and is_at_work(line.text)
        ):
            self._lanes.add(label)
            self._drop_stream(label)
            self._drop_stream(f"{label} out")

    def _evidence(self, text: str, source: str = "output") -> Evidence:
        text = whole_words(text.strip())
        return Evidence(source=self._source or source, file=self.log.file, line=self._number, text=text)

    def _quote(self, text: str, number: int) -> Evidence:
        text = whole_words(text.strip())
        return Evidence(source=self._source or "output", file=self.log.file, line=number, text=text)

    def _read(self, line: Line, depth: int) -> Reading | None:
        """None for a line that wraps others, or that is not the run's."""
        if self._units and not self._units.sort(line):
            return None
        if line.stream and not line.unit and not self._lanes.one_run:
            self._give_a_lane(line)
        stream, text = self._stream(line), line.text.strip()
        self._latest = self._open_streams[line.stream] = stream
        if line.level and not line.box and not text.startswith("Error: "):
            return self._read_tf_log(line, line.level, text)
        if stream.output.is_data(line, self._number):
            return None
        if not line.box and depth < MAX_NESTING and (record := records.decode(text)):
            self._read_record(record, line, depth + 1)
            return None
        evidence = self._evidence(text)
        if (
            self._system
            and not line.box
            and self._system.feed(line, evidence, self._number, self._lanes.latest.facts)
        ):
            self._tell(line, "system")
        elif "%0A" in text and depth < MAX_NESTING:
            # GitHub's workflow commands hold a whole output on one line.
            stream.lane.is_held = bool(stream.lane.facts.stages.keys() - {"command"})
            self._read_wrapped(text.replace("%0A", "\n"), line, depth + 1)
            stream.lane.is_held = False
        elif depth < MAX_NESTING and not stream.output.in_error and (said := _flattened(line, text)):
            self._read_wrapped(said, line, depth + 1)
        else:
            lane = stream.lane
            if depth == 0 and lane.stage == "totals" and lane.is_in_json and is_at_work(text):
                # A plan in -json has no closing line, so only the change of form shows the next run.
                lane.next_run()
            reading = stream.output.feed(line, evidence, self._number)
            self._tell(line, reading)
            return reading
        return None

    def _read_tf_log(self, line: Line, level: str, text: str) -> Reading:
        stream, evidence = self._stream(line), self._evidence(text, "tf_log")
        reading = stream.tf_log.feed(level, evidence, self._number, stream.output.crashes)
        self._tell(line, reading)
        return reading

    def _read_wrapped(self, text: str, outer: Line, depth: int) -> None:
        for inner_text in text.removesuffix("\n").split("\n"):
            line = Line(inner_text) if outer.program == "kernel" else self._peeler.peel(inner_text)
            line.stream, line.program = outer.stream + line.stream, outer.program or line.program
            line.unit, line.stamp = outer.unit or line.unit, outer.stamp or line.stamp
            self._read(line, depth)

    def _read_record(self, record: dict[str, Any], line: Line, depth: int) -> None:
        if "MESSAGE" in record:
            line.program, message = records.journal_entry(record)
            self._read_wrapped(message, line, depth)
        elif text_at(record, "@module").endswith(".ui") or ("@message" in record and "type" in record):
            self._read_ui(record, line, depth)
        elif "@level" in record:
            text, level = records.tf_log_text(record), text_at(record, "@level").upper()
            self._read_tf_log(Line(text, line.stream, line.unit, level=level, record=record), level, text)
        elif isinstance(diagnostics := record.get("diagnostics"), list):
            for fields in diagnostics:
                self._read_diagnostic(fields, line)
        else:
            if unit := records.terragrunt_unit(record):
                line.unit, line.stream = unit, line.stream + unit + " out" * (record.get("level") == "stdout")
            if command := records.command_of_logger(record):
                self._stream(line).output.stops.command = command
            self._read_wrapped(records.wrapped_text(record), line, depth)

    def _read_ui(self, record: dict[str, Any], line: Line, depth: int) -> None:
        stream, kind = self._stream(line), text_at(record, "type")
        progress = stream.output.progress
        address, action = text_at(record, "change", "resource", "addr"), text_at(record, "change", "action")
        if kind in ("resource_drift", "planned_change", "version"):
            self._tell(Line("", line.stream, record=record), "progress")
        if kind == "diagnostic":
            progress.remark(self._evidence(text_at(record, "@message")))
            self._read_diagnostic(record.get("diagnostic"), line)
        elif kind == "resource_drift" and action in ("update", "delete"):
            progress.drifted(address, "deleted" if action == "delete" else "changed")
        elif kind == "planned_change" and action == "replace":
            progress.replaced(address, _REPLACE_REASONS.get(text_at(record, "change", "reason")))
        elif kind == "planned_change" and action in ("create", "update", "delete"):
            progress.planned(address, cast(PlannedAction, action))
            stream.lane.enter("plan", self._evidence(text_at(record, "@message")))
        elif not kind.startswith("provision"):
            message, line.stamp = text_at(record, "@message"), text_at(record, "@timestamp") or line.stamp
            if kind == "version":
                stream.lane.enter("start", self._evidence(message), heading="-json")
                progress.working(self._evidence(message))
                self._stretches.forget_labels()
            self._read_wrapped(message, line, depth)

    def _read_diagnostic(self, fields: object, outer: Line) -> None:
        if error := diagnostic.from_json(fields, self._evidence):
            stream = self._stream(outer)
            stream.output.begin_error(error)
            record_error(stream.lane.facts, error)
            self._tell(outer, error)
