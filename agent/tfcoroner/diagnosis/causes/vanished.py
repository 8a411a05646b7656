"""A process ended abnormally or stopped answering, and nothing proves why."""

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Vanished
from tfcoroner.diagnosis.wording.advice import kernel_log_steps, victim_name
from tfcoroner.diagnosis.wording.processes import describe_end
from tfcoroner.phrases import program, sentence, version_tuple

_UNWATCHED = {
    "daemon_stopped": "was at work when the daemon stopped, and was gone when it started again",
    "machine_restarted": "was at work when last seen, and the machine has restarted since",
}


class VanishedCause(Cause[Vanished]):
    name = "vanished"
    label = "Vanished"
    claim = "this process ended abnormally"
    fate = Vanished
    opens_incidents = True

    def summary(self, fate: Vanished, found: Detection) -> str:
        name = victim_name(found)
        if fate.unwatched:
            return f"{sentence(f'{name} {_UNWATCHED[fate.unwatched]}')} Nothing shows whether it finished."
        during = f" during {fate.rpc}" if fate.rpc else ""
        return sentence(f"{name} {_how_it_ended(found)}{during}, and nothing proves why")

    def advice(self, fate: Vanished, found: Detection) -> list[str]:
        if fate.unwatched:
            return ["Read the end of the job's log. If the run finished there, nothing is wrong."]
        if found.victim and found.victim.role == "core":
            first = "Read the end of the job's standard error: a Go fatal error prints its dump there."
            return [first, *kernel_log_steps(found)]
        steps = [
            *kernel_log_steps(found),
            f"To see how the provider ended, rerun as `TF_LOG=DEBUG TF_LOG_PATH=tf.log "
            f"{program(found.tool)} ...` "
            "and add tf.log too. It may hold secrets.",
        ]
        if found.tool == "opentofu" and (version_tuple(found.version) or (1, 11)) >= (1, 11):
            steps.append(
                "From OpenTofu 1.11, a provider's panic looks just like this: its trace shows only with "
                "TF_LOG=ERROR or more."
            )
        return steps


def _how_it_ended(found: Detection) -> str:
    process, victim = found.process, found.victim
    if process and process.status is not None:
        return describe_end(process)
    if found.script_status is not None:
        return "ended in the middle of its work"
    if victim and victim.role == "core":
        return "ended without shutting its providers down"
    return f"exited with status {victim.exit_code}" if victim and victim.exit_code else "stopped answering"


CAUSE = VanishedCause()
