"""A process ended abnormally or stopped answering, and nothing proves why."""

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Vanished
from tfcoroner.diagnosis.detect.live.process_death import GO_DIED
from tfcoroner.diagnosis.wording.advice import victim_name
from tfcoroner.diagnosis.wording.processes import describe_end
from tfcoroner.diagnosis.wording.suspects import STOPPED_FROM_OUTSIDE, Suspect, in_order, memory_ran_out
from tfcoroner.logs.go.traces import is_stack_line
from tfcoroner.model.verdict import Victim
from tfcoroner.phrases import sentence, version_tuple

_UNWATCHED = {
    "daemon_stopped": "was at work when the daemon stopped, and was gone when it started again",
    "machine_restarted": "was at work when last seen, and the machine has restarted since",
}
_RERUN = "rerun as `TF_LOG=DEBUG TF_LOG_PATH=tf.log {tf} ...` and add tf.log too. It may hold secrets."
_PIN = "Pin the provider to the last version that worked, or upgrade it."
_WHOLE_LOG = "give `tfcoroner diagnose` the whole of that log, which has the start of the trace."
_HIDDEN_PANIC = (
    "it panicked. From OpenTofu 1.11, a provider's panic looks just like this: its trace shows only with "
    "TF_LOG=ERROR or more."
)
_CORE_CRASHED = Suspect(
    "it crashed, and its trace was not seen.",
    "Try the latest version.",
    "read the end of the job's standard error, where a Go fatal error prints its dump.",
)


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
        return in_order(_suspects(found), found)


def _suspects(found: Detection) -> list[Suspect]:
    victim = found.victim or Victim()
    # A process that the OOM killer ends has no exit status, and the kernel's log would name it.
    may_be_oom = victim.exit_code is None and found.lacks("kernel_log_not_given", "kernel_log_not_read")
    memory = [memory_ran_out(found)] if may_be_oom else []
    if victim.role == "core":
        return [*memory, STOPPED_FROM_OUTSIDE, _CORE_CRASHED] if victim.exit_code is None else [_CORE_CRASHED]
    has_its_log = victim.provider in found.last_words
    check = "read its last lines in TF_LOG." if has_its_log else _RERUN
    if any(is_stack_line(lines[0].text) for lines in found.last_words.values()):
        return [Suspect("it crashed, since its last line is part of a Go stack.", _PIN, _WHOLE_LOG), *memory]
    if victim.exit_code not in (None, GO_DIED):
        return [Suspect("the provider met an error that it could not go on from, and exited.", _PIN, check)]
    version = version_tuple(found.version)
    if found.tool == "opentofu" and (version or (1, 11)) >= (1, 11) and not has_its_log:
        panic = Suspect(_HIDDEN_PANIC, _PIN, check)
        return [panic, *memory] if version else [*memory, panic]
    return [*memory, Suspect("it crashed, and its trace was lost.", _PIN, check)]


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
