"""What the last plan does because of what was lost: which new values spread, and who had a lost secret."""

from functools import cached_property

from tfcoroner.phrases import some
from tfcoroner.recovery.rehearsal.imported import PlanReading, lost_attributes
from tfcoroner.recovery.rehearsal.plan import PlannedChange, block_address
from tfcoroner.recovery.rehearsal.rounds import Rounds
from tfcoroner.recovery.rehearsal.search import Search


class Consequences:
    def __init__(self, reading: PlanReading, rounds: Rounds) -> None:
        self._reading, self._rounds = reading, rounds

    def why_replaced(self, planned: PlannedChange) -> str:
        """Returns a sentence about one replacement, with the start of the chain that leads to it."""
        forcing = ", ".join(planned.forcing)
        if causes := self._causes.get(planned.address):
            return f"The plan replaces it, since its {forcing} depends on the new value of {some(causes)}."
        if not forcing:
            return "The plan replaces it."
        if not planned.imports or planned.unknown.intersection(planned.forcing):
            return f"The plan replaces it, because of its {forcing}."
        return (
            f"The plan replaces it, since the import does not give the configured {forcing}. To keep it, add"
            f" `ignore_changes = [{forcing}]` to its lifecycle block, and check again."
        )

    def replaced_by(self, address: str) -> list[str]:
        """Returns what is replaced because this resource gets a new value."""
        return [replaced for replaced, causes in self._causes.items() if address in causes]

    def has_lost_secret(self, search: Search) -> bool:
        planned = self._reading.changes.get(search.address)
        if planned is None or not (planned.creates or planned.imports):
            return False
        schema = self._rounds.schemas.of(planned)
        if not planned.creates:
            # Nothing can have used the secret of a create that never finished.
            return bool(lost_attributes(planned, schema)) and self._was_finished(search)
        generated = (
            planned.unknown.intersection(schema.secrets)
            - self._rounds.block(search.address).expressions.keys()
        )
        return bool(generated) and self._was_finished(search)

    def users(self, address: str) -> list[str]:
        """Returns the objects that exist, and that take a value from this resource or are about to."""
        graph, block = self._rounds.dependencies, self._rounds.block
        return [
            other.address
            for other in self._reading.changes.values()
            if other.existing
            and (other.updates or other.deletes or not block(other.address).only_waits_for(block(address)))
            and graph.uses(other.address, address, not_through=() if other.unknown else self._resource_blocks)
        ]

    def _was_finished(self, search: Search) -> bool:
        """Where its end was not seen, an object that depends on it shows that it finished."""
        return search.is_finished or bool(self.users(search.address))

    @cached_property
    def _resource_blocks(self) -> frozenset[str]:
        return frozenset(map(block_address, self._reading.changes))

    @cached_property
    def _causes(self) -> dict[str, list[str]]:
        """Has, for each replacement that an unknown value forces, the start of that chain."""
        changes = self._reading.changes.values()
        forced = {one.address for one in changes if one.unknown.intersection(one.forcing)}
        origins = [
            one.address
            for one in changes
            if one.address not in forced and self._reading.passes_on(one.address, one.unknown)
        ]
        return {
            address: [origin for origin in origins if self._rounds.dependencies.uses(address, origin)]
            for address in sorted(forced)
        }
