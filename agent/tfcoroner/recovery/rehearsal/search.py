"""The search for one lost object's import, and the ways in which it can come to nothing."""

from enum import Enum

from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.model.recovery import ResourceChange
from tfcoroner.model.rehearsal import ImportTarget, Outcome
from tfcoroner.recovery.blocks import is_address
from tfcoroner.recovery.rehearsal.candidates import Candidate
from tfcoroner.recovery.rehearsal.plan import PlannedChange
from tfcoroner.recovery.rehearsal.state import StoredObject
from tfcoroner.recovery.resource_types import is_in_a_cloud
from tfcoroner.redaction.spans import MARKER_START


class ImportProblem(Enum):
    """Why an object has no import. Those of the outcome `remade` are the first half of its reason."""

    UNREADABLE = (
        "by_hand",
        "Its address could not be read, or looked like a secret. Find it in the job's log.",
    )
    OTHER_RUN = "by_hand", "Several runs shared the output. Make sure that it belongs to this root module."
    ID_LEFT_OUT = "by_hand", "The incident does not keep its ID. Add `--log JOB_LOG` to take it from the log."
    OLD_CORE = "by_hand", "This core has no import blocks, so its `import` command is untried."
    NOT_PLANNED = (
        "by_hand",
        "The plan has no such address. Check that the commit, the variables and -target are the job's.",
    )
    NOT_FOUND = (
        "by_hand",
        "The provider finds no such object. It may be deleted, or the credentials may not be the job's.",
    )
    REFUSED = (
        "by_hand",
        "The provider refused each ID that was tried. Its docs give the form of the ID, under Import.",
    )
    OTHER_OBJECT = (
        "by_hand",
        "The object with its ID is not the one that is configured, so the plan would replace it."
        " Check that the commit and the variables are the job's.",
    )
    TAKEN = "by_hand", "The only object that fits is in the state already, under another address."
    BREAKS_PLAN = "by_hand", "The plan fails with its import. Uncomment the block and plan, to see why."
    PROTECTED = "by_hand", "After its import the plan would replace it, which prevent_destroy forbids."
    PROVISIONER = (
        "by_hand",
        "It exists, but its provisioners may not have finished, and an import would not run them again.",
    )
    FOUND_BUT_REPLACED = (
        "by_hand",
        "An object fits, but the plan would replace it after an import, and nothing proves that the dead run"
        " made it. If it did, uncomment the block, and check again to see what forces that.",
    )
    SEVERAL = "by_hand", "More than one match is possible among the objects that the state lacks."
    UNSEARCHED = "by_hand", "Its ID is not known, and no search could find it or rule it out."
    NO_COPY = (
        "by_hand",
        "The state has its predecessor, and no plan ran on a copy of the state, which may be encrypted.",
    )
    ABSENT = "absent", "The provider finds no such object. The next apply makes it."
    NO_PARENT = "absent", "What it depends on was never made. The next apply makes both."
    NEVER_STORED = "absent", "It exists only in a state, and the next apply makes it."
    NO_IMPORT = "remade", "No import can keep it."
    NO_VALUE = "remade", "Its value was never printed, so it cannot be imported."
    SECRET_USED = "remade", "An import would leave its secret empty, and other resources need that."

    def __init__(self, outcome: Outcome, text: str) -> None:
        self.outcome, self.text = outcome, text


def _is_readable(text: str) -> bool:
    return text.isprintable() and MARKER_START not in text and "\ufffd" not in text


class Search:
    def __init__(
        self, change: ResourceChange, stored: StoredObject | None, given: ImportTarget | None
    ) -> None:
        """`stored` is what the state has at this address, and `given` is an import that a person chose."""
        self.change, self.stored, self.given = change, stored, given
        self.address = change.address
        self.printed = change.id if change.id and _is_readable(change.id) else None
        self.is_finished = change.status == "finished"
        self.lives_only_in_state = not is_in_a_cloud(resource_type(self.address))
        self.attempt: Candidate | None = None
        """What the next plan tries, or has found to work."""
        self.tried: dict[ImportTarget, Candidate] = {}
        self.errors: list[str] = []
        self.planned: PlannedChange | None = None
        """What the latest plan that reached this address does with it."""
        self.problem: ImportProblem | None = None
        self.shown = given or ImportTarget(id=self.printed)
        """What its block says if that has to be commented out."""
        self.is_closed = False
        self.is_stale = False
        """The state's object is its predecessor, and must go before it can be imported."""
        self.predecessor_exists = False
        if not (is_address(self.address) and _is_readable(self.address)):
            self.close(ImportProblem.UNREADABLE)
        elif change.doubt == "other_run" and not given:
            self.close(ImportProblem.OTHER_RUN)

    @property
    def wants_attempt(self) -> bool:
        return self.attempt is None and not self.is_closed and (self.stored is None or self.is_stale)

    @property
    def is_found(self) -> bool:
        """Whether nothing proves that the object of its attempt is the one that the dead run made."""
        if self.attempt is None or self.attempt.source in ("printed", "given"):
            return False
        if self.printed and self.planned and self.planned.existing.get("id") == self.printed:
            return False
        return not (self.is_finished and self.attempt.source == "arguments")

    @property
    def moved_to(self) -> str | None:
        return self.stored.spare_address if self.stored and self.predecessor_exists else None

    def first_candidates(self) -> list[Candidate]:
        given = [Candidate(self.given, "given")] if self.given else []
        return given + ([Candidate(ImportTarget(id=self.printed), "printed")] if self.printed else [])

    def try_next(self, candidate: Candidate) -> None:
        self.attempt = self.tried[candidate.target] = candidate

    def reject(self, problem: ImportProblem | None) -> None:
        self.attempt, self.problem = None, problem or self.problem

    def close(self, problem: ImportProblem) -> None:
        if self.attempt and self.planned and self.planned.imports and not self.given:
            self.shown = self.attempt.target
        self.attempt, self.problem, self.is_closed = None, problem, True

    def compare_with_state(self, planned: PlannedChange, *, was_deleted: bool) -> None:
        """Decides from a plan on the real state whether the state's object is only this one's predecessor."""
        if self.stored is None or self.is_stale:
            return
        if self.printed:
            is_other = self.printed != self.stored.id
        else:
            is_other = self.given is not None or (
                planned.change.actions[0] == "create" and not self.stored.is_tainted
            )
        is_gone = planned.creates and not planned.deletes
        self.is_stale = is_gone or (planned.deletes and is_other)
        self.predecessor_exists = not (is_gone or was_deleted or self.lives_only_in_state)
