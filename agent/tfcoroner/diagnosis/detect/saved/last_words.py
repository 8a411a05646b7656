"""Chooses whose last lines of TF_LOG a verdict quotes."""

import re

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Crashed, Failed, FailedToStart, Succeeded, Unclear
from tfcoroner.logs.account import Account
from tfcoroner.logs.terraform.last_lines import WAITING
from tfcoroner.model.verdict import Evidence, Victim


def last_words(found: Detection, logs: Account) -> dict[str | None, list[Evidence]]:
    """Gives those of a core that died, waited or spoke alone, and the dead or else the latest provider's."""
    fate, victim = found.fate, found.victim or Victim()
    # An error, a trace, or core's reason for a failed start says more.
    if isinstance(fate, Failed | Succeeded | Crashed) or (isinstance(fate, FailedToStart) and fate.reason):
        return {}
    said = {name: lines for name, lines in logs.all(lambda log: log.plugins.last_words.items()) if lines}
    latest = max(filter(None, said), key=lambda name: said[name][0].line or 0, default="")
    was_waiting = victim.role is None and None in said and re.match(WAITING, said[None][0].text)
    spoke_alone = isinstance(fate, Unclear) and not latest
    names = (
        [None, latest] if victim.role == "core" or was_waiting or spoke_alone else [victim.provider or latest]
    )
    return {name: said[name] for name in names if name in said}
