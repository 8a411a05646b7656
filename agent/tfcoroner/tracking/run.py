"""One live run: its record, its buffers, and when it is next due to be reported."""

import copy
import hashlib
import time

from msgspec.structs import replace

from tfcoroner.host.containers import container_of
from tfcoroner.model.events import Output
from tfcoroner.model.incident import TfLog
from tfcoroner.model.need import Fullness
from tfcoroner.model.run_record import CounterRise, ProcessRecord, RunRecord, Sample, Snapshot
from tfcoroner.model.sources import EBPF
from tfcoroner.model.stacks import Observed
from tfcoroner.sources.ebpf.provider_stderr import ProviderStderr
from tfcoroner.tracking.changes import RunChanges
from tfcoroner.tracking.machine import Machine, RunSetup, SeenProcess
from tfcoroner.tracking.memory import add_sample, nearest_limit, raise_need, total_resident
from tfcoroner.tracking.memory_stop import note_memory_stop
from tfcoroner.tracking.progress import OutputActivity

MAX_LIVE_PROCESSES = 1000
MAX_ENDED_WELL = 32
MAX_ENDED_BADLY = 64
MAX_TRACED = 256
MAX_PROVIDER_KINDS = 256
DRAFT_DELAY_SECONDS = 0.02
"""Lets the last output and the kernel's line arrive before the first draft."""
DRAFT_INTERVAL_SECONDS = 0.25
OPEN_SECONDS = 300.0
BACKEND_LOOKS, BACKEND_SECONDS = 10, 2.5
"""A local lock is sought until both have passed. A run that is short of memory is sampled much faster."""
FOLLOW_BYTES = 1 << 20
"""The most that one step reads of each output file."""
NEVER = float("inf")


def run_key(boot_id: str | None, pid: int, start_ticks: int) -> str:
    return hashlib.sha256(f"{boot_id} {pid} {start_ticks}".encode()).hexdigest()[:16]


class LiveRun:
    def __init__(self, record: RunRecord, setup: RunSetup, core: SeenProcess | None = None) -> None:
        self.record = record
        self.logs = setup.logs
        self.output = setup.logs.output
        self.changes = RunChanges(self.output, setup.timer)
        self.progress = OutputActivity()
        self.output.readers.append(self.progress)
        self.observed = Observed()
        self.secrets = setup.secrets
        self.arguments, self.program = (core.argv[1:], core.program) if core else ([], None)
        self.alive = {process.pid: process for process in record.processes if process.ended is None}
        self.copied: dict[int, list[int]] = {}
        """For each core, the descriptors whose writes belong to the run's output."""
        self.held_bytes = sum(map(len, (*self.secrets, *self.arguments)))
        self.usage_ratio = 0.0
        self.fullness = Fullness()
        self.throttled_at = -NEVER
        """When its cgroup was last seen to have gone over its `memory.high` again."""
        self._throttle_events: int | None = None
        self._held_by_others = self._resident = self._core_resident = 0
        self._weighed: object = None
        self.draft_at = self.final_at = self.look_at = NEVER
        self.troubled = False
        self._cgroup = setup.cgroup
        self._root_module = setup.root_module
        self._guard_report = setup.guard_report
        self._stderr: dict[int, ProviderStderr] = {}
        self._version = setup.version
        self._samples: list[Sample] = []
        self._drafted = -NEVER
        self._oom_kills = self._cgroup.oom_kills() if self._cgroup else None
        self._oom_kills_read = record.processes[0].last_alive
        record.counts_oom_kills = self._oom_kills is not None
        self._note_root_module()

    @property
    def due(self) -> float:
        return min(self.draft_at, self.final_at, self.look_at)

    @property
    def sees_output(self) -> bool:
        return self.output.follows_stdout and not (
            self.logs.depends_on_ebpf and EBPF in self.record.sources_down
        )

    def forget_secrets(self) -> None:
        """Whatever could hold one goes with them."""
        self.logs.release()
        self.logs.streams = {}
        self.logs.refuse("The live runs' environments were too large to hold, so the secrets are unknown.")
        context = self.record.context
        context.run.command_line, context.run.ci, context.tf_log = [], None, TfLog()
        context.folder = context.run.directory = context.run.workspace = self._root_module = None
        self.secrets, self.arguments, self.held_bytes = {}, [], 0

    def note_cancelled(self, pid: int, time: float) -> None:
        if any(ancestor.in_job and ancestor.pid == pid for ancestor in self.record.context.ancestors):
            self.record.job_cancelled = self.record.job_cancelled or time

    def add(self, process: ProcessRecord) -> bool:
        record = self.record
        if len(self.alive) >= MAX_LIVE_PROCESSES:
            record.sources_down["limits"] = f"The run had over {MAX_LIVE_PROCESSES} processes at once."
            return False
        record.processes.append(process)
        self.alive[process.pid] = process
        if self._root_module and process.role == "provider" and process.parent_pid in self.alive:
            self._root_module.confirm(process.parent_pid)
            self._note_root_module()
            self._root_module = None
        provider = process.provider
        if provider.name and (
            provider.name in record.most_at_once or len(record.most_at_once) < MAX_PROVIDER_KINDS
        ):
            at_once = sum(other.provider.name == provider.name for other in self.alive.values())
            record.most_at_once[provider.name] = max(record.most_at_once.get(provider.name, 0), at_once)
        if provider.address and provider.version and len(record.provider_versions) < MAX_PROVIDER_KINDS:
            record.provider_versions[provider.address] = provider.version
        return True

    def end(self, process: ProcessRecord, ended: float, status: int | None) -> list[ProcessRecord]:
        """Returns the processes that are forgotten to make room."""
        self.note_peak(process)
        process.ended, process.status = ended, status
        del self.alive[process.pid]
        if status == 0:
            self._stderr.pop(process.pid, None)
        over = [one for one in self.record.processes[1:] if one.ended is not None]
        well = [one for one in over if not one.status and not one.kill]
        badly = [one for one in over if one.status or one.kill]
        # The first deaths are kept, since one of them is the cause, and so are the latest.
        forgotten = well[:-MAX_ENDED_WELL] + badly[MAX_ENDED_BADLY // 2 : -MAX_ENDED_BADLY // 2]
        for one in forgotten:
            self.record.processes = [other for other in self.record.processes if other is not one]
            if one.pid not in self.alive:
                self._stderr.pop(one.pid, None)
        return forgotten

    def close(self, ended: float, now: float) -> None:
        self.record.ended, self.look_at = ended, NEVER
        if self.troubled or self.record.processes[0].status != 0:
            self.logs.seal(ended, now)
            self.trouble(now)
        else:
            # The count of resources comes near the end.
            self.logs.follow_files(ended, FOLLOW_BYTES)
            self.logs.release()

    def note_peak(self, process: ProcessRecord, rss_bytes: int = 0) -> None:
        process.peak_rss = max(process.peak_rss, rss_bytes)
        self.record.peak_bytes = max(self.record.peak_bytes, process.peak_rss)
        together = (self.alive | {process.pid: process}).values()
        self.record.need = raise_need(self.record.need, together, self._held_by_others)

    def take_output(self, process: ProcessRecord, output: Output, tail: int) -> None:
        if output.fd in self.copied.get(process.pid, ()):
            self.logs.take_copy(output.fd, output.data, output.time, output.lost_before, tail)
        elif output.fd in self.fds_to_copy(process) and process.status != 0:
            if process.pid not in self._stderr and len(self._stderr) < MAX_TRACED:
                self._stderr[process.pid] = ProviderStderr()
            if stderr := self._stderr.get(process.pid):
                stderr.feed(output.data, output.lost_before)

    def fds_to_copy(self, process: ProcessRecord) -> list[int]:
        """A provider's standard error is copied for its trace, as is that of a core inside a wrapper."""
        copied = self.copied.get(process.pid, [])
        return copied if self.logs.refused or process is self.record.processes[0] else [*copied, 2]

    def look(self, now: float) -> None:
        """Looks for the log that core opens shortly after its exec, less and less often."""
        first = self.record.processes[0]
        for process in self.alive.values():
            if process.role == "core":
                self.logs.find_tf_log(process.pid, first.started + time.time() - now)
        age = now - first.started
        self.look_at = now + max(0.01, age / 2) if self.logs.seeks_tf_log and age < 60 else NEVER

    def sample(
        self, machine: Machine, now: float, machine_memory: tuple[int, int], *, thorough: bool
    ) -> None:
        for process in self.alive.values():
            if machine.measure(process):
                process.last_alive = now
        self.read_oom_counter(now)
        if thorough and self._cgroup:
            self._cgroup.find_limit()
        record = self.record
        is_early = len(self._samples) < BACKEND_LOOKS or now < self._samples[0].time + BACKEND_SECONDS
        if record.backend is None and is_early:
            cores = (process for process in self.alive.values() if process.role == "core")
            record.backend = "local" if any(machine.backend(core) == "local" for core in cores) else None
        if record.context.run.pod and not record.context.run.container_name and (is_early or thorough):
            self._note_container_name()
        usage = self._cgroup.usage() if self._cgroup else None
        used, in_cgroup = (usage.used, usage.unreclaimable) if usage else (None, 0)
        limit = self._cgroup.limit if self._cgroup else None
        record.limit_bytes, record.limit_scope = (limit, "cgroup") if limit else (machine_memory[1], "global")
        record.limited_cgroup = self._cgroup.limited if self._cgroup else None
        record.limit_throttles = bool(self._cgroup and self._cgroup.throttles)
        self._note_throttling(now)
        self.usage_ratio = max(machine_memory[0] / machine_memory[1], used / limit if used and limit else 0.0)
        self.fullness = nearest_limit(machine_memory, in_cgroup, limit)
        # A run spends most of its time waiting, and its sizes then stay the same.
        readings = in_cgroup, [(one.pid, one.rss, one.shared) for one in self.alive.values()]
        if readings != self._weighed:
            self._weighed = readings
            self._weigh(in_cgroup)
        add_sample(self._samples, Sample(now, self._resident, self._core_resident, used, record.limit_bytes))

    def _note_throttling(self, now: float) -> None:
        before, count = self._throttle_events, self._cgroup.throttle_events() if self._cgroup else None
        if before is not None and count is not None and count > before:
            self.throttled_at = now
        self._throttle_events = count

    def _weigh(self, in_cgroup: int) -> None:
        record, processes = self.record, self.alive.values()
        self._held_by_others = max(0, in_cgroup - sum(one.unreclaimable for one in processes))
        record.need = raise_need(record.need, processes, self._held_by_others)
        self._resident = total_resident(processes)
        self._core_resident = total_resident(one for one in processes if one.role == "core")
        record.peak_bytes = max(record.peak_bytes, self._resident)

    def read_guard_report(self) -> None:
        if self._guard_report:
            note_memory_stop(self.record, self._guard_report.signals())

    def read_oom_counter(self, now: float) -> None:
        count = self._cgroup.oom_kills() if self._cgroup else None
        if count is None:
            self.record.counts_oom_kills = False
            return
        if self._oom_kills is not None and count > self._oom_kills:
            self.record.counter_rises.append(CounterRise(self._oom_kills_read, now, count - self._oom_kills))
            del self.record.counter_rises[:-MAX_ENDED_BADLY]
        self._oom_kills, self._oom_kills_read = count, now

    def trouble(self, now: float) -> None:
        """Something happened that may open, change or withdraw an incident."""
        self.troubled = True
        self.draft_at = min(
            self.draft_at, max(now + DRAFT_DELAY_SECONDS, self._drafted + DRAFT_INTERVAL_SECONDS)
        )
        self.final_at = min(self.final_at, now + OPEN_SECONDS)

    def snapshot(self, now: float, *, final: bool) -> Snapshot:
        self.draft_at, self._drafted = NEVER, now
        self.logs.follow_files(now, FOLLOW_BYTES)
        if EBPF in self.record.sources_down:
            self.logs.note_copying_stopped(now)
        record = self.copy_record()
        record.processes = list(map(self.copy_process, record.processes))
        record.shares_output |= self.output.is_mixed
        if not (self.output.has_gaps or self.output.is_mixed):
            record.resource_count = self.changes.resource_count
        snapshot = Snapshot(
            record=record,
            time=now,
            final=final,
            secrets=self.secrets,
            change_times=self.changes.times() if final else None,
            observed=self.observed,
            output_is_mixed=self.output.is_mixed,
        )
        if not self.troubled:
            return snapshot
        logs, missing = self.logs.capture(self.record.sources_down.get(EBPF))
        samples, changes = list(self._samples), self.changes.snapshot()
        return replace(snapshot, logs=logs, missing=missing, samples=samples, changes=changes)

    def progress_snapshot(self, now: float) -> Snapshot:
        """Returns what a live record is made from. It reads no logs, and leaves the run's reports as due."""
        if EBPF in self.record.sources_down:
            self.logs.note_copying_stopped(now)
        return Snapshot(
            record=self.copy_record(),
            time=now,
            final=False,
            secrets=self.secrets,
            samples=self._samples[-1:],
            changes=self.changes.snapshot(),
        )

    def copy_process(self, process: ProcessRecord) -> ProcessRecord:
        """With what its standard error has told."""
        stderr = self._stderr.get(process.pid)
        return replace(process, calls=stderr.calls(), trace=stderr.trace()) if stderr else replace(process)

    def copy_record(self) -> RunRecord:
        if self._version and self._version.done():
            self._amend(version=self._version.result())
            self._version = None
        record = copy.copy(self.record)
        record.processes = [copy.copy(process) for process in record.processes]
        record.sources_down, record.counter_rises = dict(record.sources_down), list(record.counter_rises)
        record.most_at_once, record.provider_versions = (
            dict(record.most_at_once),
            dict(record.provider_versions),
        )
        return record

    def _note_root_module(self) -> None:
        if found := self._root_module:
            self._amend(directory=found.directory, workspace=found.workspace)
            context = self.record.context
            context.folder = found.folder
            context.backend, context.backend_digest = found.backend or (None, None)

    def _note_container_name(self) -> None:
        """The kubelet links a container's name to its ID only after it has started it."""
        self._amend(container_name=container_of(self.record.context.run.cgroup or "").name)

    def _amend(self, **facts: str | None) -> None:
        """In a new context, since a snapshot may hold the old one."""
        context = self.record.context
        self.record.context = replace(context, run=replace(context.run, **facts))


def new_run(machine: Machine, core: SeenProcess, setup: RunSetup) -> LiveRun:
    process = core.process
    key = run_key(machine.boot_id, process.pid, process.start_ticks)
    if core.pid_namespace and process.job_pid:
        # `run` inside a container and the daemon outside it know the process by different pids.
        key = run_key(f"{machine.boot_id} {core.pid_namespace}", process.job_pid, process.start_ticks)
    run = LiveRun(RunRecord(key=key, context=setup.context, processes=[process]), setup, core)
    # A counter first read after the death may already include it.
    run.record.counts_oom_kills &= machine.is_alive(process)
    run.logs.begin(process.started)
    return run
