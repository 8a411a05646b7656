"""Joins the lines that GitLab's runner has split. A plus sign after the stream's name marks a later part."""

import re
from collections.abc import Iterable, Iterator

_PREFIX = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{8,18}Z (?P<stream>\d\d[OE])(?P<mark>[ +])")


def with_whole_lines(blocks: Iterable[str], max_line: int) -> Iterator[str]:
    """Takes blocks of whole lines. An empty line stays where each later part was, so numbers still hold."""
    held = ""
    for block in blocks:
        text = held + block
        if ("O+" in text or "E+" in text) and _PREFIX.search(text):
            text = _joined(text, max_line)
        # The next block may go on with this one's last line.
        last = text.rstrip("\n").rfind("\n") + 1
        cut = last if _PREFIX.match(text, last) and len(text) - last < max_line else len(text)
        held = text[cut:]
        if cut:
            yield text[:cut]
    if held:
        yield held


def _joined(block: str, max_line: int) -> str:
    lines = block.split("\n")
    latest: dict[str, int] = {}
    for index, line in enumerate(lines):
        if prefix := _PREFIX.match(line):
            start = latest.get(prefix["stream"])
            if prefix["mark"] == "+" and start is not None and len(lines[start]) + len(line) < max_line:
                lines[start], lines[index] = lines[start] + line[prefix.end() :], ""
            else:
                latest[prefix["stream"]] = index
    return "\n".join(lines)
