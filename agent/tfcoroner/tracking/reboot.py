"""The runs that were changing something when the machine went down."""

import time

from tfcoroner.model.run_record import CHANGING_COMMANDS, RunRecord, Snapshot
from tfcoroner.model.sources import SOURCES
from tfcoroner.model.verdict import Missing
from tfcoroner.tracking.resume import NO_LOGS, WAS_DOWN, Checkpoint


def runs_cut_off(checkpoint: Checkpoint, now: float) -> list[Snapshot]:
    """Their last snapshots, from a checkpoint of an earlier boot.

    The tracker never gets these runs, since their pids now belong to other processes.
    """
    live = [
        record
        for record in checkpoint.runs
        if record.ended is None and record.context.run.command in CHANGING_COMMANDS
    ]
    for record in live:
        _end(record, checkpoint.booted_at, now)
    missing = [Missing(what="logs", why=NO_LOGS)]
    return [Snapshot(record=record, time=now, final=True, missing=list(missing)) for record in live]


def _end(record: RunRecord, booted_at: float | None, now: float) -> None:
    # The monotonic clock starts anew at each boot. An old checkpoint does not say when its own began.
    last_seen = max(process.last_alive for process in record.processes)
    shift = now - last_seen if booted_at is None else booted_at - (time.time() - now)
    for process in record.processes:
        process.started += shift
        process.last_alive += shift
        process.ended = now if process.ended is None else process.ended + shift
        process.signals = []
    record.ended, record.unwatched = now, "machine_restarted"
    record.context.ancestors, record.unit_lines, record.job_cancelled = [], [], None
    record.sources_down |= dict.fromkeys(SOURCES, WAS_DOWN)
