"""What ties the text on a shared output to one of the runs that wrote there."""

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection, Gap
from tfcoroner.diagnosis.detect.fates import Interrupted, Killed, Vanished
from tfcoroner.diagnosis.detect.live.process_death import GO_DIED
from tfcoroner.logs.account import Account
from tfcoroner.model.run_record import RunRecord, Snapshot


def with_logged_crashes(record: RunRecord, logs: Account) -> RunRecord:
    """Polling sees no exit status, but TF_LOG gives that of a provider that crashed, with its pid."""
    crashed = {
        end.pid for end in logs.all(lambda log: log.plugins.exits) if end.pid and end.exit_code == GO_DIED
    }
    processes = [
        replace(one, status=GO_DIED << 8, status_source="tf_log")
        if one.role == "provider" and one.job_pid in crashed and one.ended and one.status is None
        else one
        for one in record.processes
    ]
    return replace(record, processes=processes)


def doubt_if_untied(found: Detection, snapshot: Snapshot) -> None:
    """Marks a finding that rests only on text which another run may have written."""
    if snapshot.output_is_mixed and not _is_tied(found, snapshot.record):
        found.certainty = found.certainty and "inferred"
        found.gaps = [*found.gaps, Gap("shared_output")]


def _is_tied(found: Detection, record: RunRecord) -> bool:
    if record.processes[0].status is not None:
        return True
    if isinstance(found.fate, Interrupted):
        return record.job_cancelled is not None
    if (process := found.process) is None:
        return False
    # A provider is known by its pid. So is a core that its shell names, or whose providers outlive it.
    by_pid = isinstance(found.fate, Vanished) or (
        isinstance(found.fate, Killed) and found.certainty == "proven"
    )
    return by_pid or process.role == "provider" or process.status is not None or process.kill is not None
