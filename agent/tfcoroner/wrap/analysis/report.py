"""Judges the runs of a command that has ended, stores their incidents, and tells the job."""

import contextlib
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfcoroner.errors import UserError
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.incident import Incident
from tfcoroner.model.next_run import Notice
from tfcoroner.model.run_record import RunRecord, Snapshot
from tfcoroner.recording.access import JobIdentity
from tfcoroner.recording.history_record import End, entry_of
from tfcoroner.settings import Settings
from tfcoroner.store.history.inbox import Entry
from tfcoroner.wrap.analysis.command_machine import is_the_command
from tfcoroner.wrap.analysis.history import remember
from tfcoroner.wrap.analysis.relayed_logs import complete_logs
from tfcoroner.wrap.relay.command import say
from tfcoroner.wrap.relay.handover import Ending, Launch

if TYPE_CHECKING:
    from tfcoroner.recording.conclude import Conclusion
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
        record, unseen = snapshot.record, snapshot.record.key == stand_in
        if record.went_well:
            past_runs.append(entry_of(record, End("ok"), snapshot.secrets))
        elif not (unseen and explained):
            # Imported only now: a command that succeeds should not pay for it.
            from tfcoroner.recording.conclude import conclude

            # The command's earlier runs are part of this one's history.
            remember(past_runs[remembered:], settings)
            remembered = len(past_runs)
            is_command = is_the_command(record, launch)
            whole = complete_logs(snapshot, launch, settings, is_the_command=is_command, unseen=unseen)
            conclusion = _stored(conclude(replace(whole, is_stand_in=unseen), settings), record, settings)
            outcome, incident = conclusion.outcome, conclusion.incident
            # Without a status, a failure was read from the output, and may be that of the next command.
            failed = outcome == "failed" and record.processes[0].status is not None
            explained |= failed or outcome in ("crashed", "interrupted")
            if incident:
                recorded.append((incident, conclusion.files))
            elif outcome == "failed":
                from tfcoroner.recording.failure_notes import notices_of, remark_on

                notices += notices_of(remark_on(conclusion.found, whole.secrets), settings.state_path)
            if incident or not unseen:
                end = End.of(outcome, conclusion.found.version, incident)
                past_runs.append(entry_of(record, end, whole.secrets))
    if recorded or notices:
        _tell(recorded, notices, past_runs, launch, bundle_dir, succeeded=not ending.status)
    remember(past_runs[remembered:], settings)


def _stored(conclusion: "Conclusion", record: RunRecord, settings: Settings) -> "Conclusion":
    """Stores the incident, if there is one and the store is free, and returns it as it was stored."""
    if conclusion.incident is None:
        return conclusion
    from tfcoroner.store.writer import StoreInUseError

    try:
        with contextlib.closing(_open_store(settings)) as store:
            conclusion = conclusion.counted_in(store)
            assert conclusion.incident
            store.put(conclusion.incident, conclusion.files, job=JobIdentity.of(record).job)
    except StoreInUseError:
        say(f"a daemon keeps {settings.state_path}, so this copy is not stored.")
    except (UserError, OSError, RuntimeError) as error:
        say(f"the incident is not stored. {getattr(error, 'strerror', error)}")
    return conclusion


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
