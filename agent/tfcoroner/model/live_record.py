"""What a run writes to the bucket while it lives. Field names are public and never change."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from tfcoroner.model.incident import Host, Memory, Run
from tfcoroner.model.next_run import LockHolder
from tfcoroner.model.recovery import SeenChanges, Workplace

MAX_HEARTBEAT_SECONDS = 900
MISSED_BEATS = 4
"""How many make a run lost."""
SERIES_SECONDS = 3600
"""A run begins a new series of records this often, so a reader need look back no further for its start."""
MAX_CHAIN = 32
"""Each record in a chain is at least twice as long as the next, so a real chain has at most 18."""
BROKEN_CHAIN = "Some of the run's records are missing or damaged."

_PLANNED_ACTIONS = frozenset({"create", "update", "delete", "replace"})
_Time = Annotated[str, Meta(pattern=r"(?a)\A2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z\Z")]
_Sequence = Annotated[int, Meta(ge=0, lt=1_000_000)]


class LiveRecord(Struct, kw_only=True):
    format: Literal[1] = 1
    sequence: _Sequence
    follows: _Sequence | None = None
    """The earlier record whose finished changes come before this one's."""
    time: _Time
    """By the runner's clock."""
    heartbeat_seconds: Annotated[float, Meta(ge=1, le=MAX_HEARTBEAT_SECONDS)]
    host: Host
    run: Run
    place: Workplace
    provider_versions: dict[str, str] = {}
    locks: bool
    lock_holder: LockHolder | None = None
    """Set once core has started a provider, which it does only after it has the lock."""
    core_ended: bool = False
    """Whether core has ended in a way that is still being judged."""
    memory: Memory
    resident_bytes: int | None = None
    changes: SeenChanges
    """Only a record that follows no other has `planned`."""

    def __post_init__(self) -> None:
        holder = self.lock_holder
        window = (holder.earliest, holder.latest) if holder else ()
        for text in self.time, self.run.started or self.time, *window:
            datetime.fromisoformat(text).timestamp()
        if not _PLANNED_ACTIONS.issuperset((self.changes.planned or {}).values()):
            raise ValueError("The plan has an action that is not known.")
        counts = self.resident_bytes, self.memory.peak_bytes, self.memory.limit_bytes, self.changes.unlisted
        if not all(0 <= (count or 0) < 1 << 64 for count in counts):
            raise ValueError("A count is out of range.")

    @property
    def timestamp(self) -> float:
        return datetime.fromisoformat(self.time).timestamp()


class RedactedLiveRecord(LiveRecord, kw_only=True):
    """A record with its secrets removed, as an incident's are. Only `RecordMaker` makes one."""


def all_changes(last: LiveRecord, read: Callable[[int], LiveRecord | None]) -> SeenChanges:
    """Joins the changes of a record and of those that it follows. `read` gives one by its sequence number."""
    chain = [last]
    while (follows := chain[0].follows) is not None:
        if len(chain) >= MAX_CHAIN or follows >= chain[0].sequence or (earlier := read(follows)) is None:
            break
        chain.insert(0, earlier)
    return replace(
        last.changes,
        finished=[change for record in chain for change in record.changes.finished],
        planned=chain[0].changes.planned,
        gaps=last.changes.gaps if follows is None else [*last.changes.gaps, BROKEN_CHAIN],
    )
