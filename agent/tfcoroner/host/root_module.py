"""Which root module and workspace a core works on."""

# The paths are the job's, and pathlib would follow or drop parts of them.
# ruff: noqa: PTH110, PTH117, PTH118

import os
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from tfcoroner.host import ci, core_notes, descriptors, procfs

MAX_WORKSPACE_LENGTH = 255
MAX_DEPTH = 64
_TERRAGRUNT_CACHE = re.compile(r"/\.terragrunt-cache(?:/.*)?\Z", re.DOTALL)
_LOCAL_STATE = re.compile(r"/terraform\.tfstate\.d/([^/]+)/terraform\.tfstate\Z")


class RootModuleFolder:
    """`folder` is where core runs, as the job sees it. `directory` and `workspace` are the public names."""

    def __init__(
        self, pid: int, argv: Sequence[str], environ: Mapping[str, str] | None, *, reads_notes: bool = False
    ) -> None:
        """`pid` is core, which may or may not have obeyed -chdir yet, or a process where core began.

        No file of the job's is opened, unless the caller is part of the job and says `reads_notes`.
        """
        variables = environ or {}
        self._checkout = ci.checkout(variables)
        self.folder: str | None = None
        self.directory: str | None = None
        self.workspace = variables.get("TF_WORKSPACE", "")[:MAX_WORKSPACE_LENGTH] or None
        ahead = _chdir(argv)
        if not os.path.isabs(ahead) and not os.path.lexists(_reach(pid, ahead)):
            ahead = ""
        self._find(pid, ahead)
        data_dir = os.path.join(ahead, variables.get("TF_DATA_DIR") or ".terraform")
        self.backend = None
        if reads_notes and environ is not None and self.folder:
            self.workspace = self.workspace or core_notes.read_workspace(_reach(pid, data_dir))
            backend = core_notes.read_backend(_reach(pid, data_dir))
            # Once the process has gone, every note looks absent.
            self.backend = backend if os.path.exists(_reach(pid, ".")) else None
        # `workspace select` writes this file. Without it, the workspace is the default one.
        selection = os.path.join(data_dir, "environment")
        if environ is not None and self.folder and not self.workspace:
            is_absent = not os.path.lexists(_reach(pid, selection)) and os.path.lexists(_reach(pid, "."))
            selected = (ci.workspace(environ) or "")[:MAX_WORKSPACE_LENGTH] or None
            self.workspace = "default" if is_absent else selected

    def confirm(self, core: int) -> None:
        """Call it once core has started a provider. By then it is in its folder, and holds a local state."""
        self._find(core, "")
        if self.workspace is None:
            states = (_LOCAL_STATE.search(path) for _, path in descriptors.open_files(core))
            self.workspace = next((state[1] for state in states if state), None)

    def _find(self, pid: int, ahead: str) -> None:
        if (current := procfs.link(f"/proc/{pid}/cwd")) is None:
            return
        self.folder = os.path.normpath(os.path.join(current, ahead))
        self.directory = without_terragrunt_cache(self.folder)
        checkout = self._checkout and _without_links(pid, self._checkout, self.directory)
        if checkout and os.path.commonpath([checkout, self.directory]) == checkout:
            self.directory = os.path.relpath(self.directory, checkout)


def without_terragrunt_cache(folder: str) -> str:
    """The unit's own folder, for the copy that Terragrunt runs core in."""
    return _TERRAGRUNT_CACHE.sub("", folder) or "/"


def _chdir(argv: Sequence[str]) -> str:
    """Core takes the last one before its command, and only in this spelling."""
    options = takewhile(lambda word: word.startswith("-"), argv[1:])
    return [".", *(word.removeprefix("-chdir=") for word in options if word.startswith("-chdir="))][-1]


def _reach(pid: int, path: str) -> str:
    return f"/proc/{pid}/{'root' if os.path.isabs(path) else 'cwd'}/{path}"


def _without_links(pid: int, checkout: str, directory: str) -> str:
    """The kernel names a folder by its real path, while a runner's work folder is often a link."""
    if f"{directory}/".startswith(f"{checkout}/"):
        return checkout
    parts = directory.split("/")[:MAX_DEPTH]
    try:
        wanted = os.stat(_reach(pid, checkout))
        above = ("/".join(parts[:depth]) for depth in range(2, len(parts) + 1))
        return next((one for one in above if os.path.samestat(os.stat(_reach(pid, one)), wanted)), checkout)
    except OSError:
        return checkout
