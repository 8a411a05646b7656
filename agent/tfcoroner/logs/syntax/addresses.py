"""The addresses of resources, such as `module.net["a"].aws_subnet.b[0]`."""

import re

from tfcoroner.logs.syntax.patterns import UNREADABLE

# A name that could not be read is still a name, so that its resource is not overlooked.
_IN_A_NAME = rf"\w{UNREADABLE}-"
TYPE = r"[a-z][a-z0-9_-]{0,150}+"
KEY_TEXT = r'"(?>[^"\\\n]|\\.)*+"'
"""A `for_each` key, as core prints it."""


def index(key_text: str = KEY_TEXT) -> str:
    """Returns the pattern of an instance's index. A key's quoting depends on the text around the address."""
    return rf"\[(?:{key_text}|\d{{1,9}})\]"


def module_instance(key_text: str = KEY_TEXT) -> str:
    """Returns the pattern of one module in an address, such as `module.net["a"]`."""
    return rf"module\.[{_IN_A_NAME}]{{1,300}}+(?:{index(key_text)})?"


def module_path(key_text: str = KEY_TEXT) -> str:
    """Returns the pattern of the modules before a resource, each with its full stop. It may match nothing."""
    return rf"(?>{module_instance(key_text)}\.){{0,32}}+"


def resource_address(key_text: str = KEY_TEXT) -> str:
    """Returns the pattern of a whole, well-formed address."""
    name = rf"[{_IN_A_NAME}]{{1,300}}+(?:{index(key_text)})?"
    return rf"{module_path(key_text)}(?:(?:data|ephemeral)\.)?{TYPE}\.{name}"


ADDRESS = rf"[a-z][.{_IN_A_NAME}]*+(?>{index()}[.{_IN_A_NAME}]*+)*+"
"""Quickly finds the end of an address where one must stand. It also matches text that is no address."""

_INDEX = re.compile(index())


def without_keys(address: str) -> str:
    """Returns `module.net.aws_subnet.b` for `module.net["a"].aws_subnet.b[0]`."""
    return _INDEX.sub("", address[:1000])


def resource_type(address: str) -> str | None:
    """Returns `aws_subnet` for `module.net["a"].data.aws_subnet.b[0]`."""
    parts = without_keys(address).partition(" ")[0].split(".")
    while len(parts) > 2 and parts[0] == "module":
        del parts[:2]
    if len(parts) > 2 and parts[0] in ("data", "ephemeral"):
        del parts[0]
    return parts[0] if len(parts) >= 2 and not parts[0].startswith("provider") else None
