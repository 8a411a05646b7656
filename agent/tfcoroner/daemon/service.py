"""`tfcoroner watch`, from its start to its stop."""

import gc
import importlib
import logging
import os
import select
import signal
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from tfcoroner import __version__
from tfcoroner.daemon import supervision
from tfcoroner.daemon.checkpoints import Checkpoints
from tfcoroner.daemon.history_worker import HistoryWorker
from tfcoroner.daemon.recorder import Recorder
from tfcoroner.daemon.socket.handlers import RequestHandler
from tfcoroner.daemon.socket.server import AgentSocket
from tfcoroner.daemon.upkeep import Upkeep
from tfcoroner.errors import UserError
from tfcoroner.host import procfs
from tfcoroner.model.run_record import ProcessRecord
from tfcoroner.model.sources import PROC_EVENTS, SOURCES
from tfcoroner.model.verdict import Role
from tfcoroner.outlets.delivery import open_delivery
from tfcoroner.outlets.delivery.otel_settings import sends_traces
from tfcoroner.outlets.delivery.targets import UPLOAD
from tfcoroner.outlets.http import HttpServer
from tfcoroner.outlets.http.live_routes import live_routes
from tfcoroner.outlets.metrics import LiveStats, Metrics
from tfcoroner.recording.faults import contained
from tfcoroner.recording.watcher import Watcher
from tfcoroner.settings import Settings
from tfcoroner.sources.base import SourceDownError
from tfcoroner.store.writer import Store
from tfcoroner.tracking.machine import Machine
from tfcoroner.tracking.memory import total_resident

if TYPE_CHECKING:
    from tfcoroner.recording.live.copies import LocalCopies

HEARTBEAT_SECONDS = 10.0
STALLED_SECONDS = 30.0
LAST_GRACE_SECONDS = 3.0
POLLING = "Polling instead, which misses brief processes and all exit statuses."

_log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        if settings.under and procfs.stat(settings.under) is None:
            raise UserError(f"There is no process {settings.under}. Give --under the pid of a running one.")
        self._settings = settings
        self._beat = time.monotonic()
        self._stopping = self._warm = False
        self._metrics = Metrics(self._live_stats)
        store = Store(settings)
        self._server = HttpServer(
            settings, self._metrics, self._is_healthy, live_routes(lambda: self._answers.live_runs())
        )
        self._delivery = open_delivery(settings, self._metrics)
        resources.callback(self._delivery.stop)
        self._historian = HistoryWorker(settings, self._metrics)
        self._recorder = Recorder(settings, store, self._metrics, self._delivery, self._historian)
        self.report = self._recorder.report
        if sends_traces(settings):
            from tfcoroner.daemon.trace_sender import TraceSender

            self._recorder.traces = TraceSender(self._metrics)
        self._checkpoints = Checkpoints(store, self._recorder)
        self._watcher = Watcher(settings, Machine(settings), self, since=self._checkpoints.since)
        resources.callback(self._watcher.close)
        self._copies = self._publish_live_runs() if settings.upload_url else None
        self._upkeep = Upkeep(store, self._recorder, self._metrics, self._server.tokens)
        self._answers = RequestHandler(
            settings, self._watcher, self._recorder, self._delivery, self._historian, self._upkeep
        )
        self._watcher.poller.register(self._answers.wake_up, select.EPOLLIN)
        self._answers.status.url = self._server.url
        self._agent = self._open_agent_socket()
        if self._agent:
            resources.callback(self._agent.close)
            self._watcher.poller.register(self._agent, select.EPOLLIN)
            self._upkeep.repairs.append(partial(self._listen_again, self._agent))

    def run(self) -> None:
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, self._ask_to_stop)
        if PROC_EVENTS in self._settings.without:
            _log.warning("Source proc-events is off. %s", POLLING)
        self._watcher.start()
        self._checkpoints.restore(self._watcher, self._settings, self._copies)
        self._recorder.start()
        self._historian.start()
        self._checkpoints.keep(self._watcher, time.monotonic())
        self._server.start()
        gc.freeze()
        supervision.lock_memory()
        _log.info(
            "tfcoroner %s is watching. Listening on %s; incidents go to %s",
            __version__,
            self._server.url,
            self._settings.state_path,
        )
        supervision.notify("READY=1")
        heartbeat = min(HEARTBEAT_SECONDS, (supervision.watchdog_seconds() or 60) / 3)
        while not (self._stopping or self._upkeep.folder_is_gone):
            self._step(heartbeat)
        self._stop()
        if not self._stopping:
            raise UserError(f"{self._settings.state_path} is gone. Make it again, or restart the service.")

    def process_started(self, role: Role) -> None:
        self._metrics.process_started(role)
        if not self._warm:
            # Loaded with the first run: an idle daemon is smaller, and a death finds it ready.
            self._warm = True
            self._recorder.later(_load_analysis)

    def source_changed(self, source: str, down: SourceDownError | None) -> None:
        if source in SOURCES:
            self._metrics.source_up(source, down is None)
            self._answers.status.sources[source] = (str(down), down.fix) if down else None
        if down is None:
            _log.info("Source %s is up.", source)
        else:
            then = POLLING if source == PROC_EVENTS else ""
            _log.warning("Source %s is down: %s. %s %s", source, str(down).rstrip("."), down.fix or "", then)

    def events_lost(self, source: str, count: int) -> None:
        if source in SOURCES:
            self._metrics.events_lost(source, count)

    def _step(self, heartbeat: float) -> None:
        ready = self._watcher.step(heartbeat)
        now = time.monotonic()
        with contained("serving"):
            if self._answers.wake_up in ready:
                self._answers.run_errands()
            if self._agent and self._agent.fileno() in ready:
                self._agent.accept()
            self._checkpoints.keep(self._watcher, now)
            self._upkeep.keep(now)
        if now - self._beat > heartbeat / 2 and self._recorder.is_alive():
            self._beat = now
            supervision.notify("WATCHDOG=1")

    def _stop(self) -> None:
        supervision.notify("STOPPING=1")
        started, tracker = time.monotonic(), self._watcher.tracker
        deadline = started + self._settings.flush_seconds
        self._watcher.drain()
        grace = min(LAST_GRACE_SECONDS, self._settings.flush_seconds / 2)
        ended = tracker.unsettled()
        while (ended := ended & tracker.unsettled()) and time.monotonic() < started + grace:
            self._watcher.step(0.1)
        tracker.finalise_troubled(time.monotonic())
        self._checkpoints.keep(self._watcher, time.monotonic(), force=True)
        self._recorder.drain(max(0.1, deadline - time.monotonic()))
        asked = self._historian.hurry_until(deadline)
        if waiting := self._delivery.flush(max(0.1, deadline - time.monotonic())):
            _log.warning("%d incidents are not yet delivered. They stay queued for the next start.", waiting)
        publisher = self._watcher.publisher
        while publisher and publisher.has_unsent_ends() and time.monotonic() < deadline:
            publisher.step(time.monotonic())
            time.sleep(0.02)
        if not self._historian.wait(asked, deadline) or (publisher and publisher.has_unsent_ends()):
            _log.warning("Some runs are not yet in the bucket. They are sent after the next start.")
        if self._recorder.traces and not self._recorder.traces.flush(deadline):
            _log.warning("Some traces did not reach the OpenTelemetry collector, and are lost.")
        self._server.stop()

    def _publish_live_runs(self) -> "LocalCopies":
        from tfcoroner.recording.live.copies import LocalCopies
        from tfcoroner.recording.live.publisher import Publisher

        def is_awaited(key: str) -> bool:
            # In this order, since the recorder queues an incident before it lets go of the run.
            return self._recorder.holds(key) or self._delivery.awaits_upload(key)

        copies = LocalCopies(self._settings.state_path)
        publisher = Publisher(self._settings, lambda: self._watcher.tracker.runs, is_awaited, copies)
        publisher.on_failure = partial(self._metrics.delivery_failed, UPLOAD)
        self._watcher.publisher = publisher
        return copies

    def _ask_to_stop(self, *_: object) -> None:
        self._stopping = True
        os.eventfd_write(self._answers.wake_up, 1)

    def _open_agent_socket(self) -> AgentSocket | None:
        try:
            return AgentSocket(self._settings.socket_path, self._answers.answer)
        except UserError as error:
            if self._settings.socket:
                raise
            _log.warning("%s Until then, explain and flush will not work.", error)
            return None

    def _listen_again(self, agent: AgentSocket) -> None:
        if agent.listen_again_if_deleted():
            self._watcher.poller.register(agent, select.EPOLLIN)

    def _is_healthy(self) -> bool:
        return time.monotonic() - self._beat < STALLED_SECONDS

    def _live_stats(self) -> LiveStats:
        """Called on the server's thread, so it copies before it iterates."""
        runs = list(self._watcher.tracker.runs.values())
        groups: defaultdict[tuple[str, str | None], list[ProcessRecord]] = defaultdict(list)
        processes = [process for run in runs for process in list(run.alive.values())]
        processes += self._watcher.tracker.orphans.measured()
        for process in processes:
            groups[process.role, process.provider.name].append(process)
        stalls = [run.observed.stall for run in runs if run.record.ended is None]
        return LiveStats(
            processes=Counter[str](process.role for process in processes),
            resident_bytes={labels: total_resident(group) for labels, group in groups.items()},
            limit_usage_ratio=max((run.usage_ratio for run in runs if run.record.ended is None), default=0.0),
            stalled=Counter[str](stall.waiting[0].kind for stall in stalls if stall),
        )


def watch(settings: Settings) -> None:
    supervision.protect_process()
    supervision.favour_the_watcher()
    with ExitStack() as resources:
        Service(settings, resources).run()


def _load_analysis() -> None:
    for module in "recording.conclude", "recording.incident", "recording.past_runs", "conditions.stack_job":
        importlib.import_module(f"tfcoroner.{module}")
