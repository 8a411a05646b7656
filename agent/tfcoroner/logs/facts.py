"""What one log says of each run, before anything is concluded from it. Every collection here is bounded."""

from typing import Literal, TypeVar

from msgspec import Struct, field

from tfcoroner.logs.go.traces import Trace
from tfcoroner.logs.terraform.changes import ChangeList
from tfcoroner.model.kills import KillRecord
from tfcoroner.model.programs import Tool
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.verdict import Call, Cause, DistinctError, Evidence

Key = TypeVar("Key")
Value = TypeVar("Value")

MAX_ITEMS = 32
MAX_TRACKED = 1000
MAX_KILLS = 1000


Speaker = Literal["core", "provider", "provisioner", "wrapper"]
StopReason = Literal[
    "evicted_for_memory", "evicted_for_disk", "runner_lost", "test_time_limit", "time_limit", "cancel"
]
Action = Literal["create", "update", "delete", "read", "import", "open"]
PlannedAction = Literal["create", "update", "delete", "replace"]
Remark = Literal["targeted", "remote", "test", "log_cut"]
"""The run was narrowed by -target, runs on a server, or is `terraform test`; or its CI system cut the log."""
Stage = Literal[
    "command", "log", "workspace", "start", "init", "lock", "refresh", "plan", "totals", "change", "error",
    "crash", "unlock", "closing", "exit",
]  # fmt: skip
"""The stages of a run, in their order.

`log` is the first line of TF_LOG, `start` that of -json output, and `closing` is core's word of success.
"""


class Command(Struct, kw_only=True):
    """Core's command line, as it was echoed. It may hold secrets, and variables that were not expanded."""

    words: list[str]
    operation: str
    """Such as `apply`."""
    folder: str | None = None


class Lock(Struct, kw_only=True):
    id: str | None = None
    holder: str | None = None
    since: str | None = None


class Problem(Struct, kw_only=True):
    """One error that Terraform printed, and the cause that it would point to on its own."""

    cause: Cause
    kind: str | None = None
    certain: bool = True
    speaker: Speaker | None = None
    """None when nothing in the log shows who raised it."""
    bare: bool = False
    """No box, place or address shows that Terraform printed it."""
    summary: str
    """Its heading."""
    reason: str = ""
    """All its words, without its place and the source that it quotes."""
    detail: str | None = None
    """The underlying error, or the code of a server's answer."""
    address: str | None = None
    action: Action | None = None
    """What was being done to the resource."""
    resource_type: str | None = None
    place: str | None = None
    rpc: str | None = None
    provider: ProviderId | None = None
    provider_block: str | None = None
    """The provider configuration that the state needs, and that is gone."""
    lock: Lock | None = None
    evidence: list[Evidence] = []


class PluginExit(Struct, kw_only=True):
    """A `plugin process exited` line with an error. The pid is the one inside the job's namespace."""

    pid: int | None
    path: str
    provider: ProviderId | None
    signal: str | None = None
    exit_code: int | None = None
    killed_by_core: bool = False
    """Core said that it lingered after shutdown. That line needs TF_LOG=WARN or more."""
    evidence: Evidence


class Ending(Struct, kw_only=True):
    """How a shell, a wrapper or a CI system says that something ended."""

    names_core: bool
    names_tofu: bool = False
    wrapper: str | None = None
    """The program around core that the line names, such as Terragrunt."""
    pid: int | None = None
    signal: str | None = None
    exit_code: int | None = None
    evidence: Evidence


class UnitKill(Struct, kw_only=True):
    """systemd or a container runtime reports an OOM kill in a unit, without naming the process."""

    unit: str | None
    ran_terraform: bool
    container: str | None = None
    """Its name, where the pod has several."""
    evidence: Evidence


class Work(Struct, kw_only=True):
    address: str
    action: Action
    evidence: Evidence
    is_provisioning: bool = False
    """The provider has created it, and its provisioners have begun."""


class ExplainedChange(Struct, kw_only=True):
    """A planned replacement with its reasons, or drift with what happened."""

    address: str
    reasons: list[str] = []


class Identity(Struct, kw_only=True):
    """Which programs ran."""

    tool: Tool | None = None
    version: str | None = None
    providers: dict[str, ProviderId] = {}
    """By name, such as `aws`."""
    backend: str | None = None
    workspace: str | None = None

    def note_provider(self, provider: ProviderId) -> None:
        if provider.name and (provider.name in self.providers or len(self.providers) < MAX_TRACKED):
            self.providers[provider.name] = provider.completed_by(self.providers.get(provider.name))


class Crashes(Struct, kw_only=True):
    traces: list[Trace] = []
    """Go traces of Terraform's processes. Those of other programs are left out."""
    of_wrapper: list[Trace] = []
    """Go traces of Terragrunt, or of another program that runs core."""
    banner: Evidence | None = None
    banner_is_cores: bool = False
    """Up to 1.0 an outer process prints a banner much like it, for a plugin's panic too."""
    panicked_call: Call | None = None
    """The request that a provider logged as served while its panic unwound."""


class Errors(Struct, kw_only=True):
    printed: list[Problem] = []
    """Lost plugins have the cause `vanished`, and failed starts `start_failure`."""
    count: int = 0
    distinct: dict[str, DistinctError] = {}
    kept_by_cause: dict[Cause, int] = {}
    collateral_count: int = 0
    """How many errors only say that a plugin was lost."""
    answered: dict[str, str | None] = {}
    """The kind of each resource's error, by address. Its call came back, so it is not in flight."""
    of_wrapper: list[Problem] = []
    """What Terragrunt, or another program that runs core, says went wrong in its own work."""
    fragments: list[Problem] = []
    """Lines that read like errors, in a log that shows nothing of core's."""
    logged: list[Problem] = []
    logged_losses: list[Problem] = []
    """Lost plugins as TF_LOG tells of them."""


class StartError(Struct, kw_only=True):
    """Why a plugin gave up before its handshake, in its own words."""

    reason: str
    evidence: Evidence


class Plugins(Struct, kw_only=True):
    """What TF_LOG says of the providers' processes."""

    exits: list[PluginExit] = []
    started: int = 0
    running: dict[int, ProviderId] = {}
    calls: dict[str, Call] = {}
    """Requests that a provider logged and never answered, by request id."""
    start_error: StartError | None = None
    last_words: dict[str | None, list[Evidence]] = {}
    """What each provider last logged, by its name, newest first. None stands for core."""


class Prompt(Struct, kw_only=True):
    """A question that core asked, with nothing after it."""

    variable: str | None
    """None when it asks for approval, or for anything else."""
    evidence: Evidence


class Stops(Struct, kw_only=True):
    """Who says that the run was stopped, or that it ended."""

    interrupts: list[Evidence] = []
    """Terraform's own word that it was interrupted."""
    forced_exit: bool = False
    """A second interrupt made core exit at once."""
    cancellations: list[Evidence] = []
    """A CI system's word that it stopped the job."""
    reasons: dict[StopReason, Evidence] = {}
    """Why, as the first cancellation of each kind has it."""
    endings: list[Ending] = []
    prompt: Prompt | None = None


class Progress(Struct, kw_only=True):
    """How far the run got."""

    in_flight: dict[str, Work] = {}
    """Resources that were begun and neither finished nor refused, by address."""
    changes: ChangeList = field(default_factory=ChangeList)
    stray_ends: set[str] = set()
    """The addresses and the plugins' pids whose end was seen here, and not their beginning."""
    remarks: set[Remark] = set()
    lock_acquired: bool = False
    """Terraform says so only when locking is slow, so False proves nothing."""
    lock_released: bool = False
    activity: Evidence | None = None
    """The last sign of Terraform at work."""
    success: Evidence | None = None
    """A command's closing line, if no work began after it."""
    success_is_partial: bool = False
    """It is `init`'s, or a plan's totals, after which the job usually has more to do."""


class Plan(Struct, kw_only=True):
    actions: dict[str, PlannedAction] = {}
    """What each of its headings says, by address."""
    totals: dict[str, int] | None = None
    """The numbers of its `Plan:` line, by `add`, `change`, `destroy` and so on."""
    is_saved: bool = False
    replacements: dict[str, ExplainedChange] = {}
    drift: dict[str, ExplainedChange] = {}


class SystemLog(Struct, kw_only=True):
    present: bool = False
    kills: list[KillRecord] = []
    unit_kills: list[UnitKill] = []


class RunFacts(Struct, kw_only=True):
    """What one log says of one run."""

    file: str
    label: str = ""
    """What stands before its lines, where runs write to the log side by side."""
    is_unit: bool = False
    """The label is the name of a Terragrunt unit."""
    command: Command | None = None
    stages: dict[Stage, Evidence] = {}
    """The first line of each stage, in the order in which they came."""
    identity: Identity = field(default_factory=Identity)
    crashes: Crashes = field(default_factory=Crashes)
    errors: Errors = field(default_factory=Errors)
    plugins: Plugins = field(default_factory=Plugins)
    stops: Stops = field(default_factory=Stops)
    progress: Progress = field(default_factory=Progress)
    plan: Plan = field(default_factory=Plan)
    system: SystemLog = field(default_factory=SystemLog)
    """That of the whole file, since the kernel's lines belong to no run until they are matched."""
    has_tf_log: bool = False
    is_mixed: bool = False
    """It holds the lines of several runs, which could not be told apart."""
    carried_over: dict[str, Evidence] = {}
    """The `setup`, `workspace` or `plan` that it has from an earlier run, with that run's first line."""

    @property
    def has_crash(self) -> bool:
        return bool(self.crashes.traces or self.crashes.banner or self.crashes.of_wrapper)


class ScannedLog(Struct, kw_only=True):
    file: str
    lanes: list[list[RunFacts]] = []
    """The runs in order: first those with no label, and then those of each unit or other label."""
    system: SystemLog = field(default_factory=SystemLog)
    long_lines: int = 0
    has_too_many_runs: bool = False


def keep(items: list[Value], item: Value) -> None:
    """Keeps the first ones."""
    if len(items) < MAX_ITEMS:
        items.append(item)


def track(items: dict[Key, Value], key: Key, value: Value) -> None:
    """Keeps the latest ones."""
    items[key] = value
    if len(items) > MAX_TRACKED:
        del items[next(iter(items))]
