"""The small record that is kept of every run. Field names are public and never change."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct

FORMAT = 1
MAX_RECORD_BYTES = 1000
"""As a line of JSON."""
RUN_ID = r"[0-9a-f]{16}"

Outcome = Literal["ok", "failed", "interrupted", "crashed", "unknown"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
OUT_OF_MEMORY = ("oom_kill", "runtime_oom")
Runner = Literal["pod", "container", "unit"]
"""What a job runs in, which says where its memory limit is set."""
_Count = Annotated[int, Meta(ge=0, lt=1 << 60)]
_Time = Annotated[str, Meta(pattern=r"(?a)\A[12]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z\Z")]


class RootModule(NamedTuple):
    """What one state belongs to."""

    project: str | None
    directory: str | None
    workspace: str | None

    @property
    def title(self) -> str:
        directory = None if self.project and self.directory == "." else self.directory
        name = ": ".join(filter(None, [self.project, directory])) or "(unknown)"
        return name if self.workspace in (None, "default") else f"{name} ({self.workspace})"


class PastRun(Struct, kw_only=True):
    format: Literal[1] = 1
    id: Annotated[str, Meta(pattern=rf"\A{RUN_ID}\Z")]
    time: _Time
    """When it ended."""
    host: str | None = None
    project: str | None = None
    directory: str | None = None
    workspace: str | None = None
    job: str | None = None
    url: str | None = None
    command: str | None = None
    outcome: Outcome
    cause: str | None = None
    incident: str | None = None
    seconds: float | None = None
    tool: str | None = None
    version: str | None = None
    resources: _Count | None = None
    peak_bytes: _Count | None = None
    unreclaimable_bytes: _Count | None = None
    file_bytes: _Count | None = None
    others_bytes: _Count | None = None
    """What else counted against the cgroup's limit, cache aside."""
    limit_bytes: _Count | None = None
    limit_scope: Literal["cgroup", "global"] | None = None
    runner: Runner | None = None
    core_peak_bytes: _Count | None = None
    provider_peak_bytes: dict[str, _Count] = {}
    provider_processes: dict[str, _Count] = {}
    provider_versions: dict[str, str] = {}

    def __post_init__(self) -> None:
        # The pattern lets through a month 13.
        datetime.fromisoformat(self.time)

    @property
    def root_module(self) -> RootModule:
        return RootModule(self.project, self.directory, self.workspace)

    @property
    def timestamp(self) -> float:
        return datetime.fromisoformat(self.time).timestamp()

    @property
    def day(self) -> str:
        return self.time.partition("T")[0]

    @property
    def ran_out_of_memory(self) -> bool:
        return self.cause in OUT_OF_MEMORY

    @property
    def died(self) -> bool:
        """A run that the guard stopped for memory counts, however it then exited."""
        return self.outcome == "crashed" or self.ran_out_of_memory

    @property
    def is_comparable(self) -> bool:
        """It was measured, and is not known to have stopped early."""
        return bool(self.unreclaimable_bytes) and self.outcome in ("ok", "unknown") and not self.died
