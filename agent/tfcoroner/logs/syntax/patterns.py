"""Patterns compiled on first use, since most runs print no error and the daemon's memory is tight."""

import functools
import re


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Only for patterns written in the source: nothing is ever dropped."""
    return re.compile(pattern)
