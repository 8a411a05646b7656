"""Works out what one run left behind, from what the evidence proves about it."""

from collections.abc import Iterable

from msgspec.structs import replace

from tfcoroner.logs.account import Account
from tfcoroner.logs.errors.problems import MAX_READ_IN_FULL
from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.logs.terraform.commands import reported_command
from tfcoroner.logs.terraform.endings import fatal_signal
from tfcoroner.model.aftermath import Aftermath, UnsavedState
from tfcoroner.model.recovery import Action, ResourceChange
from tfcoroner.phrases import some
from tfcoroner.recovery.proof import RunProof
from tfcoroner.recovery.resource_types import is_in_a_cloud

# After an error of these kinds, the cloud may have carried the request out all the same.
_NO_REPLY = ("network", "no_answer", "lost_reply", "wait_timeout")
_KILLED_LATER = "Something was killed after this run's last line. It may be a run that printed nothing."
_ACTIONS: dict[str, tuple[Action, ...]] = {
    "create": ("create",),
    "update": ("update",),
    "delete": ("delete",),
    "replace": ("delete", "create"),
}


def aftermath(run: RunProof) -> Aftermath:
    account, command, seen = run.account, run.command, run.seen
    left = Aftermath(place=run.place, operation=command.operation, end=run.end, until=seen.until)
    is_orderly = run.end == "orderly"
    if "remote" in account.remarks and not is_orderly:
        return replace(left, goes_on_remotely=True)
    left.lock, left.lock_window, left.unsaved_state = run.lock, run.lock_window, _unsaved_state(account)
    left.changed_nothing = command.only_reads or run.began_no_change
    left.was_editing_the_state = command.edits_the_state and command.is_known and not is_orderly
    _add_what_it_met(left, run)
    if command.operation == "test":
        # A test that fails can also fail to clean up, so only its success proves anything.
        left.left_test_objects = not is_orderly or run.lost_a_provider or run.was_interrupted
        left.saved_everything = bool(account.success) and not left.left_test_objects
        return left
    if seen.planned is not None:
        left.planned_destroys = [one for one, action in seen.planned.items() if "delete" in _ACTIONS[action]]
    if run.end in ("died", "unseen") or left.unsaved_state:
        changes = [*still_there(seen.finished), *seen.unfinished, *_only_planned(run)]
        left.unlisted, left.gaps = seen.unlisted, list(seen.gaps)
    else:
        changes = _add_failed_calls(left, run)
    # With any other lock, or with changes to list, the kill already keeps the run from being safe.
    if left.lock == "free" and not changes and _has_a_later_kill(account):
        left.gaps.append(_KILLED_LATER)
    replaced = {address for log in account.parts for address in log.plan.replacements}
    left.changes = [_with_doubt(one, replaced, is_mixed=seen.is_mixed) for one in _distinct(changes)]
    return left


def _has_a_later_kill(account: Account) -> bool:
    """Whether a kill follows the run's closing line, and does not name the run's command."""
    unnamed = (one for one in account.endings if not reported_command(one.evidence.text))
    return bool(account.success) and "closing" in account.stages and any(map(fatal_signal, unnamed))


def _unsaved_state(account: Account) -> UnsavedState | None:
    kinds = {problem.kind for problem in account.with_cause("state_not_saved")}
    return (
        "in_log"
        if "printed" in kinds
        else "in_file"
        if "errored_file" in kinds
        else "lost"
        if kinds
        else None
    )


def _add_what_it_met(left: Aftermath, run: RunProof) -> None:
    """Adds what core itself says about the lock, and about resources that exist already."""
    account = run.account
    for problem in account.with_cause("state_lock"):
        left.met_a_lock |= (problem.kind or "").startswith("held")
        if problem.kind == "not_released":
            left.lock, left.lock_id = "held", problem.lock.id if problem.lock else None
    if left.unsaved_state and run.place.backend in ("cloud", "remote"):
        # These keep the lock on purpose when an upload fails, and print nothing about it.
        left.lock = "held"
    left.existing = [address for address, kind in _answers(account).items() if kind == "duplicate"]
    if left.existing:
        left.created = [one.address for one in run.seen.finished if one.action == "create"]


def _add_failed_calls(left: Aftermath, run: RunProof) -> list[ResourceChange]:
    """A core that lives saves whatever its providers answer. Returns the changes that got no answer."""
    account, seen, answers = run.account, run.seen, _answers(run.account)
    no_reply = {
        one for one, kind in answers.items() if kind in _NO_REPLY or (run.was_interrupted and not kind)
    }
    no_reply |= {one.address for one in account.with_cause("interrupted") if one.address}
    no_reply = {address for address in no_reply if is_in_a_cloud(resource_type(address))}
    begun = [*seen.unfinished, *_only_planned(run)]
    creates = {one.address: one for one in begun if one.action == "create"}
    unanswered = [one for one in seen.unfinished if one.address not in answers]

    # The provider says that it made these, and then cannot find them.
    absent = [one.address for one in account.problems if one.kind == "absent_after_apply" and one.address]
    changes = [ResourceChange(address=address, action="create", status="unfinished") for address in absent]
    changes += [replace(one, doubt=None) for address, one in creates.items() if address in no_reply]
    if run.lost_a_provider:
        changes += [one for one in begun if one.address not in answers]
        left.gaps = list(seen.gaps)
    elif run.was_interrupted:
        changes += [one for one in _begun_before_the_interrupt(unanswered, account) if _may_exist(one)]
    elif run.end == "orderly" and all(one.address or one.speaker == "core" for one in account.problems):
        # Core ends each call with a line or an error. Here that was missed, so it may have been any.
        changes += filter(_may_exist, unanswered)

    # Without progress lines or a plan, nothing shows whether a call was a create.
    in_doubt = [] if seen.saw_progress or run.hides_progress or left.changed_nothing else sorted(no_reply)
    if in_doubt and run.command.operation == "apply":
        left.gaps.append(f"No reply came for {some(in_doubt)}, and the output does not show what was asked.")
    by_provisioner = {one.address for one in account.problems if one.speaker == "provisioner"}
    left.tainted = [
        address
        for address, kind in answers.items()
        if (address in by_provisioner or (kind or "").startswith(("provisioner", "failed_state")))
        and (address in creates or (address in by_provisioner and not seen.saw_progress))
    ]
    is_all_read = run.saw_all_errors and all(log.errors.count <= MAX_READ_IN_FULL for log in account.parts)
    # The error of a delete names no resource, and the next plan sees what became of it.
    is_all_answered = all(one.action == "delete" for one in unanswered)
    is_all_explained = not in_doubt and (run.lost_a_provider or run.was_interrupted or is_all_answered)
    left.saved_everything = run.end == "orderly" and is_all_read and is_all_explained
    return changes


def _answers(account: Account) -> dict[str, str | None]:
    return dict(account.all(lambda log: log.errors.answered.items()))


def _may_exist(change: ResourceChange) -> bool:
    return change.action == "create" and is_in_a_cloud(resource_type(change.address))


def _begun_before_the_interrupt(changes: list[ResourceChange], account: Account) -> list[ResourceChange]:
    """Once it is told to stop, core still prints `Creating...` for resources that it then never begins.

    An error that names no resource may still be about one of those.
    """
    stop = next(iter(account.all(lambda log: log.stops.interrupts)), None)
    if stop is None or any(one.speaker == "provider" and not one.address for one in account.problems):
        return changes
    later = {
        work.address
        for work in account.work
        if work.evidence.file == stop.file and (work.evidence.line or 0) > (stop.line or 0)
    }
    return [one for one in changes if one.address not in later]


def _only_planned(run: RunProof) -> list[ResourceChange]:
    """Returns the plan's changes that no line of progress names, where those lines cannot be trusted to."""
    seen = run.seen
    named = {(one.address, one.action) for one in (*seen.finished, *seen.unfinished)}
    return [
        ResourceChange(address=address, action=action, status="unfinished", doubt="planned")
        for address, planned in ((seen.planned or {}) if run.hides_progress else {}).items()
        for action in _ACTIONS[planned]
        if (address, action) not in named
    ]


def still_there(changes: list[ResourceChange]) -> list[ResourceChange]:
    """Leaves out what was created and then destroyed, as when a script cleans up after itself."""
    gone, kept = set(), []
    for change in reversed(changes):
        if (change.action, change.status) == ("delete", "finished"):
            gone.add((change.address, change.id))
        if change.action != "create" or change.id is None or (change.address, change.id) not in gone:
            kept.append(change)
    return kept[::-1]


def _distinct(changes: Iterable[ResourceChange]) -> list[ResourceChange]:
    first: dict[tuple[str, str, str, str | None], ResourceChange] = {}
    for one in changes:
        first.setdefault((one.address, one.action, one.status, one.id), one)
    return list(first.values())


def _with_doubt(change: ResourceChange, replaced: set[str], *, is_mixed: bool) -> ResourceChange:
    if change.action != "create" or change.doubt or not (is_mixed or change.address in replaced):
        return change
    return replace(change, doubt="other_run" if is_mixed else "replaces")
