"""What a job is told of its runs that open no incident."""

import threading
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.wording.shorten import shorten
from tfcoroner.errors import UserError
from tfcoroner.findings import obstacle_met, verdict_on
from tfcoroner.model.next_run import Notice, Obstacle
from tfcoroner.recording.faults import contained
from tfcoroner.recording.next_run import earlier_deaths
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.settings import Settings
from tfcoroner.store.reader import StoreReader

FLEET_SECONDS = 10.0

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


def notices_of(remark: FailureNote | None, settings: Settings) -> list[Notice]:
    if not isinstance(remark, Obstacle):
        return [remark] if remark else []
    # A job need not be allowed to read the store.
    with suppress(UserError):
        if notices := earlier_deaths(remark, StoreReader(settings.state_path)):
            return notices
    return _from_the_fleet(remark, settings) if settings.upload_url else []


def _from_the_fleet(obstacle: Obstacle, settings: Settings) -> list[Notice]:
    """A runner need not be allowed to read the bucket, and its job must not wait long for that."""
    from tfcoroner.recording.fleet import FleetReader

    notices: list[Notice] = []

    def look() -> None:
        with contained("reading the bucket"), suppress(UserError):
            notices.extend(earlier_deaths(obstacle, FleetReader(settings)))

    with suppress(RuntimeError):
        (thread := threading.Thread(target=look, name="fleet", daemon=True)).start()
        thread.join(min(FLEET_SECONDS, settings.flush_seconds))
    return [replace(notice, remote=notice.incident is not None) for notice in notices]
