"""The account of one run: all that its logs say of it, and what they do not show."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from tfcoroner.logs.facts import (
    Ending,
    Plan,
    PluginExit,
    Problem,
    RunFacts,
    ScannedLog,
    Stage,
    UnitKill,
    Work,
)
from tfcoroner.logs.terraform.endings import fatal_signal
from tfcoroner.model.programs import tool_named
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.recovery import SeenChanges
from tfcoroner.model.verdict import Cause, Evidence

_ANY_PROGRAMS = ("cloud_api_error", "environment_error")
_ASKED_FOR = ("SIGQUIT", "test timed out")
_WORK: set[Stage] = {"start", "init", "lock", "refresh", "plan", "totals", "change", "closing"}
# By the first of these stages that a run shows, the commands that print it.
_OPERATIONS: dict[Stage, set[str]] = {
    "change": {"apply", "destroy"},
    "plan": {"plan", "apply", "destroy", "show"},
    "refresh": {"plan", "apply", "destroy", "refresh", "import"},
    "init": {"init"},
}
Item = TypeVar("Item")


class Account:
    """Each of its `parts` is what one log says of the run. `logs` are all that were given with them."""

    def __init__(self, parts: Sequence[RunFacts] = (), logs: Sequence[ScannedLog] = ()) -> None:
        # The output comes before TF_LOG, and the order in which files are given decides nothing.
        self.parts = sorted(parts, key=lambda part: (not _shows_work(part), part.has_tf_log, part.file))
        self.logs = logs
        self.all_runs = [self]
        """The accounts of all the runs in those logs, in order."""
        self.stages: dict[Stage, Evidence] = {}
        """The first line of each stage that was seen, in the order of the output."""
        for stage, line in self.all(lambda part: part.stages.items()):
            self.stages.setdefault(stage, line)
        self.command = self.first(lambda part: part.command)
        self.label = self.first(lambda part: part.label) or ""
        self.unit = self.label if any(part.is_unit for part in self.parts) else ""
        self.tool = self.first(lambda part: part.identity.tool)
        self.version = self.first(lambda part: part.identity.version)
        self.backend = self.first(lambda part: part.identity.backend)
        self.workspace = self.first(lambda part: part.identity.workspace)
        self.remarks = set(self.all(lambda part: part.progress.remarks))
        self.activity = self.first(lambda part: part.progress.activity)
        self.shows_work = any(map(_shows_work, self.parts))
        """Whether core's standard output is here."""
        # Several parts may each tell of the same resource, and one may hold the end of what another began.
        self._ended = set(self.all(lambda part: part.progress.stray_ends)) if self.parts[1:] else set()
        by_address = dict(self.all(lambda part: part.progress.in_flight.items()))
        self.work: list[Work] = [work for work in by_address.values() if work.address not in self._ended]
        self.endings = self.all(
            lambda log: [e for e in log.stops.endings if e.names_core or _is_job_log(log)]
        )
        self.prompt = self.first(lambda log: log.stops.prompt)
        self.success = self._success()
        finished = self.first(lambda part: part.progress.success and not part.progress.success_is_partial)
        self.problems = self.all(lambda part: _own_problems(part, finished=bool(finished)))
        self.losses = self.with_cause("vanished")
        # TF_LOG also records errors that core goes on to ignore, so the output has the last word.
        if not self.problems and not self.success:
            self.losses = self.all(lambda log: log.errors.logged_losses)
            self.problems = self.all(lambda log: log.errors.logged)
        may_have_died = self.losses or not (self.success or self.problems)
        self.traces = self.all(lambda log: [t for t in log.crashes.traces if may_have_died or not t.headless])
        if self.first(lambda log: log.stops.reasons.keys() & {"test_time_limit", "time_limit"}):
            # At a time limit, these only print the stacks of a program that hangs.
            self.traces = [one for one in self.traces if not one.message.startswith(_ASKED_FOR)]
        self.interrupts = self.all(lambda log: log.stops.interrupts)
        self.interrupts += self.all(lambda log: log.stops.cancellations if _is_job_log(log) else [])
        self.interrupts += [problem.evidence[0] for problem in self.with_cause("interrupted")]
        self.tool = self.tool or ("opentofu" if self._shows_opentofu() else None)

    @classmethod
    def of_one_run(cls, logs: Sequence[ScannedLog]) -> "Account":
        """Takes logs that are known to be those of a single run, as a watched run's are."""
        return cls([part for log in logs for lane in log.lanes for part in lane], logs)

    def all(self, part: Callable[[RunFacts], Iterable[Item]]) -> list[Item]:
        return [item for log in self.parts for item in part(log)]

    def first(self, part: Callable[[RunFacts], Item | None]) -> Item | None:
        return next((value for log in self.parts if (value := part(log))), None)

    def with_cause(self, cause: Cause) -> list[Problem]:
        return [problem for problem in self.problems if problem.cause == cause]

    @property
    def file(self) -> str:
        return self.parts[0].file if self.parts else ""

    @cached_property
    def first_line(self) -> int:
        """The first line in `file` that is known to be this run's."""
        lines: list[Evidence | None] = []
        for part in (part for part in self.parts if part.file == self.file):
            lines += [*part.stages.values(), part.crashes.banner]
            lines += [trace.evidence[0] for trace in part.crashes.traces]
            lines += [ending.evidence for ending in part.stops.endings]
            lines += [end.evidence for end in part.plugins.exits]
        return min((one.line for one in lines if one and one.line), default=1)

    @property
    def later(self) -> list["Account"]:
        return self.all_runs[self.all_runs.index(self) + 1 :]

    @property
    def folder(self) -> str | None:
        return self.unit or (self.command.folder if self.command else None)

    @cached_property
    def operations(self) -> set[str]:
        """The commands that the run may be. It is empty where any may be."""
        if self.command:
            return {self.command.operation}
        if "closing" in self.stages and not self.success:
            # What failed is a later command, which printed nothing.
            return set()
        return next((names for stage, names in _OPERATIONS.items() if stage in self.stages), set())

    @property
    def operation(self) -> str | None:
        """Such as `plan`. With no echo, a run that changes resources counts as `apply`."""
        names = self.operations - {"destroy"} if self.command is None else self.operations
        return next(iter(names)) if len(names) == 1 else None

    @property
    def plan(self) -> Plan:
        plans = [part.plan for part in self.parts]
        return Plan(
            actions={address: action for plan in plans for address, action in plan.actions.items()},
            totals=next((plan.totals for plan in plans if plan.totals), None),
            is_saved=any(plan.is_saved for plan in plans),
            replacements={address: one for plan in plans for address, one in plan.replacements.items()},
            drift={address: one for plan in plans for address, one in plan.drift.items()},
        )

    @property
    def changes(self) -> SeenChanges:
        lists = [part.progress.changes.seen() for part in self.parts]
        return SeenChanges(
            finished=[change for one in lists for change in one.finished],
            unfinished=[c for one in lists for c in one.unfinished if c.address not in self._ended],
            unlisted=max((one.unlisted for one in lists), default=0),
            gaps=list(dict.fromkeys(gap for one in lists for gap in one.gaps)),
            saw_progress=any(one.saw_progress for one in lists),
            is_mixed=any(part.is_mixed for part in self.parts),
        )

    @property
    def carried_over(self) -> dict[str, Evidence]:
        return dict(self.all(lambda part: part.carried_over.items()))

    @property
    def has_end(self) -> bool:
        """Whether core, or the program that ran it, says how it ended."""
        told = self.first(lambda part: part.errors.count or part.has_crash or part.stops.forced_exit)
        return bool(told or "closing" in self.stages or any(ending.names_core for ending in self.endings))

    @property
    def is_tf_log_alone(self) -> bool:
        return self.has_tf_log and not (self.shows_work or self.stages.keys() & {"command", "error"})

    @property
    def unit_kills(self) -> list[UnitKill]:
        return [notice for log in self.logs for notice in log.system.unit_kills]

    @property
    def wrappers_problems(self) -> list[Problem]:
        """A wrapper may also log an error and go on, so after a success only a fatal kind counts."""
        problems = self.all(lambda log: log.errors.of_wrapper if _is_job_log(log) else [])
        return [
            problem
            for problem in problems
            if not self.success or (problem.certain and problem.kind != "wrapper")
        ]

    @property
    def start_failure(self) -> Problem | None:
        return next(iter(self.with_cause("start_failure")), None)

    @property
    def core_refused_a_plugin(self) -> bool:
        """Core kills a plugin whose handshake is late or wrong, but one that was silent had already ended."""
        return any(problem.kind != "silent" for problem in self.with_cause("start_failure"))

    @property
    def core_was_interrupted(self) -> bool:
        """Whether core printed that it was interrupted."""
        return bool(self.first(lambda log: log.stops.interrupts) or self.with_cause("interrupted"))

    def is_before_the_stop(self, line: Evidence) -> bool:
        """Whether the line comes before the first interrupt or cancel. Only one log can show that."""
        stops = [stop.line or 0 for stop in self.interrupts if stop.file == line.file]
        return bool(stops) and (line.line or 0) < min(stops)

    @property
    def core_was_forced_out(self) -> bool:
        """A second interrupt makes it exit at once."""
        return any(log.stops.forced_exit for log in self.parts)

    @property
    def has_system_log(self) -> bool:
        return any(log.system.present for log in self.logs)

    @property
    def has_tf_log(self) -> bool:
        return any(log.has_tf_log for log in self.parts)

    @property
    def first_loss(self) -> list[Evidence]:
        return [loss.evidence[0] for loss in self.losses[:1]]

    @property
    def succeeded(self) -> bool:
        return bool(self.success) and not (self.problems or self.losses or self.interrupts or self.core_death)

    @property
    def core_death(self) -> Ending | None:
        """A wrapper's word that a signal ended core, or the job while core was at work."""
        for ending in sorted(self.endings, key=lambda ending: (not ending.names_core, ending.signal is None)):
            if fatal_signal(ending) in (None, "SIGINT"):
                continue
            if ending.names_core and (ending.signal or ending.exit_code != 143):
                return ending
            errors = [problem for problem in self.problems if problem.kind != "stray"]
            explained = self.success or errors or self.losses or self.interrupts
            if not explained and fatal_signal(ending) != "SIGTERM":
                return ending
        return None

    @property
    def stops_short(self) -> bool:
        return not (self.success or self.problems or self.losses or self.traces)

    @property
    def shows_terraform(self) -> bool:
        return bool(
            self.activity or self.problems or self.losses or self.interrupts or self.endings or self.traces
        )

    def dead_plugins(self) -> list[PluginExit]:
        """Core also kills a plugin that lingers after its work, and at TF_LOG=ERROR that looks the same."""
        exits = [end for end in self.all(lambda log: log.plugins.exits) if not end.killed_by_core]
        if not (self.losses or self.start_failure or self.traces or self.stops_short):
            return []
        named = {problem.provider.name for problem in self.losses if problem.provider}
        named |= {(problem.resource_type or "").partition("_")[0] for problem in self.losses}
        return sorted(exits, key=lambda end: end.provider is None or end.provider.name not in named)

    def complete(self, provider: ProviderId | None) -> ProviderId | None:
        """Adds the version and address that other lines give for this name."""
        for log in self.parts:
            provider = provider and provider.completed_by(log.identity.providers.get(provider.name or ""))
        return provider

    def _success(self) -> Evidence | None:
        with_success = [log for log in self.parts if log.progress.success]
        strong = [log for log in with_success if not log.progress.success_is_partial]
        if strong:
            # A plan's closing line in one file says nothing of an apply that another leaves unfinished.
            unfinished = self.work and any(
                log.progress.in_flight and not log.progress.success for log in self.parts
            )
            return None if unfinished else strong[0].progress.success
        later_work = any(_shows_work(log) and not log.progress.success for log in self.parts)
        # An apply goes on after its plan.
        later_work |= self.command is not None and self.command.operation in ("apply", "destroy")
        # With -detailed-exitcode, 2 means that the plan has changes.
        failed = any(ending.exit_code != 2 for ending in self.endings)
        failed |= any(log.stops.cancellations for log in self.parts)
        return with_success[0].progress.success if with_success and not (failed or later_work) else None

    def _shows_opentofu(self) -> bool:
        """Only that name proves anything, since `terraform` may be a link to it."""
        providers = self.all(lambda log: log.identity.providers.values())
        providers += [problem.provider for problem in self.problems if problem.provider]
        return (
            any((provider.address or "").startswith("registry.opentofu.org/") for provider in providers)
            or (self.command is not None and tool_named(self.command.words[0]) == "opentofu")
            or any(ending.names_tofu for ending in self.endings)
        )


def _shows_work(part: RunFacts) -> bool:
    return part.progress.changes.saw_progress or not _WORK.isdisjoint(part.stages)


def _is_job_log(log: RunFacts) -> bool:
    """The system's log has every program's errors and exits."""
    return log.progress.activity is not None or not log.system.present


def _own_problems(log: RunFacts, *, finished: bool) -> list[Problem]:
    """Other programs print `Error:` too."""
    if not _is_job_log(log):
        return [one for one in log.errors.printed if one.provider or one.rpc or one.place]
    if not finished:
        return log.errors.printed
    # Any program may meet a refusal or a broken network, before or after a run that went well.
    return [
        replace(problem, certain=False) if problem.bare and problem.cause in _ANY_PROGRAMS else problem
        for problem in log.errors.printed
        if problem.kind != "stray"
    ]
