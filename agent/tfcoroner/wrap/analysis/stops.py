"""Keeps what the relay says of a cancel and of its own signals, and adds it to the runs that it concerns."""

import os
import signal
from collections.abc import Iterable

from msgspec.structs import replace

from tfcoroner.model.events import Signal
from tfcoroner.model.run_record import RunRecord, Snapshot, StopAction
from tfcoroner.wrap.relay.handover import Action, CancelSignal, CommandEnd

NOTICED_WITHIN_SECONDS = 0.5
"""A signal to the group can end a run before the relay has woken to it."""


class StopRequests:
    def __init__(self, relay: int) -> None:
        self._relay = relay
        self._cancel: CancelSignal | None = None
        self._actions: list[Action] = []

    def take(self, news: Iterable[object]) -> None:
        for one in news:
            if isinstance(one, Action):
                self._actions.append(one)
            elif isinstance(one, CancelSignal):
                self._cancel = one

    def cancelled_at(self, ending: CommandEnd) -> float | None:
        """A signal that ends the script cancels the job, even if `run` itself got none."""
        if self._cancel:
            return self._cancel.time
        return ending.time if os.WIFSIGNALED(ending.status) else None

    def added_to(self, snapshot: Snapshot, ending: CommandEnd) -> Snapshot:
        record = replace(snapshot.record, stop_actions=self._actions_on(snapshot.record))
        cancel = self._cancel if self._cancel and _was_reached_by(record, self._cancel) else None
        time = cancel.time if cancel else self.cancelled_at(ending) if record.ended is None else None
        if time is not None:
            record.job_cancelled = min(time, record.job_cancelled or time)
        sent = Signal(pid=self._relay, **cancel._asdict()) if cancel else None
        return replace(snapshot, record=record, wrappers_signal=sent)

    def _actions_on(self, record: RunRecord) -> list[StopAction]:
        own = {(process.pid, process.start_ticks) for process in record.processes}
        return [
            StopAction(time=one.time, reason=one.reason, number=one.number, pid=one.pid)
            for one in self._actions
            if (one.pid, one.start_ticks) in own
        ]


def _was_reached_by(record: RunRecord, cancel: CancelSignal) -> bool:
    """The guard also stops a run that begins after the cancel."""
    if any(one.reason == "cancel" and one.number == signal.SIGINT for one in record.stop_actions):
        return True
    return (
        record.processes[0].started <= cancel.time <= (record.ended or cancel.time) + NOTICED_WITHIN_SECONDS
    )
