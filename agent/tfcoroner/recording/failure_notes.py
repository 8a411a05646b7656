"""What a job is told of its runs that open no incident."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.wording.shorten import shorten
from tfcoroner.errors import UserError
from tfcoroner.findings import obstacle_met, verdict_on
from tfcoroner.model.next_run import Notice, Obstacle
from tfcoroner.recording.next_run import earlier_deaths
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.store.reader import StoreReader

FailureNote = Notice | Obstacle
"""An obstacle becomes a notice only if an earlier death explains it."""


def remark_on(found: Detection, secrets: Mapping[str, str]) -> FailureNote | None:
    """Returns a redacted note on a run that failed, if it left something to mend or met an obstacle."""
    if not found.aftermath.needs_mending:
        met = obstacle_met(found)
        return met and Redactor(secrets).struct(met)
    verdict = shorten(Redactor(secrets).struct(verdict_on(found)))
    if verdict.recovery is None:
        return None
    return Notice(cause=verdict.cause, summary=verdict.summary, recovery=verdict.recovery)


def notices_of(remark: FailureNote | None, state_path: Path) -> list[Notice]:
    if isinstance(remark, Obstacle):
        # A job need not be allowed to read the store.
        with suppress(UserError):
            return earlier_deaths(remark, StoreReader(state_path))
    return [remark] if isinstance(remark, Notice) else []
