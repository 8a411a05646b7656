"""Finds the recovery that `recover` prints: in an incident, in a bundle, or from saved logs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.cli.own_secrets import redactor_for_saved_logs
from tfcoroner.cli.stored import open_reader
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.errors import UserError
from tfcoroner.host.ci import ci_job
from tfcoroner.model.incident import Incident
from tfcoroner.model.next_run import Notice
from tfcoroner.model.recovery import ChangeCounts, FullRecovery, Recovery, ResourceChange, Retry
from tfcoroner.outlets.text.recovery import stored_recovery
from tfcoroner.recording.next_run import earlier_deaths, read_recovery
from tfcoroner.recovery.commands import source_words
from tfcoroner.recovery.obstacle import obstacle
from tfcoroner.recovery.steps import recovery
from tfcoroner.redaction.changes import redact_changes
from tfcoroner.saved.inputs import listed, log_source, read_saved
from tfcoroner.saved.verdict import detect_in

if TYPE_CHECKING:
    from tfcoroner.outlets.delivery.bucket import BucketReader
    from tfcoroner.store.reader import StoreReader

AnyRecovery = TypeVar("AnyRecovery", bound=Recovery)

_WORST_FIRST: tuple[Retry, ...] = ("unsafe", "unknown", "safe")


class RunRecovery(Struct, kw_only=True):
    recovery: FullRecovery
    tool: str | None
    version: str | None
    unit: str | None = None
    notices: list[Notice] = []
    printed: list[ResourceChange] | None = None
    """The changes as a log has them, unredacted. A rehearsal needs each ID whole."""


class Incidents(NamedTuple):
    """Where they are, as the command line says it."""

    config: Path | None
    state_dir: str | None
    remote: bool

    def open(self) -> "StoreReader | BucketReader":
        return open_reader(self.config, self.state_dir, remote=self.remote)

    def source(self, incident_id: str) -> list[str]:
        words = ["--remote"] if self.remote else []
        words += ["--config", str(self.config)] if self.config else []
        words += ["--state-dir", self.state_dir] if self.state_dir else []
        return [*words, incident_id]


def from_incident(incidents: Incidents, prefix: str | None = None) -> RunRecovery:
    reader = incidents.open()
    incident = reader.get(prefix)
    return _of_incident(incident, read_recovery(incident, reader), incidents.source(incident.id))


def from_saved(files: Sequence[str], unit: str | None, incidents: Incidents) -> list[RunRecovery]:
    """One for each of Terragrunt's units that failed, or else one in all."""
    saved, source = read_saved(files), log_source(files)
    if saved.incident and saved.incident.recovery and not (saved.logs or saved.jobs):
        return [_of_incident(saved.incident, stored_recovery(saved.incident, saved.incident_files), source)]
    runs = detect_in(saved)
    names = [found.unit for found in runs if found.unit]
    if unit and not (runs := [found for found in runs if found.unit == unit]):
        known = f"These did: {listed(names)}." if names else "They name none that did."
        raise UserError(f"The logs do not show that a unit {unit} failed. {known}")
    return [_of_logs(found, source, incidents) for found in runs]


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


def _of_incident(incident: Incident, stored: FullRecovery, source: Sequence[str]) -> RunRecovery:
    return RunRecovery(
        recovery=_reached_by(source, incident.id, stored),
        tool=incident.run.tool,
        version=incident.run.version,
    )


def _of_logs(found: Detection, source: Sequence[str], incidents: Incidents) -> RunRecovery:
    redactor = redactor_for_saved_logs()
    changes = redact_changes(redactor, found.aftermath.changes)
    return RunRecovery(
        recovery=redactor.struct(recovery(found, source)).with_changes(changes),
        tool=found.tool,
        version=found.version,
        unit=found.unit,
        printed=list(found.aftermath.changes),
        notices=[redactor.struct(notice) for notice in _notices(found, incidents)],
    )


def _notices(found: Detection, incidents: Incidents) -> list[Notice]:
    if (met := obstacle(found)) is None:
        return []
    if job := ci_job(os.environ):
        met.project = job.project
    return [
        replace(one, recovery=_reached_by(incidents.source(one.incident), one.incident, one.recovery))
        for one in earlier_deaths(met, incidents.open())
        if one.incident
    ]


def _reached_by(source: Sequence[str], incident_id: str, stored: AnyRecovery) -> AnyRecovery:
    """Stored steps name their incident by its ID alone, which finds it only in its own machine's store."""

    def reached(command: str) -> str:
        is_own = command.startswith("tfcoroner recover ") and command.endswith(f" {incident_id}")
        return command.removesuffix(incident_id) + source_words(source) if is_own else command

    steps = [replace(step, command=step.command and reached(step.command)) for step in stored.steps]
    return replace(stored, steps=steps, command=reached(stored.command))
