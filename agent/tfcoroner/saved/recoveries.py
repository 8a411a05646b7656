"""Finds the recovery that `recover` prints: in an incident, in a bundle, or from saved logs."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.errors import UserError
from tfcoroner.findings import obstacle_met
from tfcoroner.host.ci import ci_job
from tfcoroner.model.incident import Incident
from tfcoroner.model.next_run import Notice
from tfcoroner.model.recovery import ChangeCounts, FullRecovery, ResourceChange, Retry
from tfcoroner.outlets.commands import RecoverySource, with_commands
from tfcoroner.outlets.text.recovery import stored_recovery
from tfcoroner.recording.next_run import earlier_deaths, read_recovery
from tfcoroner.recovery.retry import retry
from tfcoroner.recovery.steps import recovery
from tfcoroner.redaction.changes import redact_addresses, redact_changes
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.saved.inputs import listed, log_source, read_saved
from tfcoroner.saved.recovery_ids import unseen_changes, with_ids_from_logs
from tfcoroner.saved.verdict import detect_in

if TYPE_CHECKING:
    from tfcoroner.recording.fleet import FleetReader
    from tfcoroner.store.reader import StoreReader

_WORST_FIRST: tuple[Retry, ...] = ("unsafe", "unknown", "safe")


class RunRecovery(Struct, kw_only=True):
    recovery: FullRecovery
    tool: str | None
    version: str | None
    unit: str | None = None
    incident: Incident | None = None
    is_of_another_job: bool = False
    notices: list[Notice] = []
    printed: list[ResourceChange] | None = None
    """The changes as a log has them, unredacted. A rehearsal needs each ID whole."""


class Incidents(NamedTuple):
    """Where they are, as the command line says it. `source` takes an incident's ID."""

    open: "Callable[[], StoreReader | FleetReader]"
    source: Callable[[str], RecoverySource]


def from_incident(incidents: Incidents, prefix: str | None = None) -> RunRecovery:
    reader = incidents.open()
    incident = reader.get(prefix)
    run = _of_incident(incident, read_recovery(incident, reader), incidents.source(incident.id))
    if prefix is None and ci_job(os.environ) not in (None, incident.run.ci):
        # A job that asks with no ID means its own run, of which the newest incident proves nothing.
        run.is_of_another_job = True
        run.recovery.retry = min(run.recovery.retry, "unknown", key=_WORST_FIRST.index)
    return run


def from_saved(
    files: Sequence[str], unit: str | None, incidents: Incidents, redactor: Redactor
) -> list[RunRecovery]:
    """Returns one for each state that needs a person, and for each of Terragrunt's units that failed."""
    saved, source = read_saved(files), RecoverySource(log_source(files))
    if saved.incident and saved.incident.recovery and not (saved.logs or saved.jobs):
        return [_of_incident(saved.incident, stored_recovery(saved.incident, saved.incident_files), source)]
    # Runs on one state share their aftermath, and the last of them says what it met.
    by_order = sorted(detections := detect_in(saved), key=lambda found: found.account.first_line)
    last = {id(found.aftermath): found for found in by_order}
    runs = [last.pop(id(found.aftermath)) for found in detections if id(found.aftermath) in last]
    if len(runs := [one for one in runs if one.unit or retry(one.aftermath) != "safe"] or runs[:1]) > 1:
        for found in runs:
            found.unit = found.aftermath.place.unit = found.unit or _name_of_state(found)
    names = [found.unit for found in runs if found.unit]
    if unit and not (runs := [found for found in runs if found.unit == unit]):
        known = f"These did: {listed(names)}." if names else "They name none that did."
        raise UserError(f"The logs do not show that a unit {unit} failed. {known}")
    return [_of_logs(found, source, incidents, redactor) for found in runs]


def with_logs(run: RunRecovery, logged: Sequence[RunRecovery], redactor: Redactor) -> RunRecovery:
    """Adds to an incident's recovery the IDs that it does not keep, and the changes that it did not see."""
    stored, printed = run.recovery, [one.printed or [] for one in logged]
    changes = with_ids_from_logs(stored.changes, printed)
    unseen = unseen_changes(changes, printed) if stored.gaps else []
    unfinished = sum(change.status == "unfinished" for change in unseen)
    counts = ChangeCounts(
        finished=stored.counts.finished + len(unseen) - unfinished,
        unfinished=stored.counts.unfinished + unfinished,
    )
    changes += unseen
    joined = replace(stored, changes=redact_changes(redactor, changes), counts=counts)
    return replace(run, recovery=joined, printed=changes)


def only(runs: Sequence[RunRecovery]) -> RunRecovery:
    if len(runs) > 1:
        units = listed([run.unit for run in runs if run.unit])
        raise UserError(f"Each unit has a state of its own. Choose one with --unit: {units}.")
    return runs[0]


def _name_of_state(found: Detection) -> str:
    return ":".join(filter(None, [found.account.folder or ".", found.account.workspace]))


def combined(runs: Sequence[RunRecovery]) -> FullRecovery:
    """For a pipeline, which retries all of a command or none of it."""
    parts = [part for run in runs for part in (*(notice.recovery for notice in run.notices), run.recovery)]
    return replace(
        runs[0].recovery,
        retry=min((part.retry for part in parts), key=_WORST_FIRST.index),
        steps=[step for part in parts for step in part.steps],
        counts=ChangeCounts(
            finished=sum(part.counts.finished for part in parts),
            unfinished=sum(part.counts.unfinished for part in parts),
        ),
        gaps=list(dict.fromkeys(gap for part in parts for gap in part.gaps)),
        changes=[change for run in runs for change in run.recovery.changes],
    )


def _of_incident(incident: Incident, stored: FullRecovery, source: RecoverySource) -> RunRecovery:
    return RunRecovery(
        recovery=with_commands(stored, source),
        tool=incident.run.tool,
        version=incident.run.version,
        incident=incident,
    )


def _of_logs(
    found: Detection, source: RecoverySource, incidents: Incidents, redactor: Redactor
) -> RunRecovery:
    left = found.aftermath
    whole = redactor.struct(recovery(left)).with_changes(redact_changes(redactor, left.changes))
    whole.planned_destroys = redact_addresses(redactor, left.planned_destroys)
    return RunRecovery(
        recovery=with_commands(whole, source),
        tool=found.tool,
        version=found.version,
        unit=found.unit,
        printed=list(left.changes),
        notices=_notices(found, incidents, redactor),
    )


def _notices(found: Detection, incidents: Incidents, redactor: Redactor) -> list[Notice]:
    if (met := obstacle_met(found)) is None:
        return []
    if job := ci_job(os.environ):
        met.project = job.project
    return [
        replace(one, recovery=with_commands(one.recovery, incidents.source(one.incident or "INCIDENT_ID")))
        for one in map(redactor.struct, earlier_deaths(met, incidents.open()))
    ]
