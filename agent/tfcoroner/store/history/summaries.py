"""Each root module's capacity, kept ready so that a ranking reads no runs. All of it can be made again."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import msgspec

from tfcoroner import __version__
from tfcoroner.capacity.days import date_of
from tfcoroner.model.capacity import Capacity, RunSeries
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.store.database import checked
from tfcoroner.store.history.query import MODULE_FILTERS, Ranking, RunFilters
from tfcoroner.store.history.runs import Runs

SCHEMA = (
    """CREATE TABLE summaries (
        module TEXT PRIMARY KEY, made_by TEXT, project TEXT, directory TEXT, workspace TEXT,
        headroom REAL, last_run TEXT, capacity BLOB
    )""",
    "CREATE INDEX by_maker ON summaries (made_by)",
    "CREATE INDEX by_headroom ON summaries (headroom, module)",
    "CREATE TABLE charts (module TEXT PRIMARY KEY, points BLOB)",
)
"""`made_by` has the release, and the last day on which the row is true. `headroom` has its rank."""
_STALE, _FOREVER = "", "9999-12-31"


class Summaries:
    def __init__(self, database: sqlite3.Connection, runs: Runs) -> None:
        self._database, self._runs = database, runs

    def mark_stale(self) -> None:
        """Call it in the transaction that changed the runs."""
        for module in self._runs.touched:
            if self._runs.count(module):
                upsert = "INSERT INTO summaries (module, made_by) VALUES (?1, ?2) ON CONFLICT (module)"
                self._database.execute(f"{upsert} DO UPDATE SET made_by = ?2", [module, _STALE])
            else:
                self._forget(module)
        self._runs.touched.clear()

    def stale(self, limit: int, now: float) -> list[str]:
        """Those that are out of date, or that another release made, which may reckon differently."""
        query = "SELECT module FROM summaries WHERE made_by < ? OR made_by > ? LIMIT ?"
        rows = self._database.execute(query, [_stamp(date_of(now)), _stamp(_FOREVER), limit])
        return [module for (module,) in checked(rows, list[tuple[str]])]

    def refresh(self, module: str, now: float) -> None:
        from tfcoroner.capacity.assessment import assess
        from tfcoroner.store.history.samples import sample

        self._forget(module)
        runs, tallies = sample(self._database, self._runs, module)
        if not runs:
            return
        found = assess(runs, tallies, now)
        capacity, stamp = found.capacity, _stamp(found.good_until or _FOREVER)
        row = (
            module,
            stamp,
            *capacity.root_module,
            found.rank,
            capacity.last_run,
            msgspec.json.encode(capacity),
        )
        self._database.execute("INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._database.execute(
            "INSERT INTO charts VALUES (?, ?)", [module, msgspec.json.encode(found.series)]
        )

    def ranking(self, filters: RunFilters, offset: int, limit: int, *, with_series: bool) -> Ranking:
        wanted = {name: filters.names[name] for name in MODULE_FILTERS if name in filters.names}
        self._database.create_function("matches", 2, filters.matches)
        matching = " AND ".join(["headroom NOT NULL", *(f"matches(:{name}, {name})" for name in wanted)])
        [(total,)] = self._database.execute(f"SELECT count(*) FROM summaries WHERE {matching}", wanted)
        series = "(SELECT points FROM charts WHERE module = it.module)" if with_series else "'{}'"
        rows = self._database.execute(
            f"SELECT capacity, {series} FROM summaries AS it WHERE {matching}"
            " ORDER BY headroom, module LIMIT :limit OFFSET :offset",
            {**wanted, "limit": limit, "offset": offset},
        )
        ranking = Ranking(total=total)
        for capacity, chart in rows:
            try:
                read = (
                    msgspec.json.decode(capacity, type=Capacity),
                    msgspec.json.decode(chart, type=RunSeries),
                )
            except (TypeError, *BAD_JSON):
                self._runs.damaged += 1
                continue
            ranking.root_modules.append(read[0])
            ranking.series.append(read[1])
        self._note_shared_limits(ranking.root_modules)
        return ranking

    def least_headroom(self, since: str) -> float:
        """Among the root modules that have run since then. It is 1 when there are none."""
        ratios = (module.headroom_ratio for module in self._where("last_run >= ?", since))
        return min([1.0, *(ratio for ratio in ratios if ratio is not None)])

    def _note_shared_limits(self, modules: Iterable[Capacity]) -> None:
        """It is done as they are read, since it depends on other root modules."""
        from tfcoroner.capacity.notes import shared_limit_note

        of_project = cache(lambda project: list(self._where("project IS ?", project)))
        for module in modules:
            if (
                module.oversized
                and module.job
                and (note := shared_limit_note(module, of_project(module.project)))
            ):
                module.notes.append(note)

    def _where(self, condition: str, value: str | None) -> Iterator[Capacity]:
        for (capacity,) in self._database.execute(
            f"SELECT capacity FROM summaries WHERE {condition}", [value]
        ):
            with suppress(TypeError, *BAD_JSON):
                yield msgspec.json.decode(capacity, type=Capacity)

    def _forget(self, module: str) -> None:
        for table in "summaries", "charts":
            self._database.execute(f"DELETE FROM {table} WHERE module = ?", [module])


def _stamp(day: str) -> str:
    return f"{__version__} until {day}"
