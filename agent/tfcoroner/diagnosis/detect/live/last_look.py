"""What a run was last seen doing before it died or was cancelled."""

from msgspec import Struct

from tfcoroner.model.run_record import ProcessRecord, Snapshot
from tfcoroner.model.stacks import Look, Stall
from tfcoroner.model.verdict import Frame
from tfcoroner.model.work import telling_frame

FRESH_SECONDS = 10.0
"""An older look says nothing of what the victim was doing when it died."""
THRASHING_SECONDS = 60.0
"""The same, for an OOM kill. A machine may thrash this long before it, and no look gets through meanwhile."""
SLACK_SECONDS = 1.0
"""The errors that a death causes end a stall, and polling may notice the death after them."""


class LastLook(Struct, kw_only=True):
    looks: list[Look]
    """The victim's comes first."""
    stall: Stall | None = None
    stalled_seconds: float = 0.0
    frame: Frame | None = None
    """Where the victim was, if it was seen shortly before it died."""
    age_seconds: float = 0.0


def last_look(snapshot: Snapshot, victim: ProcessRecord | None, cancelled: float | None) -> LastLook | None:
    observed = snapshot.observed
    ended = (victim.ended if victim else None) or snapshot.record.ended or snapshot.time
    looks = [one for one in observed.looks.values() if one.time <= ended]
    looks.sort(key=lambda one: (victim is None or one.pid != victim.pid, one.role == "core"))
    found = LastLook(looks=looks)
    for moment in filter(None, [cancelled, observed.cancelled, ended]):
        if stall := next((one for one in observed.stalls if _lasted_until(one, moment)), None):
            found.stall, found.stalled_seconds = stall, moment - stall.since
            break
    oldest = THRASHING_SECONDS if victim and victim.kill else FRESH_SECONDS
    if looks and victim and looks[0].pid == victim.pid and ended - looks[0].time <= oldest:
        found.age_seconds = ended - looks[0].time
        if working := next((one for one in looks[0].stacks if not one.idle), None):
            found.frame = telling_frame(working.frames, working.role)
    return found if looks or found.stall else None


def _lasted_until(stall: Stall, moment: float) -> bool:
    return stall.began <= moment and (stall.until is None or stall.until >= moment - SLACK_SECONDS)
