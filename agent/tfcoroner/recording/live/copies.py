"""The daemon's own copies of its open series, by which it takes them up again after a restart.

Each series has a few files, SERIES.N, which hold the records that a reader of the bucket would need. A full
disk must not stop the records, so every error is ignored.
"""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import msgspec

from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.live_record import RedactedLiveRecord, all_changes
from tfcoroner.model.recovery import SeenChanges
from tfcoroner.outlets.delivery.live_bucket import SERIES
from tfcoroner.store.folder import Folder

FOLDER = "live"


class LocalCopies:
    def __init__(self, state_path: Path) -> None:
        self._state_path = state_path

    def load(self) -> dict[str, SeenChanges]:
        """Returns each series with its changes, oldest first."""
        found: defaultdict[str, dict[int, RedactedLiveRecord]] = defaultdict(dict)
        with suppress(OSError), self._folder() as folder:
            folder.remove_partial_files()
            for name in sorted(folder.names(), reverse=True):
                if SERIES.fullmatch(series := name.partition(".")[0]):
                    records = found[series]
                    with suppress(OSError, *BAD_JSON):
                        record = msgspec.json.decode(folder.read(name) or b"", type=RedactedLiveRecord)
                        records[record.sequence] = record
        return {
            series: all_changes(records[max(records)], records.get) if records else SeenChanges()
            for series, records in found.items()
        }

    def keep(self, series: str, place: int, record: RedactedLiveRecord) -> None:
        with suppress(OSError), self._folder() as folder:
            folder.write(f"{series}.{place}", [msgspec.json.encode(record)])

    def forget(self, series: str) -> None:
        with suppress(OSError), self._folder() as folder:
            for name in folder.names():
                if name.partition(".")[0] == series:
                    folder.remove(name)

    def _folder(self) -> Folder:
        with Folder.open(self._state_path) as state:
            return state.child(FOLDER, create=True)
