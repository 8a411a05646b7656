"""What the evidence proves about one run. Watching it and reading its saved logs give this same type."""

from msgspec import Struct

from tfcoroner.logs.account import Account
from tfcoroner.model.aftermath import End, LockState
from tfcoroner.model.recovery import SeenChanges, Workplace
from tfcoroner.model.verdict import Victim
from tfcoroner.recovery.arguments import CommandLine

NO_PROGRESS = "The output does not have the lines that name each change."


class Loss(Struct, kw_only=True, frozen=True):
    """A death that the caller knows of, perhaps from evidence outside the account, such as a kernel log."""

    victim: Victim | None = None

    @property
    def is_cores(self) -> bool:
        return self.victim is not None and self.victim.role == "core"


class RunProof(Struct, kw_only=True):
    account: Account
    command: CommandLine
    place: Workplace
    end: End
    lock: LockState
    """What became of the lock, unless core said that it could not release it."""
    lock_window: tuple[str, str] | None = None
    seen: SeenChanges
    """Its `gaps` say why a change may have begun unseen."""
    hides_progress: bool = False
    """Whether the plan must stand in for progress lines that were not printed, or not collected."""
    began_no_change: bool = False
    saw_all_errors: bool = False
    was_interrupted: bool = False
    lost_a_provider: bool = False


def lock_after_a_death(command: CommandLine, backend: str | None, *, has_locked: bool) -> LockState:
    """A local lock ends with its process, and pg's with its connection."""
    if not command.locks or backend in ("local", "pg"):
        return "free"
    return "likely" if has_locked else "unknown"
