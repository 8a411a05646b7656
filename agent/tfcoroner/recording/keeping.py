"""Reduces a run to what may be stored, before its verdict is made.

A verdict quotes what it has read. One that has read only outlines can quote nothing else.
"""

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.explain import opens_an_incident
from tfcoroner.findings import examine_watched
from tfcoroner.model.run_record import CapturedLog, Snapshot
from tfcoroner.model.verdict import Missing
from tfcoroner.settings import Settings

ONLY_OUTLINE = "It may hold state, or secrets that this run was not given, so only its outline is kept."


def judge(snapshot: Snapshot, settings: Settings) -> tuple[Snapshot, Detection]:
    """What happened, and the snapshot to draft and publish from, if there is a verdict to tell."""
    found = examine_watched(snapshot)
    # No verdict is told of most runs, and an outline costs more than detection.
    if not (opens_an_incident(found) or found.aftermath.needs_mending):
        return snapshot, found
    # A core that can save its state nowhere prints it.
    keeps_text = settings.log_text and found.aftermath.unsaved_state != "in_log"
    kept = _with_text(snapshot) if keeps_text else _in_outline(snapshot)
    return kept, examine_watched(kept)


def _in_outline(snapshot: Snapshot) -> Snapshot:
    from tfcoroner.logs.outline.run_record import outline_of_record

    return replace(
        snapshot, logs=list(map(_outlined, snapshot.logs)), record=outline_of_record(snapshot.record)
    )


def _with_text(snapshot: Snapshot) -> Snapshot:
    logs = [log if log.may_keep_text else _outlined(log) for log in snapshot.logs]
    missing = [Missing(what=f"text of {log.name}", why=ONLY_OUTLINE) for log in logs if log.is_outline]
    return replace(snapshot, logs=logs, missing=[*snapshot.missing, *missing])


def _outlined(log: CapturedLog) -> CapturedLog:
    """Each piece is read by itself, so that nothing after a gap passes for the rest of a trace."""
    from tfcoroner.logs.outline.outliner import outline

    # An empty piece means a gap, which a piece with nothing to keep is not.
    pieces = [
        "".join(outline([text])).encode() or (b"\n" if piece else b"")
        for piece, text in zip(log.pieces, log.whole_lines(), strict=True)
    ]
    return replace(log, pieces=pieces, is_outline=True)
