"""Asks the history about a run that died, before its verdict is built."""

from contextlib import suppress

from msgspec.structs import replace

from tfcoroner.capacity.comparison import summarize_past_runs
from tfcoroner.diagnosis.causes import cause_of
from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.model.run_record import Snapshot
from tfcoroner.recording.history_record import End, past_run, version_key
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.settings import Settings
from tfcoroner.store.history.keeper import as_os_errors, has_history, open_history

GOOD_RUNS = 10
PATIENCE_SECONDS = 0.5
"""An incident does not wait long for a history that another process holds."""


def with_past_runs(found: Detection, snapshot: Snapshot, settings: Settings) -> Detection:
    """A history that cannot be read counts as empty."""
    record, victim = snapshot.record, found.victim
    end = End("crashed", found.version, cause_of(found).name, victim, found.oom_kills)
    died = past_run(record, end, Redactor(snapshot.secrets))
    good, version = [], None
    with suppress(OSError):
        if has_history(settings.state_path):
            with open_history(settings.state_path, patience=PATIENCE_SECONDS) as history:
                with suppress(OSError), as_os_errors():
                    history.take_in()
                good = history.tables.runs.latest_good(died, GOOD_RUNS) if died.directory else []
                if victim and victim.provider_address:
                    key = version_key(record, victim.provider_address)
                    version = history.tables.good_versions.last_other_than(victim.provider_version, key)
    return replace(found, past_runs=replace(summarize_past_runs(died, good), last_good_version=version))
