"""A run that is still going, as `tfcoroner ps` shows it. Field names are public and never change."""

from typing import Literal

from msgspec import Struct

from tfcoroner.model.incident import CiJob
from tfcoroner.model.programs import Tool
from tfcoroner.model.stacks import Wait


class LiveMemory(Struct, kw_only=True):
    """Cache that the kernel can drop does not count."""

    run_bytes: int
    used_bytes: int
    """All that counts against the limit, by this run and by others."""
    limit_bytes: int
    limit_scope: Literal["cgroup", "global"]


class Underway(Struct, kw_only=True):
    address: str
    action: str
    started: str | None = None


class LiveSummary(Struct, kw_only=True):
    pid: int
    uid: int | None = None
    tool: Tool | None = None
    command: str | None = None
    directory: str | None = None
    workspace: str | None = None
    ci: CiJob | None = None
    started: str
    memory: LiveMemory | None = None
    in_flight: list[Underway] = []
    in_flight_count: int = 0
    stalled: bool = False
    stalled_since: str | None = None
    output_seen: bool = True
    """If not, progress is judged by whether core reads anything, and nothing is known to be in flight."""
    waiting: list[Wait] = []
