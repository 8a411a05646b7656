"""Completes the logs of a run that `run` watched, and says of which no text may be kept."""

import contextlib
import os
import re

from msgspec.structs import replace

from tfcoroner.host.ci import IDENTITY_VARIABLES
from tfcoroner.model.run_record import BOTH, STDOUT, TF_LOG, CapturedLog, Snapshot
from tfcoroner.redaction.excerpt import MARGIN_BYTES
from tfcoroner.redaction.known import known_secrets
from tfcoroner.settings import Settings
from tfcoroner.tracking.buffers import FileLog
from tfcoroner.wrap.relay.handover import Launch

TURNED_ON = "The job set no logging, so `tfcoroner run` logged errors to a private file."
TROUBLE = re.compile(rb"CRASH !|panic: |fatal error: |runtime: |SIG[A-Z]{3,4}: |Error: ")


def complete_logs(
    snapshot: Snapshot, launch: Launch, settings: Settings, *, is_the_command: bool, unseen: bool
) -> Snapshot:
    """With `unseen`, the run stands for whatever a script ran after the runs that were seen."""
    if launch.private_log:
        snapshot.record.context.tf_log.note = TURNED_ON
    if not settings.capture_logs:
        return replace(snapshot, logs=[])
    logs, missing = snapshot.logs, snapshot.missing
    if unseen:
        logs = [_from_first_trouble(log) for log in logs]
    if (is_the_command or unseen) and launch.private_log and (whole := _read(launch.private_log, settings)):
        logs = [*(log for log in logs if log.name != TF_LOG), whole]
        missing = [item for item in missing if item.what != "tf_log"]
    # No timing can tell a run's output from that of a `cat` or `state pull` right beside it.
    may_hold_state = snapshot.record.context.may_print_state or not is_the_command
    logs = [
        replace(log, may_keep_text=False)
        if unseen or (may_hold_state and log.name in (STDOUT, BOTH))
        else log
        for log in logs
    ]
    return replace(
        snapshot, logs=logs, missing=missing, secrets=own_secrets(launch, settings) | snapshot.secrets
    )


def own_secrets(launch: Launch, settings: Settings) -> dict[str, str]:
    """A script can print a secret of its own that it never passed to Terraform."""
    spare = IDENTITY_VARIABLES.union(settings.spare_variables)
    return known_secrets(launch.environ, launch.argv, spare=spare, path_exists=os.path.lexists)


def _from_first_trouble(log: CapturedLog) -> CapturedLog:
    """An earlier command's word of success would hide the death."""
    for position, piece in enumerate(log.pieces):
        if found := TROUBLE.search(piece):
            first = piece[piece.rfind(b"\n", 0, found.start()) + 1 :]
            return CapturedLog(name=log.name, pieces=[first, *log.pieces[position + 1 :]])
    return CapturedLog(name=log.name, pieces=[b"", b""])


def _read(path: str, settings: Settings) -> CapturedLog | None:
    """The analysis is the job's own user, so it can read nothing that the job could not."""
    head, tail = settings.log_head_bytes + MARGIN_BYTES, settings.log_tail_bytes + MARGIN_BYTES
    try:
        log = FileLog(TF_LOG, os.open(path, os.O_RDONLY | os.O_NONBLOCK), head, tail, start=0)
        with contextlib.closing(log):
            return log.capture()
    except OSError:
        return None
