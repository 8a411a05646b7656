"""The parts of an incident that tell what its run left behind."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.errors import UserError
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.recovery import RECOVERY_JSON, Recovery
from tfcoroner.model.run_record import Snapshot
from tfcoroner.outlets.commands import RecoverySource, with_commands
from tfcoroner.recording.lock_holder import lock_holder
from tfcoroner.recovery.steps import recovery
from tfcoroner.redaction.changes import redact_addresses, storable_changes
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.store.reader import StoreReader


def recovery_file(clean: Recovery, found: Detection, redactor: Redactor) -> Attachment:
    whole = clean.with_changes(storable_changes(redactor, found.aftermath.changes))
    whole.planned_destroys = redact_addresses(redactor, found.aftermath.planned_destroys)
    return Attachment(RECOVERY_JSON, msgspec.json.encode(whole))


def with_last_recovery(
    incident: RedactedIncident, snapshot: Snapshot, found: Detection, state_path: Path
) -> tuple[RedactedIncident, list[Attachment] | None]:
    """For an incident that became final while its run went on, once that has ended."""
    redactor = Redactor(snapshot.secrets)
    last = with_commands(redactor.struct(recovery(found.aftermath)), RecoverySource([incident.id]))
    incident = replace(incident, recovery=last, lock_holder=lock_holder(snapshot.record, found))
    try:
        stored = StoreReader(state_path).attachments(incident.id)
    except UserError:
        return incident, None
    others = [file for file in stored if file.path != RECOVERY_JSON]
    return incident, [*others, recovery_file(last, found, redactor)]
