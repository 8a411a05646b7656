"""Gives each of the dead run's changes its outcome, from the real state and the last plan."""

from collections.abc import Sequence

from msgspec.structs import asdict

from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.model.recovery import Recovery, ResourceChange
from tfcoroner.model.rehearsal import CheckedChange, Outcome
from tfcoroner.phrases import some
from tfcoroner.recovery.rehearsal.consequences import Consequences
from tfcoroner.recovery.rehearsal.imported import PlanReading
from tfcoroner.recovery.rehearsal.plan import PlannedChange
from tfcoroner.recovery.rehearsal.rounds import Rounds
from tfcoroner.recovery.rehearsal.search import ImportProblem, Search
from tfcoroner.recovery.resource_types import is_in_a_cloud

_Result = tuple[Outcome, str]
_SAVED: _Result = ("saved", "The state has it.")
_TO_LOOK_FOR = (
    ImportProblem.UNSEARCHED,
    ImportProblem.SEVERAL,
    ImportProblem.REFUSED,
    ImportProblem.TAKEN,
    ImportProblem.OLD_CORE,
)
_FIRST_OBJECT = {ImportProblem.SECRET_USED: " The first one stays, and must be deleted by hand."}
# Making an attachment again gives the same one, and deleting "the first" would undo it.
_MAYBE_TWO = " If that gives a second object, the first one stays outside the state."
_HOW_IMPORTED = {
    "printed": "It imports by its printed ID.",
    "given": "It imports by the block that was in the file.",
    "arguments": "It imports by its planned arguments.",
    "guess": "It imports by an ID that was worked out from the printed one.",
}
FOUND = "Found, not printed: it fits the configuration, but nothing proves that the dead run made it."


class Outcomes:
    def __init__(self, reading: PlanReading, rounds: Rounds, recovery: Recovery) -> None:
        self._reading, self._rounds, self._until = reading, rounds, recovery.until
        self._is_list_whole = not recovery.gaps
        self.consequences = Consequences(reading, rounds)
        self._deleting = {change.address for change in reading.plan.changes if change.deletes}
        searches = rounds.searches.values()
        self._absent = [search.address for search in searches if search.problem is ImportProblem.ABSENT]
        self.lost_secrets = [one.address for one in searches if self.consequences.has_lost_secret(one)]

    def of(self, changes: Sequence[ResourceChange]) -> list[CheckedChange]:
        results = zip(changes, map(self._of_change, changes), strict=True)
        return [
            CheckedChange(**asdict(one), outcome=outcome, reason=text) for one, (outcome, text) in results
        ]

    def _of_change(self, change: ResourceChange) -> _Result:
        search = self._rounds.searches.get(change.address)
        if change.action == "create" and search and search.change is change:
            outcome, reason = self._of_create(search)
            return outcome, " ".join([reason, *self._spread(search.address)])
        if change.action == "create":
            return self._of_duplicate(change)
        planned = self._reading.changes.get(change.address)
        return self._of_delete(change, search) if change.action == "delete" else self._of_update(planned)

    def _of_duplicate(self, change: ResourceChange) -> _Result:
        planned = self._reading.changes.get(change.address)
        if change.id and planned and planned.existing.get("id") == change.id:
            return _SAVED
        if not is_in_a_cloud(resource_type(change.address)):
            return "saved", "A later run made it again, and it exists only in a state."
        return "by_hand", "A later run made this address again. If the first object still exists, delete it."

    def _of_update(self, planned: PlannedChange | None) -> _Result:
        if planned is None:
            return ImportProblem.NOT_PLANNED.outcome, ImportProblem.NOT_PLANNED.text
        if planned.creates and not planned.deletes:
            return (
                "by_hand",
                "The dead run updated it, but the plan creates it. Check that the state is the job's.",
            )
        if planned.creates:
            return "remade", self.consequences.why_replaced(planned)
        if planned.updates:
            return "remade", "The next apply updates it again."
        return "saved", "The plan has no update left to make."

    def _of_delete(self, change: ResourceChange, successor: Search | None) -> _Result:
        address = (
            successor.moved_to if successor and successor.attempt and successor.is_stale else change.address
        )
        planned = self._reading.changes.get(address or "")
        is_successor = successor and successor.is_finished and planned and planned.address == change.address
        if address in self._deleting and not is_successor:
            return "remade", "It still exists, and the next apply deletes it."
        if planned and planned.existing and not successor:
            return "by_hand", "The dead run was deleting it, but the plan keeps it. It may be half deleted."
        return "saved", "It is gone, and the plan knows that."

    def _of_create(self, search: Search) -> _Result:
        planned = self._reading.changes.get(search.address)
        if planned and planned.imports:
            return self._of_import(search, planned)
        if planned and search.stored and not search.is_stale and planned.existing:
            return self._of_stored(search, planned)
        if search.stored and not planned and search.printed == search.stored.id:
            return _SAVED
        problem = self._problem(search, planned)
        if problem.outcome == "remade":
            first = "" if search.lives_only_in_state else _FIRST_OBJECT.get(problem, _MAYBE_TWO)
            return "remade", f"{problem.text} The next apply makes it again.{first}"
        if problem in _TO_LOOK_FOR and not search.is_finished:
            since = f"after {search.change.began}" if search.change.began else "during the run"
            by = f" and by {self._until}" if self._until else ""
            return "by_hand", f"{problem.text} Look for one that was created {since}{by}."
        return problem.outcome, problem.text

    def _of_import(self, search: Search, planned: PlannedChange) -> _Result:
        if planned.deletes:
            return "remade", f"{self.consequences.why_replaced(planned)} The first one is then destroyed."
        if search.attempt is None:
            return "importable", "The configuration imports it."
        sentences = [
            FOUND if search.is_found else _HOW_IMPORTED.get(search.attempt.source, _HOW_IMPORTED["guess"])
        ]
        sentences += ["Its predecessor must leave the state first."] * search.is_stale
        sentences += [f"The plan then updates its {some(planned.updated)}."] * bool(planned.updated)
        return "importable", " ".join(sentences)

    def _of_stored(self, search: Search, planned: PlannedChange) -> _Result:
        assert search.stored
        if not search.lives_only_in_state and (doubt := self._doubt_that_it_is_stored(search, planned)):
            return "by_hand", doubt
        if search.stored.is_tainted:
            return "remade", "The state has it as tainted, so the next apply destroys it and makes it again."
        if planned.creates:
            return (
                "remade",
                f"The state has an object at this address. {self.consequences.why_replaced(planned)}",
            )
        return _SAVED

    def _doubt_that_it_is_stored(self, search: Search, planned: PlannedChange) -> str | None:
        """A later run may have made a second object, and stored that one at the address."""
        assert search.stored
        if search.printed not in (None, search.stored.id, planned.existing.get("id")):
            return "The state has another object at this address. If this one exists, delete it."
        if search.change.id_left_out:
            return (
                f"The state has an object here, which may be a later run's. {ImportProblem.ID_LEFT_OUT.text}"
            )
        # Core prints the end of a create before it saves it, unless the create failed and is tainted.
        is_end_seen = self._is_list_whole and search.change.doubt != "planned"
        if is_end_seen and not (search.is_finished or search.stored.is_tainted):
            return (
                "The state has an object here, which the dead run did not save. Unless you imported it,"
                " a later run made it. If a first one exists too, delete that."
            )
        return None

    def _problem(self, search: Search, planned: PlannedChange | None) -> ImportProblem:
        """Returns why it has no import, in the light of the last plan."""
        problem = search.problem
        if problem in (ImportProblem.UNREADABLE, ImportProblem.OTHER_RUN):
            return problem
        if planned is None:
            return ImportProblem.NOT_PLANNED
        if search.lives_only_in_state:
            if not search.is_finished:
                return ImportProblem.NEVER_STORED
            if search.change.id_left_out and search.address not in self.lost_secrets:
                return ImportProblem.ID_LEFT_OUT
            is_kept = problem in (
                ImportProblem.NO_VALUE,
                ImportProblem.OLD_CORE,
                ImportProblem.NO_COPY,
                ImportProblem.PROTECTED,
                ImportProblem.BREAKS_PLAN,
            )
            return problem if problem and is_kept else ImportProblem.NO_IMPORT
        if problem not in (None, ImportProblem.UNSEARCHED, ImportProblem.REFUSED) or search.printed:
            return problem or ImportProblem.REFUSED
        if search.change.id_left_out:
            return ImportProblem.ID_LEFT_OUT
        if not search.is_finished and planned.unknown and self._lacks_parent(search.address):
            return ImportProblem.NO_PARENT
        return ImportProblem.UNSEARCHED

    def _lacks_parent(self, address: str) -> bool:
        return any(self._rounds.dependencies.uses(address, parent) for parent in self._absent)

    def _spread(self, address: str) -> list[str]:
        sentences = []
        if replaced := self.consequences.replaced_by(address):
            sentences.append(f"Its new value replaces {some(replaced)}.")
        if address in self.lost_secrets:
            users = self.consequences.users(address)
            rotate = f"Rotate it in {', '.join(users)}, and" if users else "Rotate it"
            sentences.append(f"Its secret is lost for good. {rotate} wherever it was copied.")
        return sentences
