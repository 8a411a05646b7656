"""What past runs say about a root module's memory. Field names are public and never change."""

from typing import Literal

from msgspec import Struct

from tfcoroner.model.past_run import RootModule, Runner

Trend = Literal["growing", "steady", "shrinking"]


class RunDifference(Struct, kw_only=True, frozen=True):
    """One difference between two runs."""

    kind: Literal["version", "processes", "resources"]
    provider: str | None = None
    """None for core's version, and for the count of resources."""
    before: str
    after: str


class NeedStep(Struct, kw_only=True):
    """The need rose or fell at once, and stayed there."""

    time: str
    before_bytes: int
    after_bytes: int
    changes: list[RunDifference] = []


class Capacity(Struct, kw_only=True):
    """The figures are those of the `job` and the `command` that will run out of memory first."""

    project: str | None
    directory: str | None
    workspace: str | None
    runs: int
    """Those of `command`."""
    all_runs: int = 0
    last_run: str
    is_idle: bool = False
    """It has not run for 30 days."""
    job: str | None = None
    command: str | None = None
    trend_command: str | None = None
    """The one that the trend and the steps are of. It is another when `command` has too few whole runs."""
    comparable_runs: int = 0
    oom_kills: int = 0
    """How many runs ran out of memory in its last 30 days."""
    last_oom_kill: str | None = None
    last_oom_incident: str | None = None
    peak_bytes: int | None = None
    unreclaimable_bytes: int | None = None
    need_bytes: int | None = None
    """The least limit under which it runs at about its usual speed, with all that shares its cgroup."""
    others_bytes: int | None = None
    is_lower_bound: bool = False
    """The largest run was cut short, and may have needed more."""
    limit_bytes: int | None = None
    limit_scope: Literal["cgroup", "global"] | None = None
    runner: Runner | None = None
    headroom_bytes: int | None = None
    headroom_ratio: float | None = None
    suggested_limit_bytes: int | None = None
    """It is enough for every job of the root module."""
    suggested_until: str | None = None
    """The date until which that limit holds a need that grows."""
    oversized: bool = False
    trend: Trend | None = None
    growth_bytes_per_day: int | None = None
    meets_limit: str | None = None
    """A date."""
    steps: list[NeedStep] = []
    notes: list[str] = []

    @property
    def root_module(self) -> RootModule:
        return RootModule(self.project, self.directory, self.workspace)


class Point(Struct, array_like=True):
    """One run, as a chart draws it."""

    timestamp: float
    peak_bytes: int
    need_bytes: int
    limit_bytes: int | None
    new_versions: list[RunDifference] = []
    step_bytes: int = 0
    """The height of the step that those versions caused, if they caused one."""
    cause: str | None = None
    incident: str | None = None
    command: str | None = None


class RunSeries(Struct):
    """What a root module's chart draws, oldest first."""

    points: list[Point] = []
    is_daily: bool = False
    """Each point is the largest run of its day."""
    deaths: list[Point] = []
    deaths_left_out: int = 0


class PastRunsSummary(Struct, kw_only=True):
    """What the history knows of a run that died."""

    last_good_version: str | None = None
    """Of the victim, a provider: the latest that ran well, other than the one that died."""
    in_project: bool = False
    """That version ran well in the same CI project, and not just on the same host."""
    good_runs: int = 0
    """How many of this root module and command `usual_peak_bytes` rests on."""
    usual_peak_bytes: int | None = None
    changes: list[RunDifference] = []
    """Since the last good run."""
    limit_fell_from_bytes: int | None = None
    suggested_limit_bytes: int | None = None
    """None unless this run died under a limit that was known."""
    is_lower_bound: bool = True
    """False when good runs have shown how much is enough, and this run stayed below that."""
    others_bytes: int = 0
    runner: Runner | None = None
