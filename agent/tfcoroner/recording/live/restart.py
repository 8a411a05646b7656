"""Takes up the series that an earlier daemon left open."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tfcoroner.model.recovery import SeenChanges
from tfcoroner.model.run_record import RunRecord, Snapshot
from tfcoroner.outlets.delivery.live_bucket import run_of
from tfcoroner.recording.live.copies import LocalCopies
from tfcoroner.recording.live.publisher import Publisher
from tfcoroner.tracking.changes import RESTARTED
from tfcoroner.tracking.run import LiveRun


def take_up(
    copies: LocalCopies,
    publisher: Publisher,
    runs: Mapping[str, LiveRun],
    of_earlier_boot: Sequence[RunRecord],
    cut_off: Sequence[Snapshot],
) -> list[Snapshot]:
    """An incident replaces its run's records, so it must get their changes. Returns `cut_off` with them."""
    # These get no incident, and did go down with the machine.
    lost = {record.key for record in of_earlier_boot if record.ended is None}
    changes: dict[str, SeenChanges] = {}
    for series, seen in copies.load().items():
        key = run_of(series)
        if key in lost:
            copies.forget(series)
            continue
        publisher.inherit(series)
        if seen.finished or seen.unfinished:
            changes[key] = replace(seen, gaps=[RESTARTED], until=None)
            if key in runs:
                runs[key].changes.before_restart = [*seen.finished, *seen.unfinished]
    return [replace(one, changes=changes.get(one.record.key)) for one in cut_off]
