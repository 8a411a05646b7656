"""Keeps the sources open. One that fails is tried again, and the rest carry on."""

import select
from collections.abc import Callable, Collection, Iterator

from tfcoroner.model.events import Event, KernelLine
from tfcoroner.model.sources import EBPF, JOURNAL, KMSG, PROC_EVENTS, SOURCES
from tfcoroner.sources.base import Source, SourceDownError

PEAKS = "taskstats"
FIRST_RETRY_SECONDS = 1.0
LAST_RETRY_SECONDS = 600.0
# In the order in which they are read: an exec, then the output that follows it, and then the rest.
NAMES = tuple(dict.fromkeys((PROC_EVENTS, PEAKS, EBPF, *SOURCES)))


def open_source(name: str, since: float | None = None) -> Source:
    """Each is imported here, so that one that is off costs no memory."""
    if name == PROC_EVENTS:
        from tfcoroner.sources.connector import ConnectorSource

        return ConnectorSource()
    if name == PEAKS:
        from tfcoroner.sources.taskstats import TaskstatsSource

        return TaskstatsSource()
    if name == EBPF:
        from tfcoroner.sources.ebpf import EbpfSource

        return EbpfSource()
    if name == KMSG:
        from tfcoroner.sources.kmsg import KmsgSource

        return KmsgSource(since)
    from tfcoroner.sources.journal import JournalSource

    return JournalSource(since)


class Sources:
    def __init__(
        self,
        without: Collection[str],
        since: float | None,
        poller: select.epoll,
        changed: Callable[[str, SourceDownError | None], None],
    ) -> None:
        self.open: dict[str, Source] = {}
        self.backlog: set[str] = set()
        """Those that may have more to give, whatever their descriptors say."""
        self._poller, self._changed = poller, changed
        wanted = [name for name in NAMES if name not in without]
        if PROC_EVENTS in without and PEAKS in wanted:
            wanted.remove(PEAKS)
        self._since = dict.fromkeys(wanted, since)
        self._retry_at = dict.fromkeys(wanted, 0.0)
        self._wait = dict.fromkeys(wanted, 0.0)

    @property
    def deadline(self) -> float:
        return min(self._retry_at.values(), default=float("inf"))

    def reopen(self, now: float) -> None:
        for name in [name for name, due in self._retry_at.items() if due <= now]:
            try:
                source = open_source(name, self._since[name])
            except SourceDownError as error:
                self._fail(name, error, now)
                continue
            del self._retry_at[name]
            self.open[name], self._wait[name] = source, 0.0
            self._since[name] = self._since[name] or now
            self._poller.register(source.fileno(), select.EPOLLIN)
            self.backlog.add(name)
            self._changed(name, None)

    def read(self, ready: Collection[int] | None, now: float) -> Iterator[Event]:
        """With `ready` None, every source is read."""
        for name in NAMES:
            source = self.open.get(name)
            if source is None or not (ready is None or name in self.backlog or source.fileno() in ready):
                continue
            self.backlog.discard(name)
            try:
                events = source.read()
            except SourceDownError as error:
                self._poller.unregister(source.fileno())
                self.open.pop(name).close()
                self._fail(name, error, now)
                continue
            if events and name in (KMSG, JOURNAL):
                self.backlog.add(name)
                if isinstance(events[-1], KernelLine):
                    self._since[name] = events[-1].time
            yield from events

    def close(self) -> None:
        while self.open:
            self.open.popitem()[1].close()

    def _fail(self, name: str, error: SourceDownError, now: float) -> None:
        if not self._wait[name]:
            self._changed(name, error)
        self._wait[name] = min(LAST_RETRY_SECONDS, self._wait[name] * 4 or FIRST_RETRY_SECONDS)
        self._retry_at[name] = now + self._wait[name]
