"""What a summary asks for, and the summary of this machine's own runs."""

import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.summary import DEFAULT_SINCE, Summary
from tfcoroner.store.history.query import RunFilters, parse_cursor
from tfcoroner.store.history.reader import HistoryReader
from tfcoroner.store.query import MAX_LIMIT, Filters, Page
from tfcoroner.store.reader import StoreReader
from tfcoroner.summary.counting import earlier_start_ms, summarize
from tfcoroner.summary.ledger import Ledger

SUMMARY_FILTERS = ("since", "project")

Progress = Callable[[str], object]
"""It is told what is being read."""


def summary_filters(typed: Mapping[str, str | None]) -> Filters:
    since = (typed.get("since") or "").strip() or DEFAULT_SINCE
    filters = Filters.parse({"since": since, "project": typed.get("project")})
    return replace(filters, since_ms=max(0, filters.since_ms or 0))


class SummaryReading:
    """The steps that the summary of a machine and that of a fleet share."""

    def __init__(self, filters: Filters, progress: Progress) -> None:
        self.ledger = Ledger()
        self.notices: list[str] = []
        self.since_ms = filters.since_ms or 0
        self.incident_filters = replace(filters, since_ms=earlier_start_ms(self.since_ms))
        self.run_filters = RunFilters(
            names={"project": filters.project} if filters.project else {},
            since_ms=earlier_start_ms(self.since_ms),
        )
        self._progress = progress

    def read_incidents(self, page: Callable[[Filters, str | None, int], Page]) -> None:
        damaged: set[str] = set()
        for count, incident in enumerate(every_incident(page, self.incident_filters, damaged), 1):
            self.ledger.add_incident(incident)
            self._progress(f"Reading incidents: {count:,}")
        if damaged:
            self.notices.append(f"Damaged incidents are left out: {len(damaged)}.")

    def summary(self) -> Summary:
        counted = summarize(self.ledger.runs(), self.since_ms / 1000, time.time())
        return replace(counted, notices=list(dict.fromkeys(self.notices)))


def every_incident(
    page: Callable[[Filters, str | None, int], Page], filters: Filters, damaged: set[str]
) -> Iterator[RedactedIncident]:
    """Yields the incidents of every page, and adds the IDs of those that cannot be read to `damaged`."""
    cursor = None
    while True:
        found = page(filters, cursor, MAX_LIMIT)
        damaged.update(found.damaged)
        yield from found.incidents
        if (cursor := found.next) is None:
            return


def local_summary(state: Path, filters: Filters, progress: Progress = str) -> Summary:
    """Reads a page at a time, so that the history is never held for long."""
    reading, history = SummaryReading(filters, progress), HistoryReader(state)
    after, count = None, 0
    while True:
        page = history.page(reading.run_filters, after, MAX_LIMIT)
        reading.ledger.add_records(page.runs)
        reading.notices += page.notices
        count += len(page.runs)
        progress(f"Reading runs: {count:,}")
        if (after := parse_cursor(page.next)) is None:
            break
    reading.read_incidents(StoreReader(state).page)
    return reading.summary()
