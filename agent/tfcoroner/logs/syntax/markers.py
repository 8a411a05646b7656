"""What tfcoroner writes into a log that it keeps, and reads again when that log is diagnosed.

Each marker says that it is ours, so that none passes for something that the job printed.
"""

from typing import NamedTuple

from tfcoroner.logs.errors.core_list import causes_of_errors
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.verdict import Cause

LINE_START = "[tfcoroner: "
"""Begins each line that is tfcoroner's own."""
REPORT = f"{LINE_START}a line said that "
"""Begins a line that stands for a shell's or a CI system's, whose own words cannot be kept."""
REWORDED = f"{LINE_START}reworded] "
"""Stands before a line that says what the job printed, in another form."""
WORDS_LEFT_OUT = r"<\d+ words? left out>"
ENDING_MARKER = (
    r"\[tfcoroner: a line said that (?:the job|(?P<command>\w{1,20}))(?: \(pid (?P<pid>\d{1,10})\))? ended "
    r"(?:by (?P<name>SIG[A-Z]+|a signal)|with status (?P<code>\d{1,3}))\]"
)
_READ_AS = r"\[tfcoroner: read as (?P<doubt>probably )?(?P<cause>\w+)(?: \((?P<kind>\w{1,40})\))?[;\]]"


class ReadAs(NamedTuple):
    """What an error meant, before its words were left out."""

    cause: Cause
    kind: str | None
    certain: bool


def words_left_out(count: int) -> str:
    # Not in square brackets, which at the start of a line would be a wrapper's label.
    return f"<{_counted(count, 'word')} left out>"


def has_words_left_out(text: str) -> bool:
    return compiled(WORDS_LEFT_OUT).search(text) is not None


def lines_left_out(count: int) -> str:
    return f"{LINE_START}{_counted(count, 'line')} left out]"


def stop_marker(reason: str) -> str:
    return f"{REPORT}the job was stopped: {reason.replace('_', ' ')}]"


def ending_marker(program: str | None, pid: int | None, signal: str | None, exit_code: int | None) -> str:
    how = f"by {signal}" if signal else f"with status {exit_code}"
    return f"{REPORT}{program or 'the job'}{f' (pid {pid})' if pid else ''} ended {how}]"


def end_of_error(meaning: ReadAs, left_out: int) -> str:
    kind = f" ({meaning.kind})" if meaning.kind else ""
    lines = f"; {_counted(left_out, 'line')} left out" if left_out else ""
    return f"{LINE_START}read as {'' if meaning.certain else 'probably '}{meaning.cause}{kind}{lines}]"


def parse_end_of_error(text: str) -> ReadAs | None:
    found = compiled(_READ_AS).match(text)
    if found is None or found["cause"] not in causes_of_errors():
        return None
    return ReadAs(found["cause"], found["kind"], not found["doubt"])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
