"""Carries out one request for a look. It blocks, so it runs on a thread of its own."""

import functools
import time
from typing import NamedTuple

from tfcoroner.conditions.condition import StackRequest
from tfcoroner.diagnosis.waits.telling import ProcessSigns, tell_waits
from tfcoroner.host import activity, procfs
from tfcoroner.model.run_record import ProcessRecord
from tfcoroner.model.stacks import Look, RunSigns, Wait
from tfcoroner.stacks.looks import look_at, trimmed
from tfcoroner.stacks.process import OpenMemory, StackReader

MAX_PROCESSES = 64
MAX_CPU_SECONDS = 3.0
READINGS = 3
KEPT_READERS = 32
"""Each holds about 100 kB."""


class StackFindings(NamedTuple):
    looks: list[Look]
    waits: list[Wait] | None = None


@functools.lru_cache(KEPT_READERS)
def _reader(pid: int, start_ticks: int, opener: OpenMemory) -> StackReader:
    """A run has one look at a time, so no two threads share a reader."""
    return StackReader(pid, start_ticks, opener)


def carry_out(request: StackRequest, run: RunSigns, opener: OpenMemory) -> StackFindings:
    cpu_ends = time.thread_time() + MAX_CPU_SECONDS
    processes = request.processes[:MAX_PROCESSES]
    signs = {
        one.pid: ProcessSigns(role=one.role, provider=one.provider.name, calls=one.calls) for one in processes
    }
    looks: dict[int, Look] = {}
    for round_number in range(1 if request.pause_seconds is None else READINGS):
        if round_number:
            time.sleep(request.pause_seconds or 0)
        for process in processes:
            earlier = looks.get(process.pid)
            # An idle provider of a stalled run is given no work, so one reading of it is enough.
            if time.thread_time() > cpu_ends or (earlier and all(one.idle for one in earlier.stacks)):
                continue
            look, reading = look_at(process, _reader(process.pid, process.start_ticks, opener))
            looks[process.pid] = trimmed(look)
            signs[process.pid].readings += [reading] if reading else []
            signs[process.pid].why_no_stacks = look.shortfall
    # What is read of a process that is dying is no account of what it was doing.
    alive = {process.pid for process in processes if _has_memory(process)}
    kept = [look for pid, look in looks.items() if pid in alive or look.stacks]
    if request.pause_seconds is None or len(alive) < len(processes):
        return StackFindings(kept)
    children = activity.live_children()
    for pid, look in looks.items():
        signs[pid].is_stopped = activity.is_stopped(pid)
        if not look.stacks or not all(one.idle for one in look.stacks):
            signs[pid].peers = activity.peers(pid)
            signs[pid].programs = activity.programs_under(
                pid, children, but={one.pid for one in request.processes}
            )
    return StackFindings(kept, tell_waits([signs[pid] for pid in looks], run))


def _has_memory(process: ProcessRecord) -> bool:
    stat, resident = procfs.stat(process.pid), procfs.resident(process.pid)
    return bool(stat and stat.start_ticks == process.start_ticks and resident and resident[0])
