"""Reads what core has noted in its data folder, `.terraform`: the selected workspace, and the backend.

Only the job's own user calls this. The daemon opens no file of a job's.
"""

import hashlib
import json
import os
import re
import stat
from typing import NamedTuple

MAX_NOTE_BYTES = 1 << 20
# The settings that say where a state is. The others may be credentials, or differ between two machines.
_PLACE = (
    "address", "bucket", "container_name", "hostname", "key", "namespace", "organization", "path", "prefix",
    "schema_name", "secret_suffix", "storage_account_name", "workspace_key_prefix", "workspaces",
)  # fmt: skip
_USER_OR_QUERY = re.compile(r"(?<=://)[^/]*@|\?.*")


class Backend(NamedTuple):
    type: str
    digest: str | None = None
    """A digest of where the state is. A module with no backend block has none."""


def read_workspace(data_dir: str) -> str | None:
    name = (_read(f"{data_dir}/environment") or b"").decode(errors="replace").strip()
    return name if re.fullmatch(r"[\w.~$&+:=@-]{1,255}", name) else None


def read_backend(data_dir: str) -> Backend | None:
    """Returns None if the note cannot be read. `init` writes none for a module with no backend block."""
    path = f"{data_dir}/terraform.tfstate"
    if not os.path.lexists(path):
        return Backend("local")
    try:
        backend = json.loads(_read(path) or b"").get("backend") or {"type": "local", "config": {}}
        settings = {name: backend["config"].get(name) for name in _PLACE}
        kind = re.fullmatch(r"[a-z][a-z0-9]{1,12}", backend["type"])
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError):
        return None
    if isinstance(settings["address"], str):
        settings["address"] = _USER_OR_QUERY.sub("", settings["address"])
    place = json.dumps({name: value for name, value in settings.items() if value}, sort_keys=True)
    return kind and Backend(
        kind[0], hashlib.sha256(place.encode()).hexdigest()[:12] if place != "{}" else None
    )


def _read(path: str) -> bytes | None:
    """Opens only a regular file. Opening a FIFO or a device could disturb the job."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return None
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            return file.read(MAX_NOTE_BYTES)
    except OSError:
        return None
