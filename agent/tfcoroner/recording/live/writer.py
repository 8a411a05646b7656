"""Writes one run's records and its last word. Only one thread at a time may use a writer."""

import threading
from typing import TYPE_CHECKING

from tfcoroner.model.run_record import Snapshot
from tfcoroner.outlets.delivery.failure import DeliveryError
from tfcoroner.outlets.delivery.live_bucket import LastWord, LiveBucket

if TYPE_CHECKING:
    from tfcoroner.recording.live.copies import LocalCopies
    from tfcoroner.recording.live.records import RecordMaker


class RunWriter:
    """Its methods raise UserError, and may then be called again."""

    def __init__(self, bucket: LiveBucket, heartbeat_seconds: float, copies: "LocalCopies | None") -> None:
        self.unclosed: list[str] = []
        """Each series that may be in the bucket with no last word, oldest first."""
        self.was_heard = False
        self._bucket, self._heartbeat_seconds, self._copies = bucket, heartbeat_seconds, copies
        self._maker: RecordMaker | None = None
        self._opening = threading.Lock()
        self._is_closed = False

    def write(self, snapshot: Snapshot, *, has_news: bool) -> None:
        from tfcoroner.recording.live.records import RecordMaker

        maker = self._maker
        if maker is None or not maker.has_room_for(snapshot):
            maker = self._maker = RecordMaker(snapshot, self._heartbeat_seconds)
        record, depth = maker.make(snapshot), maker.depth
        with self._opening:
            if self._is_closed:
                return
            if is_new := maker.series not in self.unclosed:
                self.unclosed = [*self.unclosed, maker.series]
        if self._copies and is_new:
            self._copies.keep(maker.series, 0, record)
        self._bucket.send(maker.series, record)
        maker.note_sent()
        self.was_heard = True
        if self._copies and record.sequence and (has_news or maker.depth != depth):
            is_link = record.follows is None or bool(record.changes.finished)
            self._copies.keep(maker.series, maker.depth + (not is_link), record)
        for earlier in self.unclosed[:-1]:
            self._bucket.close(earlier, "left")
            self._forget(earlier)

    def close(self, word: LastWord) -> None:
        """Unlike the other methods, this may be called while another thread is in `write`."""
        with self._opening:
            self._is_closed = True
        try:
            for series in self.unclosed:
                self._bucket.close(series, word)
                self._forget(series)
        except DeliveryError as error:
            # A bucket that takes no live records has none to close.
            if error.is_refusal and not self.was_heard:
                self.abandon()
            raise

    def abandon(self) -> None:
        for series in self.unclosed:
            self._forget(series)

    def _forget(self, series: str) -> None:
        self.unclosed = [one for one in self.unclosed if one != series]
        if self._copies:
            self._copies.forget(series)
