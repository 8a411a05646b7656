"""The file that takes Terraform's log of errors when the job sets no logging of its own.

It has no name on disk, so nothing is left however `run` ends. Core opens it through /proc.
"""

import contextlib
import fcntl
import os

from tfcoroner.wrap.relay.command import start_of_file
from tfcoroner.wrap.relay.handover import Options

_VARIABLES = ("TF_LOG", "TF_LOG_CORE", "TF_LOG_PROVIDER", "TF_LOG_PATH")
_SEARCHED_BYTES = 256 << 10
_UNUSUAL_DESCRIPTOR = 907
"""A core may start after `run` has ended. The next process with that pid must have no such file."""
# Core's first line at INFO or below, as text or as JSON.
_RAISED_LEVEL = tuple(
    f"{start}{tool} version: ".encode()
    for start in ("[INFO]  ", '"@message":"')
    for tool in ("Terraform", "OpenTofu")
)


def is_wanted(argv: list[str], environ: dict[str, str], options: Options) -> bool:
    if any(environ.get(name) for name in _VARIABLES):
        return False
    if options.add_tf_log is not None:
        return options.add_tf_log
    from tfcoroner.wrap.relay.log_reach import LogReach

    with contextlib.suppress(OSError, ValueError):
        return LogReach(environ, options.is_core_name).is_safe(argv, [])
    return False


def make() -> int | None:
    for folder in filter(None, (os.environ.get("TMPDIR"), "/tmp")):
        with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
            path = f"{folder}/tfcoroner-{os.urandom(8).hex()}.log"
            cleanup.callback(os.close, first := os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
            os.unlink(path)  # noqa: PTH108
            # The /proc of another pid namespace has another process under this number.
            if os.readlink("/proc/self") == str(os.getpid()):
                return fcntl.fcntl(first, fcntl.F_DUPFD_CLOEXEC, _UNUSUAL_DESCRIPTOR)
    return None


def variables_for(log: int) -> dict[str, str]:
    """Up to 0.14, Terraform knows only TF_LOG, and warns of any level but TRACE. It ignores these."""
    return {
        "TF_LOG_CORE": "ERROR",
        "TF_LOG_PROVIDER": "ERROR",
        "TF_LOG_PATH": f"/proc/{os.getpid()}/fd/{log}",
    }


def holds_the_jobs_log(path: str | None) -> bool:
    text = start_of_file(path, _SEARCHED_BYTES) if path else b""
    return any(line in text for line in _RAISED_LEVEL)
