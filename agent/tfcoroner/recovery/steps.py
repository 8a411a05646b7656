"""Turns what a run left behind into the steps that mend it, in order.

A step is data. `outlets/commands.py` writes its command line, for whoever is going to read it.
"""

import posixpath
from collections.abc import Iterator

from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.model.aftermath import Aftermath
from tfcoroner.model.recovery import ChangeCounts, Recovery, Step, Workplace
from tfcoroner.phrases import is_usable_argument, program, some, version_tuple
from tfcoroner.recovery.arguments import JOB_FLAGS, is_known
from tfcoroner.recovery.resource_types import is_in_a_cloud
from tfcoroner.recovery.retry import retry

MAX_ORPHANS = 64
STILL_RUNNING = "Wait for the run to end. What it leaves is known only then."
REMOTE_RUN = (
    "Only the local command stopped. The remote run goes on, and saves its own state. Open it at the address"
    " in the job's log, and wait until it has ended. Import nothing, and leave its lock alone."
)
_UNKNOWN_WORKSPACE = "The run's workspace is not known. If the job selected one, select the same one first."
_UNKNOWN_PLACE = (
    "The run's folder and workspace are not known. Go to its root module, and select the job's workspace."
)
_UNKNOWN_PROGRAM = "If the job used `tofu` or `terragrunt`, type that in place of `terraform`."
_BEFORE_UNLOCKING = {
    "http": "Make sure that no run is going, because this backend can release any run's lock.",
    "gcs": "Its ID is a number.",
}


def has_import_blocks(tool: str | None, version: str | None) -> bool:
    return tool == "opentofu" or (version_tuple(version) or (1, 5)) >= (1, 5)


def recovery(left: Aftermath) -> Recovery:
    unfinished = sum(change.status == "unfinished" for change in left.changes)
    gaps = list(left.gaps)
    if left.unlisted:
        gaps.append(f"{left.unlisted:,} more changes finished than there was room to list.")
    return Recovery(
        retry=retry(left),
        steps=_steps(left),
        counts=ChangeCounts(finished=len(left.changes) - unfinished + left.unlisted, unfinished=unfinished),
        gaps=gaps,
        run_ended=left.end != "running",
        until=left.until if unfinished else None,
        place=left.place,
    )


def unlock(text: str, lock_id: str | None) -> Step:
    known = lock_id if lock_id and is_usable_argument(lock_id) else "LOCK_ID"
    return Step(text=text, program="core", arguments=["force-unlock", known])


def _steps(left: Aftermath) -> list[Step]:
    if left.end == "running":
        return [Step(text=STILL_RUNNING)]
    if left.goes_on_remotely:
        return [Step(text=REMOTE_RUN)]
    if retry(left) == "safe":
        return []
    parts = (_running_core, _orphans, _migration, _lock, _edit, _unsaved_state, _by_hand, _imports, _apply)
    steps = [step for part in parts for step in part(left)]
    if left.place.workspace is None and any(step.program in ("core", "check") for step in steps):
        text = _UNKNOWN_WORKSPACE if left.place.directory else _UNKNOWN_PLACE
        is_program_known = left.place.tool or left.place.under_terragrunt
        steps.insert(0, Step(text=text if is_program_known else f"{text} {_UNKNOWN_PROGRAM}"))
    return steps


def _running_core(left: Aftermath) -> Iterator[Step]:
    """It offers no signal: this core may have had one, and a second would make it drop its state."""
    if left.running_core:
        yield Step(
            text=f"Wait until core (pid {left.running_core} on the runner) has ended. If it ends by itself,"
            " it saves its state and frees its lock. The next steps are for when it was killed."
        )


def _orphans(left: Aftermath) -> Iterator[Step]:
    if left.orphans:
        text = "End the orphaned providers, on the runner's host. They may still be changing things."
        yield Step(text=text, program="kill", arguments=[str(pid) for pid in left.orphans[:MAX_ORPHANS]])


def _migration(left: Aftermath) -> Iterator[Step]:
    if left.was_editing_the_state and left.operation == "init":
        yield Step(
            text="The migration may be half done, so keep the old state until the new backend has all of it."
            " Both backends may be locked. Free each from a fresh checkout in which `init` has run for it."
        )


def _edit(left: Aftermath) -> Iterator[Step]:
    if left.was_editing_the_state and left.operation == "state":
        text = "The change may or may not be saved, whatever the command printed. Look before you repeat it."
        yield Step(text=text, program="core", arguments=["state", "list"])


def _lock(left: Aftermath) -> Iterator[Step]:
    backend = left.place.backend
    if left.lock == "free":
        return
    if backend == "consul":
        yield Step(text="Wait 20 seconds. Consul releases a dead run's lock by itself.")
    elif backend in ("cloud", "remote"):
        # Its Lock Info describes whoever asks, so only the workspace's page shows the holder.
        text = "Release the lock, if the workspace's page shows that this run holds it."
        yield unlock(text, "ORGANIZATION/WORKSPACE")
    elif left.lock_id:
        yield unlock("Release the lock.", left.lock_id)
    else:
        condition = "" if left.lock == "held" else " If it runs, no lock is held."
        text = f"Get the lock's ID, which this prints as it fails.{condition}"
        yield Step(text=text, program="core", arguments=["plan", *_flags_of_a_probe(left.place)])
        sentences = [
            "Release the lock, if its Who and Created show that it is this run's.",
            left.lock_window and _when_it_locked(*left.lock_window),
            _BEFORE_UNLOCKING.get(backend or ""),
        ]
        yield unlock(" ".join(filter(None, sentences)), None)


def _when_it_locked(earliest: str, latest: str) -> str:
    """The times are written as a lock's Created is."""
    first, last = (time.removesuffix("Z").replace("T", " ") for time in (earliest, latest))
    return f"This run would have taken it between {first} and {last} UTC."


def _flags_of_a_probe(place: Workplace) -> list[str]:
    """A plan that only asks for the lock still must not offer more than the run was going to do."""
    if place.has_all_arguments and all(map(is_known, place.arguments)):
        return [flag for flag in place.arguments if flag != "-destroy"]
    has_refresh_only = place.tool == "opentofu" or (version_tuple(place.version) or (1, 0)) >= (1, 0)
    return ["-refresh-only"] if has_refresh_only else [JOB_FLAGS]


def _unsaved_state(left: Aftermath) -> Iterator[Step]:
    push = ["state", "push", "errored.tfstate"]
    if left.unsaved_state == "in_file":
        text = (
            "Keep errored.tfstate, which is in the job's folder and is lost with the runner."
            " It holds secrets. Once the backend works again, push it."
        )
        yield Step(text=text, program="core", arguments=push)
    elif left.unsaved_state == "in_log":
        text = (
            "The only copy of the state is printed in the job's log, with its secrets. Save it, from its"
            " first { to its last }, as errored.tfstate. Once the backend works again, push it."
        )
        yield Step(text=text, program="core", arguments=push)
    elif left.unsaved_state:
        yield Step(
            text="Mend what refused the state. A local state may be cut short, and then"
            " terraform.tfstate.backup has the one from before the run."
        )


def _by_hand(left: Aftermath) -> Iterator[Step]:
    if left.left_test_objects:
        yield Step(
            text="`test` keeps its state in memory, so the objects that it created are in no state. Find"
            f" what the test files create, made {_window(None, left.until)}, and remove it by hand."
        )
    if twice := list(dict.fromkeys(one.address for one in left.changes if one.doubt == "duplicate")):
        yield Step(
            text=f"A later run created {some(twice)} again. Do not import the first objects, which the list"
            " marks as duplicates. Delete them by hand, unless the runs were of different states."
        )
    if left.tainted:
        yield Step(
            text=f"The state has {some(left.tainted)} as tainted, so the next apply destroys and creates"
            f" it again. To keep one, finish its setup by hand, and run `{program(left.place.tool)} untaint`."
        )


def _imports(left: Aftermath) -> Iterator[Step]:
    place = left.place
    if left.gaps and "-destroy" not in place.arguments:
        yield Step(
            text="The list may lack resources. If the job's whole log shows more, give it to"
            " `tfcoroner recover --log`. Each `Creating...` in it may have made one."
        )
    creates = [one for one in left.changes if one.action == "create" and one.doubt != "duplicate"]
    if not creates:
        return
    # Many root modules have an imports.tf already.
    name = "recovered.tf" if has_import_blocks(place.tool, place.version) else "recovered.sh"
    write = ["--imports", posixpath.normpath(posixpath.join(place.directory or "", name))]
    if name == "recovered.tf":
        text = (
            "Rehearse the recovery, with the job's credentials. This changes nothing, writes the imports"
            " that work, and says what is left to do."
        )
        unknown = "" if place.has_all_arguments else " Add the job's own -var, -var-file and -target flags."
        yield Step(text=text + unknown + _unfinished(left), program="check", arguments=write)
        return
    text = f"Write the import commands. Any that is in doubt is commented out.{_unfinished(left)}"
    yield Step(text=text, program="recover", arguments=write)
    variables = [flag for flag in place.arguments if flag.startswith("-var-file=")]
    yield Step(text="Import them.", program="script", arguments=[name, *variables])


def _unfinished(left: Aftermath) -> str:
    """Returns a sentence on the creates that may have reached a cloud, or nothing."""
    creating = [one for one in left.unfinished_creates if is_in_a_cloud(resource_type(one.address))]
    if not creating:
        return ""
    when = _window(min(one.began or "" for one in creating), left.until)
    return f" {some([one.address for one in creating])} may exist in the cloud, created {when}."


def _window(began: str | None, until: str | None) -> str:
    """Says when an unfinished change may have taken effect. A line is read a moment after it is printed."""
    if began and until:
        return f"between about {began} and {until}"
    return f"from about {began}" if began else f"during the run{f', by {until}' if until else ''}"


def _apply(left: Aftermath) -> Iterator[Step]:
    """The command shows its plan and asks first. It gets a placeholder wherever it could be too wide."""
    has_more_to_do = left.gaps or any(one.doubt != "duplicate" for one in left.changes)
    if left.operation not in ("apply", "destroy", None) or not has_more_to_do:
        return
    place = left.place
    flags = [flag for flag in place.arguments if flag != "-destroy"]
    if not place.has_all_arguments and JOB_FLAGS not in flags:
        flags.append(JOB_FLAGS)
    if "-destroy" in place.arguments:
        text, command = "Destroy the rest. Read the plan before you answer yes.", "destroy"
    else:
        text, command = "Apply, with the job's variables. Answer yes only if the plan", "apply"
        text += " creates nothing that exists already, and destroys only what the job was going to."
    if left.operation is None and not left.changes:
        text = f"If the job only planned, skip this step, and run the job again. {text}"
    if any(change.action == "delete" for change in left.changes):
        text += " What was deleted may still be in the state. Do not import it: the plan finds it gone."
    if JOB_FLAGS in flags:
        text += f" {JOB_FLAGS} stands for the flags of the job's own plan, such as -var, -target or -destroy."
    yield Step(text=text, program="core", arguments=[command, *flags])
