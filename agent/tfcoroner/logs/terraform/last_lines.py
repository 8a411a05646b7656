"""Looks back through TF_LOG for the last things that a process logged.

The scanner skips such lines, since most never matter. So the latest blocks are kept, and are searched
only when a process has ended badly.
"""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice

from tfcoroner.logs.syntax import records
from tfcoroner.logs.syntax.lines import whole_words
from tfcoroner.logs.syntax.markers import has_words_left_out
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.verdict import Evidence

MAX_BLOCKS = 32
MAX_TRIED = 200
MAX_WAITS = 5000
KEPT = 2
_OF_A_PLUGIN = r"\[(?:DEBUG|INFO|WARN|ERROR)\] +(?:provider|plugin)[.:] ?terraform-provider-[^:\s]+: +(.*)"
# The plugin libraries log each step of each call.
_ROUTINE = ("[TRACE]", '"@level":"trace"', "@module=sdk.")
_NOT_CORES = ("tf_provider_addr", "tf_rpc")
_CORES_TYPES = (" *terraform.", " *tofu.")
_PLUGIN_FILE = r"terraform-provider-[\w.+-]{1,200}"
_OF_CORE = r"(?:^|[\dZ] )\[(?:TRACE|DEBUG|INFO|WARN|ERROR)\] +(?! |(?:provider|plugin)(?:\.|: terraform))(.*)"
# A plugin may put its own time and level first, and the loader puts the plugin's path there.
_LEAD_IN = r"(?:[\d/:.TZ+-]{8,40}:? |\[[A-Z]{3,7}\]:? +|\S*terraform-provider-\S+: )*"
# The message ends where its values begin, since a debug log holds secrets.
_MESSAGE = r'(?:vertex "[^"]*"|(?!\S*=)[^\s"{<]+| )*'
_ERROR_FIELD = r' err(?:or)?="((?:[^"\\]|\\.)*)"'
# Every plugin logs the first four. The rest are an HTTP header, a field of a dump, and a lone value.
_SAYS_NOTHING = (
    r"configuring server|plugin address|Received request|Served request"
    r"|(?:\w+-[\w-]+|Authorization|Cookie|Host|Date|Connection): |[^a-zA-Z/]|\S*(?:: \S*)?$"
)

LOADER_ERROR = r"[Ee]rror (?:while loading shared|loading shared|relocating) |version `\w+_[\d.]+' not found"
"""How the loaders of glibc and musl refuse a program."""
WAITING = r'vertex "?(?P<waiter>.{1,600}?)"?(?: is|,) waiting for:? "?(?P<awaited>.{1,600}?)"?$'
"""Every few seconds, core logs this for each step of its graph that cannot begin. The comma is 0.11's."""


class LastLines:
    def __init__(self, quote: Callable[[str, int], Evidence], current_line: Callable[[], int]) -> None:
        self._blocks: deque[tuple[str, int]] = deque(maxlen=MAX_BLOCKS)
        self._quote, self.current_line = quote, current_line
        self.readers: set[object] = set()
        """Those that have seen TF_LOG. With several, runs overlap, and a line may be any one's."""

    def add(self, block: str, lines_before: int) -> None:
        self._blocks.append((block, lines_before))

    def of(self, plugin: str | None, since: int, until: int | None = None) -> list[Evidence]:
        """The last distinct messages between those two lines, newest first. None stands for core."""
        found: dict[str, Evidence] = {}
        skipped = _ROUTINE if plugin else _NOT_CORES
        lines = self._backwards(plugin or "", skipped, since, until) if len(self.readers) <= 1 else ()
        for number, line in islice(lines, MAX_TRIED):
            if has_words_left_out(line):
                break
            if text := _message(line, _OF_A_PLUGIN if plugin else _OF_CORE):
                found.setdefault(text, self._quote(text, number))
                if len(found) == (KEPT if plugin else 1):
                    break
        return list(found.values())

    def longest_wait(self, since: int) -> list[Evidence]:
        """Gives the line that names the step which holds up the others, if the log ends in such waits."""
        waits: dict[str, tuple[str, Evidence]] = {}
        for number, line in islice(self._backwards("vertex ", _NOT_CORES, since), MAX_WAITS):
            wait = compiled(WAITING).search(_as_text(line).rstrip())
            if wait is None or len(self.readers) > 1:
                break
            waits.setdefault(wait["waiter"], (wait["awaited"], self._quote(wait[0], number)))
        return [line for awaited, line in waits.values() if awaited not in waits][:1]

    def shows_core(self) -> bool:
        """Whether a record names one of core's Go types. A paste may lack every other sign of TF_LOG."""
        lines = chain(*(islice(self._backwards(word, (), 0), MAX_TRIED) for word in _CORES_TYPES))
        return any(compiled(_OF_CORE).search(_as_text(line)) for _, line in lines)

    def latest_plugin(self, since: int) -> list[str]:
        """The file name of the last plugin that logged, if any. A paste may lack the line of its start."""
        lines = islice(self._backwards(".terraform-provider-", _ROUTINE, since), 1)
        return [name for _, line in lines for name in compiled(_PLUGIN_FILE).findall(line)[:1]]

    def _backwards(
        self, word: str, skipped: tuple[str, ...], since: int, until: int | None = None
    ) -> Iterator[tuple[int, str]]:
        """Yields the lines that have that word and none of the skipped ones, each with its number."""
        end = until or self.current_line()
        for block, lines_before in reversed(self._blocks):
            lines = block.split("\n") if word in block else []
            for index in range(
                min(len(lines), end - lines_before - 1) - 1, max(0, since - lines_before) - 1, -1
            ):
                line = lines[index]
                if word in line and not any(map(line.__contains__, skipped)):
                    yield lines_before + index + 1, line
            if lines_before <= since:
                return


def _as_text(line: str) -> str:
    if '"@level"' in line and (record := records.decode(line[line.find("{") :].strip())):
        line = f"[{records.text_at(record, '@level').upper()}] {records.tf_log_text(record)}"
    return whole_words(line)


def _message(line: str, pattern: str) -> str | None:
    logged = compiled(pattern).search(_as_text(line))
    if logged is None:
        return None
    said = compiled(_LEAD_IN).sub("", logged[1], count=1)
    words = compiled(_MESSAGE).match(said)
    message = words[0].rstrip(": ") if words else ""
    if compiled(_SAYS_NOTHING).match(message):
        return None
    error = compiled(_ERROR_FIELD).search(said)
    return f"{message}: {error[1]}" if error else message
