"""What happened to a run, and what proves it. Field names are public and never change."""

from typing import Literal

from msgspec import Struct

from tfcoroner.model.recovery import Recovery

SCHEMA = 1

Cause = str
"""The name of one of the files in diagnosis/causes."""
Role = Literal["core", "provider"]
VictimRole = Literal["core", "provider", "wrapper"]
Certainty = Literal["proven", "inferred"]
Layer = Literal["environment", "configuration", "cloud", "provider", "core"]
HazardKind = Literal[
    "state_lock",
    "state_behind",
    "unrecorded_resource",
    "orphan_process",
    "silent_rerun",
    "masked_exit_code",
    "replacement",
    "drift",
]


class Victim(Struct, kw_only=True):
    role: VictimRole | None = None
    wrapper: str | None = None
    """The program's name, if the role is `wrapper`."""
    provider: str | None = None
    provider_version: str | None = None
    provider_address: str | None = None
    pid: int | None = None
    signal: str | None = None
    exit_code: int | None = None
    peak_rss_bytes: int | None = None


class Sender(Struct, kw_only=True):
    pid: int
    comm: str
    uid: int | None = None


class Frame(Struct, kw_only=True):
    function: str
    file: str | None = None
    line: int | None = None


class Panic(Struct, kw_only=True):
    message: str
    kind: str | None = None
    frame: Frame | None = None
    resource_type: str | None = None
    cut_short: bool = False


class OomKill(Struct, kw_only=True):
    killer: Literal["kernel", "systemd-oomd", "earlyoom", "tfcoroner"]
    scope: Literal["global", "cgroup"] | None = None
    pid: int | None = None
    comm: str | None = None
    anon_rss_bytes: int | None = None
    limit_bytes: int | None = None


class Call(Struct, kw_only=True):
    rpc: str | None = None
    type: str | None = None
    address: str | None = None


class Evidence(Struct, kw_only=True):
    source: str
    file: str | None = None
    line: int | None = None
    text: str


class DistinctError(Struct, kw_only=True):
    address: str | None = None
    """It has no instance key when several instances of the resource met the error."""
    place: str | None = None
    text: str
    count: int = 1


class Missing(Struct, kw_only=True):
    what: str
    why: str


class Hazard(Struct, kw_only=True):
    kind: HazardKind
    text: str


class Verdict(Struct, kw_only=True):
    schema: int = SCHEMA
    cause: Cause
    certainty: Certainty | None = None
    layer: Layer | None = None
    signature: str | None = None
    summary: str
    victim: Victim | None = None
    sender: Sender | None = None
    panic: Panic | None = None
    oom_kills: list[OomKill] = []
    in_flight: list[Call] = []
    collateral_errors: int = 0
    """Errors that only say that a plugin was lost, such as "Plugin did not respond"."""
    errors: list[DistinctError] = []
    """Each distinct error but those, in the order in which they were first printed."""
    evidence: list[Evidence] = []
    missing: list[Missing] = []
    hazards: list[Hazard] = []
    advice: list[str] = []
    recovery: Recovery | None = None
    """None where nothing died and nothing is known to be left, and in incidents of older releases."""


class RunVerdict(Verdict, kw_only=True):
    file: str
    first_line: int
    command: str | None
    """Such as `apply`, where the log shows it."""
    unit: str | None
    """The name of its Terragrunt unit."""


class VerdictWithRuns(Verdict, kw_only=True):
    """The verdict on saved logs that hold several runs. It is that of the worst."""

    runs: list[RunVerdict]
    """Those that failed or stopped short, in order."""


class VerdictWithUnits(VerdictWithRuns, kw_only=True):
    units: list[RunVerdict]
    """The worst run of each Terragrunt unit that failed, the worst first."""
