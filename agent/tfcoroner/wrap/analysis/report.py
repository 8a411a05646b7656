"""Judges the runs of a command that has ended, stores their incidents, and tells the job."""

import contextlib
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfcoroner.errors import UserError
from tfcoroner.model.next_run import Notice
from tfcoroner.model.run_record import RunRecord, Snapshot
from tfcoroner.recording.access import JobIdentity
from tfcoroner.recording.history_record import End, entry_of
from tfcoroner.settings import Settings
from tfcoroner.store.history.inbox import Entry
from tfcoroner.wrap.analysis.command_machine import is_the_command
from tfcoroner.wrap.analysis.delivery import Found
from tfcoroner.wrap.analysis.history import remember
from tfcoroner.wrap.analysis.parallel_runs import Judged, ParallelRuns, unnamed
from tfcoroner.wrap.analysis.relayed_logs import complete_logs
from tfcoroner.wrap.relay.command import say
from tfcoroner.wrap.relay.handover import CommandEnd, Launch, Piece

if TYPE_CHECKING:
    from tfcoroner.recording.conclude import Conclusion
    from tfcoroner.store.writer import Store

STORE_WAIT_SECONDS = 1.5


def report(
    troubled: list[Snapshot],
    output: list[Piece],
    past_runs: list[Entry],
    stand_in: str | None,
    launch: Launch,
    ending: CommandEnd,
    settings: Settings,
    bundle_dir: Path | None,
) -> list[Found]:
    """Returns the incidents. `stand_in` is the key of the run that stands for any core that ran unseen."""
    findings, parallel = _Findings(past_runs, launch, settings), ParallelRuns(troubled, output)
    judged = []
    for snapshot in (one for one in troubled if one.record.key != stand_in):
        if snapshot.record.went_well:
            past_runs.append(entry_of(snapshot.record, End("ok"), snapshot.secrets))
            continue
        judged.append(run := findings.judge(parallel.without_the_errors_of_others(snapshot)))
        if not run.is_in_doubt:
            findings.add(run)
    deaths = parallel.suspects_by_death(judged)
    for suspects in deaths:
        findings.add(suspects[0] if len(suspects) == 1 else findings.judge(unnamed(suspects)))
    # A run has one record in the history, and a death that names no run takes that of its first suspect.
    added = {suspects[0].snapshot.record.key for suspects in deaths}
    for run in judged:
        if run.is_in_doubt and run.snapshot.record.key not in added:
            findings.add_in_doubt(run)
    for snapshot in troubled:
        if snapshot.record.key == stand_in and not findings.explain_the_status:
            findings.add(findings.judge(replace(snapshot, is_stand_in=True), unseen=True))
    if findings.incidents or findings.notices:
        incidents, notices = findings.incidents, findings.notices
        _tell(incidents, notices, past_runs, launch, settings, bundle_dir, succeeded=not ending.status)
    findings.remember()
    return findings.incidents


class _Findings:
    """What has been found of a command's runs so far."""

    def __init__(self, past_runs: list[Entry], launch: Launch, settings: Settings) -> None:
        self.incidents: list[Found] = []
        self.notices: list[Notice] = []
        self.explain_the_status = False
        self._past_runs, self._launch, self._settings = past_runs, launch, settings
        self._remembered = 0

    def judge(self, snapshot: Snapshot, *, unseen: bool = False) -> Judged:
        # Imported only now: a command that succeeds should not pay for it.
        from tfcoroner.recording.conclude import conclude

        # The command's earlier runs are part of this one's history.
        self.remember()
        launch, settings = self._launch, self._settings
        is_command = is_the_command(snapshot.record, launch)
        whole = complete_logs(snapshot, launch, settings, is_the_command=is_command, unseen=unseen)
        return Judged(whole, conclude(whole, settings))

    def add(self, run: Judged) -> None:
        record = run.snapshot.record
        conclusion = _stored(run.conclusion, record, self._settings)
        outcome, incident = conclusion.outcome, conclusion.incident
        # Without a status, a failure was read from the output, and may be that of the next command.
        failed = outcome == "failed" and record.processes[0].status is not None
        self.explain_the_status |= failed or outcome in ("crashed", "interrupted")
        if incident:
            self.incidents.append((incident, conclusion.files))
        self._add_notices(run)
        if incident or not run.snapshot.is_stand_in:
            end = End.of(outcome, conclusion.found.version, incident)
            self._past_runs.append(entry_of(record, end, run.snapshot.secrets))

    def add_in_doubt(self, run: Judged) -> None:
        self._add_notices(run)
        self._past_runs.append(entry_of(run.snapshot.record, End("unknown"), run.snapshot.secrets))

    def remember(self) -> None:
        remember(self._past_runs[self._remembered :], self._settings)
        self._remembered = len(self._past_runs)

    def _add_notices(self, run: Judged) -> None:
        if run.conclusion.outcome == "failed" and not run.conclusion.incident:
            from tfcoroner.recording.failure_notes import notices_of, remark_on

            found = notices_of(remark_on(run.conclusion.found, run.snapshot.secrets), self._settings)
            self.notices += [one for one in found if one not in self.notices]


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
    recorded: list[Found],
    notices: list[Notice],
    past_runs: list[Entry],
    launch: Launch,
    settings: Settings,
    bundle_dir: Path | None,
    *,
    succeeded: bool,
) -> None:
    from tfcoroner.outlets.bundle.archive import bundle_bytes
    from tfcoroner.outlets.bundle.folder import save_bundle
    from tfcoroner.outlets.ci.notes import WhereKept, announce, announce_notice
    from tfcoroner.recording.retries import Retries

    retries, kept = Retries(), WhereKept(settings.state_dir or None, has_bundles=bundle_dir is not None)
    for entry in past_runs if succeeded else ():
        retries.note(entry.run)
    for incident, files in recorded:
        announce(incident, launch.environ, sys.stderr, kept, retried=retries.got_over(incident.id))
        if bundle_dir:
            try:
                say(f"wrote {save_bundle(bundle_dir, incident.id, bundle_bytes(incident, files))}")
            except UserError as error:
                say(str(error))
    for notice in map(kept.with_commands, notices):
        announce_notice(notice, launch.environ, sys.stderr, level="warning" if succeeded else "error")
