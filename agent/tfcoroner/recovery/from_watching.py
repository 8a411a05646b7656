"""Works out what watching a run proves. Core's status decides, and the account fills in the rest."""

import signal

from msgspec.structs import replace

from tfcoroner.host.descriptors import DISCARDED
from tfcoroner.logs.account import Account
from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.logs.terraform.changes import NOT_FOLLOWED
from tfcoroner.model.aftermath import Aftermath, End, LockState
from tfcoroner.model.incident import wall_time
from tfcoroner.model.recovery import SeenChanges, Workplace
from tfcoroner.model.run_record import CANCEL_SIGNALS, RunRecord, Snapshot
from tfcoroner.recovery.aftermath import aftermath
from tfcoroner.recovery.arguments import JOB_FLAGS, CommandLine
from tfcoroner.recovery.from_logs import changes_in, end_by_logs
from tfcoroner.recovery.proof import NO_PROGRESS, Loss, RunProof, lock_after_a_death

LOCKED_BY_SECONDS = 1.5
"""A run this old has taken its lock. Had the backend been local, the lock would have been seen."""
FILTERED = "The output came through a script's pipe, which may have left lines out."
ERRORS_DISCARDED = "Core failed, and its errors went to /dev/null. It may not have saved the state."
RUN_KILLED = "`tfcoroner run` was killed too, so a change that began in the last moment may be missing."
OUTLIVED = "Core may have made more changes after the job ended."


def watched_aftermath(snapshot: Snapshot, account: Account, loss: Loss | None) -> Aftermath:
    record = snapshot.record
    if snapshot.is_stand_in and not (account.shows_terraform or loss):
        # Nothing shows that the command ran a core at all.
        return Aftermath()
    left = aftermath(_proof(snapshot, account, loss))
    if snapshot.outlived_its_job and left.end == "unseen":
        return replace(left, running_core=record.processes[0].pid)
    if left.end == "running":
        victim = loss.victim if loss else None
        left.changes = [one for one in left.changes if record.may_serve(victim, resource_type(one.address))]
    if left.operation in ("apply", "destroy") and _failed_unheard(snapshot, account):
        left.gaps.append(ERRORS_DISCARDED)
    left.orphans = [orphan.pid for orphan in record.orphans]
    return replace(left, end="running") if record.ended is None else left


def _failed_unheard(snapshot: Snapshot, account: Account) -> bool:
    core = snapshot.record.core
    is_discarded = any(one.why == DISCARDED and one.what != "stdout" for one in snapshot.missing)
    return (
        is_discarded and bool(core and core.exit_code) and not account.first(lambda log: log.errors.printed)
    )


def _proof(snapshot: Snapshot, account: Account, loss: Loss | None) -> RunProof:
    record, run = snapshot.record, snapshot.record.context.run
    is_seen = record.core is not None and not snapshot.is_stand_in
    command = CommandLine(run.command_line, run.command) if is_seen else CommandLine([], None)
    end, place = _end(snapshot, account, command, loss), workplace(record, account, command)
    seen = _seen_changes(snapshot, account, command)
    is_concise = may_be_concise(command, place, seen)
    hides_progress = is_concise and seen.planned is not None
    if is_concise and not (hides_progress or seen.gaps) and (seen.saw_plan or command.may_use_a_saved_plan):
        seen = replace(seen, gaps=[NO_PROGRESS])
    if snapshot.outlived_its_job and command.changes_resources:
        seen = replace(seen, gaps=[*seen.gaps, OUTLIVED])
    elif snapshot.may_lack_last_output and command.changes_resources:
        seen = replace(seen, gaps=[*seen.gaps, RUN_KILLED])
    is_silent = not (seen.finished or seen.unfinished or seen.unlisted or seen.gaps or hides_progress)
    earliest, latest = record.lock_window(record.ended or snapshot.time)
    return RunProof(
        account=account,
        command=command,
        place=place,
        end=end,
        lock=_lock(snapshot, account, command, place.backend, end),
        lock_window=(wall_time(earliest), wall_time(latest)) if is_seen else None,
        seen=seen,
        hides_progress=hides_progress,
        began_no_change=is_seen and is_silent and command.operation in ("apply", "destroy", "refresh"),
        saw_all_errors=is_seen and (record.succeeded or _saw_all_errors(snapshot, account, command, seen)),
        was_interrupted=bool(account.interrupts) or _was_cancelled(record),
        lost_a_provider=loss is not None or _cancel_ended_providers(snapshot, account),
    )


def may_be_concise(command: CommandLine, place: Workplace, seen: SeenChanges) -> bool:
    """Only OpenTofu has -concise. It prints its plan before any change, unless that plan is a saved one."""
    return command.changes_resources and place.tool != "terraform" and not seen.saw_progress


def _end(snapshot: Snapshot, account: Account, command: CommandLine, loss: Loss | None) -> End:
    core = snapshot.record.core
    # The memory guard and earlyoom ask core to stop, and it may then end by itself.
    was_asked = core is not None and core.kill is not None and core.kill.record.signal != "SIGKILL"
    is_killed = (loss and loss.is_cores) or (core and core.kill)
    if (is_killed and not was_asked) or account.core_was_forced_out or (core and core.signal):
        return "died"
    if core and core.ended is None:
        return "unseen" if snapshot.outlived_its_job else "running"
    if core and core.status is not None:
        return "orderly"
    end = end_by_logs(account, command, loss)
    return "died" if end == "unseen" and snapshot.saw_stdout and snapshot.saw_errors else end


def workplace(record: RunRecord, account: Account, command: CommandLine) -> Workplace:
    context, run = record.context, record.context.run
    under_terragrunt = "/.terragrunt-cache/" in (context.folder or "") or any(
        ancestor.comm == "terragrunt" for ancestor in context.ancestors
    )
    arguments = command.plan_flags(under_terragrunt=under_terragrunt)
    if context.has_plan_flags_in_environment and JOB_FLAGS not in arguments:
        arguments.append(JOB_FLAGS)
    # A saved plan names its own backend, and `init` is about to change core's note of it.
    is_noted = command.operation != "init" and (record.backend, context.backend) != ("remote", "local")
    # A migration locks two backends, and only one of them need be local.
    is_local = record.backend == "local" and command.operation != "init"
    return Workplace(
        tool=run.tool or account.tool,
        version=account.version or run.version,
        directory=run.directory,
        workspace=run.workspace,
        backend="local" if is_local else context.backend if is_noted else None,
        backend_digest=context.backend_digest if is_noted else None,
        under_terragrunt=under_terragrunt,
        arguments=arguments,
        has_all_arguments=not (command.may_use_a_saved_plan or JOB_FLAGS in arguments),
    )


def _seen_changes(snapshot: Snapshot, account: Account, command: CommandLine) -> SeenChanges:
    seen = snapshot.changes or SeenChanges(gaps=[NOT_FOLLOWED])
    if not command.changes_resources or command.operation == "test":
        return SeenChanges(until=seen.until)
    if _was_copied_to_its_end(snapshot, account):
        seen = replace(seen, may_be_filtered=False)
    if seen.may_be_filtered:
        return replace(seen, gaps=[*seen.gaps, FILTERED])
    is_all_kept = snapshot.saw_stdout and not (snapshot.joined_late or seen.is_mixed)
    # Output that is still empty looks unseen to the reader that follows it.
    return seen if seen.saw_progress or seen.saw_plan or not is_all_kept else changes_in(account)


def _was_copied_to_its_end(snapshot: Snapshot, account: Account) -> bool:
    """A `tee` leaves no line out, unless it dies with core or with the job. Core's errors come last."""
    core = snapshot.record.core
    has_exited = core is not None and core.exit_code is not None and bool(account.problems)
    return snapshot.is_heard_whole and has_exited and not _was_cancelled(snapshot.record)


def _saw_all_errors(snapshot: Snapshot, account: Account, command: CommandLine, seen: SeenChanges) -> bool:
    """With -json, core prints its errors on standard output."""
    are_on_stderr = bool(account.problems) and not command.is_on("-json")
    return snapshot.saw_errors and not seen.may_be_filtered and (snapshot.saw_stdout or are_on_stderr)


def _was_cancelled(record: RunRecord) -> bool:
    cores = (one for one in record.processes if one.role == "core")
    is_signalled = any(core.first_signal(*CANCEL_SIGNALS) for core in cores)
    return is_signalled or record.job_cancelled is not None or bool(record.stop_actions)


def _cancel_ended_providers(snapshot: Snapshot, account: Account) -> bool:
    """Providers ignore SIGINT, and then answer. SIGTERM ends them in the middle of their calls.

    Core 0.13 may then print no error at all, and end with "Apply complete!".
    """
    record = snapshot.record
    signals = {one.signal for one in record.providers if one.signal}
    may_be_unreported = bool(signals) and not snapshot.saw_errors and not record.succeeded
    return bool(account.losses) or signal.SIGTERM in signals or may_be_unreported


def _lock(
    snapshot: Snapshot, account: Account, command: CommandLine, backend: str | None, end: End
) -> LockState:
    record, core = snapshot.record, snapshot.record.core
    # Up to 0.14 a wrapper may run a killed core again, and that one releases the lock.
    if not record.context.locks or (core and core.exit_code == 0):
        return "free"
    if end in ("orderly", "running"):
        # Core prints its errors just before it unlocks, so a cancel can still end it in between.
        has_exited = (core and core.status is not None) or not (account.interrupts or _was_cancelled(record))
        if end == "running" or (has_exited and (snapshot.saw_errors or record.succeeded)):
            return "free"
        return lock_after_a_death(command, backend, has_locked=False)
    age = (record.ended or snapshot.time) - record.processes[0].started
    # Core catches these signals before it does anything else.
    died_at_its_start = core is not None and core.signal in CANCEL_SIGNALS
    is_remote = record.backend == "remote" or (
        (backend is not None or _was_cancelled(record) or bool(account.interrupts)) and not died_at_its_start
    )
    was_cut_off = end == "died" or snapshot.outlived_its_job
    # A command that only edits the state is short, and holds the lock for most of its life.
    is_far_enough = age > LOCKED_BY_SECONDS or (command.edits_the_state and not died_at_its_start)
    has_locked = was_cut_off and (is_remote or is_far_enough) and not command.only_installs
    return lock_after_a_death(command, backend, has_locked=has_locked)
