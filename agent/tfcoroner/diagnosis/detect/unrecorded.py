"""Which of a run's changes its state may lack."""

from collections.abc import Iterable

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.aftermath import Aftermath
from tfcoroner.logs.account import Account
from tfcoroner.model.recovery import ResourceChange, SeenChanges


def changes_in(logs: Account) -> SeenChanges:
    return logs.changes


def aftermath_of_errors(logs: Account, seen: SeenChanges) -> Aftermath:
    """What core itself says that it left behind, or met."""
    unsaved = logs.with_cause("state_not_saved")
    unreleased = next((one for one in logs.with_cause("state_lock") if one.kind == "not_released"), None)
    answered = dict(logs.all(lambda log: log.errors.answered.items()))
    existing = [address for address, kind in answered.items() if kind == "duplicate"]
    # The provider says that it made these, and then cannot find them.
    lost = [one.address for one in logs.problems if one.kind == "absent_after_apply" and one.address]
    return Aftermath(
        changes=[ResourceChange(address=address, action="create", status="unfinished") for address in lost],
        is_certain=not existing and all(one.kind != "held" for one in logs.with_cause("state_lock")),
        state_not_saved=bool(unsaved),
        errored_state_file=any(problem.kind == "errored_file" for problem in unsaved),
        lock="held" if unreleased else "free",
        lock_id=unreleased.lock.id if unreleased and unreleased.lock else None,
        existing=existing,
        created=[one.address for one in seen.finished if one.action == "create"] if existing else [],
    )


def add_changes(left: Aftermath, seen: SeenChanges, logs: Account, *, provider_lost: bool) -> None:
    """A core that lives saves whatever its providers answer, errors included.

    Once it is told to stop, it still prints `Creating...` for resources that it then never begins.
    """
    is_saved = not (left.core_died or left.state_not_saved)
    answered = dict(logs.all(lambda log: log.errors.answered.items())) if is_saved else {}
    unanswered = [change for change in seen.unfinished if change.address not in answered]
    if is_saved and not provider_lost:
        # A provider that gave up on a request may not have learnt what became of it.
        left.is_certain &= not unanswered
        return
    changes = _distinct([*left.changes, *([] if is_saved else _still_there(seen.finished)), *unanswered])
    replaced = {address for log in logs.parts for address in log.plan.replacements}
    left.changes = [_with_doubt(change, replaced, is_mixed=seen.is_mixed) for change in changes]
    left.unlisted = 0 if is_saved else seen.unlisted
    left.change_gaps = list(seen.gaps)


def _still_there(finished: list[ResourceChange]) -> list[ResourceChange]:
    """Leaves out what was created and then destroyed, as when a script cleans up after itself."""
    gone, kept = set(), []
    for change in reversed(finished):
        if change.action == "delete":
            gone.add((change.address, change.id))
        if change.action != "create" or change.id is None or (change.address, change.id) not in gone:
            kept.append(change)
    return kept[::-1]


def _distinct(changes: Iterable[ResourceChange]) -> list[ResourceChange]:
    return list({(one.address, one.action, one.status, one.id): one for one in changes}.values())


def _with_doubt(change: ResourceChange, replaced: set[str], *, is_mixed: bool) -> ResourceChange:
    if change.action != "create" or not (is_mixed or change.address in replaced):
        return change
    return replace(change, doubt="other_run" if is_mixed else "replaces")
