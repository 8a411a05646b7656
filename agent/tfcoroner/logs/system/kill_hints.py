"""Lines that name an OOM victim beside the kernel's `Killed process`, which a cut log may lack."""

from tfcoroner.logs.syntax.patterns import compiled
from tfcoroner.logs.system.kernel import HEADING, SUMMARY_END, scope_of
from tfcoroner.model.kills import KillRecord
from tfcoroner.model.verdict import Evidence, OomKill

_PROCESS = r"(?P<pid>\d{1,10}) \((?P<comm>.{0,60})\)"
_CANDIDATE = rf"{HEADING}[Kk]ill process {_PROCESS} score \d+ or "
_AFTERWARDS = (
    rf"oom_reaper: reaped process {_PROCESS}, now ",
    # The kubelet's event on a node.
    r"[^\"=]{0,200}System OOM encountered, victim process: (?P<comm>.{1,60}), pid: (?P<pid>\d{1,10})$",
)


def parse_announcement(text: str, evidence: Evidence) -> KillRecord | None:
    """The victim as the kernel names it just before the kill."""
    if " score " in text and (chosen := compiled(_CANDIDATE).match(text)):
        kill = OomKill(
            killer="kernel", scope=scope_of(chosen["heading"]), pid=int(chosen["pid"]), comm=chosen["comm"]
        )
        return KillRecord(kill=kill, evidence=[evidence], is_candidate=True)
    end = SUMMARY_END.search(text) if text.startswith("oom-kill:constraint=") else None
    if end is None or ",task=" not in text:
        return None
    kill = OomKill(
        killer="kernel",
        scope="cgroup" if text.startswith("oom-kill:constraint=CONSTRAINT_MEMCG") else "global",
        pid=int(end[1]),
        comm=text[: end.start()].rpartition(",task=")[2][:60],
    )
    return KillRecord(kill=kill, evidence=[evidence])


def parse_aftermath(text: str, evidence: Evidence) -> KillRecord | None:
    """The victim as it is named after the kill."""
    if "reaped process" not in text and "victim process" not in text:
        return None
    named = next((match for pattern in _AFTERWARDS if (match := compiled(pattern).match(text))), None)
    if named is None:
        return None
    kill = OomKill(killer="kernel", scope=None, pid=int(named["pid"]), comm=named["comm"])
    return KillRecord(kill=kill, evidence=[evidence])
