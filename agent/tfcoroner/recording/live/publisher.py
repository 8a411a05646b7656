"""Decides when each run's next record is due, for the daemon and `run` alike.

The event loop only takes snapshots. Redaction and every request happen on other threads.
"""

import logging
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfcoroner.model.run_record import RunRecord
from tfcoroner.outlets.delivery.failure import problem_of
from tfcoroner.outlets.delivery.live_bucket import LiveBucket, run_of
from tfcoroner.recording.live.writer import RunWriter
from tfcoroner.recovery.arguments import CommandLine
from tfcoroner.settings import Settings
from tfcoroner.tracking.run import FOLLOW_BYTES, NEVER, LiveRun

if TYPE_CHECKING:
    from tfcoroner.recording.live.copies import LocalCopies

PACE_SECONDS = 1.0
"""The least time between two objects of one run."""
LOOK_SECONDS = 0.2
YOUNGEST_SECONDS = 0.3
"""Before this age a run may yet prove to be a shim, and `run` may end with no last word."""
MAX_REQUESTS = 16
MAX_UNSENT_ENDS = 2000

_log = logging.getLogger(__name__)


class _PublishedRun:
    def __init__(self, writer: RunWriter) -> None:
        self.writer = writer
        self.is_busy = False
        self.tried_at = -NEVER
        self.sent_at = -NEVER
        self.sent_news: object = None


class Publisher:
    """`is_awaited` says of a run that has ended whether an incident of it may be on its way to the bucket.

    Until that has arrived the run's end is held back, so that a runner which goes meanwhile leaves a trace.
    """

    def __init__(
        self,
        settings: Settings,
        runs: Callable[[], Mapping[str, LiveRun]],
        is_awaited: Callable[[str], bool],
        copies: "LocalCopies | None" = None,
    ) -> None:
        self.shared_secrets: Callable[[], dict[str, str]] = dict
        """Gives the secrets of the other runs that write to the same output."""
        self.on_failure: Callable[[], None] = lambda: None
        self._runs, self._is_awaited, self._copies = runs, is_awaited, copies
        self._bucket = LiveBucket(settings)
        self._heartbeat_seconds = max(PACE_SECONDS, settings.heartbeat_seconds)
        self._entries: dict[str, _PublishedRun] = {}
        self._look_at = self._pause = 0.0
        self._failed_at = -NEVER
        self._problem: str | None = None

    @property
    def deadline(self) -> float:
        return self._look_at if self._entries or self._runs() else NEVER

    def inherit(self, series: str) -> None:
        """Takes over a series that an earlier daemon left open."""
        writer = self._entry(run_of(series)).writer
        writer.unclosed, writer.was_heard = [*writer.unclosed, series], True

    def open_writers(self) -> dict[str, RunWriter]:
        """Returns, by run, those that have still to write a last word. Any thread may call it."""
        entries = dict(self._entries).items()
        return {key: entry.writer for key, entry in entries if entry.is_busy or entry.writer.unclosed}

    def has_unsent_ends(self) -> bool:
        """Any thread may call it, and each call cuts the pause after a failure short."""
        self._pause = min(self._pause, PACE_SECONDS)
        ended = (writer for key, writer in self.open_writers().items() if key not in self._runs())
        return any(writer.was_heard or not self._problem for writer in ended)

    def step(self, now: float) -> None:
        self._look_at, runs = now + LOOK_SECONDS, self._runs()
        for key, run in runs.items():
            if key not in self._entries and _is_to_be_recorded(run.record, now):
                self._entry(key)
        self._forget_ended(runs, now)
        if now < self._failed_at + self._pause:
            return
        room = MAX_REQUESTS - sum(entry.is_busy for entry in self._entries.values())
        for key, entry in sorted(self._entries.items(), key=lambda pair: pair[1].tried_at):
            if now < entry.tried_at + PACE_SECONDS:
                self._look_at = min(self._look_at, entry.tried_at + PACE_SECONDS)
            elif room and not entry.is_busy and (task := self._due(key, runs.get(key), entry, now)):
                room -= 1
                self._start(entry, task, now)

    def _entry(self, key: str) -> _PublishedRun:
        if key not in self._entries:
            self._entries[key] = _PublishedRun(RunWriter(self._bucket, self._heartbeat_seconds, self._copies))
        return self._entries[key]

    def _forget_ended(self, runs: Mapping[str, LiveRun], now: float) -> None:
        ended = [key for key, entry in self._entries.items() if key not in runs and not entry.is_busy]
        for key in ended[:-MAX_UNSENT_ENDS]:
            self._start(self._entries[key], self._entries[key].writer.abandon, now)
        for key in ended:
            if not self._entries[key].writer.unclosed:
                del self._entries[key]

    def _due(
        self, key: str, run: LiveRun | None, entry: _PublishedRun, now: float
    ) -> Callable[[], None] | None:
        if run is None or (run.record.went_well and not run.troubled):
            is_due = entry.writer.unclosed and not self._is_awaited(key)
            return partial(entry.writer.close, "ended") if is_due else None
        if run.record.unwatched:
            return None
        if run.record.ended is None:
            run.logs.follow_files(now, FOLLOW_BYTES)
        news = _news_of(run)
        if news == entry.sent_news and now < entry.sent_at + self._heartbeat_seconds:
            self._look_at = min(self._look_at, entry.sent_at + self._heartbeat_seconds)
            return None
        snapshot = replace(run.progress_snapshot(now), secrets=self.shared_secrets() | run.secrets)

        def write() -> None:
            entry.writer.write(snapshot, has_news=news != entry.sent_news)
            entry.sent_at, entry.sent_news = now, news

        return write

    def _start(self, entry: _PublishedRun, task: Callable[[], None], now: float) -> None:
        entry.is_busy, entry.tried_at = True, now
        try:
            threading.Thread(target=self._attempt, args=[entry, task], name="live", daemon=True).start()
        except RuntimeError as error:
            self._failed(entry, error)
            entry.is_busy = False

    def _attempt(self, entry: _PublishedRun, task: Callable[[], None]) -> None:
        try:
            task()
        except Exception as error:
            self._failed(entry, error)
        else:
            if self._problem:
                _log.info("The records of live runs reach the bucket again.")
            self._pause, self._problem = 0.0, None
        entry.is_busy = False

    def _failed(self, entry: _PublishedRun, error: Exception) -> None:
        """The pause stays short of a heartbeat, so a run is heard again soon after an outage."""
        self.on_failure()
        self._failed_at = entry.tried_at
        self._pause = min(max(2 * self._pause, PACE_SECONDS / 2), self._heartbeat_seconds)
        if (problem := problem_of(error)) != self._problem:
            _log.warning(
                "The records of live runs do not reach the bucket, and will be sent later. %s", problem
            )
        self._problem = problem


def _is_to_be_recorded(record: RunRecord, now: float) -> bool:
    if record.ended is not None or now - record.processes[0].started < YOUNGEST_SECONDS:
        return False
    return CommandLine(record.context.run.command_line, record.context.run.command).can_hold_a_lock


def _news_of(run: LiveRun) -> object:
    """Returns a value that changes whenever a reader of the run's record would have to do something else."""
    record = run.record
    changes = 0 if record.context.run.command == "plan" else run.changes.revision
    return changes, len(record.processes) > 1, record.ended is not None
