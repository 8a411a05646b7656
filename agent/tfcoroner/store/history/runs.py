"""The runs in the history's database. The caller opens and ends transactions.

Each run has tags: its job, its root module, and all that a filter can find it by. One index lists the runs of
each tag by time, and each tag counts its runs, so that no question takes longer as the history grows.
"""

import heapq
import sqlite3
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter

import msgspec

from tfcoroner.errors import UserError
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.past_run import PastRun, RootModule
from tfcoroner.store.database import checked
from tfcoroner.store.digest import digest
from tfcoroner.store.history.inbox import Entry
from tfcoroner.store.history.query import MODULE_FILTERS, RunFilters, place_of, tags_of

SCHEMA = (
    """CREATE TABLE runs (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, time_ms INTEGER, tags TEXT, record BLOB
    )""",
    "CREATE TABLE tags (tag INTEGER PRIMARY KEY, name TEXT UNIQUE, is_holder INTEGER, runs INTEGER)",
    "CREATE INDEX holders ON tags (runs DESC) WHERE is_holder",
    """CREATE TABLE tagged (
        tag INTEGER, time_ms INTEGER, sequence INTEGER, PRIMARY KEY (tag, time_ms, sequence)
    ) WITHOUT ROWID""",
)
MODULE = "module:"
_ALL, _JOB, _COMPARABLE = "all", "job:", "comparable:"
MAX_COMMANDS, MAX_MATCHES = 12, 1000
_MAX_UNPACKED_BYTES = 1 << 16
_DECODER = msgspec.json.Decoder(PastRun)


def module_tag(module: RootModule) -> str:
    return MODULE + digest(*(name or "" for name in module))


class Runs:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.touched: set[str] = set()
        """The tags of the root modules that have gained or lost runs."""
        self.damaged = 0

    def add(self, entries: Iterable[Entry]) -> list[Entry]:
        """Returns those that are new. Of two records of one run, the first that knows its outcome stays."""
        added, gains, numbers = [], Counter[int](), dict[str, int]()
        for entry in entries:
            run, module = entry.run, module_tag(entry.run.root_module)
            query = "SELECT sequence, record FROM runs WHERE id = ?"
            sequence, record = self._database.execute(query, [run.id]).fetchone() or (None, b"")
            if sequence is not None:
                if run.outcome == "unknown" or (
                    (known := self._unpack(record)) and known.outcome != "unknown"
                ):
                    continue
                self._count(gains)
                self._remove(sequence)
                numbers.clear()
            names = {_ALL, _JOB + entry.job, module, *tags_of(run)}
            names |= {f"{_COMPARABLE}{module}:{run.command}"} if run.is_comparable else set()
            numbers |= {name: self._tag_made(name) for name in names if name not in numbers}
            tags, time_ms = [numbers[name] for name in names], place_of(run)[0]
            # Compressed for its checksum as much as for its size.
            row = sequence, run.id, time_ms, " ".join(map(str, tags)), zlib.compress(msgspec.json.encode(run))
            sequence = self._database.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", row).lastrowid
            listed = [(tag, time_ms, sequence) for tag in tags]
            self._database.executemany("INSERT INTO tagged VALUES (?, ?, ?)", listed)
            gains.update(tags)
            self.touched.add(module)
            added.append(entry)
        self._count(gains)
        return added

    def prune(self, oldest_ms: int, most_runs: int, *, most_removed: int) -> bool:
        """Returns whether the history is now within its limits."""
        for _ in range(most_removed):
            everything, count = self._tag(_ALL)
            if (oldest := self._oldest(everything)) is None or (
                oldest[0] >= oldest_ms and count <= most_runs
            ):
                return True
            if oldest[0] >= oldest_ms:
                # A flood comes from one job, or goes to one root module, and pays for its own room.
                query = "SELECT tag FROM tags WHERE is_holder ORDER BY runs DESC, tag LIMIT 1"
                oldest = (
                    self._oldest(checked(self._database.execute(query), tuple[tuple[int]])[0][0]) or oldest
                )
            self._remove(oldest[1])
        return False

    def count(self, tag: str = _ALL) -> int:
        return self._tag(tag)[1]

    def newest_first(self, filters: RunFilters, tags: Collection[str] = ()) -> Iterator[PastRun]:
        """It reads as it is asked, so use it within one transaction."""
        choices = [[self._tag(tag)] for tag in tags]
        choices += (self._tags_matching(name, filters) for name in filters.names)
        choices.sort(key=lambda choice: sum(count for _, count in choice))
        rarest, *others = ([tag for tag, _ in choice] for choice in choices or [[self._tag(_ALL)]])
        also = "".join(
            f" AND EXISTS (SELECT 1 FROM tagged WHERE tag IN ({', '.join(map(str, choice))})"
            " AND time_ms = it.time_ms AND sequence = it.sequence)"
            for choice in others
        )
        query = (
            "SELECT it.time_ms, record FROM tagged AS it CROSS JOIN runs USING (sequence)"
            f" WHERE tag = ? AND it.time_ms BETWEEN ? AND ?{also} ORDER BY it.time_ms DESC"
        )
        each = [self._database.execute(query, [tag, filters.since_ms, filters.until_ms]) for tag in rarest]
        rows = heapq.merge(*each, key=itemgetter(0), reverse=True) if len(each) != 1 else each[0]
        for _, together in groupby(rows, key=itemgetter(0)):
            runs = filter(None, (self._unpack(record) for _, record in together))
            yield from sorted(runs, key=lambda run: run.id, reverse=True)

    def latest(self, count: int, *tags: str) -> list[PastRun]:
        """Oldest first."""
        return list(islice(self.newest_first(RunFilters(), tags), count))[::-1]

    def latest_good(self, like: PastRun, count: int) -> list[PastRun]:
        return self.latest(count, f"{_COMPARABLE}{module_tag(like.root_module)}:{like.command}", "outcome:ok")

    def latest_whole(self, module: str, count: int) -> Iterator[PastRun]:
        """For each of the root module's commonest commands, the latest runs that are comparable."""
        query = (
            "SELECT name FROM tags WHERE name > ?1 || ':' AND name < ?1 || ';' ORDER BY runs DESC LIMIT ?2"
        )
        commands = self._database.execute(query, [_COMPARABLE + module, MAX_COMMANDS])
        for (name,) in checked(commands, list[tuple[str]]):
            yield from self.latest(count, name)

    def with_ids(self, ids: Iterable[str]) -> Iterator[PastRun]:
        query = "SELECT record FROM runs WHERE id = ?"
        rows = (row for run_id in ids for row in self._database.execute(query, [run_id]))
        return filter(None, (self._unpack(record) for (record,) in rows))

    def arrived_after(self, sequence: int, limit: int) -> list[tuple[int, PastRun | None]]:
        query = "SELECT sequence, record FROM runs WHERE sequence > ? ORDER BY sequence LIMIT ?"
        return [(at, self._unpack(record)) for at, record in self._database.execute(query, [sequence, limit])]

    def _tag(self, name: str) -> tuple[int, int]:
        """Its number and how many runs have it, or zeros."""
        rows = self._database.execute("SELECT tag, runs FROM tags WHERE name = ?", [name])
        return next(iter(checked(rows, list[tuple[int, int]])), (0, 0))

    def _tags_matching(self, name: str, filters: RunFilters) -> list[tuple[int, int]]:
        """As `_tag`, for each tag that satisfies one of the filters."""
        typed = filters.names[name]
        if not (filters.by_part and name in MODULE_FILTERS):
            return [self._tag(f"{name}:{typed}")]
        query = "SELECT name, tag, runs FROM tags WHERE name > ?1 || ':' AND name < ?1 || ';'"
        rows = checked(self._database.execute(query, [name]), list[tuple[str, int, int]])
        found = [(tag, runs) for text, tag, runs in rows if filters.matches(typed, text.partition(":")[2])]
        if len(found) > MAX_MATCHES:
            raise UserError(f"The {name} {typed[:40]!r} matches over {MAX_MATCHES:,} names. Type more of it.")
        return found

    def _tag_made(self, name: str) -> int:
        row = name, name.startswith((_JOB, MODULE))
        self._database.execute("INSERT OR IGNORE INTO tags VALUES (NULL, ?, ?, 0)", row)
        return self._tag(name)[0]

    def _count(self, gains: Counter[int]) -> None:
        self._database.executemany("UPDATE tags SET runs = runs + ?2 WHERE tag = ?1", gains.items())
        gains.clear()

    def _oldest(self, tag: int) -> tuple[int, int] | None:
        """Its time and its sequence number."""
        query = "SELECT time_ms, sequence FROM tagged WHERE tag = ? ORDER BY time_ms LIMIT 1"
        return next(iter(checked(self._database.execute(query, [tag]), list[tuple[int, int]])), None)

    def _remove(self, sequence: int) -> None:
        execute = self._database.execute
        rows = execute("SELECT time_ms, tags FROM runs WHERE sequence = ?", [sequence])
        time_ms, tags = checked(rows, tuple[tuple[int, str]])[0]
        execute("DELETE FROM runs WHERE sequence = ?", [sequence])
        for tag in tags.split():
            execute(
                "DELETE FROM tagged WHERE tag = ? AND time_ms = ? AND sequence = ?", [tag, time_ms, sequence]
            )
            execute("UPDATE tags SET runs = runs - 1 WHERE tag = ?", [tag])
            [(name,)] = checked(execute("SELECT name FROM tags WHERE tag = ?", [tag]), tuple[tuple[str]])
            execute("DELETE FROM tags WHERE tag = ? AND runs = 0", [tag])
            if name.startswith(MODULE):
                self.touched.add(name)

    def _unpack(self, record: bytes) -> PastRun | None:
        try:
            unpacker = zlib.decompressobj()
            line = unpacker.decompress(record, _MAX_UNPACKED_BYTES)
            if unpacker.eof:
                return _DECODER.decode(line)
        except (zlib.error, TypeError, *BAD_JSON):
            pass
        self.damaged += 1
        return None
