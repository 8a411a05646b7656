"""Shows on standard error what a slow command is doing."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 5.0
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_line(*, at_once: bool = False) -> Iterator[Callable[[str], None]]:
    """A terminal gets one line that is rewritten and then removed. A log gets a line every few seconds."""
    is_terminal = bool(sys.stderr and sys.stderr.isatty())
    pause = _TERMINAL_SECONDS if is_terminal else _LOG_SECONDS
    due = time.monotonic() + (0 if at_once else pause)

    def show(text: str) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        due = time.monotonic() + pause
        if is_terminal:
            click.echo(_CLEAR_LINE + text[: shutil.get_terminal_size().columns - 1], err=True, nl=False)
        else:
            click.echo(text, err=True)

    try:
        yield show
    finally:
        if is_terminal:
            click.echo(_CLEAR_LINE, err=True, nl=False)
