"""What the causes share in which the Go runtime ended the process."""

import re

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Crashed
from tfcoroner.diagnosis.signature import without_values
from tfcoroner.diagnosis.wording.advice import victim_name
from tfcoroner.diagnosis.wording.trackers import THE_RUNNER, BugTracker, owner_of
from tfcoroner.diagnosis.wording.workarounds import way_round
from tfcoroner.logs.syntax.markers import has_words_left_out
from tfcoroner.model.incident import Incident
from tfcoroner.model.verdict import Layer, Panic, Victim
from tfcoroner.phrases import program, sentence, version_tuple

# A module's major version, vendoring and a closure's number all change between releases.
_UNSTABLE = re.compile(r"\.(?:func|gowrap|deferwrap)\d+(?:\.\d+)*|\[\.\.\.\]|-fm$")
_KINDS = {
    "nil_pointer": "a nil pointer",
    "index": "an index out of range",
    "type_assertion": "a failed type assertion",
    "nil_map": "a write to a nil map",
}
_THREAD_LIMIT = (
    "Raise the job's limit on processes and threads: `ulimit -u`, TasksMax= or the pod's pids limit."
)
_CRASH_LOG = (
    "This version also wrote crash.log (or crash.NUMBER.log) in the working folder. It may hold secrets."
)
_DUMP_ON_REQUEST = (
    "This is no bug in Go or in the program: SIGQUIT asks a Go program to print its stacks and exit. Find "
    "who sent it, such as a time limit that met a hang. The stacks show what it was waiting for."
)


class CrashCause(Cause[Crashed]):
    fate = Crashed
    opens_incidents = True
    verb: str

    def fits(self, fate: Crashed, found: Detection) -> bool:
        return fate.how == self.name

    def layer_of(self, found: Detection) -> Layer | None:
        if isinstance(found.fate, Crashed) and _is_from_outside(found.fate.panic):
            return "environment"
        role = found.victim.role if found.victim else None
        return self.layer or ("environment" if role == "wrapper" else role)

    def summary(self, fate: Crashed, found: Detection) -> str:
        subject, panic = f"{victim_name(found)} {self.verb}", fate.panic
        if panic is None:
            how = ": it exited with status 11" if found.process else ", and the trace is not in these logs"
            return sentence(subject + how)
        on = f" on {_KINDS[panic.kind]}" if panic.kind in _KINDS else ""
        where = f" in {panic.frame.function.rpartition('/')[2]}" if panic.frame else ""
        during = f", while working on {panic.resource_type}" if panic.resource_type else ""
        text = sentence(f"{subject}{on}{where}{during}{self.message(panic)}")
        return f"{text} The trace is cut short." if panic.cut_short else text

    def message(self, panic: Panic) -> str:
        rest = ". The job's own log has the rest of the message" if has_words_left_out(panic.message) else ""
        return f": {panic.message}{rest}"

    def advice(self, fate: Crashed, found: Detection) -> list[str]:
        if fate.panic and _is_from_outside(fate.panic):
            return [_THREAD_LIMIT if fate.panic.kind == "thread_limit" else _DUMP_ON_REQUEST]
        victim = found.victim or Victim(role="core")
        if victim.role is None:
            return [
                "Old versions print this banner for a provider's panic too. To tell whose it was, give "
                "`tfcoroner diagnose` the trace: all of standard error, or the crash log, which may hold "
                "secrets."
            ]
        steps = way_round(fate, found)
        if victim.role == "provider":
            name = f"provider {victim.provider}" if victim.provider else "the provider"
            steps.append(
                f"Pin {name} to the last version that worked, or to a newer one with the fix, "
                f"then run `{program(found.tool)} init -upgrade`."
            )
            return [*steps, *_report(victim, found, "Report the trace to")]
        words = "Check the changelog of later versions for a fix, and otherwise report the trace to"
        steps += _report(victim, found, words)
        is_old = found.tool != "opentofu" and (version_tuple(found.version) or (1, 1)) < (1, 1)
        return [*steps, _CRASH_LOG] if is_old and victim.role == "core" else steps

    def fault(self, fate: Crashed, found: Detection) -> list[str | None]:
        if (panic := fate.panic) is None:
            return []
        # Where a process happened to be when it met a limit or a signal says nothing about the fault.
        if panic.kind in ("thread_limit", "signal", "deadlock") or panic.frame is None:
            return [panic.kind or without_values(panic.message)]
        return [panic.kind, _UNSTABLE.sub("", panic.frame.function.rpartition("/")[2])]

    def tracker(self, incident: Incident) -> BugTracker:
        if _is_from_outside(incident.panic):
            return BugTracker(
                f"{THE_RUNNER}: a limit or a signal ended the process, and nothing shows a bug in it."
            )
        if owner := owner_of(incident.victim, incident.run.tool):
            return owner.after("Report this to")
        return BugTracker("The trace's first frames show whose code failed. Report it to that project.")


def _is_from_outside(panic: Panic | None) -> bool:
    """Whether a limit or a request for a dump ended the process, so that its own code is not at fault."""
    return panic is not None and (panic.kind == "thread_limit" or panic.message.startswith("SIGQUIT"))


def _report(victim: Victim, found: Detection, words: str) -> list[str]:
    owner = owner_of(victim, found.tool)
    return [str(owner.after(words))] if owner else []
