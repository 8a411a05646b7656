"""What is known about one run. Times are monotonic. The checkpoint stores these types."""

import os
from collections.abc import Iterator
from signal import SIGINT, SIGKILL, SIGTERM
from typing import Literal

from msgspec import Struct, field

from tfcoroner.model.events import DaemonLine, Signal
from tfcoroner.model.incident import Run, TfLog
from tfcoroner.model.kills import KillRecord
from tfcoroner.model.need import Need
from tfcoroner.model.pods import PodStop
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.recovery import SeenChanges
from tfcoroner.model.sources import PROC_EVENTS
from tfcoroner.model.stacks import Observed
from tfcoroner.model.trace import ChangeTimes
from tfcoroner.model.verdict import Call, Certainty, Missing, Role, Victim

_START_SLACK_SECONDS = 0.1
"""Starts are counted in ticks."""
KERNEL_SIGNAL_CODE = 128
DEFAULT_PARALLELISM = 10
ORPHAN_SECONDS = 0.2
CHANGING_COMMANDS = frozenset({"apply", "destroy", "refresh", "import", "test"})
"""Those that write the state."""
STDOUT, STDERR, BOTH, TF_LOG = "stdout.log", "stderr.log", "output.log", "tf.log"
"""The names of a run's logs. BOTH is standard output and standard error in one."""


class KillNotice(Struct, kw_only=True):
    """A report of an OOM kill, which happened between `earliest` and `latest`."""

    time: float
    earliest: float
    latest: float
    record: KillRecord
    certainty: Certainty = "proven"


class ProcessRecord(Struct, kw_only=True):
    pid: int
    start_ticks: int
    parent_pid: int | None = None
    job_pid: int | None = None
    role: Role
    comm: str
    name: str
    provider: ProviderId = ProviderId()
    cgroup: str | None = None
    started: float
    last_alive: float
    ended: float | None = None
    status: int | None = None
    """As wait(2) encodes it. None when it lives, or when its end was not seen."""
    status_source: str = PROC_EVENTS
    rss: int = 0
    shared: int = 0
    unreclaimable: int = 0
    peak_rss: int = 0
    counted_peak: int = 0
    """The `peak_rss` that the run's need already covers."""
    signals: list[Signal] = []
    kill: KillNotice | None = None
    calls: list[Call] = []
    trace: str = ""

    @property
    def signal(self) -> int | None:
        return os.WTERMSIG(self.status) if self.status and os.WIFSIGNALED(self.status) else None

    @property
    def exit_code(self) -> int | None:
        return os.WEXITSTATUS(self.status) if self.status is not None and os.WIFEXITED(self.status) else None

    @property
    def title(self) -> str:
        """`terraform`, or `provider aws 6.46.0`."""
        if self.role == "core":
            return self.name
        name, version = self.provider.name, self.provider.version
        return " ".join(filter(None, ["provider", name, version])) if name else "a provider"

    @property
    def awaits_kernel_line(self) -> bool:
        """The kernel seems to have killed it, but its own line has not come."""
        if self.kill:
            return self.kill.certainty == "inferred" and self.kill.record.kill.killer == "kernel"
        sent = self.first_signal(SIGKILL)
        return sent is not None and sent.code == KERNEL_SIGNAL_CODE

    def first_signal(self, *numbers: int) -> Signal | None:
        """The first counts: Go raises a fatal signal again on itself."""
        return next((sent for sent in self.signals if sent.number in numbers), None)


class Ancestor(Struct, kw_only=True):
    pid: int
    start_ticks: int
    parent_pid: int
    comm: str
    in_job: bool = False
    """It belongs to this job alone, and not to the runner."""


class ProcessLimit(Struct, frozen=True):
    """A resource limit on each process's memory, as `ulimit` sets."""

    kind: Literal["address_space", "data"]
    size_bytes: int


class RunContext(Struct, kw_only=True):
    """Taken at exec, since /proc is empty by the time of the exit."""

    run: Run
    tf_log: TfLog = field(default_factory=TfLog)
    ancestors: list[Ancestor] = []
    job_instance: str | None = None
    """A digest of the CI variables that tell one job from another."""
    folder: str | None = None
    """The absolute path where core ran, as the job sees it: after -chdir, and inside Terragrunt's cache."""
    mounts: str | None = None
    """The job's mount namespace, which gives `folder` its meaning."""
    unit_cgroup: str | None = None
    detailed_exit_code: bool = False
    locks: bool = True
    has_plan_flags_in_environment: bool = False
    """Whether TF_CLI_ARGS has a flag that decides the plan, such as -target."""
    backend: str | None = None
    """The backend's type, from core's own note of it. Only `run` reads that."""
    backend_digest: str | None = None
    parallelism: int = DEFAULT_PARALLELISM
    process_limit: ProcessLimit | None = None
    container_init: Ancestor | None = None
    """The first process of the job's pid namespace, if it has one of its own."""
    may_print_state: bool = True
    has_memory_guard: bool = False
    has_cancel_guard: bool = False


class CounterRise(Struct, frozen=True):
    """The cgroup's `oom_kill` counter rose between two readings."""

    after: float
    before: float
    count: int


class StopAction(Struct, frozen=True, kw_only=True):
    """A signal that `run` sent to stop a run in good order: SIGINT to core, or SIGKILL to a provider."""

    time: float
    reason: Literal["deadline", "cancel", "memory"]
    number: int
    pid: int


class MemoryStop(Struct, frozen=True, kw_only=True):
    """What the memory guard saw when it stopped the run."""

    time: float
    scope: Literal["cgroup", "global"]
    limit_bytes: int
    used_bytes: int
    victim_pid: int
    """The process of the run that grew the most."""
    victim_bytes: int | None


class RunRecord(Struct, kw_only=True):
    key: str
    """The same for one run in every process that watches it, and across restarts."""
    context: RunContext
    processes: list[ProcessRecord]
    """In order of start. Of the providers that ended well, only the latest are kept."""
    ended: float | None = None
    backend: Literal["local", "remote"] | None = None
    provider_versions: dict[str, str] = {}
    most_at_once: dict[str, int] = {}
    """By provider, the most processes that ran together."""
    resource_count: int | None = None
    peak_bytes: int = 0
    need: Need = Need()
    limit_bytes: int | None = None
    limit_scope: Literal["cgroup", "global"] | None = None
    limited_cgroup: str | None = None
    """Where that limit is set: in the run's own cgroup, or in one above it."""
    limit_throttles: bool = False
    """That limit is a `memory.high`, so no kill happens at it."""
    counts_oom_kills: bool = False
    counter_rises: list[CounterRise] = []
    unit_lines: list[DaemonLine] = []
    job_cancelled: float | None = None
    """When one of the job's own processes above core died of a cancelling signal."""
    stop_actions: list[StopAction] = []
    memory_stop: MemoryStop | None = None
    container_ended: bool = False
    pod_stop: PodStop | None = None
    unwatched: Literal["daemon_stopped", "machine_restarted"] | None = None
    """Why nobody saw the run end."""
    shares_output: bool = field(default=False, name="has_company")
    """Its logs may hold lines of another run, which it started or shares a file with."""
    sources_down: dict[str, str] = field(default_factory=dict, name="blind")
    """The sources that were down, or lost events, at some time in the run, and why."""

    def ended_with_container(self, process: ProcessRecord) -> bool:
        """When a pid namespace's first process ends, the kernel kills the rest in that one's name."""
        sent, init = process.first_signal(SIGKILL), self.context.container_init
        by_init = sent is not None and init is not None and sent.sender_pid == init.pid
        return by_init and self.container_ended and not process.kill

    @property
    def core(self) -> ProcessRecord | None:
        """The outermost one, whose status the job sees."""
        return next((process for process in self.processes if process.role == "core"), None)

    @property
    def providers(self) -> list[ProcessRecord]:
        return [process for process in self.processes if process.role == "provider"]

    def lock_window(self, latest: float) -> tuple[float, float]:
        """When it would have taken its lock. That is before it starts any provider, or else by `latest`."""
        first_provider = min((provider.started for provider in self.providers), default=latest)
        return self.processes[0].started - _START_SLACK_SECONDS, first_provider + _START_SLACK_SECONDS

    @property
    def exit_code(self) -> int | None:
        """Core's status, as a shell shows it."""
        core = self.core
        if core is None:
            return None
        return 128 + core.signal if core.signal else core.exit_code

    @property
    def orphans(self) -> list[ProcessRecord]:
        """The processes that were seen alive a while after the core that started them had gone."""
        ends = {process.pid: process.ended for process in self.processes if process.role == "core"}
        return [
            process
            for process in self.processes
            if process.ended is None
            and (ended := ends.get(process.parent_pid or 0) or self.ended) is not None
            and process.last_alive > ended + ORPHAN_SECONDS
        ]

    def may_serve(self, victim: Victim | None, resource_type: str | None) -> bool:
        """Whether that type may be the victim's. Other providers' resources go on or fail by themselves."""
        if victim is None or victim.provider is None or resource_type is None:
            return True
        prefix = resource_type.partition("_")[0]
        return prefix == victim.provider.partition("-")[0] or prefix not in self.most_at_once

    @property
    def went_well(self) -> bool:
        return self.processes[0].status == 0 and not any(one.status or one.kill for one in self.processes)

    @property
    def succeeded(self) -> bool:
        core = self.core
        return core is not None and (
            core.exit_code == 0 or (core.exit_code == 2 and self.context.detailed_exit_code)
        )


class CapturedLog(Struct, kw_only=True, frozen=True):
    name: str
    pieces: list[bytes]
    """Unbroken stretches, with gaps between them. An empty one marks a gap at that end."""
    lost_bytes: int = 0
    may_keep_text: bool = True
    """False when it may hold state or another job's secrets. Then even `log_text` keeps only its outline."""
    is_outline: bool = False

    def whole_lines(self) -> Iterator[str]:
        """Each piece, less any line that a gap has split. That could hold half of a secret."""
        for position, piece in enumerate(self.pieces):
            is_torn = position and not self.is_outline
            start = (piece.find(b"\n") + 1 or len(piece)) if is_torn else 0
            yield piece[start : piece.rfind(b"\n") + 1].decode(errors="replace")


class Sample(Struct, frozen=True):
    time: float
    total: int
    core: int
    cgroup: int | None
    limit: int | None


class ScriptEnd(Struct, frozen=True):
    """How the command that `run` started has ended."""

    status: int
    time: float


class Snapshot(Struct, kw_only=True, frozen=True):
    """A run at one moment. Nothing in it changes afterwards, so another thread may read it."""

    record: RunRecord
    time: float
    final: bool
    secrets: dict[str, str] = {}
    logs: list[CapturedLog] = []
    missing: list[Missing] = []
    samples: list[Sample] = []
    changes: SeenChanges | None = None
    change_times: ChangeTimes | None = None
    """Set in the last snapshot of a run, when `otel` is on."""
    observed: Observed = Observed()
    output_is_mixed: bool = False
    """Another run wrote to the same output at the same time, with no prefix to tell their lines apart."""
    script_end: ScriptEnd | None = None
    is_heard_whole: bool = False
    """Under a script, nothing stood between core and `run` that could leave a line out."""
    may_lack_last_output: bool = False
    """`run` was killed, and with it whatever it had not yet read or passed to its analysis."""
    wrappers_signal: Signal | None = None
    """The cancel that `run` itself got while the run was going."""
    is_stand_in: bool = False
    """The record is a script's, and stands for any core that it ran unseen."""

    @property
    def outlived_its_job(self) -> bool:
        """Whether `run` had to end while core was still running, so that nobody will see core end."""
        return self.script_end is not None and self.record.ended is None

    @property
    def saw_stdout(self) -> bool:
        return self._has_whole(STDOUT)

    @property
    def saw_errors(self) -> bool:
        return self._has_whole(STDERR)

    @property
    def joined_late(self) -> bool:
        """Whether the start of standard output was missed."""
        return any(log.name in (STDOUT, BOTH) and log.pieces[1:] and not log.pieces[0] for log in self.logs)

    def _has_whole(self, stream: str) -> bool:
        logs = (log for log in self.logs if log.name in (stream, BOTH))
        return any(not log.lost_bytes and (len(log.pieces) == 1 or any(log.pieces)) for log in logs)


CANCEL_SIGNALS = (SIGINT, SIGTERM)
