"""Decides whether a process that asks about an incident belongs to the job that had it."""

import time
from collections.abc import Hashable
from enum import Enum, auto
from pathlib import PurePosixPath

from msgspec import Struct

from tfcoroner.host import cgroups, ci, procfs
from tfcoroner.host.containers import container_id
from tfcoroner.host.job import worker_of
from tfcoroner.model.run_record import Ancestor, RunRecord
from tfcoroner.tracking.machine import job_digest

MAX_TICKETS = 1000
RECENT_SECONDS = 6 * 3600
"""After this, a death that no CI variable names is taken for that of a job that has ended."""
_CLOCK_SLACK_SECONDS = 0.1
"""Starts are counted in ticks, and polling notices a death late."""


class Match(Enum):
    SAME_JOB = auto()
    SAME_TREE = auto()
    """It is the caller's to see, but may be an earlier job's."""
    OUT_OF_REACH = auto()
    """Its CI variables are the caller's, but anyone can forge those."""
    UNPLACED = auto()
    ANOTHER_JOB = auto()


class Caller(Struct, kw_only=True):
    uid: int
    lineage: list[procfs.Stat]
    """The caller and then its ancestors."""
    container: str | None
    has_own_container: bool
    """When the whole runner is one container, daemon and all, sharing it says nothing."""
    mounts: str | None
    job_instance: str | None
    connected: float = 0.0

    @classmethod
    def of(cls, pid: int, uid: int, connected: float) -> "Caller | None":
        process = procfs.stat(pid)
        # A process that began after the connection has only inherited the caller's pid.
        if process is None or procfs.started(process.start_ticks) > connected:
            return None
        container = _container_of(pid)
        return cls(
            uid=uid,
            lineage=[process, *procfs.ancestors(process)],
            container=container,
            has_own_container=container not in (None, _container_of("self")),
            mounts=procfs.mount_namespace(pid),
            job_instance=job_digest(procfs.environ(pid) or {}),
            connected=connected,
        )


class JobIdentity(Struct, kw_only=True):
    uid: int | None
    ancestors: list[Ancestor]
    container: str | None
    mounts: str | None
    job_instance: str | None
    instance_recurs: bool
    """Later jobs will have the same CI variables."""
    folder: str | None
    command: str | None
    died: float
    job: str
    """The key under which the store counts this job's incidents against its quota."""
    was_run_again: bool = False

    @classmethod
    def of(cls, record: RunRecord) -> "JobIdentity":
        context, run = record.context, record.context.run
        in_job = [ancestor for ancestor in context.ancestors if ancestor.in_job]
        # Not the CI variables: a job could forge them to use up another's quota, or escape its own.
        root = f"{in_job[-1].pid} {in_job[-1].start_ticks}" if in_job else record.key
        deaths = [one.ended for one in record.processes if one.ended and (one.status or one.kill)]
        return cls(
            uid=run.uid,
            ancestors=in_job,
            container=run.container,
            mounts=context.mounts,
            job_instance=context.job_instance,
            instance_recurs=run.ci is not None and run.ci.system in ci.WITH_NO_JOB_ID,
            folder=context.folder,
            command=run.command,
            died=min(deaths, default=record.ended or record.processes[0].started),
            job=f"{run.uid} {run.container or root}",
        )

    def match(self, caller: Caller, working_tree: str | None) -> Match:
        if self._is_another_jobs(caller):
            return Match.ANOTHER_JOB
        agrees = caller.uid == self.uid and self.job_instance in (None, caller.job_instance)
        if agrees and (self._shares_container(caller) or self._is_earlier_step_of(caller)):
            return Match.SAME_JOB
        # A caller can forge what follows, so that counts only where the job's files are open to it.
        can_read_files = self.mounts is not None and self._place == (
            caller.uid,
            caller.container,
            caller.mounts,
        )
        if self.job_instance and self.job_instance == caller.job_instance and not self.instance_recurs:
            return Match.SAME_JOB if can_read_files else Match.OUT_OF_REACH
        if self.was_run_again or time.monotonic() - self.died > RECENT_SECONDS:
            return Match.ANOTHER_JOB
        is_in_tree = self.folder and working_tree and PurePosixPath(self.folder).is_relative_to(working_tree)
        return Match.SAME_TREE if can_read_files and is_in_tree else Match.UNPLACED

    @property
    def work(self) -> Hashable:
        """It is the same for each run of one command in one folder."""
        return self._place, self.folder, self.command

    @property
    def _place(self) -> tuple[int | None, str | None, str | None]:
        return self.uid, self.container, self.mounts

    def _is_another_jobs(self, caller: Caller) -> bool:
        """The jobs of a GitHub matrix have the same variables, but each has a worker of its own."""
        names = (
            (self.job_instance, caller.job_instance),
            (worker_of(self.ancestors), worker_of(caller.lineage)),
        )
        return any(ours and theirs and ours != theirs for ours, theirs in names)

    def _shares_container(self, caller: Caller) -> bool:
        return caller.has_own_container and self.container == caller.container

    def _is_earlier_step_of(self, caller: Caller) -> bool:
        shared = {(ancestor.pid, ancestor.start_ticks) for ancestor in self.ancestors}
        for branch, parent in zip(caller.lineage, caller.lineage[1:], strict=False):
            if (parent.pid, parent.start_ticks) in shared:
                # A branch that was already running beside the run is not a later step.
                return procfs.started(branch.start_ticks) >= self.died - _CLOCK_SLACK_SECONDS
        return False


class JobIdentities:
    """Who may ask about each recent incident. One thread changes it, and any may read it."""

    def __init__(self) -> None:
        self._by_incident: dict[str, JobIdentity] = {}
        self._latest_starts: dict[Hashable, float] = {}

    def issue(self, incident_id: str, record: RunRecord) -> JobIdentity:
        ticket = self._by_incident[incident_id] = JobIdentity.of(record)
        ticket.was_run_again = ticket.died < self._latest_starts.get(ticket.work, 0.0)
        if len(self._by_incident) > MAX_TICKETS:
            del self._by_incident[next(iter(self._by_incident))]
        return ticket

    def withdraw(self, incident_id: str) -> None:
        self._by_incident.pop(incident_id, None)

    def note_run(self, record: RunRecord) -> None:
        """A runner reuses its folders, so only a command's latest run there can be the asking job's."""
        work, started = JobIdentity.of(record).work, record.processes[0].started
        # A run with large logs may be recorded after the run that followed it.
        self._latest_starts[work] = max(started, self._latest_starts.pop(work, 0.0))
        if len(self._latest_starts) > MAX_TICKETS:
            del self._latest_starts[next(iter(self._latest_starts))]
        for ticket in self._by_incident.values():
            ticket.was_run_again |= ticket.died < started and ticket.work == work

    def matches(self, caller: Caller, working_tree: str | None) -> dict[str, Match]:
        """By incident, newest first."""
        tickets = sorted(self._by_incident.copy().items(), key=lambda item: -item[1].died)
        return {incident_id: ticket.match(caller, working_tree) for incident_id, ticket in tickets}


def _container_of(pid: int | str) -> str | None:
    member = cgroups.membership(pid)
    return container_id(member.memory) if member else None
