"""The prefixes that Terragrunt puts before each line of a unit's output."""

from tfcoroner.logs.syntax.patterns import TIME

_UNIT = r"[^\]]{1,1024}"

KEYED_PREFIX = (
    rf"(?:time=\S+ )?level=(?P<keyed_pipe>\w+) "
    rf'(?:prefix=(?P<keyed_unit>\[{_UNIT}\]|\S{{1,1024}}+(?: [^\s="]{{1,200}}+){{0,16}}?) +)?'
    r"(?:(?:(?:binary|tf-path)=(?P<keyed_tool>\S{1,200})"
    r"|tf-command-args=(?:\[[^\]]{0,300}\]|\S{1,200})) )*msg="
)
"""Matches `time=2026-12-26T07:31:06Z level=stdout prefix=live/b tf-path=terraform msg=`."""
UNIT_AT_THE_END = rf" prefix=\[(?P<unit>{_UNIT})\]\s*$"
"""Older releases name the unit after the message."""


def timed_prefix(colours: str = "") -> str:
    """Returns the pattern of `16:08:12.018 STDOUT [live/b] tofu: `. `colours` may surround each part."""
    return (
        rf"{colours}{TIME}{colours} {colours}(?P<pipe>STDOUT|STDERR|INFO|WARN|ERROR|DEBUG|TRACE) *{colours} +"
        rf"(?:{colours}\[(?P<unit>{_UNIT})\] {colours})?"
        rf"(?:{colours}(?P<tool>(?:terraform|tofu|opentofu)[\w.-]*):(?: |$|(?=\x1b))(?:\x1b\[0m)?)?"
    )
