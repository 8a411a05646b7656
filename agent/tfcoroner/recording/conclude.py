"""Turns a snapshot of a run into its conclusion. Every incident, of `watch` or of `run`, is made here."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.live.detect import outcome
from tfcoroner.diagnosis.explain import opens_an_incident
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.past_run import Outcome
from tfcoroner.model.run_record import Snapshot
from tfcoroner.recording.keeping import detect_from_outline
from tfcoroner.settings import Settings

if TYPE_CHECKING:
    from tfcoroner.store.writer import Store


class Conclusion(Struct, frozen=True):
    """What happened to a run. Only `incident` and `files` are redacted."""

    found: Detection
    outcome: Outcome
    incident: RedactedIncident | None = None
    files: list[Attachment] = []

    def counted_in(self, store: "Store") -> "Conclusion":
        """Returns a copy whose incident says how often the store has seen the same death."""
        if self.incident is None:
            return self
        history, past_runs = store.history(self.incident), self.found.past_runs
        history = replace(history, last_good_version=past_runs and past_runs.last_good_version)
        return replace(self, incident=replace(self.incident, history=history))


def conclude(snapshot: Snapshot, settings: Settings, known_id: str | None = None) -> Conclusion:
    """Judges a run, and makes its incident if it has one. `known_id` is the ID of an earlier draft."""
    kept, found = detect_from_outline(snapshot, settings)
    if not opens_an_incident(found):
        return Conclusion(found, outcome(found))
    # Most runs open no incident, and should not pay for these imports.
    from tfcoroner.recording.incident import draft, publish
    from tfcoroner.recording.past_runs import with_past_runs

    found = with_past_runs(found, kept, settings)
    return Conclusion(found, outcome(found), *publish(draft(kept, found, known_id), kept, found, settings))
