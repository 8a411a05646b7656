"""Warns of a misleading exit, and of what a plan is about to do. `recovery/` tells what a run left."""

from collections.abc import Callable, Iterator

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.model.verdict import Hazard, HazardKind
from tfcoroner.phrases import program, some

MAX_REPLACEMENTS_NAMED = 3


def hazards(found: Detection) -> list[Hazard]:
    tf = program(found.tool)
    return [Hazard(kind=kind, text=text) for kind, texts in _TEXTS.items() for text in texts(found, tf)]


def _rerun(found: Detection, tf: str) -> Iterator[str]:
    if found.was_rerun:
        yield (
            "This version's wrapper ran the whole command again without a word, so the job may look healthy."
            f" Check for duplicates with `{tf} plan`, and move to 0.15 or later."
        )


def _masked_exit_code(found: Detection, tf: str) -> Iterator[str]:
    if found.exit_status_misleads:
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
    "silent_rerun": _rerun,
    "masked_exit_code": _masked_exit_code,
    "replacement": _replacements,
    "drift": _drift,
}
