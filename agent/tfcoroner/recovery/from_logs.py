"""Works out what a run's saved logs prove. A log may lack its start or its end, and nothing says so."""

from msgspec.structs import replace

from tfcoroner.logs.account import Account
from tfcoroner.logs.terraform.changes import is_whole_plan
from tfcoroner.logs.terraform.endings import fatal_signal
from tfcoroner.model.aftermath import End, LockState
from tfcoroner.model.programs import tool_named
from tfcoroner.model.recovery import SeenChanges, Workplace
from tfcoroner.recovery.arguments import JOB_FLAGS, CommandLine, is_literal, is_narrowed
from tfcoroner.recovery.proof import NO_PROGRESS, Loss, RunProof, lock_after_a_death

APPLY_CALL = "ApplyResourceChange"
_PLANNING_CALLS = ("ReadResource", "ImportResourceState")
"""Core makes these only while it plans."""
_CALLED = ("provider", "provisioner")
START_UNSEEN = "The log shows neither the run's command nor its plan, so it may lack its start."
END_UNSEEN = "The log stops with no word on how the run ended, so it may lack its end."
CUT_BY_CI = "The CI system cut the log at its limit, and the run went on."


def proof_from_logs(account: Account, loss: Loss | None, planned_by: Account | None = None) -> RunProof:
    """`planned_by` is the earlier run that saved the plan which this one applies."""
    command = _command_of(account)
    end, seen = end_by_logs(account, command, loss), changes_in(account)
    gaps = _gaps(account, seen, end) if _may_have_begun_changes(account, command, seen, end) else []
    hides_progress = seen.planned is not None and bool({NO_PROGRESS, CUT_BY_CI} & {*gaps})
    if hides_progress and _shows_its_end(account, end):
        gaps = [gap for gap in gaps if gap != NO_PROGRESS]
    return RunProof(
        account=account,
        command=command,
        place=_place(account, planned_by or account),
        end=end,
        lock=_lock(account, command, end),
        seen=replace(seen, gaps=[*seen.gaps, *gaps]),
        hides_progress=hides_progress,
        saw_all_errors=_shows_all_errors(account),
        was_interrupted=bool(account.interrupts),
        lost_a_provider=loss is not None or bool(account.losses),
    )


def changes_in(account: Account) -> SeenChanges:
    plan = account.plan
    is_whole = plan.totals is not None and is_whole_plan(plan.actions.values(), plan.totals.get("add", 0))
    planned: dict[str, str] = dict(plan.actions)
    return replace(account.changes, saw_plan=plan.totals is not None, planned=planned if is_whole else None)


def end_by_logs(account: Account, command: CommandLine, loss: Loss | None) -> End:
    """Core prints its errors, or its closing line, only once it has tried to save the state."""
    if (loss and loss.is_cores) or account.core_death or account.core_was_forced_out:
        return "died"
    if "log_cut" in account.remarks:
        return "unseen"
    speakers = (one.speaker not in (None, "wrapper") or not one.bare for one in account.problems)
    if account.losses or any(speakers):
        return "unseen" if _may_have_gone_on(account) else "orderly"
    # An apply goes on after its plan.
    if account.success and ("closing" in account.stages or not command.changes_resources):
        return "orderly"
    return "died" if account.interrupts and account.activity else "unseen"


def _may_have_gone_on(account: Account) -> bool:
    """Whether changes follow the last error, and no exit status follows them.

    Standard error may have overtaken standard output. But a retry that was killed looks just the same.
    """
    errors = [one.evidence[0] for one in account.problems if one.evidence]
    last = max((one.line or 0 for one in errors if one.file == account.file), default=None)
    changes = (part.stages.get("change") for part in account.parts if part.file == account.file)
    has_exited = account.success or any(not fatal_signal(ending) for ending in account.endings)
    return last is not None and not has_exited and any((one.line or 0) > last for one in changes if one)


def _command_of(account: Account) -> CommandLine:
    if account.command:
        return CommandLine(account.command.words, account.command.operation)
    return CommandLine([], "test" if "test" in account.remarks else account.operation)


def _place(account: Account, planner: Account) -> Workplace:
    command = _command_of(planner)
    arguments = command.plan_flags(under_terragrunt=bool(account.unit))
    # The echo lacks what TF_CLI_ARGS or a wrapper added.
    if "targeted" in account.remarks | planner.remarks and not is_narrowed(arguments):
        arguments = [flag for flag in arguments if flag != JOB_FLAGS] + [JOB_FLAGS]
    folder = account.command.folder if account.command else None
    return Workplace(
        tool=account.tool or (account.command and tool_named(account.command.words[0])) or None,
        version=account.version,
        directory=folder if folder and is_literal(folder) and not account.unit else None,
        workspace=account.workspace,
        backend=account.backend,
        under_terragrunt=bool(account.unit),
        arguments=arguments,
        has_all_arguments=not (command.may_use_a_saved_plan or JOB_FLAGS in arguments),
    )


def _shows_all_errors(account: Account) -> bool:
    """A log that begins among the errors of calls may have lost the first ones. TF_LOG has only some."""
    is_of_a_call = (
        one.cause == "interrupted" or (not one.rpc and (one.address or one.speaker in _CALLED))
        for one in account.problems
    )
    return not account.is_tf_log_alone and (account.activity is not None or not any(is_of_a_call))


def _shows_its_end(account: Account, end: End) -> bool:
    is_told = bool(account.endings) or any(log.stops.cancellations for log in account.parts)
    return end == "orderly" or (is_told and "log_cut" not in account.remarks)


def _may_have_begun_changes(account: Account, command: CommandLine, seen: SeenChanges, end: End) -> bool:
    if not command.changes_resources:
        return False
    # Up to 0.14 a loss names no call, so with no work in sight it may have been any.
    changing = (APPLY_CALL,) if account.work else (APPLY_CALL, None)
    calls = [one.rpc for one in account.losses]
    calls += account.all(lambda log: (one.rpc for one in log.plugins.calls.values()))
    # A plan that failed is still printed as far as it got, but is never applied.
    has_plan_failed = end == "orderly" and any(one.rpc in _PLANNING_CALLS for one in account.losses)
    has_a_plan = seen.saw_plan and not has_plan_failed
    if seen.finished or seen.unfinished or has_a_plan or any(rpc in changing for rpc in calls):
        return True
    stopped_before_its_plan = seen.saw_progress and _shows_its_end(account, end)
    return end != "orderly" and not stopped_before_its_plan


def _gaps(account: Account, seen: SeenChanges, end: End) -> list[str]:
    gaps = [CUT_BY_CI] if "log_cut" in account.remarks else []
    begun = {one.address for one in (*seen.finished, *seen.unfinished) if one.action != "delete"}
    if not (seen.finished or seen.unfinished):
        return gaps or [NO_PROGRESS]
    if not (seen.saw_plan or "command" in account.stages):
        gaps.append(START_UNSEEN)
    creates = (one for one, action in (seen.planned or {}).items() if action in ("create", "replace"))
    has_begun_all = seen.planned is not None and begun.issuperset(creates)
    if not (_shows_its_end(account, end) or has_begun_all or CUT_BY_CI in gaps):
        gaps.append(END_UNSEEN)
    return gaps


def _lock(account: Account, command: CommandLine, end: End) -> LockState:
    if end == "orderly":
        # Core prints its errors just before it unlocks, so a cancel can still end it in between.
        signals = [fatal_signal(ending) for ending in account.endings]
        has_exited = not any(signals) and bool(signals or not account.interrupts or "exit" in account.stages)
        # Its closing line comes after that.
        has_closed = bool(account.success) and "closing" in account.stages and not any(signals)
        if has_exited or has_closed:
            return "free"
        return lock_after_a_death(command, account.backend, has_locked=False)
    has_locked = bool(account.backend and account.activity) and not command.only_installs
    lock = lock_after_a_death(command, account.backend, has_locked=has_locked)
    # Core prints "Acquiring" and "Releasing" only when that call is slow, and before it returns.
    is_held = account.first(lambda log: log.progress.lock_acquired and not log.progress.lock_released)
    return "held" if is_held and account.work and lock != "free" else lock
