"""A run's record and what its logs say, side by side."""

from collections.abc import Sequence
from functools import cached_property

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.live.shared_output import with_logged_crashes
from tfcoroner.diagnosis.detect.saved import detect as saved
from tfcoroner.logs.account import Account
from tfcoroner.logs.facts import ScannedLog
from tfcoroner.model.run_record import (
    CANCEL_SIGNALS,
    CHANGING_COMMANDS,
    TF_LOG,
    RunRecord,
    Snapshot,
)

STATEFUL_COMMANDS = CHANGING_COMMANDS | {"plan"}


class RunEvidence:
    def __init__(self, snapshot: Snapshot, logs: Sequence[ScannedLog]) -> None:
        self.snapshot = snapshot
        self.record = snapshot.record
        self.command = self.record.context.run.command
        self.logs = Account.of_one_run(logs)
        if snapshot.output_is_mixed:
            self.record = with_logged_crashes(self.record, self.logs)
        if self.record.shares_output and not any(one.status for one in self.record.processes):
            self.logs = _without_the_deaths_of_others(self.record, self.logs)
        self.tool = self.record.context.run.tool or self.logs.tool
        self.version = self.logs.version or self.record.context.run.version
        self.saw_stdout, self.saw_errors = snapshot.saw_stdout, snapshot.saw_errors

    @cached_property
    def by_logs_alone(self) -> Detection:
        """What `diagnose` would make of the logs alone."""
        return saved.detect(self.logs)

    @property
    def shows_loss(self) -> bool:
        """Core complained of a plugin that it lost or could not start."""
        return bool(self.logs.losses or self.logs.start_failure or self.logs.traces)

    @cached_property
    def cancelled_at(self) -> float | None:
        """When the job was told to stop. Core's own word for it carries no time, so it counts as earliest."""
        cores = [process for process in self.record.processes if process.role == "core"]
        times = [sent.time for core in cores for sent in core.signals if sent.number in CANCEL_SIGNALS]
        times += [core.ended for core in cores if core.ended and core.signal in CANCEL_SIGNALS]
        if self.record.job_cancelled is not None:
            times.append(self.record.job_cancelled)
        if self.logs.core_was_interrupted and not any(core.first_signal(*CANCEL_SIGNALS) for core in cores):
            return 0.0
        return min(times, default=None)


def _without_the_deaths_of_others(record: RunRecord, logs: Account) -> Account:
    """Runs side by side write to one TF_LOG. It counts only if something ties its deaths to this run."""
    own_pids = {one.job_pid for one in record.providers}
    if any(end.pid in own_pids for end in logs.all(lambda log: log.plugins.exits) if end.pid):
        return logs
    output = Account.of_one_run([log for log in logs.logs if log.file != f"logs/{TF_LOG}"])
    needs_the_log = (output.losses or output.start_failure) and not output.traces
    return logs if needs_the_log else output
