"""What `recover --check` found. Field names are public and never change."""

from typing import Literal

from msgspec import Struct

from tfcoroner.model.recovery import ResourceChange, Step

Outcome = Literal["saved", "importable", "absent", "remade", "by_hand"]


class CheckedChange(ResourceChange, kw_only=True, frozen=True):
    outcome: Outcome
    reason: str


class PlanCounts(Struct, kw_only=True, rename={"imports": "import"}):
    imports: int
    add: int
    change: int
    destroy: int


class CheckResult(Struct, kw_only=True):
    workspace: str
    plan: PlanCounts
    destroys: list[str]
    """What the plan destroys or replaces."""
    lost_secrets: list[str]
    safe_to_apply: bool
    warnings: list[str]
    """Each reason why it is not safe to apply, as sentences."""
    notes: list[str]
    """What could not be tried or compared, as sentences."""


class ImportTarget(Struct, kw_only=True, frozen=True):
    """What an import block names: an ID, or else the attributes of an identity."""

    id: str | None = None
    identity: tuple[tuple[str, str | int | float | bool], ...] = ()


class ImportBlock(Struct, kw_only=True):
    address: str
    target: ImportTarget
    is_active: bool = True
    """A block that is not active is written commented out."""
    is_found: bool = False
    """It names an object that fits, but that nothing proves to be the dead run's."""
    comment: str | None = None


class Rehearsal(Struct, kw_only=True):
    changes: list[CheckedChange]
    check: CheckResult
    steps: list[Step]
    blocks: list[ImportBlock]
    has_import_blocks: bool
    """Whether this core has them. An older one needs a script of `import` commands."""
