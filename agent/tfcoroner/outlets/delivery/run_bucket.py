"""The fleet's runs in a bucket, as JSON Lines. The layout is public and never changes.

    v1/runs/day=2026-12-25/FIRST_ID-LAST_ID.jsonl

A batch that is sent again has the same key, so whatever reads the files sees each run once.
"""

import math
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice

import msgspec

from tfcoroner.errors import UserError
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.past_run import MAX_RECORD_BYTES, PastRun
from tfcoroner.outlets.delivery.object_store import Location
from tfcoroner.settings import Settings
from tfcoroner.store.history.inbox import Entry
from tfcoroner.store.history.keeper import as_os_errors
from tfcoroner.store.history.query import Place, Ranking, RunFilters, RunPage, place_of
from tfcoroner.store.history.tables import MAX_BATCH_RUNS, Tables
from tfcoroner.store.query import id_time_ms

_RUNS = "v1/runs"
_DAY_FOLDER = re.compile(r".*/day=(\d{4}-\d\d-\d\d)/?", re.ASCII)
_DAY_MS = 86_400_000
_MAX_OBJECT_BYTES = 16 * MAX_BATCH_RUNS * MAX_RECORD_BYTES
_PARALLEL_READS = 48
_KEYS_AT_ONCE = 1000


class RunBucket:
    """The uploading side. It needs only the right to create objects."""

    def __init__(self, settings: Settings) -> None:
        self._location = Location(settings)

    def send(self, batch: Sequence[PastRun]) -> None:
        """The runs are of one day. Raises UserError."""
        key = f"{_RUNS}/day={batch[0].day}/{batch[0].id}-{batch[-1].id}.jsonl"
        content = b"".join(msgspec.json.encode(run) + b"\n" for run in batch)
        self._location.create({key: content})


class RunBucketReader:
    """The reading side, which answers as HistoryReader does."""

    def __init__(self, settings: Settings) -> None:
        self._location = Location(settings)
        self.place = self._location.url
        self._unreadable = 0
        with self._location.plain_errors():
            self._store = self._location.connect(retries=2)

    def page(self, filters: RunFilters, after: Place | None, limit: int) -> RunPage:
        runs = (run for day in self.days(filters.before(after)) for run in sorted(day, key=place_of)[::-1])
        page = RunPage.cut(runs, after, limit)
        page.notices = self.notices()
        return page

    def ranking(self, filters: RunFilters, offset: int, limit: int) -> Ranking:
        # With no name, SQLite keeps the database in a temporary file.
        with closing(sqlite3.connect("", isolation_level=None)) as database:
            try:
                with as_os_errors():
                    tables = Tables(database)
                    for day in self.days(filters):
                        with tables.changing():
                            tables.add(Entry(job="", run=run) for run in day)
                    tables.refresh_summaries()
                    ranking = tables.ranking(filters, offset, limit)
            except OSError as error:
                raise UserError(
                    f"Cannot keep the runs in a temporary file: {error.strerror}. Set TMPDIR."
                ) from None
        ranking.notices = self.notices()
        return ranking

    def days(
        self,
        filters: RunFilters,
        sample: int | None = None,
        *,
        whole_from_ms: float = math.inf,
        progress: Callable[[str], object] = str,
    ) -> Iterator[list[PastRun]]:
        """Yields each day's runs that match, newest day first. A day is fetched only if it is needed.

        Of a day that ends before `whole_from_ms`, only `sample` batches are read. Keys begin with a run's ID,
        which is a digest, so the first few are as good as any.
        """
        from concurrent.futures import ThreadPoolExecutor

        with self._location.plain_errors(), ThreadPoolExecutor(_PARALLEL_READS) as pool:
            wanted, of_next_day = self._day_starts(filters), set[str]()
            for number, (day, start) in enumerate(wanted, 1):
                listed = (each["path"] for chunk in self._store.list(f"{_RUNS}/day={day}") for each in chunk)
                most = sample if start + _DAY_MS <= whole_from_ms else None
                keys = islice((key for key in listed if key.endswith(".jsonl")), most)
                runs: list[PastRun] = []
                while some := list(islice(keys, _KEYS_AT_ONCE)):
                    runs += filter(filters.admits, chain.from_iterable(pool.map(self._read, some)))
                    progress(f"Reading day {number} of {len(wanted)}, {day}: {len(runs):,} runs")
                # Two watchers may see one run end on either side of midnight.
                runs = [run for run in _each_once(runs) if run.id not in of_next_day]
                of_next_day = {run.id for run in runs}
                yield runs

    def _day_starts(self, filters: RunFilters) -> list[tuple[str, int]]:
        """Returns each day that has runs in that time, and its first millisecond, newest first."""
        folders = self._store.list_with_delimiter(_RUNS)["common_prefixes"]
        days = sorted((found[1] for found in map(_DAY_FOLDER.fullmatch, folders) if found), reverse=True)
        return [
            (day, start)
            for day in days
            if (start := id_time_ms(day.replace("-", ""))) is not None
            and filters.since_ms - _DAY_MS < start <= filters.until_ms
        ]

    def _read(self, key: str) -> list[PastRun]:
        runs: list[PastRun] = []
        try:
            result = self._store.get(key)
        except FileNotFoundError:
            # A lifecycle rule has just removed it.
            return runs
        if result.meta["size"] > _MAX_OBJECT_BYTES:
            self._unreadable += 1
            return runs
        for line in filter(bytes.strip, bytes(result.bytes()).splitlines()):
            try:
                runs.append(msgspec.json.decode(line, type=PastRun))
            except BAD_JSON:
                self._unreadable += 1
        return runs

    def notices(self) -> list[str]:
        what = "Records that are damaged, or of a later release, are left out"
        return [f"{what}: {self._unreadable}."] if self._unreadable else []


def _each_once(runs: list[PastRun]) -> list[PastRun]:
    """Two daemons may have watched one run. The record that knows its outcome stays."""
    runs.sort(key=lambda run: (run.outcome != "unknown", run.time))
    return list({run.id: run for run in runs}.values())
