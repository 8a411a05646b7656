"""Builds and redacts an incident and its files. These are the last two steps of `conclude`."""

import csv
import io
import socket

import msgspec

from tfcoroner.diagnosis.detect.detection import Detection
from tfcoroner.diagnosis.detect.fates import Crashed
from tfcoroner.diagnosis.wording.processes import describe_end, describe_signal
from tfcoroner.diagnosis.wording.shorten import shorten
from tfcoroner.findings import verdict_on
from tfcoroner.host import procfs
from tfcoroner.model.attachment import KERNEL_LOG, MEMORY_COLUMNS, MEMORY_CSV, STACKS, Attachment
from tfcoroner.model.events import signal_name
from tfcoroner.model.incident import (
    OUTLINE_VERSION,
    Host,
    Incident,
    Memory,
    Moment,
    Process,
    RedactedIncident,
    incident_id,
    rfc3339,
    wall_offset,
)
from tfcoroner.model.run_record import ProcessRecord, RunRecord, Sample, Snapshot
from tfcoroner.model.sources import JOURNAL, KMSG
from tfcoroner.outlets.commands import RecoverySource, verdict_with_commands
from tfcoroner.outlets.text.stacks import for_incident, render_looks
from tfcoroner.recording.lock_holder import lock_holder
from tfcoroner.recording.recovery import recovery_file
from tfcoroner.redaction.arguments import MAX_ARGUMENT_LENGTH, cut_to_size
from tfcoroner.redaction.excerpt import excerpt
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.settings import Settings

PROVIDER_TRACE = "logs/provider-trace.log"
MAX_MOMENTS = 60
MAX_PROCESSES = 120


def draft(snapshot: Snapshot, found: Detection, known_id: str | None = None) -> Incident:
    """Returns the run's incident, which may still hold secrets."""
    record, clock = snapshot.record, _WallClock()
    run = msgspec.structs.replace(
        record.context.run,
        version=found.version,
        started=clock(record.processes[0].started) if record.processes[0].parent_pid else None,
        exit_code=record.exit_code,
    )
    happened = (found.process and found.process.ended) or record.ended or snapshot.time
    last = found.last_look
    own_id = known_id or incident_id(happened + clock.offset, record.key)
    return Incident(
        **msgspec.structs.asdict(verdict_on(found)),
        id=own_id,
        time=clock(happened),
        final=snapshot.final,
        host=Host(name=socket.gethostname(), boot_id=procfs.boot_id()),
        run=run,
        tf_log=record.context.tf_log,
        memory=_memory(record, found),
        processes=_processes(record, clock),
        timeline=_timeline(record, clock),
        stacks=for_incident(last.looks) if last else None,
        waiting=last.stall.waiting if last and last.stall else None,
        lock_holder=lock_holder(record, found),
    )


def publish(
    incident: Incident, snapshot: Snapshot, found: Detection, settings: Settings
) -> tuple[RedactedIncident, list[Attachment]]:
    """Redacts a draft and makes its files. It redacts before it cuts, so that no secret is split and kept."""
    redactor = Redactor(snapshot.secrets)
    clean = verdict_with_commands(redactor.struct(incident), RecoverySource([incident.id]))
    clean.confidential, clean.outline_version = settings.log_text, OUTLINE_VERSION
    files = [recovery_file(clean.recovery, found, redactor)] if clean.recovery else []
    sizes = {"head_bytes": settings.log_head_bytes, "tail_bytes": settings.log_tail_bytes}
    for log in snapshot.logs:
        content, cut = excerpt(redactor, log.pieces, is_outline=log.is_outline, **sizes)
        files.append(Attachment(f"logs/{log.name}", content, cut))
    victim = incident.victim and incident.victim.pid
    if trace := next(
        (one.trace for one in snapshot.record.providers if one.pid == victim and one.trace), None
    ):
        files.append(Attachment(PROVIDER_TRACE, redactor.text(trace).encode()))
    if report := _kernel_report(snapshot.record):
        files.append(Attachment(KERNEL_LOG, redactor.text(report).encode()))
    if incident.stacks is not None:
        looks = [
            one
            for one in snapshot.observed.looks.values()
            if all(s.time <= incident.time for s in one.stacks)
        ]
        looks.sort(key=lambda look: look.pid != victim)
        # It holds only names from the programs' own tables, which a job's value can only spoil.
        files.append(Attachment(STACKS, Redactor({}).text(render_looks(looks, fold=False)).encode()))
    files.append(Attachment(MEMORY_CSV, _memory_csv(snapshot.samples)))
    _place_evidence(clean, {file.path: file.content for file in files})
    clean.run.command_line = cut_to_size(clean.run.command_line)
    clean.tf_log.variables = {
        name[:MAX_ARGUMENT_LENGTH]: value[:MAX_ARGUMENT_LENGTH]
        for name, value in clean.tf_log.variables.items()
    }
    return RedactedIncident(**msgspec.structs.asdict(shorten(clean))), files


class _WallClock:
    """It keeps one offset, so that times which were in order stay so."""

    def __init__(self) -> None:
        self.offset = wall_offset()

    def __call__(self, monotonic: float) -> str:
        return rfc3339(monotonic + self.offset)


def _memory(record: RunRecord, found: Detection) -> Memory:
    memory = Memory(
        peak_bytes=max(record.peak_bytes, (found.victim and found.victim.peak_rss_bytes) or 0) or None,
        limit_bytes=record.limit_bytes,
        limit_scope=record.limit_scope,
        hog=found.memory.hog if found.memory else None,
        provider_processes=record.most_at_once,
    )
    if isinstance(found.fate, Crashed) and found.fate.how == "runtime_oom":
        memory.refused_bytes = found.fate.refused_bytes
        if limit := record.context.process_limit:
            memory.limit_bytes, memory.limit_scope = limit.size_bytes, "process"
    return memory


def _processes(record: RunRecord, clock: _WallClock) -> list[Process]:
    ancestors = [
        Process(pid=ancestor.pid, parent_pid=ancestor.parent_pid or None, name=ancestor.comm, role="ancestor")
        for ancestor in reversed(record.context.ancestors)
    ]
    return ancestors + [
        Process(
            pid=process.pid,
            parent_pid=process.parent_pid,
            job_pid=process.job_pid,
            name=process.name,
            role=process.role,
            provider=process.provider.name,
            provider_version=process.provider.version,
            started=clock(process.started) if process.parent_pid else None,
            ended=None if process.ended is None else clock(process.ended),
            exit_code=process.exit_code,
            signal=signal_name(process.signal),
            peak_rss_bytes=process.peak_rss or None,
        )
        for process in _notable(record.processes)
    ]


def _notable(processes: list[ProcessRecord]) -> list[ProcessRecord]:
    ranked = sorted(
        processes, key=lambda one: (one.role != "core", not (one.status or one.kill), -one.peak_rss)
    )
    return sorted(ranked[:MAX_PROCESSES], key=lambda one: one.started)


def _timeline(record: RunRecord, clock: _WallClock) -> list[Moment]:
    moments = [(line.time, line.text) for line in record.unit_lines]
    for process in record.processes:
        name = f"{process.title} (pid {process.pid})"
        if process.parent_pid:
            moments.append((process.started, f"{name} started."))
        sent = [one for one in process.signals if one.is_from_another_process]
        moments += [(one.time, describe_signal(one, name)) for one in sent]
        if process.ended is not None:
            moments.append((process.ended, f"{name} {describe_end(process)}."))
    moments.sort()
    del moments[1 : max(1, len(moments) - MAX_MOMENTS + 1)]
    return [Moment(time=clock(moment), text=text) for moment, text in moments]


def _kernel_report(record: RunRecord) -> str:
    """The victims of one group kill share a report."""
    kills = sorted((process.kill for process in record.processes if process.kill), key=lambda kill: kill.time)
    lines: list[str] = []
    for kill in kills[:8]:
        earlier = set(lines) if kill.record.follows_pid or not kill.record.kill.pid else set()
        lines += [line for line in kill.record.report if line not in earlier]
    lines += [line.text for line in record.unit_lines if line.text not in lines]
    return "".join(f"{line}\n" for line in lines)


def _memory_csv(samples: list[Sample]) -> bytes:
    clock, table = _WallClock(), io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(MEMORY_COLUMNS)
    for one in samples:
        writer.writerow((clock(one.time), one.total, one.core, one.total - one.core, one.cgroup, one.limit))
    return table.getvalue().encode()


def _place_evidence(incident: Incident, files: dict[str, bytes]) -> None:
    """Points each piece of evidence at its line in the bundle, whose logs are cut and redacted."""
    for evidence in incident.evidence:
        path = evidence.file or (KERNEL_LOG if evidence.source in (KMSG, JOURNAL) else "")
        content = files.get(path, b"")
        position = content.find(evidence.text.encode()) if evidence.text else -1
        lines = content.split(b"\n", evidence.line) if evidence.line else []
        if not (
            evidence.line and evidence.text.encode() in b"".join(lines[evidence.line - 1 : evidence.line])
        ):
            evidence.line = content.count(b"\n", 0, position) + 1 if position >= 0 else None
        evidence.file = path if path in files else None
