"""Finds the job's processes in /proc, and tells its cores and their providers from the rest."""

import contextlib
import os
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

_PROVIDER_COMM = "terraform-provi"
_PLUGIN_COOKIE = b"TF_PLUGIN_MAGIC_COOKIE="
_FORKED_BUT_NOT_EXECED = 0x40

Identity = tuple[int, int]
"""A process's pid and start, which no later process shares."""


class JobProcess(NamedTuple):
    pid: int
    start_ticks: int
    comm: str
    state: str
    parent: int
    group: int
    has_execed: bool

    @property
    def identity(self) -> Identity:
        return self.pid, self.start_ticks

    @property
    def is_alive(self) -> bool:
        now = read_process(self.pid)
        return now is not None and now.identity == self.identity

    def send(self, number: int) -> None:
        """Raises ProcessLookupError if it has ended, so that a process which took its pid is safe."""
        if not self.is_alive:
            raise ProcessLookupError
        os.kill(self.pid, number)


class CoreProcess(NamedTuple):
    process: JobProcess
    name: str
    argv: list[str]
    providers: list[JobProcess]
    ancestors: list[JobProcess]
    """Those within the job, with the parent first."""
    shims: list[JobProcess]
    """The ancestors that have core's name and arguments, and only pass them on."""

    @property
    def command(self) -> str | None:
        return next((word for word in self.argv[1:] if not word.startswith("-")), None)


class JobProcesses:
    """The job's live processes at one moment."""

    def __init__(
        self, roots: Container[int], group: int | None, known: Container[Identity], among: Iterable[int]
    ) -> None:
        """The job is the `roots`, the members of `group`, the `known`, and all that descend from them."""
        children: dict[int, list[JobProcess]] = {}
        waiting = []
        for process in filter(None, map(read_process, among)):
            children.setdefault(process.parent, []).append(process)
            if process.pid in roots or process.group == group or process.identity in known:
                waiting.append(process)
        self.by_pid: dict[int, JobProcess] = {}
        while waiting:
            if (process := waiting.pop()).pid not in self.by_pid:
                self.by_pid[process.pid] = process
                waiting += children.get(process.pid, ())
        self._children = children

    def ancestors(self, process: JobProcess) -> Iterator[JobProcess]:
        while parent := self.by_pid.get(process.parent):
            yield (process := parent)

    def cores(self, is_core_name: Callable[[str], object]) -> list[CoreProcess]:
        """Leaves out shims, since one would pass its own interrupt on, as a second."""
        found = {
            process.pid: named
            for process in self.by_pid.values()
            if (named := _name_and_argv_as_core(process, is_core_name))
        }
        cores = []
        for pid, (name, argv) in found.items():
            ancestors = list(self.ancestors(self.by_pid[pid]))
            shims = [one for one in ancestors if one.pid in found and found[one.pid][1][1:] == argv[1:]]
            providers = [one for one in self._children.get(pid, ()) if _is_provider(one)]
            cores.append(CoreProcess(self.by_pid[pid], name, argv, providers, ancestors, shims))
        all_shims = {shim.pid for core in cores for shim in core.shims}
        return [core for core in cores if core.process.pid not in all_shims]


def all_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdecimal()}


def read_process(pid: int) -> JobProcess | None:
    """Returns None for a process that has ended, even if it is not yet reaped."""
    start, _, rest = _read(pid, "stat").rpartition(b") ")
    fields = rest.split()
    if not fields or fields[0] in b"ZX":
        return None
    comm = start.partition(b"(")[2].decode(errors="replace")
    has_execed = not int(fields[6]) & _FORKED_BUT_NOT_EXECED
    return JobProcess(
        pid, int(fields[19]), comm, fields[0].decode(), int(fields[1]), int(fields[2]), has_execed
    )


def link(pid: int, name: str) -> str:
    """Returns where a link in /proc/PID leads, or nothing if that cannot be read."""
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/{name}")
    return ""


def _name_and_argv_as_core(
    process: JobProcess, is_core_name: Callable[[str], object]
) -> tuple[str, list[str]] | None:
    if not (process.has_execed and is_core_name(process.comm)):
        return None
    argv = os.fsdecode(_read(process.pid, "cmdline")).split("\0")[:-1]
    # Up to 0.14, core runs itself so as each of its provisioners.
    if not argv or argv[1:2] == ["internal-plugin"]:
        return None
    # A script's first word is its interpreter, so a script named `terraform` is not core.
    path = next(filter(is_core_name, (argv[0], link(process.pid, "exe"))), None)
    return (path.rpartition("/")[2], argv) if path else None


def _is_provider(child: JobProcess) -> bool:
    """A provider that is a script has its interpreter's name, but core gives the cookie only to plugins."""
    return child.comm == _PROVIDER_COMM or (
        _PLUGIN_COOKIE in _read(child.pid, "environ") and _PLUGIN_COOKIE not in _read(child.parent, "environ")
    )


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
