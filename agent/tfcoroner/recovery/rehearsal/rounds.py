"""Plans again and again, until each lost object has an import that works or has none left to try.

A plan tries all the blocks at once. One that fails hides its children, and a child's arguments are known only
once its parent is imported, so parents settle first. The last plan has exactly the blocks that are advised.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import count

from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.model.rehearsal import ImportTarget
from tfcoroner.recovery.rehearsal.blame import PlanError, blame, imports_text, plan_errors
from tfcoroner.recovery.rehearsal.candidates import Candidate, candidates
from tfcoroner.recovery.rehearsal.core import CoreRunner, PlanRun
from tfcoroner.recovery.rehearsal.dependencies import Dependencies
from tfcoroner.recovery.rehearsal.discovery import Discovery, Wanted
from tfcoroner.recovery.rehearsal.imported import PlanReading, import_problem, lost_attributes
from tfcoroner.recovery.rehearsal.plan import PlannedChange, RehearsedPlan, ResourceBlock, block_address
from tfcoroner.recovery.rehearsal.schema import Schemas
from tfcoroner.recovery.rehearsal.search import ImportProblem, Search
from tfcoroner.recovery.rehearsal.state import State

MAX_TRIES = 5
"""For one object, apart from a match that `discovery.py` finds."""
_MAY_BE_WRONG_ID = (ImportProblem.OTHER_OBJECT, ImportProblem.TAKEN)


class Rounds:
    def __init__(
        self,
        core: CoreRunner,
        state: State,
        searches: Sequence[Search],
        deleted: Collection[str],
        progress: Callable[[str], None],
    ) -> None:
        """`deleted` has the addresses whose old objects the dead run had finished deleting."""
        self._core, self._state, self._deleted, self._progress = core, state, deleted, progress
        self.searches = {search.address: search for search in searches}
        self._blocks: dict[str, ResourceBlock] = {}
        self._numbers = count(1)
        self._discovery = Discovery(core, progress)
        self._too_early: dict[str, tuple[Candidate, int]] = {}
        """Imports that broke a plan, each with the number of imports that worked at the time."""

    @cached_property
    def schemas(self) -> Schemas:
        self._progress("Reading the providers' schemas.")
        return self._core.schemas()

    @cached_property
    def dependencies(self) -> Dependencies:
        self._progress("Reading what depends on what.")
        return Dependencies(self._core.graph())

    def run(self) -> RehearsedPlan:
        self._choose_attempts()
        while True:
            trying = self._trying()
            before = self._targets(trying)
            run = self._plan(trying)
            self._learn(run, trying)
            self._choose_attempts()
            if self._targets(self._trying()) != before:
                if run.succeeded and run.plan:
                    self._discover(PlanReading(run.plan), is_early=True)
                continue
            if not (run.succeeded and run.plan):
                self._find_culprit(run, trying)
            elif not self._settle(PlanReading(run.plan)):
                return run.plan

    def _trying(self) -> list[Search]:
        return [search for search in self.searches.values() if search.attempt]

    @staticmethod
    def _targets(trying: Sequence[Search]) -> dict[str, ImportTarget]:
        return {search.address: search.attempt.target for search in trying if search.attempt}

    def _plan(self, trying: Sequence[Search]) -> PlanRun:
        blocks = f"{len(trying):,} import block{'s' * (len(trying) != 1)}"
        self._progress(f"Plan {next(self._numbers)}, with {blocks}.")
        moves = {search.address: search.moved_to for search in trying if search.is_stale}
        return self._core.plan(
            imports_text(self._targets(trying)), self._state.edited(moves) if moves else None
        )

    def _learn(self, run: PlanRun, trying: Sequence[Search]) -> None:
        errors = plan_errors(run)
        blamed = blame(run, errors, self._targets(trying))
        reading = PlanReading(run.plan or RehearsedPlan())
        self._blocks |= dict(reading.plan.configuration.root_module.walk())
        for address in self.searches.keys() & reading.changes.keys():
            search = self.searches[address]
            search.planned = reading.changes[address]
            search.compare_with_state(search.planned, was_deleted=address in self._deleted)
        imported = [one for one in trying if one.address in reading.changes and one.address not in blamed]
        excused = self._withdraw_empty_secrets(imported, errors)
        for search in imported:
            if search.attempt and search.planned:
                self._judge(search, search.planned, reading)
        for search in trying:
            if search.address in blamed.keys() - excused:
                self._fail(search, blamed[search.address], len(imported))
            elif run.succeeded and search.address not in reading.changes:
                search.close(ImportProblem.NOT_PLANNED)

    def _withdraw_empty_secrets(self, imported: Sequence[Search], errors: Sequence[PlanError]) -> set[str]:
        """Returns the addresses whose errors such an import may have caused."""
        failing = {error.address for error in errors if error.address and error.file}
        excused: set[str] = set()
        for search in imported if failing else ():
            if search.planned and lost_attributes(search.planned, self.schemas.of(search.planned)):
                users = {one for one in failing if self.dependencies.uses(one, search.address)}
                if users:
                    search.close(ImportProblem.SECRET_USED)
                excused |= users
        return excused

    def _judge(self, search: Search, planned: PlannedChange, reading: PlanReading) -> None:
        problem = import_problem(
            search, planned, self.block(search.address), self.schemas.of(planned), reading
        )
        if problem in _MAY_BE_WRONG_ID:
            search.reject(problem)
        elif problem:
            search.close(problem)

    def _fail(self, search: Search, errors: Sequence[PlanError], imports_that_work: int) -> None:
        assert search.attempt
        search.errors += [error.text for error in errors if error.text not in search.errors]
        is_protected = any("prevent_destroy" in error.text for error in errors)
        if any(error.is_about_target for error in errors):
            search.close(ImportProblem.NOT_PLANNED)
        elif all(error.is_no_import for error in errors):
            is_made = search.is_finished or search.lives_only_in_state
            search.close(ImportProblem.NO_IMPORT if is_made else ImportProblem.UNSEARCHED)
        elif not all(error.is_missing_object for error in errors):
            if any(error.address and error.file for error in errors):
                self._too_early.setdefault(search.address, (search.attempt, imports_that_work))
            search.reject(
                ImportProblem.PROTECTED if is_protected else search.problem or ImportProblem.REFUSED
            )
        elif search.printed or search.given or (search.is_finished and search.attempt.source == "arguments"):
            search.reject(ImportProblem.NOT_FOUND)
        elif search.attempt.source == "arguments":
            search.close(ImportProblem.ABSENT)
        else:
            # A guessed ID that names nothing says nothing about the object.
            search.reject(ImportProblem.UNSEARCHED)

    def _choose_attempts(self) -> None:
        for search in self.searches.values():
            if search.wants_attempt and len(search.tried) < MAX_TRIES:
                untried = (one for one in self._candidates(search) if one.target not in search.tried)
                if candidate := next(untried, None):
                    search.try_next(candidate)

    def _candidates(self, search: Search) -> Iterator[Candidate]:
        yield from search.first_candidates()
        planned = search.planned
        if planned and (search.printed or not search.lives_only_in_state):
            schema = self.schemas.of(planned)
            yield from candidates(search.printed, planned, self.block(search.address), schema, search.errors)

    def block(self, address: str) -> ResourceBlock:
        return self._blocks.get(block_address(address)) or ResourceBlock()

    def _find_culprit(self, run: PlanRun, trying: Sequence[Search]) -> None:
        """Halves the blocks, for a failure that no error ties to one of them."""
        if run.plan is None and (stale := [search for search in trying if search.is_stale]):
            for search in stale:
                search.close(ImportProblem.NO_COPY)
            return
        if not (alone := self._plan([]) if trying else run).succeeded:
            raise self._core.failure("plan -lock=false", alone.errors)
        sizes = range(1, len(trying))
        first_bad = bisect_left(sizes, True, key=lambda size: not self._plan(trying[:size]).succeeded)
        trying[first_bad].close(ImportProblem.BREAKS_PLAN)

    def _settle(self, reading: PlanReading) -> bool:
        """Does what had to wait for a plan that works. Returns whether another plan is needed."""
        before = self._targets(self._trying())
        for search in self._trying():
            if search.is_found and reading.changes[search.address].deletes:
                search.close(ImportProblem.FOUND_BUT_REPLACED)
        # Its parent's values were unknown then, which can make a plan replace it.
        for address, (candidate, worked_then) in self._too_early.items():
            if self.searches[address].wants_attempt and len(before) > worked_then:
                self.searches[address].try_next(candidate)
                self._too_early[address] = candidate, len(self.searches)
        if self._targets(self._trying()) == before:
            self._discover(reading, is_early=False)
        return self._targets(self._trying()) != before

    def _discover(self, reading: PlanReading, *, is_early: bool) -> None:
        """Early on, it leaves out those to which the next plan can still bring an argument or a rival."""
        planned_imports = {address for address, one in reading.changes.items() if one.imports}
        pending = {resource_type(one.address) for one in self._trying() if one.address not in planned_imports}
        wanted = []
        for search in self.searches.values():
            planned, block = reading.changes.get(search.address), self.block(search.address)
            was_found = any(one.source in ("listed", "looked_up") for one in search.tried.values())
            if not (search.wants_attempt and planned) or search.lives_only_in_state:
                continue
            if was_found or (
                is_early
                and (search.printed or planned.type in pending or planned.unknown & block.expressions.keys())
            ):
                continue
            wanted.append(Wanted(search, planned, block, self.schemas.of(planned)))
        self._discovery.look_for(wanted, reading)
