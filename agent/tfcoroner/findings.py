"""Puts together what diagnosis and recovery each make of a run. Neither of them imports the other."""

from collections.abc import Sequence

from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Death, Failed, Interrupted, Succeeded
from tfcoroner.diagnosis.detect.live.detect import detect
from tfcoroner.diagnosis.explain import explain
from tfcoroner.logs.facts import ScannedLog
from tfcoroner.model.next_run import Obstacle
from tfcoroner.model.run_record import Snapshot
from tfcoroner.model.verdict import Verdict
from tfcoroner.recovery.from_watching import watched_aftermath
from tfcoroner.recovery.hazards import hazards
from tfcoroner.recovery.obstacle import obstacle
from tfcoroner.recovery.proof import Loss
from tfcoroner.recovery.several_runs import aftermaths
from tfcoroner.recovery.steps import recovery


def examine_watched(snapshot: Snapshot, logs: Sequence[ScannedLog]) -> Detection:
    """Returns what happened to a watched run, and what it has left behind."""
    found = detect(snapshot, logs)
    return replace(found, aftermath=watched_aftermath(snapshot, found.account, _loss(found)))


def examine_saved(detections: Sequence[Detection]) -> list[Detection]:
    """Adds to each run of some saved logs what is left in its state once the logs end."""
    runs = detections[0].account.all_runs
    left = aftermaths(runs, {found.account: _loss(found) for found in detections})
    for found in detections:
        if found.unit:
            place = left[found.account].place
            place.directory = place.unit = found.unit
    return [replace(found, aftermath=left[found.account]) for found in detections]


def verdict_on(found: Detection) -> Verdict:
    """Returns the whole verdict. Its steps get their command lines in `outlets/commands.py`."""
    verdict, left = explain(found), found.aftermath
    # A log that ends at a plan, or shows no run at all, proves nothing safe. Nor does it call for a recovery.
    shows_damage = left.needs_mending or left.tainted
    shows_a_run = found.context is not None or found.account.shows_terraform
    shows_a_failure = shows_a_run and not isinstance(found.fate, Succeeded)
    if not (isinstance(found.fate, Death | Interrupted) or (shows_damage and shows_a_failure)):
        return verdict
    return replace(verdict, hazards=[*hazards(left), *verdict.hazards], recovery=recovery(left))


def obstacle_met(found: Detection) -> Obstacle | None:
    """Returns what the run failed on, if an earlier death may have left that there."""
    if not isinstance(found.fate, Failed):
        return None
    return obstacle(found.fate.problem, found.aftermath, found.context.run if found.context else None)


def _loss(found: Detection) -> Loss | None:
    return Loss(victim=found.victim) if isinstance(found.fate, Death) else None
