"""Makes one account of each run from scanned logs, which may each hold a part of several runs."""

from collections.abc import Sequence

from msgspec.structs import replace

from tfcoroner.logs.account import Account
from tfcoroner.logs.facts import Identity, Problem, RunFacts, ScannedLog, Stage
from tfcoroner.logs.pairing import pair
from tfcoroner.logs.runs import BEFORE_ANY_WORK, ORDER

_OPENINGS: set[Stage] = {"command", "log", "workspace", "start"}


def accounts_of(logs: Sequence[ScannedLog]) -> list[Account]:
    """Returns at least one account. They are in the order of the files' names, and then of their lines."""
    logs = sorted(logs, key=lambda log: log.file)
    sequences: list[list[Account]] = []
    around: list[RunFacts] = []
    for log in logs:
        for lane in log.lanes:
            runs = [Account(parts) for parts in _rejoin(lane)]
            if lane is log.lanes[0] and not (runs[-1].shows_work or runs[-1].has_tf_log):
                around += runs[-1].parts
                if _is_only_the_jobs(runs[-1]):
                    runs.pop()
            # A report may have the whole TF_LOG pasted below the output.
            sequences.append([run for run in runs if not run.is_tf_log_alone])
            sequences.append([run for run in runs if run.is_tf_log_alone])
    runs, last_runs = pair([sequence for sequence in sequences if sequence])
    accounts = [
        Account([*run.parts, *(_shared_with(run, around, len(runs)) if run in last_runs else [])], logs)
        for run in runs
    ] or [Account(around, logs)]
    for account in accounts:
        account.all_runs = accounts
    return accounts


def _shared_with(run: Account, around: list[RunFacts], count: int) -> list[RunFacts]:
    """A cancel or the job's status has no label. It counts for each run that had not ended."""
    shared = []
    for part in around:
        if not any(part is own for own in run.parts):
            is_reached = not run.has_end or (count == 1 and _is_only_the_jobs(Account([part])))
            shared.append(RunFacts(file=part.file, identity=part.identity, system=part.system))
            shared[-1].stops = part.stops if is_reached else shared[-1].stops
    return shared


def _is_only_the_jobs(run: Account) -> bool:
    """Whether it holds nothing but what a CI system or a shell says of the whole job."""
    has_errors = any(
        part.errors.count or part.errors.of_wrapper or part.errors.fragments for part in run.parts
    )
    of_core = run.activity or run.prompt or run.core_was_interrupted or any(e.names_core for e in run.endings)
    return not (has_errors or of_core or any(part.has_crash or part.has_tf_log for part in run.parts))


def _rejoin(lane: list[RunFacts]) -> list[list[RunFacts]]:
    """Groups the parts of one lane by run, and gives each run what earlier ones set up for it."""
    runs: list[list[RunFacts]] = []
    begun_in: dict[str, int] = {}
    for part in lane:
        if begun := [begun_in[name] for name in part.progress.stray_ends if name in begun_in]:
            # Work that an earlier part began ends here. With a start of its own, this run overlaps that one.
            first = min(*begun, len(runs) - 1)
            part.is_mixed |= "plan" in part.stages or not _OPENINGS.isdisjoint(part.stages)
            for later in runs[first + 1 :]:
                runs[first] += later
            del runs[first + 1 :]
        elif not (runs and _continues(runs[-1][-1], part)):
            runs.append([])
        runs[-1].append(part)
        if "exit" in part.stages or part.errors.count:
            begun_in.clear()
        begun_in |= dict.fromkeys([*part.progress.in_flight, *map(str, part.plugins.running)], len(runs) - 1)
    _carry_over(runs)
    return runs


def _continues(earlier: RunFacts, part: RunFacts) -> bool:
    """Whether a part that looked like the next run is the rest of the one before."""
    run, errors = Account([part]), earlier.errors.printed
    has_opening = not _OPENINGS.isdisjoint(part.stages)
    if _is_only_the_jobs(run) and (run.endings or run.interrupts or not has_opening):
        return True
    is_in_order = _follows_in_order(earlier, part)
    # Any program may print `Error:`, and go on.
    are_others = all(one.kind == "stray" or (_may_be_any_programs(one) and run.succeeded) for one in errors)
    if errors and are_others and is_in_order and not (earlier.has_crash or "exit" in earlier.stages):
        return True
    if has_opening:
        return False
    if Account([earlier]).is_tf_log_alone:
        # What TF_LOG=ERROR says after one death may be more of the same.
        return not (run.is_tf_log_alone and (part.plugins.exits or part.has_crash))
    if not run.shows_work:
        return _only_adds_to(earlier, part)
    # Standard error can overtake standard output.
    if run.has_end or not is_in_order or any(error.cause in BEFORE_ANY_WORK for error in errors):
        return False
    if "plan" in part.stages and "refresh" in earlier.stages:
        # An error between a refresh and a plan is far likelier to have ended a first try.
        return False
    if not part.progress.in_flight or any(error.address in part.progress.in_flight for error in errors):
        return bool(errors)
    return earlier.errors.collateral_count > 0 and not Account([earlier]).shows_work


def _only_adds_to(earlier: RunFacts, part: RunFacts) -> bool:
    """Whether the part's errors and traces repeat the earlier ones, or may follow them."""
    known = {one.summary for one in earlier.errors.printed}
    known |= {trace.message for trace in earlier.crashes.traces}
    if part.stops.interrupts or any(ending.pid for ending in part.stops.endings):
        return False
    if not all(one.message in known or (earlier.has_crash and not one.frames) for one in part.crashes.traces):
        return False
    has_died = earlier.has_crash or any(ending.signal for ending in earlier.stops.endings)
    follows = ("state_not_saved", "vanished", "interrupted") if has_died else ("state_not_saved",)
    return bool(part.errors.count or part.has_crash) and all(
        one.summary in known
        or one.cause in follows
        or one.kind == "not_released"
        or _may_be_any_programs(one)
        for one in part.errors.printed
    )


def _may_be_any_programs(problem: Problem) -> bool:
    return problem.bare and problem.speaker != "core"


def _follows_in_order(earlier: RunFacts, part: RunFacts) -> bool:
    """Whether the stages of both, without the errors, are those of a single run."""
    before, after = (
        [ORDER[stage] for stage in one.stages if stage not in ("error", "unlock")] for one in (earlier, part)
    )
    reached = max(before, default=-1)
    return reached <= min(after, default=reached) and not (earlier.command and part.command)


def _carry_over(runs: list[list[RunFacts]]) -> None:
    """`init` and `workspace select` set a folder up for later runs, and `plan -out` leaves a plan for one."""
    setups: dict[str | None, RunFacts] = {}
    workspaces: dict[str | None, RunFacts] = {}
    plans: dict[str | None, list[RunFacts]] = {}
    version, previous = None, None
    for parts in runs:
        run, facts = Account(parts), parts[-1]
        folder, identity = run.folder, facts.identity
        if "init" in run.stages:
            # With no echo, nothing shows which of several folders a later run is in.
            is_in_doubt = (
                folder in setups and setups[folder] is previous and setups[folder].identity != identity
            )
            setups[folder] = replace(facts, identity=Identity(tool=identity.tool)) if is_in_doubt else facts
            if folder is None and not identity.workspace:
                workspaces.pop(None, None)
        elif setup := setups.get(folder):
            _take_setup(facts, setup)
        if run.operation == "version" or (identity.version and "init" in run.stages):
            version = facts
        elif version and not identity.version and identity.tool in (None, version.identity.tool):
            identity.tool, identity.version = version.identity.tool, version.identity.version
            _note(facts, "version", version)
        if identity.workspace:
            workspaces[folder] = facts
        elif selected := workspaces.get(folder):
            identity.workspace = selected.identity.workspace
            _note(facts, "workspace", selected)
        if facts.plan.is_saved:
            plans.setdefault(folder, []).append(facts)
        elif run.operation == "apply" and not run.stages.keys() & {"plan", "refresh", "totals"}:
            saved = plans.pop(folder, [])
            if len(saved) == 1:
                facts.plan = replace(saved[0].plan, is_saved=False)
                _note(facts, "plan", saved[0])
        previous = setups.get(folder) if "init" in run.stages else None


def _take_setup(facts: RunFacts, setup: RunFacts) -> None:
    own, given = facts.identity, setup.identity
    if own.tool in (None, given.tool) or given.tool is None:
        own.tool, own.backend = own.tool or given.tool, given.backend
        own.providers = given.providers | own.providers if own.providers else given.providers
        _note(facts, "setup", setup)


def _note(facts: RunFacts, what: str, source: RunFacts) -> None:
    if line := next(iter(source.stages.values()), None):
        facts.carried_over[what] = line
