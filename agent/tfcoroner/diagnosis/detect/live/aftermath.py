"""What a watched run has left behind."""

import signal

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.aftermath import Aftermath, LockState
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Death, Interrupted
from tfcoroner.diagnosis.detect.live.calls import is_served_by
from tfcoroner.diagnosis.detect.live.process_death import GO_DIED
from tfcoroner.diagnosis.detect.live.run_evidence import RunEvidence
from tfcoroner.diagnosis.detect.unrecorded import add_changes, aftermath_of_errors, changes_in
from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.logs.terraform.changes import NOT_FOLLOWED
from tfcoroner.model.recovery import SeenChanges
from tfcoroner.model.run_record import ProcessRecord

LOCKED_BY_SECONDS = 1.5
"""A run this old has taken its lock. Had the backend been local, the lock would have been seen."""
FILTERED = "The output came through a script's pipe, and showed no progress."
SILENT_TEST = "`test` creates resources without naming them."

_LOCKING = frozenset({"plan", "apply", "destroy", "import", "refresh", "taint", "untaint"})
# None is a core that was never seen, which may have done anything.
_APPLYING = frozenset({"apply", "destroy", "test", None})


def aftermath(run: RunEvidence, found: Detection) -> Aftermath:
    seen, core = _seen_changes(run), run.record.core
    left = aftermath_of_errors(run.logs, seen)
    left.is_running, left.until = run.record.ended is None, seen.until
    if not isinstance(found.fate, Death | Interrupted):
        add_changes(left, seen, run.logs, provider_lost=False)
        return left
    core_is_victim = found.victim is not None and found.victim.role == "core"
    left.core_died = core_is_victim or _core_was_cut_off(run)
    left.was_rerun = found.process is not None and _was_rerun(run, found.process)
    provider_lost = isinstance(found.fate, Death) or _cancel_ended_providers(run)
    add_changes(left, seen, run.logs, provider_lost=provider_lost)
    if left.is_running and not left.core_died:
        left.changes = [
            one for one in left.changes if is_served_by(run, found.victim, resource_type(one.address))
        ]
    if left.core_died and left.lock == "free" and not (left.was_rerun and run.record.succeeded):
        left.lock = _lock(run)
    left.is_certain &= _would_show_damage(run, seen, left)
    left.orphans = [orphan.pid for orphan in run.orphans]
    left.exit_status_misleads = core_is_victim and core is not None and core.exit_code == GO_DIED
    return left


def _seen_changes(run: RunEvidence) -> SeenChanges:
    seen = run.snapshot.changes or SeenChanges(gaps=[NOT_FOLLOWED])
    if run.command not in _APPLYING or not (run.record.providers or seen.saw_progress):
        return SeenChanges()
    if run.command == "test":
        return SeenChanges(gaps=[SILENT_TEST])
    if seen.saw_progress:
        return seen
    if seen.may_be_filtered:
        return replace(seen, gaps=[FILTERED])
    # Output that is still empty looks unseen to the reader that follows it.
    return changes_in(run.logs) if run.saw_all_progress and not seen.is_mixed else seen


def _would_show_damage(run: RunEvidence, seen: SeenChanges, left: Aftermath) -> bool:
    """Whether a change, a lock or a failed save that is not known of can be ruled out."""
    core, applies = run.record.core, run.command in _APPLYING
    if core is None or run.command is None or run.snapshot.is_stand_in:
        return False
    if applies and (seen.may_be_filtered or not run.saw_stdout or run.joined_late):
        return False
    if left.core_died or not (applies or _takes_a_remote_lock(run)):
        return True
    # Core prints its errors just before it unlocks, so a cancel can still end it in between.
    return run.saw_errors and (core.status is not None or run.cancelled_at is None)


def _core_was_cut_off(run: RunEvidence) -> bool:
    """By the victim's death, or by a cancel."""
    core = run.record.core
    if core is None or core.ended is None:
        return False
    would_have_spoken = run.saw_stdout and (run.saw_errors or run.cancelled_at is not None)
    fell_silent = core.status is None and would_have_spoken and run.logs.stops_short
    return bool(core.signal or core.kill or fell_silent or run.logs.core_was_forced_out)


def _cancel_ended_providers(run: RunEvidence) -> bool:
    """Providers ignore SIGINT, and then answer. SIGTERM ends them in the middle of their calls.

    Core 0.13 may then print no error at all, and end with "Apply complete!".
    """
    signals = {one.signal for one in run.record.providers if one.signal}
    return bool(run.logs.losses or signal.SIGTERM in signals or (signals and not run.saw_errors))


def _takes_a_remote_lock(run: RunEvidence) -> bool:
    return run.command in _LOCKING and run.record.context.locks and run.record.backend != "local"


def _lock(run: RunEvidence) -> LockState:
    record = run.record
    if not _takes_a_remote_lock(run):
        return "free"
    age = (record.ended or run.snapshot.time) - record.processes[0].started
    return "likely" if record.backend == "remote" or age > LOCKED_BY_SECONDS else "unknown"


def _was_rerun(run: RunEvidence, process: ProcessRecord) -> bool:
    outer = run.record.core
    if outer is None or process is outer or process.role != "core" or not process.signal:
        return False
    return outer.exit_code == 0 or any(
        one.parent_pid == outer.pid and one.started > process.started for one in run.record.processes
    )
