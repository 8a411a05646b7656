"""Rehearses one recovery, from the job's command to the outcome of each change."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.errors import UserError
from tfcoroner.model.recovery import FullRecovery, ResourceChange, Workplace
from tfcoroner.model.rehearsal import (
    CheckedChange,
    CheckResult,
    ImportBlock,
    ImportTarget,
    PlanCounts,
    Rehearsal,
)
from tfcoroner.phrases import program
from tfcoroner.recovery.rehearsal import advice
from tfcoroner.recovery.rehearsal.arguments import JobCommand
from tfcoroner.recovery.rehearsal.core import CoreLaunch, CoreRunner
from tfcoroner.recovery.rehearsal.imported import PlanReading
from tfcoroner.recovery.rehearsal.outcomes import Outcomes
from tfcoroner.recovery.rehearsal.plan import RehearsedPlan
from tfcoroner.recovery.rehearsal.rounds import Rounds
from tfcoroner.recovery.rehearsal.same_place import compare_places, compare_runs
from tfcoroner.recovery.rehearsal.sandbox import memory_file, sandbox
from tfcoroner.recovery.rehearsal.search import ImportProblem, Search
from tfcoroner.recovery.rehearsal.state import State
from tfcoroner.recovery.rehearsal.terragrunt import terragrunt_launch
from tfcoroner.recovery.steps import REMOTE_RUN

_CONFIGURATION = (".tf", ".tf.json", ".tofu", ".tofu.json")


class CheckRequest(Struct, kw_only=True):
    job: JobCommand
    file: str | None = None
    """Where the imports will be written."""
    chosen: dict[str, ImportTarget] = {}
    """The blocks that an earlier file of imports has."""
    earlier_file: str | None = None
    """That file's name, if it is in the root module."""


def rehearse(recovery: FullRecovery, request: CheckRequest, progress: Callable[[str], None]) -> Rehearsal:
    if not recovery.run_ended:
        raise UserError("That run has not ended. Wait for it, since what it leaves is known only then.")
    if any(step.text == REMOTE_RUN for step in recovery.steps):
        raise UserError(f"There is nothing to rehearse. {REMOTE_RUN}")
    dead = recovery.place
    job = replace(request.job, program=request.job.program or _usual_program(Path(request.job.folder), dead))
    with _core(job, dead, [request.earlier_file] if request.earlier_file else []) as core:
        progress(f"Rehearsing with {core.name}. This only reads.")
        compare_places(dead, core)
        state = State(core.pull_state())
        searches = list(_searches(recovery.changes, state, request.chosen))
        has_import_blocks = core.is_at_least(1, 5)
        for search in () if has_import_blocks else searches:
            search.close(search.problem or ImportProblem.OLD_CORE)
        deleted = {
            one.address for one in recovery.changes if (one.action, one.status) == ("delete", "finished")
        }
        rounds = Rounds(core, state, searches, deleted, progress)
        plan = rounds.run()
        outcomes = Outcomes(PlanReading(plan), rounds, recovery)
        listed = set(map(id, recovery.changes))
        changes = outcomes.of(
            [*recovery.changes, *(one.change for one in searches if id(one.change) not in listed)]
        )
        findings = advice.RehearsalFindings(
            recovery=recovery,
            plan=plan,
            searches=rounds.searches,
            changes=changes,
            outcomes=outcomes,
            has_import_blocks=has_import_blocks,
        )
        doubts, notes = compare_runs(recovery, core, state)
        warnings = [*doubts, *advice.warnings(findings)]
    return Rehearsal(
        changes=changes,
        check=CheckResult(
            workspace=core.workspace,
            plan=_counts(plan),
            destroys=list(dict.fromkeys(change.address for change in plan.changes if change.deletes)),
            lost_secrets=outcomes.lost_secrets,
            safe_to_apply=not warnings,
            warnings=warnings,
            notes=[*notes, *_limits(core, changes)],
        ),
        steps=[
            *(recovery.steps[:1] if recovery.may_be_alive else ()),
            *advice.steps(findings, job, os.environ, request.file, is_safe=not warnings),
        ],
        blocks=list(_blocks(rounds.searches, changes)),
        has_import_blocks=has_import_blocks,
    )


def _usual_program(folder: Path, dead: Workplace) -> str:
    if (folder / "terragrunt.hcl").exists():
        return "terragrunt"
    names = [program(dead.tool)] if dead.tool else ["terraform", "tofu"]
    if found := next(filter(shutil.which, names), None):
        return found
    raise UserError(
        f"Cannot find {' or '.join(names)}. Name the job's program after --, as in: -- /opt/bin/tofu"
    )


@contextmanager
def _core(job: JobCommand, dead: Workplace, leave_out: Collection[str]) -> Iterator[CoreRunner]:
    folder = Path(job.folder).resolve()
    names = ("terragrunt.hcl",) if job.is_terragrunt else _CONFIGURATION
    if not any(path.name.endswith(names) for path in folder.glob("*")):
        raise UserError(f"{folder} has no {names[0]} file. Run this in the job's root module, after `init`.")
    if (path := shutil.which(job.program or "")) is None:
        raise UserError(f"Cannot find the program {job.program}.")
    launch = CoreLaunch(
        program=str(Path(path).absolute()), folder=folder, environ=dict(os.environ), flags=job.flags
    )
    with ExitStack() as stack:
        box = stack.enter_context(sandbox())
        if job.is_terragrunt:
            launch = stack.enter_context(terragrunt_launch(box, launch, dead.tool and program(dead.tool)))
        plan, state = stack.enter_context(memory_file()), stack.enter_context(memory_file())
        yield CoreRunner(box, launch, leave_out, plan, state)


def _searches(
    changes: Sequence[ResourceChange], state: State, chosen: Mapping[str, ImportTarget]
) -> Iterator[Search]:
    """Gives one for the last create at each address, and one for each block that a person added."""
    creates = {
        one.address: one for one in changes if one.action == "create" and str(one.doubt) != "duplicate"
    }
    for address in chosen:
        creates.setdefault(address, ResourceChange(address=address, action="create", status="finished"))
    for address, change in creates.items():
        yield Search(change, state.objects.get(address), chosen.get(address))


def _counts(plan: RehearsedPlan) -> PlanCounts:
    return PlanCounts(
        imports=sum(change.imports for change in plan.changes),
        add=sum(change.creates for change in plan.changes),
        change=sum(change.updates for change in plan.changes),
        destroy=sum(change.deletes for change in plan.changes),
    )


def _limits(core: CoreRunner, changes: Sequence[CheckedChange]) -> Iterator[str]:
    """Says what this core could not try, where that may have left work to a person."""
    if not any(change.outcome == "by_hand" for change in changes):
        return
    if not core.is_at_least(1, 5):
        yield f"{core.name} has no import blocks. The list was compared with the state, but none was tried."
    elif core.tool != "terraform" or not core.is_at_least(1, 14):
        lacks = "`query`" if core.tool == "terraform" and core.is_at_least(1, 12) else "identities or `query`"
        yield f"{core.name} was used without {lacks}. Terraform 1.14 and later can find more objects."


def _blocks(searches: Mapping[str, Search], changes: Sequence[CheckedChange]) -> Iterator[ImportBlock]:
    creates = {change.address: change for change in changes if change.action == "create"}
    for address, search in searches.items():
        change = creates[address]
        if search.attempt:
            yield ImportBlock(address=address, target=search.attempt.target, is_found=search.is_found)
        elif change.outcome == "by_hand" or (search.given and change.outcome != "saved"):
            yield ImportBlock(address=address, target=search.shown, is_active=False, comment=change.reason)
