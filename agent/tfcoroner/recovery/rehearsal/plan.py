"""The parts of `show -json` that the rehearsal reads."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from tfcoroner.logs.syntax.addresses import index

Values = dict[str, Any]
_INDEX = re.compile(index())


def block_address(address: str) -> str:
    """Returns the address of an instance's block in the configuration, which has no keys."""
    return _INDEX.sub("", address)


def is_marked(marks: object) -> bool:
    """Returns whether any part of a value is marked, in a tree such as `after_unknown`."""
    if isinstance(marks, dict):
        return any(map(is_marked, marks.values()))
    return any(map(is_marked, marks)) if isinstance(marks, list) else marks is True


def is_empty(value: object) -> bool:
    return value is None or value in ("", [], {})


def is_same_object(one: Values, other: Values) -> bool:
    """Compares two objects of one type. An ID is not enough, since a name may be used in two regions."""
    texts = [name for name, value in one.items() if isinstance(value, str) and value and other.get(name)]
    return bool(texts) and all(one[name] == other[name] for name in texts)


class Difference(Struct):
    actions: list[str]
    before: Values | None = None
    after: Values | None = None
    after_unknown: Values | bool = {}
    after_sensitive: Values | bool = {}
    replace_paths: list[list[Any]] = []
    importing: Values | None = None


class PlannedChange(Struct):
    address: str
    mode: str
    type: str
    change: Difference
    provider_name: str = ""
    deposed: str | None = None

    @property
    def creates(self) -> bool:
        return "create" in self.change.actions

    @property
    def deletes(self) -> bool:
        return "delete" in self.change.actions

    @property
    def updates(self) -> bool:
        return "update" in self.change.actions

    @property
    def imports(self) -> bool:
        return self.change.importing is not None

    @property
    def existing(self) -> Values:
        """The object as the provider has just read it. It is empty if there is none."""
        return self.change.before or {}

    @property
    def arguments(self) -> Values:
        """The planned values that are known, not empty and not secret. They may be put into an ID."""
        hidden = self.unknown | _marked(self.change.after_sensitive)
        planned = self.change.after or {}
        return {name: value for name, value in planned.items() if name not in hidden and not is_empty(value)}

    @property
    def unknown(self) -> set[str]:
        return _marked(self.change.after_unknown)

    @property
    def updated(self) -> list[str]:
        """The attributes that an update changes."""
        after = self.change.after or {}
        names = self.unknown | {name for name, value in after.items() if value != self.existing.get(name)}
        return sorted(names) if self.updates else []

    @property
    def forcing(self) -> list[str]:
        """The attributes that force its replacement."""
        return sorted({str(path[0]) for path in self.change.replace_paths if path})


def _marked(marks: Values | bool) -> set[str]:
    return {name for name, mark in marks.items() if is_marked(mark)} if isinstance(marks, dict) else set()


class ResourceBlock(Struct):
    address: str = ""
    provider_config_key: str = ""
    expressions: Values = {}
    provisioners: list[Values] = []
    depends_on: list[str] = []

    def only_waits_for(self, other: "ResourceBlock") -> bool:
        """Returns whether `depends_on` names that block of the same module, and no argument does."""
        return other.address in self.depends_on and f'"{other.address}"' not in json.dumps(self.expressions)


class ModuleBlocks(Struct):
    resources: list[ResourceBlock] = []
    module_calls: dict[str, "ModuleCall"] = {}

    def walk(self, prefix: str = "") -> Iterator[tuple[str, ResourceBlock]]:
        yield from ((prefix + block.address, block) for block in self.resources)
        for name, call in self.module_calls.items():
            yield from call.module.walk(f"{prefix}module.{name}.")


class ModuleCall(Struct):
    module: ModuleBlocks = field(default_factory=ModuleBlocks)


class Configuration(Struct):
    root_module: ModuleBlocks = field(default_factory=ModuleBlocks)


class UsedAttribute(Struct):
    resource: str
    attribute: list[Any] = []


class RehearsedPlan(Struct):
    resource_changes: list[PlannedChange] = []
    relevant_attributes: list[UsedAttribute] = []
    """The attributes from which the changes take their values."""
    configuration: Configuration = field(default_factory=Configuration)

    @property
    def changes(self) -> list[PlannedChange]:
        return [change for change in self.resource_changes if change.mode == "managed"]

    def by_address(self) -> dict[str, PlannedChange]:
        return {change.address: change for change in self.changes if not change.deposed}
