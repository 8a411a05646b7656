"""Remembers when each boot began, so that an incident's age is right even if the clock was not.

An incident's header gives its boot, and the uptime at which it was stored. The latest reading of the clock in
that boot then dates it, however the clock has been corrected since.
"""

import time
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct

from tfcoroner.host import procfs
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.store.folder import Folder
from tfcoroner.store.record import Header, Uptime

FILE = "boots"
MAX_BOOTS = 256
STEP_SECONDS = 60.0
"""A smaller change of the clock is not worth a write."""


class _Boots(Struct):
    format: Literal[1]
    began: dict[str, float]


class Boots:
    def __init__(self, state: Folder) -> None:
        self._state = state
        self._began: dict[str, float] = {}
        self._is_saved = True
        with suppress(OSError, *BAD_JSON):
            self._began = msgspec.json.decode(state.read(FILE) or b"", type=_Boots).began

    def note_clock(self) -> None:
        now = uptime()
        began = time.time() - now.seconds
        if now.boot_id not in self._began or abs(began - self._began[now.boot_id]) > STEP_SECONDS:
            self._began = dict([*self._began.items(), (now.boot_id, began)][-MAX_BOOTS:])
            self._is_saved = False
        if not self._is_saved:
            # A full disk must not stop the limits from making room.
            with suppress(OSError):
                self._state.write(FILE, [msgspec.json.encode(_Boots(1, self._began))])
                self._is_saved = True

    def stored_at(self, header: Header) -> float:
        """Returns the later of the two readings, since to keep an incident too long is the smaller harm."""
        if header.uptime is None or header.uptime.boot_id not in self._began:
            return header.stored
        return max(header.stored, self._began[header.uptime.boot_id] + header.uptime.seconds)


def uptime() -> Uptime:
    return Uptime(procfs.boot_id() or "", time.clock_gettime(time.CLOCK_BOOTTIME))
