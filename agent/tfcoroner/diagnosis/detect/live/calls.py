"""The calls that a watched run's victim was serving or awaiting."""

from tfcoroner.diagnosis.detect.in_flight import calls_in_logs, with_heard_calls
from tfcoroner.diagnosis.detect.live.run_evidence import RunEvidence
from tfcoroner.model.run_record import ProcessRecord
from tfcoroner.model.verdict import Call, Victim


def calls_in_flight(run: RunEvidence, victim: Victim | None, process: ProcessRecord | None) -> list[Call]:
    calls = [call for call in calls_in_logs(run.logs) if run.record.may_serve(victim, call.type)]
    # Core goes on to begin the resources that were waiting, and those fail at once.
    too_late = [call for call in calls if call.address][run.record.context.parallelism :]
    calls = [call for call in calls if call not in too_late]
    is_one_provider = victim is not None and victim.role == "provider"
    providers = ([process] if process else []) if is_one_provider else run.record.providers
    return with_heard_calls(calls, (call for provider in providers for call in provider.calls))
