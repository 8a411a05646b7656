"""What came of the memory guard's stopping a run."""

import signal

from tfcoroner.diagnosis.detect.fates import GuardedStop
from tfcoroner.diagnosis.detect.live.run_evidence import RunEvidence
from tfcoroner.model.run_record import CHANGING_COMMANDS, ProcessRecord


def guarded_stop(run: RunEvidence, victim: ProcessRecord) -> GuardedStop | None:
    stop, core = run.record.memory_stop, run.record.core
    if stop is None or core is None:
        return None
    found = GuardedStop(used_bytes=stop.used_bytes, killed_the_victim=_was_killed_by_the_guard(run, victim))
    if run.command not in CHANGING_COMMANDS or run.command == "test" or core.ended is None:
        return found
    if core.signal or _was_killed_by_the_guard(run, core):
        found.save = "cut_off"
    elif _ended_in_order(run, core) and not run.logs.with_cause("state_not_saved"):
        found.save = "done"
        seen = run.snapshot.changes
        if seen and not (seen.gaps or seen.is_mixed or seen.may_be_filtered):
            found.saved_changes = len(seen.finished) + seen.unlisted
    return found


def is_part_of_the_stop(run: RunEvidence, process: ProcessRecord) -> bool:
    """Whether its end is no death of its own: it made room for the save, or the run finished all the same."""
    stop = run.record.memory_stop
    if stop is None:
        return False
    if process.pid != stop.victim_pid:
        return _was_killed_by_the_guard(run, process)
    return bool(run.logs.success) and not (process.signal or _was_killed_by_the_guard(run, process))


def _was_killed_by_the_guard(run: RunEvidence, process: ProcessRecord) -> bool:
    return any((one.pid, one.number) == (process.pid, signal.SIGKILL) for one in run.record.stop_actions)


def _ended_in_order(run: RunEvidence, core: ProcessRecord) -> bool:
    """Core prints its errors only after its last save. Under a script, that is the only sign."""
    has_failed = core.exit_code == 1 or (core.status is None and bool(run.logs.problems or run.logs.losses))
    return has_failed and run.saw_errors and not run.logs.core_was_forced_out
