"""Core could not write the state."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.failure_cause import (
    AdviceByKind,
    FailureCause,
    obstacle_of,
)
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import product

_ADVICE: AdviceByKind = {
    None: (
        "Do not apply again yet. {mend}, then compare the state with what was made, and import the rest.",
    ),
    "errored_file": (
        "Do not apply again yet. Save errored.tfstate before the runner's folder is deleted.",
        "{mend}, then run `{tf} state push errored.tfstate`.",
    ),
}


class StateNotSaved(FailureCause):
    name = "state_not_saved"
    label = "State not saved"
    claim = "the state was not saved"
    layer = "environment"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        kept = " It is in errored.tfstate." if problem.kind == "errored_file" else ""
        return f"{product(found.tool)} could not save the state{obstacle_of(problem)[0]}.{kept}"


CAUSE = StateNotSaved()
