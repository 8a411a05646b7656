"""Core could not write the state."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.failure_cause import AdviceByKind, FailureCause, reason_of
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import product, sentence

_ADVICE: AdviceByKind = {
    None: (
        "Do not apply again yet. Mend what kept the state from being written, then compare the state with "
        "what was made, and import the rest.",
    ),
    "errored_file": (
        "Do not apply again yet. Save errored.tfstate before the runner's folder is deleted.",
        "Mend what kept the state from being written, then run `{tf} state push errored.tfstate`.",
    ),
}


class StateNotSaved(FailureCause):
    name = "state_not_saved"
    label = "State not saved"
    claim = "the state was not saved"
    layer = "environment"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        what = f"{product(found.tool)} could not save the state"
        if problem.kind == "errored_file":
            # Core says why in another error.
            return f"{what}. It is in errored.tfstate."
        return sentence(f"{what}: {reason_of(problem)}")


CAUSE = StateNotSaved()
