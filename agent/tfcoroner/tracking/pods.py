"""Joins what the kubelet says of pods to the runs in them."""

from collections import deque
from signal import SIGKILL

from tfcoroner.host.containers import pod_uid
from tfcoroner.logs.system.kubelet import KubeletLog
from tfcoroner.model.events import DaemonLine
from tfcoroner.model.pods import PodStop
from tfcoroner.model.run_record import CANCEL_SIGNALS, RunRecord
from tfcoroner.tracking.kills import KillLedger

MAX_STOPS = 512


class PodLedger:
    def __init__(self, kills: KillLedger) -> None:
        self._kills = kills
        self._log = KubeletLog()
        self._stops: deque[PodStop] = deque(maxlen=MAX_STOPS)

    def add_line(self, line: DaemonLine) -> None:
        self._stops.extend(self._log.feed(line.text, line.time))

    def settle(self, record: RunRecord) -> None:
        """Every pod is deleted in the end, so a stop counts only for a run that was ended from outside."""
        if record.pod_stop is None and self._was_stopped_from_outside(record):
            run, started = record.context.run, record.processes[0].started
            names = (f"{run.namespace}/{run.pod}", pod_uid(run.cgroup or ""))
            stops = (stop for stop in self._stops if stop.pod in names and stop.time >= started)
            record.pod_stop = next(stops, None)

    def awaits_kubelet(self, record: RunRecord) -> bool:
        return record.pod_stop is None and self._was_stopped_from_outside(record)

    def _was_stopped_from_outside(self, record: RunRecord) -> bool:
        """A container is stopped through its first process, which dies or passes the signal on."""
        core, init = record.processes[0], record.context.container_init
        if core.ended is None or core.kill or not pod_uid(record.context.run.cgroup or ""):
            return False
        if core.job_pid == 1:
            return bool(core.signal or core.first_signal(*CANCEL_SIGNALS, SIGKILL))
        if init is None or not record.container_ended:
            return False
        cancel = core.first_signal(*CANCEL_SIGNALS)
        was_passed_on = record.job_cancelled is not None or (cancel and cancel.sender_pid == init.pid)
        return bool(was_passed_on) or self._kills.died_of_signal(init.pid, since=core.started)
