"""What commands exchange with the daemon: one line of JSON each way, on a Unix socket."""

import socket
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from tfcoroner.errors import UserError
from tfcoroner.model.incident import RedactedIncident
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.model.live_run import LiveSummary
from tfcoroner.model.next_run import Notice

MAX_REQUEST_BYTES = 16384
PATIENCE_SECONDS = 30.0


class Request(Struct, kw_only=True):
    action: Literal["delivery", "explain", "flush", "ps", "status", "try_upload"]
    bundles: bool = False
    working_tree: str | None = None
    collector: str | None = None
    """For `delivery`: a digest of where the caller would send its traces."""


class Reply(Struct, kw_only=True):
    error: str | None = None
    incidents: list[RedactedIncident] = []
    retried: list[str] = []
    """The incidents whose commands the job then ran again with success."""
    notices: list[Notice] = []
    doubt: str | None = None
    """Why all those may not be the job's, or why there may be one although there are none."""
    bundles: dict[str, bytes] | None = None
    """By incident. None when the operator does not allow them."""
    runs: list[LiveSummary] = []
    sees_all_runs: bool = False
    waiting: int = 0
    sources: dict[str, tuple[str, str | None] | None] = {}
    """For each source that is on: None, or why it is down and the fix."""
    capabilities: int = 0
    url: str | None = None
    store_problem: str | None = None
    """Why the daemon cannot write to its state folder."""
    uploaded: str | None = None
    """The address of the object that `try_upload` wrote."""
    targets: dict[str, str] = {}
    """For `delivery`: digests of the targets that the daemon sends the caller's runs to."""
    copies_output: bool = False
    """For `delivery`: whether the daemon sees output that goes to a pipe."""


def ask(path: Path, request: Request, seconds: float) -> Reply:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(seconds)
        try:
            connection.connect(str(path))
            connection.sendall(msgspec.json.encode(request) + b"\n")
            with connection.makefile("rb") as answer:
                reply = msgspec.json.decode(answer.read(), type=Reply)
        except TimeoutError:
            raise UserError(f"The daemon at {path} did not answer within {seconds:.0f} s.") from None
        except (BlockingIOError, BrokenPipeError, ConnectionResetError, *BAD_JSON):
            raise UserError(f"The daemon at {path} is busy, or stopped while answering. Try again.") from None
        except OSError as error:
            raise UserError(
                f"No daemon answers at {path}: {error.strerror or error}."
                f" Start it, or in a container mount the folder {path.parent}."
            ) from None
    if reply.error:
        raise UserError(reply.error)
    return reply
