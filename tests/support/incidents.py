"""Realistic incidents and attachments, for tests and benchmarks that need no real death."""

import hashlib
from datetime import UTC, datetime

import msgspec

from tfcoroner.model.attachment import KERNEL_LOG, MEMORY_COLUMNS, MEMORY_CSV, Attachment
from tfcoroner.model.incident import (
    CiJob,
    Host,
    Memory,
    Moment,
    Process,
    RedactedIncident,
    Run,
    TfLog,
    rfc3339,
)
from tfcoroner.model.verdict import Call, Evidence, Frame, Hazard, Missing, OomKill, Panic, Victim

EPOCH = datetime(2026, 3, 1, 10, tzinfo=UTC).timestamp()
GIB = 1 << 30
PEAK = 1_825_361_100
KILL_LINE = (
    "Memory cgroup out of memory: Killed process 4242 (terraform-provi) total-vm:3012345kB, "
    "anon-rss:1468006kB, file-rss:314572kB, shmem-rss:0kB, UID:1001 pgtables:3600kB oom_score_adj:500"
)


def incident(
    number=0,
    *,
    at=None,
    cause="oom_kill",
    provider="aws",
    version="6.46.0",
    project="infra",
    host="runner-17",
    **fields,
):
    """A final incident, `number` minutes after EPOCH or at the time `at`. `fields` replace its own.

    With `provider` None, the victim is core.
    """
    at = EPOCH + 60 * number if at is None else at
    signal = "SIGKILL" if cause in ("oom_kill", "killed") else None
    who = f"provider {provider} {version}" if provider else "Terraform 1.15.5"
    victim = Victim(
        role="core", pid=4242, signal=signal, exit_code=None if signal else 2, peak_rss_bytes=PEAK
    )
    processes = [Process(pid=4100, parent_pid=1, name="bash", role="ancestor")]
    life = {"started": rfc3339(at - 40), "ended": rfc3339(at), "signal": signal, "peak_rss_bytes": PEAK}
    if provider:
        victim.role, victim.provider, victim.provider_version = "provider", provider, version
        victim.provider_address = f"registry.terraform.io/hashicorp/{provider}"
        processes += [
            Process(
                pid=4200,
                parent_pid=4100,
                name="terraform",
                role="core",
                started=rfc3339(at - 42),
                exit_code=1,
            ),
            Process(
                pid=4242,
                parent_pid=4200,
                name=f"terraform-provider-{provider}_v{version}_x5",
                role="provider",
                provider=provider,
                provider_version=version,
                **life,
            ),
        ]
    else:
        processes.append(Process(pid=4242, parent_pid=4100, name="terraform", role="core", **life))
    made = RedactedIncident(
        id=f"{datetime.fromtimestamp(at, UTC):%Y%m%dT%H%M%SZ}-{_digest(host, number)[:6]}",
        time=rfc3339(at),
        final=True,
        cause=cause,
        certainty="proven",
        layer="environment",
        signature=_digest(cause, provider)[:12],
        summary=f"Something ended {who} during a call.",
        victim=victim,
        in_flight=[Call(rpc="ApplyResourceChange", type="aws_db_instance", address="aws_db_instance.main")],
        missing=[Missing(what="output", why="It went to a pipe, and the eBPF source is off.")],
        hazards=[
            Hazard(kind="unrecorded_resource", text="aws_db_instance.main may exist but is not in the state.")
        ],
        advice=["Check for aws_db_instance.main, and import it before the next apply."],
        host=Host(name=host, boot_id="0b5f3c0e-6a57-4d0e-9d53-3f0c2a7be1d4"),
        run=Run(
            tool="terraform",
            version="1.15.5",
            command="apply",
            command_line=["terraform", "apply", "-auto-approve"],
            started=rfc3339(at - 42),
            exit_code=1 if provider else None,
            uid=1001,
            cgroup="/system.slice/docker-4be1.scope",
            container="4be1",
            ci=project
            and CiJob(
                system="gitlab", project=project, job="deploy", url="https://gitlab.example/infra/-/jobs/81"
            ),
        ),
        tf_log=TfLog(variables={"TF_LOG": "debug"}, core="DEBUG", provider="DEBUG"),
        memory=Memory(peak_bytes=PEAK + GIB // 4, limit_bytes=2 * GIB, limit_scope="cgroup"),
        processes=processes,
        timeline=[
            Moment(time=rfc3339(at - 42), text="The run started."),
            Moment(time=rfc3339(at), text=f"{who} died."),
        ],
    )
    return msgspec.structs.replace(made, **(_by_cause(cause, who, victim.role) | fields))


def attachments(of, *, log_bytes=2000):
    """The files of an OOM kill, with memory that climbs to the limit at the time of the incident `of`."""
    end = datetime.fromisoformat(of.time).timestamp()
    rows = [",".join(MEMORY_COLUMNS)]
    for second in range(41):
        core, providers = GIB // 4, PEAK * second**2 // 1600
        sizes = (core + providers, core, providers, min(core + providers + (50 << 20), 2 * GIB), 2 * GIB)
        rows.append(",".join([rfc3339(end - 40 + second), *map(str, sizes)]))
    line = (
        f"{of.time} [DEBUG] provider.terraform-provider-aws: Calling downstream: tf_rpc=ApplyResourceChange\n"
    )
    log = (line * (log_bytes // len(line) + 1)).encode()[:log_bytes]
    return [
        Attachment("logs/tf_log.log", log, "1.2 MiB from the middle, to fit the limit."),
        Attachment(KERNEL_LOG, f"{KILL_LINE}\n".encode()),
        Attachment(MEMORY_CSV, "".join(f"{row}\n" for row in rows).encode()),
    ]


def _by_cause(cause, who, role):
    if cause == "oom_kill":
        kill = OomKill(
            killer="kernel",
            scope="cgroup",
            pid=4242,
            comm="terraform-provi",
            anon_rss_bytes=1468006 << 10,
            limit_bytes=2 * GIB,
        )
        return {
            "summary": f"The kernel killed {who} at 1.7 GiB: its cgroup reached its 2 GiB limit.",
            "oom_kills": [kill],
            "evidence": [Evidence(source="kmsg", file=KERNEL_LOG, line=1, text=KILL_LINE)],
        }
    if cause == "panic":
        message = "runtime error: invalid memory address or nil pointer dereference"
        frame = Frame(
            function="rds.resourceInstanceCreate", file="internal/service/rds/instance.go", line=812
        )
        return {
            "summary": f"A panic ended {who}: {message}.",
            "layer": role,
            "panic": Panic(message=message, kind="nil pointer", frame=frame),
            "evidence": [Evidence(source="output", text=f"panic: {message}")],
        }
    return {}


def _digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()
