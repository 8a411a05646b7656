"""Reads the store, whether or not its writer is running. It changes nothing there."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from tfcoroner.errors import UserError
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import History, RedactedIncident
from tfcoroner.store import record
from tfcoroner.store.database import ERRORS
from tfcoroner.store.folder import Folder
from tfcoroner.store.index import Index
from tfcoroner.store.query import (
    CORE,
    DEFAULT_LIMIT,
    Filters,
    NoSuchIncidentError,
    Page,
    Position,
    normal_prefix,
    only_match,
)

_Result = TypeVar("_Result")


class UnreadableError(UserError):
    """The store, or an incident in it, is there and cannot be read."""


class DamagedIncidentError(UnreadableError):
    def __init__(self, incident_id: str, reason: str, file: Path) -> None:
        self.without_path = f"Cannot read incident {incident_id}: {reason}. Others are not affected"
        super().__init__(f"{self.without_path}; see {file}.")


class StoreReader:
    """Thread-safe. Raises UnreadableError, or a plain UserError when the request is at fault."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.place = str(path)

    def page(
        self, filters: Filters | None = None, cursor: str | None = None, limit: int = DEFAULT_LIMIT
    ) -> Page:
        after = Position.from_cursor(cursor) if cursor else None
        page = Page([])
        with self._folders() as folders:
            if folders is None:
                return page
            positions = _ask(*folders, lambda index: index.positions(filters or Filters(), after, limit + 1))
            for position in positions[:limit]:
                try:
                    if stored := record.load(folders[1], position.id):
                        page.incidents.append(stored.incident)
                except record.DamagedError:
                    page.damaged.append(position.id)
            if filters and filters.facets() and not after:
                # What a damaged incident would match is not known, so no filter may hide it.
                page.damaged += _ask(*folders, lambda index: index.damaged(filters, DEFAULT_LIMIT))
        if len(positions) > limit:
            page.next = positions[limit - 1].cursor
        return page

    def cursor_before(self, filters: Filters, cursor: str, limit: int) -> str | None:
        """The cursor of the page before the one at `cursor`. The first page has none."""
        start = Position.from_cursor(cursor)
        newer: list[Position] = self._answer(
            lambda index: index.positions_back_from(filters, start, limit + 1), []
        )
        return newer[limit].cursor if len(newer) > limit else None

    def choices(self) -> dict[str, list[str]]:
        """For the filters that take names, each name that would find an incident."""

        def ask(index: Index) -> dict[str, list[str]]:
            core = [CORE] if CORE in index.values_of("role") else []
            return {"provider": core + index.values_of("provider"), "project": index.values_of("project")}

        return self._answer(ask, {})

    def recounted(self, incidents: Sequence[RedactedIncident]) -> list[RedactedIncident]:
        """Copies whose history counts what is stored now. The stored one counts what was stored then."""

        def ask(index: Index) -> list[RedactedIncident]:
            alike = {incident.signature: incident for incident in incidents if incident.signature}
            now = {signature: index.history(incident) for signature, incident in alike.items()}
            return [_with_count(each, now[each.signature]) if each.signature else each for each in incidents]

        return self._answer(ask, list(incidents))

    def kept(self, ids: Iterable[str | None]) -> set[str]:
        """Those of these incidents that are still stored."""
        found = set()
        with self._folders() as folders:
            for incident_id in set(filter(None, ids)):
                with suppress(FileNotFoundError):
                    if folders and record.ID.fullmatch(incident_id):
                        folders[1].status(record.file_name(incident_id))
                        found.add(incident_id)
        return found

    def get(self, prefix: str | None = None) -> RedactedIncident:
        """The incident whose id starts with `prefix`, or else the newest."""
        return self._find(prefix, with_files=False).incident

    def attachments(self, incident_id: str) -> list[Attachment]:
        return self._find(incident_id, with_files=True).attachments

    def get_with_attachments(self, prefix: str | None = None) -> tuple[RedactedIncident, list[Attachment]]:
        """Both from one version of an incident that may still be changing."""
        stored = self._find(prefix, with_files=True)
        return stored.incident, stored.attachments

    def _find(self, prefix: str | None, *, with_files: bool) -> record.Record:
        prefix = None if prefix is None else normal_prefix(prefix)
        with self._folders() as folders:
            ids = _candidates(*folders, prefix) if folders else []
            incident_id = only_match(prefix, ids, self.place)
            try:
                stored = folders and record.load(folders[1], incident_id, with_files=with_files)
            except record.DamagedError as error:
                file = self.path / record.FOLDER / record.file_name(incident_id)
                raise DamagedIncidentError(incident_id, str(error), file) from None
        if not stored:
            raise NoSuchIncidentError(
                f"There is no incident {incident_id} in {self.path}. See `tfcoroner list`."
            )
        return stored

    def _answer(self, question: Callable[[Index], _Result], if_empty: _Result) -> _Result:
        with self._folders() as folders:
            return _ask(*folders, question) if folders else if_empty

    @contextmanager
    def _folders(self) -> Iterator[tuple[Folder, Folder] | None]:
        """The state folder and that of the incidents, or None if nothing was ever stored."""
        try:
            with ExitStack() as stack:
                folders = None
                with suppress(FileNotFoundError):
                    state = stack.enter_context(Folder.open(self.path))
                    folders = state, stack.enter_context(state.child(record.FOLDER))
                yield folders
        except OSError as error:
            fix = "Run this with sudo." if isinstance(error, PermissionError) else "Check --state-dir."
            raise UnreadableError(
                f"Cannot read the incidents in {self.path}: {error.strerror}. {fix}"
            ) from None


def _with_count(incident: RedactedIncident, now: History) -> RedactedIncident:
    history = replace(
        incident.history or now, occurrences=now.occurrences, first_seen=now.first_seen, by_owner=now.by_owner
    )
    return replace(incident, history=history)


def _candidates(state: Folder, incidents: Folder, prefix: str | None) -> list[str]:
    if prefix is None:
        return [newest.id for newest in _ask(state, incidents, lambda it: it.positions(Filters(), None, 1))]
    if record.ID.fullmatch(prefix):
        return [prefix]
    return _ask(state, incidents, lambda it: it.ids_starting(prefix)) if prefix.isascii() and prefix else []


def _ask(state: Folder, incidents: Folder, question: Callable[[Index], _Result]) -> _Result:
    """Asks the index. Where that is missing, damaged or behind, the files give the same answer, slowly."""
    with suppress(*ERRORS, OSError), closing(Index.for_reading(state)) as index, index.snapshot():
        if index.describes(incidents) or index.is_being_changed(incidents):
            return question(index)
    with closing(Index.in_memory(incidents)) as index:
        return question(index)
