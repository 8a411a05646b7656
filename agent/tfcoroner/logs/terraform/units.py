"""Sorts the lines of Terragrunt's output by unit, since each unit is a run of its own.

07:35:48.555 STDOUT [live/dns] terraform: random_integer.a: Creating...

Its closing report has no prefixes. It repeats each failed unit's standard error, and adds how core ended:

* Failed to execute "terraform apply -input=false" in ./live/dns/.terragrunt-cache/OItSb8F/1I88A4
  signal: killed
"""

import re

from tfcoroner.logs.runs import Lanes
from tfcoroner.logs.syntax.lines import Line

_REPORT = re.compile(r'\* Failed to execute ".{1,1000}" in (?P<folder>\S.{0,1000})')
_REPORT_END = re.compile(r"(?:exit status \d{1,3}|signal: [a-z/ ]{1,40}(?: \(core dumped\))?)$")


class UnitSorter:
    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._reported: str | None = None
        self._label = ""
        """What stands before the lines of the report, such as the name of a container."""
        self._is_repeat = False

    @property
    def in_report(self) -> bool:
        return self._reported is not None

    def sort(self, line: Line) -> bool:
        """Names the unit of a line of the closing report. False if the line only repeats an earlier one."""
        if line.unit:
            line.unit = self._name(line.unit)
        if line.text.startswith("* Failed") and (report := _REPORT.match(line.text)):
            self._reported = line.unit or self._name(report["folder"])
            self._label = "" if line.unit else line.stream
            facts = self._lanes.of(self._reported, self._label).facts
            self._is_repeat = bool(facts.errors.printed or facts.has_crash)
        elif self._reported is None or line.stream != self._label:
            return True
        elif _REPORT_END.match(line.text.strip()):
            line.unit, self._reported = self._reported, None
            line.stream = self._label + line.unit
            return True
        elif line.text[:1].strip() and not line.box and not self._is_cut_from_its_indent(line):
            self._reported = None
            return True
        elif self._is_repeat:
            return False
        line.unit, line.stream = self._reported, self._label + self._reported
        return True

    def _is_cut_from_its_indent(self, line: Line) -> bool:
        """A CI system's prefix or a paste may take the report's indentation, so only a new entry ends one."""
        return not line.text.startswith(
            ("* ", "\u276f", "$ ", "ERROR: ", "Error: Process", "Error: The operation")
        )

    def _name(self, folder: str) -> str:
        name = folder.partition("/.terragrunt-cache")[0].removeprefix("./").rstrip("/")
        if name in self._lanes.by_name or not name.startswith("/"):
            return "" if name == "." else name
        return next((known for known in self._lanes.by_name if known and name.endswith(f"/{known}")), name)
