"""A verdict on a live run, with where and when it happened. Field names are public and never change."""

import time
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.model.next_run import LockHolder
from tfcoroner.model.recovery import Workplace
from tfcoroner.model.stacks import Stack, Wait
from tfcoroner.model.verdict import Verdict

OUTLINE_VERSION = 2
"""Version 1 kept the ID of every managed resource, and the whole first line of a panic."""
RUNNER_LOST = "runner_lost"
"""The one cause that no runner stores. A reader of the bucket finds it."""


class Host(Struct, kw_only=True):
    name: str
    boot_id: str | None = None


class CiJob(Struct, kw_only=True):
    system: str
    project: str | None = None
    job: str | None = None
    url: str | None = None


class Run(Struct, kw_only=True):
    tool: Literal["terraform", "opentofu"] | None = None
    version: str | None = None
    command: str | None = None
    directory: str | None = None
    """The root module: relative to the CI's checkout where that is known, and else absolute."""
    workspace: str | None = None
    command_line: list[str] = []
    started: str | None = None
    exit_code: int | None = None
    uid: int | None = None
    cgroup: str | None = None
    container: str | None = None
    container_name: str | None = None
    pod: str | None = None
    namespace: str | None = None
    ci: CiJob | None = None


class TfLog(Struct, kw_only=True):
    variables: dict[str, str] = {}
    core: str | None = None
    provider: str | None = None
    path: str | None = None
    note: str | None = None


class Process(Struct, kw_only=True):
    pid: int
    parent_pid: int | None = None
    job_pid: int | None = None
    """The pid inside the job's own namespace."""
    name: str
    role: Literal["ancestor", "core", "provider"]
    provider: str | None = None
    provider_version: str | None = None
    started: str | None = None
    ended: str | None = None
    exit_code: int | None = None
    signal: str | None = None
    peak_rss_bytes: int | None = None


class Moment(Struct, kw_only=True):
    time: str
    text: str


class Hog(Struct, kw_only=True):
    """The largest process when memory ran out."""

    pid: int
    name: str
    rss_bytes: int
    is_victim: bool


class Memory(Struct, kw_only=True):
    peak_bytes: int | None = None
    """The whole run at its largest, with shared pages counted once."""
    limit_bytes: int | None = None
    limit_scope: Literal["cgroup", "global", "process"] | None = None
    refused_bytes: int | None = None
    """What a Go program asked for when it ran out of memory."""
    hog: Hog | None = None
    provider_processes: dict[str, int] = {}
    """By provider, the most processes that ran at once. Each alias starts one."""


class History(Struct, kw_only=True):
    occurrences: int = 1
    """Stored incidents with this signature, this one included."""
    by_owner: dict[str, int] = {}
    """Where those are in the code of several owners, such as Terraform and OpenTofu, the count of each."""
    first_seen: str | None = None
    last_good_version: str | None = None


class Incident(Verdict, kw_only=True):
    id: str
    time: str
    final: bool
    host: Host
    run: Run
    tf_log: TfLog
    memory: Memory | None = None
    processes: list[Process] = []
    timeline: list[Moment] = []
    stacks: list[Stack] | None = None
    """Those at work in the last look before the death, the victim's first. None if none were read."""
    waiting: list[Wait] | None = None
    """None unless the run was stalled."""
    history: History | None = None
    lock_holder: LockHolder | None = None
    """Set when the run may have left the state's lock held."""
    confidential: bool = True
    """It may hold the text of logs, and not only their outline. So may any stored without this field."""
    outline_version: int = 1

    def __post_init__(self) -> None:
        """Migrates a recovery of the release that stored no `place`, and took silence for safety."""
        old, run = self.recovery, self.run
        if old is None or old.place != Workplace():
            return
        place = Workplace(
            tool=run.tool, version=run.version, directory=run.directory, workspace=run.workspace
        )
        # OpenTofu can apply without printing any progress, and commands such as `state rm` never print it.
        shows_changes = run.command in ("apply", "destroy") and run.tool != "opentofu"
        is_unproven = old.retry == "safe" and not (shows_changes or run.command in ("plan", "validate"))
        self.recovery = replace(old, place=place, retry="unknown" if is_unproven else old.retry)


class RedactedIncident(Incident, kw_only=True):
    """An incident with its secrets removed. The store and the network accept no other kind.

    Only `conclude` makes one from a run. Any other is read back, or is made from redacted live records.
    """


def rfc3339(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def wall_offset() -> float:
    """Returns what to add to a reading of this boot's monotonic clock, to get a timestamp."""
    return time.time() - time.monotonic()


def wall_time(monotonic: float) -> str:
    """Returns a reading of this boot's monotonic clock as a date and time."""
    return rfc3339(monotonic + wall_offset())


def incident_id(timestamp: float, run_key: str) -> str:
    """It ends with the start of the run's key, so that a restarted daemon finds the run's incident."""
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y%m%dT%H%M%SZ}-{run_key[:6]}"
