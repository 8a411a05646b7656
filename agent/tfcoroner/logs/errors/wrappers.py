"""The errors of Terragrunt itself, and of other Go programs that run core.

    08:57:09.936 ERROR  error occurred:

    * ./db/terragrunt.hcl is a dependency of ./app/terragrunt.hcl but detected no outputs.

Most of what a wrapper reports only follows from core's failure, so these count when core printed no error.
"""

from tfcoroner.logs.errors.replies import find_answer, refusal
from tfcoroner.logs.errors.rules import Meaning, anywhere, at_start, first_that_fits, likely
from tfcoroner.logs.errors.runner import runner_fault
from tfcoroner.logs.facts import Problem, RunFacts, keep
from tfcoroner.logs.syntax.lines import Line
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.syntax.terragrunt import UNIT_AT_THE_END
from tfcoroner.model.verdict import Evidence

_LEAD_IN = (
    r"(?:\* |Run failed: |\[[^\]]{1,300}\] |.*finished with an error: |Hit multiple errors:"
    r"|Encountered the following errors:|(?:\d+ )?errors? occurred:)*\s*"
)
# What stands under these has no label of its own.
_LIST_HEADINGS = ("Encountered the following errors:", "Hit multiple errors:")

_ONLY_FOLLOWS = (
    r"$|exit status (?!12[67])|signal: |Failed to execute |\S{1,100} invocation failed|context canceled"
    r"|Unable to determine underlying|Dependency .{1,500} just finished with|Unit .{1,500} did not run"
    # The parts of an error that is laid out as core's, and is read as one.
    r"|Error: |on \S+ line \d|\d{1,9}: |with \S+ (?:as|set to) "
)
_PLACE = r"(?P<file>[^\s:]{1,500}\.hcl):(?P<line>\d{1,9}),\d[\d,-]{0,30}: "
_TERRAGRUNTS = (
    at_start("config_error", "no_outputs", r"\S{1,500} is a dependency of \S{1,500} but detected no outputs"),
    at_start("config_error", "terragrunt", _PLACE, "Could not find any subfolders with Terragrunt",
             "Did not find any Terraform files", "You attempted to run terragrunt in a folder",
             "Found a dependency cycle", "cycle detected during", "Can not generate terraform file",
             r"Found remote_state settings in \S+ but no backend", r"Error reading file at path \S+\.hcl",
             r"Working dir \S+ from source \S+ does not exist", r"Could not find a \S+ in any of the parent"),
    at_start("environment_error", "wrapper_version", r"The currently installed version of \w+ \S+ is not"),
    at_start("environment_error", "module", "downloading source url", "error downloading '"),
    at_start("environment_error", "credentials", "Error finding AWS credentials"),
    at_start("environment_error", "state_bucket", r"Remote state \w+ bucket \S+ does not exist or you"),
    at_start("unknown", "hook", "Error running hook "),
)  # fmt: skip
_NOT_RUN = (likely(anywhere("environment_error", "not_run", "^exit status 12[67]$")),)


class WrapperReader:
    """Reads the lines of one stream that are part of no error of core's."""

    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        self._in_list = False
        self._under_heading = False

    @property
    def awaits_an_item(self) -> bool:
        return self._under_heading

    def feed(self, line: Line, evidence: Evidence) -> bool:
        """Whether the line is an error of the wrapper's own."""
        is_item = self._in_list and (self._under_heading or evidence.text.startswith("* "))
        self._under_heading = evidence.text.endswith(_LIST_HEADINGS)
        is_error = line.is_wrappers_error or is_item
        self._in_list = is_error or self._under_heading
        # Up to 0.27, Terragrunt's lines have a label and no level.
        if not (is_error or line.stream.startswith("terragrunt")):
            return False
        text = compiled(UNIT_AT_THE_END).sub("", compiled(_LEAD_IN).sub("", evidence.text, count=1)).rstrip()
        if compiled(_ONLY_FOLLOWS).match(text):
            return False
        meaning = first_that_fits(_TERRAGRUNTS, text) or (_carried(text) if is_error else None)
        if meaning is None:
            return False
        problem = Problem(cause="unknown", speaker="wrapper", summary=text, reason=text, evidence=[evidence])
        problem.cause, problem.kind, problem.certain, problem.detail = meaning
        if place := compiled(_PLACE).match(text):
            problem.place, problem.reason = f"{place['file']} line {place['line']}", text[place.end() :]
        keep(self._facts.errors.of_wrapper, problem)
        return meaning != Meaning("unknown", "wrapper")


def _carried(text: str) -> Meaning:
    """A wrapper calls servers and opens files too, and then passes on what they said."""
    answer = find_answer(text)
    if fault := first_that_fits(_NOT_RUN, text) or runner_fault(text, answer):
        return fault._replace(certain=False)
    if answer and answer.is_plain:
        return refusal(text, answer)._replace(certain=False)
    return Meaning("unknown", "wrapper")
