"""The records of live runs in a bucket. The layout is public and never changes.

    v1/live/index/FOLDER/SERIES_begun.json      the series' first record
    v1/live/index/FOLDER/SERIES_ended.json      the run is over
    v1/live/index/FOLDER/SERIES_left.json       the series is over, and the run may go on in another
    v1/live/records/SERIES/COUNTDOWN.json       each later record

A series is what one process wrote of one run in up to an hour. Its name counts time down, so the newest is
listed first, and FOLDER is the start of that name. Only a series with no last word is ever opened.
"""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Literal, NamedTuple

import msgspec

from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.live_record import MISSED_BEATS, SERIES_SECONDS, RedactedLiveRecord, all_changes
from tfcoroner.model.past_run import RUN_ID
from tfcoroner.model.recovery import SeenChanges
from tfcoroner.outlets.delivery.keys import LAST_MS, countdown, tag
from tfcoroner.outlets.delivery.object_store import Location
from tfcoroner.settings import Settings

SERIES = re.compile(
    rf"(?P<countdown>\d{{13}})_(?P<run>{RUN_ID})_(?P<project>[0-9a-f]{{12}})_[0-9a-f]{{4}}", re.A
)
MAX_RECORD_BYTES = 64 << 20
MAX_INDEX_KEYS = 20_000
"""How many are listed for a question that gives no start in time."""

_INDEX, _RECORDS = "v1/live/index", "v1/live/records"
_INDEX_KEY = re.compile(rf"(?P<series>{SERIES.pattern})_(?P<word>begun|ended|left)\.json", re.ASCII)
_FOLDER_DIGITS = 5
"""A folder then spans 28 hours."""
_LAST_SEQUENCE = 999_999
_PARALLEL_READS = 16

LastWord = Literal["ended", "left"]


def new_series(started: float, run_key: str, project: str | None) -> str:
    return f"{countdown(int(started * 1000))}_{run_key}_{tag(project or '')}_{os.urandom(2).hex()}"


def run_of(series: str) -> str:
    return series.split("_")[1]


class LiveBucket:
    """The uploading side. It needs only the right to create objects. Its methods raise UserError."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def send(self, series: str, record: RedactedLiveRecord) -> None:
        self._location.create_one(_record_key(series, record.sequence), msgspec.json.encode(record))

    def close(self, series: str, word: LastWord) -> None:
        self._location.create_one(_index_key(series, word), b'{"format":1}')

    @cached_property
    def _location(self) -> Location:
        return Location(self._settings)


class OpenRun(NamedTuple):
    """A run whose end is not in the bucket."""

    series: str
    last: RedactedLiveRecord
    heard_at: float
    """When that record arrived, by the bucket's clock."""
    silent_seconds: float
    """At least this long has passed since."""

    @property
    def is_lost(self) -> bool:
        return self.silent_seconds > MISSED_BEATS * self.last.heartbeat_seconds


class LiveBucketReader:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._store = location.connect(retries=2)
        self.damaged: set[str] = set()
        """The series whose latest record is damaged, or of a later release."""
        self.stopped_at_ms: int | None = None
        """How far back the last search got, if MAX_INDEX_KEYS cut it short."""

    def open_runs(
        self, since_ms: int | None, until_ms: int | None, project: str | None, *, is_bounded: bool
    ) -> list[OpenRun]:
        """Returns those that were last heard from in that time, newest first."""
        from concurrent.futures import ThreadPoolExecutor

        unclosed = self._unclosed(since_ms, until_ms, project, is_bounded=is_bounded)
        if not unclosed:
            return []
        # Read first, so that a record which arrives meanwhile never looks old.
        now = self._location.earliest_now(self._store)
        by_run: defaultdict[str, list[OpenRun]] = defaultdict(list)
        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            for one in filter(None, pool.map(partial(self._open_run, now), unclosed)):
                by_run[run_of(one.series)].append(one)
        runs = map(_most_telling, by_run.values())
        in_time = (run for run in runs if (since_ms or 0) <= time_ms(run) <= (until_ms or math.inf))
        return sorted(in_time, key=time_ms, reverse=True)

    def changes_of(self, run: OpenRun) -> SeenChanges:
        return all_changes(run.last, partial(self._read, run.series))

    def _unclosed(
        self, since_ms: int | None, until_ms: int | None, project: str | None, *, is_bounded: bool
    ) -> list[str]:
        words: defaultdict[str, set[str]] = defaultdict(set)
        ended, wanted, self.stopped_at_ms = set(), project and tag(project), None
        for count, key in enumerate(filter(None, map(_INDEX_KEY.fullmatch, self._index_names(until_ms)))):
            started_ms = LAST_MS - int(key["countdown"])
            if since_ms is not None and started_ms < since_ms - SERIES_SECONDS * 1000:
                break
            # Never between a series' first word and its last.
            if is_bounded and count >= MAX_INDEX_KEYS and key["series"] not in words:
                self.stopped_at_ms = started_ms
                break
            words[key["series"]].add(key["word"] if wanted in (None, key["project"]) else "another's")
            if key["word"] == "ended":
                ended.add(key["run"])
        return [series for series, said in words.items() if said == {"begun"} and run_of(series) not in ended]

    def _index_names(self, until_ms: int | None) -> Iterator[str]:
        start = "0" if until_ms is None else countdown(until_ms)
        offset = f"{_INDEX}/{start[:_FOLDER_DIGITS]}/{start}"
        if self._location.lists_in_order:
            paths = (each["path"] for chunk in self._store.list(_INDEX, offset=offset) for each in chunk)
        else:
            folders = sorted(self._store.list_with_delimiter(_INDEX)["common_prefixes"])
            paths = (
                path
                for folder in folders
                if folder.rstrip("/").rpartition("/")[2] >= start[:_FOLDER_DIGITS]
                for path in sorted(each["path"] for chunk in self._store.list(folder) for each in chunk)
                if path > offset
            )
        return (path.rpartition("/")[2] for path in paths)

    def _open_run(self, now: float, series: str) -> OpenRun | None:
        paths = (each["path"] for chunk in self._store.list(f"{_RECORDS}/{series}") for each in chunk)
        keys = (path for path in paths if path.endswith(".json"))
        newest = itertools.islice(keys, 1) if self._location.lists_in_order else keys
        if found := self._fetch(min(newest, default=_record_key(series, 0))):
            return OpenRun(series, *found, silent_seconds=max(0.0, now - found[1]))
        self.damaged.add(series)
        return None

    def _read(self, series: str, sequence: int) -> RedactedLiveRecord | None:
        found = self._fetch(_record_key(series, sequence))
        return found[0] if found else None

    def _fetch(self, key: str) -> tuple[RedactedLiveRecord, float] | None:
        try:
            result = self._store.get(key)
            if result.meta["size"] > MAX_RECORD_BYTES:
                return None
            arrived = result.meta["last_modified"].timestamp()
            return msgspec.json.decode(bytes(result.bytes()), type=RedactedLiveRecord), arrived
        except (FileNotFoundError, *BAD_JSON):
            return None


def time_ms(run: OpenRun) -> int:
    return round(run.last.timestamp * 1000)


def _most_telling(views: list[OpenRun]) -> OpenRun:
    """A daemon and `run` may both have written of one run, and only one of them seen its output."""
    latest = max(views, key=lambda view: view.heard_at)
    as_late = (view for view in views if latest.heard_at - view.heard_at <= 2 * view.last.heartbeat_seconds)
    return max(as_late, key=lambda view: (not view.is_lost, view.last.changes.saw_progress, view.heard_at))


def _index_key(series: str, word: str) -> str:
    return f"{_INDEX}/{series[:_FOLDER_DIGITS]}/{series}_{word}.json"


def _record_key(series: str, sequence: int) -> str:
    if sequence == 0:
        return _index_key(series, "begun")
    return f"{_RECORDS}/{series}/{_LAST_SEQUENCE - sequence:06d}.json"
