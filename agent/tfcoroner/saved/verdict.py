"""One verdict from saved input, which may hold several jobs, or a bundle that already has a verdict."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import asdict, replace

from tfcoroner.diagnosis.causes import cause_of, incident_causes
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Failed
from tfcoroner.diagnosis.detect.saved.runs import detect_each, went_wrong
from tfcoroner.findings import examine_saved, verdict_on
from tfcoroner.logs.facts import ScannedLog
from tfcoroner.model.incident import Incident
from tfcoroner.model.verdict import Missing, RunVerdict, Verdict, VerdictWithRuns, VerdictWithUnits, Victim
from tfcoroner.saved.inputs import SavedInput, listed

_UNEXPLAINED = ("killed", "vanished")
# A CI system cancels the other jobs when one fails, so a cancel says least about what went wrong.
_LAST = ("unknown", "interrupted", "none")


def verdict_of(saved: SavedInput) -> Verdict:
    failures, incident = detect_in(saved), saved.incident
    found = failures[0]
    others = [log.file for logs in (saved.logs, *saved.jobs.values()) for log in logs]
    if incident is None or (others and _settles(found, incident)):
        return _with_runs(failures)
    # The daemon saw exit statuses and signals that are in no log, so its own verdict is the better one.
    recorded = msgspec.convert(incident, Verdict, from_attributes=True)
    notes = list(saved.missing)
    if others:
        why = f"This is the bundle's own verdict. Nothing in {listed(others)} says more about its victim."
        notes.append(Missing(what="unused_logs", why=why))
    return replace(recorded, missing=[*recorded.missing, *notes])


def detect_in(saved: SavedInput) -> list[Detection]:
    """What happened to the worst of the jobs: to each of its runs that failed, the worst first.

    The logs that belong to no job are read with it.
    """
    if saved.incident:
        return _worst_first([*saved.incident_logs, *saved.logs], saved.missing)
    jobs = {name: _worst_first(logs)[0] for name, logs in saved.jobs.items()}
    causes = {name: cause_of(found).name for name, found in jobs.items()}
    ranked = sorted(jobs, key=lambda name: _rank(jobs[name]))
    notes = list(saved.missing)
    if others := [f"{name} ({causes[name]})" for name in ranked[1:] if causes[name] != "none"]:
        why = f"Other jobs did not succeed either. Give one's log alone for its verdict: {listed(others)}."
        notes.append(Missing(what="other_jobs", why=why))
    worst = saved.jobs[ranked[0]] if ranked else []
    return _worst_first([*worst, *saved.logs], notes)


def _worst_first(logs: Sequence[ScannedLog], notes: Sequence[Missing] = ()) -> list[Detection]:
    return sorted(examine_saved(detect_each(logs, notes)), key=_rank)


def _with_runs(failures: list[Detection]) -> Verdict:
    """`failures` has the worst first."""
    verdicts = {found.account: verdict_on(found) for found in failures}
    worst, all_runs = verdicts[failures[0].account], failures[0].account.all_runs
    if len(all_runs) == 1:
        return worst
    by_account = {
        run: RunVerdict(
            file=run.file,
            first_line=run.first_line,
            command=run.operation,
            unit=found.unit,
            **asdict(verdicts[run]),
        )
        for found in filter(went_wrong, failures)
        for run in [found.account]
    }
    runs = [by_account[run] for run in all_runs if run in by_account]
    units: dict[str, RunVerdict] = {}
    for verdict in by_account.values():
        if verdict.unit:
            units.setdefault(verdict.unit, verdict)
    if units:
        return VerdictWithUnits(runs=runs, units=list(units.values()), **asdict(worst))
    return VerdictWithRuns(runs=runs, **asdict(worst))


def _rank(found: Detection) -> tuple[bool, bool, int, bool]:
    cause = cause_of(found).name
    may_be_any_programs = isinstance(found.fate, Failed) and found.fate.problem.speaker is None
    lateness = _LAST.index(cause) if cause in _LAST else -1
    return cause not in incident_causes(), cause in _UNEXPLAINED, lateness, may_be_any_programs


def _settles(found: Detection, incident: Incident) -> bool:
    """Whether more logs explain a death that the incident could not, such as a kernel log fetched later."""
    cause = cause_of(found).name
    explains_more = (
        incident.cause in _UNEXPLAINED and cause in incident_causes() and cause not in _UNEXPLAINED
    )
    return explains_more and _may_be_the_same(found.victim or Victim(), incident.victim or Victim())


def _may_be_the_same(one: Victim, other: Victim) -> bool:
    pairs = ((one.role, other.role), (one.provider, other.provider), (one.pid, other.pid))
    return all(first == second or None in (first, second) for first, second in pairs)
