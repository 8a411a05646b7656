"""An incident's recovery as it is stored, and the words that every outlet uses for it."""

from collections.abc import Sequence

import msgspec

from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.recovery import RECOVERY_JSON, FullRecovery, Recovery, Step
from tfcoroner.model.verdict import Hazard, Verdict

LIST_LOST = "The stored list of changes is damaged or missing."
IDS_LEFT_OUT = (
    "Some IDs may be secrets, so the incident does not keep them. To take them from the job's own log, add"
    " `--log JOB_LOG` to each `tfcoroner recover` command."
)
NEVER_LISTED = "The release that stored this incident kept no list of changes."

_TOLD_BY_THE_STEPS = ("unrecorded_resource", "state_behind", "state_lock", "orphan_process")
_RETRY = {
    "safe": "Nothing is left to mend, so it is safe to run it again.",
    "unsafe": "Do not run it again yet.",
    "unknown": "Whether it is safe to run it again is not known.",
}
_FROM_THE_LOG = Step(
    text="Have the steps worked out from the job's log.", command="tfcoroner recover --log JOB_LOG"
)


def stored_recovery(incident: Incident, attachments: Sequence[Attachment]) -> FullRecovery:
    if incident.recovery is None:
        return FullRecovery(retry="unknown", steps=[_FROM_THE_LOG], gaps=[NEVER_LISTED])
    content = next((file.content for file in attachments if file.path == RECOVERY_JSON), b"")
    try:
        recovery = msgspec.json.decode(content, type=FullRecovery)
    except BAD_JSON:
        recovery = incident.recovery.with_changes([])
        if recovery.counts.total:
            recovery.gaps, recovery.steps = [*recovery.gaps, LIST_LOST], [_FROM_THE_LOG]
    # The incident's own copy has been migrated, if an older release stored it.
    recovery.retry, recovery.place = incident.recovery.retry, incident.recovery.place
    return recovery


def overview(recovery: Recovery) -> str:
    counts = recovery.counts
    kinds = [(counts.finished, "finished"), (counts.unfinished, "unfinished")]
    lacking = " and ".join(f"{count:,} {kind}" for count, kind in kinds if count)
    noun = "change" if counts.total == 1 else "changes"
    sentences = [_RETRY[recovery.retry]]
    if lacking and recovery.retry == "safe":
        return f"{sentences[0]} The next plan picks up {lacking} {noun}."
    sentences += [f"The state may lack {lacking} {noun}."] if lacking else []
    sentences += ["The list of changes may not be whole.", *recovery.gaps] if recovery.gaps else []
    return " ".join(sentences)


def where_the_list_is(recovery: Recovery) -> str | None:
    return f"`{recovery.command}` lists the changes." if recovery.counts.total else None


def hazards_beyond_the_steps(verdict: Verdict) -> list[Hazard]:
    """Returns the hazards to show beside the steps, so that a reader is told each thing once."""
    return [one for one in verdict.hazards if not (verdict.recovery and one.kind in _TOLD_BY_THE_STEPS)]
