"""The last resort for a log that shows nothing of core's: an error that was pasted without its heading.

Unable to plan, got error: dial tcp 127.0.0.1:5433: connect: connection refused
"""

from msgspec.structs import replace

from tfcoroner.logs.errors.diagnostic import Diagnostic
from tfcoroner.logs.errors.problems import read_error
from tfcoroner.logs.facts import Problem, RunFacts, keep
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.verdict import Evidence

# Nothing shows who spoke, so no death is among them.
_CAUSES = ("environment_error", "cloud_api_error", "config_error", "state_lock", "state_not_saved")


class FragmentReader:
    """Takes the lines of one stream that nothing else has understood."""

    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        self._lines: list[Evidence] = []
        self._usage: Evidence | None = None

    def feed(self, evidence: Evidence) -> None:
        if evidence.text.startswith(("Usage: terraform ", "Usage: tofu ")):
            self._usage = evidence
        if self._facts.progress.activity is None and compiled(r"\b[Ee]rror\b.*: ").search(
            evidence.text[:300]
        ):
            keep(self._lines, evidence)

    def close(self) -> None:
        facts = self._facts
        if facts.progress.activity or facts.errors.count or facts.system.present:
            return
        # Core prints its usage for -help too, but then it does not fail.
        if self._usage and any(ending.exit_code == 1 for ending in facts.stops.endings):
            usage = Problem(cause="config_error", kind="usage", summary=self._usage.text, certain=False)
            keep(facts.errors.fragments, replace(usage, reason=usage.summary, evidence=[self._usage]))
        for evidence in self._lines:
            problem = read_error(Diagnostic(summary=evidence.text, heading=evidence), {})
            if problem.cause in _CAUSES:
                keep(facts.errors.fragments, replace(problem, certain=False))
