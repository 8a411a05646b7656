"""Says in one sentence each what a run left behind, for programs and for outlets with no room for steps."""

from collections.abc import Callable, Iterator

from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.model.aftermath import Aftermath
from tfcoroner.model.verdict import Hazard, HazardKind
from tfcoroner.phrases import argument, program, some
from tfcoroner.recovery.resource_types import is_in_a_cloud

MAX_ORPHANS_NAMED = 20


def hazards(left: Aftermath) -> list[Hazard]:
    tf = program(left.place.tool)
    return [Hazard(kind=kind, text=text) for kind, texts in _TEXTS.items() for text in texts(left, tf)]


def _unrecorded(left: Aftermath, tf: str) -> Iterator[str]:
    creating = [change.address for change in left.unfinished_creates]
    if left.left_test_objects:
        yield "The objects that `test` had created are in no state. Remove them by hand."
    elif in_a_cloud := [address for address in creating if is_in_a_cloud(resource_type(address))]:
        address = argument(in_a_cloud[0] if len(in_a_cloud) == 1 else None, "ADDRESS")
        yield (
            f"{some(in_a_cloud)} may exist but not be in the state. Look before you apply again; "
            f"`{tf} import {address} ID` adopts it."
        )
    elif creating:
        yield f"The state lacks {some(creating)}. That is in no cloud, and the next apply creates it."
    elif _may_lack_others(left) and "-destroy" not in left.place.arguments:
        yield (
            "If a resource was being created, it may exist but not be in the state. Look for a `Creating...`"
            f" with no completion in the job's log; `{tf} import ADDRESS ID` adopts it."
        )


def _may_lack_others(left: Aftermath) -> bool:
    """A log that shows no apply has gaps too, but gives no cause for a warning."""
    return bool(left.gaps) and left.operation is not None


def _state_behind(left: Aftermath, tf: str) -> Iterator[str]:
    unsaved = [change.address for change in left.changes if change.status == "finished"]
    if left.unsaved_state:
        push = f" Save errored.tfstate, and run `{tf} state push errored.tfstate`."
        push *= left.unsaved_state == "in_file"
        yield f"The backend's state lacks this run's changes. Another apply now would fork it.{push}"
    elif unsaved or (left.end == "died" and _may_lack_others(left)):
        what = f"the finished changes to {some(unsaved, len(unsaved) + left.unlisted)}" if unsaved else None
        yield (
            f"The state may lack {what or 'changes that had finished'}: it is saved only now and then. "
            f"`{tf} plan` shows what it would do again."
        )


def _lock(left: Aftermath, tf: str) -> Iterator[str]:
    if left.lock_may_be_held and left.place.backend == "consul":
        yield "The state's lock may still be held. Consul releases it by itself within 20 seconds."
    elif left.lock_may_be_held:
        lock = "ORGANIZATION/WORKSPACE" if left.place.backend in ("cloud", "remote") else left.lock_id
        command = f"{tf} force-unlock {argument(lock, 'LOCK_ID')}"
        yield f"A remote state's lock may still be held. Once no run is going, use `{command}`."


def _orphans(left: Aftermath, tf: str) -> Iterator[str]:
    if orphans := left.orphans:
        pids = " ".join(map(str, orphans[:MAX_ORPHANS_NAMED]))
        count = "One process is" if len(orphans) == 1 else f"{len(orphans)} processes are"
        yield f"{count} still running without core. On the runner's host, `kill {pids}` ends that."


_TEXTS: dict[HazardKind, Callable[[Aftermath, str], Iterator[str]]] = {
    "unrecorded_resource": _unrecorded,
    "state_behind": _state_behind,
    "state_lock": _lock,
    "orphan_process": _orphans,
}
