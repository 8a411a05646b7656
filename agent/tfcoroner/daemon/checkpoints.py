"""Keeps the record of live runs on disk, and takes it up again after a restart."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from tfcoroner.daemon.recorder import Recorder
from tfcoroner.errors import UserError
from tfcoroner.host import procfs
from tfcoroner.model.incident import RedactedIncident, wall_offset
from tfcoroner.model.run_record import CHANGING_COMMANDS, RunRecord
from tfcoroner.recording.watcher import Watcher
from tfcoroner.redaction.redactor import RecallingRedactor
from tfcoroner.settings import Settings
from tfcoroner.store.query import Filters
from tfcoroner.store.reader import StoreReader
from tfcoroner.store.writer import Store
from tfcoroner.tracking import resume
from tfcoroner.tracking.reboot import runs_cut_off
from tfcoroner.tracking.run import LiveRun

if TYPE_CHECKING:
    from tfcoroner.recording.live.copies import LocalCopies

INTERVAL_SECONDS = 1.0
"""Runs and processes younger than this are left out, since most end sooner."""
SETTLED_SECONDS = 60.0
RECENT_INCIDENTS = 200

_Shape = tuple[str, tuple[int, ...]]


class Checkpoints:
    def __init__(self, store: Store, recorder: Recorder) -> None:
        self._store, self._recorder = store, recorder
        self._boot_id = procfs.boot_id()
        self._loaded = resume.decode(store.load_checkpoint())
        self._same_boot = self._loaded is not None and self._loaded.boot_id == self._boot_id
        self.since = self._loaded.kernel_cursor if self._loaded and self._same_boot else None
        self._had_changing_runs = False
        self._cursor = time.monotonic() if self.since is None else self.since
        self._saved: tuple[float, list[_Shape]] | None = None
        self._due = 0.0
        self._latest: tuple[float, dict[_Shape, tuple[RunRecord, dict[str, str]]]] = (0.0, {})
        self._redacted: dict[_Shape, RunRecord] = {}
        self._texts: dict[str, dict[str, str]] = {}
        """By run, each text of its record as it was last redacted."""

    def restore(self, watcher: Watcher, settings: Settings, copies: "LocalCopies | None") -> None:
        tracker, now = watcher.tracker, time.monotonic()
        stored = {incident.id: incident for incident in self._store.unfinished()}
        loaded, self._loaded, cut_off = self._loaded, None, []
        if loaded:
            stored |= {one.id: one for one in _recent(settings) if one.host.boot_id == loaded.boot_id}
        if loaded and self._same_boot:
            recorded = resume.recorded_deaths(stored.values())
            watcher.drain()
            now = time.monotonic()
            resume.resume(tracker, watcher.machine, settings, loaded.runs, now)
            resume.claim_old_kills(tracker, watcher.machine, settings, recorded, now)
        elif loaded:
            cut_off = runs_cut_off(loaded, now)
        _restore_changes(list(stored.values()), tracker.runs, settings)
        if copies and watcher.publisher:
            from tfcoroner.recording.live.restart import take_up

            gone = [] if self._same_boot or not loaded else loaded.runs
            cut_off = take_up(copies, watcher.publisher, tracker.runs, gone, cut_off)
        self._recorder.inherit(list(stored.values()), [*tracker.runs, *(one.record.key for one in cut_off)])
        for snapshot in cut_off:
            self._recorder.report(snapshot)

    def keep(self, watcher: Watcher, now: float, *, force: bool = False) -> None:
        if now < self._due and not force:
            return
        self._due = now + INTERVAL_SECONDS
        born_by = now if force else now - INTERVAL_SECONDS
        for notice in watcher.tracker.ledger.notices:
            if notice.record.kill.killer == "kernel" and notice.latest < now - SETTLED_SECONDS:
                self._cursor = max(self._cursor, notice.time)
        runs = {
            (key, tuple(pid for pid, process in run.alive.items() if process.started <= born_by)): run
            for key, run in watcher.tracker.runs.items()
            if run.record.processes[0].started <= born_by
        }
        if self._saved != (self._cursor, list(runs)):
            self._saved = self._cursor, list(runs)
            self._latest = (
                self._cursor,
                {shape: (run.copy_record(), run.secrets) for shape, run in runs.items()},
            )
            self._recorder.later(self._write)

    def _write(self) -> None:
        cursor, runs = self._latest
        self._texts = {key: self._texts.get(key, {}) for key, _ in runs}
        self._redacted = {shape: self._redacted.get(shape) or self._redact(*runs[shape]) for shape in runs}
        checkpoint = resume.Checkpoint(
            boot_id=self._boot_id,
            booted_at=wall_offset(),
            kernel_cursor=cursor,
            runs=list(self._redacted.values()),
        )
        # Only a run that changes something matters after a power cut, so nothing else is worth a sync.
        changing = any(run.context.run.command in CHANGING_COMMANDS for run in checkpoint.runs)
        durable, self._had_changing_runs = changing or self._had_changing_runs, changing
        content = msgspec.json.encode(checkpoint)
        self._recorder.attempt(lambda: self._store.save_checkpoint(content, durable=durable))

    def _redact(self, record: RunRecord, secrets: dict[str, str]) -> RunRecord:
        redactor = RecallingRedactor(secrets, self._texts[record.key])
        self._texts[record.key] = redactor.results
        return resume.storable(record, redactor)


def _restore_changes(stored: list[RedactedIncident], runs: Mapping[str, LiveRun], settings: Settings) -> None:
    """A run can go on after a provider's death. Only its incident still lists what that cut off."""
    by_ending = {key[:6]: run for key, run in runs.items()}
    for incident in stored:
        if run := by_ending.get(incident.id[-6:]):
            from tfcoroner.recording.next_run import read_recovery

            with suppress(UserError):
                run.changes.before_restart = read_recovery(incident, StoreReader(settings.state_path)).changes


def _recent(settings: Settings) -> list[RedactedIncident]:
    try:
        return StoreReader(settings.state_path).page(Filters(), None, RECENT_INCIDENTS).incidents
    except UserError:
        return []
