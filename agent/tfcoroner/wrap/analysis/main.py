"""Watches the command's descendants, and reports their deaths once it has ended."""

import contextlib
import logging
import os
import select
import signal
import socket
import time
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tfcoroner.errors import UserError
from tfcoroner.host import cgroups, procfs
from tfcoroner.model.events import Exit
from tfcoroner.model.programs import base_name, tool_named
from tfcoroner.model.run_record import STDOUT, ProcessRecord, RunRecord, ScriptEnd, Snapshot
from tfcoroner.model.sources import EBPF, KMSG, PROC_EVENTS, RUN
from tfcoroner.outlets.delivery.otel_settings import sends_traces
from tfcoroner.recording.faults import contained
from tfcoroner.recording.watcher import Watcher
from tfcoroner.settings import Settings
from tfcoroner.tracking.logs import NAMES
from tfcoroner.tracking.machine import SeenProcess
from tfcoroner.tracking.run import LiveRun
from tfcoroner.wrap.analysis.attribution import Attribution, last_seen
from tfcoroner.wrap.analysis.collector import Collector
from tfcoroner.wrap.analysis.command_machine import CommandMachine, is_the_command
from tfcoroner.wrap.analysis.delivery import deliver
from tfcoroner.wrap.analysis.live import last_words, publisher_for
from tfcoroner.wrap.analysis.relayed_logs import own_secrets
from tfcoroner.wrap.analysis.report import report
from tfcoroner.wrap.analysis.stops import StopRequests
from tfcoroner.wrap.relay import private_log
from tfcoroner.wrap.relay.command import say
from tfcoroner.wrap.relay.handover import Action, CancelSignal, CommandEnd, Launch, Options, Piece, receive
from tfcoroner.wrap.relay.memory_access import MemoryAccess
from tfcoroner.wrap.relay.notices import Notices

GIVE_SECONDS = 0.05
"""Output waits at most this long for a look at the processes, which must come before it is given to a run."""
MAX_WAITING_BYTES = 1 << 20
SAMPLE_SECONDS = 0.25
SETTLE_SECONDS = 25.0
RELAY_DEATH_SECONDS = 1.0
DYING_SECONDS = 0.5
STARTED_LATE = "started a moment after the command"
LOG_TAKEN = (
    "the command set its own TF_LOG, and that log went to a private file, which is now deleted."
    " To see it, pass --no-tf-log or set TF_LOG_PATH."
)
OUTLIVED = (
    "core (pid {}) is still running, and its end will not be seen. If it is cut off, it may leave a lock,"
    " or changes that the state lacks."
)


def analyse(
    channel: socket.socket, settings: Settings, options: Options, notices: Notices, memory: MemoryAccess
) -> None:
    # Else a warning from the watcher or the store would break into the command's output.
    logging.disable()
    # obstore would start a thread for each core, and threads count against the job's limit on processes.
    os.environ["TOKIO_WORKER_THREADS"] = "1"
    launch: Launch = receive(channel)
    analysis = None
    try:
        settings = replace(
            settings, without=[*settings.without, EBPF], cgroups=[], sample_seconds=SAMPLE_SECONDS
        )
        analysis = Analysis(settings, launch, options)
        analysis.monitor.open_memory = memory.open
        if options.warn:
            from tfcoroner.wrap.analysis.warnings import Warnings

            analysis.monitor.on_alarm = Warnings(notices.warn).give
        analysis.conclude(analysis.watch(channel))
    except EOFError:
        pass
    except Exception as error:
        # Said only at the end, so that it does not break into the command's output.
        message = analysis and analysis.ending
        while not isinstance(message, CommandEnd):
            message = receive(channel)
        if isinstance(error, UserError):
            say(str(error))
        elif message.status:
            say(f"The analysis failed ({type(error).__name__}).")


class Analysis:
    def __init__(self, settings: Settings, launch: Launch, options: Options) -> None:
        self.ending: CommandEnd | None = None
        self._settings, self._launch, self._options = settings, launch, options
        self._collector = Collector()
        self._machine = CommandMachine(settings, launch)
        self._watcher = Watcher(settings, self._machine, self._collector, peaks=False)
        self._tracker, self.monitor = self._watcher.tracker, self._watcher.monitor
        self._collector.tracked = self._tracker.runs
        self._attribution = Attribution(lambda run: is_the_command(run.record, launch))
        self._waiting: list[Piece] = []
        self._relay = settings.under or os.getppid()
        self._stops = StopRequests(self._relay)
        self._given_at = self._looked_at = 0.0
        self._has_lost_the_relay = False
        self._traces = None
        if sends_traces(settings):
            from tfcoroner.wrap.analysis.traces import Traces

            self._traces = Traces()
            self._collector.on_remember = self._traces.note

    def watch(self, channel: socket.socket) -> CommandEnd:
        """Follows the command's runs and their output until it ends."""
        self._watcher.start()
        for run in self._tracker.runs.values():
            _mark_late(run.record, PROC_EVENTS)
        self._watcher.poller.register(channel, select.EPOLLIN)
        self._watcher.publisher = publisher_for(self._settings, self._collector)
        while self.ending is None:
            is_busy = self._waiting or (self._tracker.runs and self._machine.own_files.followed)
            if channel.fileno() in self._watcher.step(GIVE_SECONDS if is_busy else SAMPLE_SECONDS):
                if isinstance(message := self._receive(channel), CommandEnd):
                    self.ending = message
                else:
                    self._waiting += [one for one in message if isinstance(one, Piece)]
                    self._stops.take(message)
            with contained("following the output"):
                self._give_output()
            if time.monotonic() >= self._looked_at + SAMPLE_SECONDS / 2:
                self._look_at_the_command()
        self._watcher.poller.unregister(channel)
        return self.ending

    def conclude(self, ending: CommandEnd) -> None:
        self._collector.is_closing = True
        stand_in, collector = self._settle(ending), self._collector
        for run in self._tracker.runs.values():
            collector.secrets |= run.secrets
        # Waiting for them would hold up the job, and after a cancel its SIGKILL is near.
        running, is_cancelled = self._running(), self._stops.cancelled_at(ending) is not None
        cut_off = running if is_cancelled else []
        for run in cut_off:
            run.troubled = True
        troubled = [self._last_snapshot(run, ending) for run in (*collector.troubled, *cut_off)]
        if private_log.holds_the_jobs_log(self._launch.private_log):
            say(LOG_TAKEN)
        bundle_dir = None if self._options.bundle_dir is None else Path(self._options.bundle_dir)
        output = self._attribution.recent(0.0)
        incidents = report(
            troubled, output, collector.past_runs, stand_in, self._launch, ending, self._settings, bundle_dir
        )
        for run in running if ending.status and not is_cancelled else ():
            say(OUTLIVED.format(run.record.processes[0].pid))
        runs = [entry.run for entry in collector.past_runs]
        ends = last_words(self._watcher.publisher, self._tracker.runs)
        traces = None
        if self._traces:
            for run in (*collector.troubled, *cut_off):
                self._traces.note(run, is_judged=True)
            secrets = own_secrets(self._launch, self._settings) | collector.secrets
            traces = partial(self._traces.parcels, runs, incidents, secrets)
        if warning := deliver(self._settings, incidents, ends, runs, traces):
            say(f"warning: {warning}")

    def _running(self) -> list[LiveRun]:
        return [run for run in self._tracker.runs.values() if run.record.ended is None]

    def _receive(self, channel: socket.socket) -> CommandEnd | list[Piece | Action | CancelSignal]:
        """A relay that is killed takes the command with it, and can no longer say so."""
        try:
            message: CommandEnd | list[Piece | Action | CancelSignal] = receive(channel)
            return message
        except (EOFError, ConnectionError):
            # The kernel closes the channel a moment before it gives this process a new parent.
            until = time.monotonic() + RELAY_DEATH_SECONDS
            while os.getppid() == self._relay:
                if time.monotonic() > until:
                    raise EOFError from None
                time.sleep(0.01)
        self._has_lost_the_relay = True
        if self._options.guards_cancels:
            self._kill_every_run()
        return CommandEnd(signal.SIGKILL, time.monotonic())

    def _kill_every_run(self) -> None:
        """The witness kills the command's group, but a program such as `timeout` takes core out of that."""
        for run in self._tracker.runs.values():
            for process in filter(self._machine.is_alive, run.alive.values()):
                with contextlib.suppress(OSError):
                    os.kill(process.pid, signal.SIGKILL)

    def _last_snapshot(self, run: LiveRun, ending: CommandEnd) -> Snapshot:
        """Returns the run's snapshot, with what only `run` knows about it."""
        snapshot = run.snapshot(time.monotonic(), final=True)
        self._machine.versions.fill_in(snapshot)
        return replace(
            self._stops.added_to(snapshot, ending),
            secrets=self._collector.secrets | snapshot.secrets,
            is_heard_whole=snapshot.record.processes[0].pid in self._machine.coverage.cores_heard_whole,
            script_end=ScriptEnd(ending.status, ending.time),
            may_lack_last_output=self._has_lost_the_relay and _was_relayed_until(run, ending),
        )

    def _give_output(self) -> None:
        is_last = self.ending is not None
        is_much = sum(len(piece.data) for piece in self._waiting) > MAX_WAITING_BYTES
        if not (is_last or is_much or time.monotonic() >= self._given_at + GIVE_SECONDS):
            return
        pieces, self._waiting = self._waiting + self._machine.own_files.read(to_the_end=is_last), []
        if pieces:
            self._given_at = time.monotonic()
            # Whoever wrote them had begun by now.
            self._watcher.catch_up()
            self._look_at_the_command()
            self._attribution.follow(self._collector.runs)
            for piece in pieces:
                self._attribution.give(piece)

    def _look_at_the_command(self) -> None:
        """Polling looks only at new processes, so it would miss the command's own exec."""
        now = self._looked_at = time.monotonic()
        if not any(self._launch.pid in run.alive for run in self._tracker.runs.values()):
            with contained("looking at the command"):
                self._tracker.notice(self._launch.pid, now, now, late=True)

    def _settle(self, ending: CommandEnd) -> str | None:
        """Returns the key of the run that stands for a core inside a script, if there is one."""
        tracker, command = self._tracker, self._launch.pid
        self._watcher.drain()
        runs, stand_in = self._collector.runs, None
        if ending.status and all(run.record.processes[0].pid != command for run in runs):
            # With other runs, a program of core's name is a version manager's shim.
            is_core = self._machine.command_is_core and not (runs or self._collector.healthy)
            unseen = self._stand_in_for_core(is_core=is_core)
            seen = [*(run.record for run in runs), *self._collector.healthy]
            for piece in self._attribution.recent(max(map(last_seen, seen), default=0.0)):
                unseen.logs.take_relayed(NAMES[piece.targets], piece.data, piece.time, piece.lost_before)
            if not is_core:
                # A script's status says nothing sure about the Terraform inside it.
                tracker.handle(Exit(ending.time, command, None), time.monotonic())
                stand_in = unseen.record.key
        if any(command in run.alive for run in tracker.runs.values()):
            tracker.handle(Exit(ending.time, command, ending.status, RUN), time.monotonic())
        tracker.check_alive(time.monotonic())
        # The SIGKILL that ended the command may have reached core too, which takes a moment to die.
        while (
            ending.status == signal.SIGKILL
            and self._running()
            and time.monotonic() < ending.time + DYING_SECONDS
        ):
            self._watcher.step(GIVE_SECONDS)
        for run in runs:
            if (core := run.record.processes[0]).pid == command and core.status != ending.status:
                core.status, core.status_source = ending.status, RUN
        deadline = time.monotonic() + SETTLE_SECONDS
        while self._has_more_to_learn(ending) and time.monotonic() < deadline:
            self._watcher.step(0.1)
        tracker.finalise_troubled(time.monotonic())
        return stand_in

    def _has_more_to_learn(self, ending: CommandEnd) -> bool:
        """A command that succeeded waits only to see whether a core inside it has left orphans."""
        unsettled = (self._tracker.runs[key] for key in self._tracker.unsettled())
        return any(ending.status or (run.record.ended is not None and run.alive) for run in unsettled)

    def _stand_in_for_core(self, *, is_core: bool) -> LiveRun:
        """Core can die before it is seen. The command's own output and status may still tell of it."""
        launch = self._launch
        name, member = base_name(launch.argv[0]), cgroups.membership("self")
        process = ProcessRecord(
            pid=launch.pid,
            start_ticks=launch.start_ticks,
            parent_pid=self._relay,
            job_pid=launch.pid,
            role="core",
            comm=name[:15],
            name=name,
            cgroup=member.memory if member else None,
            started=launch.started,
            last_alive=launch.started,
        )
        namespace = procfs.own_pid_namespace(os.getpid())
        core = SeenProcess(process=process, argv=launch.argv, pid_namespace=namespace)
        setup = self._machine.describe_unseen(core, member)
        if not tool_named(name):
            # These are the script's, and `sh -c` holds its whole text.
            setup.context.run.command, setup.context.run.command_line = None, []
            setup.root_module = None
        self._machine.expect_output(core, setup)
        run = self._tracker.begin(core, setup, time.monotonic())
        _mark_late(run.record, PROC_EVENTS, KMSG)
        return run


def _was_relayed_until(run: LiveRun, ending: CommandEnd) -> bool:
    is_recent = (run.record.ended or ending.time) > ending.time - RELAY_DEATH_SECONDS
    return is_recent and not run.logs.reads_from_a_file(STDOUT)


def _mark_late(record: RunRecord, *sources: str) -> None:
    record.sources_down = dict.fromkeys(sources, STARTED_LATE) | record.sources_down
