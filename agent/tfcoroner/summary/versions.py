"""Puts versions in the order of their release."""

import re

_VERSION = re.compile(
    r"(\d{1,9}(?:\.\d{1,9}){0,3})(-[0-9A-Za-z.-]{1,60})?(?:\+[0-9A-Za-z.-]{1,60})?", re.ASCII
)


def is_version(text: str | None) -> bool:
    """A job chooses this text, so only what is plainly a version is ever recommended."""
    return bool(_VERSION.fullmatch(text or ""))


def release_order(text: str | None) -> tuple[tuple[int, ...], bool, str]:
    """A pre-release comes before its release, and what is no version comes first."""
    if found := _VERSION.fullmatch(text or ""):
        return tuple(map(int, found[1].split("."))), not found[2], found[0]
    return (), False, text or ""
