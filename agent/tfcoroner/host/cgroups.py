"""A job's memory cgroup, on v1 and v2: its lowest limit, its use, and its OOM kills and throttling."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from msgspec import Struct

from tfcoroner.host import procfs

ROOT = "/sys/fs/cgroup"
_FILE_BYTES = 4096
_OOM_KILLS = re.compile(rb"^oom_kill (\d+)$", re.MULTILINE)
_THROTTLES = re.compile(rb"^high (\d+)$", re.MULTILINE)
_IDLE_CACHE = {
    1: re.compile(rb"^total_inactive_file (\d+)$", re.MULTILINE),
    2: re.compile(rb"^inactive_file (\d+)$", re.MULTILINE),
}
_UNRECLAIMABLE = {
    1: re.compile(rb"^total_(?:rss|shmem) (\d+)$", re.MULTILINE),
    2: re.compile(rb"^(?:anon|shmem|kernel_stack|pagetables|slab_unreclaimable|sock) (\d+)$", re.MULTILINE),
}
_LIMIT_FILE = {1: "memory.limit_in_bytes", 2: "memory.max"}
_HIGH_FILE = {2: "memory.high"}
_USAGE_FILE = {1: "memory.usage_in_bytes", 2: "memory.current"}
_EVENTS_FILE = {1: "memory.oom_control", 2: "memory.events"}


class Membership(Struct, frozen=True):
    memory: str
    version: int
    systemd: str
    """On v1, systemd's hierarchy and the memory controller's can differ."""


class Usage(Struct, frozen=True):
    used: int
    """What counts against the limit, less the cache that the kernel would drop first."""
    unreclaimable: int
    """Without any cache."""


def parse_membership(content: str) -> Membership | None:
    """11:memory:/job, 1:name=systemd:/system.slice/agent.service, or 0::/system.slice/agent.service"""
    paths: dict[str, str] = {}
    for line in content.split("\n"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if path:
            paths |= dict.fromkeys(controllers.split(","), path)
    memory = paths.get("memory", paths.get(""))
    if memory is None:
        return None
    return Membership(memory, 1 if "memory" in paths else 2, paths.get("name=systemd", paths.get("", memory)))


def membership(pid: int | str) -> Membership | None:
    return parse_membership(procfs.read(f"/proc/{pid}/cgroup", 1 << 16).decode(errors="replace"))


def is_within(path: str, ancestor: str) -> bool:
    return f"{path}/".startswith(f"{ancestor.rstrip('/')}/")


def matches(path: str, pattern: str) -> bool:
    """Whether the cgroup is, or lies below, one that the shell-style pattern names."""
    return fnmatchcase(f"{path}/", str(PurePosixPath("/", pattern, "*")))


def is_same(seen: str, logged: str) -> bool:
    """The kernel logs whole paths, but inside a cgroup namespace /proc gives relative ones."""
    if seen.startswith("/../"):
        return logged.endswith(re.sub(r"^(?:/\.\.)+", "", seen))
    return seen == logged


class MemoryCgroup:
    def __init__(self, member: Membership, root: str = ROOT, read: procfs.Read = procfs.read) -> None:
        self._version, self._read = member.version, read
        mount = self._mount = f"{root}/memory" if member.version == 1 else root
        path = PurePosixPath(member.memory)
        # Without its own cgroup namespace, a v1 container has its cgroup mounted as the root.
        chain = [] if ".." in path.parts else [f"{mount}{folder}" for folder in (path, *path.parents)]
        self._folders = [folder for folder in chain if os.access(self._file(folder, _USAGE_FILE), os.R_OK)]
        self._binding: str | None = None
        self.limit: int | None = None
        self.throttles = False
        """The limit is a `memory.high`, past which the kernel slows the group down and kills nothing."""
        self.kill_limit: int | None = None
        """The lowest limit at which the kernel kills."""
        self.find_limit()

    def find_limit(self) -> None:
        """Finds the lowest limit of either kind on the way to the root, below the machine's memory."""
        machine = procfs.machine_memory(self._read)[1]
        limits = [
            (limit, names is _HIGH_FILE, folder)
            for names in (_LIMIT_FILE, _HIGH_FILE)
            if self._version in names
            for folder in self._folders
            if (limit := self._number(folder, names)) and limit < machine
        ]
        self.limit, self.throttles, self._binding = min(limits, default=(None, False, None))
        self.kill_limit = min((limit for limit, throttles, _ in limits if not throttles), default=None)

    @property
    def limited(self) -> str | None:
        """The path of the cgroup whose limit binds."""
        return self._binding and self._binding.removeprefix(self._mount)

    def usage(self) -> Usage | None:
        """That of the cgroup whose limit binds."""
        if self._binding is None or (used := self._number(self._binding, _USAGE_FILE)) is None:
            return None
        statistics = self._read(f"{self._binding}/memory.stat", _FILE_BYTES)
        idle, unreclaimable = (
            sum(map(int, lines[self._version].findall(statistics))) for lines in (_IDLE_CACHE, _UNRECLAIMABLE)
        )
        return Usage(max(0, used - idle), unreclaimable)

    def oom_kills(self) -> int | None:
        return self._events(self._folders[0], _OOM_KILLS) if self._folders else None

    def throttle_events(self) -> int | None:
        """How often the group has gone over its limit, if that is a `memory.high`."""
        return self._events(self._binding, _THROTTLES) if self._binding and self.throttles else None

    def _events(self, folder: str, line: re.Pattern[bytes]) -> int | None:
        match = line.search(self._read(self._file(folder, _EVENTS_FILE), _FILE_BYTES))
        return int(match[1]) if match else None

    def _file(self, folder: str, names: dict[int, str]) -> str:
        return f"{folder}/{names[self._version]}"

    def _number(self, folder: str, names: dict[int, str]) -> int | None:
        content = self._read(self._file(folder, names), _FILE_BYTES).strip()
        return int(content) if content.isdigit() else None
