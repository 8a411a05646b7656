"""Carries live runs over a restart, and finds the OOM kills that happened meanwhile."""

import copy
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from tfcoroner.host import cgroups
from tfcoroner.host.containers import container_of
from tfcoroner.host.guard_report import find_guard_report
from tfcoroner.model.incident import Incident, Run
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.programs import role_by_comm, tool_named
from tfcoroner.model.run_record import KillNotice, ProcessRecord, RunContext, RunRecord
from tfcoroner.model.sources import EBPF, PROC_EVENTS
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.settings import Settings
from tfcoroner.tracking.logs import RunLogs
from tfcoroner.tracking.machine import Machine, RunSetup
from tfcoroner.tracking.run import LiveRun, run_key
from tfcoroner.tracking.tracker import Tracker

VERSION = 1
WAS_DOWN = "not running for part of this run"
NO_LOGS = "The daemon was down when the run ended, so the secrets to remove are no longer known."


class Checkpoint(Struct, kw_only=True):
    version: int = VERSION
    boot_id: str | None
    """Pids and monotonic times hold only within this boot."""
    booted_at: float | None = None
    """The wall time at which the monotonic clock read zero."""
    kernel_cursor: float
    """Kills up to this time on the kernel log's clock have been dealt with."""
    runs: list[RunRecord] = []


def storable(record: RunRecord, redactor: Redactor) -> RunRecord:
    """The record without secrets, and with the names that a kernel line is matched by."""
    from tfcoroner.logs.outline.run_record import outline_of_record

    stored = redactor.struct(outline_of_record(record))
    for process, original in zip(stored.processes, record.processes, strict=True):
        process.kill = None
        if role_by_comm(original.comm):
            process.comm = original.comm
    return stored


def decode(content: bytes | None) -> Checkpoint | None:
    try:
        return msgspec.json.decode(content or b"", type=Checkpoint)
    except BAD_JSON:
        return None


def resume(
    tracker: Tracker, machine: Machine, settings: Settings, records: list[RunRecord], now: float
) -> None:
    """Call it once the runs that still live have been adopted afresh."""
    # A zombie's exit was told while nobody listened, and /proc has nothing left to say of it.
    for zombie in list(tracker.runs.values()):
        if zombie.record.ended is None and not machine.is_alive(zombie.record.processes[0]):
            tracker.forget(zombie)
    by_core = {_core_of(run.record): run for run in tracker.runs.values()}
    for record in records:
        if run := by_core.get(_core_of(record)):
            # Its incident is named after the key that it had, which another release may have made.
            del tracker.runs[run.record.key]
            run.record.key = record.key
            adopted = {(process.pid, process.start_ticks) for process in run.record.processes}
            gone = [one for one in record.processes if (one.pid, one.start_ticks) not in adopted]
            run.record.processes[1:] = sorted([*run.record.processes[1:], *gone], key=lambda one: one.started)
            run.record.peak_bytes = record.peak_bytes
            run.record.provider_versions |= record.provider_versions
        else:
            gone = [process for process in record.processes if not machine.is_alive(process)]
            if record.ended is None:
                record.ended, record.unwatched = now, "daemon_stopped"
        for process in gone:
            process.ended = process.ended or now
        run = run or _without_logs(record, settings)
        run.record.sources_down |= dict.fromkeys((PROC_EVENTS, EBPF), WAS_DOWN)
        tracker.take_over(run, now)
        run.trouble(now)


def recorded_deaths(incidents: Iterable[Incident]) -> set[int]:
    """Not only the proven kills: one log may still hold a line that the other lost."""
    pids: list[int | None] = []
    for incident in incidents:
        pids += [kill.pid for kill in incident.oom_kills]
        pids += [process.pid for process in incident.processes if process.signal == "SIGKILL"]
        pids += [incident.victim.pid] if incident.victim else []
    return {pid for pid in pids if pid}


def claim_old_kills(
    tracker: Tracker, machine: Machine, settings: Settings, recorded: set[int], now: float
) -> None:
    """Makes deaths of the kills in the kernel log's backlog whose victims were never seen."""
    seen = recorded | {process.pid for run in tracker.runs.values() for process in run.record.processes}
    for notice in list(tracker.ledger.notices):
        kill, cgroup = notice.record.kill, notice.record.task_cgroup or notice.record.oom_cgroup
        if kill.killer != "kernel" or kill.pid is None or kill.pid in seen or not machine.covers(cgroup):
            continue
        seen.add(kill.pid)
        if (victim := _victim(notice, kill.pid, cgroup)) is None:
            continue
        owners = [run for run in tracker.runs.values() if _could_own(run.record, notice, victim)]
        if len(owners) == 1:
            owners[0].record.processes.append(victim)
            owners[0].trouble(now)
            tracker.take_over(owners[0], now)
        elif notice.record.follows_pid not in recorded:
            tracker.take_over(_without_logs(_run_of(victim, machine.boot_id), settings), now)


def _core_of(record: RunRecord) -> tuple[int, int]:
    return record.processes[0].pid, record.processes[0].start_ticks


def _victim(notice: KillNotice, pid: int, cgroup: str | None) -> ProcessRecord | None:
    comm = notice.record.kill.comm or ""
    if (role := role_by_comm(comm)) is None:
        return None
    return ProcessRecord(
        pid=pid,
        start_ticks=int(notice.time * 1e6),
        role=role,
        comm=comm,
        name=comm,
        cgroup=cgroup,
        started=notice.latest,
        last_alive=notice.latest,
        ended=notice.latest,
        kill=copy.copy(notice),
    )


def _could_own(record: RunRecord, notice: KillNotice, victim: ProcessRecord) -> bool:
    first = record.processes[0]
    if first.kill and notice.record.follows_pid == first.pid:
        return True
    if victim.role == "core" or first.role != "core" or first.started > notice.latest:
        return False
    return bool(first.cgroup and victim.cgroup and cgroups.is_same(first.cgroup, victim.cgroup))


def _run_of(victim: ProcessRecord, boot_id: str | None) -> RunRecord:
    container = container_of(victim.cgroup or "")
    run = Run(
        tool=tool_named(victim.comm),
        cgroup=victim.cgroup,
        container=container.id,
        container_name=container.name,
        pod=container.pod,
        namespace=container.namespace,
    )
    return RunRecord(
        key=run_key(boot_id, victim.pid, victim.start_ticks),
        context=RunContext(run=run),
        processes=[victim],
        ended=victim.ended,
        sources_down=dict.fromkeys((PROC_EVENTS, EBPF), WAS_DOWN),
    )


def _without_logs(record: RunRecord, settings: Settings) -> LiveRun:
    logs = RunLogs(settings)
    logs.refuse(NO_LOGS)
    report = find_guard_report(record.context.ancestors) if record.context.has_memory_guard else None
    return LiveRun(record, RunSetup(context=record.context, logs=logs, guard_report=report))
