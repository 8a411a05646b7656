"""Asks each live run's conditions, and reads the stacks that they ask for, off the event loop."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfcoroner.conditions.cancel import Cancelled
from tfcoroner.conditions.condition import Alarm, Condition, StackRequest, Surroundings
from tfcoroner.conditions.memory import MemoryShort
from tfcoroner.conditions.stall import Stalled
from tfcoroner.host.procfs import open_memory
from tfcoroner.model.stacks import Look, RunSigns
from tfcoroner.settings import Settings
from tfcoroner.tracking.machine import Machine
from tfcoroner.tracking.progress import PROMPT
from tfcoroner.tracking.run import NEVER, LiveRun

if TYPE_CHECKING:
    from tfcoroner.conditions.stack_job import StackFindings

CONDITIONS: tuple[type[Condition], ...] = (Cancelled, MemoryShort, Stalled)
"""The first to want a look gets it."""
MAX_LOOKS_AT_ONCE = 16
MAX_LOOKS_PER_USER = 8
"""A read can block for good, as on a file system that a job serves. That must not blind other users."""
MAX_KEPT_LOOKS = 12
CPU_SHARE = 0.02
CPU_BURST_SECONDS = 3.0
"""Looks at one run may take this much CPU in a burst, and CPU_SHARE of a processor in the long run."""
COLLECT_SECONDS = 0.01, 0.25


class _StackJob(threading.Thread):
    def __init__(self, asker: Condition, request: StackRequest, opener: Callable[[int], int]) -> None:
        super().__init__(name="look", daemon=True)
        run = asker.run
        self.asker, self.uid, self.began = asker, run.record.context.run.uid, time.monotonic()
        self.outcome: StackFindings | Exception | None = None
        self.cpu_seconds = 0.0
        self._opener = opener
        # Copies, since the loop goes on changing the run.
        self._request = request._replace(processes=[run.copy_process(one) for one in request.processes])
        self._signs = RunSigns(
            in_flight=[one.address for one in run.changes.in_flight],
            provisioned=list(run.progress.provisioned),
            shows_prompt=PROMPT in run.output.last_line,
            asked_for=run.progress.asked_for(),
        )

    def run(self) -> None:
        try:
            from tfcoroner.conditions.stack_job import carry_out

            self.outcome = carry_out(self._request, self._signs, self._opener)
        except Exception as error:
            self.outcome = error
        self.cpu_seconds = time.thread_time()


class _Watch:
    def __init__(self, run: LiveRun, around: Surroundings) -> None:
        self.run = run
        self.conditions = [kind(run, around) for kind in CONDITIONS]
        self.rested_at = self.looked_at = -NEVER
        self.awaits_turn = False
        """It wanted a look when too many were under way."""


class ConditionMonitor:
    def __init__(
        self,
        settings: Settings,
        machine: Machine,
        runs: dict[str, LiveRun],
        on_fault: Callable[[Exception], None],
    ) -> None:
        self.deadline = NEVER
        self.on_alarm: Callable[[LiveRun, Alarm], None] = lambda run, alarm: None
        self.open_memory: Callable[[int], int] = open_memory
        self._runs, self._on_fault = runs, on_fault
        self._watches: dict[str, _Watch] = {}
        self._jobs: dict[str, _StackJob] = {}
        self._has_room = False
        self._around = Surroundings(
            settings,
            runs.values(),
            sample=lambda run, now: run.sample(machine, now, machine.memory(), thorough=False),
            raise_alarm=lambda run, alarm: self.on_alarm(run, alarm),
        )

    def collect(self, now: float) -> None:
        """Takes in the looks that have come back. Call it before any run is reported."""
        for key, job in list(self._jobs.items()):
            if job.is_alive():
                continue
            del self._jobs[key]
            self._has_room = True
            found, run = job.outcome, job.asker.run
            if isinstance(found, Exception):
                self._on_fault(found)
                found = None
            elif not job.asker.still_matters(now):
                found = None
            if watch := self._watches.get(key):
                earliest = now - CPU_BURST_SECONDS / CPU_SHARE
                watch.rested_at = max(watch.rested_at, earliest) + job.cpu_seconds / CPU_SHARE
            if found:
                run.observed = replace(run.observed, looks=_latest(run.observed.looks, found.looks))
            if run.record.ended is None:
                job.asker.looked(found.waits if found else None, now)

    def ask(self, now: float, *, everyone: bool) -> None:
        """Without `everyone`, only the runs that have a condition due are asked."""
        self._watches = {
            key: watch
            if (watch := self._watches.get(key)) and watch.run is run
            else _Watch(run, self._around)
            for key, run in self._runs.items()
            if run.record.ended is None
        }
        wanted: list[tuple[_Watch, Condition, StackRequest]] = []
        for watch in self._watches.values():
            is_due = any(now >= condition.due for condition in watch.conditions)
            if everyone or is_due or (watch.awaits_turn and self._has_room):
                watch.awaits_turn = False
                for condition in watch.conditions:
                    if (request := condition.ask(now)) and now >= watch.rested_at:
                        wanted.append((watch, condition, request))
        self._has_room = False
        # A quick look is for a run that may die at any moment. Otherwise the runs take turns.
        wanted.sort(key=lambda one: (one[2].pause_seconds is not None, one[0].looked_at))
        for watch, condition, request in wanted:
            self._send(watch, condition, request, now)
        dues = [condition.due for watch in self._watches.values() for condition in watch.conditions]
        self.deadline = min(dues, default=NEVER)
        soonest, latest = COLLECT_SECONDS
        for job in self._jobs.values():
            self.deadline = min(self.deadline, now + min(max(soonest, (now - job.began) / 4), latest))

    def _send(self, watch: _Watch, asker: Condition, request: StackRequest, now: float) -> None:
        key, uid = watch.run.record.key, watch.run.record.context.run.uid
        if key in self._jobs:
            return
        of_user = sum(job.uid == uid for job in self._jobs.values())
        if of_user >= MAX_LOOKS_PER_USER or len(self._jobs) >= MAX_LOOKS_AT_ONCE:
            watch.awaits_turn = True
            return
        job = _StackJob(asker, request, self.open_memory)
        try:
            job.start()
        except RuntimeError:
            # No thread is to be had. The condition asks again.
            return
        self._jobs[key], watch.looked_at = job, now


def _latest(earlier: dict[int, Look], new: list[Look]) -> dict[int, Look]:
    """A look that failed replaces none that did not, and processes at work are the last to be dropped."""
    looks = earlier | {one.pid: one for one in new if one.stacks or one.pid not in earlier}
    ranked = sorted(looks.values(), key=lambda one: (not all(stack.idle for stack in one.stacks), one.time))
    return {one.pid: one for one in ranked[-MAX_KEPT_LOOKS:]}
