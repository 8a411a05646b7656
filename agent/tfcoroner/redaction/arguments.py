"""Finds the values of -var and -backend-config in a command line."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MAX_ARGUMENTS = 256
MAX_ARGUMENT_LENGTH = 1024
_FLAG = re.compile(r"--?(var|backend-config)(=|\Z)")
_QUOTED = r"""\\.?|'[^']*+'?|"(?>[^"\\]++|\\.?)*+"?"""
_WORD = re.compile(rf"""(?>[^\s'"\\]++|{_QUOTED})++""", re.DOTALL)
_QUOTING = re.compile(_QUOTED, re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


class Assignment(NamedTuple):
    position: int
    """Which argument holds the value. The value runs to that argument's end."""
    name: str
    value: str


def assignments(argv: Sequence[str]) -> Iterator[Assignment]:
    """Covers `-var a=b`, `-var=a=b`, `--var a=b` and `--var=a=b`."""
    for position, argument in enumerate(argv):
        if not (flag := _FLAG.match(argument)):
            continue
        if flag[2]:
            holder, text = position, argument[flag.end() :]
        elif position + 1 < len(argv):
            holder, text = position + 1, argv[position + 1]
        else:
            continue
        key, equals, value = text.partition("=")
        is_variable = flag[1] == "var"
        if equals:
            yield Assignment(holder, f"{'var' if is_variable else 'backend'}.{key.strip()}", value)
        elif is_variable:  # Without `=`, -backend-config names a file, and -var is a slip.
            yield Assignment(holder, "var", text)


def shell_words(text: str) -> list[str]:
    """Splits as Terraform splits TF_CLI_ARGS. Unlike shlex, it is linear and accepts an open quote."""
    return [_QUOTING.sub(_unquote, word) for word in _WORD.findall(text)]


def _unquote(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == "\\":
        return text[1:]
    inner = text[1:].removesuffix(text[0])
    return inner if text[0] == "'" else _ESCAPE.sub(r"\1", inner)


def cut_to_size(argv: Sequence[str]) -> list[str]:
    """Call it after redaction, so that no secret is split and kept."""
    return [word[:MAX_ARGUMENT_LENGTH] for word in argv[:MAX_ARGUMENTS]]
