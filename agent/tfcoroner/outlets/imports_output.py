"""Where `recover --imports` writes. It never overwrites what a person may still need."""

import os
import signal
from pathlib import Path

from tfcoroner.errors import UserError
from tfcoroner.settings import expand_home

_ENDINGS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def existing_text(name: str) -> str:
    """Returns an empty text if there is no such file."""
    try:
        path = expand_home(name)
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from None


def refuse_to_overwrite(name: str) -> UserError:
    return UserError(f"{name} exists already. Delete it, or name another file.")


def check_writable(name: str) -> None:
    """Fails now, and not after minutes of planning."""
    path = expand_home(name)
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise _cannot_write(
            name, "Permission denied" if path.parent.is_dir() else "No such file or directory"
        )


def write_imports(name: str, text: str, *, replacing: str = "") -> None:
    """`replacing` is what the file may hold now, because `text` keeps all of it that matters."""
    if existing_text(name) not in ("", text, replacing):
        raise refuse_to_overwrite(name)
    # Half a file would fail every plan.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    try:
        Path(expand_home(name)).write_bytes(text.encode())
    except OSError as error:
        raise _cannot_write(name, error.strerror) from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _cannot_write(name: str, why: str | None) -> UserError:
    return UserError(f"Cannot write {name}: {why}. Run this from the top of the job's checkout.")
