"""Joins a run that met a lock, or resources that exist already, to the death that left them."""

from collections.abc import Sequence
from datetime import datetime

from tfcoroner.model.incident import Incident
from tfcoroner.model.next_run import LockHolder, LockMet, Notice, Obstacle
from tfcoroner.model.recovery import Recovery, ResourceChange, Step
from tfcoroner.recovery.steps import unlock


def is_of(incident: Incident, obstacle: Obstacle) -> bool:
    """A saved log names no root module, so then any incident could be the one."""
    run = incident.run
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
    if len(fitting) == 1 and (rivals == "none" or (rivals == "other_states" and obstacle.directory)):
        summary = f"The holder of the state's lock is dead: it is the run of incident {incident.id}."
        release = "Release the lock."
    else:
        summary = (
            f"The state's lock fits the run that died in incident {incident.id}. But another run was going"
            " on that machine, which may be the one that holds it."
        )
        release = f"Make sure that no run is going as {lock.who}. Only then, release the lock."
    steps = [unlock(release, lock.id)]
    if left.counts.total or left.gaps:
        text = "Before you apply, mend what else that run left. Otherwise its resources are created twice."
        steps.append(Step(text=text, program="recover"))
    return Notice(
        cause=obstacle.cause,
        summary=summary,
        incident=incident.id,
        recovery=Recovery(retry="unsafe", steps=steps, place=obstacle.place),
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


def _fits(lock: LockMet, holder: LockHolder) -> bool:
    user, _, host = lock.who.rpartition("@")
    earliest, latest = (datetime.fromisoformat(time).timestamp() for time in (holder.earliest, holder.latest))
    return host in holder.hosts and holder.user in (None, user) and earliest <= lock.created <= latest
