"""What is kept of a saved system log: the lines of an OOM kill, whose names are of processes and units."""

from tfcoroner.logs.outline.phrases import NUMBER, Phrases
from tfcoroner.logs.syntax.lines import Line
from tfcoroner.logs.system.kernel import HEADING
from tfcoroner.logs.system.pods import PodDescription

_PROGRAMS = (None, "kernel", "earlyoom", "systemd", "systemd-oomd")
_HEADING = HEADING.replace("?P<heading>", "?:")
_NAME = r".{0,60}"
_SIZES = r"(?:,? (?:[a-zA-Z_-]{2,14}:\d+(?:kB)?|oom_score_adj:-\d+))*"
_UNIT = r"[\w@\\:.-]{1,300}\.(?:service|scope|slice)"
_LINES = Phrases(
    rf"(?:{_HEADING})?(?:OOM k|K)illed process {NUMBER}(?:, UID \d+,)? \({_NAME}\)"
    rf"(?:, UID \d+,| in VE \"\d+\",)?(?:{_SIZES}|\.)",
    rf"{_HEADING}[Kk]ill process {NUMBER} \({_NAME}\) score \d+ or (?:sacrifice child|a child)",
    rf"{_NAME} invoked oom-killer: gfp_mask=0x[0-9a-f]+(?:\([A-Z_|]+\))?(?:, (?:order|oom_score_adj)=-?\d+)*",
    rf"oom-kill:constraint=CONSTRAINT_\w+,nodemask=\S+,task={_NAME},pid= *{NUMBER},uid= *\d+",
    rf"oom_reaper: reaped process {NUMBER} \({_NAME}\), now{_SIZES}",
    r"memory: usage \d+kB, limit \d+kB(?:, failcnt \d+)?|\d+ pages (?:RAM|reserved)",
    r"Task in /\S* killed as a result of limit of /\S*",
    r"Tasks in /\S* are going to be killed due to memory\.oom\.group set",
    rf'sending SIG(?:TERM|KILL) to process {NUMBER}(?: uid \d+)? ".{{0,60}}?": (?:badness|oom_score) -?\d+,'
    r"(?: oom_score_adj -?\d+,)? VmRSS \d+ MiB",
    rf'killing process {NUMBER} ".{{0,60}}?" with signal (?:9|15): badness -?\d+, VmRSS \d+ MiB',
    rf"dryrun, not actually sending|oomd attempting to kill {NUMBER} with",
    r"(?:Killed|Marked) /\S*(?: for killing)? due to (?:memory pressure|memory used|swap used)",
    rf"{_UNIT}: (?:A process of this unit has been killed by the OOM killer|Failed with result 'oom-kill'"
    r"|The kernel OOM killer killed some processes|systemd-oomd killed \w+ process"
    r"|Main process exited, code=(?:killed|dumped), status=\d+/[A-Z]+)",
    r'"?[Rr]eason"?: +"?OOMKilled"?|"OOMKilled": true|OutOfMemoryError: Container killed due to memory',
)


class SystemLines:
    def __init__(self) -> None:
        self._pod = PodDescription()
        self._number = 0

    def kept(self, line: Line) -> str | None:
        if self._names_a_container(line.text):
            return line.text
        kept = _LINES.at_start(line.text.strip()[:2000]) if line.program in _PROGRAMS else None
        return kept and (f"{line.program}: {kept}" if line.program else kept)

    def _names_a_container(self, text: str) -> bool:
        """In a pod's description, these tell whose OOM kill it was."""
        self._number += 1
        known = len(self._pod.containers)
        self._pod.feed(text, self._number)
        return text == "Containers:" or len(self._pod.containers) > known
