"""The state's lock could not be taken or released."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.failure_cause import AdviceByKind, FailureCause, reason_of
from tfcoroner.logs.facts import Lock, Problem
from tfcoroner.phrases import product, sentence

_ADVICE: AdviceByKind = {
    None: ("Mend what the error names, and run it again. Nothing shows that another run holds the lock.",),
    "held": (
        "If that run is still going, wait, or pass -lock-timeout=10m.",
        "Only if it is dead, run `{tf} force-unlock {lock}`.",
    ),
    "held_locally": (
        "A live process on this machine has the local state open. Wait for it, or end it. Its lock ends with "
        "it, and cannot be forced.",
    ),
    "held_in_cloud": (
        "The workspace's page shows who holds the lock. If that run is still going, wait.",
        "Only if it is dead, run `{tf} force-unlock {lock}`.",
    ),
    "held_in_pg": (
        "The holder is still connected to the database. Wait, or end that connection. The lock ends with it, "
        "and cannot be forced.",
    ),
    "not_released": ("Once no run is going, run `{tf} force-unlock {lock}`.",),
}


class StateLock(FailureCause):
    name = "state_lock"
    label = "State lock"
    claim = "the state's lock is at fault"
    layer = "environment"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        if problem.kind in ("held_in_cloud", "held_in_pg"):
            # Their Lock Info describes the run that asked, and not the holder.
            return "The state is locked by another run."
        if problem.kind in ("held", "held_locally"):
            lock = problem.lock or Lock()
            known = (("by", lock.holder), ("since", lock.since))
            holder = " ".join(f"{word} {value}" for word, value in known if value)
            return f"The state is locked {holder or 'by another run'}."
        what = "release the state lock" if problem.kind == "not_released" else "lock the state"
        return sentence(f"{product(found.tool)} could not {what}: {reason_of(problem)}")


CAUSE = StateLock()
