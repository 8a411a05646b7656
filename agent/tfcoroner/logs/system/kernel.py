"""OOM kills, from the messages of the kernel, earlyoom and systemd-oomd.

A job chooses the process and cgroup names inside these messages. So each pattern is anchored to the
message's start, and fields that follow a name are read from the end.
"""

import re
from collections import deque
from typing import Literal

from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.model.kills import KillRecord
from tfcoroner.model.verdict import Evidence, OomKill

MAX_MESSAGE = 8192
REPORT_HEAD_LINES = 120
REPORT_TAIL_LINES = 180
MAX_TASKS = 8192
_UNLIMITED_KB = 1 << 50
_PAGE_SIZES = (4096, 16384, 65536)

# A name has at most 15 bytes, and /dev/kmsg may spell each as \xNN.
_NAME = r"(?s:.{0,60})"
HEADING = (
    r"(?P<heading>Memory cgroup out of memory|Out of [mM]emory)"
    r"(?: \(oom_kill_allocating_task\)| in UB \d+)?: "
)
# Memory cgroup out of memory: Killed process 937 (tofu) total-vm:2000704kB, anon-rss:287216kB, ...
# Killed process 21907, UID 0, (crond) total-vm:9756kB, anon-rss:612kB, file-rss:1952kB
_KILLED = re.compile(
    rf"(?:{HEADING})?(?:OOM k|K)illed process (?P<pid>\d{{1,10}})(?:, UID \d+,)? \((?P<comm>{_NAME})\)"
    r"(?:(?:, UID \d+,| in VE \"\d+\",)? (?:total-vm|vsz):(?P<vm>\d{1,20})kB"
    r"(?:, anon-rss:(?P<anon>\d{1,20})kB)?|\.$| vm:\d+kB, rss:"
    # A pager cuts the line anywhere.
    r"|(?: t[a-z-]{0,7}(?::\d*k?)?)? ?(?:>|\.\.\.|…)?$)"
)
# Before 5.1. The process named here is only a candidate: one of its children may die in its place.
_CANDIDATE = re.compile(rf"{HEADING}[Kk]ill process \d+ ")
_INVOKED = re.compile(rf"{_NAME} invoked oom-killer: gfp_mask=")
_LIMIT = re.compile(r"memory: usage \d+kB, limit (\d{1,20})kB")
_TASK = re.compile(r"\[ *(\d{1,10})\] +\d+ +\d+ +(\d{1,20}) +\d+ ")
_PAGES = re.compile(r"(\d{1,20}) pages (RAM|reserved)$")
SUMMARY_END = re.compile(r",pid= *(\d{1,10}),uid= *\d+$")
_OLD_CGROUPS = re.compile(r"Task in (/.*) killed as a result of limit of (/.*)")
_GROUP = re.compile(r"Tasks in (/.*) are going to be killed due to memory\.oom\.group set$")

# sending SIGTERM to process 1160 uid 0 "terraform-provi": badness 1093, VmRSS 613 MiB
_EARLYOOM = re.compile(
    r'sending (?P<signal>SIGTERM|SIGKILL) to process (?P<pid>\d{1,10})(?: uid \d+)? "(?P<comm>(?s:.{0,60}?))"'
    r": (?:badness|oom_score) -?\d+,(?: oom_score_adj -?\d+,)? VmRSS (?P<rss>\d{1,12}) MiB"
)
_OLD_EARLYOOM = (
    r'killing process (?P<pid>\d{1,10}) "(?P<comm>(?s:.{0,60}?))" with signal (?P<signal>9|15)'
    r": badness -?\d+, VmRSS (?P<rss>\d{1,12}) MiB"
)
# Killed /ci.slice/job.service due to memory pressure for /ci.slice being 31.63% > 10.00% for > 2s ...
_OOMD = re.compile(
    r"(?:Killed|Marked) (?P<cgroup>/.*?)(?: for killing)? due to (?:memory pressure|memory used|swap used)"
)


class _Report:
    """What the kernel has said so far about one OOM event."""

    def __init__(self) -> None:
        self.head: list[str] = []
        self.tail: deque[str] = deque(maxlen=REPORT_TAIL_LINES)
        self.scope: Literal["global", "cgroup"] | None = None
        self.limit: tuple[int, Evidence] | None = None
        self.summary: str | None = None
        self.old_cgroups: tuple[str, str] | None = None
        self.virtual_pages: dict[int, int] = {}
        self.pages: dict[str, int] = {}

    def keep(self, text: str) -> None:
        (self.head if len(self.head) < REPORT_HEAD_LINES else self.tail).append(text)

    def lists(self, pid: int | None) -> bool | None:
        """Whether the table of tasks has this process; None when there is no whole table."""
        return pid in self.virtual_pages if 0 < len(self.virtual_pages) < MAX_TASKS else None

    def machine_bytes(self, pid: int, total_vm_bytes: int | None) -> int | None:
        # The report counts in pages and never gives their size, but it sizes the victim both ways.
        if "RAM" not in self.pages or not total_vm_bytes or not self.virtual_pages.get(pid):
            return None
        page = total_vm_bytes / self.virtual_pages[pid]
        size = next((size for size in _PAGE_SIZES if abs(page - size) < size / 10), None)
        usable = self.pages["RAM"] - self.pages.get("reserved", 0)
        return usable * size if size and usable > 0 else None


class OomAssembler:
    """Takes the kernel's messages in order, without their prefixes, and gives one record per victim."""

    def __init__(self) -> None:
        self._report: _Report | None = None
        self._last: tuple[KillRecord, _Report] | None = None
        self._in_group = False
        self._repeat_seen = False

    @property
    def in_report(self) -> bool:
        return self._report is not None

    def feed(
        self, text: str, source: str = "kmsg", file: str | None = None, line: int | None = None
    ) -> KillRecord | None:
        text = text[:MAX_MESSAGE].rstrip()
        evidence = Evidence(source=source, file=file, line=line, text=text)
        if killed := _KILLED.match(text):
            return self._killed(killed, evidence)
        if _INVOKED.match(text):
            self._report = None
            self._open()
        elif text.startswith("oom-kill:constraint="):
            if self._report and self._report.summary:
                self._report = None
            report = self._open()
            report.summary = text
            report.scope = "cgroup" if text.startswith("oom-kill:constraint=CONSTRAINT_MEMCG") else "global"
        elif limit := _LIMIT.match(text):
            report = self._open()
            report.limit = (int(limit[1]) * 1024, evidence) if int(limit[1]) < _UNLIMITED_KB else None
        elif candidate := _CANDIDATE.match(text):
            self._open().scope = scope_of(candidate["heading"])
        elif cgroups := _OLD_CGROUPS.match(text):
            report = self._open()
            report.old_cgroups, report.scope = (cgroups[1], cgroups[2]), "cgroup"
        elif _GROUP.match(text) and self._last:
            self._in_group, self._repeat_seen = True, False
            self._last[0].group_kill = True
            self._last[0].report[REPORT_HEAD_LINES + REPORT_TAIL_LINES :] = [text]
        elif text.startswith("Out of memory and no killable processes"):
            self._report = None
        elif self._report:
            if (task := _TASK.match(text)) and len(self._report.virtual_pages) < MAX_TASKS:
                self._report.virtual_pages[int(task[1])] = int(task[2])
            elif pages := _PAGES.match(text):
                self._report.pages[pages[2]] = int(pages[1])
        if self._report:
            self._report.keep(text)
        return None

    def _open(self) -> _Report:
        self._in_group = False
        if self._report is None:
            self._report = _Report()
        return self._report

    def _killed(self, match: re.Match[str], evidence: Evidence) -> KillRecord | None:
        pid, comm = int(match["pid"]), match["comm"]
        kill = OomKill(
            killer="kernel",
            scope=scope_of(match["heading"]),
            pid=pid,
            comm=comm,
            anon_rss_bytes=_kilobytes(match["anon"]),
        )
        record = KillRecord(kill=kill, evidence=[evidence], total_vm_bytes=_kilobytes(match["vm"]))
        if self._in_group and self._last:
            first, first_report = self._last
            if not self._repeat_seen and _is_repeat(record, first, first_report):
                self._repeat_seen = True
                return None
            if kill.scope == first.kill.scope and first_report.lists(pid) is not False:
                record.group_kill, record.follows_pid = True, first.kill.pid
                record.oom_cgroup, kill.limit_bytes = first.oom_cgroup, first.kill.limit_bytes
                record.report = [*first.report, evidence.text]
                return record
            self._in_group = False

        report, self._report = self._report, None
        if report is None or not _describes(report, kill):
            report = _Report()
        report.keep(evidence.text)
        record.report = [*report.head, *report.tail]
        kill.scope = kill.scope or report.scope
        if report.summary:
            record.oom_cgroup, record.task_cgroup = _cgroups(report.summary, comm)
        elif report.old_cgroups:
            record.task_cgroup, record.oom_cgroup = report.old_cgroups
        if kill.scope == "global":
            kill.limit_bytes = report.machine_bytes(pid, record.total_vm_bytes)
        elif report.limit:
            kill.scope, kill.limit_bytes = "cgroup", report.limit[0]
            record.evidence.append(report.limit[1])
        self._last = record, report
        return record


def parse_userspace_kill(
    text: str, source: str = "journal", file: str | None = None, line: int | None = None
) -> KillRecord | None:
    """Reads one message of earlyoom or systemd-oomd. The caller checks who logged it."""
    text = text[:MAX_MESSAGE].strip()
    evidence = [Evidence(source=source, file=file, line=line, text=text)]
    if match := _EARLYOOM.match(text) or (
        text.startswith("killing ") and compiled(_OLD_EARLYOOM).match(text)
    ):
        # Newer versions go on to quote the command line, which may hold secrets.
        evidence[0].text = match[0]
        return KillRecord(
            kill=OomKill(killer="earlyoom", scope="global", pid=int(match["pid"]), comm=match["comm"]),
            evidence=evidence,
            rss_bytes=int(match["rss"]) << 20,
            signal="SIGKILL" if match["signal"] in ("9", "SIGKILL") else "SIGTERM",
            report=[match[0]],
        )
    if match := _OOMD.match(text):
        kill = OomKill(killer="systemd-oomd", scope="cgroup")
        return KillRecord(kill=kill, evidence=evidence, task_cgroup=match["cgroup"], report=[text])
    return None


def scope_of(heading: str | None) -> Literal["global", "cgroup"] | None:
    if heading is None:
        return None
    return "cgroup" if heading.startswith("Memory cgroup") else "global"


def _kilobytes(digits: str | None) -> int | None:
    return None if digits is None else int(digits) * 1024


def _is_repeat(record: KillRecord, first: KillRecord, report: _Report) -> bool:
    """A group kill logs its first victim again, under the id of any thread that still has memory."""
    if record.kill.pid == first.kill.pid:
        return True
    if record.kill.comm != first.kill.comm:
        return False
    listed = report.lists(record.kill.pid)
    return record.total_vm_bytes == first.total_vm_bytes if listed is None else not listed


def _describes(report: _Report, kill: OomKill) -> bool:
    """Reports are rate-limited and kills are not, so the open report may be another event's."""
    if kill.scope and report.scope and kill.scope != report.scope:
        return False
    end = SUMMARY_END.search(report.summary or "")
    if end is None or int(end[1]) == kill.pid:
        return True
    return report.lists(kill.pid) is False and end.string[: end.start()].endswith(f",task={kill.comm}")


def _cgroups(summary: str, comm: str) -> tuple[str | None, str | None]:
    """The limit's cgroup and the victim's, or None where their names make the line ambiguous.

    oom-kill:constraint=CONSTRAINT_MEMCG,...,oom_memcg=/job,task_memcg=/job/a,task=tofu,pid=937,uid=0
    """
    end = SUMMARY_END.search(summary)
    if end is None or not summary[: end.start()].endswith(f",task={comm}"):
        return None, None
    fields = summary[: end.start()].removesuffix(f",task={comm}")
    if not summary.startswith("oom-kill:constraint=CONSTRAINT_MEMCG"):
        parts = fields.split(",global_oom,task_memcg=")
        return None, parts[1] if len(parts) == 2 else None
    readings = [
        (limited, task)
        for start in _positions(fields, ",oom_memcg=/")
        for middle in _positions(fields, ",task_memcg=/")
        if start < middle
        for limited, task in [
            (fields[start + len(",oom_memcg=") : middle], fields[middle:].partition("=")[2])
        ]
        if f"{task}/".startswith(f"{limited.rstrip('/')}/")
    ]
    return readings[0] if len(readings) == 1 else (None, None)


def _positions(text: str, marker: str) -> list[int]:
    found = [match.start() for match in re.finditer(marker, text)]
    return found if len(found) <= 16 else []
