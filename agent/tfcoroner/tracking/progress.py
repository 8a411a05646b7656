"""When a run last printed something new, and what its latest lines say about why it might stop."""

import re
from collections import deque

from tfcoroner.logs.syntax.colours import without_colour
from tfcoroner.logs.terraform.progress_lines import PROVISIONING

MAX_LINES_AT_ONCE = 256
MAX_REMEMBERED = 1024
MAX_PROVISIONED = 64
LINE_START = 600
_PROMPT_LINES = 40

# The records of TF_LOG, which go on while a provider polls; the end of a prompt's line; and reminders.
_NO_NEWS = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d[T ][\d:.]+\S* +\[[A-Z]{4,5}\]"
    r'|\{"@level":"(?:trace|debug)"|\{"@caller"|  (?:\| |[\w.@-]+=)|\s*(?:Enter a value: *)?$'
    r"|.*?: Still \w+\.\.\. \["
)
_INTERRUPTED = re.compile(r'(?:\{"@level":"info","@message":"(?:\\n)?)?Interrupt received\.')
_PROVISIONING = re.compile(PROVISIONING)
_ASKED = re.compile(r"(?:var|provider\.[\w-]{1,64})\.[\w-]{1,128}")
PROMPT = "Enter a value:"


class OutputActivity:
    """A reader of the run's output."""

    def __init__(self) -> None:
        self.last_news: float | None = None
        self.last_line: float | None = None
        self.interrupted: float | None = None
        self.provisioned: deque[str] = deque(maxlen=MAX_PROVISIONED)
        """The latest resources whose provisioners began."""
        self._seen: set[int] = set()
        self._latest: deque[str] = deque(maxlen=_PROMPT_LINES)

    def read(self, stream: str, lines: list[str], time: float, printed_after: float) -> None:
        """Of a flood, only the end is read. A line that was printed a short while ago is no news."""
        self.last_line = time
        if len(self._seen) > MAX_REMEMBERED:
            self._seen.clear()
        text = without_colour("\n".join([line[:LINE_START] for line in lines[-MAX_LINES_AT_ONCE:]]))
        # The warnings of `run` may land in the file that the run writes to.
        starts = [line for line in text.split("\n") if not line.startswith("tfcoroner: ")]
        self._latest.extend(starts[-_PROMPT_LINES:])
        if any(hash(line) not in self._seen and not _NO_NEWS.match(line) for line in reversed(starts)):
            self.last_news = time
            self._seen.update(map(hash, starts))
        if "Interrupt received" in text and any(map(_INTERRUPTED.match, starts)):
            self.interrupted = self.interrupted or time
        if ": Provisioning with '" in text:
            self.provisioned.extend(found[1] for found in map(_PROVISIONING.match, starts) if found)

    def gap(self, stream: str, time: float) -> None:
        self.last_news = time
        self._latest.clear()

    def asked_for(self) -> str | None:
        """The variable that the last prompt is for. Its name and then its description come first."""
        lines = [line.strip() for line in self._latest]
        while lines and lines[-1] in ("", PROMPT):
            lines.pop()
        for line in reversed(list(self._latest)[: len(lines)]):
            # A description is indented, and an answered prompt is followed by the next one's name.
            if line.strip() and not line.startswith(" "):
                return line.strip() if _ASKED.fullmatch(line.strip()) else None
        return None
