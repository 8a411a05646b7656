"""Checks the sources and the privileges that they need."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from tfcoroner.daemon.socket.protocol import Reply
from tfcoroner.doctor.check import Check
from tfcoroner.host import cgroups, procfs
from tfcoroner.model.sources import SOURCES
from tfcoroner.recording.sources import open_source
from tfcoroner.settings import Settings
from tfcoroner.sources.base import SourceDownError

_UNITS = ("/usr/lib/systemd/system/tfcoroner.service", "/etc/systemd/system/tfcoroner.service")
_GIVES = {
    "proc-events": "every start and exit, with its status",
    "kmsg": "proof of the kernel's OOM kills",
    "journal": "proof of OOM kills, those of earlyoom and systemd-oomd too",
    "ebpf": "output on pipes and terminals, calls in flight, and who sent a signal",
}
_CAPABILITIES = {
    "CAP_DAC_READ_SEARCH": 2,
    "CAP_NET_ADMIN": 12,
    "CAP_SYS_PTRACE": 19,
    "CAP_SYSLOG": 34,
    "CAP_PERFMON": 38,
    "CAP_BPF": 39,
}


def start_fix() -> str:
    """The command that starts a daemon with every privilege, on this machine."""
    if Path("/run/systemd/system").is_dir() and any(Path(unit).exists() for unit in _UNITS):
        return "sudo systemctl enable --now tfcoroner"
    # sudo searches a PATH of its own, which holds no venv and no unpacked tarball.
    return shlex.join(["sudo", sys.executable, "-Im", "tfcoroner", "watch"])


def check_sources(settings: Settings, daemon: Reply | None) -> Iterator[Check]:
    """A running daemon speaks for itself, since its privileges are not this command's."""
    for name in SOURCES:
        gives = _GIVES[name]
        if (name not in daemon.sources) if daemon else (name in settings.without):
            yield Check(name, "off", f"Turned off. It would give {gives}.", "Take it out of `without`.")
            continue
        down = daemon.sources[name] if daemon else _try(name)
        if down is None:
            how = "Up in the daemon" if daemon else "Looks loadable" if name == "ebpf" else "Works"
            yield Check(name, "ok", f"{how}: {gives}.")
        else:
            yield Check(
                name, "fault", f"{down[0].rstrip('.')}. It would give {gives}.", down[1] or start_fix()
            )


def check_privileges(daemon: Reply | None) -> Iterator[Check]:
    held = daemon.capabilities if daemon else _own_capabilities()
    whose = "The daemon" if daemon else "This process"
    if lacking := [name for name, bit in _CAPABILITIES.items() if not held >> bit & 1]:
        detail = (
            f"{whose} lacks {', '.join(lacking)}. It can read only its own user's jobs, if any source allows."
        )
        yield Check("privileges", "warning", detail, start_fix())
    else:
        yield Check("privileges", "ok", f"{whose} has every capability that the sources need.")
    member = cgroups.membership("self")
    if (init := cgroups.membership(1)) and ".." in init.memory.split("/"):
        detail = "This cgroup namespace hides the jobs' cgroups, so their limits are unknown."
        yield Check("cgroups", "fault", detail, "nsenter --cgroup=/proc/1/ns/cgroup tfcoroner watch")
    elif member is None or not os.access(cgroups.ROOT, os.R_OK):
        yield Check(
            "cgroups", "fault", "No cgroup tree is mounted.", f"sudo mount -t cgroup2 none {cgroups.ROOT}"
        )
    else:
        yield Check("cgroups", "ok", f"Memory limits are read from cgroup v{member.version}.")


def _try(name: str) -> tuple[str, str | None] | None:
    try:
        if name == "ebpf":
            _check_ebpf()
        else:
            open_source(name).close()
    except SourceDownError as error:
        return str(error)[:1].upper() + str(error)[1:], error.fix
    return None


def _check_ebpf() -> None:
    """A check should change nothing, so this loads no program."""
    from tfcoroner.sources.ebpf.libbpf import KERNEL_FIX, KERNEL_TYPES, check_prerequisites
    from tfcoroner.sources.ebpf.source import OBJECT

    check_prerequisites(OBJECT)
    # Not by its version, since distributions carry features back to old ones.
    if b"\0BPF_MAP_TYPE_RINGBUF\0" not in KERNEL_TYPES.read_bytes():
        raise SourceDownError(f"Linux {os.uname().release} has no eBPF ring buffers", KERNEL_FIX)
    if any(not _own_capabilities() >> _CAPABILITIES[name] & 1 for name in ("CAP_BPF", "CAP_PERFMON")):
        raise SourceDownError("It needs CAP_BPF and CAP_PERFMON", start_fix())


def _own_capabilities() -> int:
    user = procfs.credentials(os.getpid())
    return user.capabilities if user else 0
