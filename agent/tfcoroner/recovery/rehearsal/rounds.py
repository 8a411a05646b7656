"""Plans again and again, until each lost object has an import that works or has none left to try.

A plan tries all the blocks at once. One that fails hides its children, and a child's arguments are known only
once its parent is imported, so parents settle first. The last plan has exactly the blocks that are advised.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import count

from tfcoroner.model.rehearsal import ImportTarget
from tfcoroner.recovery.rehearsal import listing
from tfcoroner.recovery.rehearsal.blame import PlanError, blame, imports_text, plan_errors
from tfcoroner.recovery.rehearsal.candidates import Candidate, candidates
from tfcoroner.recovery.rehearsal.core import Core, PlanRun
from tfcoroner.recovery.rehearsal.dependencies import Dependencies
from tfcoroner.recovery.rehearsal.imported import PlanReading, import_problem, lost_attributes
from tfcoroner.recovery.rehearsal.plan import Plan, PlannedChange, ResourceBlock, block_address
from tfcoroner.recovery.rehearsal.schema import Schemas
from tfcoroner.recovery.rehearsal.search import Problem, Search
from tfcoroner.recovery.rehearsal.state import State

MAX_TRIES = 5
"""For one object, apart from a match that `query` finds."""
_MAY_BE_WRONG_ID = (Problem.OTHER_OBJECT, Problem.TAKEN)


class Rounds:
    def __init__(
        self,
        core: Core,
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
        self._lists: dict[listing.ListRequest, list[listing.ListedObject] | None] = {}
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

    def run(self) -> Plan:
        self._choose_attempts()
        while True:
            trying = self._trying()
            before = self._targets(trying)
            run = self._plan(trying)
            self._learn(run, trying)
            self._choose_attempts()
            if self._targets(self._trying()) != before:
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
        reading = PlanReading(run.plan or Plan())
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
                search.close(Problem.NOT_PLANNED)

    def _withdraw_empty_secrets(self, imported: Sequence[Search], errors: Sequence[PlanError]) -> set[str]:
        """Returns the addresses whose errors such an import may have caused."""
        failing = {error.address for error in errors if error.address and error.file}
        excused: set[str] = set()
        for search in imported if failing else ():
            if search.planned and lost_attributes(search.planned, self.schemas.of(search.planned)):
                users = {one for one in failing if self.dependencies.uses(one, search.address)}
                if users:
                    search.close(Problem.SECRET_USED)
                excused |= users
        return excused

    def _judge(self, search: Search, planned: PlannedChange, reading: PlanReading) -> None:
        problem = import_problem(search, planned, self.block(search), self.schemas.of(planned), reading)
        if problem in _MAY_BE_WRONG_ID:
            search.reject(problem)
        elif problem:
            search.close(problem)

    def _fail(self, search: Search, errors: Sequence[PlanError], imports_that_work: int) -> None:
        assert search.attempt
        search.errors += [error.text for error in errors if error.text not in search.errors]
        is_protected = any("prevent_destroy" in error.text for error in errors)
        if any(error.is_about_target for error in errors):
            search.close(Problem.NOT_PLANNED)
        elif all(error.is_no_import for error in errors):
            is_made = search.is_finished or search.lives_only_in_state
            search.close(Problem.NO_IMPORT if is_made else Problem.UNSEARCHED)
        elif not all(error.is_missing_object for error in errors):
            if any(error.address and error.file for error in errors):
                self._too_early.setdefault(search.address, (search.attempt, imports_that_work))
            search.reject(Problem.PROTECTED if is_protected else search.problem or Problem.REFUSED)
        elif search.is_finished or search.given:
            search.reject(Problem.NOT_FOUND)
        elif search.attempt.source == "arguments":
            search.close(Problem.ABSENT)
        else:
            search.reject(Problem.UNSEARCHED)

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
            yield from candidates(search.printed, planned, self.block(search), schema, search.errors)

    def block(self, search: Search) -> ResourceBlock:
        return self._blocks.get(block_address(search.address)) or ResourceBlock()

    def _find_culprit(self, run: PlanRun, trying: Sequence[Search]) -> None:
        """Halves the blocks, for a failure that no error ties to one of them."""
        if run.plan is None and (stale := [search for search in trying if search.is_stale]):
            for search in stale:
                search.close(Problem.NO_COPY)
            return
        if not (alone := self._plan([]) if trying else run).succeeded:
            raise self._core.failure("plan -lock=false", alone.errors)
        sizes = range(1, len(trying))
        first_bad = bisect_left(sizes, True, key=lambda size: not self._plan(trying[:size]).succeeded)
        trying[first_bad].close(Problem.BREAKS_PLAN)

    def _settle(self, reading: PlanReading) -> bool:
        """Does what had to wait for a plan that works. Returns whether another plan is needed."""
        before = self._targets(self._trying())
        for search in self._trying():
            if search.is_found and reading.changes[search.address].deletes:
                search.close(Problem.FOUND_BUT_REPLACED)
        # Its parent's values were unknown then, which can make a plan replace it.
        for address, (candidate, worked_then) in self._too_early.items():
            if self.searches[address].wants_attempt and len(before) > worked_then:
                self.searches[address].try_next(candidate)
                self._too_early[address] = candidate, len(self.searches)
        if self._targets(self._trying()) == before:
            self._look_in_lists(reading)
        return self._targets(self._trying()) != before

    def _look_in_lists(self, reading: PlanReading) -> None:
        requests = {}
        for search in self.searches.values():
            planned = reading.changes.get(search.address)
            is_listed = any(one.source == "listed" for one in search.tried.values())
            if search.wants_attempt and planned and not search.printed and not is_listed:
                requests[search] = listing.list_request(planned, self.block(search), self.schemas.of(planned))
        if new := [one for one in dict.fromkeys(requests.values()) if one and one not in self._lists]:
            self._progress("Looking for objects whose IDs were never printed.")
            whole = listing.whole_lists(new, self._core.query(listing.query_text(new)))
            self._lists |= {request: whole.get(request) for request in new}
        fits: defaultdict[Search, list[ImportTarget]] = defaultdict(list)
        for search, request in requests.items():
            # An empty list proves nothing: a provider may not see all that exists.
            if request and (listed := self._lists[request]):
                planned = reading.changes[search.address]
                free = listing.unclaimed(listed, reading.objects[planned.type])
                fits[search] += [one.target for one in free if listing.matches(planned, one)]
                schema = self.schemas.of(planned)
                if not search.is_finished and all(listing.cannot_be(planned, schema, one) for one in free):
                    search.close(Problem.ABSENT)
        claims = Counter(target for targets in fits.values() for target in targets)
        for search, targets in fits.items():
            if len(targets) == 1 and claims[targets[0]] == 1:
                search.try_next(Candidate(targets[0], "listed"))
            elif targets:
                search.reject(Problem.SEVERAL)
