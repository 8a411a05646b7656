"""Counts the one-line errors of a flood that only repeat an earlier one, with other names and numbers."""

from collections import Counter

from msgspec.structs import replace

from tfcoroner.logs.errors.diagnostic import Diagnostic
from tfcoroner.logs.errors.distinct import count_error
from tfcoroner.logs.errors.problems import MAX_OF_A_CAUSE, MAX_READ_IN_FULL
from tfcoroner.logs.facts import Problem, RunFacts, track
from tfcoroner.logs.syntax.patterns import compiled

# A word that has a digit, or that stands alone in quotes or brackets.
_NAME = r'(?<![\w-])[a-zA-Z_-]*+\d[\w-]*+|"[^\s"]*+"|\([^\s()]*+\)'


class RepeatedErrors:
    """Knows the wordings of one run's errors, once the run has no room left for their causes."""

    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        self.by_wording: dict[tuple[str, bool], Problem] = {}

    def learn(self, error: Diagnostic) -> None:
        """Takes an error that was just recorded."""
        errors, problem = self._facts.errors, error.problem
        if errors.count <= MAX_READ_IN_FULL or problem is None or problem.address:
            return
        is_one_line = error.is_bare and not (error.body or error.is_quoted or error.read_as)
        if is_one_line and errors.kept_by_cause[problem.cause] >= MAX_OF_A_CAUSE:
            track(self.by_wording, self._wording(error.summary), problem)

    def find(self, summary: str) -> Problem | None:
        """Returns the earlier error that this one repeats."""
        return self.by_wording.get(self._wording(summary))

    def count(self, repeats: list[tuple[str, Problem]]) -> None:
        """Takes each error's words, with the earlier error that it repeats."""
        errors, earlier = self._facts.errors, dict(repeats)
        for summary, times in Counter(summary for summary, _ in repeats).items():
            errors.count += times
            errors.collateral_count += times * (earlier[summary].cause == "vanished")
            count_error(errors.distinct, replace(earlier[summary], reason=" ".join(summary.split())), times)

    def _wording(self, summary: str) -> tuple[str, bool]:
        """The same words may mean more while a resource is being changed."""
        return compiled(_NAME).sub("0", summary), bool(self._facts.progress.in_flight)
