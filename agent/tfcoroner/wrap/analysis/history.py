"""Adds a command's runs to the history. Nothing that goes wrong with that may reach the job."""

import time
from collections.abc import Sequence
from contextlib import suppress

from tfcoroner.errors import UserError
from tfcoroner.settings import Settings
from tfcoroner.store.history import inbox

TAKE_IN_EVERY = 64
"""Only one command in so many writes to the database, which costs a few syncs of the disk."""


def remember(entries: Sequence[inbox.Entry], settings: Settings) -> None:
    with suppress(UserError, OSError):
        if not entries:
            return
        is_due = inbox.leave(settings.state_path, entries) >= TAKE_IN_EVERY
        if is_due or inbox.needs_a_check(settings.state_path):
            from tfcoroner.store.history.keeper import open_to_keep

            # Opening it sets a damaged one aside. If it is busy, the next command does the work.
            with open_to_keep(settings.state_path, patience=0) as history:
                if is_due:
                    history.take_in()
                    stop_at = time.monotonic() + 0.05
                    history.prune(settings, time.time(), lambda: time.monotonic() > stop_at)
