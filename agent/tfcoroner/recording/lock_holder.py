"""Notes, at a death, what a later run needs in order to know that its lock's holder is dead."""

import math
import os
import pwd
import socket
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfcoroner.host import procfs
from tfcoroner.model.incident import wall_time
from tfcoroner.model.next_run import LockHolder, Rivals
from tfcoroner.model.programs import PROVIDER_COMM, role_by_comm
from tfcoroner.model.run_record import RunRecord

if TYPE_CHECKING:
    from tfcoroner.diagnosis.detect.detection import Detection

LOCKS_WITHIN_SECONDS = 120.0
"""A core that was older than this when the run began had asked for its own lock by then."""


def lock_holder(record: RunRecord, found: "Detection") -> LockHolder | None:
    if (
        found.aftermath.lock == "free"
        or record.ended is None
        or not (holder := described_by_its_lock(record))
    ):
        return None
    uid = record.context.run.uid if holder.user else None
    return replace(holder, rivals=_rivals(uid, *record.lock_window(record.ended), record.ended))


def described_by_its_lock(record: RunRecord) -> LockHolder | None:
    """Core names a lock after its user and host, and takes it before it starts any provider.

    So a run that started none may only have been waiting for another's lock.
    """
    if not record.providers:
        return None
    run = record.context.run
    earliest, latest = record.lock_window(math.inf)
    return LockHolder(
        user=None if run.container or run.uid is None else _user_name(run.uid),
        hosts=list(filter(None, [socket.gethostname(), run.pod, run.container and run.container[:12]])),
        earliest=wall_time(earliest),
        latest=wall_time(latest),
        rivals="unknown_states",
    )


def _rivals(uid: int | None, earliest: float, latest: float, died: float) -> Rivals:
    """Also those that nobody here follows, as in another job."""
    stats = (procfs.stat(int(name)) for name in os.listdir("/proc") if name.isdecimal())
    live = [stat for stat in stats if stat and not stat.ended]
    rivals = {
        stat.pid
        for stat in live
        if role_by_comm(stat.comm) == "core"
        and earliest - LOCKS_WITHIN_SECONDS <= procfs.started(stat.start_ticks) <= latest
        and (user := procfs.credentials(stat.pid))
        and uid in (None, user.uid)
    }
    # One that was at work while the dead run held its lock has another state.
    at_work = {
        stat.parent_pid
        for stat in live
        if stat.comm == PROVIDER_COMM and procfs.started(stat.start_ticks) < died
    }
    return "unknown_states" if rivals - at_work else "other_states" if rivals else "none"


def _user_name(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None
