"""The real state as `state pull` gave it, and copies of it with some objects moved out of the way."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from tfcoroner.errors import UserError
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.recovery.blocks import hcl_literal

_Json = dict[str, Any]
_REPLACED = "_replaced"


class StoredObject(NamedTuple):
    id: str | None
    is_tainted: bool
    spare_address: str
    """An address that the configuration lacks. The next apply destroys an object that is moved there."""


class State:
    def __init__(self, pulled: bytes) -> None:
        try:
            self._content = msgspec.json.decode(pulled.strip() or b"{}", type=_Json)
        except BAD_JSON:
            raise UserError("`state pull` printed something that is not a state.") from None
        self._resources: list[_Json] = self._content.get("resources") or []
        self.objects: dict[str, StoredObject] = {}
        self.deposed_ids: set[tuple[str, str | None]] = set()
        for resource in self._resources:
            for instance in resource["instances"] if resource["mode"] == "managed" else ():
                address, values = _address(resource, instance), instance.get("attributes") or {}
                # Core prints the name of an object whose type has no ID.
                printed = values.get("id", values.get("name"))
                stored_id = None if printed is None else str(printed)
                if instance.get("deposed"):
                    self.deposed_ids.add((address, stored_id))
                else:
                    spare = _address(_renamed(resource), instance)
                    self.objects[address] = StoredObject(
                        stored_id, instance.get("status") == "tainted", spare
                    )

    def edited(self, moves: Mapping[str, str | None]) -> bytes:
        """Returns the state as `state mv` would leave it, or `state rm` where the new address is None."""
        resources = []
        for resource in self._resources:
            kept, moved = [], []
            for instance in resource["instances"]:
                address = _address(resource, instance)
                if resource["mode"] != "managed" or instance.get("deposed") or address not in moves:
                    kept.append(instance)
                elif moves[address]:
                    moved.append(instance)
            parts = [resource | {"instances": kept}, _renamed(resource) | {"instances": moved}]
            resources += [part for part in parts if part["instances"]]
        return msgspec.json.encode(self._content | {"resources": resources})


def _renamed(resource: _Json) -> _Json:
    return resource | {"name": resource["name"] + _REPLACED}


def _address(resource: _Json, instance: _Json) -> str:
    key = instance.get("index_key")
    name = ".".join(filter(None, [resource.get("module"), resource["type"], resource["name"]]))
    return name if key is None else f"{name}[{hcl_literal(key)}]"
