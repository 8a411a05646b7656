"""The event loop: reads the sources, and drives the tracker with the real clock."""

import math
import os
import select
import time
from functools import partial
from typing import TYPE_CHECKING, Protocol, cast

from tfcoroner.conditions.monitor import ConditionMonitor
from tfcoroner.model.events import Lost
from tfcoroner.model.run_record import Snapshot
from tfcoroner.model.sources import EBPF, OFF, PROC_EVENTS
from tfcoroner.model.verdict import Role
from tfcoroner.recording.faults import log_fault
from tfcoroner.recording.sources import NAMES, Sources
from tfcoroner.settings import Settings
from tfcoroner.sources import polling
from tfcoroner.sources.base import SourceDownError
from tfcoroner.tracking.machine import Machine
from tfcoroner.tracking.tracker import Tracker

if TYPE_CHECKING:
    from tfcoroner.recording.live.publisher import Publisher
    from tfcoroner.sources.ebpf import EbpfSource

BATCH_SECONDS = 0.008
"""In a storm of execs the loop wakes no more often than this. The briefest provider lives about 40 ms."""
MAX_BACKLOG_READS = 200


class Sink(Protocol):
    def report(self, snapshot: Snapshot) -> None: ...

    def process_started(self, role: Role) -> None: ...

    def source_changed(self, source: str, down: SourceDownError | None) -> None: ...

    def events_lost(self, source: str, count: int) -> None: ...


class Watcher:
    def __init__(
        self,
        settings: Settings,
        machine: Machine,
        sink: Sink,
        *,
        since: float | None = None,
        peaks: bool = True,
    ) -> None:
        self.machine = machine
        self.tracker = Tracker(settings, self.machine, self)
        self.monitor = ConditionMonitor(
            settings, machine, self.tracker.runs, partial(log_fault, "reading stacks")
        )
        self.report, self.process_started = sink.report, sink.process_started
        self.publisher: Publisher | None = None
        self.poller = select.epoll()
        self._sink = sink
        self._polling = polling.Poller()
        self._poll_at = self._woke = 0.0
        self._rescan = self._is_stormy = False
        without = {*settings.without, *(() if peaks else ("taskstats",))}
        for name in NAMES:
            self.tracker.source_changed(name, OFF)
        self._sources = Sources(without, since, self.poller, self._source_changed)

    def start(self) -> None:
        """Opens the sources, and then adopts the runs that began earlier."""
        now = time.monotonic()
        self._sources.reopen(now)
        self._scan(now)

    def step(self, longest_wait: float) -> set[int]:
        """Handles one round of events. Returns the descriptors that were ready, the caller's among them."""
        now = time.monotonic()
        if self._is_stormy and (rest := self._woke + BATCH_SECONDS - now) > 0 and not self._sources.backlog:
            time.sleep(rest)
            now += rest
        due = min(
            self.tracker.deadline,
            self.monitor.deadline,
            self.publisher.deadline if self.publisher else math.inf,
            self._poll_at,
            self._sources.deadline,
            now + longest_wait,
        )
        ready = {fd for fd, _ in self.poller.poll(0 if self._sources.backlog else max(0.0, due - now))}
        now = time.monotonic()
        # A rest is a wake-up too, so it is taken only when events come thick and fast.
        self._is_stormy, self._woke = bool(ready) and now < self._woke + 2 * BATCH_SECONDS, now
        try:
            self._read(ready, now)
            if now >= self._sources.deadline:
                self._sources.reopen(now)
            if self._rescan:
                self._scan(now)
            if now >= self._poll_at:
                self._poll(now)
            self._tick(now)
        except Exception as error:
            log_fault("watching", error)
            self.tracker.deadline = self.monitor.deadline = now + 1
        return ready

    def drain(self) -> None:
        """Reads all that the sources hold, so that a report misses nothing that has already happened."""
        self._read(None, time.monotonic())
        for _ in range(MAX_BACKLOG_READS):
            if not self._sources.backlog:
                return
            self._read((), time.monotonic())

    def catch_up(self) -> None:
        """Learns of every process that has begun or ended by now, by polling if need be."""
        self.drain()
        self._poll(time.monotonic())

    def copy_output(self, pid: int, fds: list[int] | None) -> None:
        if source := self._sources.open.get(EBPF):
            ebpf = cast("EbpfSource", source)
            if fds is None:
                ebpf.unwatch(pid)
            else:
                ebpf.watch(pid, stdout=1 in fds, stderr=2 in fds)

    def close(self) -> None:
        self._sources.close()
        self.poller.close()

    def _tick(self, now: float) -> None:
        self.monitor.collect(now)
        has_sampled = False
        is_publishing = self.publisher is not None and now >= self.publisher.deadline
        if EBPF in self._sources.open and (is_publishing or now >= self.tracker.deadline):
            # Output waits in the kernel until it is asked for.
            self._read({self._sources.open[EBPF].fileno()}, now)
        if now >= self.tracker.deadline:
            if any(run.due <= now for run in self.tracker.runs.values()):
                self.drain()
            has_sampled = self.tracker.tick(now)
        if has_sampled or now >= self.monitor.deadline:
            self.monitor.ask(now, everyone=has_sampled)
        if self.publisher and is_publishing:
            self.publisher.step(now)

    def _read(self, ready: set[int] | tuple[()] | None, now: float) -> None:
        for event in self._sources.read(ready, now):
            if type(event) is Lost:
                self._sink.events_lost(event.source, event.count)
                self._rescan |= event.source == PROC_EVENTS
            try:
                self.tracker.handle(event, time.monotonic())
            except Exception as error:
                log_fault("handling an event", error)

    def _source_changed(self, source: str, down: SourceDownError | None) -> None:
        self.tracker.source_changed(source, f"down ({str(down).rstrip('.')})" if down else None)
        self._rescan |= source in (PROC_EVENTS, EBPF)
        self._poll_at = 0.0
        self._sink.source_changed(source, down)

    def _scan(self, now: float) -> None:
        self._rescan = False
        self.tracker.check_alive(now)
        for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdecimal()):
            self.tracker.notice(pid, time.monotonic(), now, late=True)

    def _poll(self, now: float) -> None:
        if PROC_EVENTS in self._sources.open:
            self._poll_at = float("inf")
            return
        self.tracker.check_alive(now)
        for event in self._polling.read(now):
            self.tracker.handle(event, now)
        self._poll_at = now + (polling.BUSY_SECONDS if self.tracker.runs else polling.IDLE_SECONDS)
