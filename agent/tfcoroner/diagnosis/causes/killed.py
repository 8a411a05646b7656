"""A fatal signal, with no proof of an OOM kill."""

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Killed, NotOomReason
from tfcoroner.diagnosis.wording.advice import (
    AFTER_THE_DEADLINE,
    sent_by,
    steps_to_guard,
    time_given,
    victim_name,
)
from tfcoroner.diagnosis.wording.stops import STOPS
from tfcoroner.diagnosis.wording.suspects import (
    OWN_SIGNALS,
    SENT_BY_A_PROGRAM,
    STOPPED_FROM_OUTSIDE,
    in_order,
    memory_ran_out,
)
from tfcoroner.diagnosis.wording.trackers import THE_RUNNER, BugTracker
from tfcoroner.model.incident import Incident
from tfcoroner.model.verdict import Victim
from tfcoroner.phrases import sentence

_WAS_IT_MEMORY: dict[NotOomReason | None, str] = {
    "other_signal": "The kernel's OOM killer is ruled out: it sends only SIGKILL.",
    "other_sender": "An OOM kill is ruled out.",
    "kernel_log_read": "A kernel OOM kill is ruled out: the kernel's log was read throughout, and has "
    "none for it.",
    "counter_unchanged": "A kernel OOM kill is ruled out: its cgroup's oom_kill counter did not rise.",
    "not_in_saved_log": "The system log shows no OOM kill of it, which rules one out if the log "
    "covers that time.",
    None: "An OOM kill is neither proven nor ruled out.",
}


class KilledCause(Cause[Killed]):
    name = "killed"
    label = "Killed"
    claim = "a signal ended this process"
    fate = Killed
    layer = "environment"
    opens_incidents = True

    def summary(self, fate: Killed, found: Detection) -> str:
        signal = (found.victim and found.victim.signal) or "a signal"
        if signal in OWN_SIGNALS and not found.signal:
            return sentence(f"{victim_name(found)} died of {signal}") + " That is no OOM kill."
        sentences = [sentence(f"{victim_name(found)} was killed by {signal}{sent_by(found)}")]
        if fate.reason:
            sentences.append(STOPS[fate.reason].summary)
        elif fate.container_stopped:
            sentences.append(
                "Its container was stopped: when the first process ends, the kernel kills the rest."
            )
        if fate.cancel:
            if fate.cancel.began_at_deadline:
                sentences.append("It had been interrupted at its deadline.")
            elif not fate.reason:
                sentences.append("The job had been cancelled.")
            sentences += time_given(fate.cancel)
        return " ".join([*sentences, _WAS_IT_MEMORY[fate.oom_alibi]])

    def advice(self, fate: Killed, found: Detection) -> list[str]:
        if fate.cancel and fate.cancel.began_at_deadline:
            return [*self._whom_to_suspect(fate, found), AFTER_THE_DEADLINE]
        # Only a signal before the kill gives the guard the time to act.
        return [*self._whom_to_suspect(fate, found), *(steps_to_guard(found) if fate.cancel else ())]

    def _whom_to_suspect(self, fate: Killed, found: Detection) -> list[str]:
        if fate.reason:
            return [STOPS[fate.reason].next_step]
        if fate.container_stopped:
            return [
                "Find out who stopped the container: a job time-out, a cancel, or the deletion of its pod."
            ]
        if sent := found.signal:
            return [
                f"Find out why {sent.sender_comm} sent the signal: a job time-out, a runner shutting down, "
                "or a script's `kill`."
            ]
        victim = found.victim or Victim()
        if own := OWN_SIGNALS.get(victim.signal):
            return in_order(own, found)
        # Whatever stops a whole job does not pick out one process.
        was_picked_out = victim.role == "provider" or (found.job_succeeded and not fate.cancel)
        suspects = [SENT_BY_A_PROGRAM] if was_picked_out else [STOPPED_FROM_OUTSIDE, SENT_BY_A_PROGRAM]
        if fate.oom_alibi is None:
            suspects.insert(1 if fate.cancel else 0, memory_ran_out(found))
        return in_order(suspects, found)

    def fault(self, fate: Killed, found: Detection) -> list[str | None]:
        return [found.victim.signal if found.victim else None]

    def tracker(self, incident: Incident) -> BugTracker:
        return BugTracker(f"{THE_RUNNER}: a signal ended the process, and nothing shows a bug in it.")


CAUSE = KilledCause()
