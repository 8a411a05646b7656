"""Reads what Terraform prints for people, and what wrappers print around it."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from tfcoroner.logs.errors.diagnostic import COUNT
from tfcoroner.logs.errors.fragments import FragmentReader
from tfcoroner.logs.errors.problems import CORE_NOT_STARTED, Diagnostic, record_error
from tfcoroner.logs.errors.repeats import RepeatedErrors
from tfcoroner.logs.errors.wrappers import WrapperReader
from tfcoroner.logs.go.crashes import CrashReader
from tfcoroner.logs.go.trace_start import STARTS
from tfcoroner.logs.reading import Reading
from tfcoroner.logs.runs import Lane
from tfcoroner.logs.syntax import markers
from tfcoroner.logs.syntax.addresses import ADDRESS
from tfcoroner.logs.syntax.lines import Line
from tfcoroner.logs.terraform.commands import echoed_command
from tfcoroner.logs.terraform.progress import ProgressReader
from tfcoroner.logs.terraform.quoting import Quoting
from tfcoroner.logs.terraform.stops import INTERRUPT, StopReader
from tfcoroner.model.verdict import Evidence

MAX_ERROR_LINES = 400
MAX_HEREDOC_LINES = 5000

_ERROR = re.compile(r"Error: *(?P<summary>.*)")
# Errors of 0.11 and of a few commands have no heading, and a paste may have lost it.
_BARE_ERROR = re.compile(
    r"Error (?:applying|refreshing|running|locking|loading|configuring|acquiring|releasing|asking|inspecting"
    r"|saving"
    r"|initializing|downloading|parsing|installing|verifying)(?: .*)?:"
    r"|Errors:$|(?:module \S{1,200}: )?\d+ errors?(?:\(s\))? occurred:"
    r"|Plugin reinitialization required|Error releasing the state lock!|Error handling -chdir"
    rf"|{CORE_NOT_STARTED}"
    r"|[Ff]ailed to lock |Failed to (?:load|save|persist|instantiate|get existing) "
    r"|The plugin (?:encountered|returned) an"
    r"|(?:\S{1,200}: ){1,2}(?:line \d+: )?(?:terraform|tofu): (?:command )?not found$"
    r"|The plugin6?\.\(\*GRPC|To work with \S+ (?:\(\w+\) )?its original"
    r"|Error while loading schemas|(?:[\w./:-]{1,300} ){0,8}failed to instantiate provider"
    r"|Provider installation was canceled|No state file was found|Could not download module "
    r'|Provider "[^"]{1,100}" not available for|No (?:available )?provider "[^"]{1,100}" plugins '
    r"|Registry service unreachable|Missing required providers\.|Error verifying .{1,20} for provider"
)
# Up to 0.11, one heading lists every resource's error.
_BULLET = re.compile(
    rf"\* (?:(?P<address>(?=module\.|data\.|provider\.|[a-z0-9]+_\w+\.){ADDRESS})(?: \(\w+\))?: |(?=\w))"
    # A healthy `init` suggests version constraints in the same shape.
    r"(?!version = )(?P<summary>.*)"
)
_COUNT = re.compile(COUNT)
_LIST_HEADING = re.compile(rf"(?:Error (?:applying|refreshing|running) \w+: ?)?$|(?:.*: )?{COUNT}$")
_NOT_TERRAFORMS = re.compile(r"\$ |\++ \w|##\[|::\w|\[Pipeline\]|Cleaning up |Uploading artifacts|Post job")
_CRASH_START = re.compile(rf"!{{3,}} ?(?:TERRAFORM|OPENTOFU) CRASH|{STARTS}")
_AFTERWORD = "Terraform does not automatically rollback"
_NOT_RELEASED = "Error releasing the state lock!"
_ENDS_THE_JOB = ("Error: ", "ERROR: ", "exit status", "* ", _AFTERWORD)
_HEREDOC = re.compile(r"(?:[-+~] )?\"?[\w./-]{1,200}\"? += <<(?P<indented>-?)EOT(?: #.*)?$")
_PROVISIONER = re.compile(rf"{ADDRESS} \([\w-]+\): ")
# `terraform validate -json` spreads one error over many lines.
_JSON_FIELD = re.compile(r'"(?P<name>severity|summary|detail|address|filename|line)": ?"?(?P<value>.*?)"?,?$')


class OutputReader:
    """Reads the lines that share a label."""

    def __init__(self, lane: Lane) -> None:
        facts = lane.facts
        self._lane, self._facts = lane, facts
        self.progress = ProgressReader(lane)
        self.crashes = CrashReader(facts)
        self.stops = StopReader(lane)
        self.repeats = RepeatedErrors(facts)
        self._error: Diagnostic | None = None
        self._boxed = False
        self._opened_at = 0
        self._in_warning = False
        self._in_list = False
        self._under_box_top = False
        self._heredoc: tuple[int, bool] | None = None
        self._json_error = False
        self._quoting = Quoting(facts)
        self._wrapper = WrapperReader(facts)
        self._fragments = FragmentReader(facts)
        self._listed_under: str | None = None

    def is_open(self, number: int) -> bool:
        """Whether the next lines matter even if they hold no word of note."""
        if self._error and number - self._opened_at > MAX_ERROR_LINES:
            self._close_error()
        return self.crashes.is_open(number) or self._error is not None or self._wrapper.awaits_an_item

    @property
    def in_error(self) -> bool:
        return self._error is not None

    @property
    def is_quoting(self) -> bool:
        return self._quoting.is_on

    @property
    def is_idle(self) -> bool:
        """Whether a progress line would be nothing but that."""
        return not (self._error or self._heredoc or self.crashes.reader or self._quoting.has_begun)

    def may_repeat(self, number: int) -> bool:
        """Whether that line began an error in a flood, so that the next ones may only need counting."""
        is_heading = self._error is not None and self._opened_at == number and not self._boxed
        return is_heading and bool(self.repeats.by_wording) and not self._quoting.in_program_output

    def is_data(self, line: Line, number: int) -> bool:
        """Whether the line is inside a multi-line value of a plan or an output."""
        if self._heredoc is None:
            return False
        start, indented = self._heredoc
        if line.text.strip().startswith("EOT"):
            self._heredoc = None
        elif number - start > MAX_HEREDOC_LINES or (
            indented and (line.box == "top" or line.text.startswith(("Error: ", "Plan: ")))
        ):
            self._heredoc = None
            return False
        return True

    def feed(self, line: Line, evidence: Evidence, number: int) -> Reading:
        text = evidence.text
        if text.startswith(markers.REPORT):
            return self._read_plain(text, evidence, number, line)
        if text.startswith(markers.LINE_START):
            if self._error and (meaning := markers.parse_end_of_error(text)):
                self._error.read_as = meaning
                self._close_error()
            return "other"
        if line.box in ("top", "bottom"):
            self._close_error()
            self._in_warning, self._under_box_top = False, line.box == "top"
            if not text:
                return "other"
        has_heading = line.box == "side" and (self._in_warning or (self._error and self._boxed))
        # Where a paste has lost the box's top and bottom, only a heading can part two errors.
        if has_heading and (self._under_box_top or not _ERROR.match(line.text)):
            self._add_to_error(text, evidence)
            return self._error or "other"
        if line.box == "side" and self._under_box_top and (error := _ERROR.match(text)):
            return self._open_error(error["summary"], evidence, number, line)
        if not text:
            self._quoting.blank_passed(number)
            return "other"
        if _PROVISIONER.match(text):
            return "other"
        if self._quoting.is_on:
            self._quoting.line_passed(text)
            return self._read_quoted(text, evidence, number, line)
        if _CRASH_START.match(text):
            self._close_error()
            self._lane.enter_crash(self.crashes.reader, is_banner=text.startswith("!"))
            self.stops.read_stop(evidence)
        # Terragrunt recovers from its own panic, logs the message alone, and exits.
        is_recovered = line.is_wrappers_error and text.startswith("runtime error: ")
        if self.crashes.feed("panic: " * is_recovered + text, evidence, number):
            self._close_error()
            trace = self.crashes.reader
            if trace and line.is_wrappers_error:
                trace.is_wrappers_error = True
            if (
                self._lane.stage != "crash"
                and trace
                and trace.evidence
                and trace.has_stack
                and not trace.is_foreign
            ):
                self._lane.note("crash", trace.evidence[0])
            return self.crashes.reader or "crash"
        reading = self._read_plain(text, evidence, number, line)
        # Core's own panic has no `panic:` before its message.
        trace = self.crashes.reader
        return trace if trace and trace.evidence and trace.evidence[-1] is evidence else reading

    def read_box(self, sides: list[str], quote: Callable[[str, int], Evidence], number: int) -> bool:
        """Takes all the lines inside a box, if they are a diagnostic's. `number` is the first one's."""
        heading = sides[0].strip()
        if self._heredoc or not heading.startswith(("Error: ", "Warning: ")):
            return False
        self._close_error()
        self._in_warning = self._under_box_top = False
        self.progress.remark(quote(heading, number))
        if heading.startswith("Error: "):
            self._quoting.end()
            error = Diagnostic(summary=heading[6:].lstrip(), heading=quote(heading, number), boxed=True)
            self.begin_error(error)
            for offset in range(1, len(sides)):
                if (text := sides[offset].strip()) and not error.take_part(text):
                    error.add_words(quote(text, number + offset))
            record_error(self._facts, error)
        return True

    def begin_error(self, error: Diagnostic) -> None:
        self._lane.enter_error(error, may_be_quoted=self._quoting.in_program_output)

    def close(self) -> None:
        """Records what is still open, at the end of a run or before a gap in its log."""
        self._close_error()
        self._heredoc, self._in_warning = None, False
        self.repeats.by_wording.clear()
        self.crashes.close()
        self._fragments.close()
        self._fragments = FragmentReader(self._facts)
        self._quoting.end()

    def _read_quoted(self, text: str, evidence: Evidence, number: int, line: Line) -> Reading:
        """Only the next error, or a line that is plainly the job's, is more than part of this one."""
        is_programs = self._quoting.in_program_output
        ends_the_job = text.startswith(_ENDS_THE_JOB) and not text.endswith("crashed!")
        is_the_jobs = _NOT_TERRAFORMS.match(text) and not (is_programs and text.startswith("+"))
        if ends_the_job or is_the_jobs or not (is_programs or INTERRUPT.match(text) or "crashed!" in text):
            return self._read_plain(text, evidence, number, line)
        self._add_to_error(text, evidence)
        return self._error or "other"

    def _read_plain(self, text: str, evidence: Evidence, number: int, line: Line) -> Reading:
        if self.stops.read_stop(evidence):
            return "stop"
        if (line.is_wrappers_error or self._error is None) and self._wrapper.feed(line, evidence):
            self._close_error()
        elif self.stops.read_command(text):
            self._close_error()
            self._quoting.end()
        elif ending := self.stops.read_ending(evidence, may_be_quoted=self._quoting.is_on):
            if not self._boxed:
                self._close_error()
            return ending
        elif error := _ERROR.match(text):
            self._open_error(error["summary"], evidence, number, line)
        elif text.startswith("Warning: "):
            self._close_error()
            self._in_warning = line.box == "side"
            self.progress.remark(evidence)
        elif (command := echoed_command(text)) and not self._only_suggests_it(line):
            self._next_command()
            self.progress.begin_command(command, evidence)
            return "progress"
        elif self.progress.feed(text, evidence, line.stamp, in_box=self._error is not None and self._boxed):
            self._quoting.work_resumed()
            # Standard output may cut into an error, so only a new command's lines end one.
            if text.startswith("Initializing"):
                self._next_command()
            return "progress"
        elif (_NOT_TERRAFORMS.match(text) and not line.text.startswith(" ")) or text.startswith(_AFTERWORD):
            self._next_command()
        elif field := _JSON_FIELD.match(text):
            self._read_json_field(field, evidence, number, line)
        elif bullet := self._bullet(text):
            self._read_bullet(bullet, evidence, number, line)
        elif self._error and not self._is_next_error(text):
            if not (self._boxed or self._json_error) and not _COUNT.match(text):
                self._add_to_error(text, evidence)
            elif self._boxed and text.startswith(("with ", "on ")):
                # A paste may have lost some of the box's sides.
                self._error.take_part(text)
        elif _BARE_ERROR.match(text) and not (line.is_wrappers_error and _COUNT.match(text)):
            self._open_error(text, evidence, number, line)
        elif heredoc := _HEREDOC.match(text):
            self._heredoc = number, bool(heredoc["indented"])
        else:
            self.stops.read_prompt(evidence, number)
            self._fragments.feed(evidence)
        return self._error or "other"

    def _only_suggests_it(self, line: Line) -> bool:
        """An error may name a command to run next, and a plan's value may hold one."""
        return line.text.startswith(("  ", "Run ") if self._error or line.box else "    ")

    def _is_next_error(self, text: str) -> bool:
        """Core unlocks after it has printed its other errors, and old releases give that one no `Error:`."""
        return text == _NOT_RELEASED and not self._quoting.is_on

    def _bullet(self, text: str) -> re.Match[str] | None:
        """An item of a list of errors, if it names its resource or stands under a count that does."""
        bullet = _BULLET.match(text) if self._error is None or self._in_list else None
        return bullet if bullet and (bullet["address"] or self._listed_under) else None

    def _read_bullet(self, bullet: re.Match[str], evidence: Evidence, number: int, line: Line) -> None:
        if _COUNT.match(bullet["summary"]):
            self._listed_under = bullet["address"] or self._listed_under
            return
        if self._error and self._error.address is None and not self._error.body:
            self._error = None
        address = bullet["address"] or self._listed_under
        self._open_error(bullet["summary"], evidence, number, line).address = address
        self._in_list, self._listed_under = True, None

    def _read_json_field(self, field: re.Match[str], evidence: Evidence, number: int, line: Line) -> None:
        value = field["value"].replace("\\n", " ").replace('\\"', '"')
        if field["name"] == "severity":
            self._close_error()
            self._json_error = value == "error"
        elif field["name"] == "summary" and self._json_error:
            self._open_error(value, evidence, number, line)
        elif self._json_error and (error := self._error):
            if field["name"] == "detail":
                error.body.append(replace(evidence, text=value))
            elif field["name"] == "address":
                error.address, error.is_modern = value, True
            elif field["name"] == "filename":
                error.place = value
            elif error.place:
                error.place += f" line {value}"
                self._close_error()

    def _open_error(self, summary: str, evidence: Evidence, number: int, line: Line) -> Diagnostic:
        self._close_error()
        error = Diagnostic(summary=summary, heading=evidence, boxed=line.box == "side")
        self.begin_error(error)
        self._error = error
        self._opened_at = number
        self._boxed, self._in_warning = self._error.boxed, False
        self._quoting.error_began(self._error, number, has_heading=evidence.text != summary)
        self._in_list = bool(_LIST_HEADING.match(summary))
        return self._error

    def _add_to_error(self, text: str, evidence: Evidence) -> None:
        if self._error and text and not self._error.take_part(text):
            self._error.add_words(evidence)

    def _next_command(self) -> None:
        self._quoting.end()
        if not self._boxed:
            self._close_error()

    def _close_error(self) -> None:
        error, self._error = self._error, None
        self._json_error = self._json_error and error is None
        if error:
            self._quoting.error_ended(error)
            record_error(self._facts, error)
            self.repeats.learn(error)
