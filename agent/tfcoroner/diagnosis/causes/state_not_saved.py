"""Core could not write the state."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.failure_cause import AdviceByKind, FailureCause, reason_of
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import product, sentence

_ADVICE: AdviceByKind = {
    None: ("Mend what kept the state from being written. Do not apply again before the recovery is done.",),
    "errored_file": (
        "Mend what kept the state from being written, then run `{tf} state push errored.tfstate`.",
        "Have the job keep errored.tfstate as a secret artifact, so that it outlives the runner.",
    ),
}


class StateNotSaved(FailureCause):
    name = "state_not_saved"
    label = "State not saved"
    claim = "the state was not saved"
    layer = "environment"
    opens_incidents = True
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        what = f"{product(found.tool)} could not save the state"
        if problem.kind == "errored_file":
            # Core says why in another error.
            return f"{what}. It is in errored.tfstate."
        if problem.kind == "printed":
            return f"{what}, or write it to a file. The only copy is printed in the job's log."
        return sentence(f"{what}: {reason_of(problem)}")


CAUSE = StateNotSaved()
