"""Follows every run from its exec to its end, and hands out snapshots of it."""

import os
import signal

from tfcoroner.model import events
from tfcoroner.model.run_record import CANCEL_SIGNALS, ProcessRecord, RunRecord
from tfcoroner.model.sources import EBPF, JOURNAL
from tfcoroner.settings import Settings
from tfcoroner.tracking.admission import Admission, Listener
from tfcoroner.tracking.kills import KillLedger
from tfcoroner.tracking.machine import Machine
from tfcoroner.tracking.missed import MissedProviders
from tfcoroner.tracking.orphans import Orphans
from tfcoroner.tracking.pods import PodLedger
from tfcoroner.tracking.run import NEVER, LiveRun
from tfcoroner.tracking.sampler import Sampler, stream_share
from tfcoroner.tracking.table import ProcessTable

MAX_SIGNALS = 16
GRACE_SECONDS = 0.3
JOURNAL_GRACE_SECONDS = 2.0
"""The journal delivered a kill over a second after the exit."""
AWAITED_LINE_SECONDS = 20.0
"""How long the journal gets to deliver a kill that the cgroup's counter or eBPF has shown, or the
kubelet's reason for stopping a container."""


class Tracker:
    def __init__(self, settings: Settings, machine: Machine, listener: Listener) -> None:
        self.runs: dict[str, LiveRun] = {}
        self.ledger = KillLedger()
        self._pods = PodLedger(self.ledger)
        self.orphans = Orphans(machine)
        self.deadline = NEVER
        """When `tick` next has something to do."""
        self.down: dict[str, str] = {}
        self._machine, self._listener = machine, listener
        self._sampler = Sampler(machine, settings.sample_seconds)
        self._table = ProcessTable()
        self._missed = MissedProviders(self._table)
        self._admission = Admission(
            machine, listener, self.runs, self._table, follow=self.take_over, wake_for=self._wake_for
        )
        self.begin, self.forget = self._admission.begin, self._admission.forget

    def handle(self, event: events.Event, now: float) -> None:
        match event:
            case events.Exit():
                if event.status or event.pid in self._table.by_pid:
                    self._exit(event, now)
            case events.Exec():
                self.notice(event.pid, event.time, now)
            case events.KernelLine():
                if self.ledger.add_kernel_line(event, now, self._table.by_pid):
                    self._reconsider(now)
            case events.DaemonLine(author="kubelet"):
                self._pods.add_line(event)
            case events.DaemonLine():
                if self.ledger.add_daemon_line(event):
                    self._reconsider(now)
            case events.Accounting():
                if known := self._table.by_pid.get(event.pid):
                    known[0].note_peak(known[1], event.peak_rss_bytes)
                else:
                    self._recover(event, now)
            case events.Lost():
                self.ledger.forget_report(event.source)
                # eBPF counts its loss for each process, so one job's flood says nothing of another.
                if event.source != EBPF:
                    self._mark_source_down(event.source, "losing events")
            case _:
                self._about_a_process(event, now)

    def source_changed(self, source: str, why_down: str | None) -> None:
        self.ledger.forget_report(source)
        if why_down is None:
            self.down.pop(source, None)
        else:
            self.down[source] = why_down
            self._mark_source_down(source, why_down)

    def notice(self, pid: int, time: float, now: float, *, late: bool = False) -> None:
        """Looks at a process that has called exec. With `late`, it did so some time ago."""
        self._admission.forget_if_shim(pid)
        known = self._table.by_pid.get(pid)
        if known and known[1].ended is None:
            if self._machine.is_alive(known[1]):
                self._admission.exec_again(*known)
                return
            # Either it has just died and its exit follows, or the exit was lost and the pid reused.
            if not self._machine.is_replaced(known[1], time):
                return
            self._end(*known, time, None, now)
        if seen := self._machine.identify(pid, time, self._table.cores):
            if not known or known[1].start_ticks != seen.process.start_ticks:
                self._admission.admit(seen, now, late=late)
        elif known:
            del self._table.by_pid[pid]

    def check_alive(self, now: float) -> None:
        """Ends the processes whose exit no event told of."""
        for run, process in list(self._table.by_pid.values()):
            if process.ended is None:
                if self._machine.is_alive(process):
                    process.last_alive = now
                else:
                    self._end(run, process, now, None, now)

    def take_over(self, run: LiveRun, now: float) -> None:
        """Follows a run that was set up elsewhere, or that a restart interrupted."""
        self.runs[run.record.key] = run
        run.record.sources_down |= self.down
        for process in run.record.processes:
            self._table.follow(run, process)
        self._sampler.note_new_run(now)
        if run.record.ended is not None:
            self._end_run(run, run.record.ended, now)
        self._wake_for(run)

    def tick(self, now: float) -> bool:
        """Returns whether it sampled the runs."""
        if is_sampling := now >= self._sampler.due:
            self._sampler.sample(self.runs.values(), now)
        for run in list(self.runs.values()):
            if now >= run.look_at:
                self._admission.look(run, now)
            if now >= run.final_at and not self._awaits_journal(run, now):
                self.finalise(run, now)
            elif now >= run.draft_at:
                self._report(run, now, final=False)
        self.deadline = min([self._sampler.due, *(run.due for run in self.runs.values())])
        return is_sampling

    def finalise(self, run: LiveRun, now: float) -> None:
        run.final_at = NEVER
        self._report(run, now, final=True)
        if run.record.ended is not None:
            self._admission.forget(run)
            self.orphans.adopt(run.alive.values())

    def finalise_troubled(self, now: float) -> None:
        for run in list(self.runs.values()):
            if run.final_at != NEVER:
                self.finalise(run, now)

    def unsettled(self) -> set[str]:
        """The runs that are about to be reported, because they have ended or something in them died."""
        return {
            key for key, run in self.runs.items() if run.record.ended is not None or run.draft_at != NEVER
        }

    def _report(self, run: LiveRun, now: float, *, final: bool) -> None:
        run.read_guard_report()
        self._settle(run.record)
        run.troubled |= any(process.kill for process in run.record.processes)
        if run.record.ended is not None:
            for process in run.alive.values():
                if self._machine.is_alive(process):
                    process.last_alive = now
        self._listener.report(run.snapshot(now, final=final))

    def _settle(self, record: RunRecord) -> None:
        """Brings up to date what explains the run's deaths."""
        self.ledger.settle(record)
        if (init := record.context.container_init) and record.ended is not None:
            record.container_ended = not self._machine.is_alive(init)
        self._pods.settle(record)

    def _exit(self, event: events.Exit, now: float) -> None:
        if event.status and os.WIFSIGNALED(event.status):
            self.ledger.add_signal_death(event.pid, event.time)
            if os.WTERMSIG(event.status) in (*CANCEL_SIGNALS, signal.SIGHUP):
                for run in self.runs.values():
                    run.note_cancelled(event.pid, event.time)
        known = self._table.by_pid.get(event.pid)
        if known is None:
            self._recover(event, now)
        if known is None or event.time < known[1].started:
            return
        run, process = known
        if process.status is None:
            process.status_source = event.source
        if process.ended is None:
            self._end(run, process, event.time, event.status, now)
        elif process.status is None and abs(event.time - process.ended) < GRACE_SECONDS:
            # A look at /proc found it gone just before its own event was read.
            process.status = event.status
            if event.status:
                run.trouble(now)
                self._wake_for(run)

    def _recover(self, half: events.Exit | events.Accounting, now: float) -> None:
        if found := self._missed.pair(half, now):
            run, provider, end = found
            if run.add(provider):
                self._table.follow(run, provider)
                self._listener.process_started(provider.role)
                self._end(run, provider, end.time, end.status, now)

    def _end(self, run: LiveRun, process: ProcessRecord, time: float, status: int | None, now: float) -> None:
        self._table.cores.discard(process.pid)
        for forgotten in run.end(process, time, status):
            self._admission.drop(forgotten)
        if status != 0:
            run.read_oom_counter(now)
        if process is run.record.processes[0]:
            self._end_run(run, time, now)
        elif status:
            run.logs.note_death()
            run.trouble(now)
        elif status is None:
            self._reconsider(now)
        self._wake_for(run)

    def _end_run(self, run: LiveRun, ended: float, now: float) -> None:
        run.close(ended, now)
        patient = run.troubled and JOURNAL not in self.down
        run.final_at = now + (JOURNAL_GRACE_SECONDS if patient else GRACE_SECONDS)

    def _awaits_journal(self, run: LiveRun, now: float) -> bool:
        record = run.record
        if record.ended is None or JOURNAL in self.down or now - record.ended > AWAITED_LINE_SECONDS:
            return False
        self._settle(record)
        killed = (process for process in record.processes if not record.ended_with_container(process))
        waits = any(process.awaits_kernel_line for process in killed) or self._pods.awaits_kubelet(record)
        if waits:
            run.final_at = now + GRACE_SECONDS
        return waits

    def _reconsider(self, now: float) -> None:
        for run in self.runs.values():
            if any(process.ended is not None and process.status != 0 for process in run.record.processes):
                self.ledger.settle(run.record)
                if any(process.kill for process in run.record.processes):
                    run.trouble(now)
                    self._wake_for(run)

    def _about_a_process(self, event: events.Signal | events.Output, now: float) -> None:
        known = self._table.by_pid.get(event.pid)
        if not known:
            # eBPF can be read before the exec that it follows.
            self.notice(event.pid, event.time, now)
            if not (known := self._table.by_pid.get(event.pid)):
                self._listener.copy_output(event.pid, None)
        if not known or event.time < known[1].started:
            return
        run, process = known
        if process.ended is not None and event.time > process.ended + GRACE_SECONDS:
            return
        if isinstance(event, events.Output):
            run.take_output(process, event, stream_share(self.runs.values()))
        elif len(process.signals) < MAX_SIGNALS:
            process.signals = [*process.signals, event]

    def _mark_source_down(self, source: str, why: str) -> None:
        for run in self.runs.values():
            run.record.sources_down.setdefault(source, why)

    def _wake_for(self, run: LiveRun) -> None:
        self.deadline = min(self.deadline, self._sampler.due, run.due)
