"""Patterns compiled on first use, since most runs print no error and the daemon's memory is tight."""

import functools
import re

UNREADABLE = "\ufffd"
"""Stands for bytes that are not UTF-8."""
TIME = r"\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d| [AP]M| UTC| GMT)?"


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern once. The cache never shrinks, so the pattern must be written in the source."""
    return re.compile(pattern)
