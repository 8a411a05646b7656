"""The kernel, earlyoom or systemd-oomd killed the process for want of memory."""

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import OomKilled
from tfcoroner.diagnosis.wording.advice import (
    alias_sentences,
    memory_tracker,
    steps_to_use_less_memory,
    victim_name,
)
from tfcoroner.diagnosis.wording.past_runs import limit_step, usual_memory_sentences
from tfcoroner.diagnosis.wording.trackers import Tracker
from tfcoroner.model.incident import Incident
from tfcoroner.model.verdict import OomKill
from tfcoroner.phrases import argument, size

_AMONG = {"cgroup": "in its cgroup", "machine": "there", "run": "of the run"}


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
        return [*steps, limit_step(found) or _more_memory(fate.kill), *steps_to_use_less_memory(found)]

    def fault(self, fate: OomKilled, found: Detection) -> list[str | None]:
        return [fate.kill.killer if fate.kill else "kernel"]

    def tracker(self, incident: Incident) -> Tracker:
        return memory_tracker(incident)


def _who_killed(fate: OomKilled, name: str) -> str:
    kill = fate.kill
    if kill is None:
        return f"An OOM kill in the job's unit or container ended {name}."
    if fate.is_candidate:
        return f"Memory ran out, and the kernel chose {name}: it killed that process or one of its children."
    resident = fate.resident_bytes or kill.anon_rss_bytes
    killed = f"killed {name} at {size(resident)}" if resident else f"killed {name}"
    if kill.killer == "systemd-oomd":
        return f"systemd-oomd {killed}, with its whole unit: the unit was short of memory."
    if kill.killer == "earlyoom":
        return f"earlyoom {killed}: the machine was nearly out of memory."
    return f"The kernel {killed}: {_what_ran_out(kill)}."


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
