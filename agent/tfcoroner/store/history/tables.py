"""The history's database as a whole: its format, its transactions, and the questions that it answers."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from tfcoroner.model.past_run import FORMAT, PastRun
from tfcoroner.store.database import checked
from tfcoroner.store.history import good_versions, runs, summaries
from tfcoroner.store.history.inbox import Entry
from tfcoroner.store.history.query import Place, Ranking, RunFilters, RunPage

MAX_BATCH_RUNS = 1000
_UPLOADS = ("CREATE TABLE uploads (sent INTEGER, batch_end INTEGER)", "INSERT INTO uploads VALUES (0, 0)")
"""Both are sequence numbers."""
_MODULES_AT_ONCE, _TURN_SECONDS = 16, 0.25


class LaterFormatError(sqlite3.Error):
    """The database is sound, and is left as it is."""


class Tables:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.runs = runs.Runs(database)
        self.summaries = summaries.Summaries(database, self.runs)
        self.good_versions = good_versions.GoodVersions(database)
        if self._format() == 0:
            with self.changing():
                # Another process may have been first.
                if self._format() == 0:
                    for statement in (*runs.SCHEMA, *summaries.SCHEMA, *good_versions.SCHEMA, *_UPLOADS):
                        database.execute(statement)
                    database.execute(f"PRAGMA user_version = {FORMAT}")
        if self._format() > FORMAT:
            raise LaterFormatError("a later release of tfcoroner wrote it")

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._transaction("IMMEDIATE"):
            yield
            self.summaries.mark_stale()

    def check(self, seconds: float | None) -> None:
        """Raises if it finds damage. With `seconds`, it looks only for that long."""
        if seconds is not None:
            deadline = time.monotonic() + seconds
            self._database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            kind = "integrity" if seconds is None else "quick"
            if self._database.execute(f"PRAGMA {kind}_check(1)").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError("it fails its check")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
        finally:
            self._database.set_progress_handler(None, 0)

    def add(self, entries: Iterable[Entry]) -> None:
        """Call it while `changing`. Adding a run again changes nothing."""
        for entry in self.runs.add(sorted(entries, key=lambda entry: entry.run.time)):
            self.good_versions.note(entry.good_versions)
        self.good_versions.prune()

    def refresh_summaries(self, should_stop: Callable[[], bool] = bool) -> None:
        """A few at a time, so that other processes get their turn."""
        now = time.time()
        while not should_stop() and (stale := self.summaries.stale(_MODULES_AT_ONCE, now)):
            with self.changing():
                turn_ends = time.monotonic() + _TURN_SECONDS
                for module in stale:
                    self.summaries.refresh(module, now)
                    if time.monotonic() > turn_ends:
                        break

    def page(self, filters: RunFilters, after: Place | None, limit: int) -> RunPage:
        with self._transaction("DEFERRED"):
            return RunPage.cut(self.runs.newest_first(filters.before(after)), after, limit)

    def ranking(self, filters: RunFilters, offset: int, limit: int, *, with_series: bool = False) -> Ranking:
        with self._transaction("DEFERRED"):
            return self.summaries.ranking(filters, offset, limit, with_series=with_series)

    def next_batch(self) -> list[PastRun] | None:
        """Unsent runs of one day, or None if there are none. It stays the same until it is noted as sent."""
        rows = self._database.execute("SELECT sent, batch_end FROM uploads")
        [(sent, end)] = checked(rows, tuple[tuple[int, int]])
        waiting = self.runs.arrived_after(sent, MAX_BATCH_RUNS)
        if end == sent:
            if not waiting:
                return None
            day = next((run.day for _, run in waiting if run), None)
            *_, (end, _) = takewhile(lambda row: row[1] is None or row[1].day == day, waiting)
            self._database.execute("UPDATE uploads SET batch_end = ?", [end])
        return [run for sequence, run in waiting if run and sequence <= end]

    def note_batch_sent(self) -> None:
        self._database.execute("UPDATE uploads SET sent = batch_end")

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        with self._database:
            self._database.execute(f"BEGIN {kind}")
            yield

    def _format(self) -> int:
        return int(self._database.execute("PRAGMA user_version").fetchone()[0])
