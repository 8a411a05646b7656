"""Joins the memory guard's report to a run, where it counts as an OOM kill by `tfcoroner`."""

import signal

from tfcoroner.host.guard_report import GuardSignal
from tfcoroner.model.kills import KillRecord
from tfcoroner.model.run_record import KillNotice, MemoryStop, ProcessRecord, RunRecord, StopAction
from tfcoroner.model.sources import RUN
from tfcoroner.model.verdict import Evidence, OomKill
from tfcoroner.phrases import size

MAX_ACTIONS = 256


def note_memory_stop(record: RunRecord, report: list[GuardSignal]) -> None:
    """One guard may watch many runs, so only the signals to this run's processes count."""
    by_job_pid = {process.job_pid or process.pid: process for process in record.processes}
    sent = [
        (one, process)
        for one in report
        if (process := by_job_pid.get(one.pid)) and one.time >= process.started
    ][:MAX_ACTIONS]
    if not sent or record.core is None:
        return
    record.stop_actions = [
        StopAction(time=one.time, reason="memory", number=one.signal, pid=process.pid)
        for one, process in sent
    ]
    first = sent[0][0]
    victim = by_job_pid.get(first.victim_pid)
    record.memory_stop = MemoryStop(
        time=first.time,
        scope=first.scope,
        limit_bytes=first.limit_bytes,
        used_bytes=first.used_bytes,
        victim_pid=(victim or record.core).pid,
        victim_bytes=first.victim_bytes if victim else None,
    )


def kill_by_the_guard(record: RunRecord, process: ProcessRecord) -> KillNotice | None:
    """The process that grew is the victim, even if an interrupt to core was all that it took to end it."""
    stop = record.memory_stop
    if stop is None or stop.victim_pid != process.pid or record.succeeded:
        return None
    numbers = [one.number for one in record.stop_actions if one.pid == process.pid]
    kill = OomKill(
        killer="tfcoroner",
        scope=stop.scope,
        pid=process.pid if numbers else None,
        comm=process.comm if numbers else None,
        anon_rss_bytes=stop.victim_bytes,
        limit_bytes=stop.limit_bytes,
    )
    text = f"The memory guard acted with {size(stop.used_bytes)} of {size(stop.limit_bytes)} in use."
    found = KillRecord(
        kill=kill,
        evidence=[Evidence(source=RUN, text=text)],
        signal=signal.Signals(max(numbers, default=signal.SIGINT)).name,
    )
    return KillNotice(time=stop.time, earliest=stop.time, latest=stop.time, record=found)
