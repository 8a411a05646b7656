"""Writes `import` blocks. Addresses and IDs are the job's text, and each stays a literal."""

import re

from tfcoroner.model.rehearsal import ImportTarget

_KEY = r'"(?>[^"\\]|\\[nrt"\\]|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8})*+"'
_NAME = r"[^\W\d][\w-]*+"
_INSTANCE = rf"{_NAME}\.{_NAME}(?:\[(?:{_KEY}|\d++)\])?"
_ADDRESS = re.compile(rf"(?:(?=module\.){_INSTANCE}\.)*{_INSTANCE}")
_TEMPLATE = re.compile(r"[$%]\{")
# Terraform doubles these signs when it prints a key, but older releases did not.
_LIVE_TEMPLATE = re.compile(r"(?<!\$)\$\{|(?<!%)%\{")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def is_address(text: str) -> bool:
    """Returns whether the text can stand after `to =`, and is nothing but one resource's address."""
    return text.isprintable() and _ADDRESS.fullmatch(text) is not None


def hcl_literal(value: str | float | bool) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    return '"' + _TEMPLATE.sub(_double_sign, "".join(map(_escaped, value))) + '"'


def block_lines(address: str, target: ImportTarget) -> list[str]:
    """Returns the lines of one block. Comment them out unless `is_address` holds."""
    if target.identity:
        width = max(len(name) for name, _ in target.identity)
        pairs = [f"    {name:<{width}} = {hcl_literal(value)}" for name, value in target.identity]
        naming = ["  identity = {", *pairs, "  }"]
    else:
        naming = [f"  id = {hcl_literal(target.id or 'ID')}"]
    lines = ["import {", f"  to = {_LIVE_TEMPLATE.sub(_double_sign, address)}", *naming, "}"]
    # Some CI systems obey a line that holds ##.
    return [re.sub(r"#(?=[^\x00-\x7f]*+#)", r"\\u0023", line) for line in lines]


def _escaped(char: str) -> str:
    if char in _ESCAPES or char.isprintable():
        return _ESCAPES.get(char, char)
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"


def _double_sign(template: re.Match[str]) -> str:
    return template[0][0] + template[0]
