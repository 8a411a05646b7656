"""Joins reports of OOM kills to deaths, by the process's identity and in whichever order they arrive."""

import signal
from collections import defaultdict, deque
from collections.abc import Container

from tfcoroner.host import cgroups
from tfcoroner.logs.system.kernel import OomAssembler, parse_userspace_kill
from tfcoroner.model.events import DaemonLine, KernelLine, kernel_clock_slack
from tfcoroner.model.kills import KillRecord
from tfcoroner.model.programs import role_by_comm
from tfcoroner.model.run_record import (
    CANCEL_SIGNALS,
    KERNEL_SIGNAL_CODE,
    KillNotice,
    ProcessRecord,
    RunRecord,
)
from tfcoroner.model.sources import KMSG
from tfcoroner.model.verdict import Evidence, OomKill
from tfcoroner.tracking.memory_stop import kill_by_the_guard

MAX_NOTICES = 128
JOURNAL_DELAY_SECONDS = 30.0
"""A daemon's message is stamped when journald reads it, which is late on a machine short of memory."""
JUST_AS_SECONDS = 5.0
"""How near a death a report must be that names only its unit or cgroup."""
SWEEP_SECONDS = 2.0
"""How long before its report systemd-oomd can have begun to kill a cgroup's processes, one by one."""
BLINK_SECONDS = 2.0
"""Too short a time out of sight for a pid to be reused by a process of the same name."""

_KERNEL_KILLED_IN_UNIT = ("killed by the OOM killer", "The kernel OOM killer killed")
_OOMD_KILLED_IN_UNIT = ("systemd-oomd killed",)
_SWEEP_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGPIPE, signal.SIGHUP)
_SWEEPERS = ("systemd", "systemd-oomd")


class KillLedger:
    def __init__(self) -> None:
        self._assemblers: defaultdict[str, OomAssembler] = defaultdict(OomAssembler)
        self.notices: deque[KillNotice] = deque(maxlen=MAX_NOTICES)
        # Apart, so that a storm of other kills cannot push out the ones that matter.
        self._other_kills: deque[KillNotice] = deque(maxlen=MAX_NOTICES)
        self._unit_lines: deque[DaemonLine] = deque(maxlen=MAX_NOTICES)
        self._signal_deaths: deque[tuple[int, float]] = deque(maxlen=4096)

    def add_kernel_line(self, line: KernelLine, now: float, watched: Container[int]) -> KillNotice | None:
        record = self._assemblers[line.source].feed(line.text, source=line.source)
        if record is None:
            return None
        slack = kernel_clock_slack(line.time)
        earliest, latest = min(line.time, now) - slack, min(line.time + slack, now)
        notice = KillNotice(time=line.time, earliest=earliest, latest=latest, record=record)
        if record.kill.pid in watched or role_by_comm(record.kill.comm or ""):
            self.notices.append(notice)
        else:
            record.report = []
            self._other_kills.append(notice)
        return notice

    def add_daemon_line(self, line: DaemonLine) -> bool:
        """Whether it speaks of an OOM kill."""
        if line.author == "systemd":
            if relevant := "oom" in line.text.removeprefix(f"{line.unit}: ").lower():
                self._unit_lines.append(line)
            return relevant
        record = parse_userspace_kill(line.text)
        if record is None or record.kill.killer != line.author:
            return False
        earliest = line.time - JOURNAL_DELAY_SECONDS
        self.notices.append(KillNotice(time=line.time, earliest=earliest, latest=line.time, record=record))
        return True

    def forget_report(self, source: str) -> None:
        """After a gap, the open report may belong to another kill than the next line."""
        self._assemblers.pop(source, None)

    def add_signal_death(self, pid: int, time: float) -> None:
        """Any process's, watched or not: it is a rival for a report that names this pid."""
        self._signal_deaths.append((pid, time))

    def died_of_signal(self, pid: int, *, since: float) -> bool:
        return any(dead == pid and time >= since for dead, time in self._signal_deaths)

    def settle(self, run: RunRecord) -> None:
        """Gives each ended process the kill that explains it, on what is known now."""
        path = (run.context.unit_cgroup or "").split("/")
        started = run.processes[0].started
        run.unit_lines = [line for line in self._unit_lines if line.unit in path and line.time >= started]
        for process in run.processes:
            if (ended := process.ended) is None:
                continue
            guarded = kill_by_the_guard(run, process)
            if guarded or process.status != 0 or process.role == "core":
                process.kill = self._named(process, ended) or guarded or self._inferred(run, process, ended)

    def _named(self, process: ProcessRecord, ended: float) -> KillNotice | None:
        kill = process.kill.record.kill if process.kill else None
        earlier = [process.kill] if process.kill and kill and kill.pid and kill.killer != "tfcoroner" else []
        naming = [notice for notice in (*earlier, *self.notices) if self._names(notice, process, ended)]
        # Both logs may report one kill, and one of them may have missed the lines before it.
        return max(naming, key=lambda notice: len(notice.record.report), default=None)

    def _names(self, notice: KillNotice, process: ProcessRecord, ended: float) -> bool:
        record = notice.record
        if (record.kill.pid, record.kill.comm) != (process.pid, process.comm):
            return False
        if notice.latest < process.started or notice.earliest > ended:
            return False
        # Core catches earlyoom's SIGTERM and then exits by itself.
        caught = process.role == "core" and record.signal == "SIGTERM"
        if process.status is not None and not caught and process.signal != signal.Signals[record.signal]:
            return False
        if self._sent_by_another(process, record):
            return False
        same_cgroup = None
        if process.cgroup and record.task_cgroup:
            same_cgroup = cgroups.is_same(process.cgroup, record.task_cgroup)
        has_rival = any(
            pid == process.pid
            and time != ended
            and notice.earliest <= time <= notice.latest + JUST_AS_SECONDS
            for pid, time in self._signal_deaths
        )
        if has_rival or (process.status is None and ended - process.last_alive > BLINK_SECONDS):
            return same_cgroup is True
        return process.status is not None or same_cgroup is not False

    def _inferred(self, run: RunRecord, process: ProcessRecord, ended: float) -> KillNotice | None:
        record = self._by_sigkill(run, process, ended) or self._swept_up(run, process, ended)
        if record is None:
            return None
        return KillNotice(time=ended, earliest=ended, latest=ended, record=record, certainty="inferred")

    def _by_sigkill(self, run: RunRecord, process: ProcessRecord, ended: float) -> KillRecord | None:
        end_unseen = process.status is None and ended - process.last_alive <= BLINK_SECONDS
        if process.signal != signal.SIGKILL and not (end_unseen and not run.succeeded):
            return None
        record = (
            self._by_oomd(run, ended, JUST_AS_SECONDS)
            or _from_unit_line(
                run, _OOMD_KILLED_IN_UNIT, ended, OomKill(killer="systemd-oomd", scope="cgroup")
            )
            or self._by_kernel_unnamed(run, process, ended)
        )
        return None if record is None or self._sent_by_another(process, record) else record

    def _swept_up(self, run: RunRecord, process: ProcessRecord, ended: float) -> KillRecord | None:
        """systemd-oomd kills the shell first, so the unit's stop or a broken pipe can get here sooner."""
        sent = process.first_signal(*CANCEL_SIGNALS, signal.SIGKILL)
        if process.signal not in _SWEEP_SIGNALS or (sent and sent.sender_comm not in _SWEEPERS):
            return None
        return self._by_oomd(run, ended, SWEEP_SECONDS)

    def _by_oomd(self, run: RunRecord, ended: float, within: float) -> KillRecord | None:
        for notice in self.notices:
            record = notice.record
            if (
                record.kill.killer == "systemd-oomd"
                and _just_as(notice.time, ended, within)
                and cgroups.is_within(run.context.unit_cgroup or "", record.task_cgroup or "")
            ):
                return record
        return None

    def _by_kernel_unnamed(self, run: RunRecord, process: ProcessRecord, ended: float) -> KillRecord | None:
        if KMSG not in run.sources_down or self._kernel_named_another(ended):
            return None
        if record := _from_unit_line(run, _KERNEL_KILLED_IN_UNIT, ended, OomKill(killer="kernel")):
            return record
        for rise in run.counter_rises:
            if rise.after <= ended and rise.before >= min(process.last_alive, ended - 1):
                text = f"The oom_kill counter of {process.cgroup} rose by {rise.count}."
                return KillRecord(
                    kill=OomKill(killer="kernel"), evidence=[Evidence(source="cgroup", text=text)]
                )
        return None

    def _sent_by_another(self, process: ProcessRecord, record: KillRecord) -> bool:
        """eBPF saw a process send the SIGKILL, and it was not this killer."""
        sent = process.first_signal(signal.SIGKILL)
        if sent is None or sent.code == KERNEL_SIGNAL_CODE or record.signal != "SIGKILL":
            return False
        # A parent's death can signal its child, as that of `run` does, before a group kill reaches the child.
        is_fellow_victim = sent.sender_pid == process.parent_pid and any(
            notice.record.kill.pid == sent.sender_pid and notice.earliest <= sent.time
            for notice in (*self.notices, *self._other_kills)
        )
        return sent.sender_comm != record.kill.killer and not is_fellow_victim

    def _kernel_named_another(self, ended: float) -> bool:
        return any(
            notice.record.kill.killer == "kernel"
            and notice.earliest - JUST_AS_SECONDS <= ended <= notice.latest + JUST_AS_SECONDS
            for notice in (*self.notices, *self._other_kills)
        )


def _just_as(reported: float, ended: float, within: float = JUST_AS_SECONDS) -> bool:
    return -1.0 <= reported - ended <= within


def _from_unit_line(
    run: RunRecord, wordings: tuple[str, ...], ended: float, kill: OomKill
) -> KillRecord | None:
    for line in run.unit_lines:
        if any(words in line.text for words in wordings) and _just_as(line.time, ended):
            evidence = [Evidence(source="journal", text=line.text)]
            return KillRecord(kill=kill, evidence=evidence, report=[line.text])
    return None
