"""Remembers which runs stand for each day of a root module, so that a new run has only its own day read.

The table is made on first use, and triggers forget a day whenever its runs change. So the database keeps its
format, and a release that does not know the table still keeps it true.
"""

import sqlite3
from contextlib import suppress

import msgspec

from tfcoroner.capacity.days import DAY_SECONDS, Tally, sample_of_day
from tfcoroner.capacity.outlook import MAX_COMPARED
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.past_run import PastRun
from tfcoroner.store.database import checked
from tfcoroner.store.history.query import RunFilters
from tfcoroner.store.history.runs import Runs

_DAY_MS = DAY_SECONDS * 1000
_DAY = "{0} - ({0} % 86400000 + 86400000) % 86400000"
"""The start of a time's day, before 1970 too."""
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS samples (
        tag INTEGER, day_ms INTEGER, sample BLOB, PRIMARY KEY (tag, day_ms)
    ) WITHOUT ROWID""",
    *(
        f"""CREATE TRIGGER IF NOT EXISTS forget_sample_on_{event} AFTER {event} ON tagged BEGIN
            DELETE FROM samples WHERE tag = {row}.tag AND day_ms = {_DAY.format(f"{row}.time_ms")};
        END"""
        for event, row in (("insert", "new"), ("delete", "old"))
    ),
)
_Sample = tuple[Tally, list[str]]


def sample(database: sqlite3.Connection, runs: Runs, module: str) -> tuple[list[PastRun], list[Tally]]:
    """The runs to assess the root module by, oldest first, and each day's counts. Call it while changing."""
    for statement in _SCHEMA:
        database.execute(statement)
    found = {run.id: run for run in runs.latest_whole(module, MAX_COMPARED + 1)}
    tallies, ids = [], set()
    for tag, day_ms, stored in _days(database, module):
        if not (day := _decoded(stored)):
            filters = RunFilters(since_ms=day_ms, until_ms=day_ms + _DAY_MS - 1)
            if not (day := sample_of_day(runs.newest_first(filters, [module]))):
                continue
            row = tag, day_ms, msgspec.json.encode(day)
            database.execute("INSERT OR REPLACE INTO samples VALUES (?, ?, ?)", row)
        tallies.append(day[0])
        ids.update(day[1])
    chosen = [*found.values(), *runs.with_ids(ids - found.keys())]
    return sorted(chosen, key=lambda run: (run.time, run.id)), tallies


def _days(database: sqlite3.Connection, module: str) -> list[tuple[int, int, object]]:
    """Each day on which it has runs, with its sample if there is one. It jumps from one day to the next."""
    following = f"SELECT {_DAY.format('min(time_ms)')} FROM tagged WHERE tagged.tag ="
    query = f"""WITH RECURSIVE days (tag, day_ms) AS (
        SELECT tag, ({following} tags.tag) FROM tags WHERE name = ?
        UNION ALL
        SELECT tag, ({following} days.tag AND time_ms >= day_ms + {_DAY_MS}) FROM days WHERE day_ms NOT NULL
    ) SELECT tag, day_ms, sample FROM days LEFT JOIN samples USING (tag, day_ms) WHERE day_ms NOT NULL"""
    return checked(database.execute(query, [module]), list[tuple[int, int, object]])


def _decoded(stored: object) -> _Sample | None:
    with suppress(*BAD_JSON):
        return msgspec.json.decode(stored, type=_Sample) if isinstance(stored, bytes) else None
    return None
