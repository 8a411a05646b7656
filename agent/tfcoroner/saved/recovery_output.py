"""What `recover` prints about the recoveries that it found, as text and as JSON."""

from collections.abc import Sequence

from msgspec.structs import asdict

from tfcoroner.outlets.text.terminal import printable, render_notice, render_origin, render_recovery
from tfcoroner.saved.recoveries import RunRecovery, combined


def heading(run: RunRecovery) -> str:
    """Says whose recovery it is. It is empty for the only run of a log."""
    if run.incident:
        return render_origin(run.incident, is_of_another_job=run.is_of_another_job)
    return f"Unit {printable(run.unit)}:" if run.unit else ""


def recoveries_text(runs: Sequence[RunRecovery]) -> str:
    paragraphs = []
    for run in runs:
        own = [render_recovery(run.recovery)] if run.recovery.steps or not run.notices else []
        paragraphs += [heading(run), *map(render_notice, run.notices), *own]
    return "\n\n".join(filter(None, paragraphs))


def recoveries_json(runs: Sequence[RunRecovery]) -> dict[str, object]:
    units = [{"unit": run.unit, **asdict(combined([run]))} for run in runs if run.unit]
    notices, incident = [one for run in runs for one in run.notices], runs[0].incident
    origin = incident and {"id": incident.id, "time": incident.time, "run": incident.run}
    return {**asdict(combined(runs)), "incident": origin, "notices": notices, "units": units}
