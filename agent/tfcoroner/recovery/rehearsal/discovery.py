"""Finds objects that no known ID imports: in the lists of `query`, and then with data sources."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfcoroner.model.rehearsal import ImportTarget
from tfcoroner.recovery.rehearsal import listing, lookups
from tfcoroner.recovery.rehearsal.blame import plan_errors
from tfcoroner.recovery.rehearsal.candidates import Candidate, region_suffix
from tfcoroner.recovery.rehearsal.core import CoreRunner
from tfcoroner.recovery.rehearsal.imported import PlanReading
from tfcoroner.recovery.rehearsal.plan import PlannedChange, ResourceBlock
from tfcoroner.recovery.rehearsal.schema import TypeSchema
from tfcoroner.recovery.rehearsal.search import ImportProblem, Search


class Wanted(NamedTuple):
    search: Search
    planned: PlannedChange
    block: ResourceBlock
    schema: TypeSchema


class Discovery:
    """It remembers each answer, so that no question is asked twice."""

    def __init__(self, core: CoreRunner, progress: Callable[[str], None]) -> None:
        self._core, self._progress = core, progress
        self._lists: dict[listing.ListRequest, list[listing.ListedObject] | None] = {}
        self._ids: dict[tuple[str, str], str | None] = {}

    def look_for(self, wanted: Sequence[Wanted], reading: PlanReading) -> None:
        """Gives an attempt to each search that exactly one object fits, if that fits no other search."""
        fits = self._in_lists(wanted, reading)
        rest = [
            one
            for one in wanted
            if one.search.wants_attempt and not (fits.get(one.search) or one.search.printed)
        ]
        fits |= self._in_data_sources(rest, reading)
        kinds = {one.search: one.planned.type for one in wanted}
        claims = Counter((kinds[search], one.target) for search, found in fits.items() for one in found)
        for search, found in fits.items():
            if len(found) == 1 and claims[kinds[search], found[0].target] == 1:
                search.try_next(found[0])
            elif found:
                search.reject(ImportProblem.SEVERAL)

    def _in_lists(self, wanted: Sequence[Wanted], reading: PlanReading) -> dict[Search, list[Candidate]]:
        requests = [listing.list_request(one.planned, one.block, one.schema) for one in wanted]
        if new := [one for one in dict.fromkeys(requests) if one and one not in self._lists]:
            self._progress("Listing objects, to find those that have no import yet.")
            whole = listing.whole_lists(new, self._core.query(listing.query_text(new)))
            self._lists |= {request: whole.get(request) for request in new}
        fits = {}
        for (search, planned, _, schema), request in zip(wanted, requests, strict=True):
            # An empty list proves nothing: a provider may not see all that exists.
            if request and (listed := self._lists[request]):
                free = listing.unclaimed(listed, reading.objects[planned.type], reading.built_in_ids)
                found = [one for one in free if listing.matches(planned, one, search.printed)]
                if not (found or search.is_finished):
                    found = [one for one in free if listing.is_half_made(planned, schema, one)]
                fits[search] = [Candidate(one.target, "listed") for one in found]
                if not search.is_finished and all(listing.cannot_be(planned, schema, one) for one in free):
                    search.close(ImportProblem.ABSENT)
        return fits

    def _in_data_sources(
        self, wanted: Sequence[Wanted], reading: PlanReading
    ) -> dict[Search, list[Candidate]]:
        asked = [(one, body) for one in wanted if (body := lookups.data_body(*one[1:]))]
        if new := sorted({(one.planned.type, body) for one, body in asked} - self._ids.keys()):
            self._progress("Reading data sources, to find objects that have no import yet.")
            addresses = {f"data.{one[0]}.tfcoroner_{number}": one for number, one in enumerate(new)}
            read = self._read({address: body for address, (_, body) in addresses.items()})
            self._ids |= {question: read.get(address) for address, question in addresses.items()}
        return {
            search: [Candidate(ImportTarget(id=found + region_suffix(planned, block)), "looked_up")]
            for (search, planned, block, _), body in asked
            if (found := self._ids[planned.type, body])
            and found not in reading.objects[planned.type].keys() | reading.built_in_ids
        }

    def _read(self, bodies: dict[str, str]) -> dict[str, str]:
        run = self._core.read_data(lookups.data_text(bodies), bodies)
        if any(f"{address}: Reading" in run.output for address in bodies):
            return lookups.ids_read(run.output)
        # A block that the provider finds invalid keeps all the others from being read.
        failed = {error.address for error in plan_errors(run)}
        simpler = {
            one: lookups.without_place(body) if one in failed else body for one, body in bodies.items()
        }
        again = {one: body for one, body in simpler.items() if one not in failed or body != bodies[one]}
        return self._read(again) if again and again != bodies else lookups.ids_read(run.output)
