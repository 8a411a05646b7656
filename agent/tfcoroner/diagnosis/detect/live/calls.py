"""The calls that a watched run's victim was serving or awaiting."""

from tfcoroner.diagnosis.detect.in_flight import calls_in_logs, with_heard_calls
from tfcoroner.diagnosis.detect.live.run_evidence import RunEvidence
from tfcoroner.model.run_record import ProcessRecord
from tfcoroner.model.verdict import Call, Victim


def calls_in_flight(run: RunEvidence, victim: Victim | None, process: ProcessRecord | None) -> list[Call]:
    calls = [call for call in calls_in_logs(run.logs) if is_served_by(run, victim, call.type)]
    # Core goes on to begin the resources that were waiting, and those fail at once.
    too_late = [call for call in calls if call.address][run.record.context.parallelism :]
    calls = [call for call in calls if call not in too_late]
    is_one_provider = victim is not None and victim.role == "provider"
    providers = ([process] if process else []) if is_one_provider else run.record.providers
    return with_heard_calls(calls, (call for provider in providers for call in provider.calls))


def is_served_by(run: RunEvidence, victim: Victim | None, resource_type: str | None) -> bool:
    """Other providers' resources only wait on the death, and go on or fail by themselves."""
    if victim is None or victim.provider is None or resource_type is None:
        return True
    prefix = resource_type.partition("_")[0]
    return prefix == victim.provider.partition("-")[0] or prefix not in run.record.most_at_once
