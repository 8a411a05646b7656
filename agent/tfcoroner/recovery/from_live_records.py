"""Works out what a run may have left, from the records that it wrote before it went silent."""

from msgspec.structs import replace

from tfcoroner.logs.account import Account
from tfcoroner.model.aftermath import Aftermath
from tfcoroner.model.incident import Run, rfc3339
from tfcoroner.model.live_record import LiveRecord
from tfcoroner.model.recovery import Recovery, SeenChanges, Step
from tfcoroner.recovery.aftermath import aftermath
from tfcoroner.recovery.arguments import CommandLine
from tfcoroner.recovery.from_watching import FILTERED, may_be_concise
from tfcoroner.recovery.proof import RunProof, lock_after_a_death
from tfcoroner.recovery.steps import recovery

LAST_SECOND = "The run's last second may be missing, or more if the runner lost its network first."


def lost_aftermath(record: LiveRecord, seen: SeenChanges) -> Aftermath:
    """Returns what is left if the run did die."""
    command = CommandLine(record.run.command_line, record.run.command)
    until = rfc3339(record.timestamp + record.heartbeat_seconds)
    if seen.is_remote:
        return Aftermath(place=record.place, operation=command.operation, end="died", goes_on_remotely=True)
    if command.changes_resources:
        seen = replace(seen, gaps=[*seen.gaps, *[FILTERED] * seen.may_be_filtered, LAST_SECOND], until=until)
    else:
        seen = SeenChanges(until=until)
    holder = record.lock_holder
    lock = lock_after_a_death(command, record.place.backend, has_locked=holder is not None)
    earliest, latest = (holder.earliest, holder.latest) if holder else (record.run.started, until)
    return aftermath(
        RunProof(
            account=Account(),
            command=command,
            place=record.place,
            end="died",
            lock=lock if record.locks else "free",
            lock_window=(earliest, latest) if earliest else None,
            seen=seen,
            hides_progress=may_be_concise(command, record.place, seen) and seen.planned is not None,
        )
    )


def lost_recovery(record: LiveRecord, left: Aftermath) -> Recovery:
    """Silence is not proof of death, so nothing is safe until a person has looked."""
    usual = recovery(left)
    retry = "unsafe" if usual.retry == "unsafe" else "unknown"
    return replace(
        usual,
        retry=retry,
        may_be_alive=True,
        steps=[see_that_it_is_over(record.run, record.host.name), *usual.steps],
    )


def see_that_it_is_over(run: Run, host: str) -> Step:
    return Step(
        text="See that the job is over, and do nothing else until it is. A runner that has only lost the"
        f" bucket goes on working. {where_to_look(run, host)}"
    )


def where_to_look(run: Run, host: str) -> str:
    return f"The job is {run.ci.url}" if run.ci and run.ci.url else f"Look on the machine {host}."
