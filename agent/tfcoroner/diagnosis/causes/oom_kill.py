"""The kernel, earlyoom, systemd-oomd or the memory guard ended the process for want of memory."""

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import GuardedStop, OomKilled
from tfcoroner.diagnosis.wording.advice import (
    alias_sentences,
    memory_tracker,
    steps_to_use_less_memory,
    victim_name,
)
from tfcoroner.diagnosis.wording.past_runs import limit_step, usual_memory_sentences
from tfcoroner.diagnosis.wording.trackers import BugTracker
from tfcoroner.model.incident import Incident
from tfcoroner.model.run_record import CHANGING_COMMANDS
from tfcoroner.model.verdict import OomKill
from tfcoroner.phrases import argument, size

_AMONG = {"cgroup": "in its cgroup", "machine": "there", "run": "of the run"}
_SUGGEST_THE_GUARD = "Run it under `tfcoroner run --guard`, which has core save its state before such a kill."


class OomKillCause(Cause[OomKilled]):
    name = "oom_kill"
    label = "OOM kill"
    claim = "this process was killed for want of memory"
    fate = OomKilled
    layer = "environment"
    opens_incidents = True

    def summary(self, fate: OomKilled, found: Detection) -> str:
        return " ".join(
            [
                _who_killed(fate, victim_name(found)),
                *_hog_sentences(found),
                *_save_sentences(fate),
                *alias_sentences(found),
                *usual_memory_sentences(found),
            ]
        )

    def advice(self, fate: OomKilled, found: Detection) -> list[str]:
        steps = []
        if fate.stopped_unit:
            steps.append(
                "systemd stopped the whole unit after this one kill. Set OOMPolicy=continue in it, with "
                f"`systemctl edit {argument(fate.stopped_unit, 'UNIT')}`, so that the runner and its other "
                "jobs survive."
            )
        if (hog := found.memory and found.memory.hog) and not hog.is_victim:
            steps.append(f"Look first at {hog.name}, which used the most memory.")
        steps.append(limit_step(found) or _more_memory(fate.kill))
        if _guard_would_have_helped(fate, found):
            steps.append(_SUGGEST_THE_GUARD)
        return [*steps, *steps_to_use_less_memory(found)]

    def fault(self, fate: OomKilled, found: Detection) -> list[str | None]:
        return [fate.kill.killer if fate.kill else "kernel"]

    def tracker(self, incident: Incident) -> BugTracker:
        return memory_tracker(incident)


def _who_killed(fate: OomKilled, name: str) -> str:
    kill = fate.kill
    if kill is None:
        return f"An OOM kill in the job's unit or container ended {name}."
    if fate.is_candidate:
        return f"Memory ran out, and the kernel chose {name}: it killed that process or one of its children."
    resident = fate.resident_bytes or kill.anon_rss_bytes
    if kill.killer == "tfcoroner" and fate.guarded_stop:
        return _how_the_guard_stopped_it(fate.guarded_stop, kill, name)
    killed = f"killed {name} at {size(resident)}" if resident else f"killed {name}"
    if kill.killer == "systemd-oomd":
        return f"systemd-oomd {killed}, with its whole unit: the unit was short of memory."
    if kill.killer == "earlyoom":
        return f"earlyoom {killed}: the machine was nearly out of memory."
    return f"The kernel {killed}: {_what_ran_out(kill)}."


def _how_the_guard_stopped_it(stop: GuardedStop, kill: OomKill, name: str) -> str:
    limit = size(kill.limit_bytes or 0)
    whole = f"its cgroup's {limit} limit" if kill.scope == "cgroup" else f"the machine's {limit}"
    used = f"{size(stop.used_bytes)} of {whole}"
    text = f"The memory guard stopped the run just before an OOM kill, with {used} in use."
    held = size(kill.anon_rss_bytes) if kill.anon_rss_bytes else None
    if stop.killed_the_victim:
        return f"{text} It killed {name} at {held}." if held else f"{text} It killed {name}."
    return f"{text} By then {name} had grown to {held}." if held else text


def _save_sentences(fate: OomKilled) -> list[str]:
    stop = fate.guarded_stop
    if stop is None or stop.save is None:
        return []
    if stop.save == "cut_off":
        return ["Core was told to save its state, but was killed before it could confirm the save."]
    if not stop.saved_changes:
        return ["Core ended in good order, so the state has every change that finished."]
    changes = "1 finished change" if stop.saved_changes == 1 else f"{stop.saved_changes} finished changes"
    return [f"Core saved its state, with {changes}."]


def _guard_would_have_helped(fate: OomKilled, found: Detection) -> bool:
    """Core saves by itself when only a provider dies, and the other killers act before the guard does."""
    context = found.context
    if context and (context.has_memory_guard or context.run.command not in CHANGING_COMMANDS | {"plan"}):
        return False
    ended_core = fate.ended_core or (found.victim is not None and found.victim.role == "core")
    return ended_core and (fate.kill is None or fate.kill.killer == "kernel")


def _what_ran_out(kill: OomKill) -> str:
    limit = size(kill.limit_bytes) if kill.limit_bytes else None
    if kill.scope == "cgroup":
        return f"its cgroup reached its {limit or 'memory'} limit"
    if kill.scope == "global":
        return f"the machine ran out of its {limit} of memory" if limit else "the machine ran out of memory"
    return "memory ran out"


def _hog_sentences(found: Detection) -> list[str]:
    if found.memory is None or (hog := found.memory.hog) is None:
        return []
    if hog.is_victim:
        return [f"It was the largest process {_AMONG[found.memory.hog_among]}."]
    return [f"It was a bystander: the hog was {hog.name} (pid {hog.pid}), at {size(hog.rss_bytes)}."]


def _more_memory(kill: OomKill | None) -> str:
    if kill and kill.killer == "systemd-oomd":
        return "Give the unit more memory, or raise its ManagedOOMMemoryPressureLimit=."
    if kill and kill.scope == "cgroup":
        return "Raise the job's memory limit: the container's, the pod's, or the unit's MemoryMax=."
    if kill and kill.scope == "global":
        return "Use a runner with more memory, or run fewer jobs on it at once."
    return "Give the job more memory."


CAUSE = OomKillCause()
