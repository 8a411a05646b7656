"""Says whether the rehearsed plan is safe to apply, and which steps are left."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from tfcoroner.model.recovery import FullRecovery, Step
from tfcoroner.model.rehearsal import CheckedChange
from tfcoroner.phrases import argument, some
from tfcoroner.recovery.arguments import JOB_FLAGS
from tfcoroner.recovery.rehearsal.arguments import JobCommand, flag_name, flags_in
from tfcoroner.recovery.rehearsal.imports_file import USUAL_NAME
from tfcoroner.recovery.rehearsal.outcomes import Outcomes
from tfcoroner.recovery.rehearsal.plan import PlannedChange, RehearsedPlan
from tfcoroner.recovery.rehearsal.search import Search

BACKUP = "before-recovery.tfstate"


class RehearsalFindings(Struct, kw_only=True):
    recovery: FullRecovery
    plan: RehearsedPlan
    searches: dict[str, Search]
    changes: list[CheckedChange]
    outcomes: Outcomes
    has_import_blocks: bool

    @property
    def by_hand(self) -> list[str]:
        return list(dict.fromkeys(change.address for change in self.changes if change.outcome == "by_hand"))

    @property
    def unlisted_creates(self) -> list[str]:
        """What the plan creates that the dead run's list does not name."""
        creates = (change.address for change in self.plan.changes if change.creates)
        return list(dict.fromkeys(address for address in creates if address not in self.searches))

    @property
    def stale(self) -> list[Search]:
        return [search for search in self.searches.values() if search.attempt and search.is_stale]

    @property
    def found(self) -> list[str]:
        return [search.address for search in self.searches.values() if search.is_found]

    @property
    def made_twice(self) -> list[str]:
        """The real objects that would be left outside the state."""
        planned = self.plan.by_address()
        return [
            change.address
            for change in self.changes
            if (change.action, change.outcome) == ("create", "remade")
            and not self.searches[change.address].lives_only_in_state
            and not planned[change.address].deletes
        ]


def warnings(findings: RehearsalFindings) -> Iterator[str]:
    """Gives each reason not to apply the plan as it is."""
    for gap in findings.recovery.gaps:
        yield f"The list of changes may not be whole, so the plan may create what exists already. {gap}"
    if by_hand := findings.by_hand:
        yield f"A person must decide about {some(by_hand)}."
    if secrets := findings.outcomes.lost_secrets:
        yield f"The secret of {some(secrets)} is lost."
    yield from _unintended_destroys(findings)
    if twice := findings.made_twice:
        yield f"The plan makes {some(twice)} a second time, which can leave the first outside the state."
    if found := findings.found:
        yield f"The plan imports {some(found)}, which the dead run may not have made."
    if stale := [search.address for search in findings.stale]:
        yield f"The state has the predecessor of {some(stale)}, which makes core skip the import."


def _unintended_destroys(findings: RehearsalFindings) -> Iterator[str]:
    deletes = {change.address for change in findings.recovery.changes if change.action == "delete"}
    meant = {
        *deletes,
        *(findings.recovery.planned_destroys or ()),
        *(one.moved_to for one in findings.stale),
    }

    def is_intended(planned: PlannedChange) -> bool:
        if (search := findings.searches.get(planned.address)) is None or planned.imports:
            return planned.address in meant and not planned.imports
        # At an address that the dead run was creating, only the predecessor was meant to go.
        is_runs_own = search.is_finished or bool(search.stored and search.stored.is_tainted)
        return bool(planned.deposed) or not is_runs_own

    others = [one.address for one in findings.plan.changes if one.deletes and not is_intended(one)]
    consequences = findings.outcomes.consequences
    explained = set()
    for address in findings.searches:
        if replaced := consequences.replaced_by(address):
            explained |= {address, *replaced}
            yield f"{address} is lost, and its new value replaces {some(replaced)}."
    if rest := [address for address in others if address not in explained]:
        yield f"The plan destroys {some(rest)}, and nothing shows that the dead run was going to."


def steps(
    findings: RehearsalFindings,
    job: JobCommand,
    environ: Mapping[str, str],
    file: str | None,
    *,
    is_safe: bool,
) -> Iterator[Step]:
    """`file` is where the imports are written."""

    def core(*words: str) -> str:
        return _command(job, environ.get("TF_WORKSPACE"), words)

    has_blocks = any(search.attempt for search in findings.searches.values())
    name = file or posixpath.normpath(
        f"{job.folder}/{USUAL_NAME if findings.has_import_blocks else 'recovered.sh'}"
    )
    if (has_blocks or findings.by_hand) and not file:
        yield Step(text=f"Run this again with `--imports {name}`, to write the imports into the root module.")
    left_out = {change.address for change in findings.recovery.changes if change.id_left_out}
    if lack_ids := [address for address in findings.by_hand if address in left_out]:
        yield Step(text=f"Check again with `--log JOB_LOG`. The job's log has the ID of {some(lack_ids)}.")
    if findings.by_hand:
        how = (
            f"put its ID into {name}, uncomment its block"
            if findings.has_import_blocks
            else f"run its command from {name}"
        )
        yield Step(
            text=f"Decide about each change that is marked by_hand. To import one, {how}, and check again."
        )
    if any(_unintended_destroys(findings)):
        yield Step(
            text="Go on only if you can lose what the plan destroys. To keep an object, do what its reason"
            " says, and check again."
        )
    if findings.recovery.gaps and (unlisted := findings.unlisted_creates):
        yield Step(
            text=f"The plan also creates {some(unlisted)}, which the list does not name. Make sure that the"
            f" dead run made none of those. To import one, add its block to {name}, and check again."
        )
    if findings.found:
        yield Step(text=f"Make sure that the dead run made each object that {name} marks as UNCONFIRMED.")
    when = ", once the dead run's lock is released" * _may_be_locked(findings.recovery)
    if stale := findings.stale:
        yield Step(
            text=f"Back the state up{when}. The copy holds secrets, so delete it when all is well.",
            command=f"(umask 077 && set -C && {core('state pull')} > {BACKUP})",
        )
        if gone := [_address(search.address) for search in stale if not search.moved_to]:
            text = "Take the replaced objects out of the state. They are gone, and they block the imports."
            yield Step(text=text, command=core("state rm", *gone))
        if moves := [(_address(one.address), _address(one.moved_to)) for one in stale if one.moved_to]:
            text = "Move aside the replaced objects that still exist. The apply then destroys them."
            yield Step(text=text, command=" && ".join(core("state mv", *move) for move in moves))
    # The rehearsed plan had the flags of this variable, and an apply does not read it.
    flags = [*flags_in({"TF_CLI_ARGS_plan": environ.get("TF_CLI_ARGS_plan", "")}), *job.flags]
    words = list(dict.fromkeys(map(_flag, sorted(flags, key=lambda flag: flag_name(flag) == "var"))))
    apply = "Apply" if is_safe else "If you accept each warning above, apply"
    text = f"{apply}{when}. Read the plan that it shows, since the cloud may have changed meanwhile."
    text += f" {JOB_FLAGS} stands for your -var flags." * (JOB_FLAGS in words)
    yield Step(text=text, command=core("apply", *words))
    if twice := findings.made_twice:
        yield Step(text=f"If there are now two of {some(twice)}, delete the first once nothing uses it.")
    if findings.outcomes.lost_secrets:
        yield Step(text="Rotate each lost secret, in the places that its reason names.")
    if has_blocks or file:
        yield Step(text=f"Delete {name}.")


def _may_be_locked(recovery: FullRecovery) -> bool:
    return any("force-unlock" in step.arguments for step in recovery.steps)


def _command(job: JobCommand, workspace: str | None, words: Sequence[str]) -> str:
    variable = f"TF_WORKSPACE={argument(workspace, 'WORKSPACE')} " if workspace else ""
    command = f"{variable}{argument(job.program, 'terraform')} {' '.join(words)}"
    return command if job.folder == "." else f"(cd {argument(job.folder, 'DIRECTORY')} && {command})"


def _address(address: str | None) -> str:
    return argument(address, "ADDRESS")


def _flag(flag: str) -> str:
    name, value = flag_name(flag), flag.partition("=")[2]
    if name == "var":
        # Its value may be a secret, and core would take any placeholder for the value itself.
        return JOB_FLAGS
    return f"-{name}={argument(value, 'VALUE')}" if value else flag
