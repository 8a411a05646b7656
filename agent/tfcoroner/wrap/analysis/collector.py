"""Keeps the runs of a command that have ended, until the command ends too and they are judged."""

import re
from collections.abc import Callable

from tfcoroner.model.past_run import Outcome
from tfcoroner.model.run_record import TF_LOG, RunRecord, Snapshot
from tfcoroner.model.verdict import Role
from tfcoroner.recording.history_record import End, entry_of
from tfcoroner.sources.base import SourceDownError
from tfcoroner.store.history.inbox import Entry
from tfcoroner.tracking.run import LiveRun
from tfcoroner.wrap.analysis.relayed_logs import TROUBLE

MAX_TROUBLED_RUNS = 20
MAX_RUNS = 10_000
_SUCCESS = re.compile(rb" complete! Resources: |No changes\.")


class Collector:
    def __init__(self) -> None:
        self.tracked: dict[str, LiveRun] = {}
        """The tracker's own table."""
        self.healthy: list[RunRecord] = []
        self.past_runs: list[Entry] = []
        """The history's records of the runs that will not be judged."""
        self.secrets: dict[str, str] = {}
        """Those of every run, since they all write to the same output."""
        self.on_remember: Callable[[LiveRun], None] = lambda run: None
        """Is told of each run in `past_runs`, before that run is let go."""
        self.is_closing = False
        """Whether the command has ended, so that its runs are about to be judged."""
        self._troubled: list[tuple[tuple[bool, bool, bool], LiveRun]] = []

    @property
    def troubled(self) -> list[LiveRun]:
        """Their last output may still be on its way."""
        return [run for _, run in self._troubled]

    @property
    def runs(self) -> list[LiveRun]:
        return [*self.troubled, *self.tracked.values()]

    def unconcluded(self) -> dict[str, LiveRun]:
        """Returns the runs that go on, and those that may have died, which are judged only at the end."""
        return {run.record.key: run for signs, run in self._troubled if any(signs)} | self.tracked

    def report(self, snapshot: Snapshot) -> None:
        record = snapshot.record
        self.secrets |= snapshot.secrets
        if not snapshot.final or record.ended is None:
            return
        if record.went_well:
            self._remember(self.tracked[record.key], record, "ok")
            del record.processes[1:], self.healthy[MAX_RUNS:]
            self.healthy.append(record)
            return
        self._troubled.append((_signs_of_death(snapshot), self.tracked[record.key]))
        # A script may run many commands that end in ordinary ways. Those give way to deaths.
        if len(self._troubled) > MAX_TROUBLED_RUNS:
            self._troubled.remove(dropped := min(self._troubled, key=lambda one: one[0]))
            self._remember(dropped[1], dropped[1].record, _outcome_by_status(dropped[1].record))

    def process_started(self, role: Role) -> None:
        """`run` has no metrics."""

    def source_changed(self, source: str, down: SourceDownError | None) -> None:
        """Most are down without privileges. An incident says which."""

    def events_lost(self, source: str, count: int) -> None:
        """An incident says so."""

    def _remember(self, run: LiveRun, record: RunRecord, outcome: Outcome) -> None:
        if len(self.past_runs) < MAX_RUNS:
            self.past_runs.append(entry_of(record, End(outcome), run.secrets))
            self.on_remember(run)


def _outcome_by_status(record: RunRecord) -> Outcome:
    first = record.processes[0]
    if first.status is None:
        return "unknown"
    return "ok" if record.succeeded else "crashed" if first.signal else "failed"


def _signs_of_death(snapshot: Snapshot) -> tuple[bool, bool, bool]:
    """Strongest first. Polling gives no status, so then the output and the providers must tell."""
    processes = snapshot.record.processes
    by_status = any(one.kill or one.signal or one.exit_code in (2, 11) for one in processes)
    is_open = processes[0].status is None
    own_pieces = [piece for log in snapshot.logs if log.name != TF_LOG for piece in log.pieces]
    complains = is_open and any(TROUBLE.search(piece) for piece in own_pieces)
    stops_short = is_open and len(processes) > 1 and not any(_SUCCESS.search(piece) for piece in own_pieces)
    return by_status or any(one.ended is None for one in processes), complains, stops_short
