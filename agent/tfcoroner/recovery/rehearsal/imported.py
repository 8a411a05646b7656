"""Judges an import that a plan accepted. It may still have named the wrong object, or do harm."""

import re
from collections import defaultdict

from tfcoroner.recovery.rehearsal.listing import contradicts
from tfcoroner.recovery.rehearsal.plan import (
    PlannedChange,
    RehearsedPlan,
    ResourceBlock,
    Values,
    is_empty,
    is_same_object,
)
from tfcoroner.recovery.rehearsal.schema import TypeSchema
from tfcoroner.recovery.rehearsal.search import ImportProblem, Search

_BUILT_IN = re.compile(r"default_\w+_id")
_NAMING = frozenset({"name", "region", "project"})


class PlanReading:
    """A plan, indexed for look-ups."""

    def __init__(self, plan: RehearsedPlan) -> None:
        self.plan, self.changes = plan, plan.by_address()
        self.objects: defaultdict[str, defaultdict[object, list[Values]]] = defaultdict(
            lambda: defaultdict(list)
        )
        """The objects that exist, by type and then by ID."""
        self._holders: dict[int, PlannedChange] = {}
        for change in plan.changes:
            if existing := change.existing:
                self.objects[change.type][existing.get("id")].append(existing)
                self._holders[id(existing)] = change
        self.built_in_ids = {
            value
            for change in plan.changes
            for name, value in change.existing.items()
            if _BUILT_IN.fullmatch(name) and isinstance(value, str)
        }
        """Those of objects that came with another one, as a VPC's default route table does."""
        self._used: defaultdict[str, set[str | None]] = defaultdict(set)
        for used in plan.relevant_attributes:
            self._used[used.resource].add(str(used.attribute[0]) if used.attribute else None)

    def other_holders(self, planned: PlannedChange) -> list[PlannedChange]:
        """Returns the changes at other addresses that concern the same real object."""
        alike = self.objects[planned.type][planned.existing.get("id")]
        same = [one for one in alike if one is not planned.existing and is_same_object(one, planned.existing)]
        return [self._holders[id(one)] for one in same]

    def passes_on(self, address: str, attributes: set[str]) -> bool:
        """Returns whether some change takes a value from one of these attributes."""
        used = self._used[address] | self._used[address.removesuffix("]").rpartition("[")[0]]
        return bool(attributes) and (None in used or not used.isdisjoint(attributes))


def lost_attributes(planned: PlannedChange, schema: TypeSchema) -> list[str]:
    """Returns the secrets of an imported object, if the provider could read none of them back.

    An empty text was read, and means that the object has no such secret.
    """
    is_lost = planned.imports and all(planned.existing.get(name) is None for name in schema.secrets)
    planned_values = planned.change.after or {}
    return [name for name in schema.secrets if is_empty(planned_values.get(name))] if is_lost else []


def import_problem(
    search: Search, planned: PlannedChange, block: ResourceBlock, schema: TypeSchema, reading: PlanReading
) -> ImportProblem | None:
    assert search.attempt
    if not planned.imports:
        return ImportProblem.NOT_PLANNED
    is_given = search.attempt.source == "given"
    # Such a type takes its secret as the ID, and would store the placeholder that it prints.
    if not is_given and search.attempt.target.id in [
        planned.existing.get(name, ()) for name in schema.secrets
    ]:
        return ImportProblem.NO_VALUE
    differing = {
        name for name in planned.forcing if not is_empty(planned.existing.get(name))
    } - planned.unknown
    if differing & (_NAMING | schema.identity.keys()):
        return ImportProblem.OTHER_OBJECT
    if search.attempt.source == "looked_up" and contradicts(planned):
        return ImportProblem.UNSEARCHED
    if search.lives_only_in_state:
        is_needless = planned.deletes and not planned.unknown.intersection(planned.forcing)
        is_used = reading.passes_on(search.address, planned.unknown)
        return ImportProblem.NO_IMPORT if is_needless and not is_used else None
    # Two blocks may well make one object, so a printed ID is refused only if the plan would delete it.
    if any(
        search.is_found or (other.deletes and not other.imports) for other in reading.other_holders(planned)
    ):
        return ImportProblem.TAKEN
    # An unknown value may yet come with a parent's import, so that case waits for the last plan.
    if search.is_found and planned.deletes and not planned.unknown.intersection(planned.forcing):
        return ImportProblem.FOUND_BUT_REPLACED
    if block.provisioners and not search.is_finished and not is_given:
        return ImportProblem.PROVISIONER
    if reading.passes_on(search.address, set(lost_attributes(planned, schema))):
        return ImportProblem.SECRET_USED
    return None
