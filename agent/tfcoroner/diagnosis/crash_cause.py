"""What the causes share in which the Go runtime ended the process."""

import re

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Crashed
from tfcoroner.diagnosis.signature import without_values
from tfcoroner.diagnosis.wording.advice import victim_name
from tfcoroner.diagnosis.wording.trackers import Tracker, owner_of
from tfcoroner.logs.syntax.markers import has_words_left_out
from tfcoroner.model.incident import Incident
from tfcoroner.model.verdict import Layer, Panic, Victim
from tfcoroner.phrases import argument, program, sentence, version_tuple

# A module's major version, vendoring and a closure's number all change between releases.
_UNSTABLE = re.compile(r"\.(?:func|gowrap|deferwrap)\d+(?:\.\d+)*|\[\.\.\.\]|-fm$")
_KINDS = {
    "nil_pointer": "a nil pointer",
    "index": "an index out of range",
    "type_assertion": "a failed type assertion",
    "nil_map": "a write to a nil map",
}
# These come before any resource is worked on.
_SETUP_CALLS = (
    "Configure",
    "GetProviderSchema",
    "GetSchema",
    "ValidateProviderConfig",
    "PrepareProviderConfig",
)


class CrashCause(Cause[Crashed]):
    fate = Crashed
    opens_incidents = True
    verb: str

    def fits(self, fate: Crashed, found: Detection) -> bool:
        return fate.how == self.name

    def layer_of(self, found: Detection) -> Layer | None:
        return self.layer or (found.victim.role if found.victim else None)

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
        if fate.panic and fate.panic.kind == "thread_limit":
            return [
                "Raise the job's limit on processes and threads: `ulimit -u`, TasksMax= or the pod's "
                "pids limit."
            ]
        victim = found.victim or Victim(role="core")
        if victim.role is None:
            return [
                "Old versions print this banner for a provider's panic too. To tell whose it was, give "
                "`tfcoroner diagnose` the trace: all of standard error, or the crash log, which may hold "
                "secrets."
            ]
        return (
            _for_a_provider(victim, fate.panic, found)
            if victim.role == "provider"
            else _for_core(victim, found)
        )

    def fault(self, fate: Crashed, found: Detection) -> list[str | None]:
        if (panic := fate.panic) is None:
            return []
        # Where a process happened to be when it met a limit or a signal says nothing about the fault.
        if panic.kind in ("thread_limit", "signal", "deadlock") or panic.frame is None:
            return [panic.kind or without_values(panic.message)]
        return [panic.kind, _UNSTABLE.sub("", panic.frame.function.rpartition("/")[2])]

    def tracker(self, incident: Incident) -> Tracker:
        if owner := owner_of(incident.victim, incident.run.tool):
            return owner.after("Report this to")
        return Tracker("The trace's first frames show whose code failed. Report it to that project.")


def _for_a_provider(victim: Victim, panic: Panic | None, found: Detection) -> list[str]:
    name = f"provider {victim.provider}" if victim.provider else "the provider"
    pin = (
        f"Pin {name} to the last version that worked, or to a newer one with the fix, "
        f"then run `{program(found.tool)} init -upgrade`."
    )
    return [*_way_round(panic, found), pin, *_report(victim, found, "Report the trace to")]


def _way_round(panic: Panic | None, found: Detection) -> list[str]:
    if panic and panic.kind == "concurrent_map":
        return ["Rerun with -parallelism=1: this is a race between two calls."]
    calls = found.in_flight
    if calls and all((call.rpc or "").startswith(_SETUP_CALLS) for call in calls):
        return ["It died before it worked on any resource. Check the arguments of its provider block."]
    addresses = [
        call.address for call in calls if call.address and (not panic or call.type == panic.resource_type)
    ]
    resource = addresses[0] if len(addresses) == 1 else None
    how = "name the others with -target."
    if found.tool == "opentofu":
        how = f"`-exclude={argument(resource, 'ADDRESS')}` does so from OpenTofu 1.9."
    return [f"Leave {resource or 'the resource that it was working on'} out for now: {how}"]


def _for_core(victim: Victim, found: Detection) -> list[str]:
    addresses = [call.address for call in found.in_flight if call.address]
    target = argument(addresses[0] if len(addresses) == 1 else None, "ADDRESS")
    advice = [
        f"Narrow it down with `{program(found.tool)} plan -target={target}`, or by removing blocks "
        f"if it dies "
        "before the plan.",
        *_report(
            victim,
            found,
            "Check the changelog of later versions for a fix, and otherwise report the trace to",
        ),
    ]
    if found.tool != "opentofu" and (version_tuple(found.version) or (1, 1)) < (1, 1):
        advice.append(
            "This version also wrote crash.log (or crash.NUMBER.log) in the working folder. "
            "It may hold secrets."
        )
    return advice


def _report(victim: Victim, found: Detection, words: str) -> list[str]:
    owner = owner_of(victim, found.tool)
    return [str(owner.after(words))] if owner else []
