"""Reads the lines that say that a run was stopped, has ended, or waits for an answer."""

import re

from tfcoroner.logs.facts import MAX_ITEMS, Ending, Prompt, keep
from tfcoroner.logs.runs import Lane
from tfcoroner.logs.terraform.endings import UNNAMED_SIGNAL, read_ending
from tfcoroner.logs.terraform.notices import read_notice
from tfcoroner.model.verdict import Evidence

MAX_DESCRIPTION_LINES = 30

INTERRUPT = re.compile(
    r"(?:\^C)?(?:Interrupt received\.|Two interrupts received|Gracefully shutting down\.\.\.$)"
)
_INVOKED = re.compile(
    r'\* Failed to execute "(?P<command>.{1,1000})" in |(?P<tool>terraform|tofu) invocation failed'
)
_PROMPT = re.compile(r"var\.(?P<variable>[\w-]{1,200})$|Enter a value:$")
# setup-terraform and setup-opentofu put a Node script in core's place, under core's name.
_NULL_ERROR = re.compile(
    r"TypeError: Cannot read propert(?:ies of null \(reading 'toString|y 'toString' of null)"
)
_IN_NODE_WRAPPER = re.compile(r"at .{0,500}[/\\](?:terraform|tofu):\d+:\d+")


class StopReader:
    """Reads the lines of one stream."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self.command: str | None = None
        """The command whose end a wrapper reports next."""
        self._null_error: Evidence | None = None
        self._asked_for: tuple[str, int] | None = None

    def read_stop(self, evidence: Evidence) -> bool:
        """Whether it is core's word of an interrupt, or a platform's of a cancel."""
        if self._lane.is_closed and INTERRUPT.match(evidence.text):
            self._lane.next_run()
        stops, text = self._lane.facts.stops, evidence.text
        if INTERRUPT.match(text):
            keep(stops.interrupts, evidence)
            stops.forced_exit |= "Two interrupts" in text
        elif reason := read_notice(text):
            keep(stops.cancellations, evidence)
            stops.reasons.setdefault(reason, evidence)
        else:
            return False
        return True

    def read_command(self, text: str) -> bool:
        if invoked := _INVOKED.match(text):
            self.command = invoked["command"] or invoked["tool"]
        return invoked is not None

    def read_ending(self, evidence: Evidence, *, may_be_quoted: bool) -> Ending | None:
        ending = self._read_node_error(evidence) or read_ending(evidence.text, evidence, self.command)
        if ending is None or (may_be_quoted and ending.signal and not ending.names_core):
            return None
        self.command = None
        self._lane.enter_ending(ending)
        if ending.exit_code != 0:
            self._lane.facts.stops.endings[MAX_ITEMS - 1 :] = [ending]
        return ending

    def _read_node_error(self, evidence: Evidence) -> Ending | None:
        """Node gives a process that a signal ended the status null, on which a wrapper of core then fails."""
        error, self._null_error = self._null_error, evidence if _NULL_ERROR.search(evidence.text) else None
        if error and _IN_NODE_WRAPPER.match(evidence.text):
            return Ending(names_core=True, signal=UNNAMED_SIGNAL, evidence=error)
        return None

    def read_prompt(self, evidence: Evidence, number: int) -> None:
        """A variable's description stands between its name and the question."""
        prompt = _PROMPT.match(evidence.text)
        if prompt and prompt["variable"]:
            self._asked_for = prompt["variable"], number
        elif prompt:
            variable, asked_at = self._asked_for or (None, 0)
            is_near = number - asked_at <= MAX_DESCRIPTION_LINES
            self._lane.facts.stops.prompt = Prompt(variable=variable if is_near else None, evidence=evidence)
            self._asked_for = None
