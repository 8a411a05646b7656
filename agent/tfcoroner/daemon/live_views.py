"""What `tfcoroner ps`, the API and the pages say of the runs that are still going."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from tfcoroner.model.incident import wall_time
from tfcoroner.model.live_run import LiveMemory, LiveSummary, Underway
from tfcoroner.recording.access import JobIdentity
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.tracking.run import LiveRun

MAX_IN_FLIGHT = 20


class LiveRunView(NamedTuple):
    """A run at one moment, not yet redacted. Another thread may read it."""

    summary: LiveSummary
    secrets: dict[str, str]
    ticket: JobIdentity


def glimpses(runs: Iterable[LiveRun]) -> list[LiveRunView]:
    """Call it on the event loop."""
    return [
        LiveRunView(
            _summary(run),
            run.secrets,
            replace(JobIdentity.of(run.record), died=run.record.processes[0].started),
        )
        for run in runs
        if run.record.ended is None
    ]


def redacted(seen: Iterable[LiveRunView]) -> list[LiveSummary]:
    """The stalled come first, and then the oldest."""
    runs = [Redactor(one.secrets).struct(one.summary) for one in seen]
    return sorted(runs, key=lambda run: (not run.stalled, run.started))


def _summary(run: LiveRun) -> LiveSummary:
    about, first = run.record.context.run, run.record.processes[0]
    stall, fullness, in_flight = run.observed.stall, run.fullness, run.changes.in_flight
    memory = LiveMemory(
        run_bytes=sum(process.unreclaimable for process in run.alive.values()),
        used_bytes=fullness.used_bytes,
        limit_bytes=fullness.limit_bytes,
        limit_scope=fullness.scope,
    )
    return LiveSummary(
        pid=first.pid,
        uid=about.uid,
        tool=about.tool,
        command=about.command,
        directory=about.directory,
        workspace=about.workspace,
        ci=about.ci,
        started=wall_time(first.started),
        memory=memory if fullness.used_bytes else None,
        in_flight=[
            Underway(
                address=one.address,
                action=one.activity,
                started=wall_time(one.time) if one.time else None,
            )
            for one in in_flight[:MAX_IN_FLIGHT]
        ],
        in_flight_count=len(in_flight),
        stalled=stall is not None,
        stalled_since=wall_time(stall.since) if stall else None,
        output_seen=stall.saw_output if stall else run.sees_output,
        waiting=stall.waiting if stall else [],
    )
