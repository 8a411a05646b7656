"""Looks among stored incidents for the death behind a later run's failure."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.model.next_run import Notice, Obstacle
from tfcoroner.model.recovery import RECOVERY_JSON, FullRecovery
from tfcoroner.outlets.text.recovery import stored_recovery
from tfcoroner.recovery.next_run import existing_notice, is_of, lock_notice
from tfcoroner.store.query import Filters
from tfcoroner.store.reader import StoreReader

if TYPE_CHECKING:
    from tfcoroner.recording.fleet import FleetReader

MAX_INCIDENTS = 200
"""The newest of the project that are looked at."""
MAX_LISTS = 5
LONGEST_RUN_MS = 86_400_000
"""In the bucket, a lock's holder is looked for until this long after it took the lock."""
_SLACK_MS = 60_000


def earlier_deaths(obstacle: Obstacle, reader: "StoreReader | FleetReader") -> list[Notice]:
    filters = Filters(project=obstacle.project)
    living = []
    if obstacle.lock and not isinstance(reader, StoreReader):
        created_ms = int(obstacle.lock.created * 1000)
        filters = replace(filters, since_ms=created_ms - _SLACK_MS, until_ms=created_ms + LONGEST_RUN_MS)
        living = [(run.last, run.silent_seconds) for run in reader.open_runs(filters) if not run.is_lost]
    recent = reader.page(filters, None, MAX_INCIDENTS).incidents
    incidents = [incident for incident in recent if is_of(incident.run, obstacle)]
    if obstacle.lock:
        notice = lock_notice(obstacle, incidents, living, remote=not isinstance(reader, StoreReader))
        return [notice] if notice else []
    return list(_for_existing(obstacle, incidents, reader))


def read_recovery(incident: Incident, reader: "StoreReader | FleetReader") -> FullRecovery:
    if isinstance(reader, StoreReader):
        return stored_recovery(*reader.get_with_attachments(incident.id))
    content = reader.bundle_file(incident.id, RECOVERY_JSON) if incident.recovery else b""
    return stored_recovery(incident, [Attachment(RECOVERY_JSON, content)])


def _for_existing(
    obstacle: Obstacle, incidents: Sequence[Incident], reader: "StoreReader | FleetReader"
) -> Iterator[Notice]:
    """Two deaths in a row can each have left some of them."""
    unexplained = set(obstacle.existing)
    with_lists = [one for one in incidents if one.recovery and one.recovery.counts.total]
    for incident in with_lists[:MAX_LISTS]:
        if not unexplained:
            return
        notice = existing_notice(obstacle, incident, read_recovery(incident, reader).changes)
        if notice and unexplained.intersection(notice.addresses):
            unexplained.difference_update(notice.addresses)
            yield notice
