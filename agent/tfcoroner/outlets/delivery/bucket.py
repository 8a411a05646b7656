"""The fleet's incidents in a bucket. Its layout is public and never changes.

    v1/incidents/ID.json
    v1/bundles/ID.tar.gz
    v1/index/COUNTDOWN_ID_PROVIDER_PROJECT_CAUSE    empty; written last
    v1/checks/TIME-RANDOM                           empty; from `doctor --try-upload`

Buckets list keys in rising order, so the index counts time down, and its keys hold what most filters need.
"""

import itertools
import logging
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from tfcoroner.errors import UserError
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.outlets.delivery.keys import LAST_MS, countdown, tag
from tfcoroner.outlets.delivery.object_store import Location
from tfcoroner.redaction.ids import mark_if_it_kept_secret_ids
from tfcoroner.settings import Settings
from tfcoroner.store.query import (
    CORE,
    DEFAULT_LIMIT,
    Facets,
    Filters,
    Page,
    Position,
    normal_prefix,
    only_match,
)
from tfcoroner.store.record import ID, MAX_FILE_BYTES, MAX_LINE_BYTES

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_INCIDENTS, _BUNDLES, _INDEX = "v1/incidents", "v1/bundles", "v1/index"
_CHECKS = "v1/checks"
_INDEX_KEY = re.compile(rf"(\d{{13}})_({ID.pattern})_([0-9a-f]+)_([0-9a-f]+)_(\w+)", re.ASCII)
_PARALLEL_READS = 8
_REMEMBERED_INCIDENTS = 1000
_log = logging.getLogger(__name__)


class Bucket:
    """The uploading side. It needs only the right to create objects."""

    def __init__(self, settings: Settings) -> None:
        self._location = Location(settings)
        self._first_causes: dict[str, str] = {}
        """By incident, of the latest that were sent."""

    def send(self, incident: RedactedIncident, attachments: Sequence[Attachment]) -> None:
        from tfcoroner.outlets.bundle.archive import bundle_bytes

        objects = {
            f"{_BUNDLES}/{incident.id}.tar.gz": bundle_bytes(incident, attachments),
            f"{_INCIDENTS}/{incident.id}.json": msgspec.json.encode(incident),
        }
        is_correction = self._first_causes.setdefault(incident.id, incident.cause) != incident.cause
        if len(self._first_causes) > _REMEMBERED_INCIDENTS:
            del self._first_causes[next(iter(self._first_causes))]
        if not is_correction:
            self._location.create(objects)
        elif not self._location.replace(objects):
            _log.warning("Incident %s was corrected, but its upload may not be overwritten.", incident.id)
            self._location.create(objects)
        self._location.create({index_key(incident): b""})

    def check_credentials(self) -> None:
        """As far as that can be done with no request."""
        with self._location.plain_errors():
            self._location.connect(retries=0)

    def try_a_write(self) -> str:
        """Returns the address of the empty object that it wrote."""
        key = f"{_CHECKS}/{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(3).hex()}"
        self._location.create({key: b""})
        return f"{self._location.url}/{key}"


class BucketReader:
    """The reading side, which answers as StoreReader does."""

    def __init__(self, settings: Settings) -> None:
        self._location = Location(settings)
        self.place = self._location.url
        with self._location.plain_errors():
            self._store: ObjectStore = self._location.connect(retries=2)

    def page(
        self, filters: Filters | None = None, cursor: str | None = None, limit: int = DEFAULT_LIMIT
    ) -> Page:
        from concurrent.futures import ThreadPoolExecutor

        after = Position.from_cursor(cursor) if cursor else None
        filters = filters or Filters()
        found: list[tuple[Position, RedactedIncident | None]] = []
        with self._location.plain_errors(), ThreadPoolExecutor(_PARALLEL_READS) as pool:
            positions = self._positions(filters, after)
            # The index's keys hold no signature, role or version, so those are tested on what is read.
            while len(found) < limit and (batch := list(itertools.islice(positions, limit - len(found)))):
                read = zip(batch, pool.map(self.read, [position.id for position in batch]), strict=True)
                found += [(place, each) for place, each in read if not each or filters.has_facets_of(each)]
            has_more = next(positions, None) is not None
        return Page(
            [incident for _, incident in found if incident],
            next=found[-1][0].cursor if has_more else None,
            damaged=[position.id for position, incident in found if not incident],
        )

    def get(self, prefix: str | None = None) -> RedactedIncident:
        with self._location.plain_errors():
            incident_id = self._find(prefix)
            incident = self.read(incident_id)
        if incident is None:
            raise UserError(f"Incident {incident_id} is missing or damaged in {self.place}.")
        return incident

    def bundle_chunks(self, incident_id: str) -> Iterator[bytes]:
        with self._location.plain_errors():
            yield from map(bytes, self._store.get(f"{_BUNDLES}/{incident_id}.tar.gz").stream())

    def bundle_file(self, incident_id: str, path: str) -> bytes:
        """Empty if the bundle is damaged, or has no such file of a size that the store would keep."""
        import io
        import tarfile
        import zlib

        content = io.BytesIO(b"".join(self.bundle_chunks(incident_id)))
        with (
            suppress(tarfile.TarError, zlib.error, OSError, EOFError),
            tarfile.open(fileobj=content, mode="r:gz") as bundle,
        ):
            for member in bundle:
                if member.size > MAX_FILE_BYTES:
                    break
                if member.name == f"{incident_id}/{path}" and member.isfile():
                    return (bundle.extractfile(member) or io.BytesIO()).read()
        return b""

    def _find(self, prefix: str | None) -> str:
        if prefix is None:
            ids = [newest.id for newest in itertools.islice(self._positions(Filters(), None), 1)]
            return only_match(None, ids, self.place)
        start = normal_prefix(prefix)
        ids = []
        if re.fullmatch(r"[0-9][0-9a-fTZ-]*", start):
            ids = [each for each in itertools.islice(self.ids_from(start), 2) if each.startswith(start)]
        return only_match(start, ids, self.place)

    def ids_from(self, start: str) -> Iterator[str]:
        """Lists the IDs that begin with `start` or sort after it, oldest first."""
        names = (name.removesuffix(".json") for name in self._names(_INCIDENTS, after=start))
        return filter(ID.fullmatch, names)

    def _positions(self, filters: Filters, after: Position | None) -> Iterator[Position]:
        starts = [countdown(filters.until_ms)] if filters.until_ms is not None else []
        if after:
            starts.append(f"{countdown(after.time_ms)}_{after.id}_z")
        wanted = (
            tag("") if filters.role == CORE else filters.provider and tag(filters.provider),
            filters.project and tag(filters.project),
            filters.cause,
        )
        seen = set()
        for name in self._names(_INDEX, after=max(starts, default=None)):
            if not (key := _INDEX_KEY.fullmatch(name)):
                continue
            position = Position(LAST_MS - int(key[1]), key[2])
            if filters.since_ms is not None and position.time_ms < filters.since_ms:
                return
            matches = all(want in (None, has) for want, has in zip(wanted, key.groups()[2:], strict=True))
            # A corrected incident has a key for each of its causes.
            if matches and position.id not in seen:
                seen.add(position.id)
                yield position

    def _names(self, folder: str, *, after: str | None) -> Iterator[str]:
        """In rising order. Each request gives up to 1,000, and the next is made only if it is needed."""
        listing = self._store.list(folder, offset=after and f"{folder}/{after}")
        names = (each["path"].removeprefix(f"{folder}/") for chunk in listing for each in chunk)
        return names if self._location.lists_in_order else iter(sorted(names))

    def read(self, incident_id: str) -> RedactedIncident | None:
        try:
            result = self._store.get(f"{_INCIDENTS}/{incident_id}.json")
            if result.meta["size"] > MAX_LINE_BYTES:
                return None
            incident = msgspec.json.decode(bytes(result.bytes()), type=RedactedIncident)
            Position.of(incident)
        except (FileNotFoundError, *BAD_JSON):
            return None
        mark_if_it_kept_secret_ids(incident, None)
        return incident if incident.id == incident_id else None


def index_key(incident: RedactedIncident) -> str:
    facets = Facets.of(incident)
    tags = f"{tag(facets.provider or '')}_{tag(facets.project or '')}"
    return f"{_INDEX}/{countdown(Position.of(incident).time_ms)}_{incident.id}_{tags}_{facets.cause}"
