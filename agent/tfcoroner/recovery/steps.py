"""From what a run left behind to the steps that mend it, in order."""

from collections.abc import Iterator, Sequence

from tfcoroner.diagnosis.detect.aftermath import Aftermath
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.model.recovery import ChangeCounts, Recovery, Retry, Step
from tfcoroner.phrases import argument, some
from tfcoroner.recovery.commands import Workplace, end_processes, has_import_blocks

MAX_ORPHANS = 64
STILL_RUNNING = Step(text="Wait for the run to end. What it leaves is known only then.")


def recovery(found: Detection, source: Sequence[str]) -> Recovery:
    left, place = found.aftermath, Workplace.of(found, source)
    unfinished = sum(change.status == "unfinished" for change in left.changes)
    gaps = list(left.change_gaps)
    if left.unlisted:
        gaps.append(f"{left.unlisted:,} more changes finished than there was room to list.")
    return Recovery(
        retry=_retry(left),
        steps=[STILL_RUNNING] if left.is_running else list(_steps(left, place)),
        counts=ChangeCounts(finished=len(left.changes) - unfinished + left.unlisted, unfinished=unfinished),
        gaps=gaps,
        run_ended=not left.is_running,
        until=left.until if unfinished else None,
        command=place.recover(),
    )


def _retry(left: Aftermath) -> Retry:
    if left.is_running:
        return "unknown"
    if left.changes or left.unlisted or left.state_not_saved or left.orphans or left.lock == "held":
        return "unsafe"
    return "safe" if left.lock == "free" and left.is_certain and not left.change_gaps else "unknown"


def _steps(left: Aftermath, place: Workplace) -> Iterator[Step]:
    if left.orphans:
        text = "End the orphaned providers, on the runner's host. They may still be changing things."
        yield Step(text=text, command=end_processes(left.orphans[:MAX_ORPHANS]))
    yield from _lock(left, place)
    if left.errored_state_file:
        text = (
            "Once the backend works again, push the state that core could not save. Keep the job's folder"
            " until then. If the push succeeds, there is nothing finished to import."
        )
        yield Step(text=text, command=place.core("state push errored.tfstate"))
    elif left.state_not_saved:
        yield Step(
            text="Mend what refused the state. If core printed the state in the job's log, save that as"
            " errored.tfstate and `state push` it. A local state may be cut short, and then"
            " terraform.tfstate.backup has the one from before the run."
        )
    yield from _imports(left, place)
    yield from _unfinished(left, place)
    if left.changes or left.change_gaps or left.state_not_saved:
        yield _plan(left, place)


def _lock(left: Aftermath, place: Workplace) -> Iterator[Step]:
    if left.lock == "free":
        return
    if left.lock_id is None:
        condition = "" if left.lock == "held" else " If it runs, no lock is held."
        text = f"Get the lock's ID, which this prints as it fails.{condition}"
        yield Step(text=text, command=place.plan())
    text = "Release the lock, if its Who and Created show that it is this run's."
    yield Step(
        text="Release the lock." if left.lock_id else text,
        command=place.core(f"force-unlock {argument(left.lock_id, 'LOCK_ID')}"),
    )


def _imports(left: Aftermath, place: Workplace) -> Iterator[Step]:
    creates = [change for change in left.changes if change.action == "create"]
    if not creates:
        return
    finished = {change.address for change in creates if change.status == "finished"}
    kind = "block" if has_import_blocks(place.tool, place.version) else "command"
    text = f"Write the import {kind}s. Any that is in doubt is commented out, with the reason."
    yield Step(text=text, command=place.write_imports())
    if finished and kind == "command":
        yield Step(text="Import them.", command=place.run_imports())


def _unfinished(left: Aftermath, place: Workplace) -> Iterator[Step]:
    if creating := left.unfinished_creates:
        when = _window(min(one.began or "" for one in creating), left.until)
        yield Step(
            text=f"Look in the cloud for {some([one.address for one in creating])}, created {when}."
            f" For each that exists, put its ID into {place.imports_file} and uncomment it."
        )
    if left.change_gaps and not place.destroys:
        yield Step(
            text="The list may lack resources. In the job's own log, each `Creating...` may have made one.",
            command=None if "--log" in place.source else "tfcoroner recover --log JOB_LOG",
        )


def _window(began: str | None, until: str | None) -> str:
    """When an unfinished change may have taken effect. A line can be read a moment after it was printed."""
    if began and until:
        return f"between about {began} and {until}"
    return f"from about {began}" if began else f"during the run{f', by {until}' if until else ''}"


def _plan(left: Aftermath, place: Workplace) -> Step:
    text = "Plan, with the job's variables and credentials."
    if any(change.action == "create" and change.status == "finished" for change in left.changes):
        text += " Apply only if it neither creates nor replaces what had finished and can be imported."
    if any(change.action == "delete" for change in left.changes):
        text += " What was deleted may still be in the state. Do not import it: the plan finds it gone."
    return Step(text=text, command=place.plan("-destroy") if place.destroys else place.plan())
