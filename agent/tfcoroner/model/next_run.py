"""What joins a run that failed to the earlier death that made it fail."""

from typing import Literal

from msgspec import Struct, field

from tfcoroner.model.recovery import Recovery, Workplace
from tfcoroner.model.verdict import Cause

Rivals = Literal["none", "other_states", "unknown_states"]


class LockHolder(Struct, kw_only=True):
    """How a lock that a dead run left would describe itself. Field names are public and never change."""

    user: str | None = None
    hosts: list[str]
    """The names that the job's machine or container may have had."""
    earliest: str
    latest: str
    rivals: Rivals = "none"
    """Other runs there that outlived it, and whose locks could describe themselves in the same way."""


class LockMet(Struct, kw_only=True):
    who: str
    created: float
    id: str


class Obstacle(Struct, kw_only=True):
    """What a run failed on, where an earlier run may have left it there."""

    cause: Cause
    project: str | None = None
    directory: str | None = None
    """None for a saved log, which does not name its root module."""
    workspace: str | None = None
    place: Workplace = field(default_factory=Workplace)
    lock: LockMet | None = None
    existing: list[str] = []
    """The addresses that it could not create, because they exist already."""
    created: list[str] = []


class Notice(Struct, kw_only=True):
    """What a job is told of a failure that opens no incident. Field names are public and never change."""

    cause: Cause
    summary: str
    incident: str | None = None
    """The earlier death."""
    remote: bool = False
    """Whether that incident is in the fleet's bucket, and not on this machine."""
    addresses: list[str] = []
    """Those that met "already exists", and are on that incident's list."""
    duplicates: list[str] = []
    """Those on its list that this run created again."""
    recovery: Recovery
