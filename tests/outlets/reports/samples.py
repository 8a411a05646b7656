"""Incidents to render: a full one, a bare one, and one whose every text is hostile."""

from datetime import datetime

import msgspec

from tfcoroner.model.attachment import KERNEL_LOG, MEMORY_COLUMNS, MEMORY_CSV, Attachment
from tfcoroner.model.incident import RedactedIncident, rfc3339

MIB = 1 << 20
DIED = "2026-12-25T10:53:40.120Z"
STARTED = "2026-12-25T10:51:40.000Z"
KILL_LINE = "Memory cgroup out of memory: Killed process 4242 (terraform-provi) anon-rss:1468006kB"
HOSTILE = (
    "</pre></title></style><script>document.title='owned'</script><img src=x onerror=alert(1)>\"'>"
    "<b id=injected>\n# heading\n```\n````\n[link](https://example.invalid) ![i](https://example.invalid/i) "
    "@someone #1 www.example.invalid `<i id=injected>` *bold* _x_ | {{ 7*7 }} \x1b]0;title\x07\u202e\x00\r"
    "\n::error::owned\n  ::set-env name=a::b\n##[add-mask]x ##vso[task.complete] #\ufe0f#[group]x"
    " %0A::debug::x"
    "\n--- group\n+++ group\n~~~ group\n^^^ +++\n\x1b[0Ksection_start:1:a\r\x1b[0K"
    "\u2028::error::x\x85::error::x " + "W" * 300
)

_BARE = {
    "id": "20261225T105340Z-7f3a9c",
    "time": DIED,
    "final": True,
    "cause": "vanished",
    "summary": "A provider stopped answering, and nothing proves why.",
    "host": {"name": "runner-17"},
    "run": {},
    "tf_log": {},
}
_AWS = {"provider": "aws", "provider_version": "6.46.0"}
_FULL = _BARE | {
    "cause": "oom_kill",
    "certainty": "proven",
    "layer": "environment",
    "signature": "9c1f0e5ab2d4",
    "summary": "The kernel killed provider aws 6.46.0 at 1.7 GiB: its cgroup reached its 2 GiB limit.",
    "victim": _AWS
    | {
        "role": "provider",
        "pid": 4242,
        "provider_address": "registry.terraform.io/hashicorp/aws",
        "signal": "SIGKILL",
        "peak_rss_bytes": 1741 * MIB,
    },
    "oom_kills": [
        {
            "killer": "kernel",
            "scope": "cgroup",
            "pid": 4242,
            "comm": "terraform-provi",
            "anon_rss_bytes": 1433 * MIB,
            "limit_bytes": 2048 * MIB,
        }
    ],
    "in_flight": [
        {"rpc": "ApplyResourceChange", "type": "aws_db_instance", "address": "aws_db_instance.main"}
    ],
    "evidence": [{"source": "kmsg", "file": "kernel.log", "line": 58, "text": KILL_LINE}],
    "missing": [{"what": "output", "why": "It went to a pipe, and the eBPF source is off."}],
    "hazards": [{"kind": "unrecorded_resource", "text": "aws_db_instance.main may exist outside the state."}],
    "advice": ["Give the job more memory than 2 GiB.", "Try `-parallelism=2`."],
    "run": {
        "tool": "terraform",
        "version": "1.15.5",
        "command": "apply",
        "command_line": ["terraform", "apply", "-var", "db=[redacted:argument]"],
        "started": STARTED,
        "exit_code": 1,
        "uid": 1001,
        "cgroup": "/system.slice/docker-4be1c0ffee12.scope",
        "container": "4be1c0ffee12",
        "container_name": "build",
        "pod": "runner-0",
        "namespace": "ci",
        "ci": {
            "system": "gitlab",
            "project": "ops/infra",
            "job": "deploy",
            "url": "https://ci.example/jobs/81",
        },
    },
    "tf_log": {"variables": {"TF_LOG": "debug"}, "core": "DEBUG", "provider": "DEBUG", "note": "To stderr."},
    "memory": {
        "peak_bytes": 1990 * MIB,
        "limit_bytes": 2048 * MIB,
        "limit_scope": "cgroup",
        "hog": {"pid": 4300, "name": "node", "rss_bytes": 1800 * MIB, "is_victim": False},
        "provider_processes": {"aws": 3, "time": 1},
    },
    "processes": [
        _AWS
        | {
            "pid": 4242,
            "parent_pid": 4200,
            "job_pid": 31,
            "name": "terraform-provi",
            "role": "provider",
            "started": STARTED,
            "ended": DIED,
            "signal": "SIGKILL",
            "peak_rss_bytes": 1741 * MIB,
        },
        {"pid": 4100, "parent_pid": 1, "name": "bash", "role": "ancestor"},
        {"pid": 4200, "parent_pid": 4100, "name": "terraform", "role": "core", "exit_code": 1},
    ],
    "timeline": [
        {"time": STARTED, "text": "terraform apply started."},
        {"time": DIED, "text": "Provider aws was killed by SIGKILL."},
    ],
    "recovery": {
        "retry": "unsafe",
        "counts": {"finished": 2, "unfinished": 1},
        "steps": [{"text": "Release the lock.", "command": "terraform force-unlock 13ed0f5c-478d"}],
        "gaps": ["Some output was lost."],
    },
    "stacks": [
        {
            "pid": 4242,
            "role": "provider",
            "provider": "aws",
            "time": DIED,
            "count": 9,
            "frames": [{"function": "rds.waitCreated", "file": "internal/service/rds/wait.go", "line": 41}],
        }
    ],
    "waiting": [
        {"kind": "network", "role": "provider", "provider": "aws", "text": "A reply from 192.0.2.1:443"}
    ],
    "history": {"occurrences": 3, "first_seen": "2026-12-20T08:00:00.000Z", "last_good_version": "6.45.0"},
}
_PANIC = {
    "message": "runtime error: index out of range",
    "kind": "index",
    "frame": {"function": "rds.expand", "file": "internal/service/rds/instance.go", "line": 88},
}
_FIXED = {
    "cause",
    "certainty",
    "layer",
    "role",
    "kind",
    "killer",
    "scope",
    "tool",
    "limit_scope",
    "id",
    "retry",
}


def bare(**changes):
    return msgspec.convert(_BARE | changes, RedactedIncident)


def full(**changes):
    return msgspec.convert(_FULL | changes, RedactedIncident)


def panic(**changes):
    return full(cause="panic", layer="provider", panic=_PANIC, oom_kills=[], **changes)


def hostile(text=HOSTILE):
    def spoil(value, key=None):
        if isinstance(value, dict):
            return {name: spoil(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [spoil(item) for item in value]
        return text if isinstance(value, str) and key not in _FIXED and value != DIED else value

    return msgspec.convert(
        spoil(_FULL | {"panic": _PANIC, "sender": {"pid": 7, "comm": "sh"}}), RedactedIncident
    )


def memory_csv(sizes, limit=2048 * MIB, seconds=119):
    start = datetime.fromisoformat(STARTED).timestamp()
    rows = [
        f"{rfc3339(start + seconds * n / max(1, len(sizes) - 1))},{size},{size // 8},{size - size // 8},"
        f"{size + 40 * MIB},{limit or ''}"
        for n, size in enumerate(sizes)
    ]
    return Attachment(MEMORY_CSV, "\n".join([",".join(MEMORY_COLUMNS), *rows, ""]).encode())


def attachments(log="aws_db_instance.main: Creating...\n"):
    return [
        memory_csv([(200 + n * n // 9) * MIB for n in range(120)]),
        Attachment(KERNEL_LOG, KILL_LINE.encode()),
        Attachment("logs/stderr.log", log.encode() + b"\xff", cut="The middle is left out."),
    ]
