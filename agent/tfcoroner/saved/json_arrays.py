"""Turns `dmesg -J`, or an array of journal entries, into what `journalctl -o json` writes.

The array may be on one line of any length, or spread over many, so it is decoded an entry at a time.
"""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tfcoroner.logs.syntax.lines import MAX_LINE

_HEAD = 4096
_START = re.compile(
    r'^[ \t]*(?:(?P<dmesg>\{\s*"dmesg"\s*:\s*)\[|\[(?=\s*\{\s*"[A-Z_][A-Z\d_]*"\s*:))', re.MULTILINE
)
_BETWEEN = re.compile(r"[\s,]*")
_FIRST_USER_PRIORITY = 8


def one_entry_a_line(texts: Iterable[str]) -> Iterator[str]:
    """Any other text passes unchanged. An entry stays on the line where it begins, if that is free."""
    texts = iter(texts)
    text = _take(texts, _HEAD)
    if start := _START.search(text, 0, _HEAD):
        yield text[: start.start()]
        decoder, at = json.JSONDecoder(strict=False), start.end()
        lines_behind = start[0].count("\n")
        while True:
            if len(text) - at < MAX_LINE and (more := _take(texts, MAX_LINE)):
                text, at = text[at:] + more, 0
            begins = between.end() if (between := _BETWEEN.match(text, at)) else at
            try:
                entry, ends = decoder.raw_decode(text, begins)
                if not isinstance(entry, dict):
                    break
                line = json.dumps(_as_journal_entry(entry) if start["dmesg"] else entry)
            except (ValueError, RecursionError):
                # The array has ended, or is cut or damaged. The rest is read as any other text is.
                break
            lines_behind += text.count("\n", at, begins)
            yield "\n" * lines_behind + line + "\n"
            lines_behind = min(lines_behind, 0) + text.count("\n", begins, ends) - 1
            at = ends
        text = "\n" * lines_behind + text[at:]
    yield from itertools.chain([text], texts)


def _take(texts: Iterator[str], length: int) -> str:
    text = ""
    while len(text) < length and (more := next(texts, None)) is not None:
        text += more
    return text


def _as_journal_entry(record: dict[str, Any]) -> dict[str, Any]:
    """{"pri": 3, "time": 300.001959, "msg": "..."}, or with -x, {"fac": "kern", "pri": "err", ...}"""
    priority = record.get("pri")
    is_users = record.get("fac", "kern") != "kern" or (
        isinstance(priority, int) and priority >= _FIRST_USER_PRIORITY
    )
    return {"MESSAGE": record.get("msg"), "_TRANSPORT": "kernel", "SYSLOG_FACILITY": str(int(is_users))}
