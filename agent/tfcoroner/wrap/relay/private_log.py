"""The file that takes TF_LOG=ERROR when the job sets no logging of its own."""

import contextlib
import os
from collections.abc import Callable

from tfcoroner.wrap.relay.command import program_path, start_of_file

_VARIABLES = ("TF_LOG", "TF_LOG_CORE", "TF_LOG_PROVIDER", "TF_LOG_PATH")
_SEARCHED_BYTES = 256 << 10
_SEARCHED_WORDS = 8
# Core's first line at INFO or below, as text or as JSON.
_RAISED_LEVEL = tuple(
    f"{start}{tool} version: ".encode()
    for start in ("[INFO]  ", '"@message":"')
    for tool in ("Terraform", "OpenTofu")
)


def sets_logging(argv: list[str], environ: dict[str, str], is_core_name: Callable[[str], object]) -> bool:
    """A script that sets TF_LOG alone expects the log on standard error, not in the private file."""
    if any(environ.get(name) for name in _VARIABLES) or any("TF_LOG" in word for word in argv):
        return True
    arguments = [] if is_core_name(argv[0]) else argv[1:_SEARCHED_WORDS]
    texts = (start_of_file(path, _SEARCHED_BYTES) for path in (program_path(argv[0], environ), *arguments))
    return any(b"TF_LOG" in text and b"\0" not in text for text in texts)


def make() -> str | None:
    for folder in filter(None, (os.environ.get("TMPDIR"), "/tmp")):
        with contextlib.suppress(OSError):
            path = os.path.abspath(f"{folder}/tfcoroner-{os.urandom(8).hex()}.log")  # noqa: PTH100
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            return path
    return None


def holds_the_jobs_log(path: str | None) -> bool:
    text = start_of_file(path, _SEARCHED_BYTES) if path else b""
    return any(line in text for line in _RAISED_LEVEL)


def remove(path: str | None) -> None:
    if path:
        with contextlib.suppress(OSError):
            os.unlink(path)  # noqa: PTH108
