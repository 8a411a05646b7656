"""Looks for objects whose IDs were never printed, with `terraform query`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.rehearsal import ImportTarget
from tfcoroner.recovery.blocks import hcl_literal
from tfcoroner.recovery.rehearsal.plan import PlannedChange, ResourceBlock, Values, is_same_object
from tfcoroner.recovery.rehearsal.schema import Attribute, TypeSchema

MAX_LISTED = 5000
ROOT_PROVIDER = re.compile(r"[\w-]+(?:\.[\w-]+)?")


class ListRequest(NamedTuple):
    type: str
    provider: str
    arguments: tuple[tuple[str, str], ...]


class ListedObject(Struct):
    address: str
    identity: Values = {}
    resource_object: Values = {}

    @property
    def target(self) -> ImportTarget:
        return ImportTarget(identity=tuple((name, value) for name, value in self.identity.items() if value))


class _End(Struct):
    address: str = ""
    total: int = 0


class _Line(Struct):
    list_resource_found: ListedObject | None = None
    list_complete: _End | None = None
    diagnostic: _End | None = None


def list_request(planned: PlannedChange, block: ResourceBlock, schema: TypeSchema) -> ListRequest | None:
    """Returns None for a type that cannot be listed, or not with what the plan knows."""
    if schema.list_arguments is None or not ROOT_PROVIDER.fullmatch(block.provider_config_key):
        return None
    texts = {name: value for name, value in planned.arguments.items() if isinstance(value, str)}
    arguments = []
    for name, attribute in schema.list_arguments.items():
        value = texts.get(name) or texts.get(name.removesuffix("_name"))
        if value and (attribute.required or name in schema.identity):
            arguments.append((name, value))
        elif attribute.required:
            return None
    return ListRequest(planned.type, block.provider_config_key, tuple(arguments))


def query_text(requests: Sequence[ListRequest]) -> str:
    blocks = []
    for number, request in enumerate(requests):
        arguments = "".join(f"    {name} = {hcl_literal(value)}\n" for name, value in request.arguments)
        config = f"  config {{\n{arguments}  }}\n" if arguments else ""
        blocks.append(
            f'list "{request.type}" "l{number}" {{\n  provider = {request.provider}\n'
            f"  include_resource = true\n  limit = {MAX_LISTED}\n{config}}}\n"
        )
    return "".join(blocks)


def whole_lists(
    requests: Sequence[ListRequest], lines: Iterable[bytes]
) -> dict[ListRequest, list[ListedObject]]:
    """Leaves out a list that failed or was cut off, since a match in it may not be the only one."""
    listed: defaultdict[str, list[ListedObject]] = defaultdict(list)
    whole, failed = set(), set()
    for text in lines:
        try:
            line = msgspec.json.decode(text, type=_Line)
        except BAD_JSON:
            continue
        if found := line.list_resource_found:
            listed[found.address].append(found)
        elif line.list_complete and line.list_complete.total < MAX_LISTED:
            whole.add(line.list_complete.address)
        elif line.diagnostic:
            failed.add(line.diagnostic.address)
    addresses = {f"list.{request.type}.l{number}": request for number, request in enumerate(requests)}
    return {request: listed[address] for address, request in addresses.items() if address in whole - failed}


def unclaimed(
    listed: Sequence[ListedObject], known: Mapping[object, list[Values]], built_in_ids: Collection[str]
) -> list[ListedObject]:
    """`known` has, by their IDs, the objects of this type that the state or an import has."""
    return [
        one
        for one in listed
        if one.resource_object.get("id") not in built_in_ids
        and not any(
            is_same_object(one.resource_object, other)
            for other in known.get(one.resource_object.get("id"), ())
        )
    ]


def matches(planned: PlannedChange, listed: ListedObject, printed: str | None) -> bool:
    """Compares texts and tags. Numbers and switches are often set later, or kept only in the state."""
    actual = listed.resource_object
    return bool(actual) and printed in (None, actual.get("id")) and not _differing(planned, actual)


def is_half_made(planned: PlannedChange, schema: TypeSchema, listed: ListedObject) -> bool:
    """Returns whether it lacks only optional links to other objects, which a create sets in later calls."""
    actual = listed.resource_object
    return bool(actual) and all(
        name.endswith("_id")
        and not actual.get(name)
        and not schema.attributes.get(name, Attribute()).required
        for name in _differing(planned, actual)
    )


def _differing(planned: PlannedChange, actual: Values) -> list[str]:
    return [
        name
        for name, value in planned.arguments.items()
        if _is_plain_text(value) or (isinstance(value, dict) and all(map(_is_plain_text, value.values())))
        if actual.get(name) != value
    ]


def cannot_be(planned: PlannedChange, schema: TypeSchema, listed: ListedObject) -> bool:
    """Returns whether it differs in its name or a required argument, which it has from the start."""
    return any(
        _is_plain_text(value) and listed.resource_object.get(name) not in (None, "", value)
        for name, value in planned.arguments.items()
        if name == "name" or (name in schema.attributes and schema.attributes[name].required)
    )


def contradicts(planned: PlannedChange) -> bool:
    """Returns whether an imported object has another text than the configuration gives it."""
    return any(
        _is_plain_text(value) and planned.existing.get(name) not in (None, "", value)
        for name, value in planned.arguments.items()
    )


def _is_plain_text(value: object) -> bool:
    """A cloud gives a document, such as a policy, back in another layout."""
    return isinstance(value, str) and not value.lstrip().startswith(("{", "[")) and "\n" not in value
