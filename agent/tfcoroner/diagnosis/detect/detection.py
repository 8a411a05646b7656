"""What detection hands to explanation. It is the same for a live run and for saved logs."""

from typing import Literal

from msgspec import Struct, field

from tfcoroner.diagnosis.detect.fates import Fate
from tfcoroner.diagnosis.detect.live.last_look import LastLook
from tfcoroner.logs.account import Account
from tfcoroner.logs.facts import ExplainedChange
from tfcoroner.model.aftermath import Aftermath
from tfcoroner.model.capacity import PastRunsSummary
from tfcoroner.model.events import Signal
from tfcoroner.model.incident import Hog
from tfcoroner.model.programs import Tool
from tfcoroner.model.run_record import ProcessLimit, ProcessRecord, RunContext
from tfcoroner.model.sources import EBPF
from tfcoroner.model.verdict import Call, Certainty, DistinctError, Evidence, Missing, OomKill, Victim

GapKind = Literal[
    "kernel_log_not_given",
    "kernel_log_not_read",
    "journal_not_read",
    "tf_log_not_given",
    "output_not_given",
    "candidate_only",
    "joined_by_name",
    "trace_cut_short",
    "trace_not_given",
    "trace_not_captured",
    "sender_not_seen",
    "calls_not_seen",
    "status_not_seen",
    "version_not_seen",
    "shared_output",
    "too_many_processes",
    "long_lines",
    "too_many_runs",
    "too_many_errors",
]


class Gap(Struct):
    """Something that could not be seen. `missing.py` has the words for each kind."""

    kind: GapKind
    details: tuple[object, ...] = ()


class MemoryUse(Struct, kw_only=True):
    """Who held the memory. Only a live run shows this."""

    hog: Hog | None = None
    hog_among: Literal["cgroup", "machine", "run"] = "run"
    provider_processes: dict[str, int] = {}
    """By provider, the most processes that ran at once."""
    process_limit: ProcessLimit | None = None


class Detection(Struct, kw_only=True):
    fate: Fate
    certainty: Certainty | None = None
    """How sure the fate is."""
    victim: Victim | None = None
    proof: list[Evidence] = []
    symptoms: list[Evidence] = []
    """Lines that only show the effects."""
    gaps: list[Gap] = []
    not_captured: list[Missing] = []
    """What the reader of the logs says that it could not get."""

    account: Account = field(default_factory=Account)
    tool: Tool | None = None
    version: str | None = None
    unit: str | None = None
    """Its name, where the logs hold several of Terragrunt's units."""
    in_flight: list[Call] = []
    oom_kills: list[OomKill] = []
    collateral_errors: int = 0
    errors: list[DistinctError] = []
    last_words: dict[str | None, list[Evidence]] = {}
    """What the victim or a busy provider last logged, newest first, by provider. None stands for core."""
    aftermath: Aftermath = field(default_factory=Aftermath)
    """What the run left behind. Recovery works it out, and `findings.py` puts it here."""
    was_rerun: bool = False
    """Whether an old release's outer process ran a killed core again."""
    exit_status_misleads: bool = False
    replacements: list[ExplainedChange] = []
    drift: list[ExplainedChange] = []

    context: RunContext | None = None
    """How and where it was started, if it was watched."""
    process: ProcessRecord | None = None
    """The victim, if it was watched."""
    signal: Signal | None = None
    """The signal that another process was seen to send."""
    signal_source: str = EBPF
    script_status: int | None = None
    """The exit status of the script around core, where only that shows the death."""
    job_succeeded: bool = False
    """Whether the command that `run` started went on past the run, and ended well."""
    memory: MemoryUse | None = None
    last_look: LastLook | None = None
    past_runs: PastRunsSummary | None = None
    """What the history of runs knows. Saved logs have none."""

    def lacks(self, *kinds: GapKind) -> bool:
        return any(gap.kind in kinds for gap in self.gaps)
