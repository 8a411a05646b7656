"""A run's records in the bucket stopped before its end. Only a reader of the bucket finds this."""

from tfcoroner.diagnosis.cause import Cause
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import WentSilent
from tfcoroner.diagnosis.wording.trackers import THE_RUNNER, BugTracker
from tfcoroner.model.incident import Incident
from tfcoroner.model.live_record import LiveRecord
from tfcoroner.phrases import size


class RunnerLostCause(Cause[WentSilent]):
    name = "runner_lost"
    label = "Runner lost"
    claim = "the runner went away during the run"
    fate = WentSilent
    layer = "environment"
    opens_incidents = True

    def summary(self, fate: WentSilent, found: Detection) -> str:
        record = fate.record
        during = f"during `{record.run.command}`" if record.run.command else "during the run"
        first = (
            "The runner went silent just after core ended, and before its verdict was sent."
            if record.core_ended
            else f"The runner went silent {during}."
        )
        return f"{first} It was last heard from at {fate.heard}.{_memory(record)}"

    def advice(self, fate: WentSilent, found: Detection) -> list[str]:
        return [
            "Find what became of the runner. A spot instance may have been taken back, a pod evicted, or a"
            " machine or container killed as a whole.",
            "If the job went on, the runner only lost the bucket. This incident goes away once the run's next"
            " record or its end arrives.",
        ]

    def tracker(self, incident: Incident) -> BugTracker:
        return BugTracker(f"{THE_RUNNER}: it went silent, and nothing shows a bug.")


def _memory(record: LiveRecord) -> str:
    if not record.resident_bytes:
        return ""
    limit, whose = (
        record.memory.limit_bytes,
        "the job's" if record.memory.limit_scope == "cgroup" else "the machine's",
    )
    share = f", of {whose} {size(limit)}" if limit else ""
    return f" The run then held {size(record.resident_bytes)} of memory{share}."


CAUSE = RunnerLostCause()
