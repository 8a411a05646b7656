"""Finds the next line worth reading, so that Python never sees most of a large log.

A rule that begins something (an error, a trace, a kernel report) needs one of its words in WORDS.
Once something has begun, every line is read until it ends.
"""

import re

from tfcoroner.logs.go.trace_start import FIRST_WORDS, MAY_START
from tfcoroner.logs.terraform.tflog import PLUGIN_MODULE

WORDS = (
    # errors and traces
    "Error", "error", "ERRO", "FATA", "level=fatal", "[terragrunt]",
    "[ERR]", "Warning: ", "Failed ", "The plugin", "Plugin reinit", "To work with",
    " occurred:", "* ", '"severity"', '"summary"', *FIRST_WORDS,
    "goroutine ", "runtime", "[signal ", "Stack trace", "CRASH", "crashed!", "╵",
    "╷", "EOT", "not found", "fork/exec", "failed to instantiate", "(0x", "({0x",
    "Provider ", "No state", 'provider "', "Registry s", "Missing req", "Failure!", "Could not d",
    "failed: ", "failed to lock", "heap out of",
    # progress
    "ing...", " complete", "ing from ID", "ing import", "Import ", "ing state", "Plan", "No changes",
    "Success", "Changes to", "Saved the", "This is a", "This plan", "Note: ", "Initializing", "Terraform",
    "OpenTofu", "terraform ", "tofu ", "- Install", "- Using", "+ provider", "# ", "(new resource",
    "(forces new", "Drift detected", "to workspace", "terraform-bin", "tofu-bin", "terraform1",
    "will stream here", "test.hcl... ", "test.json... ", "Resource targeting", "Job's log", "This step has",
    "Provisioning",
    # endings
    "nterrupt", "Gracefully", "^C", "Kill", "Terminated", "Hangup", "Abort", "ABORTED", "Segmentation",
    "Bus error", "Illegal instr", "Bad system", "signal", "zsh: ", "Signals.", "killed", "exit", "Exit",
    "The operation", "The job", "The action", "Build ", "Cancelling", "cancelled.", "Too long", "step_script",
    "low on resource", "ephemeral local", "local ephemeral", "lost communication", "stopped hearing",
    "has timed out", "/terraform:", "/tofu:", "var.", "Enter a value", "limit exceeded", "a line said",
    # TF_LOG
    "plugin started", "Received request", "Served request", "CLI args", "Stop called", "forcefully",
    # the system's log
    "oom", "OOM", "of memory", "of Memory",
    "memory: usage", "Marked /", "memory limit", "dryrun", "Containers:",
    "kernel: ", '"MESSAGE":[',
)  # fmt: skip

# At TRACE and DEBUG only a record's first words can make it matter.
_FROM_PLUGIN = rf"{MAY_START}|runtime|goroutine |\[signal |Received request|Served request"
_FROM_CORE = r"plugin (?:started|process exited)"
_DULL_RECORD = (
    r"[^\[\n{]{0,150}+(?:\[[^\[\n]{0,150}+)??\[(?:TRACE|DEBUG)\] "
    rf"(?!{PLUGIN_MODULE}: ++(?:{_FROM_PLUGIN})|(?:provider|plugin): {_FROM_CORE})"
)
_DULL_JSON = (
    r'[^\n{]{0,150}+\{(?:"@caller":"[^"\n]{0,300}+",)?"@level":"(?:trace|debug)",'
    rf'"@message":"(?!{_FROM_PLUGIN}|{_FROM_CORE})'
)
# The commonest records, told by their first letters alone, at half the cost.
_DULL_AT_A_GLANCE = r"\d.{23}(?:.{4})?? \[(?:TRACE|DEBUG)\] (?:[^p]|provider\.[^:]{1,200}+: [^ pPfrgS\[uR])"
# The lines under a record: a long value such as an HTTP body, or a dump of the graph.
_DULL_VALUE = r"  \| |[^*\n]{0,300}+(?<= - )\*terraform\."
_DULL_LINE = f"{_DULL_AT_A_GLANCE}|{_DULL_RECORD}|{_DULL_JSON}|{_DULL_VALUE}"


def any_of(words: tuple[str, ...]) -> str:
    """Grouped by first letter, so that most places in a line cost one comparison for each letter."""
    groups: dict[str, list[str]] = {}
    for word in words:
        groups.setdefault(word[0], []).append(re.escape(word[1:]))
    return "|".join(f"{re.escape(first)}(?:{'|'.join(rests)})" for first, rests in groups.items())


_NOT_DULL = re.compile(rf"\n(?!{_DULL_LINE})")
_DULL = re.compile(rf"\n(?:{_DULL_LINE})")
_WORD = re.compile(any_of(WORDS))


class Skipper:
    """Walks one block of whole lines that has a newline put before it."""

    def __init__(self, block: str) -> None:
        self._block = block
        self._stretch_end = 0

    def next_line(self, position: int) -> int:
        """Where the first line of note begins, from the line at `position`; the block's length if none."""
        block = self._block
        while position < len(block):
            if position >= self._stretch_end:
                start = _NOT_DULL.search(block, position - 1)
                position = start.end() if start else len(block)
                end = _DULL.search(block, position)
                self._stretch_end = end.start() + 1 if end else len(block)
            if word := _WORD.search(block, position, self._stretch_end):
                return block.rfind("\n", 0, word.start()) + 1
            position = self._stretch_end
        return len(block)
