"""Decides what later evidence may change in an incident that is already final."""

from msgspec.structs import replace

from tfcoroner.model.incident import RedactedIncident


def corrects(earlier: RedactedIncident, latest: RedactedIncident | None) -> bool:
    """Whether later evidence, such as a trace that core held back, explains an unexplained death."""
    if latest is None or latest.cause == earlier.cause:
        return False
    has_proof = latest.cause == "oom_kill" or latest.panic is not None
    return has_proof and earlier.cause in ("vanished", "killed")


def amended(
    earlier: RedactedIncident, latest: RedactedIncident | None, exit_code: int | None, *, final: bool
) -> RedactedIncident:
    """Returns an incident that was not corrected. It only gains the run's status and new kinds of hazard."""
    kinds = {hazard.kind for hazard in earlier.hazards}
    added = [hazard for hazard in (latest.hazards if latest else ()) if hazard.kind not in kinds]
    run = earlier.run if exit_code is None else replace(earlier.run, exit_code=exit_code)
    return replace(earlier, final=earlier.final or final, run=run, hazards=earlier.hazards + added)
