"""Keeps what `explain` tells a job besides its incidents. One thread changes it, and any may read it."""

from typing import TYPE_CHECKING

from tfcoroner.model.next_run import Notice
from tfcoroner.model.run_record import Snapshot
from tfcoroner.recording.access import Caller, JobIdentities, Match
from tfcoroner.recording.retries import Retries
from tfcoroner.settings import Settings
from tfcoroner.store.history.inbox import Entry

if TYPE_CHECKING:
    from tfcoroner.diagnosis.detect.detection import Detection
    from tfcoroner.recording.failure_notes import FailureNote

MAX_REMARKS = 32


class FailureNotes:
    def __init__(self, settings: Settings) -> None:
        self.retries = Retries()
        self._settings = settings
        self._tickets = JobIdentities()
        self._by_run: dict[str, FailureNote] = {}

    def note_end(self, snapshot: Snapshot, found: "Detection", entry: Entry) -> None:
        self.retries.note(entry.run, entry.job)
        self._tickets.note_run(snapshot.record)
        if entry.run.outcome != "failed":
            return
        from tfcoroner.recording.failure_notes import remark_on

        if remark := remark_on(found, snapshot.secrets):
            self._by_run[snapshot.record.key] = remark
            self._tickets.issue(snapshot.record.key, snapshot.record)
        for key in list(self._by_run)[:-MAX_REMARKS]:
            self._tickets.withdraw(key)
            del self._by_run[key]

    def notices(self, caller: Caller, working_tree: str | None, match: Match) -> list[Notice]:
        """Of the runs that match the caller in that way, oldest first."""
        from tfcoroner.recording.failure_notes import notices_of

        keys = [key for key, how in self._tickets.matches(caller, working_tree).items() if how is match]
        return [one for key in reversed(keys) for one in notices_of(self._by_run.get(key), self._settings)]
