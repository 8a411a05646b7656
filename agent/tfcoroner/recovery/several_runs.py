"""Works out what the runs of some saved logs have left in each state, once the last of them has ended.

A retry can release an earlier run's lock, and can create a second object where that run left a first.
"""

from collections.abc import Mapping, Sequence
from typing import get_args

from msgspec.structs import replace

from tfcoroner.logs.account import Account
from tfcoroner.model.aftermath import Aftermath, LockState
from tfcoroner.model.recovery import ResourceChange
from tfcoroner.recovery.aftermath import aftermath, still_there
from tfcoroner.recovery.from_logs import proof_from_logs
from tfcoroner.recovery.proof import Loss

_FREEST_FIRST = get_args(LockState)
_State = tuple[str, str | None, str | None]
"""A label, a folder and a workspace. The jobs of a matrix share a folder's name, and no state."""


def aftermaths(runs: Sequence[Account], wanted: Mapping[Account, Loss | None]) -> dict[Account, Aftermath]:
    """Returns the aftermath of each `wanted` run. Runs on one state get one and the same."""
    result: dict[Account, Aftermath] = {}
    for same_state in _by_state(runs).values():
        left, planner = None, None
        for run in same_state:
            # With no echo, a log that ends at a plan may be that of an apply.
            if run in wanted or (left and run is runs[-1] and run.shows_work):
                proof = proof_from_logs(run, wanted.get(run), planner if "plan" in run.carried_over else None)
                left = _followed_by(left, run, aftermath(proof)) if left else aftermath(proof)
            elif left:
                left = _after(left, run)
            planner = run if run.plan.is_saved else planner
        result |= {run: left for run in same_state if left and run in wanted}
    return result


def _by_state(runs: Sequence[Account]) -> dict[_State, list[Account]]:
    """A shell names a command when it reports its death, so often only some runs show their folder."""
    folders = {run.folder for run in runs} - {None}
    only = folders.pop() if len(folders) == 1 else None
    states: dict[_State, list[Account]] = {}
    for run in runs:
        states.setdefault((run.label, run.folder or only, run.workspace), []).append(run)
    return states


def _after(left: Aftermath, run: Account) -> Aftermath:
    """Returns what is still left once a later run has gone by, without what that run left itself."""
    seen, planned = run.changes, run.plan.actions
    has_applied = run.succeeded and run.operation in ("apply", "destroy")
    made = {one.address for one in seen.finished if one.action == "create"}
    made |= {address for address, action in planned.items() if has_applied and action == "create"}
    changes = [
        replace(one, doubt="duplicate") if one.action == "create" and one.address in made else one
        for one in left.changes
    ]
    if not _is_same_module(left, run):
        return replace(left, changes=changes)
    if has_applied:
        changes = [one for one in changes if one.action == "create"]
        left = replace(left, tainted=[address for address in left.tainted if address not in planned])
    # It got as far as a plan, so the earlier lock was not in its way.
    return replace(left, changes=changes, lock="free", lock_id=None)


def _is_same_module(left: Aftermath, run: Account) -> bool:
    """A script can change its folder without a word, so only a shared address shows this."""
    seen = run.changes
    touched = {*run.plan.actions, *(one.address for one in (*seen.finished, *seen.unfinished))}
    return not touched.isdisjoint([*left.tainted, *(one.address for one in left.changes)])


def _followed_by(earlier: Aftermath, run: Account, own: Aftermath) -> Aftermath:
    is_same_module, earlier = _is_same_module(earlier, run), _after(earlier, run)
    # The steps are those of the last run that left a list, and a retry that only met the lock leaves none.
    main = own if own.changes or not earlier.needs_mending else earlier
    both = (earlier, own)
    return replace(
        main,
        changed_nothing=all(one.changed_nothing for one in both),
        saved_everything=all(one.saved_everything or one.changed_nothing for one in both),
        lock=max((one.lock for one in both), key=_FREEST_FIRST.index),
        lock_id=own.lock_id or earlier.lock_id,
        changes=_both_lists(earlier.changes, own.changes, is_same_module=is_same_module),
        unlisted=earlier.unlisted + own.unlisted,
        gaps=list(dict.fromkeys([*earlier.gaps, *own.gaps])),
        tainted=list(dict.fromkeys([*earlier.tainted, *own.tainted])),
        unsaved_state=own.unsaved_state or earlier.unsaved_state,
        left_test_objects=any(one.left_test_objects for one in both),
        goes_on_remotely=own.goes_on_remotely or (earlier.goes_on_remotely and not own.needs_mending),
        met_a_lock=own.met_a_lock,
        existing=own.existing,
        created=own.created,
    )


def _both_lists(
    earlier: list[ResourceChange], later: list[ResourceChange], *, is_same_module: bool
) -> list[ResourceChange]:
    """An address takes one import. A finished create has the first claim on it, since its ID is known."""
    claimed = {one.address for one in earlier if _is_to_import(one) and one.status == "finished"}
    later = [
        replace(one, doubt="duplicate") if _is_to_import(one) and one.address in claimed else one
        for one in later
    ]
    repeated = {(one.address, one.action) for one in later if one.status == "unfinished"}
    earlier = [
        one for one in earlier if one.status == "finished" or (one.address, one.action) not in repeated
    ]
    if not is_same_module and any(map(_is_to_import, later)):
        earlier = [replace(one, doubt="other_run") if _is_to_import(one) else one for one in earlier]
    return still_there([*earlier, *later])


def _is_to_import(change: ResourceChange) -> bool:
    return change.action == "create" and change.doubt != "duplicate"
