"""A fatal signal, with no proof of an OOM kill."""

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Killed, NotOomReason
from tfcoroner.diagnosis.wording.advice import kernel_log_steps, sent_by, time_given, victim_name
from tfcoroner.diagnosis.wording.stops import STOPS
from tfcoroner.diagnosis.wording.trackers import THE_RUNNER, Tracker
from tfcoroner.model.incident import Incident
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
        sentences = [sentence(f"{victim_name(found)} was killed by {signal}{sent_by(found)}")]
        if fate.reason:
            sentences.append(STOPS[fate.reason].summary)
        elif fate.container_stopped:
            sentences.append(
                "Its container was stopped: when the first process ends, the kernel kills the rest."
            )
        if fate.cancel:
            sentences += [*([] if fate.reason else ["The job had been cancelled."]), *time_given(fate.cancel)]
        return " ".join([*sentences, _WAS_IT_MEMORY[fate.oom_alibi]])

    def advice(self, fate: Killed, found: Detection) -> list[str]:
        if fate.reason:
            return [STOPS[fate.reason].next_step]
        if fate.container_stopped:
            return [
                "Find out who stopped the container: a job time-out, a cancel, or the deletion of its pod."
            ]
        sent = found.signal
        who = f"Find out why {sent.sender_comm} sent the signal" if sent else "Look for who sent the signal"
        first = f"{who}: a job time-out, a runner shutting down, or a script's `kill`."
        return [first, *([] if fate.oom_alibi else kernel_log_steps(found))]

    def fault(self, fate: Killed, found: Detection) -> list[str | None]:
        return [found.victim.signal if found.victim else None]

    def tracker(self, incident: Incident) -> Tracker:
        return Tracker(f"{THE_RUNNER}: a signal ended the process, and nothing shows a bug in it.")


CAUSE = KilledCause()
