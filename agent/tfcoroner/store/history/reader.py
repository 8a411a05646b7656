"""Answers from the history, whether or not a daemon is running. It first takes in the records that wait."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tfcoroner.store.history.keeper import (
    DamagedHistoryError,
    as_os_errors,
    has_history,
    mark_as_suspect,
    open_history,
)
from tfcoroner.store.history.query import Place, Ranking, RunFilters, RunPage
from tfcoroner.store.history.tables import Tables
from tfcoroner.store.reader import UnreadableError

_Answer = TypeVar("_Answer", RunPage, Ranking)


class HistoryReader:
    """Thread-safe. Raises UnreadableError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.place = str(path)

    def page(self, filters: RunFilters, after: Place | None, limit: int) -> RunPage:
        return self._ask(lambda tables: tables.page(filters, after, limit), RunPage())

    def ranking(self, filters: RunFilters, offset: int, limit: int, *, with_series: bool = False) -> Ranking:
        return self._ask(
            lambda tables: tables.ranking(filters, offset, limit, with_series=with_series), Ranking()
        )

    def _ask(self, question: Callable[[Tables], _Answer], if_empty: _Answer) -> _Answer:
        try:
            if not has_history(self.path):
                return if_empty
            with open_history(self.path) as history:
                notices = []
                try:
                    with as_os_errors():
                        history.take_in()
                        if isinstance(if_empty, Ranking):
                            history.tables.refresh_summaries()
                except DamagedHistoryError:
                    raise
                except OSError as error:
                    notices.append(
                        f"The latest runs are left out, as the history cannot be written: {error.strerror}."
                    )
                answer = question(history.tables)
        except OSError as error:
            fix = "Run this with sudo." if isinstance(error, PermissionError) else "Check --state-dir."
            if isinstance(error, DamagedHistoryError):
                mark_as_suspect(self.path)
                fix = "The next run sets it aside. To start afresh now, delete history/runs.sqlite there."
            raise UnreadableError(
                f"Cannot read the history in {self.path}: {error.strerror}. {fix}"
            ) from None
        if damaged := history.tables.runs.damaged:
            notices.append(f"Damaged records are left out: {damaged}.")
        answer.notices = notices
        return answer
