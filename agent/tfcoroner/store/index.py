"""An SQLite index of the incidents. It holds nothing that cannot be rebuilt from their files.

So it is written with no journal file and no sync. Its seal says which state of the folder it describes,
and is taken off during each change: an index that a crash left behind is never believed.
"""

import os
import sqlite3
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
from msgspec import Meta

from tfcoroner.model.incident import History, Incident, rfc3339
from tfcoroner.store import record
from tfcoroner.store.database import ERRORS, checked, connect
from tfcoroner.store.folder import Folder
from tfcoroner.store.query import Facets, Filters, Position, id_time_ms

FILE = "index.sqlite"
BLOCK_BYTES = 4096
_VERSION = 3
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_SCHEMA = """
CREATE TABLE seal (version INTEGER, folder_changed_ns INTEGER, boot_id TEXT);
CREATE TABLE incidents (
    id TEXT PRIMARY KEY, time_ms INTEGER,
    cause TEXT, role TEXT, provider TEXT, version TEXT, project TEXT, signature TEXT, owner TEXT,
    final INTEGER, job TEXT, sequence INTEGER, stored REAL, bytes INTEGER
) WITHOUT ROWID;
CREATE INDEX by_time ON incidents (time_ms);
CREATE INDEX by_cause ON incidents (cause, time_ms);
CREATE INDEX by_role ON incidents (role, time_ms);
CREATE INDEX by_provider ON incidents (provider, time_ms);
CREATE INDEX by_project ON incidents (project, time_ms);
CREATE INDEX by_signature ON incidents (signature, time_ms);
CREATE INDEX by_job ON incidents (job, sequence, bytes);
"""
_DAMAGED_JOB = "damaged"
_MAX_OWNERS = 5
_Id = Annotated[str, Meta(pattern=rf"(?a)\A{record.ID.pattern}\Z")]
_TimeMs = Annotated[int, Meta(ge=-62_135_596_800_000, lt=253_402_300_800_000)]
"""The years 1 to 9999."""


class Holding(NamedTuple):
    job: str
    incidents: int
    size: int
    oldest_sequence: record.SequenceNumber


class Index:
    def __init__(self, database: sqlite3.Connection, inode: int | None = None) -> None:
        self._database = database
        self._inode = inode

    @classmethod
    def for_reading(cls, state: Folder) -> Self:
        return cls(_connect(state, "ro"))

    @classmethod
    def in_memory(cls, incidents: Folder) -> Self:
        index = cls(sqlite3.connect(":memory:", isolation_level=None))
        index._fill(incidents)
        return index

    @classmethod
    def for_writing(cls, state: Folder, incidents: Folder) -> Self:
        """The last writer's index if it is sound, or else a new one. A power cut could have torn it."""
        with suppress(*ERRORS, OSError):
            index = cls(_connect(state, "rw"), state.status(FILE).st_ino)
            with suppress(*ERRORS, OSError):
                if (
                    index.describes(incidents)
                    and index._rows("SELECT boot_id FROM seal") == [(_BOOT_ID.read_text(),)]
                    and index._rows("PRAGMA integrity_check(1)") == [("ok",)]
                ):
                    return index
            index.close()
        return cls.rebuilt(state, incidents)

    @classmethod
    def rebuilt(cls, state: Folder, incidents: Folder) -> Self:
        state.remove(FILE)
        os.close(state.touch(FILE))
        index = cls(_connect(state, "rw"), state.status(FILE).st_ino)
        try:
            index._fill(incidents)
            with suppress(OSError):
                index._database.execute("UPDATE seal SET boot_id = ?", [_BOOT_ID.read_text()])
        except BaseException:
            index.close()
            raise
        return index

    def close(self) -> None:
        self._database.close()

    def is_in(self, state: Folder) -> bool:
        """False once someone has deleted or replaced the file."""
        try:
            return state.status(FILE).st_ino == self._inode
        except FileNotFoundError:
            return False

    def describes(self, incidents: Folder) -> bool:
        return self._seal() == [(_VERSION, incidents.changed_ns())]

    def is_being_changed(self, incidents: Folder) -> bool:
        return self._seal() == [(_VERSION, None)] and incidents.is_marked_busy()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN")
            yield

    @contextmanager
    def changing(self, incidents: Folder) -> Iterator[None]:
        """Meanwhile readers see the index as it was, and the mark tells them that the writer is alive."""
        with incidents.marked_busy():
            self._database.execute("UPDATE seal SET folder_changed_ns = NULL")
            with self.snapshot():
                yield
            self._database.execute("UPDATE seal SET folder_changed_ns = ?", [incidents.changed_ns()])

    def add(self, stored: record.Record, size: int) -> None:
        header, incident = stored.header, stored.incident
        self._insert(
            incident.id,
            Position.of(incident).time_ms,
            *msgspec.structs.astuple(Facets.of(incident)),
            incident.final,
            header.job,
            header.sequence,
            header.stored,
            whole_blocks(size),
        )

    def remove(self, incident_id: str) -> None:
        self._database.execute("DELETE FROM incidents WHERE id = ?", [incident_id])

    def positions(self, filters: Filters, after: Position | None, limit: int) -> list[Position]:
        return self._positions(filters, after, limit, backwards=False)

    def positions_back_from(self, filters: Filters, start: Position, limit: int) -> list[Position]:
        """Oldest first, `start` included."""
        return self._positions(filters, start, limit, backwards=True)

    def values_of(self, facet: Literal["role", "provider", "project"]) -> list[str]:
        query = f"SELECT DISTINCT {facet} FROM incidents WHERE {facet} IS NOT NULL ORDER BY 1"
        return [value for (value,) in checked(self._database.execute(query), list[tuple[str]])]

    def ids_starting(self, prefix: str) -> list[str]:
        return self._ids("id >= ?1 AND id < ?1 || '~' ORDER BY id DESC LIMIT 2", prefix)

    def damaged(self, filters: Filters, limit: int) -> list[str]:
        """The newest of those that could not be read when they were indexed, within the filters' times."""
        within = "time_ms >= coalesce(?, time_ms) AND time_ms <= coalesce(?, time_ms)"
        condition = f"cause IS NULL AND {within} ORDER BY time_ms DESC LIMIT ?"
        return self._ids(condition, filters.since_ms, filters.until_ms, limit)

    def unfinished(self) -> list[str]:
        return self._ids("NOT final ORDER BY sequence")

    def stored_before(self, timestamp: float) -> list[str]:
        return self._ids("stored < ?", timestamp)

    def history(self, incident: Incident) -> History:
        """Counts the incident once, whether or not it is stored yet."""
        query = (
            "SELECT owner, count(*), min(time_ms) FROM incidents WHERE signature = ? AND id != ? GROUP BY 1"
        )
        rows = self._database.execute(query, [incident.signature, incident.id])
        history, owners = History(first_seen=incident.time), Counter([Facets.of(incident).owner])
        earliest_ms = Position.of(incident).time_ms
        for owner, count, first_ms in checked(rows, list[tuple[str | None, int, _TimeMs]]):
            history.occurrences += count
            owners[owner] += count
            if first_ms < earliest_ms:
                earliest_ms, history.first_seen = first_ms, rfc3339(first_ms / 1000)
        if len(known := {owner: count for owner, count in owners.items() if owner}) > 1:
            history.by_owner = dict(sorted(known.items(), key=lambda one: (-one[1], one[0]))[:_MAX_OWNERS])
        return history

    def totals(self) -> tuple[int, int, int]:
        """The count, the bytes and the last sequence number."""
        query = "SELECT count(*), coalesce(sum(bytes), 0), coalesce(max(sequence), 0) FROM incidents"
        return checked(self._database.execute(query), tuple[tuple[int, int, record.SequenceNumber]])[0]

    def largest_holdings(self, *, by_bytes: bool, limit: int) -> list[Holding]:
        rows = self._database.execute(
            "SELECT job, count(*), sum(bytes), min(sequence) FROM incidents GROUP BY job"
            f" ORDER BY {'sum(bytes)' if by_bytes else 'count(*)'} DESC, min(sequence) LIMIT ?",
            [limit],
        )
        return checked(rows, list[Holding])

    def jobs_with_more_than(self, count: int) -> list[str]:
        query = "SELECT job FROM incidents GROUP BY job HAVING count(*) > ?"
        return [job for (job,) in checked(self._database.execute(query, [count]), list[tuple[str]])]

    def of_job(self, job: str) -> list[tuple[str, int, int]]:
        """Ids, sizes and sequence numbers, most expendable first: those still being written go last."""
        query = "SELECT id, bytes, sequence FROM incidents WHERE job = ? ORDER BY final DESC, sequence"
        return checked(self._database.execute(query, [job]), list[tuple[_Id, int, int]])

    def _fill(self, incidents: Folder) -> None:
        self._database.executescript(_SCHEMA)
        changed_ns = incidents.changed_ns()
        with self.snapshot():
            for incident_id in record.stored_ids(incidents):
                with suppress(FileNotFoundError):
                    self._add_file(incidents, incident_id)
        self._database.execute("INSERT INTO seal VALUES (?, ?, NULL)", [_VERSION, changed_ns])

    def _add_file(self, incidents: Folder, incident_id: str) -> None:
        status = incidents.status(record.file_name(incident_id))
        if stat.S_ISDIR(status.st_mode):
            return
        try:
            if stored := record.load(incidents, incident_id):
                self.add(stored, status.st_size)
        except (record.DamagedError, PermissionError, ValueError, OverflowError):
            # It stays, for a person or a later release to read, until the limits remove it.
            place = (incident_id, id_time_ms(incident_id) or 0)
            unknown = [None] * len(Facets.__struct_fields__)
            self._insert(
                *place, *unknown, True, _DAMAGED_JOB, 0, status.st_mtime, whole_blocks(status.st_size)
            )

    def _insert(self, *row: object) -> None:
        self._database.execute(f"REPLACE INTO incidents VALUES ({', '.join('?' * len(row))})", row)

    def _positions(
        self, filters: Filters, start: Position | None, limit: int, *, backwards: bool
    ) -> list[Position]:
        wanted: dict[str, object] = {f"{name} = ?": value for name, value in filters.facets().items()}
        wanted |= {"time_ms >= ?": filters.since_ms, "time_ms <= ?": filters.until_ms}
        tests = [test for test, value in wanted.items() if value is not None]
        values = [value for value in wanted.values() if value is not None]
        comparison, order = (">=", "ASC") if backwards else ("<", "DESC")
        if start is not None:
            tests.append(f"(time_ms, id) {comparison} (?, ?)")
            values += [start.time_ms, start.id]
        query = f"SELECT time_ms, id FROM incidents WHERE {' AND '.join(tests) or 1}"
        rows = self._database.execute(
            f"{query} ORDER BY time_ms {order}, id {order} LIMIT ?", [*values, limit]
        )
        return [Position(*row) for row in checked(rows, list[tuple[int, _Id]])]

    def _ids(self, condition: str, *values: object) -> list[str]:
        rows = self._database.execute(f"SELECT id FROM incidents WHERE {condition}", values)
        return [incident_id for (incident_id,) in checked(rows, list[tuple[_Id]])]

    def _seal(self) -> list[tuple[object, ...]]:
        return self._rows("SELECT version, folder_changed_ns FROM seal")

    def _rows(self, query: str) -> list[tuple[object, ...]]:
        return self._database.execute(query).fetchall()


def whole_blocks(size: int) -> int:
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES


def _connect(state: Folder, mode: str) -> sqlite3.Connection:
    unsynced = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF" if mode == "rw" else ""
    # A reader that is stopped in mid-query must not hold up the writer, who would rather start afresh.
    return connect(state, FILE, mode, patience=0.5, pragmas=unsynced)
