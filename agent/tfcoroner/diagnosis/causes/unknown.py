"""The run failed or was cut short, and nothing shows why."""

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Failed, Unclear
from tfcoroner.diagnosis.failure_cause import AdviceByKind, advice_for, in_its_place, said_by
from tfcoroner.diagnosis.wording.last_step import hang_of, last_step
from tfcoroner.diagnosis.wording.suspects import STOPPED_FROM_OUTSIDE, in_order, memory_ran_out
from tfcoroner.phrases import sentence

_ERROR_ADVICE: AdviceByKind = {
    "provisioner": ("Read the command's output, and run it by hand as the job's user.",),
    "hook": ("Read the hook's output above that line, and run its command by hand in the unit's folder.",),
    "stray": ("The error may be another program's, so read the lines around it.",),
    "core_bug": ("Core reports a fault of its own. Try the latest {product}, and else report it there.",),
}
_WHAT_FAILED: dict[str | None, str] = {
    "provisioner": "a command of the configuration failed",
    "core_bug": "core reported a bug of its own",
    "hook": "one of Terragrunt's hooks failed",
    "wrapper": "the program that runs Terraform reported an error of its own",
}
_ADD_STANDARD_ERROR = (
    "Status 1 follows an error, which goes to standard error. Add that to the log, as with 2>&1."
)
# By what the logs show: the summary, and the next step.
_WITHOUT_AN_ERROR: dict[str, tuple[str, str]] = {
    "failure": (
        "The run failed with no error that is recognised.",
        "Give the job's whole output, with standard error, and the runner's kernel log (`journalctl -k`).",
    ),
    "output_stops": (
        "The output stops short, with no error.",
        "Check that this is the whole log.",
    ),
    "system_log": (
        "The system log shows no OOM kill of Terraform, OpenTofu or a provider.",
        "Add the run's output, and check that this log is the runner's and covers the time of the run.",
    ),
    "nothing": (
        "Nothing here is recognised as Terraform's output, TF_LOG or a kernel log.",
        "Give the job's whole output, with standard error.",
    ),
}


class Unknown(Cause[Failed | Unclear]):
    name = "unknown"
    label = "Unknown"
    claim = "nothing is known"
    fate = (Failed, Unclear)
    priority = -1

    def summary(self, fate: Failed | Unclear, found: Detection) -> str:
        if isinstance(fate, Unclear):
            return " ".join([_WITHOUT_AN_ERROR[fate.seen][0], *last_step(found)])
        problem = fate.problem
        what = _WHAT_FAILED.get(problem.kind, "the run met an error of no known kind")
        alive = "Nothing died. " * (problem.speaker == "provider" and problem.kind is None)
        return f"{alive}{sentence(in_its_place(what, problem))} {said_by(problem)}"

    def advice(self, fate: Failed | Unclear, found: Detection) -> list[str]:
        if isinstance(fate, Unclear):
            if fate.lacks_its_error:
                return [_ADD_STANDARD_ERROR]
            suspects = [hang_of(found), STOPPED_FROM_OUTSIDE]
            # The system's log would have shown an OOM kill.
            suspects += [] if found.account.has_system_log else [memory_ran_out(found)]
            steps = in_order(suspects, found) if fate.seen == "output_stops" else []
            return [*steps, _WITHOUT_AN_ERROR[fate.seen][1]]
        return advice_for(fate.problem, found.tool, _ERROR_ADVICE)

    def fault(self, fate: Failed | Unclear, found: Detection) -> None:
        return None


CAUSE = Unknown()
