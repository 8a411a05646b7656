"""What a run leaves behind, or is about to do, that someone should know of."""

from collections.abc import Callable, Iterator

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.model.verdict import Hazard, HazardKind
from tfcoroner.phrases import argument, program, some

MAX_REPLACEMENTS_NAMED = 3
MAX_ORPHANS_NAMED = 20


def hazards(found: Detection) -> list[Hazard]:
    tf = program(found.tool)
    return [Hazard(kind=kind, text=text) for kind, texts in _TEXTS.items() for text in texts(found, tf)]


def _unrecorded(found: Detection, tf: str) -> Iterator[str]:
    left = found.aftermath
    if creating := [change.address for change in left.unfinished_creates]:
        address = argument(creating[0] if len(creating) == 1 else None, "ADDRESS")
        yield (
            f"{some(creating)} may exist but not be in the state. Look before you apply again; "
            f"`{tf} import {address} ID` adopts it."
        )
    elif left.change_gaps and not found.destroys:
        yield (
            "If a resource was being created, it may exist but not be in the state. Look for a `Creating...`"
            f" with no completion in the job's log; `{tf} import ADDRESS ID` adopts it."
        )


def _state_behind(found: Detection, tf: str) -> Iterator[str]:
    left = found.aftermath
    unsaved = [change.address for change in left.changes if change.status == "finished"]
    if left.state_not_saved:
        push = f" Save errored.tfstate, and run `{tf} state push errored.tfstate`." * left.errored_state_file
        yield f"The backend's state lacks this run's changes. Another apply now would fork it.{push}"
    elif unsaved or (left.core_died and left.change_gaps):
        what = f"the finished changes to {some(unsaved, len(unsaved) + left.unlisted)}" if unsaved else None
        yield (
            f"The state may lack {what or 'changes that had finished'}: it is saved only now and then. "
            f"`{tf} plan` shows what it would do again."
        )


def _lock(found: Detection, tf: str) -> Iterator[str]:
    if found.aftermath.lock_may_be_held:
        command = f"{tf} force-unlock {argument(found.aftermath.lock_id, 'LOCK_ID')}"
        yield f"A remote state's lock may still be held. Once no run is going, use `{command}`."


def _orphans(found: Detection, tf: str) -> Iterator[str]:
    if orphans := found.aftermath.orphans:
        pids = " ".join(map(str, orphans[:MAX_ORPHANS_NAMED]))
        count = "One process is" if len(orphans) == 1 else f"{len(orphans)} processes are"
        yield f"{count} still running without core. On the runner's host, `kill {pids}` ends that."


def _rerun(found: Detection, tf: str) -> Iterator[str]:
    if found.aftermath.was_rerun:
        yield (
            "This version's wrapper ran the whole command again without a word, so the job may look healthy."
            f" Check for duplicates with `{tf} plan`, and move to 0.15 or later."
        )


def _masked_exit_code(found: Detection, tf: str) -> Iterator[str]:
    if found.aftermath.exit_status_misleads:
        yield (
            "Core exits 2 after such a death, which a pipeline with -detailed-exitcode reads as "
            "changes present."
            f" Do not apply on the strength of it: check first that `{tf} show PLANFILE` works."
        )


def _replacements(found: Detection, tf: str) -> Iterator[str]:
    for change in found.replacements[:MAX_REPLACEMENTS_NAMED]:
        reasons = f": {', '.join(change.reasons)}" if change.reasons else ""
        yield f"{change.address} is to be destroyed and made anew{reasons}."
    if rest := [change.address for change in found.replacements[MAX_REPLACEMENTS_NAMED:]]:
        yield f"Also to be destroyed and made anew: {some(rest)}."


def _drift(found: Detection, tf: str) -> Iterator[str]:
    if found.drift:
        what = some([f"{change.address} ({change.reasons[0]})" for change in found.drift])
        yield (
            f"Changed outside the configuration: {what}. To accept that, edit the configuration to match and "
            f"run `{tf} apply -refresh-only`. To undo it, run `{tf} apply`."
        )


_TEXTS: dict[HazardKind, Callable[[Detection, str], Iterator[str]]] = {
    "unrecorded_resource": _unrecorded,
    "state_behind": _state_behind,
    "state_lock": _lock,
    "orphan_process": _orphans,
    "silent_rerun": _rerun,
    "masked_exit_code": _masked_exit_code,
    "replacement": _replacements,
    "drift": _drift,
}
