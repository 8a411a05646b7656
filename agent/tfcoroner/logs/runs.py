"""Finds where one run ends and the next begins, in a log that holds several.

A run passes through its stages in one order. So a line of an earlier stage than the run has reached, such as
a plan after an error, belongs to the next run. Standard output and standard error can also overtake each
other, which cuts a run in two here. `joining.py` puts such parts together again.
"""

from collections.abc import Callable
from typing import get_args

from msgspec.structs import fields, replace

from tfcoroner.logs.errors.core_list import find_heading
from tfcoroner.logs.errors.diagnostic import Diagnostic
from tfcoroner.logs.facts import MAX_ITEMS, Command, Ending, RunFacts, ScannedLog, Stage
from tfcoroner.logs.go.traces import TraceReader
from tfcoroner.logs.terraform.commands import reported_command
from tfcoroner.logs.terraform.endings import fatal_signal
from tfcoroner.model.verdict import Evidence

MAX_RUNS = 2000
MAX_KEPT = 200_000
"""The resources and errors of all the finished runs of one log."""

ORDER: dict[Stage, int] = {stage: place for place, stage in enumerate(get_args(Stage))}
# The last stage of work that each command can reach. Any other gets no further than its lock.
_REACH: dict[str, Stage] = {
    **dict.fromkeys(("apply", "destroy", "test"), "change"),
    **dict.fromkeys(("plan", "show", "query"), "totals"),
    **dict.fromkeys(("refresh", "import"), "refresh"),
}
# Core meets these before it changes anything, and then stops.
BEFORE_ANY_WORK = ("state_lock", "plugin_not_installed", "start_failure")
_OWN_FIELDS = [field.name for field in fields(RunFacts)]


class Lanes:
    """The lanes of one log. Lines with no label are in the lane with no name."""

    def __init__(self, log: ScannedLog, *, one_run: bool) -> None:
        self.log, self.one_run = log, one_run
        self._count, self._kept = 1, 0
        self.shared = Lane(self, "", is_unit=False)
        self.by_name = {"": self.shared}
        self.latest = self.shared

    def add(self, name: str, *, is_unit: bool = False) -> None:
        if name not in self.by_name and self.make_room():
            self.by_name[name] = Lane(self, name, is_unit=is_unit)

    def of(self, unit: str, label: str) -> "Lane":
        """Returns the lane of a line. Each of Terragrunt's units has one from its first line on."""
        self.add(unit, is_unit=True)
        return self.by_name.get(unit or label.removesuffix(" out"), self.shared)

    def make_room(self, finished: int = 0) -> bool:
        """Whether another run may begin, after one that holds `finished` items. If not, they share one."""
        if self.one_run:
            return False
        self._count, self._kept = self._count + 1, self._kept + finished
        self.log.has_too_many_runs = self._count > MAX_RUNS or self._kept > MAX_KEPT
        return not self.log.has_too_many_runs

    def close(self) -> None:
        self.log.lanes = [[*lane.finished, lane.facts] for lane in self.by_name.values()]


class Lane:
    """The runs that follow one another under one label. Readers write to `facts`, the current run."""

    def __init__(self, lanes: Lanes, label: str, *, is_unit: bool) -> None:
        self._lanes = lanes
        self.facts = RunFacts(file=lanes.log.file, label=label, is_unit=is_unit, system=lanes.log.system)
        self.finished: list[RunFacts] = []
        self.stage: Stage | None = None
        """That of the latest line."""
        self.readers: dict[object, Callable[[], None]] = {}
        """How to make each reader record what it has open, when the run ends."""
        self.is_held = False
        """No run begins at this line, which cuts into an error or which a wrapper repeats."""
        self._headings: set[str] = set()

    @property
    def is_closed(self) -> bool:
        """Whether core has printed the run's last line of success."""
        return "closing" in self.facts.stages and self.facts.progress.success is not None

    @property
    def is_blank(self) -> bool:
        """Whether no line of the log has yet shown a run."""
        is_only_one = len(self._lanes.by_name) == 1 and not self.finished
        return is_only_one and not (self.facts.stages or self.facts.progress.activity or self.facts.has_crash)

    @property
    def is_in_json(self) -> bool:
        """Whether the current run began with the first record of `-json`."""
        return "-json" in self._headings

    def enter(self, stage: Stage, evidence: Evidence, heading: str | None = None) -> None:
        """Notes a line of that stage, which may begin the next run. A run prints each `heading` once."""
        if heading in self._headings or self._is_past(stage):
            self.next_run()
        if heading:
            self._headings.add(heading)
        self.note(stage, evidence)

    def note(self, stage: Stage, evidence: Evidence) -> None:
        """Notes a line that belongs to the current run, whatever its stage."""
        self.stage, self._lanes.latest = stage, self
        self.facts.stages.setdefault(stage, evidence)

    def enter_command(self, command: Command, evidence: Evidence) -> None:
        """A CI system and a wrapper may each echo the same command."""
        known = self.facts.command
        is_repeat = known and (known.operation, known.folder) == (command.operation, command.folder)
        if (
            list(self.facts.stages) != ["command"] * bool(is_repeat)
            or self.facts.has_crash
            or self.facts.has_tf_log
        ):
            self.next_run()
        self.facts.command = command
        self.note("command", evidence)

    def enter_error(self, error: Diagnostic, *, may_be_quoted: bool) -> None:
        facts = self.facts
        # Some wrappers report core's status first, and only then its errors.
        was_told = facts.errors.count or any(map(fatal_signal, facts.stops.endings))
        has_ended = self.is_closed or "crash" in facts.stages or (self.stage == "exit" and was_told)
        if has_ended or (not may_be_quoted and self._comes_too_late(error)):
            self.next_run()
        self.note("error", error.heading)

    def enter_crash(self, open_trace: TraceReader | None, *, is_banner: bool) -> None:
        """Notes the first line of a Go trace, or core's banner.

        Up to 1.0, core prints its errors about a lost provider, then that one's panic, and then its banner.
        """
        facts = self.facts
        if open_trace and not open_trace.has_stack:
            return
        if open_trace and is_banner and "crash" in facts.stages:
            is_next = open_trace.is_beside_banner
        elif "crash" in facts.stages:
            is_next = open_trace is None or open_trace.is_whole
        elif facts.errors.collateral_count:
            is_next = is_banner and any(problem.rpc for problem in facts.errors.printed)
        else:
            is_next = facts.errors.count > 0
        # Where commands are echoed, the next run would have begun with one.
        if self.is_closed or self.stage == "exit" or (is_next and "command" not in facts.stages):
            self.next_run()

    def enter_death_record(self, *, is_effect: bool = False) -> None:
        """Notes a record of a provider's death. At TF_LOG=ERROR, only a second death shows a second run."""
        facts = self.facts
        is_tf_log_alone = facts.stages.keys() <= {"log"} and not facts.plugins.running
        awaits_effects = not (
            facts.errors.logged_losses or all(end.killed_by_core for end in facts.plugins.exits)
        )
        if is_tf_log_alone and facts.plugins.exits and not (is_effect and awaits_effects):
            self.next_run()

    def enter_ending(self, ending: Ending) -> None:
        facts = self.facts
        is_cores_death = ending.names_core and fatal_signal(ending)
        command = reported_command(ending.evidence.text) if is_cores_death else None
        if command and self._is_another(command):
            self.next_run()
        if is_cores_death and self.stage != "exit":
            # With no echo, a run that is killed before its first line shows only this one.
            has_ended = self.is_closed or (facts.errors.count and not facts.stops.interrupts)
            if has_ended and facts.command is None:
                self.next_run()
            facts.command = facts.command or command
        if facts.progress.activity or facts.errors.count or facts.has_crash or ending.pid:
            self.note("exit", ending.evidence)

    def next_run(self) -> None:
        facts = self.facts
        held = facts.progress.changes.listed_count + len(facts.plan.actions) + facts.errors.count
        if self.is_held or self._lanes.one_run:
            return
        if not self._lanes.make_room(held + len(facts.progress.in_flight) + len(facts.plugins.calls)):
            facts.is_mixed = True
            return
        self.close_readers()
        # The readers keep their hold on `facts`, so its contents move out and it starts afresh.
        self.finished.append(replace(facts))
        fresh = RunFacts(file=facts.file, label=facts.label, is_unit=facts.is_unit, system=facts.system)
        for name in _OWN_FIELDS:
            setattr(facts, name, getattr(fresh, name))
        self.stage = None
        self._headings.clear()

    def close_readers(self) -> None:
        for close in self.readers.values():
            close()
        self.facts.crashes.traces.sort(key=lambda trace: trace.evidence[0].line or 0)

    def _is_another(self, command: Command) -> bool:
        """Whether the current run cannot be this command."""
        if known := self.facts.command:
            return known.operation != command.operation
        return "change" in self.facts.stages and _REACH.get(command.operation) != "change"

    def _comes_too_late(self, error: Diagnostic) -> bool:
        facts = self.facts
        if facts.errors.count > MAX_ITEMS or not (facts.errors.count or "change" in facts.stages):
            return False
        heading = find_heading(error.summary)
        if heading is None or heading.cause not in BEFORE_ANY_WORK or heading.kind == "not_released":
            return "state_lock" in facts.errors.kept_by_cause and heading is not None
        # A provider can also fail to start in the middle of an apply.
        if heading.cause == "start_failure":
            return error.summary == "Failed to load plugin schemas"
        return heading.cause not in facts.errors.kept_by_cause

    def _is_past(self, stage: Stage) -> bool:
        facts, place = self.facts, ORDER[stage]
        if facts.command and ORDER[_REACH.get(facts.command.operation, "lock")] < place <= ORDER["change"]:
            return True
        if stage == "change" and facts.progress.in_flight and not facts.errors.collateral_count:
            # Core ends every change before it prints its errors or its totals, so this line came late.
            return self.stage in ("exit", "crash")
        if self.is_closed:
            # "No changes." comes before "Apply complete!", and before the advice to use -out.
            return (
                "totals" not in facts.stages
                or "change" in facts.stages
                or place < ORDER["totals"]
                or (stage == "change")
            )
        if stage == "closing":
            # After an interrupt, 0.13 prints its errors and then its totals.
            return bool(facts.stages.keys() & {"exit", "crash"}) or (
                "error" in facts.stages and not facts.stops.interrupts
            )
        # `init` takes the lock between two of its headings.
        passed = [one for one in facts.stages if not (stage == "init" and one in ("lock", "unlock"))]
        return any(ORDER[one] > place for one in passed)
