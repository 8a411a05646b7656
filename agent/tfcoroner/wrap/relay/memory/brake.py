"""Slows a core that grows too fast to save in time.

Core grows in one thread and saves in others, so SIGSTOP would stop both. On a single processor, with the
growing thread at the lowest priority, memory grows only while the save waits. It needs no privileges.
"""

import contextlib
import os

from tfcoroner.wrap.relay.memory.limits import read

_LOWEST_PRIORITY = 19
_PROCESSOR_FIELD = 36


def put_the_save_first(pid: int) -> None:
    """Call it before the interrupt, while the threads that run are still those that grow."""
    with contextlib.suppress(OSError):
        processors: set[int] = set()
        threads = list(map(int, os.listdir(f"/proc/{pid}/task")))
        for thread in threads:
            fields = read(f"/proc/{pid}/task/{thread}/stat").rpartition(b") ")[2].split()
            if fields and fields[0] in b"RD":
                processors = {int(fields[_PROCESSOR_FIELD])}
                os.setpriority(os.PRIO_PROCESS, thread, _LOWEST_PRIORITY)
        for thread in threads if processors else ():
            os.sched_setaffinity(thread, processors)
