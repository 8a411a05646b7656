"""The last look at a run, as both reports give it."""

from itertools import groupby

from tfcoroner.model.incident import Incident
from tfcoroner.outlets.reports.wording import seconds_between
from tfcoroner.outlets.text.stacks import owner, render_stacks
from tfcoroner.phrases import duration, sentence

MAX_CHARACTERS = 8000
"""For each process."""
ABOUT = "These were read from outside the process, and hold no values. `stacks.txt` has every frame."


def waits(incident: Incident) -> list[str]:
    return [f"It waited for {one.text}." for one in incident.waiting or ()]


def traces(incident: Incident) -> list[tuple[str, str]]:
    """For each process that was at work, a caption and its folded stacks."""
    found = []
    for (who, time), stacks in groupby(incident.stacks or (), key=lambda one: (owner(one), one.time)):
        age = duration(max(0.0, seconds_between(time, incident.time) or 0.0))
        text = render_stacks(stacks, fold=True).strip()
        if len(text) > MAX_CHARACTERS:
            text = text[:MAX_CHARACTERS].rpartition("\n")[0] + "\n..."
        found.append((sentence(f"{who}, {age} before the end"), text))
    return found
