"""What a run left to mend, and the steps that mend it. Field names are public and never change."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import asdict

RECOVERY_JSON = "recovery.json"
"""The attachment that holds a `FullRecovery`."""

Action = Literal["create", "update", "delete"]
Retry = Literal["safe", "unsafe", "unknown"]


class ResourceChange(Struct, kw_only=True, frozen=True, gc=False):
    address: str
    action: Action
    status: Literal["finished", "unfinished"]
    id: str | None = None
    id_left_out: bool = False
    """Its ID may be a secret, so the incident does not keep it. The job's own log has it."""
    began: str | None = None
    """When an unfinished change began."""
    doubt: Literal["replaces", "other_run"] | None = None
    """Why its import needs a person: the state may hold its predecessor, or it may be another run's."""


class SeenChanges(Struct, kw_only=True):
    """The changes that one run's output told of, and that no "Apply complete!" has covered."""

    finished: list[ResourceChange] = []
    unfinished: list[ResourceChange] = []
    unlisted: int = 0
    """How many finished changes there was no room for."""
    gaps: list[str] = []
    """Why changes may have gone unseen, as sentences."""
    saw_progress: bool = False
    """Some line showed that this is where the run reports its progress."""
    may_be_filtered: bool = False
    """The lines came through a script's pipe, which can leave some out."""
    is_mixed: bool = False
    """Some may be another run's, and so belong to another state."""
    until: str | None = None
    """When the output had been read this far."""


class Step(Struct, kw_only=True):
    text: str
    command: str | None = None


class ChangeCounts(Struct, kw_only=True):
    finished: int = 0
    unfinished: int = 0

    @property
    def total(self) -> int:
        return self.finished + self.unfinished


class Recovery(Struct, kw_only=True):
    retry: Retry
    steps: list[Step] = []
    counts: ChangeCounts = field(default_factory=ChangeCounts)
    """Of the changes that the state may lack."""
    gaps: list[str] = []
    """Why the list of changes may not be whole. Empty when it is."""
    run_ended: bool = True
    """While it is false, the rest can still change."""
    until: str | None = None
    """The time by which the unfinished changes had been cut off."""
    command: str = "tfcoroner recover"
    """It prints all of this, with the changes."""

    def with_changes(self, changes: list[ResourceChange]) -> "FullRecovery":
        return FullRecovery(**asdict(self), changes=changes)


class FullRecovery(Recovery, kw_only=True):
    schema: int = 1
    changes: list[ResourceChange] = []
