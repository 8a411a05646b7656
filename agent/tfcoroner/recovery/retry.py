"""Decides whether a run may simply be started again."""

from tfcoroner.model.aftermath import Aftermath
from tfcoroner.model.recovery import Retry


def retry(left: Aftermath) -> Retry:
    """`safe` needs proof that the lock is free, and that the run changed nothing or saved all that it did.

    An update or a delete that a lost provider cut off does not stand in the way: the next plan reads the
    object again, and repeats only what is left to do. Nor does an orphan of a run that changed nothing.
    """
    if left.end == "running":
        return "unknown"
    is_lacking = any(one.doubt != "planned" or left.end != "unseen" for one in left.changes)
    may_be_repeated = left.saved_everything and not any(one.action == "create" for one in left.changes)
    if (
        (is_lacking and not may_be_repeated)
        or left.unlisted
        or left.unsaved_state
        or left.lock == "held"
        or (left.orphans and not left.changed_nothing)
        or left.tainted
        or left.left_test_objects
        or left.goes_on_remotely
    ):
        return "unsafe"
    # Such a run left nothing itself, but it met what another run had left.
    is_blocked = left.met_a_lock or bool(left.existing)
    is_proven = (left.changed_nothing or may_be_repeated) and left.lock == "free"
    return "safe" if is_proven and not (left.gaps or is_blocked) else "unknown"
