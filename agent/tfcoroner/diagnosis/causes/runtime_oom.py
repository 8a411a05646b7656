"""The Go runtime asked for memory, and was refused."""

from tfcoroner.diagnosis.crash_cause import CrashCause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Crashed
from tfcoroner.diagnosis.wording.advice import alias_sentences, memory_tracker, steps_to_use_less_memory
from tfcoroner.diagnosis.wording.past_runs import usual_memory_sentences
from tfcoroner.diagnosis.wording.trackers import BugTracker
from tfcoroner.model.incident import Incident
from tfcoroner.model.run_record import ProcessLimit
from tfcoroner.model.verdict import Panic
from tfcoroner.phrases import size

# What each limit is on, and the ways to set it.
_LIMITS = {
    "address_space": ("address space", "`ulimit -v`, `prlimit --as` or the unit's LimitAS="),
    "data": ("data", "`ulimit -d`, `prlimit --data` or the unit's LimitDATA="),
}


class RuntimeOom(CrashCause):
    name = "runtime_oom"
    label = "Go out of memory"
    claim = "this process was refused memory"
    layer = "environment"
    verb = "ran out of memory"

    def summary(self, fate: Crashed, found: Detection) -> str:
        sentences = [super().summary(fate, found)]
        if fate.refused_bytes:
            in_use = f", with {size(fate.in_use_bytes)} in use" if fate.in_use_bytes else ""
            sentences.append(f"It asked for {size(fate.refused_bytes)}{in_use}.")
        if fate.is_32_bit:
            sentences.append("It is a 32-bit build, which can address at most 4 GiB.")
        if limit := _process_limit(found):
            sentences.append(
                f"Each process's {_LIMITS[limit.kind][0]} is limited to {size(limit.size_bytes)}."
            )
        else:
            sentences += alias_sentences(found)
        return " ".join(sentences + usual_memory_sentences(found))

    def message(self, panic: Panic) -> str:
        """The runtime's own words would only repeat the verb."""
        return ""

    def advice(self, fate: Crashed, found: Detection) -> list[str]:
        limit = _process_limit(found)
        if fate.is_32_bit:
            first = (
                "Use the 64-bit builds of core and its providers. More memory on the runner will not help."
            )
        elif limit:
            first = f"Raise or remove that limit. It is set by {_LIMITS[limit.kind][1]}."
        else:
            first = (
                "Give the job more memory, and check `ulimit -v`, `ulimit -d` and vm.overcommit_memory: "
                "an allocation was refused."
            )
        return [first, *steps_to_use_less_memory(found, limit_is_shared=not (limit or fate.is_32_bit))]

    def fault(self, fate: Crashed, found: Detection) -> list[str | None]:
        return []

    def tracker(self, incident: Incident) -> BugTracker:
        return memory_tracker(incident)


def _process_limit(found: Detection) -> ProcessLimit | None:
    return found.memory.process_limit if found.memory else None


CAUSE = RuntimeOom()
