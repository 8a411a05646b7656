"""Makes the incident of a run whose records stopped. All that it reads was redacted on the runner."""

import msgspec
from msgspec.structs import asdict, replace

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import WentSilent
from tfcoroner.diagnosis.explain import explain
from tfcoroner.diagnosis.wording.shorten import shorten
from tfcoroner.model.attachment import MEMORY_COLUMNS, MEMORY_CSV, Attachment
from tfcoroner.model.incident import OUTLINE_VERSION, Moment, RedactedIncident, TfLog, incident_id, rfc3339
from tfcoroner.model.live_record import MISSED_BEATS, LiveRecord
from tfcoroner.model.recovery import RECOVERY_JSON, SeenChanges
from tfcoroner.model.verdict import Call, Evidence, Missing
from tfcoroner.outlets.commands import RecoverySource, verdict_with_commands
from tfcoroner.outlets.delivery.live_bucket import OpenRun, run_of
from tfcoroner.recovery.from_live_records import lost_aftermath, lost_recovery
from tfcoroner.recovery.hazards import hazards

NO_LOGS = "A run's live records hold no logs. The job's own log may have more."


def lost_run_id(run: OpenRun) -> str:
    return incident_id(run.last.timestamp, run_of(run.series))


def lost_incident(run: OpenRun, seen: SeenChanges) -> tuple[RedactedIncident, list[Attachment]]:
    record, own_id, heard = run.last, lost_run_id(run), rfc3339(run.heard_at)
    left = lost_aftermath(record, seen)
    beat = f"A record was due every {record.heartbeat_seconds:g} s, and the last {MISSED_BEATS} did not come."
    found = Detection(
        fate=WentSilent(record=record, heard=heard),
        certainty="inferred",
        proof=[Evidence(source="bucket", text=beat)],
        not_captured=[Missing(what="logs", why=NO_LOGS)],
        in_flight=[Call(address=change.address) for change in seen.unfinished],
        tool=record.run.tool,
        version=record.run.version,
        aftermath=left,
    )
    verdict = replace(explain(found), hazards=hazards(left), recovery=lost_recovery(record, left))
    verdict = shorten(verdict_with_commands(verdict, RecoverySource(["--remote", own_id])))
    moments = (record.run.started, "The run started."), (record.time, "It was last heard from.")
    incident = RedactedIncident(
        **asdict(verdict),
        id=own_id,
        time=record.time,
        # It goes away if the run is heard from again.
        final=False,
        host=record.host,
        run=record.run,
        tf_log=TfLog(),
        memory=record.memory,
        timeline=[Moment(time=time, text=text) for time, text in moments if time],
        lock_holder=None if left.lock == "free" else record.lock_holder,
        confidential=False,
        outline_version=OUTLINE_VERSION,
    )
    assert incident.recovery
    whole = replace(incident.recovery.with_changes(left.changes), planned_destroys=left.planned_destroys)
    return incident, [Attachment(RECOVERY_JSON, msgspec.json.encode(whole)), _memory_file(record)]


def _memory_file(record: LiveRecord) -> Attachment:
    last = {
        "time": record.time,
        "total_bytes": record.resident_bytes,
        "limit_bytes": record.memory.limit_bytes,
    }
    rows = MEMORY_COLUMNS, [str(last.get(column) or "") for column in MEMORY_COLUMNS]
    return Attachment(MEMORY_CSV, "".join(f"{','.join(row)}\n" for row in rows).encode())
