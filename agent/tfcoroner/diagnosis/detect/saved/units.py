"""What happened to each of Terragrunt's units, from logs that were read by unit."""

from collections.abc import Sequence

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Failed, Succeeded, Unclear
from tfcoroner.diagnosis.detect.saved.detect import detect
from tfcoroner.logs.facts import RunFacts
from tfcoroner.model.verdict import Missing


def detect_each(logs: Sequence[RunFacts], not_captured: Sequence[Missing] = ()) -> list[Detection]:
    """One for each unit that failed, and for a failure outside them. Else one for the logs as a whole."""
    parts: dict[str, list[RunFacts]] = {}
    for log in logs:
        for name, facts in log.units.items():
            parts.setdefault(name, []).append(facts)
    failures = []
    if len(parts) > 1:
        for name, own in parts.items():
            if found := _failure_of(own, logs, not_captured):
                found.unit = name
                failures.append(found)
        if any(log.units and _has_errors(log) for log in logs):
            failures.append(detect(logs, not_captured))
    return failures or [detect([*logs, *(facts for own in parts.values() for facts in own)], not_captured)]


def _failure_of(
    own: list[RunFacts], logs: Sequence[RunFacts], not_captured: Sequence[Missing]
) -> Detection | None:
    alone = detect(own, not_captured)
    fate = alone.fate
    if isinstance(fate, Succeeded) or (isinstance(fate, Unclear) and not alone.proof):
        return None
    if isinstance(fate, Failed):
        return alone
    # The job's end, the kernel and TF_LOG may tell why a unit died or stopped short.
    around = [_without_errors(log, stops=isinstance(fate, Unclear)) if log.units else log for log in logs]
    return detect([*own, *around], not_captured)


def _without_errors(log: RunFacts, *, stops: bool) -> RunFacts:
    kept = RunFacts(file=log.file, identity=log.identity, system=log.system)
    if stops:
        kept.stops = log.stops
    return kept


def _has_errors(log: RunFacts) -> bool:
    return bool(log.errors.printed or log.errors.of_wrapper or log.crashes.traces or log.crashes.of_wrapper)
