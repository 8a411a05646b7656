"""Reads saved kernel and journal lines."""

import re

from tfcoroner.logs.facts import MAX_ITEMS, MAX_KILLS, Ending, RunFacts, SystemLog, UnitKill, keep
from tfcoroner.logs.syntax.lines import Line
from tfcoroner.logs.syntax.names import role_of_name
from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.system.kernel import OomAssembler, parse_userspace_kill
from tfcoroner.logs.system.kill_hints import parse_aftermath, parse_announcement
from tfcoroner.logs.system.pods import PodDescription
from tfcoroner.model.kills import KillRecord
from tfcoroner.model.verdict import Evidence, OomKill

MAX_REPORT_LINES = 10_000
_UNIT_KILL = re.compile(
    r"(?P<unit>\S{1,300}): (?:A process of this unit has been killed by the OOM killer"
    r"|Failed with result 'oom-kill'"
    r"|The kernel OOM killer killed some processes|systemd-oomd killed )"
)
# kubectl, docker inspect, GitLab, Jenkins, Argo, Bitbucket and ECS.
_CONTAINER_KILL = re.compile(
    r"(?i:reason)\"?: +\"?OOMKilled|\"OOMKilled\": true|(?P<pod>\S{1,253}) +\d+/\d+ +OOMKilled"
    r"|ERROR: Job failed.{0,300}OOMKilled"
    r"|[^\"=]{0,300}(?:Reason: OOMKilled\)|terminated \[OOMKilled\]|OOMKilled \(exit code 137\))"
    r"|Container '[^']{1,100}' exceeded memory limit|OutOfMemoryError: Container killed due to memory"
)
_UNIT_SIGNAL = re.compile(r"\S{1,300}: Main process exited, code=(?:killed|dumped), status=\d+/([A-Z]+)")
_OOMD_PID = re.compile(r"oomd attempting to kill (\d{1,10}) with")
# A mail or a narrow terminal breaks the line before the name is whole.
_BROKEN_KILL = r"(?:.{0,30} of memory: Killed(?: process)?|.{0,60}Killed process \d+(?: \([^)]{0,15})?)$"


class SystemLogReader:
    def __init__(self, system: SystemLog) -> None:
        self._system = system
        self._run: RunFacts | None = None
        """The run that was at work, and had not finished, at the line that is being read."""
        self._assembler = OomAssembler()
        self._report_began = 0
        self._oomd_pids: list[int] = []
        self._announced: KillRecord | None = None
        self._first_half: Evidence | None = None
        self._pod = PodDescription()

    def is_open(self, number: int) -> bool:
        in_report = self._assembler.in_report and number - self._report_began < MAX_REPORT_LINES
        return in_report or self._first_half is not None or self._pod.is_open(number)

    def feed(self, line: Line, evidence: Evidence, number: int, run: RunFacts) -> bool:
        """Whether the line is the system's. `run` is the one that the log last told of."""
        indented, program = line.text[:8192], line.program
        text = indented.strip()
        self._run = run if run.progress.activity and not run.progress.success else None
        self._pod.feed(indented, number)
        if program in (None, "kernel"):
            first_half, self._first_half = self._first_half, None
            if "Killed" in text and compiled(_BROKEN_KILL).match(text):
                self._first_half = evidence
            elif first_half and " total-vm:" in text and "Killed" not in text:
                gap = "" if "(" in first_half.text else " "
                text, evidence = f"{first_half.text}{gap}{text}", first_half
            was_open = self._assembler.in_report
            record = self._assembler.feed(text, "kmsg", evidence.file, evidence.line)
            if self._assembler.in_report and (not was_open or "oom-kill" in text):
                self._report_began, self._system.present = number, True
            if record:
                said = self._announced
                if said and (
                    said.is_candidate
                    or said.kill.pid == record.kill.pid
                    or said.kill.comm == record.kill.comm
                ):
                    self._announced = None
                return self._add(record)
            if announced := parse_announcement(text, evidence):
                self._add_announced()
                self._announced = announced
            elif late := parse_aftermath(text, evidence):
                return self._add_late(late)
        if program in (None, "earlyoom", "systemd-oomd"):
            if pid := _OOMD_PID.match(text):
                self._oomd_pids = [*self._oomd_pids[:1], int(pid[1])]
            elif record := parse_userspace_kill(text, "journal", evidence.file, evidence.line):
                return self._add_userspace(record, program)
            elif (
                text.startswith("dryrun, not actually sending")
                and self._system.kills
                and self._system.kills[-1].kill.killer == "earlyoom"
            ):
                self._system.kills.pop()
        if program in (None, "systemd") and (unit := _UNIT_KILL.match(text)):
            return self._add_unit(unit["unit"], evidence)
        if program == "systemd" and self._run and (killed := _UNIT_SIGNAL.match(text)):
            keep(run.stops.endings, Ending(names_core=False, signal=f"SIG{killed[1]}", evidence=evidence))
        if program is None and (container := _CONTAINER_KILL.match(text)):
            described = self._pod.containers[-1:] if self._pod.is_open(number) else []
            self._add_unit(container["pod"], evidence, *described)
            return False
        is_system = program in ("kernel", "earlyoom", "systemd", "systemd-oomd")
        self._system.present |= is_system
        return is_system

    def close(self) -> None:
        self._add_announced()
        for notice in self._system.unit_kills:
            if len(self._pod.containers) == 1:
                notice.container = None
            units = {(record.task_cgroup or "").rpartition("/")[2] for record in self._system.kills}
            if "systemd-oomd killed" in notice.evidence.text and notice.unit not in units:
                kill = OomKill(killer="systemd-oomd", scope="cgroup")
                self._add(KillRecord(kill=kill, evidence=[notice.evidence], task_cgroup=notice.unit))

    def _add_announced(self) -> None:
        """A log that was filtered or cut may keep the `oom-kill:` line and lose the one after it."""
        record, self._announced = self._announced, None
        if record:
            self._add(record)

    def _add_late(self, record: KillRecord) -> bool:
        said = self._announced
        if said and said.is_candidate:
            record.kill.scope, self._announced = said.kill.scope, None
        self._add_announced()
        # The reaper may name any thread of the victim.
        known = (old.kill for old in self._system.kills[-MAX_ITEMS:])
        return any(record.kill.pid == old.pid or record.kill.comm == old.comm for old in known) or self._add(
            record
        )

    def _add(self, record: KillRecord) -> bool:
        self._add_announced()
        kills = self._system.kills
        record.report = []
        kills.append(record)
        if len(kills) > MAX_KILLS:
            # A storm of other kills must not push out Terraform's.
            del kills[next((i for i, old in enumerate(kills) if not role_of_name(old.kill.comm)), 0)]
        self._system.present = True
        return True

    def _add_userspace(self, record: KillRecord, program: str | None) -> bool:
        if program not in (None, record.kill.killer):
            return True
        if record.kill.killer == "systemd-oomd":
            record.kill.pid = self._oomd_pids[0] if len(self._oomd_pids) == 1 else None
            self._oomd_pids = []
        for earlier in self._system.kills[-4:]:
            # earlyoom repeats itself, and follows SIGTERM with SIGKILL.
            if record.kill.killer == "earlyoom" and earlier.kill == record.kill:
                earlier.signal = record.signal
                return True
        return self._add(record)

    def _add_unit(self, unit: str | None, evidence: Evidence, container: str | None = None) -> bool:
        if all((known.unit, known.container) != (unit, container) for known in self._system.unit_kills):
            evidence = Evidence(source="journal", file=evidence.file, line=evidence.line, text=evidence.text)
            self._system.unit_kills.append(
                UnitKill(unit=unit, ran_terraform=bool(self._run), container=container, evidence=evidence)
            )
            del self._system.unit_kills[:-MAX_ITEMS]
        self._system.present = True
        return True
