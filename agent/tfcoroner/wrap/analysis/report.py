"""Judges the runs of a command that has ended, stores their incidents, and tells the job."""

import contextlib
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from tfcoroner.errors import UserError
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.model.next_run import Notice
from tfcoroner.model.run_record import ScriptEnd, Snapshot
from tfcoroner.recording.history_record import End, entry_of
from tfcoroner.settings import Settings
from tfcoroner.store.history.inbox import Entry
from tfcoroner.wrap.analysis.command_machine import is_the_command
from tfcoroner.wrap.analysis.history import remember
from tfcoroner.wrap.analysis.relayed_logs import complete_logs
from tfcoroner.wrap.relay.command import say
from tfcoroner.wrap.relay.handover import Ending, Launch

if TYPE_CHECKING:
    from tfcoroner.diagnosis.detect.detection import Detection
    from tfcoroner.store.writer import Store

STORE_WAIT_SECONDS = 1.5


def report(
    troubled: list[Snapshot],
    past_runs: list[Entry],
    stand_in: str | None,
    launch: Launch,
    ending: Ending,
    settings: Settings,
    bundle_dir: Path | None,
) -> None:
    """`stand_in` is the key of the run that stands for any core that a script ran unseen."""
    explained, remembered = False, 0
    recorded: list[tuple[Incident, list[Attachment]]] = []
    notices: list[Notice] = []
    for snapshot in sorted(troubled, key=lambda one: one.record.key == stand_in):
        unseen = snapshot.record.key == stand_in
        if snapshot.record.went_well:
            past_runs.append(entry_of(snapshot.record, End("ok"), snapshot.secrets))
        elif not (unseen and explained):
            # Imported only now: a command that succeeds should not pay for it.
            from tfcoroner.diagnosis.detect.live.detect import outcome
            from tfcoroner.diagnosis.explain import opens_an_incident
            from tfcoroner.recording.keeping import judge

            is_command = is_the_command(snapshot.record, launch)
            complete_logs(snapshot, launch, settings, is_the_command=is_command, unseen=unseen)
            snapshot.script_end, snapshot.is_stand_in = ScriptEnd(ending.status, ending.time), unseen
            kept, found = judge(snapshot, settings)
            # Without a status, a failure was read from the output, and may be that of the next command.
            failed = outcome(found) == "failed" and snapshot.record.processes[0].status is not None
            explained |= failed or outcome(found) in ("crashed", "interrupted")
            incident = None
            if opens_an_incident(found):
                # The command's earlier runs are part of this one's history.
                remember(past_runs[remembered:], settings)
                remembered = len(past_runs)
                incident, files = _record(kept, found, settings)
                recorded.append((incident, files))
            elif outcome(found) == "failed":
                from tfcoroner.recording.failure_notes import notices_of, remark_on

                notices += notices_of(remark_on(found, snapshot.secrets), settings.state_path)
            if incident or not unseen:
                end = End.of(outcome(found), found.version, incident)
                past_runs.append(entry_of(snapshot.record, end, snapshot.secrets))
    if recorded or notices:
        _tell(recorded, notices, past_runs, launch, bundle_dir, succeeded=not ending.status)
    remember(past_runs[remembered:], settings)


def _record(snapshot: Snapshot, found: "Detection", settings: Settings) -> tuple[Incident, list[Attachment]]:
    from tfcoroner.recording import incident as compose
    from tfcoroner.recording.access import JobIdentity
    from tfcoroner.recording.past_runs import with_past_runs
    from tfcoroner.store.writer import StoreInUseError

    found = with_past_runs(found, snapshot, settings)
    draft = compose.draft(snapshot, found)
    published = None
    try:
        with contextlib.closing(_open_store(settings)) as store:
            draft = compose.draft(snapshot, found, draft.id, store.history(draft))
            published = compose.publish(draft, snapshot, found, settings)
            store.put(*published, job=JobIdentity.of(snapshot.record).job)
    except StoreInUseError:
        say(f"a daemon keeps {settings.state_path}, so this copy is not stored.")
    except (UserError, OSError, RuntimeError) as error:
        say(f"the incident is not stored. {getattr(error, 'strerror', error)}")
    return published or compose.publish(draft, snapshot, found, settings)


def _open_store(settings: Settings) -> "Store":
    """Another `run` holds the folder only for a moment."""
    from tfcoroner.store.writer import Store, StoreInUseError

    deadline = time.monotonic() + STORE_WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(StoreInUseError):
            return Store(settings)
        time.sleep(0.05)
    return Store(settings)


def _tell(
    recorded: list[tuple[Incident, list[Attachment]]],
    notices: list[Notice],
    past_runs: list[Entry],
    launch: Launch,
    bundle_dir: Path | None,
    *,
    succeeded: bool,
) -> None:
    from tfcoroner.outlets.bundle.archive import bundle_bytes
    from tfcoroner.outlets.bundle.folder import save_bundle
    from tfcoroner.outlets.ci.notes import announce, announce_notice
    from tfcoroner.recording.retries import Retries

    retries = Retries()
    for entry in past_runs if succeeded else ():
        retries.note(entry.run)
    for incident, files in recorded:
        announce(incident, launch.environ, sys.stderr, retried=retries.got_over(incident.id))
        if bundle_dir:
            try:
                say(f"wrote {save_bundle(bundle_dir, incident.id, bundle_bytes(incident, files))}")
            except UserError as error:
                say(str(error))
    for notice in notices:
        announce_notice(notice, launch.environ, sys.stderr, level="warning" if succeeded else "error")
