"""Joins a run that met a lock, or resources that exist already, to the death that left them."""

from collections.abc import Sequence
from datetime import datetime

from tfcoroner.model.incident import RUNNER_LOST, Incident, Run
from tfcoroner.model.live_record import LiveRecord
from tfcoroner.model.next_run import LockHolder, LockMet, Notice, Obstacle
from tfcoroner.model.recovery import Recovery, ResourceChange, Step
from tfcoroner.phrases import duration
from tfcoroner.recovery.from_live_records import see_that_it_is_over, where_to_look
from tfcoroner.recovery.steps import unlock


def is_of(run: Run, obstacle: Obstacle) -> bool:
    """A saved log names no root module, so then any incident could be the one."""
    return obstacle.directory is None or (
        (run.ci.project if run.ci else None, run.directory) == (obstacle.project, obstacle.directory)
        and (None in (run.workspace, obstacle.workspace) or run.workspace == obstacle.workspace)
    )


def lock_notice(obstacle: Obstacle, incidents: Sequence[Incident]) -> Notice | None:
    lock = obstacle.lock
    fitting = [
        (one, one.lock_holder.rivals, one.recovery)
        for one in incidents
        if lock and one.lock_holder and one.recovery and _fits(lock, one.lock_holder)
    ]
    if not (lock and fitting):
        return None
    incident, rivals, left = fitting[0]
    steps = []
    if incident.cause == RUNNER_LOST:
        summary = (
            f"The state's lock fits {_the_run(incident.run, incident.host.name)}. That run was last"
            f" heard from at {incident.time}, and its runner seems to be lost. It is incident {incident.id}."
        )
        steps.append(see_that_it_is_over(incident.run, incident.host.name))
        release = f"Make sure that no other run is going as {lock.who}. Only then, release the lock."
    elif len(fitting) == 1 and (rivals == "none" or (rivals == "other_states" and obstacle.directory)):
        summary = f"The holder of the state's lock is dead: it is the run of incident {incident.id}."
        release = "Release the lock."
    else:
        summary = (
            f"The state's lock fits the run that died in incident {incident.id}. But another run was going"
            " on that machine, which may be the one that holds it."
        )
        release = f"Make sure that no run is going as {lock.who}. Only then, release the lock."
    steps.append(unlock(release, lock.id))
    if left.counts.total or left.gaps:
        text = "Before you apply, mend what else that run left. Otherwise its resources are created twice."
        steps.append(Step(text=text, program="recover"))
    return Notice(
        cause=obstacle.cause,
        summary=summary,
        incident=incident.id,
        recovery=Recovery(retry="unsafe", steps=steps, place=obstacle.place),
    )


def living_holder_notice(obstacle: Obstacle, record: LiveRecord, silent_seconds: float) -> Notice | None:
    """Returns a notice if the lock fits that run, which is still being heard from."""
    lock, holder, host = obstacle.lock, record.lock_holder, record.host.name
    if not (lock and holder and record.locks and is_of(record.run, obstacle) and _fits(lock, holder)):
        return None
    summary = (
        f"The state's lock fits {_the_run(record.run, host)}. That run was last heard from"
        f" {duration(silent_seconds)} ago, at {record.time}, so it may still be at work."
    )
    wait = Step(text=f"Leave the lock alone, and wait for that job. {where_to_look(record.run, host)}")
    return Notice(
        cause=obstacle.cause,
        summary=summary,
        recovery=Recovery(retry="unknown", steps=[wait], place=obstacle.place),
    )


def existing_notice(
    obstacle: Obstacle, incident: Incident, changes: Sequence[ResourceChange]
) -> Notice | None:
    listed = {change.address for change in changes if change.action == "create"}
    addresses = [address for address in obstacle.existing if address in listed]
    if not addresses or incident.recovery is None:
        return None
    count = len(addresses)
    what = (
        "One resource that exists already is" if count == 1 else f"{count:,} resources that exist already are"
    )
    summary = f"{what} on the list of incident {incident.id}, whose run died before it had recorded them."
    if obstacle.directory is None:
        summary += (
            f" Check that this log is of the same root module: {incident.run.directory or 'not known'}."
        )
    steps = [Step(text="Import them, by the steps of that incident.", program="recover")]
    if duplicates := [address for address in obstacle.created if address in listed]:
        text = (
            f"This run created {len(duplicates):,} of that list again, so they may now exist twice."
            " The state has the new ones. The list has the IDs of the old ones, for you to delete."
        )
        steps.append(Step(text=text))
    return Notice(
        cause=obstacle.cause,
        summary=summary,
        incident=incident.id,
        addresses=addresses,
        duplicates=duplicates,
        recovery=Recovery(retry="unsafe", steps=steps, place=obstacle.place),
    )


def _the_run(run: Run, host: str) -> str:
    job = f" of the job {run.ci.job}" if run.ci and run.ci.job else ""
    return f"the `{run.command}`{job} on {host}"


def _fits(lock: LockMet, holder: LockHolder) -> bool:
    user, _, host = lock.who.rpartition("@")
    earliest, latest = (datetime.fromisoformat(time).timestamp() for time in (holder.earliest, holder.latest))
    return host in holder.hosts and holder.user in (None, user) and earliest <= lock.created <= latest
