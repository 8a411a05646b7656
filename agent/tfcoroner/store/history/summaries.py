"""Each root module's capacity, kept ready so that a ranking reads no runs. All of it can be made again."""

import sqlite3
from collections.abc import Mapping

import msgspec

from tfcoroner import __version__
from tfcoroner.model.capacity import Capacity, Point
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.store.database import checked
from tfcoroner.store.history.query import MODULE_FILTERS, Ranking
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
_STALE = ""
_NO_HEADROOM_KNOWN = 2.0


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

    def stale(self, limit: int) -> list[str]:
        """Another release may reckon differently, so its summaries are stale too."""
        query = "SELECT module FROM summaries WHERE made_by < ?1 OR made_by > ?1 LIMIT ?2"
        rows = self._database.execute(query, [__version__, limit])
        return [module for (module,) in checked(rows, list[tuple[str]])]

    def refresh(self, module: str) -> None:
        from tfcoroner.capacity.assessment import assess

        self._forget(module)
        if not (sample := self._runs.sample(module)):
            return
        capacity, points = assess(sample, self._runs.count(module))
        headroom = _NO_HEADROOM_KNOWN if capacity.headroom_ratio is None else capacity.headroom_ratio
        row = (
            module,
            __version__,
            *capacity.root_module,
            headroom,
            capacity.last_run,
            msgspec.json.encode(capacity),
        )
        self._database.execute("INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._database.execute("INSERT INTO charts VALUES (?, ?)", [module, msgspec.json.encode(points)])

    def ranking(self, names: Mapping[str, str], offset: int, limit: int, *, with_points: bool) -> Ranking:
        wanted = {name: names[name] for name in MODULE_FILTERS if name in names}
        matching = " AND ".join(["headroom NOT NULL", *(f"{name} = :{name}" for name in wanted)])
        [(total,)] = self._database.execute(f"SELECT count(*) FROM summaries WHERE {matching}", wanted)
        points = "(SELECT points FROM charts WHERE module = it.module)" if with_points else "'[]'"
        rows = self._database.execute(
            f"SELECT capacity, {points} FROM summaries AS it WHERE {matching}"
            " ORDER BY headroom, module LIMIT :limit OFFSET :offset",
            {**wanted, "limit": limit, "offset": offset},
        )
        ranking = Ranking(total=total)
        for capacity, chart in rows:
            try:
                read = (
                    msgspec.json.decode(capacity, type=Capacity),
                    msgspec.json.decode(chart, type=list[Point]),
                )
            except (TypeError, *BAD_JSON):
                self._runs.damaged += 1
                continue
            ranking.root_modules.append(read[0])
            ranking.points.append(read[1])
        return ranking

    def least_headroom(self, since: str) -> float:
        """Among the root modules that have run since then. It is 1 when there are none."""
        query = (
            "SELECT headroom FROM summaries WHERE headroom < 1 AND last_run >= ? ORDER BY headroom LIMIT 1"
        )
        rows = checked(self._database.execute(query, [since]), list[tuple[float]])
        return rows[0][0] if rows else 1.0

    def _forget(self, module: str) -> None:
        for table in "summaries", "charts":
            self._database.execute(f"DELETE FROM {table} WHERE module = ?", [module])
