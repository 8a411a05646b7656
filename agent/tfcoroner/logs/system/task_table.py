"""The table of processes in the kernel's report of an OOM kill."""

import re
from typing import NamedTuple

from tfcoroner.logs.system.kernel import REPORT_HEAD_LINES, REPORT_TAIL_LINES
from tfcoroner.model.kills import KillRecord

# [  pid  ]   uid  tgid total_vm      rss pgtables_bytes swapents oom_score_adj name
_HEADING = re.compile(r"\[ *pid *\]((?: +\w+)+) name$")
_ROW = re.compile(
    r"\[ *(?P<pid>\d{1,10})\] +\d+ +\d+ +(?P<total_vm>\d{1,20}) +(?P<rss>\d{1,20}) (?P<rest>.*)"
)


class Task(NamedTuple):
    pid: int
    name: str
    rss_bytes: int


def largest_task(kill: KillRecord) -> Task | None:
    heading = next(filter(None, map(_HEADING.match, kill.report)), None)
    rows = {int(row["pid"]): row for row in filter(None, map(_ROW.match, kill.report))}
    own = rows.get(kill.kill.pid or 0)
    if heading is None or own is None or not kill.total_vm_bytes or not int(own["total_vm"]):
        return None
    pid, largest = max(rows.items(), key=lambda item: int(item[1]["rss"]))
    if pid == kill.kill.pid and len(kill.report) >= REPORT_HEAD_LINES + REPORT_TAIL_LINES:
        # The table is not whole, so a larger process may be missing from it.
        return None
    # The table counts pages, and the victim's size in bytes shows how large they are.
    page = 1 << round(kill.total_vm_bytes / int(own["total_vm"]) * 0.75).bit_length()
    name = largest["rest"].split(None, len(heading[1].split()) - 4)[-1]
    return Task(pid, name, int(largest["rss"]) * page)
