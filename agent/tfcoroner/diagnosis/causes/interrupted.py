"""The job was cancelled or timed out. That is an incident if it did damage, or ended a stall."""

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Interrupted
from tfcoroner.diagnosis.wording.advice import (
    AFTER_THE_DEADLINE,
    ANSWER_BEFOREHAND,
    sent_by,
    steps_to_guard,
    time_given,
)
from tfcoroner.diagnosis.wording.last_step import hang_of, last_step
from tfcoroner.diagnosis.wording.stops import STOPS
from tfcoroner.diagnosis.wording.suspects import in_order
from tfcoroner.diagnosis.wording.trackers import BugTracker
from tfcoroner.model.events import signal_name
from tfcoroner.model.incident import Incident
from tfcoroner.phrases import waiting_for_an_answer


class InterruptedCause(Cause[Interrupted]):
    name = "interrupted"
    label = "Interrupted"
    claim = "the run was told to stop"
    fate = Interrupted
    layer = "environment"
    opens_incidents = True

    def is_an_incident(self, fate: Interrupted, found: Detection) -> bool:
        left = found.aftermath
        return left.needs_mending or bool(left.tainted or (found.last_look and found.last_look.stall))

    def summary(self, fate: Interrupted, found: Detection) -> str:
        by = f" by {signal_name(found.signal.number)}{sent_by(found)}" if found.signal else ""
        first = (
            f"The run was interrupted{by}."
            if fate.reached_core
            else "The job was cancelled or timed out during the run."
        )
        if fate.cancel.began_at_deadline:
            first = "The run was interrupted at its deadline, by `tfcoroner run`."
        elif fate.reason in STOPS:
            first = STOPS[fate.reason].summary
        if fate.prompt:
            first = f"{first} {waiting_for_an_answer(fate.prompt.variable)}"
        elif _may_have_hung(fate, found):
            first = " ".join([first, *last_step(found)])
        return " ".join([first, *time_given(fate.cancel), *_damage(found)])

    def advice(self, fate: Interrupted, found: Detection) -> list[str]:
        if fate.prompt:
            return [ANSWER_BEFOREHAND]
        if fate.cancel.began_at_deadline:
            return [AFTER_THE_DEADLINE, *(steps_to_guard(found) if found.aftermath.end != "orderly" else ())]
        if fate.reason in STOPS:
            hang = [hang_of(found)] if fate.reason == "time_limit" and _may_have_hung(fate, found) else []
            return [*in_order(hang, found), STOPS[fate.reason].next_step]
        steps = [
            "Find who stopped it: a person, a newer pipeline, a job time-out, or a runner shutting down.",
            *steps_to_guard(found),
        ]
        if found.aftermath.needs_mending:
            steps.append(
                "If it was a time-out, set `tfcoroner run --deadline` to some minutes less than the job's "
                "limit. That stops it in good order."
            )
        if not found.signal:
            steps.append(
                "If nobody did, add the kernel log: systemd stops a whole unit after an OOM kill in it."
            )
        return steps

    def tracker(self, incident: Incident) -> BugTracker:
        return BugTracker(
            "Take this to whoever keeps the pipeline: the job was stopped, and nothing shows a bug."
        )


def _may_have_hung(fate: Interrupted, found: Detection) -> bool:
    """A watched run's own waits say more than its output does."""
    return found.context is None and fate.reason in (None, "cancel", "time_limit")


def _damage(found: Detection) -> list[str]:
    left = found.aftermath
    if not left.needs_mending:
        return []
    if left.running_core:
        return ["Core was still running when the job ended."]
    if left.end == "died":
        return ["Core did not get to shut down in good order."]
    return ["Some changes got no answer."] if left.changes and not left.unsaved_state else []


CAUSE = InterruptedCause()
