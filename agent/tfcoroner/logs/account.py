"""The facts of several logs of one run, seen together."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from tfcoroner.logs.facts import Ending, PluginExit, Problem, RunFacts, Work
from tfcoroner.logs.terraform.endings import fatal_signal
from tfcoroner.model.programs import Tool
from tfcoroner.model.providers import ProviderId
from tfcoroner.model.verdict import Cause, Evidence

_ANY_PROGRAMS = ("cloud_api_error", "environment_error")
Item = TypeVar("Item")


class Account:
    def __init__(self, logs: Sequence[RunFacts]) -> None:
        # Sorted, so that the order in which files are given decides nothing.
        self.parts = sorted(logs, key=lambda log: (log.has_tf_log, log.file))
        self.tool = self.first(lambda log: log.identity.tool)
        self.version = self.first(lambda log: log.identity.version)
        self.activity = self.first(lambda log: log.progress.activity)
        # Several logs of one run may each tell of the same resource.
        by_address = dict(self.all(lambda log: log.progress.in_flight.items()))
        self.work: list[Work] = list(by_address.values())
        self.endings = self.all(
            lambda log: [e for e in log.stops.endings if e.names_core or _is_job_log(log)]
        )
        self.prompt = self.first(lambda log: log.stops.prompt)
        self.success = self._success()
        self.problems = self.all(_own_problems)
        self.losses = self.with_cause("vanished")
        # TF_LOG also records errors that core goes on to ignore, so the output has the last word.
        if not self.problems and not self.success:
            self.losses = self.all(lambda log: log.errors.logged_losses)
            self.problems = self.all(lambda log: log.errors.logged)
        may_have_died = self.losses or not (self.success or self.problems)
        self.traces = self.all(lambda log: [t for t in log.crashes.traces if may_have_died or not t.headless])
        self.interrupts = self.all(lambda log: log.stops.interrupts)
        self.interrupts += self.all(lambda log: log.stops.cancellations if _is_job_log(log) else [])
        self.interrupts += [problem.evidence[0] for problem in self.with_cause("interrupted")]
        self.tool = self.tool or self._tool_by_registry()

    def all(self, part: Callable[[RunFacts], Iterable[Item]]) -> list[Item]:
        return [item for log in self.parts for item in part(log)]

    def first(self, part: Callable[[RunFacts], Item | None]) -> Item | None:
        return next((value for log in self.parts if (value := part(log))), None)

    def with_cause(self, cause: Cause) -> list[Problem]:
        return [problem for problem in self.problems if problem.cause == cause]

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
        """By its own word."""
        return bool(self.first(lambda log: log.stops.interrupts) or self.with_cause("interrupted"))

    @property
    def core_was_forced_out(self) -> bool:
        """A second interrupt makes it exit at once."""
        return any(log.stops.forced_exit for log in self.parts)

    @property
    def has_system_log(self) -> bool:
        return any(log.system.present for log in self.parts)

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
            unfinished = any(log.progress.in_flight and not log.progress.success for log in self.parts)
            return None if unfinished else strong[0].progress.success
        later_work = any(
            log.progress.activity and not log.progress.success and not log.has_tf_log for log in self.parts
        )
        # With -detailed-exitcode, 2 means that the plan has changes.
        failed = any(ending.exit_code != 2 for ending in self.endings)
        failed |= any(log.stops.cancellations for log in self.parts)
        return with_success[0].progress.success if with_success and not (failed or later_work) else None

    def _tool_by_registry(self) -> Tool | None:
        addresses = [
            provider.address or "" for provider in self.all(lambda log: log.identity.providers.values())
        ]
        addresses += [problem.provider.address or "" for problem in self.problems if problem.provider]
        return (
            "opentofu" if any(address.startswith("registry.opentofu.org/") for address in addresses) else None
        )


def _is_job_log(log: RunFacts) -> bool:
    """The system's log has every program's errors and exits."""
    return log.progress.activity is not None or not log.system.present


def _own_problems(log: RunFacts) -> list[Problem]:
    """Other programs print `Error:` too."""
    if not _is_job_log(log):
        return [one for one in log.errors.printed if one.provider or one.rpc or one.place]
    finished = log.progress.success is not None and not log.progress.success_is_partial
    if not finished:
        return log.errors.printed
    # Any program may meet a refusal or a broken network, before or after a run that went well.
    return [
        replace(problem, certain=False) if problem.bare and problem.cause in _ANY_PROGRAMS else problem
        for problem in log.errors.printed
        if problem.kind != "stray"
    ]
