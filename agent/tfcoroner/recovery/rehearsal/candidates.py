"""The imports that are worth trying for one lost object, the likeliest first."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from tfcoroner.model.rehearsal import ImportTarget
from tfcoroner.recovery.rehearsal.id_forms import FormedId, Subject, formed_ids
from tfcoroner.recovery.rehearsal.plan import PlannedChange, ResourceBlock, is_empty
from tfcoroner.recovery.rehearsal.schema import TypeSchema

PROBE = "tfcoroner-probe"
"""An ID that names nothing. A provider answers it with the form that it wants."""


class Candidate(NamedTuple):
    target: ImportTarget
    source: Literal["printed", "given", "arguments", "guess", "listed", "looked_up"]
    """`given` is a person's. `arguments` names the one object that the configuration describes."""


def candidates(
    printed: str | None,
    planned: PlannedChange,
    block: ResourceBlock,
    schema: TypeSchema,
    errors: Sequence[str],
) -> Iterator[Candidate]:
    """`errors` are those of the earlier tries."""
    arguments = planned.arguments
    if identity := _identity(printed, planned, schema):
        yield identity
        if identity.source == "arguments" and not printed:
            return
    suffix = region_suffix(planned, block)
    unset = [name for name, value in (planned.change.after or {}).items() if is_empty(value)]
    subject = Subject(planned.type, printed, arguments, unset)
    ids = [formed for error in errors for formed in formed_ids(error, subject)]
    ids += [FormedId(printed, is_exact=False)] if printed else []
    if not ids[1:] and not (identity or (schema.list_arguments is not None and not printed)):
        ids += [
            FormedId(guess, is_exact=False) for guess in _names(planned, schema) or [PROBE] * (not printed)
        ]
    for text, is_exact in ids:
        yield Candidate(ImportTarget(id=text + suffix), "arguments" if is_exact else "guess")


def region_suffix(planned: PlannedChange, block: ResourceBlock) -> str:
    """The AWS provider looks a bare ID up in its own region, whatever the resource's is."""
    region = planned.arguments.get("region")
    return (
        f"@{region}"
        if planned.provider_name.endswith("/aws") and region and "region" in block.expressions
        else ""
    )


def _identity(printed: str | None, planned: PlannedChange, schema: TypeSchema) -> Candidate | None:
    """The printed ID stands for one attribute that the plan does not know."""
    arguments = planned.arguments
    values = {name: arguments[name] for name in schema.identity if isinstance(arguments.get(name), str | int)}
    missing = [
        name for name, one in schema.identity.items() if one.required_for_import and name not in values
    ]
    if printed and len(missing) == 1 and (printed.isdigit() or schema.identity[missing[0]].type != "number"):
        values[missing[0]] = printed
    elif missing or not values:
        return None
    is_whole = not missing and not planned.unknown & schema.identity.keys()
    return Candidate(ImportTarget(identity=tuple(values.items())), "arguments" if is_whole else "guess")


def _names(planned: PlannedChange, schema: TypeSchema) -> list[str]:
    """Returns the names that the configuration gives the object, since many types import by one."""
    texts = {name: value for name, value in planned.arguments.items() if isinstance(value, str)}
    words = planned.type.split("_")[1:]
    own = ["name", "identifier", *(f"{word}_name" for word in words), *words]
    required = [name for name in texts if name in schema.attributes and schema.attributes[name].required]
    names = [texts[name] for name in dict.fromkeys(own) if name in texts]
    if "namespace" in texts:
        names = [*(f"{texts['namespace']}/{name}" for name in names), *names]
    return names or [texts[name] for name in required if len(required) == 1]
