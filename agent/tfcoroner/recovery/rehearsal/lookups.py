"""Looks an object up with its type's data source, where `query` is missing or lists nothing.

Such a data source fails unless exactly one object fits.
"""

import re
from collections.abc import Mapping

from tfcoroner.recovery.blocks import hcl_literal
from tfcoroner.recovery.rehearsal.listing import ROOT_PROVIDER
from tfcoroner.recovery.rehearsal.plan import PlannedChange, ResourceBlock
from tfcoroner.recovery.rehearsal.schema import TypeSchema

# A data source that needs more than names may act, as `aws_lambda_invocation` does with its `input`.
_NAMING = re.compile(r"(?:\w+_)?(?:name|identifier|cidr_block)|\w+_id|tags")
_PLACING = frozenset({"region", "project", "location", "zone"})
_READ = re.compile(r"^(data\.[\w.-]+): Read complete after \S+ \[id=(.+)\]$", re.MULTILINE)


def data_body(planned: PlannedChange, block: ResourceBlock, schema: TypeSchema) -> str | None:
    """Returns None unless the type has a data source that the planned names are enough for."""
    source = schema.data_source
    if source is None or not ROOT_PROVIDER.fullmatch(block.provider_config_key):
        return None
    values = {
        name: text
        for name, value in planned.arguments.items()
        if (name in _PLACING or _NAMING.fullmatch(name)) and (text := _literal(value))
        if (attribute := source.attributes.get(name)) and (attribute.required or attribute.optional)
    }
    if values.keys() <= _PLACING or source.required - values.keys():
        return None
    values["provider"] = block.provider_config_key
    return "".join(f"  {name} = {text}\n" for name, text in values.items())


def without_place(body: str) -> str:
    """Some data sources take a name or a region, but not both."""
    return "".join(line for line in re.findall(r".+\n", body) if line.split()[0] not in _PLACING)


def data_text(bodies: Mapping[str, str]) -> str:
    labels = {address: address.split(".") for address in bodies}
    return "".join(f'data "{labels[one][1]}" "{labels[one][2]}" {{\n{bodies[one]}}}\n' for one in bodies)


def ids_read(output: str) -> dict[str, str]:
    """Returns the ID that each data source of a plan found, by its address."""
    return dict(_READ.findall(output))


def _literal(value: object) -> str | None:
    if isinstance(value, dict) and all(isinstance(item, str) for item in value.values()):
        return "{" + ", ".join(f"{hcl_literal(k)} = {hcl_literal(item)}" for k, item in value.items()) + "}"
    return hcl_literal(value) if isinstance(value, str) else None
