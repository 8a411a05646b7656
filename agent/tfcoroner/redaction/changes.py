"""Redacts a list of changes, which can be too long to redact one string at a time."""

from collections.abc import Sequence

from tfcoroner.model.recovery import ResourceChange
from tfcoroner.redaction.ids import without_secret_ids
from tfcoroner.redaction.redactor import Redactor

_AT_ONCE = 64


def redact_changes(redactor: Redactor, changes: Sequence[ResourceChange]) -> list[ResourceChange]:
    clean: list[ResourceChange] = []
    for start in range(0, len(changes), _AT_ONCE):
        some = changes[start : start + _AT_ONCE]
        text = "".join(f"{change.address}\n{change.id or ''}\n" for change in some)
        clean += some if redactor.text(text) == text else map(redactor.struct, some)
    return clean


def storable_changes(redactor: Redactor, changes: Sequence[ResourceChange]) -> list[ResourceChange]:
    """Returns the changes as an incident or a live record may hold them."""
    return redact_changes(redactor, without_secret_ids(changes))


def redact_addresses(redactor: Redactor, addresses: Sequence[str] | None) -> list[str] | None:
    if addresses is None:
        return None
    changes = [ResourceChange(address=one, action="delete", status="unfinished") for one in addresses]
    return [change.address for change in redact_changes(redactor, changes)]
