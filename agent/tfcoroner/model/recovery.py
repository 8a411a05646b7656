"""What a run left to mend, and the steps that mend it. Field names are public and never change."""

import contextlib
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import asdict, replace

RECOVERY_JSON = "recovery.json"
"""The attachment that holds a `FullRecovery`."""

Action = Literal["create", "update", "delete"]
Retry = Literal["safe", "unsafe", "unknown"]
Program = Literal["core", "script", "recover", "check", "kill"]
"""What a step runs: Terraform, OpenTofu or Terragrunt; a script of imports; `tfcoroner recover`, plain or
with `--check`; or `kill`."""


class ResourceChange(Struct, kw_only=True, frozen=True, gc=False):
    address: str
    action: Action
    status: Literal["finished", "unfinished"]
    id: str | None = None
    id_left_out: bool = False
    """Its ID may be a secret, so the incident does not keep it. The job's own log has it."""
    began: str | None = None
    """When an unfinished change began."""
    doubt: Literal["replaces", "other_run", "duplicate", "planned"] | None = None
    """Why it cannot simply be imported.

    - `replaces`: the state may still hold the object that it replaces.
    - `other_run`: it may belong to another root module.
    - `duplicate`: a later run created the same address again.
    - `planned`: only the plan names it, because the run's progress was not seen.
    """


class SeenChanges(Struct, kw_only=True):
    """The changes that one run's output told of, and that no "Apply complete!" has covered."""

    finished: list[ResourceChange] = []
    unfinished: list[ResourceChange] = []
    unlisted: int = 0
    """How many finished changes there was no room for."""
    gaps: list[str] = []
    """Why changes may have gone unseen, as sentences."""
    saw_progress: bool = False
    """Whether a line named work on a resource. A plan's totals do not count: `-concise` prints those too."""
    planned: dict[str, str] | None = None
    """The plan's action for each address. It is None unless the whole plan was seen."""
    saw_plan: bool = False
    is_remote: bool = False
    """Whether core said that a server carries the run out."""
    may_be_filtered: bool = False
    """The lines came through a script's pipe, which can leave some out."""
    is_mixed: bool = False
    """Some may be another run's, and so belong to another state."""
    until: str | None = None
    """When the output had been read this far."""


class Workplace(Struct, kw_only=True):
    """Where and how a run was started. None means that the evidence does not show it."""

    tool: str | None = None
    version: str | None = None
    directory: str | None = None
    workspace: str | None = None
    backend: str | None = None
    """The backend's type, such as `s3`."""
    backend_digest: str | None = None
    """A digest of the backend's settings that say where the state is."""
    under_terragrunt: bool = False
    unit: str | None = None
    """The name that picks this run, where the logs hold several root modules."""
    arguments: list[str] = []
    """The flags that decided what the run planned, such as `-target` and `-var-file`."""
    has_all_arguments: bool = False


class Step(Struct, kw_only=True):
    text: str
    command: str | None = None
    """The command line for one reader. `outlets/commands.py` makes it from the next two fields."""
    program: Program | None = None
    arguments: list[str] = []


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
    may_be_alive: bool = False
    """Whether the run has only gone silent. The first step is then to see that it is over."""
    until: str | None = None
    """The time by which the unfinished changes had been cut off."""
    command: str = "tfcoroner recover"
    """The command that prints all of this, with the changes."""
    place: Workplace = field(default_factory=Workplace)

    def __post_init__(self) -> None:
        """Migrates the steps of releases that stored only command lines, wherever they are read from."""
        if any(step.command and not step.program for step in self.steps):
            self.steps = [new for step in self.steps if (new := _migrated(step))]

    def with_changes(self, changes: list[ResourceChange]) -> "FullRecovery":
        return FullRecovery(**asdict(self), changes=changes)


class FullRecovery(Recovery, kw_only=True):
    schema: int = 1
    changes: list[ResourceChange] = []
    planned_destroys: list[str] | None = None
    """The addresses that the run's plan destroys or replaces. It is None unless the whole plan was seen."""


def _migrated(step: Step) -> Step | None:
    """Withdraws two old steps that can do harm, and turns the one that names its incident into data.

    `state rm` could drop an object that the state had rightly saved. The last plan lacked the run's
    `-target`, so applying it could destroy everything.
    """
    command = step.command or ""
    if step.program or not command:
        return step
    if step.text.startswith("Have the state forget"):
        return None
    if step.text.startswith("Plan, with the job's"):
        return Step(text=f"{step.text} Give it all of the job's own flags, such as `-target` or `-destroy`.")
    if command.startswith("tfcoroner recover --imports "):
        import shlex

        # A redaction may have taken a quote away.
        with contextlib.suppress(ValueError):
            return replace(step, program="recover", arguments=shlex.split(command)[2:4])
    return step
