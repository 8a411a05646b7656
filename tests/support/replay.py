"""Drives the tracker with made-up or recorded events, a made-up /proc and a made-up clock."""

import copy

from tests.support.diagnosis import incident_verdict
from tfcoroner.host import names
from tfcoroner.host.kept_files import KeptFiles
from tfcoroner.model.events import Exec, Exit, KernelLine
from tfcoroner.model.incident import Run
from tfcoroner.model.programs import role_by_comm
from tfcoroner.model.run_record import STDERR, STDOUT, ProcessRecord, RunContext
from tfcoroner.settings import Settings
from tfcoroner.tracking.buffers import StreamLog
from tfcoroner.tracking.logs import RunLogs
from tfcoroner.tracking.machine import RunSetup, SeenProcess
from tfcoroner.tracking.tracker import Tracker

PROVIDER = "terraform-provider-local_v2.9.0"


class FakeMachine:
    boot_id = "boot"

    def __init__(self):
        self.living = {}
        self.zombies = {}
        self.unit_cgroups = {}
        self.sampled_files = KeptFiles()

    def spawn(self, pid, time, name="terraform", parent=1, cgroup="/job", argv=("apply",), job_pid=None):
        role = role_by_comm(name[:15])
        process = ProcessRecord(
            pid=pid,
            start_ticks=round(time * 100),
            parent_pid=parent,
            job_pid=job_pid or pid,
            role=role,
            comm=name[:15],
            name=name,
            provider=names.provider_named([name]),
            cgroup=cgroup,
            started=time,
            last_alive=time,
        )
        self.living[pid] = SeenProcess(process=process, argv=[name, *argv])

    def identify(self, pid, time, cores, any_name=False):
        found = self.living.get(pid) or self.zombies.get(pid)
        if found and found.process.role and found.process.started <= time:
            sighting = copy.deepcopy(found)
            sighting.process.last_alive = time
            return sighting
        return None

    def set_up(self, core, late):
        logs = RunLogs(Settings())
        logs.streams = {1: StreamLog(STDOUT, 1 << 16), 2: StreamLog(STDERR, 1 << 16)}
        logs.copied_from = lambda pid: []
        cgroup = core.process.cgroup
        context = RunContext(
            run=Run(tool="terraform", command=names.command_of(core.argv), cgroup=cgroup, uid=0),
            unit_cgroup=self.unit_cgroups.get(core.process.pid, cgroup),
            detailed_exit_code="-detailed-exitcode" in core.argv,
        )
        return RunSetup(context=context, logs=logs)

    def is_alive(self, process):
        found = self.living.get(process.pid)
        return found is not None and found.process.start_ticks == process.start_ticks

    def is_replaced(self, process, time):
        found = self.living.get(process.pid)
        return found is not None and not self.is_alive(process) and found.process.started <= time

    def comm(self, pid):
        return self.living[pid].process.comm

    def measure(self, process):
        return self.is_alive(process)

    def memory(self):
        return 1 << 28, 1 << 30

    def backend(self, core):
        return "local"

    def covers(self, cgroup):
        return True


class Replay:
    def __init__(self, without=("ebpf",)):
        self.machine = FakeMachine()
        self.tracker = Tracker(Settings(), self.machine, self)
        self.snapshots = []
        self.now = 0.0
        for source in without:
            self.tracker.source_changed(source, "off")

    def process_started(self, role):
        pass

    def copy_output(self, pid, fds):
        pass

    def report(self, snapshot):
        self.snapshots.append(snapshot)

    def advance(self, time):
        while self.tracker.deadline <= time:
            self.now = max(self.now, self.tracker.deadline)
            self.tracker.tick(self.now)
        self.now = max(self.now, time)

    def deliver(self, event, time=None):
        self.advance(event.time if time is None else time)
        self.tracker.handle(event, self.now)

    def start(self, pid, time, name="terraform", **facts):
        self.advance(time)
        self.machine.spawn(pid, time, name, **facts)
        self.deliver(Exec(time, pid))

    def end(self, pid, time, status):
        self.advance(time)
        self.machine.living.pop(pid, None)
        self.deliver(Exit(time, pid, status))

    def kernel_kill(self, pid, time, comm="terraform-provi", cgroup="/job", source="kmsg", arrives=None):
        for text in kill_lines(pid, comm, cgroup):
            self.deliver(KernelLine(time, source, text), arrives)

    def final_snapshots(self):
        self.advance(self.now + 60)
        return [one for one in self.snapshots if one.final and one.record.ended is not None]

    def verdicts(self):
        return [verdict for one in self.final_snapshots() if (verdict := incident_verdict(one))]


def kill_lines(pid, comm, cgroup):
    """Without a cgroup, it is the bare line that a rate-limited report leaves."""
    summary = (
        "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,"
        f"oom_memcg={cgroup},task_memcg={cgroup},task={comm},pid={pid},uid=0"
    )
    killed = (
        f"Memory cgroup out of memory: Killed process {pid} ({comm}) total-vm:2000960kB,"
        " anon-rss:287200kB, file-rss:15736kB, shmem-rss:0kB, UID:0 pgtables:680kB oom_score_adj:0"
    )
    return [summary, killed] if cgroup else [killed]
