"""What a run failed on, where an earlier death may have left it there."""

import re
from datetime import UTC, datetime

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Failed
from tfcoroner.model.next_run import LockMet, Obstacle
from tfcoroner.phrases import argument
from tfcoroner.recovery.commands import Workplace

# 2026-12-25 10:53:40.120345678 +0000 UTC
_CREATED = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{1,9})?) ([+-]\d{4})")


def obstacle(found: Detection) -> Obstacle | None:
    if not isinstance(found.fate, Failed):
        return None
    problem, left, run = found.fate.problem, found.aftermath, found.context and found.context.run
    met = Obstacle(cause=problem.cause, existing=left.existing, created=left.created)
    if run:
        if run.directory is None:
            return None
        met.project, met.directory = run.ci.project if run.ci else None, run.directory
        met.workspace = run.workspace
    lock = problem.lock if problem.cause == "state_lock" and problem.kind == "held" else None
    if lock and lock.id and lock.holder and (created := _epoch(lock.since or "")):
        release = Workplace.of(found).core(f"force-unlock {argument(lock.id, 'LOCK_ID')}")
        met.lock = LockMet(who=lock.holder, created=created, release=release)
    return met if met.lock or met.existing else None


def _epoch(text: str) -> float | None:
    try:
        found = _CREATED.match(text)
        return datetime.fromisoformat(found[1] + found[2]).astimezone(UTC).timestamp() if found else None
    except (ValueError, OverflowError):
        return None
