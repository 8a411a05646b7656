"""The store's one writer."""

import errno
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import TypeVar

from tfcoroner.errors import UserError
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import History, RedactedIncident
from tfcoroner.settings import Settings
from tfcoroner.store import boots, limits, record
from tfcoroner.store.database import ERRORS
from tfcoroner.store.digest import digest
from tfcoroner.store.folder import NotWrittenError
from tfcoroner.store.index import Index
from tfcoroner.store.query import Position
from tfcoroner.store.state_folder import StateFolder

_CHECKPOINT = "checkpoint"
_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")


class StoreInUseError(UserError):
    """Another process is the writer."""


class Store:
    """Not thread-safe, but any one thread may use it. After construction it raises only OSError."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clock = limits.SteadyClock()
        self._index: Index | None = None
        path = settings.state_path
        with ExitStack() as resources:
            try:
                self._folder = StateFolder(path)
                resources.callback(self._folder.close)
                self._state, self._incidents = self._folder.state, self._folder.incidents
                self._boots = boots.Boots(self._state)
                self._start()
            except BlockingIOError:
                raise StoreInUseError(
                    f"Another tfcoroner is already writing to {path}. Stop it, or choose another --state-dir."
                ) from None
            except OSError as error:
                fix = "Run with sudo" if isinstance(error, PermissionError) else "Mend that"
                raise UserError(
                    f"Cannot keep incidents in {path}: {error.strerror}. {fix}, or use another --state-dir."
                ) from None
            self._resources = resources.pop_all()

    def put(self, incident: RedactedIncident, attachments: Sequence[Attachment] | None, *, job: str) -> None:
        """Stores or replaces the incident. With `attachments` None, it keeps the files that it had."""
        if not isinstance(incident, RedactedIncident):
            raise TypeError("Only a redacted incident may be stored.")
        before = self._load(incident.id, with_files=attachments is None)
        if attachments is None:
            attachments = before.attachments if before else []

        def store(index: Index) -> OSError | None:
            try:
                Position.of(incident)
                stored, pieces = record.encode(
                    incident,
                    attachments,
                    job=before.header.job if before else digest(job),
                    sequence=before.header.sequence if before else index.totals()[2] + 1,
                    stored=before.header.stored if before else time.time(),
                    uptime=before.header.uptime if before else boots.uptime(),
                )
            except (ValueError, TypeError) as error:
                raise OSError(errno.EINVAL, f"Incident {incident.id} cannot be stored: {error}") from None
            with index.changing(self._incidents):
                try:
                    self._incidents.write(record.file_name(incident.id), pieces)
                except NotWrittenError as error:
                    # Nothing changed, so the index is sealed again: a full disk costs no rebuild.
                    return error
                index.add(stored, sum(map(len, pieces)))
                self._enforce_limits(index, [stored.header.job], spare=incident.id)
            return None

        if failure := self._with_index(store):
            raise failure

    def withdraw(self, incident_id: str) -> None:
        def remove(index: Index) -> None:
            with index.changing(self._incidents):
                self._remove(index, [incident_id])

        if record.ID.fullmatch(incident_id):
            self._with_index(remove)

    def prune(self) -> None:
        def enforce(index: Index) -> None:
            with index.changing(self._incidents):
                self._enforce_limits(index, index.jobs_with_more_than(self._settings.max_incidents_per_job))

        self._with_index(enforce)

    def check(self) -> None:
        """Makes again what was deleted, and raises if nothing can be written now."""
        self._folder.mend()
        self._folder.try_a_write()

    def get(self, incident_id: str) -> RedactedIncident | None:
        stored = self._load(incident_id)
        return stored.incident if stored else None

    def unfinished(self) -> list[RedactedIncident]:
        """Those that are not final, oldest first."""
        try:
            ids = self._with_index(Index.unfinished)
        except OSError:
            ids = sorted(record.stored_ids(self._incidents))
        return [incident for incident in map(self.get, ids) if incident and not incident.final]

    def history(self, incident: RedactedIncident) -> History:
        return self._with_index(lambda index: index.history(incident))

    def save_checkpoint(self, content: bytes, *, durable: bool = False) -> None:
        self._folder.mend()
        self._state.write(_CHECKPOINT, [content], durable=durable)

    def load_checkpoint(self) -> bytes | None:
        try:
            return self._state.read(_CHECKPOINT) or None
        except OSError as error:
            _log.warning("Cannot read the checkpoint, so no run is resumed: %s.", error.strerror)
            return None

    def close(self) -> None:
        if self._index is not None:
            self._index.close()
            self._index = None
        self._resources.close()

    def _start(self) -> None:
        try:
            with suppress(*ERRORS):
                self._index = Index.for_writing(self._state, self._incidents)
            self.prune()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # A runner's disk fills and empties with its jobs. Metrics and the API work meanwhile.
            _log.warning("%s is full. No incident can be stored until there is room.", self._state.path)

    def _with_index(self, action: Callable[[Index], _Result]) -> _Result:
        """Runs `action`, and runs it again on a rebuilt index if the index turns out to be unsound."""
        self._folder.mend()
        if self._index is not None:
            with suppress(*ERRORS):
                if self._index.is_in(self._state) and self._index.describes(self._incidents):
                    return action(self._index)
            self._index.close()
            self._index = None
        try:
            self._index = Index.rebuilt(self._state, self._incidents)
            return action(self._index)
        except ERRORS as error:
            code = errno.ENOSPC if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL else errno.EIO
            raise OSError(code, f"{os.strerror(code)} (writing the index: {error})") from None

    def _enforce_limits(self, index: Index, jobs: Iterable[str], *, spare: str | None = None) -> None:
        settings = self._settings
        if index.totals()[0]:
            self._boots.note_clock()
        oldest = self._clock.now() - settings.max_age_days * 86_400
        expired = (one for one in index.stored_before(oldest) if one != spare)
        self._remove(index, [one for one in expired if not self._is_younger(one, oldest)])
        for job in jobs:
            self._remove(
                index, limits.over_job_quota(index, job, settings.max_incidents_per_job, spare=spare)
            )
        excess_count = index.totals()[0] - settings.max_incidents
        self._remove(index, limits.over_store_limit(index, excess_count, by_bytes=False, spare=spare))
        excess_bytes = index.totals()[1] - settings.max_disk_bytes
        self._remove(index, limits.over_store_limit(index, excess_bytes, by_bytes=True, spare=spare))

    def _is_younger(self, incident_id: str, oldest: float) -> bool:
        """Whether it only looks old, because the clock was behind when it was stored."""
        with suppress(record.DamagedError, PermissionError):
            stored = record.load(self._incidents, incident_id)
            return stored is not None and self._boots.stored_at(stored.header) >= oldest
        return False

    def _remove(self, index: Index, ids: Iterable[str]) -> None:
        for incident_id in ids:
            self._incidents.remove(record.file_name(incident_id))
            index.remove(incident_id)

    def _load(self, incident_id: str, *, with_files: bool = False) -> record.Record | None:
        try:
            return record.load(self._incidents, incident_id, with_files=with_files)
        except record.DamagedError as error:
            _log.warning("Stored incident %s cannot be read: %s.", incident_id, error)
            return None
