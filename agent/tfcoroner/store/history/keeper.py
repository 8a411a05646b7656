"""Opens the history in a state folder, takes in what waits, and holds it within its limits."""

import errno
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from tfcoroner.settings import Settings
from tfcoroner.store.database import ERRORS, connect
from tfcoroner.store.folder import Folder
from tfcoroner.store.history import inbox
from tfcoroner.store.history.good_versions import OLD_FILE
from tfcoroner.store.history.tables import LaterFormatError, Tables

FILE, DAMAGED_FILE = inbox.DATABASE, "runs.damaged"
CHECK_SECONDS = 0.01
"""Unless a reader has met damage, a check stops after this, so that a large history holds up no job."""
PATIENCE_SECONDS = 5.0
_FILES_AT_ONCE, _REMOVED_AT_ONCE = 256, 256
_ABANDONED_SECONDS = 3600
_CODES = {"BUSY": errno.EBUSY, "LOCKED": errno.EBUSY, "FULL": errno.ENOSPC, "READONLY": errno.EROFS}
_log = logging.getLogger(__name__)


class DamagedHistoryError(OSError):
    """The database cannot be used again."""


class OpenHistory:
    """For one thread and a short while. Its methods, and those of `tables`, fail as `open_history` says."""

    def __init__(self, state: Folder, waiting: Folder, tables: Tables) -> None:
        self._state, self._inbox, self.tables = state, waiting, tables

    def take_in(self) -> None:
        """A file goes only once its runs are safely in, and adding them twice is harmless."""
        if (old := self._old_list()) is not None:
            with self.tables.changing():
                self.tables.good_versions.take_in_old_file(old)
            self._state.remove(OLD_FILE)
        names = sorted(inbox.waiting(self._inbox), key=self._age)
        for start in range(0, len(names), _FILES_AT_ONCE):
            batch = names[start : start + _FILES_AT_ONCE]
            with self.tables.changing():
                self.tables.add(entry for name in batch for entry in inbox.read(self._inbox, name))
            for name in batch:
                with suppress(IsADirectoryError):
                    self._inbox.remove(name)

    def prune(self, settings: Settings, now: float, should_stop: Callable[[], bool]) -> None:
        """It does a little even if it should stop at once, so that it keeps up with what is added."""
        self._inbox.remove_partial_files(before=time.time() - _ABANDONED_SECONDS)
        oldest_ms = max(0, int(now - settings.max_run_age_days * 86_400) * 1000)
        while True:
            with self.tables.changing():
                is_done = self.tables.runs.prune(oldest_ms, settings.max_runs, most_removed=_REMOVED_AT_ONCE)
            if is_done or should_stop():
                return

    def _old_list(self) -> bytes | None:
        """One that cannot be read must not hold up the runs."""
        try:
            return self._state.read(OLD_FILE)
        except OSError:
            return None

    def _age(self, name: str) -> float:
        try:
            return self._inbox.status(name).st_mtime
        except FileNotFoundError:
            return 0


def has_history(state_path: Path) -> bool:
    """Raises OSError when that cannot be told."""
    with suppress(FileNotFoundError), Folder.open(state_path) as state:
        return not {inbox.FOLDER, OLD_FILE}.isdisjoint(state.names())
    return False


@contextmanager
def open_history(state_path: Path, *, patience: float = PATIENCE_SECONDS) -> Iterator[OpenHistory]:
    """Makes it if it is missing. Whatever goes wrong with it, here or in use, is raised as OSError."""
    with ExitStack() as resources, as_os_errors():
        state = resources.enter_context(Folder.open(state_path))
        folder = resources.enter_context(state.child(inbox.FOLDER, create=True))
        waiting = resources.enter_context(folder.child(inbox.INBOX, create=True))
        # Closing any descriptor of a file drops the locks that this process's other threads hold on it.
        if FILE not in folder.names():
            os.close(folder.touch(FILE))
        database = resources.enter_context(closing(connect(folder, FILE, "rw", patience=patience)))
        yield OpenHistory(state, waiting, Tables(database))


@contextmanager
def as_os_errors() -> Iterator[None]:
    try:
        yield
    except LaterFormatError as error:
        raise OSError(errno.ENOTSUP, str(error)) from None
    except ERRORS as error:
        kind = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").split("_")[1]
        if isinstance(error, sqlite3.OperationalError) and kind not in ("ERROR", "CORRUPT"):
            code = _CODES.get(kind, errno.EIO)
            raise OSError(code, os.strerror(code)) from None
        raise DamagedHistoryError(errno.EIO, "it is damaged") from None


def mark_as_suspect(state_path: Path) -> None:
    with suppress(OSError), Folder.open(state_path) as state, state.child(inbox.FOLDER) as folder:
        folder.write(inbox.CHECKED, [inbox.SUSPECT], durable=False)


@contextmanager
def open_to_keep(state_path: Path, *, patience: float = PATIENCE_SECONDS) -> Iterator[OpenHistory]:
    """As `open_history`, but it checks the database, and sets a damaged one aside."""
    with Folder.open(state_path) as state, state.child(inbox.FOLDER, create=True) as folder:
        checked = folder.read(inbox.CHECKED)
        try:
            with open_history(state_path, patience=patience) as history:
                if checked != inbox.stamp(folder):
                    history.tables.check(None if checked == inbox.SUSPECT else CHECK_SECONDS)
                yield history
        except DamagedHistoryError:
            folder.rename(FILE, DAMAGED_FILE)
            folder.remove(f"{FILE}-journal")
            _log.warning(
                "The history of runs is damaged, and starts afresh. See %s.", folder.path / DAMAGED_FILE
            )
            raise
        with suppress(OSError):
            if checked != (stamp := inbox.stamp(folder)):
                folder.write(inbox.CHECKED, [stamp], durable=False)
