"""What a run failed on, where an earlier death may have left it there."""

import re
from datetime import UTC, datetime

from msgspec.structs import replace

from tfcoroner.logs.facts import Problem
from tfcoroner.model.aftermath import Aftermath
from tfcoroner.model.incident import Run
from tfcoroner.model.next_run import LockMet, Obstacle

# 2026-12-25 10:53:40.120345678 +0000 UTC
_CREATED = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{1,9})?) ([+-]\d{4})")


def obstacle(problem: Problem, left: Aftermath, run: Run | None) -> Obstacle | None:
    """`problem` is the error that the run failed on. Only a watched run has a `run`."""
    place = replace(left.place, unit=None)
    met = Obstacle(cause=problem.cause, place=place, existing=left.existing, created=left.created)
    if run:
        if run.directory is None:
            return None
        met.project, met.directory = run.ci.project if run.ci else None, run.directory
        met.workspace = run.workspace
    lock = problem.lock if problem.cause == "state_lock" and problem.kind == "held" else None
    if lock and lock.id and lock.holder and (created := _epoch(lock.since or "")):
        met.lock = LockMet(who=lock.holder, created=created, id=lock.id)
    return met if met.lock or met.existing else None


def _epoch(text: str) -> float | None:
    try:
        found = _CREATED.match(text)
        return datetime.fromisoformat(found[1] + found[2]).astimezone(UTC).timestamp() if found else None
    except (ValueError, OverflowError):
        return None
