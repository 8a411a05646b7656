"""What can become of a run. Each fate holds the facts that only it has."""

from typing import Literal

from msgspec import Struct

from tfcoroner.logs.facts import Problem, Prompt, StopReason
from tfcoroner.model.live_record import LiveRecord
from tfcoroner.model.pods import PodStopReason
from tfcoroner.model.verdict import Frame, OomKill, Panic

NotOomReason = Literal[
    "other_signal", "other_sender", "kernel_log_read", "counter_unchanged", "not_in_saved_log"
]
"""What speaks against an OOM kill."""


class GuardedStop(Struct, kw_only=True):
    """The memory guard stopped the run."""

    used_bytes: int
    killed_the_victim: bool
    save: Literal["done", "cut_off"] | None = None
    """None if there was nothing to save, or nothing shows how the save went."""
    saved_changes: int = 0


class OomKilled(Struct, kw_only=True):
    kill: OomKill | None
    """None when only systemd or a container runtime tells of the kill."""
    resident_bytes: int | None = None
    is_candidate: bool = False
    """An old kernel chose this process, and may have killed one of its children instead."""
    stopped_unit: str | None = None
    """The unit that systemd stopped because of this kill."""
    guarded_stop: GuardedStop | None = None
    ended_core: bool = False
    """Core died of this kill, though the victim may be a provider."""


class Crashed(Struct, kw_only=True):
    """The Go runtime ended the process."""

    how: Literal["panic", "runtime_oom", "runtime_fatal"] = "panic"
    panic: Panic | None = None
    """None when the trace was not seen."""
    stack: list[Frame] = []
    """The frames that failed, innermost first."""
    refused_bytes: int | None = None
    in_use_bytes: int | None = None
    is_32_bit: bool = False


class Cancel(Struct, kw_only=True):
    seconds_given: float | None = None
    """From the first signal to the end of core."""
    began_at_deadline: bool = False
    """That signal was the interrupt of `run --deadline`."""


class Killed(Struct, kw_only=True):
    oom_alibi: NotOomReason | None = None
    container_stopped: bool = False
    reason: PodStopReason | None = None
    """The kubelet's own word on why."""
    cancel: Cancel | None = None
    """The cancel that came before the kill."""


class FailedToStart(Struct, kw_only=True):
    kind: str | None = None
    """`exec`, `timeout`, `silent` or `handshake` from core's error; `stopped_by_core`; or `bad_binary`."""
    reason: str | None = None


class Vanished(Struct, kw_only=True):
    rpc: str | None = None
    unwatched: Literal["daemon_stopped", "machine_restarted"] | None = None
    """Why nobody saw the run end."""


class Interrupted(Struct, kw_only=True):
    reached_core: bool
    """Core got the signal. Otherwise only the job around it is known to have been stopped."""
    cancel: Cancel
    reason: StopReason | PodStopReason | None = None
    """The platform's own word on why."""
    prompt: Prompt | None = None


class WentSilent(Struct, kw_only=True):
    """The run's records in the bucket stopped before its end."""

    record: LiveRecord
    heard: str
    """When that record arrived, by the bucket's clock."""


class Failed(Struct, kw_only=True):
    """It ended with an error, and nothing died."""

    problem: Problem


class Succeeded(Struct, kw_only=True):
    by_tf_log_alone: bool = False


class Unclear(Struct, kw_only=True):
    seen: Literal["failure", "output_stops", "system_log", "nothing"] = "nothing"
    lacks_its_error: bool = False
    """Core exited with the status that follows an error, and the logs hold none."""


Death = OomKilled | Crashed | Killed | FailedToStart | Vanished
Fate = Death | Interrupted | WentSilent | Failed | Succeeded | Unclear
