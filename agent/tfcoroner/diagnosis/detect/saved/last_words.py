"""Chooses whose last lines of TF_LOG a verdict quotes."""

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Crashed, Failed, FailedToStart, Succeeded
from tfcoroner.logs.account import Account
from tfcoroner.model.verdict import Evidence, Victim


def last_words(found: Detection, logs: Account) -> dict[str | None, list[Evidence]]:
    """Gives a dead core's, and the dead provider's or else those of the provider that spoke last."""
    fate, victim = found.fate, found.victim or Victim()
    # An error, a trace, or core's reason for a failed start says more.
    if isinstance(fate, Failed | Succeeded | Crashed) or (isinstance(fate, FailedToStart) and fate.reason):
        return {}
    said = {name: lines for name, lines in logs.all(lambda log: log.plugins.last_words.items()) if lines}
    latest = max(filter(None, said), key=lambda name: said[name][0].line or 0, default="")
    names = [None, latest] if victim.role == "core" else [victim.provider or latest]
    return {name: said[name] for name in names if name in said}
