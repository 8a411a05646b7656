"""Makes the history's record of a run. It leaves here redacted, and no larger than its limit."""

import socket
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from tfcoroner.host.containers import container_id, is_in_a_pod
from tfcoroner.model.incident import CiJob, Incident, wall_time
from tfcoroner.model.need import CORE
from tfcoroner.model.past_run import MAX_RECORD_BYTES, Outcome, PastRun, Runner
from tfcoroner.model.run_record import RunRecord
from tfcoroner.model.verdict import OomKill, Victim
from tfcoroner.recording.access import JobIdentity
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.store.digest import digest
from tfcoroner.store.history.inbox import Entry

MAX_VERSION_LENGTH = 64
_MOST_BYTES = {
    "host": 64,
    "project": 100,
    "directory": 160,
    "workspace": 64,
    "job": 64,
    "command": 24,
    "version": 32,
}
_PEAKS_KEPT = 3
_ROOT_MODULE = ("project", "directory", "workspace")


class End(NamedTuple):
    """What is known of a run's end beyond its record."""

    outcome: Outcome
    version: str | None = None
    cause: str | None = None
    victim: Victim | None = None
    oom_kills: Sequence[OomKill] = ()
    incident: str | None = None

    @classmethod
    def of(cls, outcome: Outcome, version: str | None, incident: Incident | None) -> "End":
        if incident is None:
            return cls(outcome, version)
        return cls(outcome, version, incident.cause, incident.victim, incident.oom_kills, incident.id)


def entry_of(record: RunRecord, end: End, secrets: Mapping[str, str]) -> Entry:
    redactor = Redactor(secrets)
    ran_well = record.provider_versions if end.outcome == "ok" and end.incident is None else {}
    return Entry(
        job=digest(JobIdentity.of(record).job),
        good_versions={
            version_key(record, address): version
            for address, version in ran_well.items()
            if len(version) <= MAX_VERSION_LENGTH and redactor.text(version) == version
        },
        run=past_run(record, end, redactor),
    )


def version_key(record: RunRecord, address: str) -> str:
    """Under which the provider's good versions are kept. Runs outside CI count as one project."""
    ci = record.context.run.ci
    return digest((ci and ci.project) or "", address)


def past_run(record: RunRecord, end: End, redactor: Redactor) -> PastRun:
    run, need, first = record.context.run, record.need, record.processes[0]
    ci, ended = run.ci or CiJob(system=""), record.ended or time.monotonic()
    peak = max(record.peak_bytes, need.unreclaimable, (end.victim and end.victim.peak_rss_bytes) or 0)
    parts = {name: min(peak, part.unreclaimable + part.file_pages) for name, part in need.parts.items()}
    draft = PastRun(
        id=record.key,
        time=wall_time(ended),
        host=socket.gethostname(),
        project=ci.project,
        directory=run.directory,
        workspace=run.workspace,
        job=ci.job,
        url=ci.url,
        command=run.command,
        outcome=end.outcome,
        cause=end.cause,
        incident=end.incident,
        seconds=round(max(0.0, ended - first.started), 1) if first.parent_pid else None,
        tool=run.tool,
        version=end.version or run.version,
        resources=record.resource_count,
        peak_bytes=peak or None,
        # Without a sample, nothing tells the heap from the program's pages.
        unreclaimable_bytes=need.unreclaimable if need.file_pages else None,
        file_bytes=need.file_pages or None,
        others_bytes=need.with_others - need.unreclaimable if record.limit_scope == "cgroup" else None,
        limit_bytes=record.limit_bytes,
        limit_scope=record.limit_scope if record.limit_scope in ("cgroup", "global") else None,
        runner=_runner(record),
        core_peak_bytes=parts.pop(CORE, None) or None,
        provider_peak_bytes={name: size for name, size in parts.items() if size},
        provider_processes=record.most_at_once,
        provider_versions=_versions_by_name(record),
    )
    if end.cause == "oom_kill" and end.oom_kills:
        kill = end.oom_kills[0]
        # The limit that was met is not always the nearest: a machine can run out below a cgroup's.
        same = kill.scope == draft.limit_scope and not record.limit_throttles
        draft.limit_bytes = kill.limit_bytes or (draft.limit_bytes if same else None)
        draft.limit_scope = kill.scope if kill.killer != "systemd-oomd" else None
    # The IDs are tfcoroner's own, and must stay whole whatever a variable happens to hold.
    clean = msgspec.structs.replace(redactor.struct(draft), id=draft.id, incident=draft.incident)
    return _cut_to_size(clean, draft)


def _versions_by_name(record: RunRecord) -> dict[str, str]:
    known = {address.rpartition("/")[2]: version for address, version in record.provider_versions.items()}
    seen = (process.provider for process in record.providers)
    return {
        provider.name: provider.version for provider in seen if provider.name and provider.version
    } | known


def _runner(record: RunRecord) -> Runner | None:
    """A limit on a slice, or on all of a node's pods, is not set where the job's own would be."""
    if record.limit_throttles:
        # The runners' settings that the advice names all set `memory.max`.
        return None
    cgroup = record.limited_cgroup or record.context.run.cgroup or ""
    if is_in_a_pod(cgroup):
        return "pod"
    if container_id(cgroup):
        return "container"
    return "unit" if cgroup.endswith((".service", ".scope")) else None


def _cut_to_size(run: PastRun, draft: PastRun) -> PastRun:
    """Only after redaction, so that no secret is split and kept."""
    for name, most in _MOST_BYTES.items():
        if text := getattr(run, name):
            short = _cut(text, most)
            # Two root modules must not become one. Twelve bits part them, and give no secret away.
            is_changed = name in _ROOT_MODULE and short != getattr(draft, name)
            setattr(run, name, f"{short}#{digest(getattr(draft, name))[:3]}" if is_changed else short)
    by_provider = run.provider_peak_bytes, run.provider_processes, run.provider_versions
    names = {name for figures in by_provider for name in figures}
    smallest_first = sorted(names, key=lambda name: (run.provider_peak_bytes.get(name, 0), name))
    # What says least goes first.
    if _is_too_large(run):
        run.url = None
    for name in smallest_first[:-_PEAKS_KEPT]:
        if _is_too_large(run):
            run.provider_peak_bytes.pop(name, None)
    for name in smallest_first:
        if _is_too_large(run):
            for figures in by_provider:
                figures.pop(name, None)
    for name in "job", "host":
        if _is_too_large(run):
            setattr(run, name, None)
    return run


def _cut(text: str, most_bytes: int) -> str:
    """It keeps the end, which says most in a path. JSON takes up to six bytes for a character."""
    kept = text[-most_bytes:]
    while len(msgspec.json.encode(kept)) - len('""') > most_bytes:
        kept = kept[1:]
    return kept if kept == text else f"…{kept[3:]}"


def _is_too_large(run: PastRun) -> bool:
    return len(msgspec.json.encode(run)) >= MAX_RECORD_BYTES
