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

MAX_NAMED = 10


def is_of(run: Run, obstacle: Obstacle) -> bool:
    """A saved log names no root module, so then any incident could be the one."""
    return obstacle.directory is None or (
        (run.ci.project if run.ci else None, run.directory) == (obstacle.project, obstacle.directory)
        and (None in (run.workspace, obstacle.workspace) or run.workspace == obstacle.workspace)
    )


def lock_notice(
    obstacle: Obstacle,
    incidents: Sequence[Incident],
    living: Sequence[tuple[LiveRecord, float]] = (),
    *,
    remote: bool = False,
) -> Notice | None:
    """`living` has the last record of each run that is still heard from, and its age in seconds."""
    if not (lock := obstacle.lock):
        return None
    dead = [one for one in incidents if one.recovery and _fits(lock, one.lock_holder)]
    alive = [
        (record, age)
        for record, age in living
        if record.locks and is_of(record.run, obstacle) and _fits(lock, record.lock_holder)
    ]
    if len(dead) + len(alive) > 1:
        return _one_of_several(obstacle, lock, dead, [record for record, _ in alive], remote=remote)
    if alive:
        return _living_holder(obstacle, *alive[0])
    return _dead_holder(obstacle, lock, dead[0]) if dead else None


def _dead_holder(obstacle: Obstacle, lock: LockMet, incident: Incident) -> Notice:
    assert incident.lock_holder
    assert incident.recovery
    rivals, left = incident.lock_holder.rivals, incident.recovery
    steps = []
    if incident.cause == RUNNER_LOST:
        summary = (
            f"The state's lock fits {_the_run(incident.run, incident.host.name)}. That run was last"
            f" heard from at {incident.time}, and its runner seems to be lost. It is incident {incident.id}."
        )
        steps.append(see_that_it_is_over(incident.run, incident.host.name))
        release = f"Make sure that no other run is going as {lock.who}. Only then, release the lock."
    elif rivals == "none" or (rivals == "other_states" and obstacle.directory):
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


def _living_holder(obstacle: Obstacle, record: LiveRecord, silent_seconds: float) -> Notice:
    host = record.host.name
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


def _one_of_several(
    obstacle: Obstacle, lock: LockMet, dead: Sequence[Incident], alive: Sequence[LiveRecord], *, remote: bool
) -> Notice:
    """The jobs of a matrix begin together, in one folder, and differ only in their backends."""
    fates = [(one, "is still heard from") for one in alive]
    ends = [
        (one, f"{'seems to be lost' if one.cause == RUNNER_LOST else 'died'}, and is incident {one.id}")
        for one in dead
    ]
    runs: list[tuple[LiveRecord | Incident, str]] = [*fates, *ends]
    summary = (
        f"The state's lock fits {len(runs):,} runs that began together. Which one holds it is not known."
    )
    if len(runs) > MAX_NAMED:
        summary += f" Only {MAX_NAMED} of them are named here."
    steps = [
        Step(
            text=f"See whether this state is that of {_the_run(one.run, one.host.name)}, which {fate}."
            f" {where_to_look(one.run, one.host.name)}"
        )
        for one, fate in runs[:MAX_NAMED]
    ]
    steps.append(Step(text="If this state's job is still going, leave the lock alone, and wait for it."))
    if dead:
        release = f"Make sure that no run is going on this state as {lock.who}. Only then, release the lock."
        mend = (
            "Before you apply, mend what else this state's run left. Otherwise its resources are created"
            f" twice. Give its incident's ID to `tfcoroner recover{' --remote' * remote}`."
        )
        steps += [unlock(release, lock.id), Step(text=mend)]
    return Notice(
        cause=obstacle.cause,
        summary=summary,
        recovery=Recovery(retry="unsafe" if dead else "unknown", steps=steps, place=obstacle.place),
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


def _fits(lock: LockMet, holder: LockHolder | None) -> bool:
    if holder is None:
        return False
    user, _, host = lock.who.rpartition("@")
    earliest, latest = (datetime.fromisoformat(time).timestamp() for time in (holder.earliest, holder.latest))
    return host in holder.hosts and holder.user in (None, user) and earliest <= lock.created <= latest
