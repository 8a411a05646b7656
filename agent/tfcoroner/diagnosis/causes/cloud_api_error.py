"""A provider's call to its API failed.

A status or the words of a reply do not show what would mend it, so the verdict only quotes them.
"""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Failed
from tfcoroner.diagnosis.failure_cause import (
    AdviceByKind,
    FailureCause,
    after_a_failed_change,
    in_its_place,
    said_by,
)
from tfcoroner.logs.facts import Problem
from tfcoroner.phrases import sentence

_WHAT_HAPPENED: dict[str | None, str] = {
    "backend": "a call to the state's backend failed",
    "wait_timeout": "a wait timed out",
    "no_answer": "a call got no answer in time",
    "failed_state": "the call was accepted, and the object then ended in a state that was not wanted",
}
_ADVICE: AdviceByKind = {
    "duplicate": (
        "If the object that already exists is yours, adopt it with `{tf} import {address} ID`. Otherwise "
        "choose another name.",
    ),
    "wait_timeout": (
        "Look at the object itself, and at its events, to see why it was not ready. If it is only slow, "
        "raise the resource's timeout.",
    ),
    "no_answer": ("The call may have taken effect. Look at the object before you run it again.",),
    "failed_state": ("Look at the object's own events or log for the reason. The object may still exist.",),
}


class CloudApiError(FailureCause):
    name = "cloud_api_error"
    label = "API error"
    claim = "a provider's call to its API failed"
    layer = "cloud"
    advice_by_kind = _ADVICE

    def describe(self, problem: Problem, found: Detection) -> str:
        what = _WHAT_HAPPENED.get(problem.kind, "a call failed")
        return f"{sentence(in_its_place(what, problem))} {said_by(problem)}"

    def advice(self, fate: Failed, found: Detection) -> list[str]:
        problem = fate.problem
        if problem.kind == "duplicate":
            # A resource that is being changed or destroyed is in the state, so it cannot be imported.
            return super().advice(fate, found) if problem.action in ("create", None) else []
        if problem.kind == "no_answer":
            return super().advice(fate, found)
        return super().advice(fate, found) + after_a_failed_change(problem)

    def subject(self, problem: Problem) -> list[str | None]:
        return [*super().subject(problem), problem.detail]


CAUSE = CloudApiError()
