"""Reduces a run to what may be stored, before its verdict is made.

A verdict quotes what it has read. One that has read only what the outlines have can quote nothing else.
"""

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.explain import opens_an_incident
from tfcoroner.findings import examine_watched
from tfcoroner.logs.facts import ScannedLog
from tfcoroner.logs.scan import scan_log
from tfcoroner.model.run_record import CapturedLog, Snapshot
from tfcoroner.model.verdict import Missing
from tfcoroner.settings import Settings

ONLY_OUTLINE = "It may hold state, or secrets that this run was not given, so only its outline is kept."
_SIGNS_OF_A_DEATH = (b"(*GRPCProvider)", b"goroutine ")

Judgement = tuple[Snapshot, Detection]


def detect_from_outline(snapshot: Snapshot, settings: Settings) -> Judgement:
    """Returns what happened, with the snapshot to publish from if there is a verdict to tell.

    Most runs get no verdict, and should not pay for an outline. A guess chooses which kind of scan comes
    first, so that one is usually enough. A wrong guess costs a second scan, and changes no result.
    """
    kept = _judge_what_is_kept(snapshot, settings) if _seems_to_have_died(snapshot) else None
    if kept and _is_told(kept[1]):
        return kept
    found = examine_watched(snapshot, [_with_text(log)[1] for log in snapshot.logs])
    return (kept or _judge_what_is_kept(snapshot, settings)) if _is_told(found) else (snapshot, found)


def _seems_to_have_died(snapshot: Snapshot) -> bool:
    record, pieces = snapshot.record, (piece for log in snapshot.logs for piece in log.pieces)
    return not record.succeeded and (
        any(one.signal or one.kill or (one.status and one.role == "provider") for one in record.processes)
        or any(sign in piece for piece in pieces for sign in _SIGNS_OF_A_DEATH)
    )


def _is_told(found: Detection) -> bool:
    return opens_an_incident(found) or found.aftermath.needs_mending


def _judge_what_is_kept(snapshot: Snapshot, settings: Settings) -> Judgement:
    # Imported only now, since most runs need no outline.
    from tfcoroner.logs.outline.run_record import outline_of_record

    if settings.log_text:
        scans = [_with_text(log) if log.may_keep_text else _in_outline(log) for log in snapshot.logs]
        missing = [
            Missing(what=f"text of {log.name}", why=ONLY_OUTLINE) for log, _ in scans if log.is_outline
        ]
        kept, found = _examine(replace(snapshot, missing=[*snapshot.missing, *missing]), scans)
        # A core that can save its state nowhere prints it.
        if found.aftermath.unsaved_state != "in_log":
            return kept, found
    record = outline_of_record(snapshot.record)
    return _examine(replace(snapshot, record=record), list(map(_in_outline, snapshot.logs)))


def _examine(snapshot: Snapshot, scans: list[tuple[CapturedLog, ScannedLog]]) -> Judgement:
    kept = replace(snapshot, logs=[log for log, _ in scans])
    return kept, examine_watched(kept, [facts for _, facts in scans])


def _with_text(log: CapturedLog) -> tuple[CapturedLog, ScannedLog]:
    return log, scan_log(log.whole_lines(), file=f"logs/{log.name}", trust_kernel_lines=False, one_run=True)


def _in_outline(log: CapturedLog) -> tuple[CapturedLog, ScannedLog]:
    from tfcoroner.logs.outline.outliner import scan_with_outline

    outlines, facts = scan_with_outline(log.whole_lines(), file=f"logs/{log.name}")
    # An empty piece means a gap, which a piece with nothing to keep is not.
    pieces = [
        outline.encode() or (b"\n" if piece else b"")
        for piece, outline in zip(log.pieces, outlines, strict=True)
    ]
    return replace(log, pieces=pieces, is_outline=True), facts
