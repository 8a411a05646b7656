"""Whether core's end was a death."""

import os
import signal

from tfcoroner.diagnosis.detect.live.process_death import (
    DUMPING_SIGNALS,
    GO_DIED,
    ProcessDeath,
    UnseenSigkill,
    sent_by_another,
)
from tfcoroner.diagnosis.detect.live.run_evidence import STATEFUL_COMMANDS, RunEvidence
from tfcoroner.diagnosis.detect.saved.deaths import CORE_PANICKED
from tfcoroner.logs.go.traces import parse_trace
from tfcoroner.model.run_record import ProcessRecord

LAST_ACT_SECONDS = 0.5
_KILLED = 128 + signal.SIGKILL


def core_death(run: RunEvidence, core: ProcessRecord) -> ProcessDeath | None:
    if core.signal:
        return _signalled(run, core, core.signal)
    if core.exit_code not in (GO_DIED, CORE_PANICKED, None):
        return None
    return _crashed(run, core) or _died_unseen(run, core) or _vanished(run, core)


def _signalled(run: RunEvidence, core: ProcessRecord, number: int) -> ProcessDeath | None:
    # `terraform output | head` ends so, and so does a run whose reader a cancel has ended.
    reader_left = number == signal.SIGPIPE and run.command not in STATEFUL_COMMANDS
    cancelled = run.cancelled_at is not None and number != signal.SIGKILL
    if reader_left or cancelled:
        return None
    return ProcessDeath(process=core, how="killed", sent=sent_by_another(core, number))


def _crashed(run: RunEvidence, core: ProcessRecord) -> ProcessDeath | None:
    sent = sent_by_another(core, *DUMPING_SIGNALS)
    trace = next((trace for trace in run.logs.traces if trace.role != "provider"), None)
    trace = trace or parse_trace(core.trace, source="ebpf", role="core")
    # On a shared output, the success may be another run's.
    succeeded = run.logs.success and not (run.snapshot.output_is_mixed and core.status is None)
    if trace and not (_status_may_be_ordinary(run, core) and succeeded):
        return ProcessDeath(process=core, how="crashed", trace=trace, sent=sent)
    if core.exit_code == CORE_PANICKED:
        return ProcessDeath(process=core, how="crashed")
    if sent and core.exit_code == GO_DIED:
        return ProcessDeath(process=core, how="killed", sent=sent)
    return None


def _died_unseen(run: RunEvidence, core: ProcessRecord) -> ProcessDeath | None:
    """Polling gives no status, and a killed core leaves no last words. Its shell does."""
    script, report = run.snapshot.script_end, run.logs.core_death
    if script is None or core.status is not None or core is not run.record.core or run.snapshot.is_stand_in:
        return None
    if report and report.signal == "SIGKILL" and report.pid and report.pid == core.job_pid:
        return ProcessDeath(
            process=core, how="killed", unseen_sigkill=UnseenSigkill("proven", [report.evidence])
        )
    was_last_act = core.ended is not None and core.ended > script.time - LAST_ACT_SECONDS
    cut_short = run.command in STATEFUL_COMMANDS and run.saw_stdout and run.logs.stops_short
    # Dash does not say which process it means.
    if report and report.signal == "SIGKILL" and not report.pid and cut_short and run.logs.work:
        return ProcessDeath(
            process=core, how="killed", unseen_sigkill=UnseenSigkill("inferred", [report.evidence])
        )
    status = os.waitstatus_to_exitcode(script.status)
    if not (was_last_act and cut_short and status):
        return None
    if status == _KILLED:
        return ProcessDeath(
            process=core, how="killed", unseen_sigkill=UnseenSigkill("inferred"), script_status=status
        )
    # Core ends every change that it begins with a line, whether it succeeds, fails or is interrupted.
    if (
        run.snapshot.is_heard_whole
        and run.logs.work
        and not run.record.shares_output
        and run.cancelled_at is None
    ):
        return ProcessDeath(process=core, how="vanished", script_status=status)
    return None


def _vanished(run: RunEvidence, core: ProcessRecord) -> ProcessDeath | None:
    is_abnormal = (
        not _status_may_be_ordinary(run, core) or _left_providers(run, core) or _gave_no_plan(run, core)
    )
    return ProcessDeath(process=core, how="vanished") if is_abnormal and run.cancelled_at is None else None


def _status_may_be_ordinary(run: RunEvidence, core: ProcessRecord) -> bool:
    two_is_an_answer = run.record.context.detailed_exit_code or run.command in ("fmt", None)
    return core.status is None or (core.exit_code == GO_DIED and two_is_an_answer)


def _left_providers(run: RunEvidence, core: ProcessRecord) -> bool:
    """Core shuts its providers down before any ordinary exit."""
    cut_off = (provider for provider in run.record.providers if provider.signal == signal.SIGPIPE)
    return any(child.parent_pid == core.pid for child in (*run.record.orphans, *cut_off))


def _gave_no_plan(run: RunEvidence, core: ProcessRecord) -> bool:
    """Up to 1.0 a wrapper swallows the dump, so only the missing plan shows that 2 was no answer."""
    wrapped = core is not run.record.core and core.status is not None and run.command == "plan"
    return wrapped and run.saw_stdout and run.record.ended is not None and not run.logs.success
