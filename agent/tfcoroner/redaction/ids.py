"""Decides which resources' IDs an incident may keep.

Most IDs only name an object in a cloud. But that of a `random_string` is its value, and that of a
`local_sensitive_file` is a hash of its content. So an ID is kept only where it is known to be a name.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from tfcoroner.logs.syntax.addresses import resource_address, resource_type
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import OUTLINE_VERSION, Incident
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.recovery import RECOVERY_JSON, FullRecovery, ResourceChange

PROVIDERS_WITH_NAMES_AS_IDS = frozenset(
    {
        "aws",
        "awscc",
        "azapi",
        "azuread",
        "azurerm",
        "google",
        "helm",
        "kubernetes",
        "null",
        "terraform",
        "time",
    }
)
# Even there, an ID may hold a credential or a row's data. That of `aws_appsync_api_key` ends with the key.
_HOLDS_A_VALUE = (
    r"_(?:(?:api|access|hmac)_key|token|password|credentials?|ciphertext|table_(?:item|entity)|activation)$"
)
# The ID of a `random_password` is always `none`.
_LINE_WITH_ID = (
    rf"(?<!\S)({resource_address()})(?:\.\d+)?(?: \([^)\n]{{0,40}}\))?: [A-Z][^\n\[(]{{0,60}}+"
    r"(?:\[id=|\(ID: )(?!none[\])])"
)


def may_keep_id(address: str) -> bool:
    """Whether the ID of the resource at that address is known to be only a name."""
    kind = resource_type(address) or ""
    return kind.partition("_")[0] in PROVIDERS_WITH_NAMES_AS_IDS and not compiled(_HOLDS_A_VALUE).search(kind)


def without_secret_ids(changes: Iterable[ResourceChange]) -> list[ResourceChange]:
    """Leaves out each ID that may be a value, and marks its change."""
    return [replace(one, id=None, id_left_out=True) if _has_secret_id(one) else one for one in changes]


def mark_if_it_kept_secret_ids(incident: Incident, files: Iterable[Attachment] | None) -> None:
    """Marks as confidential an incident of an earlier release, if it holds an ID that may be a value.

    `files` is read only for such an incident. Where it is None, nothing rules such an ID out.
    """
    if incident.confidential or incident.outline_version >= OUTLINE_VERSION:
        return
    incident.confidential = (
        files is None
        or any(_shows_secret_id(evidence.text) for evidence in incident.evidence)
        or any(map(_holds_secret_id, files))
    )


def _has_secret_id(change: ResourceChange) -> bool:
    return change.id is not None and not may_keep_id(change.address)


def _shows_secret_id(text: str) -> bool:
    lines = (line for line in text.split("\n") if "[id=" in line or "(ID: " in line)
    return any(
        not may_keep_id(address) for line in lines for address in compiled(_LINE_WITH_ID).findall(line)
    )


def _holds_secret_id(file: Attachment) -> bool:
    if file.path != RECOVERY_JSON:
        return _shows_secret_id(file.content.decode(errors="replace"))
    try:
        changes = msgspec.json.decode(file.content, type=FullRecovery).changes
    except BAD_JSON:
        return False
    return any(_has_secret_id(change) and change.id != "none" for change in changes)
