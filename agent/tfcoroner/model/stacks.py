"""What a live process was doing, and what a stalled run waits for."""

from typing import Literal, get_args

from msgspec import Struct

from tfcoroner.model.verdict import Frame, Role

GoroutineState = Literal["running", "syscall", "waiting"]
WaitKind = Literal["input", "lock", "memory", "network", "child", "cpu", "provider", "unknown"]
WAIT_KINDS: tuple[WaitKind, ...] = get_args(WaitKind)
"""In the order in which a run's waits are listed: the likeliest to need a person comes first."""
UNSEEN_OUTPUT = "The run's output could not be seen, so it counted as stalled while core read nothing."


class Goroutine(Struct, kw_only=True):
    number: int
    state: GoroutineState
    approximate: bool = False
    frames: tuple[Frame, ...] = ()


class Reading(Struct, kw_only=True):
    """One process's goroutines at one moment."""

    goroutines: list[Goroutine]
    is_partial: bool = False
    """A limit on goroutines, frames or time left some out."""


class Peer(Struct, frozen=True):
    """The other end of a TCP connection."""

    address: str
    """With its port."""
    is_connected: bool


class RunSigns(Struct, kw_only=True):
    """What a run's output shows of why it may have stopped."""

    in_flight: list[str] = []
    provisioned: list[str] = []
    """The latest resources whose provisioners began."""
    shows_prompt: bool = False
    asked_for: str | None = None


class Stack(Struct, kw_only=True):
    """Field names are public and never change."""

    pid: int
    role: Role
    provider: str | None = None
    time: str
    count: int
    """How many goroutines share it."""
    state: GoroutineState = "waiting"
    approximate: bool = False
    """It changed while it was read, so its innermost frames may be of calls that had just returned."""
    idle: bool = False
    """It belongs to the runtime or the plumbing, or only waits for other goroutines."""
    frames: list[Frame]
    """Innermost first."""
    frames_left_out: int = 0


class Wait(Struct, kw_only=True, frozen=True):
    """Field names are public and never change."""

    kind: WaitKind
    role: Role | None = None
    provider: str | None = None
    address: str | None = None
    function: str | None = None
    text: str
    """It ends the sentence "The run waits for"."""
    advice: str | None = None


class Look(Struct, kw_only=True, frozen=True):
    """One process at one monotonic time. Its stacks are ordered by how much they tell."""

    pid: int
    role: Role
    provider: str | None = None
    time: float
    stacks: list[Stack] = []
    shortfall: str | None = None
    """Why there are no stacks, or not all of them, as a clause."""


class Stall(Struct, kw_only=True, frozen=True):
    since: float
    """The last progress before it."""
    began: float
    """When that was `stall_seconds` ago."""
    until: float | None = None
    waiting: list[Wait]
    saw_output: bool = True


class Observed(Struct, kw_only=True, frozen=True):
    """What looks at a live run have found. Most runs are never looked at."""

    looks: dict[int, Look] = {}
    """The latest of each process, by pid."""
    stalls: list[Stall] = []
    """The latest few, oldest first."""
    cancelled: float | None = None

    @property
    def stall(self) -> Stall | None:
        """The one that still lasts."""
        return self.stalls[-1] if self.stalls and self.stalls[-1].until is None else None
