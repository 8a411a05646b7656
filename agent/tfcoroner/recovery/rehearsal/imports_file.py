"""Writes the file of rehearsed imports, and reads it back, so that a person's IDs are tried and kept."""

import json
import re
import textwrap
from collections.abc import Sequence

from tfcoroner.model.rehearsal import ImportBlock, ImportTarget
from tfcoroner.recovery.blocks import block_lines, is_address

USUAL_NAME = "recovered.tf"
FOUND_MARK = "# UNCONFIRMED: found, not printed. Delete this line once you know that the dead run made it."
_HEADING = (
    "# Resources that a dead run created. `tfcoroner recover --check` has tried each block that is not\n"
    "# commented out. Delete this file once an apply has gone through."
)
_OWN_HEADING = re.compile(r"(?:#.*\n)*?#.*(?:a dead run created|known to need importing)")
_COMMENT = r"[ \t]*+(?:(?:#|//).*+)?\n"
_VALUE = r'"(?>[^"\\\n]|\\.)*+"|-?\d++|true|false'
_PAIR = re.compile(rf"(\w+)\s*=\s*({_VALUE})")
_BLOCK = re.compile(
    rf"(?P<comments>(?>{_COMMENT})*+)\s*import\s*\{{\s*to\s*=\s*(?P<address>.+?)\s*\n\s*"
    rf"(?:id\s*=\s*(?P<id>{_VALUE})|identity\s*=\s*\{{(?P<identity>(?>\s*{_PAIR.pattern},?)++)\s*\}})\s*\}}"
)
_REST = re.compile(rf"(?>{_COMMENT})*+")


def render_blocks(blocks: Sequence[ImportBlock]) -> str:
    parts = [_HEADING]
    for block in blocks:
        lines = block_lines(block.address, block.target)
        if not block.is_active:
            comment = textwrap.wrap(block.comment or "", 108, break_long_words=False, break_on_hyphens=False)
            lines = [f"# {line}" for line in (*comment, *lines)]
        parts.append("\n".join([*[FOUND_MARK] * block.is_found, *map(_one_line, lines)]))
    return "\n\n".join(parts) + "\n"


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else "\ufffd" for char in text)


def chosen_imports(text: str) -> dict[str, ImportTarget] | None:
    """Returns the active blocks but for unconfirmed ones, or None for a file that holds anything else."""
    if text.strip() and not _OWN_HEADING.match(text):
        return None
    chosen, position, text = {}, 0, f"{text}\n"
    while block := _BLOCK.match(text, position):
        position, address = block.end(), block["address"].replace("\\u0023", "#")
        try:
            identity = tuple((name, _value(value)) for name, value in _PAIR.findall(block["identity"] or ""))
            target = ImportTarget(id=block["id"] and str(_value(block["id"])), identity=identity)
        except ValueError:
            return None
        if not is_address(address):
            return None
        if not block["comments"].rstrip().endswith(FOUND_MARK):
            chosen[address] = target
    return chosen if _REST.fullmatch(text, position) else None


def _value(literal: str) -> str | int | bool:
    if re.search(r"(?<!\$)\$\{|(?<!%)%\{", literal):
        raise ValueError("It is a template.")
    value: str | int | bool = json.loads(literal.replace("$${", "${").replace("%%{", "%{"))
    return value
