"""Makes a run's live records. They hold only what its incident could, and are redacted in the same way."""

import socket
from typing import NamedTuple

from msgspec.structs import asdict, replace

from tfcoroner.host import procfs
from tfcoroner.logs.account import Account
from tfcoroner.logs.outline.run_record import outline_of_record
from tfcoroner.model.incident import Host, Memory, wall_offset, wall_time
from tfcoroner.model.live_record import SERIES_SECONDS, LiveRecord, RedactedLiveRecord
from tfcoroner.model.recovery import ResourceChange, SeenChanges
from tfcoroner.model.run_record import Snapshot
from tfcoroner.outlets.delivery.live_bucket import new_series
from tfcoroner.recording.lock_holder import described_by_its_lock
from tfcoroner.recovery.arguments import CommandLine
from tfcoroner.recovery.from_watching import workplace
from tfcoroner.redaction.arguments import cut_to_size
from tfcoroner.redaction.changes import redact_addresses, storable_changes
from tfcoroner.redaction.redactor import Redactor


class _Link(NamedTuple):
    """A record that is in the bucket, and that later ones may follow."""

    sequence: int
    start: int
    end: int
    """It holds the run's finished changes from `start` up to here."""
    last: ResourceChange | None


class RecordMaker:
    """Makes the records of one series.

    A record repeats the changes of the shorter ones just before it, as a binary counter carries. So a reader
    needs only a few records however many there are, and each change is sent only a few times.
    """

    def __init__(self, first: Snapshot, heartbeat_seconds: float) -> None:
        self._started = first.time + wall_offset()
        ci = first.record.context.run.ci
        self._secrets, self._redactor = first.secrets, Redactor(first.secrets)
        project = self._redactor.text(ci.project) if ci and ci.project else None
        self.series = new_series(self._started, first.record.key, project)
        self.has_begun = False
        self._heartbeat_seconds = heartbeat_seconds
        self._host = Host(name=socket.gethostname(), boot_id=procfs.boot_id())
        self._sequence = 0
        self._chain: list[_Link] = []
        self._chain_has_the_plan = False
        self._if_sent: tuple[list[_Link], bool] = [], False

    @property
    def depth(self) -> int:
        """How many records a reader needs for the changes that have been sent."""
        return len(self._chain)

    def has_room_for(self, snapshot: Snapshot) -> bool:
        """A step of the clock ends a series too, since readers find it by its times."""
        return -1 < snapshot.time + wall_offset() - self._started < SERIES_SECONDS

    def make(self, snapshot: Snapshot) -> RedactedLiveRecord:
        """A request that failed may still have arrived, so nothing ever follows it or reuses its number."""
        if snapshot.secrets != self._secrets:
            self._secrets, self._redactor = snapshot.secrets, Redactor(snapshot.secrets)
        self._sequence += self.has_begun
        seen = snapshot.changes or SeenChanges()
        chain = self._links_to_keep(seen)
        start, end = chain[-1].end if chain else 0, len(seen.finished)
        link = _Link(self._sequence, start, end, seen.finished[-1] if end else None)
        is_link = self.has_begun and (end > start or not chain)
        self._if_sent = [*chain, link] if is_link else chain, seen.planned is not None
        changes = replace(
            seen,
            finished=storable_changes(self._redactor, seen.finished[start:]),
            unfinished=storable_changes(self._redactor, seen.unfinished),
            planned=None if chain else self._redacted_plan(seen.planned),
        )
        clean = self._redactor.struct(self._draft(snapshot))
        clean.run.command_line = cut_to_size(clean.run.command_line)
        follows = chain[-1].sequence if chain else None
        return RedactedLiveRecord(**asdict(replace(clean, follows=follows, changes=changes)))

    def note_sent(self) -> None:
        """The record that was last made is in the bucket."""
        self.has_begun = True
        self._chain, self._chain_has_the_plan = self._if_sent

    def _links_to_keep(self, seen: SeenChanges) -> list[_Link]:
        finished = seen.finished
        chain = list(self._chain) if self._chain_has_the_plan == (seen.planned is not None) else []
        while chain:
            link = chain[-1]
            # "Apply complete!" takes changes off the list again.
            is_current = link.end <= len(finished) and (not link.end or finished[link.end - 1] is link.last)
            if is_current and link.end - link.start >= 2 * (len(finished) - link.end):
                break
            chain.pop()
        return chain

    def _redacted_plan(self, planned: dict[str, str] | None) -> dict[str, str] | None:
        if planned is None:
            return None
        return dict(zip(redact_addresses(self._redactor, list(planned)) or (), planned.values(), strict=True))

    def _draft(self, snapshot: Snapshot) -> LiveRecord:
        record = outline_of_record(snapshot.record)
        run, first = record.context.run, record.processes[0]
        return LiveRecord(
            sequence=self._sequence,
            time=wall_time(snapshot.time),
            heartbeat_seconds=self._heartbeat_seconds,
            host=self._host,
            run=replace(run, started=wall_time(first.started), exit_code=record.exit_code),
            place=workplace(record, Account(), CommandLine(run.command_line, run.command)),
            provider_versions=record.provider_versions,
            locks=record.context.locks,
            lock_holder=described_by_its_lock(record),
            core_ended=record.ended is not None,
            memory=Memory(
                peak_bytes=record.peak_bytes or None,
                limit_bytes=record.limit_bytes,
                limit_scope=record.limit_scope,
                provider_processes=record.most_at_once,
            ),
            resident_bytes=snapshot.samples[-1].total if snapshot.samples else None,
            changes=SeenChanges(),
        )
