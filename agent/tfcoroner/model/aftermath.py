"""What a run has left behind. `recovery/` works it out, and builds the steps and the hazards from it."""

from typing import Literal

from msgspec import Struct, field

from tfcoroner.model.recovery import ResourceChange, Workplace

End = Literal["running", "orderly", "died", "unseen"]
"""`orderly` means that core was seen to end by itself. Core then saves and unlocks, or says why it cannot."""
LockState = Literal["free", "unknown", "likely", "held"]
"""`likely` is a lock that core took if its backend has locks at all."""
UnsavedState = Literal["in_file", "in_log", "lost"]
"""Where a state that core could not save is: in errored.tfstate, printed in the job's log, or nowhere."""


class Aftermath(Struct, kw_only=True):
    """The defaults claim nothing: neither that something is left, nor that nothing is."""

    place: Workplace = field(default_factory=Workplace)
    operation: str | None = None
    """Core's command, such as `apply`."""
    end: End = "unseen"
    changed_nothing: bool = False
    """Whether the evidence proves that the run changed neither a resource nor the state."""
    saved_everything: bool = False
    """Whether the evidence proves that the run saved the result of every call that it made."""
    lock: LockState = "unknown"
    lock_id: str | None = None
    lock_window: tuple[str, str] | None = None
    """The times between which it would have taken its lock, if it was watched."""

    changes: list[ResourceChange] = []
    """The changes that the state may lack."""
    unlisted: int = 0
    """How many more there are, for which there was no room."""
    gaps: list[str] = []
    """Why there may be others, as sentences."""
    until: str | None = None
    planned_destroys: list[str] | None = None
    tainted: list[str] = []
    """The addresses that were created and then failed. The next apply replaces them."""
    unsaved_state: UnsavedState | None = None
    was_editing_the_state: bool = False
    """Whether a command such as `state mv` or `init -migrate-state` was not seen to end."""
    left_test_objects: bool = False
    """Whether `terraform test` may have stopped before it destroyed what it had created."""
    goes_on_remotely: bool = False
    """Whether only the local command stopped, of a run that a server carries out."""
    orphans: list[int] = []
    running_core: int | None = None
    """The pid of a core that was still running when its job ended."""

    met_a_lock: bool = False
    existing: list[str] = []
    """The addresses that it could not create, because they exist already."""
    created: list[str] = []
    """Where there are any such, the addresses that it did create."""

    @property
    def lock_may_be_held(self) -> bool:
        return self.lock in ("likely", "held")

    @property
    def unfinished_creates(self) -> list[ResourceChange]:
        return [one for one in self.changes if (one.status, one.action) == ("unfinished", "create")]

    @property
    def needs_mending(self) -> bool:
        """Whether something is known to be left. A taint, which any failure can leave, does not count."""
        may_lack_changes = bool(self.changes or self.unlisted or self.gaps or self.unsaved_state)
        return may_lack_changes or self.lock_may_be_held or self.left_test_objects or self.goes_on_remotely
