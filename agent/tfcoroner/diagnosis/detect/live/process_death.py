"""The death of one watched process."""

import signal
from typing import Literal

from msgspec import Struct

from tfcoroner.logs.go.traces import Trace
from tfcoroner.model.events import Signal
from tfcoroner.model.run_record import ProcessRecord
from tfcoroner.model.verdict import Certainty, Evidence

TOGETHER_SECONDS = 0.5
"""Exits this close are one event: a signal to a group ends its members in any order."""
GO_DIED = 2
DUMPING_SIGNALS = (
    signal.SIGQUIT,
    signal.SIGILL,
    signal.SIGTRAP,
    signal.SIGABRT,
    signal.SIGBUS,
    signal.SIGSEGV,
)
"""Go catches these, prints a dump and exits 2."""


class UnseenSigkill(Struct):
    """A SIGKILL that no exit status showed."""

    certainty: Certainty
    evidence: list[Evidence] = []


class ProcessDeath(Struct, kw_only=True):
    process: ProcessRecord
    how: Literal["oom_killed", "crashed", "killed", "failed_to_start", "vanished"]
    trace: Trace | None = None
    sent: Signal | None = None
    unseen_sigkill: UnseenSigkill | None = None
    script_status: int | None = None
    """What its script ended with, where that is the sign of the death."""
    doubtful: bool = False
    """It may have been core's own tidying up, so any other death explains the run better."""


def sent_by_another(process: ProcessRecord, *numbers: int) -> Signal | None:
    """Each number counts by itself: a nil pointer that Go recovers from is a SIGSEGV too."""
    firsts = [sent for number in numbers if (sent := process.first_signal(number))]
    return min((one for one in firsts if one.is_from_another_process), key=lambda one: one.time, default=None)
