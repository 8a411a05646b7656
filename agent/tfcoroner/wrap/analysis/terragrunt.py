"""Takes Terragrunt's lines apart: which unit each is from, and whether core or Terragrunt wrote it."""

import json
import re
from typing import NamedTuple

from tfcoroner.logs.syntax.colours import COLOURS
from tfcoroner.logs.syntax.terragrunt import KEYED_PREFIX, timed_prefix
from tfcoroner.model.json_errors import BAD_JSON

_FORMATS = tuple(
    re.compile(f"{prefix}(?P<text>.*)".encode(), re.DOTALL)
    for prefix in (
        timed_prefix(COLOURS),
        f"(?=time=){KEYED_PREFIX}".replace("<keyed_", "<"),
        # [/work/live/b] Plan: 1 to add, from --terragrunt-include-module-prefix
        r"\[(?P<unit>/[^\]]{1,1024})\](?P<pipe>)(?P<tool> )",
    )
)
_COMPLAINTS = (b"error", b"warn")


class UnitLine(NamedTuple):
    unit: str | None
    """As Terragrunt names it: a path from its working folder, or an absolute one."""
    text: bytes
    is_cores: bool


class TerragruntLines:
    """Reads one stream."""

    def __init__(self) -> None:
        self._in_complaint = False

    def parse(self, line: bytes) -> UnitLine | None:
        """None for a line without a prefix, which may be anyone's."""
        found = _json_fields(line) if line.startswith(b'{"time"') else _fields(line)
        if found is None:
            # Terragrunt's complaints go on over many lines, and repeat a unit's errors.
            self._in_complaint &= line.startswith((b"  ", b"* ")) or not line.strip()
            return UnitLine(None, line, is_cores=False) if self._in_complaint else None
        level, parsed = found
        self._in_complaint = not parsed.is_cores and level.lower() in _COMPLAINTS
        return parsed


def _fields(line: bytes) -> tuple[bytes, UnitLine] | None:
    for pattern in _FORMATS:
        if found := pattern.match(line):
            unit = found["unit"].strip(b"[]").decode(errors="replace") if found["unit"] else None
            is_cores = bool(found["tool"]) or found["pipe"].lower() in (b"stdout", b"stderr")
            return found["pipe"], UnitLine(unit, found["text"], is_cores)
    return None


def _json_fields(line: bytes) -> tuple[bytes, UnitLine] | None:
    """One record holds all of one write by core, which need not be whole lines."""
    try:
        record = json.loads(line)
        level, text = record["level"].encode(), record["msg"].encode(errors="replace")
    except (*BAD_JSON, KeyError, AttributeError):
        return None
    unit, is_cores = record.get("working-dir") or record.get("prefix"), "tf-path" in record
    return level, UnitLine(str(unit) if unit else None, text if is_cores else text + b"\n", is_cores)
