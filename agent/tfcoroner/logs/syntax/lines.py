"""From a stream of text to lines as Terraform or the kernel wrote them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from tfcoroner.logs.syntax.colours import without_colour
from tfcoroner.logs.syntax.continuations import with_whole_lines
from tfcoroner.logs.syntax.patterns import TIME, UNREADABLE
from tfcoroner.logs.syntax.terragrunt import KEYED_PREFIX, timed_prefix

MAX_LINE = 256 * 1024
MAX_TEXT = 4096
MAX_PREFIXES = 8
MAX_LESSONS = 16
_BLOCK = 64 * 1024

_SECTION = re.compile(r"section_(?:start|end):\d+:[^\r\n]{0,200}\r(?!\n)")
_LINE_END = re.compile(r"\r{1,4}\n|\r")
_STRAY = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufeff\u200b]+")

_DATE = (
    r"(?:\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d-\w{3}-\d{4}"
    r"|(?:\w{3},? )?[^\W\d]{3,5}\.? +\d\d?)"
)
_STAMP = rf"(?:{_DATE}[T ,_]{{1,2}})?{TIME}"
_UPTIME = re.compile(r"\[ *\d+\.\d{3,6}\](?:\[ *[TC]\d+\])? ?")
# One entry for each thing that CI systems, wrappers and people put before a line.
_PREFIXES = (
    # The system's log: `Mar  8 04:00:06 ops-2 tofu[52018]: `
    r"[^\"=│{]{0,80}?(?<![\w.(/-])(?P<system>kernel|earlyoom|systemd-oomd|systemd)(?:\[\d+\])?: ",
    rf"{_STAMP} [\w.-]+ (?!\w+_\w+\.|module\.|data\.)(?P<program>[\w.@()-]+)\[\d+\]: ?",
    # grep's file name and line number
    r"(?:/var/log/)?(?:dmesg|kern\.log)[\w.]{0,20}[:-](?:\d{1,9}[:-])?(?=\[)|\d{1,9}[:-](?=\[ *\d+\.\d{6}\])",
    r"(?P<kmsg>\d{1,3}),\d+,\d+,[-c+][^;]{0,40};",
    _UPTIME.pattern,
    r"<[0-7]>|kern +:\w+ *: ",
    r" *MESSAGE=",
    timed_prefix(),
    # TF_LOG's own time and level. Anything else with a time in front is a CI system's.
    rf"{_STAMP} \[(?P<level>TRACE|DEBUG|INFO|WARN|ERROR|ERR) ?\] *",
    rf"(?P<stamp>{_STAMP})(?: \d\d[OE](?:[ +]|$)| std(?:out|err) [FP](?: |$)| ?[|:-] |[ \t]|$)",
    # A paste that begins inside the first line's time.
    r"[\d:.T-]{0,26}\dZ (?=Error: |[│╷])",
    r"[\d/]{10} [\d:]{8}\[TERRAFORM_CONSOLE\] \[INFO\] ?",
    r"Step #\d+(?: - \"[^\"]{0,100}\")?:(?: |$)",
    r"Test[\w/-]+ \S+ \w+\.go:\d+: ?",
    rf'{KEYED_PREFIX}(?!")',
    r"##\[(?:error|warning|debug)\]|::(?:error|debug)::(?:std(?:err|out): )?",
    r"\[(?P<bare_level>TRACE|DEBUG|WARN|ERROR) ?\] +(?=(?:provider|plugin|vertex|eval)\b)",
    r"\[tfcoroner: (?:reworded|(?P<own_pipe>stdout|stderr)(?: of (?P<own_unit>[^\]]{1,200}))?)\](?: |$)",
    r"\[(?!signal |tfcoroner: (?!stream )|command\]| *\d+\]| *pid)"
    r"(?P<label>[^\]\"]{1,120})\](?::? |$|(?=\[))",
    r"(?P<service>[\w.-]{1,60}) +\|(?: |$)",
    r"Terraform \w+ \|(?: |$)",
    r"(?P<short_level>INFO|WARN|DEBU|ERRO|FATA)\[[\d:TZ+-]{1,30}\](?: |$)",
    r" ?(?:ERROR|(?P<fatal>FATAL)|DEBUG|INFO)(?: |$)",
    r"#\d+ \d+\.\d+ ",
    r'(?:exit status \d+: )?running "[^"]{1,500}" in "[^"]{1,500}": (?=Error)',
    r">(?: |$|(?=>))",
    r"(?:`{1,3}|_{1,2}|\*\*)(?= ?(?:Error|panic: |fatal error: |Stack trace from|\* \w|[│╷]))",
)
# A test's runner indents the log that it quotes.
_PREFIX = re.compile(rf"(?: {{4,16}}+(?=\d{{4}}[-/])| {{0,3}})(?:{'|'.join(_PREFIXES)})")

# The box around an error, also after a trip through Windows code pages.
_CODE_PAGES = ("utf-8", "cp1252", "cp437", "cp850")
_BOX = re.compile(
    "|".join(
        f"(?P<{part}>{'|'.join(char.encode().decode(page) for page in _CODE_PAGES)})"
        for part, char in (("side", "│"), ("top", "╷"), ("bottom", "╵"))
    )
)
_PLAIN_BOX = re.compile(r"\s*(?:\||\?{1,3})(?: |$)")
# Lines that only Terraform or the kernel writes. Whatever stands before one is a prefix that the table lacks.
_LANDMARK = re.compile(
    r"Stack trace from the terraform-|!{10} (?:TERRAFORM|OPENTOFU) CRASH"
    r"|(?:Apply|Destroy) complete! Resources"
    r"|Initializing (?:the backend|provider plugins)\.\.\.$|(?:Error: )?Error applying plan:$"
    r"|(?:Terraform|OpenTofu) will perform the following actions:$|Error: rpc error: code = (?:Unav|Canc)"
    r"|Error: (?:Plugin did not respond|Request cancelled|Failed to load plugin schemas|Could not load plugin"
    r"|Error acquiring the state lock|Provider configuration not present|Required plugins are not installed)$"
    r"|\d{4}-\d\d-\d\dT[\d:.]{12}[\dZ+-]{1,5} \[[A-Z]{4,5}\] +(?:provider|plugin)[.:]"
    r"|(?P<kernel>(?:Memory cgroup out|Out) of memory: Kill(?:ed)? process \d|oom-kill:constraint="
    r"|Killed process \d{1,10} \(.{1,15}\) total-vm:)"
)
_DATA = re.compile(r'"|= |\((?:local|remote)-exec\)')


class Line(Struct):
    text: str
    """Without prefixes or the box; indentation is kept."""
    stream: str = ""
    """Tells apart the lines of runs that share one log."""
    unit: str = ""
    """The Terragrunt unit that printed it."""
    stamp: str | None = None
    """The time that a CI system or -json gives it, as written."""
    box: str | None = None
    level: str | None = None
    """Set for a record of TF_LOG."""
    program: str | None = None
    """Who logged it, where the system's log says so."""
    record: dict[str, Any] | None = None
    """Its fields, where it is a JSON record of core's own that a listener is told of."""
    is_wrappers_error: bool = False
    """Terragrunt, or a program that logs as it does, gave it the level of an error."""


class LineBatcher:
    """Cuts a stream into pieces that hold whole lines, each ended by a bare newline, with no colour."""

    def __init__(self, chunks: Iterable[str]) -> None:
        self._chunks = chunks
        self.long_lines = 0

    def __iter__(self) -> Iterator[str]:
        return with_whole_lines(self._blocks(), MAX_LINE)

    def _blocks(self) -> Iterator[str]:
        rest, dropping = "", False
        for piece in self._pieces():
            if dropping:
                end = re.search(r"[\r\n]", piece)
                if end is None:
                    continue
                piece, dropping = piece[end.start() :], False
            # A carriage return at the very end may be half of a line end.
            cut = (piece.rfind("\n") + 1) or (piece.rstrip("\r").rfind("\r") + 1)
            if cut:
                yield _clean(rest + piece[:cut])
                rest = piece[cut:]
            else:
                rest += piece
            if len(rest) > MAX_LINE:
                rest, dropping = whole_words(rest, MAX_LINE), True
                self.long_lines += 1
        if rest:
            yield _clean(rest + "\n")

    def _pieces(self) -> Iterator[str]:
        for chunk in self._chunks:
            for start in range(0, len(chunk), _BLOCK):
                yield chunk[start : start + _BLOCK]


def _clean(block: str) -> str:
    if "\r" in block:
        block = _LINE_END.sub("\n", _SECTION.sub("", block))
    if not block.isascii():
        block = block.replace("\xa0", " ")
    return without_colour(block) if "\x1b" in block else block


def whole_words(text: str, limit: int = MAX_TEXT) -> str:
    """Bounds a text without leaving part of a word, which could be part of a secret."""
    if len(text) <= limit:
        return text
    return text[: max(text.rfind(" ", 0, limit), 0)]


class PrefixStripper:
    """Takes prefixes off the lines of one log."""

    def __init__(self, is_quoting: Callable[[], bool] = lambda: False) -> None:
        """While an error `is_quoting`, the words before a landmark are its own, and no prefix."""
        self._is_quoting = is_quoting
        self._learnt: re.Pattern[str] | None = None
        self._lessons = 0

    def peel(self, text: str) -> Line:
        text = without_colour(text)
        if not text.isprintable():
            text = _STRAY.sub("", text)
        # Before a line, bytes that are not UTF-8 were a box's side. Anywhere else, they stay as a sign.
        line = Line(text.rstrip().strip(UNREADABLE))
        self._take_prefixes(line)
        line.text = line.text.lstrip(UNREADABLE)
        if line.program == "kernel" or line.text.startswith("{"):
            return line
        box = None if line.text.isascii() else _BOX.search(line.text, 0, 200)
        if box and not _DATA.search(line.text, 0, box.start()):
            line.box, line.text = box.lastgroup, line.text[box.end() :].removeprefix(" ")
        elif line.level:
            return line
        elif plain := _PLAIN_BOX.match(line.text):
            line.box, line.text = "side", line.text[plain.end() :]
        elif self._learn(line):
            self._take_prefixes(line)
        return line

    def _take_prefixes(self, line: Line) -> None:
        text, position = line.text, 0
        for _ in range(MAX_PREFIXES):
            prefix = _PREFIX.match(text, position)
            if prefix and prefix.lastgroup:
                _take_facts(prefix, line)
            prefix = prefix or (self._learnt and self._learnt.match(text, position))
            if prefix is None:
                break
            position = prefix.end()
            if line.program == "kernel" and (uptime := _UPTIME.match(text, position)):
                position = uptime.end()
            if line.level or line.program == "kernel":
                break
        line.text = text[position:]

    def _learn(self, line: Line) -> bool:
        landmark = _LANDMARK.search(line.text, 0, 300)
        prefix = line.text[: landmark.start()].rstrip("!") if landmark else ""
        if not prefix.strip() or _DATA.search(prefix) or prefix.startswith(("Error", "* ")):
            return False
        if landmark and not landmark["kernel"] and self._is_quoting():
            return False
        # A job may name its cgroup or a file after one of the kernel's messages.
        if landmark and landmark["kernel"] and re.search(r"=|(?:^| )/|fault", prefix):
            return False
        if self._lessons < MAX_LESSONS:
            self._lessons += 1
            shape = re.sub(r"\d+", r"\\d{1,20}+", re.escape(prefix.rstrip()))
            self._learnt = re.compile(shape + "(?: |$)")
        line.text = line.text[len(prefix) :]
        return True


def _take_facts(prefix: re.Match[str], line: Line) -> None:
    line.level = prefix["level"] or prefix["bare_level"]
    line.stamp = line.stamp or prefix["stamp"]
    if prefix["kmsg"]:
        # Only the kernel can write with facility 0.
        line.program = "kernel" if int(prefix["kmsg"]) < 8 else "user"
    elif prefix["system"] and line.program is None:
        quoted = "]: " in prefix.string[prefix.start() : prefix.start("system")]
        line.program = "user" if quoted else prefix["system"]
    elif prefix["program"] and line.program is None:
        line.program = prefix["program"]
    unit = prefix["unit"] or prefix["own_unit"] or (prefix["keyed_unit"] or "").strip("[]")
    label = unit or prefix["service"] or prefix["label"]
    # Older Terragrunt puts only the unit's whole path before a line.
    if unit or (label and label.startswith("/")):
        line.unit = label
    if label and not re.search(r"\d:\d\d|^[\d. +]+m?s?$|^(?i:info|warn|error|debug|std)", label):
        line.stream += label
    level = prefix["pipe"] or prefix["keyed_pipe"] or prefix["short_level"] or prefix["fatal"] or ""
    if level.upper().startswith(("ERRO", "FATA")):
        line.is_wrappers_error = True
    if prefix["pipe"] == "STDOUT" or "stdout" in (prefix["keyed_pipe"], prefix["own_pipe"]):
        line.stream += " out"
