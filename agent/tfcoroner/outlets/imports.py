"""The file that adopts a dead run's resources: `import` blocks, or commands before Terraform 1.5.

Addresses and IDs are the job's text. Each stays a literal, and anything in doubt is commented out.
"""

from collections.abc import Sequence

import msgspec

from tfcoroner.logs.syntax.addresses import resource_type
from tfcoroner.logs.syntax.patterns import UNREADABLE
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.model.recovery import RECOVERY_JSON, FullRecovery, ResourceChange
from tfcoroner.model.rehearsal import ImportTarget
from tfcoroner.outlets.text.recovery import LIST_LOST, stored_recovery
from tfcoroner.outlets.text.terminal import printable
from tfcoroner.phrases import program, shell_word
from tfcoroner.recovery.blocks import block_lines, is_address
from tfcoroner.recovery.import_ids import why_id_will_not_do
from tfcoroner.recovery.resource_types import is_in_a_cloud
from tfcoroner.recovery.steps import has_import_blocks
from tfcoroner.redaction.spans import MARKER_START


def imports_name(tool: str | None, version: str | None) -> str:
    return "imports.tf" if has_import_blocks(tool, version) else "imports.sh"


def with_imports(incident: Incident, attachments: Sequence[Attachment]) -> list[Attachment]:
    """The stored files, and the one that is made from them, unless the list of changes is lost."""
    if incident.recovery is None:
        return list(attachments)
    tool, version = incident.run.tool, incident.run.version
    recovery = stored_recovery(incident, attachments)
    if LIST_LOST in recovery.gaps:
        return list(attachments)
    text = render_imports(recovery, tool, version)
    # An older release's file may hold steps that have since been withdrawn.
    stored = [
        Attachment(RECOVERY_JSON, msgspec.json.encode(recovery)) if _is_whole_recovery(file) else file
        for file in attachments
    ]
    return [*stored, Attachment(imports_name(tool, version), text.encode())]


def _is_whole_recovery(file: Attachment) -> bool:
    return file.path == RECOVERY_JSON and not file.damaged


def render_imports(recovery: FullRecovery, tool: str | None, version: str | None) -> str:
    as_blocks = has_import_blocks(tool, version)
    deletes = {change.address: change for change in recovery.changes if change.action == "delete"}
    creates = [change for change in recovery.changes if change.action == "create"]
    parts = [_heading(recovery, as_blocks=as_blocks, is_empty=not creates)]
    last = {change.address: change for change in creates if change.doubt != "duplicate"}
    for change in creates:
        if last.get(change.address) is not change:
            parts.append(f"# {printable(_duplicate(change))}")
            continue
        old = deletes.get(change.address)
        doubt = _doubt(change, old, recovery.until)
        address, resource_id = printable(change.address), printable(change.id or "ID")
        lines = (
            block_lines(address, ImportTarget(id=resource_id))
            if as_blocks
            else _command(address, resource_id, tool)
        )
        if doubt:
            lines = [f"# {line}" for line in (*map(printable, doubt), *lines)]
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def _duplicate(change: ResourceChange) -> str:
    """An address takes only one import, so the earlier object gets no block at all."""
    first = f"the first object{f', {change.id}' if change.id else ''}"
    return f"{change.address} was created again later. Do not import {first}."


def _heading(recovery: FullRecovery, *, as_blocks: bool, is_empty: bool) -> str:
    if is_empty and recovery.gaps:
        lines = ["What needs importing is not known. Do not take this empty file to mean that nothing does."]
    elif is_empty:
        lines = ["No resource is known to need importing."]
    elif as_blocks:
        lines = [
            "UNTRIED imports of what a dead run created. No plan has tested them, so one can fail, or",
            "replace its object. `tfcoroner recover --check --imports FILE` writes only those that work.",
            "A block does nothing if the state has its address.",
            "Delete this file once an apply has gone through.",
        ]
    else:
        lines = [
            "UNTRIED imports of what a dead run created. Run this with sh, in the root module.",
            "A command fails, and does no harm, where the state has its address already.",
        ]
    lines += [f"This list may not be whole. {gap}" for gap in recovery.gaps]
    return "\n".join(f"# {printable(line)}" for line in lines)


def _doubt(change: ResourceChange, old: ResourceChange | None, until: str | None) -> list[str]:
    """Why a person must look at it first. `old` is the delete at the same address."""
    reasons = []
    kind = resource_type(change.address)
    if change.status == "unfinished" and not is_in_a_cloud(kind):
        return ["Unfinished. It is in no cloud, and the next apply creates it."]
    if change.doubt == "planned":
        reasons.append("It was planned, and the run's progress was not seen. Look whether it exists.")
    elif change.status == "unfinished":
        since = f"after {change.began}" if change.began else "during the run"
        reasons.append(f"Unfinished: look for one created {since}{f' and by {until}' if until else ''}.")
    elif change.id_left_out:
        reasons.append(
            "Its ID may be a secret, so it was not kept. Add `--log JOB_LOG` to take it from there."
        )
    elif change.id is None:
        reasons.append("It was created, but the log shows no ID. Look it up.")
    if change.doubt == "other_run":
        reasons.append("The output holds several runs. Make sure that it belongs to this root module.")
    if other_id := why_id_will_not_do(kind or "", change.id):
        reasons.append(other_id)
    if UNREADABLE in f"{change.address} {change.id}":
        what = "address" if UNREADABLE in change.address else "ID"
        reasons.append(f"The {what} could not be read, since the log is not UTF-8. Correct it by hand.")
    elif MARKER_START in f"{change.address} {change.id}":
        reasons.append("Part of this looked like a secret, and was removed. The job's own log has it.")
    elif not (is_address(change.address) and (change.id or "").isprintable()):
        reasons.append("The address or the ID cannot be written here as it was printed.")
    if (old.status != "finished") if old else change.doubt == "replaces":
        predecessor = f"the old object, {old.id}," if old and old.id else "the old object"
        reasons.append(f"It replaces another. Check whether {predecessor} still exists.")
    return reasons


def _command(address: str, resource_id: str, tool: str | None) -> list[str]:
    return [f'{program(tool)} import "$@" {shell_word(address)} {shell_word(resource_id)}']
