"""Makes a run's trace from its redacted record and incident. No ID and no text of a log goes into it."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from tfcoroner.logs.syntax.addresses import resource_type, without_keys
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.events import signal_name
from tfcoroner.model.incident import RedactedIncident, wall_offset
from tfcoroner.model.past_run import PastRun
from tfcoroner.model.recovery import RECOVERY_JSON, FullRecovery
from tfcoroner.model.run_record import RunRecord
from tfcoroner.model.trace import Attributes, ChangeTimes, RedactedTrace, Span
from tfcoroner.redaction.changes import redact_addresses
from tfcoroner.redaction.redactor import Redactor

_RESULTS = {"ok": "success", "failed": "failure", "interrupted": "cancellation", "crashed": "error"}


def trace_of(
    record: RunRecord,
    times: ChangeTimes | None,
    redactor: Redactor,
    run: PastRun,
    incident: RedactedIncident | None = None,
    files: Sequence[Attachment] = (),
) -> RedactedTrace:
    maker = _SpanMaker(record, times or ChangeTimes(), run, incident)
    return RedactedTrace(
        id=maker.id_for("trace", size=16),
        trace_parent=times.trace_parent if times else None,
        run=maker.of_the_run(),
        changes=list(maker.of_changes(redactor, _cut_off(files))),
        has_death=incident is not None,
    )


class _SpanMaker:
    def __init__(
        self, record: RunRecord, times: ChangeTimes, run: PastRun, incident: RedactedIncident | None
    ) -> None:
        self._record, self._times, self._run, self._incident = record, times, run, incident
        self._first = record.processes[0]
        self._ended = max(self._first.started, record.ended or time.monotonic())
        self._wall_offset = wall_offset()
        self._verdict = _verdict_attributes(incident) if incident else {}

    def id_for(self, *names: object, size: int = 8) -> int:
        """The daemon and `run` get the same IDs for one run."""
        return int.from_bytes(hashlib.sha256(ascii((self._record.key, names)).encode()).digest()[:size]) or 1

    def of_the_run(self) -> Span:
        run, core, incident = self._run, self._record.core, self._incident
        program = {"opentofu": "tofu"}.get(run.tool or "", "terraform")
        is_error = run.outcome not in ("ok", "unknown")
        attributes = _known(
            {
                "process.executable.name": program,
                "process.pid": core and (core.job_pid or core.pid),
                "process.exit.code": self._record.exit_code,
                "error.type": (run.cause or run.outcome) if is_error else None,
                "cicd.pipeline.task.name": run.job,
                "cicd.pipeline.task.run.result": _RESULTS.get(run.outcome),
                "cicd.pipeline.run.url.full": run.url,
                "tfcoroner.run.id": run.id,
                "tfcoroner.outcome": run.outcome,
                "tfcoroner.signal": core and signal_name(core.signal),
                "tfcoroner.project": run.project,
                "tfcoroner.directory": run.directory,
                "tfcoroner.workspace": run.workspace,
                "tfcoroner.command": run.command,
                "tfcoroner.version": run.version,
                "tfcoroner.memory.peak_bytes": run.peak_bytes,
                "tfcoroner.memory.limit_bytes": run.limit_bytes,
                "tfcoroner.changes.all_seen": self._times.is_whole,
                "tfcoroner.changes.left_out": self._times.left_out,
            }
        )
        error = _verdict_in_words(incident) if incident else f"The run's outcome is {run.outcome}."
        return Span(
            id=self.id_for("run"),
            name=f"{program} {run.command}" if run.command else program,
            start_ns=self._nanoseconds(self._first.started),
            end_ns=self._nanoseconds(self._ended),
            attributes=attributes | self._verdict,
            error=error if is_error else None,
        )

    def of_changes(self, redactor: Redactor, cut_off: set[tuple[str, str]]) -> Iterator[Span]:
        changes, incident, seen = self._times.changes, self._incident, Counter[tuple[str, str]]()
        addresses = redact_addresses(redactor, [one.address for one in changes]) or []
        for change, address in zip(changes, addresses, strict=True):
            seen[address, change.action] += 1
            status, error, verdict = "finished", None, {}
            if change.ended is None and incident and (address, change.action) in cut_off:
                status, error = "cut_off", _verdict_in_words(incident)
                verdict = {"error.type": incident.cause, **self._verdict}
            elif change.ended is None and self._times.is_whole and self._run.outcome != "ok":
                status, error = "unfinished", "The change did not finish. The job's log may say why."
                verdict = {"error.type": "unfinished"}
            elif change.ended is None:
                status = "unknown"
            attributes = {
                "opentofu.resource_instance.address": address,
                "opentofu.resource.type": resource_type(address),
                "tfcoroner.change.action": change.action,
                "tfcoroner.change.status": status,
            }
            ended = change.ended or self._ended
            yield Span(
                id=self.id_for(address, change.action, seen[address, change.action]),
                name=f"{change.action} {without_keys(address)}",
                start_ns=self._nanoseconds(min(change.began or ended, ended)),
                end_ns=self._nanoseconds(ended),
                attributes=_known(attributes) | verdict,
                error=error,
            )

    def _nanoseconds(self, monotonic: float) -> int:
        """Output is read a moment after it is written, so its times are held within the run's."""
        return int((min(max(monotonic, self._first.started), self._ended) + self._wall_offset) * 1e9)


def _cut_off(files: Sequence[Attachment]) -> set[tuple[str, str]]:
    """The recovery tells a change that a death cut off from one that failed in the ordinary way."""
    return {
        (change.address, change.action)
        for file in files
        if file.path == RECOVERY_JSON
        for change in msgspec.json.decode(file.content, type=FullRecovery).changes
        if change.status == "unfinished"
    }


def _verdict_attributes(incident: RedactedIncident) -> Attributes:
    victim = incident.victim
    return _known(
        {
            "tfcoroner.incident.id": incident.id,
            "tfcoroner.cause": incident.cause,
            "tfcoroner.certainty": incident.certainty,
            "tfcoroner.signature": incident.signature,
            "tfcoroner.retry": incident.recovery and incident.recovery.retry,
            "tfcoroner.victim.role": victim and victim.role,
            "tfcoroner.victim.signal": victim and victim.signal,
            "tfcoroner.victim.provider": victim and victim.provider,
            "tfcoroner.victim.provider_version": victim and victim.provider_version,
        }
    )


def _verdict_in_words(incident: RedactedIncident) -> str:
    """The incident's own summary is not used, since it may quote an error that names an object."""
    certainty = f" ({incident.certainty})" if incident.certainty else ""
    return f"The cause is {incident.cause}{certainty}. See `tfcoroner show {incident.id}`."


def _known(attributes: Mapping[str, object]) -> Attributes:
    return {name: value for name, value in attributes.items() if isinstance(value, str | int)}
