"""What is kept of all that stands before a line: its time, its level, and which run it belongs to."""

from tfcoroner.logs.syntax.lines import Line
from tfcoroner.logs.syntax.markers import LINE_START, REWORDED
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.syntax.records import text_at

MAX_LABELS = 1000
_SEARCHED = 400
_CLOCK_SEARCHED = 60
_CLOCK = r"\d\d:\d\d:\d\d(?:\.\d{1,9})?"
_STAMP = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
_UNIT = r"[\w./ @+-]{1,200}"
_LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "ERR")


class Prefixes:
    def __init__(self) -> None:
        self._labels: dict[str, int] = {}

    def of(self, line: Line, raw: str) -> str:
        """`raw` is the line of the log that `line` came from."""
        if line.level is None:
            stamp = compiled(_STAMP).fullmatch(line.stamp or "")
            return (f"{stamp[0]} " if stamp else "") + self._run(line, raw)
        if line.record:
            stamp = compiled(_STAMP).match(text_at(line.record, "@timestamp"))
        else:
            stamp = compiled(rf"{_STAMP}(?= \[)").search(raw, 0, _SEARCHED)
        level = f"[{line.level if line.level in _LEVELS else 'INFO'}]"
        mark = REWORDED if line.record else ""
        return f"{self._run(line, raw)}{mark}{f'{stamp[0]} ' if stamp else ''}{level:7} "

    def _run(self, line: Line, raw: str) -> str:
        """A Terragrunt unit is a folder. Any other label may be anything, so it gets a number."""
        if not line.stream:
            return ""
        if line.stream != " out" and not compiled(_UNIT).fullmatch(line.unit):
            if len(self._labels) < MAX_LABELS:
                self._labels.setdefault(line.stream, len(self._labels) + 1)
            return f"{LINE_START}stream {self._labels.get(line.stream, 0)}] "
        pipe = "stdout" if line.stream.endswith(" out") else "stderr"
        clock = compiled(_CLOCK).search(raw, 0, _CLOCK_SEARCHED)
        as_printed = f"{clock[0] if clock else ''} {pipe.upper()} {f'[{line.unit}] ' if line.unit else ''}"
        if clock and as_printed in raw:
            return as_printed
        return f"{LINE_START}{pipe}{f' of {line.unit}' if line.unit else ''}] "
