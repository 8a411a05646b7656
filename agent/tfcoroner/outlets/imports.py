"""The file that adopts a dead run's resources: `import` blocks, or commands before Terraform 1.5.

Addresses and IDs are the job's text. Each stays a literal, and anything in doubt is commented out.
"""

import re
from collections.abc import Sequence

from tfcoroner.logs.syntax.addresses import resource_address, resource_type
from tfcoroner.logs.syntax.patterns import UNREADABLE
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.model.recovery import FullRecovery, ResourceChange
from tfcoroner.outlets.ci.commands import escape_hashes
from tfcoroner.outlets.text.recovery import stored_recovery
from tfcoroner.outlets.text.terminal import printable
from tfcoroner.phrases import program, shell_word
from tfcoroner.recovery.commands import has_import_blocks
from tfcoroner.recovery.import_ids import why_id_will_not_do
from tfcoroner.redaction.spans import MARKER_START

_KEY = r'"(?>[^"\\]|\\[nrt"\\]|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8})*+"'
_ADDRESS = re.compile(resource_address(_KEY))
_TEMPLATE = re.compile(r"[$%]\{")
# Terraform doubles these signs when it prints a key, but older releases did not.
_LIVE_TEMPLATE = re.compile(r"(?<!\$)\$\{|(?<!%)%\{")


def imports_name(tool: str | None, version: str | None) -> str:
    return "imports.tf" if has_import_blocks(tool, version) else "imports.sh"


def with_imports(incident: Incident, attachments: Sequence[Attachment]) -> list[Attachment]:
    """The stored files, and the one that is made from them."""
    if incident.recovery is None:
        return list(attachments)
    tool, version = incident.run.tool, incident.run.version
    text = render_imports(stored_recovery(incident, attachments), tool, version)
    return [*attachments, Attachment(imports_name(tool, version), text.encode())]


def render_imports(recovery: FullRecovery, tool: str | None, version: str | None) -> str:
    as_blocks = has_import_blocks(tool, version)
    deletes = {change.address: change for change in recovery.changes if change.action == "delete"}
    creates = [change for change in recovery.changes if change.action == "create"]
    parts = [_heading(recovery, as_blocks=as_blocks, is_empty=not creates)]
    for change in creates:
        old = deletes.get(change.address)
        doubt = _doubt(change, old, recovery.until)
        address, resource_id = printable(change.address), printable(change.id or "ID")
        lines = _block(address, resource_id) if as_blocks else _command(address, resource_id, tool)
        if doubt:
            lines = [f"# {line}" for line in (*map(printable, doubt), *lines)]
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def _heading(recovery: FullRecovery, *, as_blocks: bool, is_empty: bool) -> str:
    if is_empty:
        lines = ["No resource is known to need importing."]
    elif as_blocks:
        lines = [
            "Resources that a dead run created. A block does nothing if the state has its address.",
            "Delete this file once an apply has gone through.",
        ]
    else:
        lines = [
            "Resources that a dead run created. Run this with sh, in the root module.",
            "A command fails, and does no harm, where the state has its address already.",
        ]
    lines += [f"This list may not be whole. {gap}" for gap in recovery.gaps]
    return "\n".join(f"# {printable(line)}" for line in lines)


def _doubt(change: ResourceChange, old: ResourceChange | None, until: str | None) -> list[str]:
    """Why a person must look at it first. `old` is the delete at the same address."""
    reasons = []
    if change.status == "unfinished":
        since = f"after {change.began}" if change.began else "during the run"
        reasons.append(f"Unfinished: look for one created {since}{f' and by {until}' if until else ''}.")
    elif change.id_left_out:
        reasons.append(
            "Its ID may be a secret, so it was not kept. Add `--log JOB_LOG` to take it from there."
        )
    elif change.id is None:
        reasons.append("It was created, but the log shows no ID. Look it up.")
    if change.doubt == "other_run":
        reasons.append("Several runs shared the output. Make sure that it belongs to this root module.")
    if other_id := why_id_will_not_do(resource_type(change.address) or "", change.id):
        reasons.append(other_id)
    if UNREADABLE in f"{change.address} {change.id}":
        what = "address" if UNREADABLE in change.address else "ID"
        reasons.append(f"The {what} could not be read, since the log is not UTF-8. Correct it by hand.")
    elif MARKER_START in f"{change.address} {change.id}":
        reasons.append("Part of this looked like a secret, and was removed. The job's own log has it.")
    elif not (_ADDRESS.fullmatch(change.address) and f"{change.address}{change.id}".isprintable()):
        reasons.append("The address or the ID cannot be written here as it was printed.")
    if (old.status != "finished") if old else change.doubt == "replaces":
        predecessor = f"the old object, {old.id}," if old and old.id else "the old object"
        reasons.append(f"It replaces another. Check whether {predecessor} still exists.")
    return reasons


def _block(address: str, resource_id: str) -> list[str]:
    quoted = _TEMPLATE.sub(_double_sign, resource_id.replace("\\", "\\\\").replace('"', '\\"'))
    lines = ["import {", f"  to = {_LIVE_TEMPLATE.sub(_double_sign, address)}", f'  id = "{quoted}"', "}"]
    return list(map(escape_hashes, lines))


def _double_sign(template: re.Match[str]) -> str:
    return template[0][0] + template[0]


def _command(address: str, resource_id: str, tool: str | None) -> list[str]:
    return [f'{program(tool)} import "$@" {shell_word(address)} {shell_word(resource_id)}']
