"""What a run has left behind, from its logs alone."""

from tfcoroner.diagnosis.detect.aftermath import Aftermath, LockState
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Crashed, Death, Failed, Interrupted, Succeeded, Unclear
from tfcoroner.diagnosis.detect.in_flight import APPLY_CALL
from tfcoroner.diagnosis.detect.unrecorded import add_changes, aftermath_of_errors, changes_in
from tfcoroner.logs.account import Account

NO_PROGRESS = "The logs show a change under way, but not the lines that name each one."


def aftermath(found: Detection, logs: Account) -> Aftermath:
    seen, fate = changes_in(logs), found.fate
    left = aftermath_of_errors(logs, seen)
    if isinstance(fate, Succeeded):
        # A retry that succeeds says nothing of what an earlier command in the log had made.
        left.is_certain = not (seen.finished or seen.unfinished or fate.by_tf_log_alone)
        return left
    core_is_victim = found.victim is not None and found.victim.role == "core"
    ends_without_a_word = isinstance(fate, Interrupted | Unclear) and logs.stops_short
    left.core_died = (
        core_is_victim or ends_without_a_word or logs.core_was_forced_out or bool(logs.core_death)
    )
    provider_lost = isinstance(fate, Death) or bool(logs.losses)
    add_changes(left, seen, logs, provider_lost=provider_lost)
    if not seen.saw_progress and any(call.rpc == APPLY_CALL for call in found.in_flight):
        left.change_gaps.append(NO_PROGRESS)
    if left.core_died and left.lock == "free":
        left.lock = _lock(logs)
    # Core prints its errors just before it unlocks, so a cancel can still end it in between.
    said_its_last = bool(logs.problems or logs.losses) and not logs.interrupts
    # Up to 0.14 a loss names no call, so with no work in sight it may have been any.
    changing_calls = (APPLY_CALL,) if logs.work else (APPLY_CALL, None)
    lost_a_change = provider_lost and any(loss.rpc in changing_calls for loss in logs.losses)
    left.is_certain &= said_its_last and not (left.core_died or lost_a_change)
    left.is_certain &= isinstance(fate, Failed) or not all(log.has_tf_log for log in logs.parts)
    left.exit_status_misleads = core_is_victim and isinstance(fate, Crashed) and fate.how != "panic"
    return left


def _lock(logs: Account) -> LockState:
    """A quick lock prints nothing, so work under a remote backend shows one too."""
    backend = logs.first(lambda log: log.identity.backend)
    if any(log.progress.lock_released for log in logs.parts) or logs.success or backend == "local":
        return "free"
    if any(log.progress.lock_acquired for log in logs.parts):
        return "held"
    if logs.activity is None:
        return "free"
    return "likely" if backend else "unknown"
