"""The traces of a command's runs, which are sent when the command has ended."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfcoroner.model.past_run import PastRun
from tfcoroner.model.run_record import RunRecord
from tfcoroner.model.trace import MAX_WAITING_SPANS, ChangeTimes, RedactedTrace, batches
from tfcoroner.outlets.delivery.otel_settings import OTEL
from tfcoroner.redaction.redactor import Redactor
from tfcoroner.tracking.run import LiveRun
from tfcoroner.wrap.analysis.delivery import DaemonsShare, Found, Parcel

if TYPE_CHECKING:
    from tfcoroner.outlets.delivery.otel import OtelCollector


class Traces:
    def __init__(self) -> None:
        self._runs: dict[str, tuple[RunRecord, ChangeTimes, bool]] = {}
        self._room = MAX_WAITING_SPANS

    def note(self, run: LiveRun, *, is_judged: bool = False) -> None:
        """Call it once all of the run's output has been read. The few that are judged always have room."""
        if (times := run.changes.times()) is None:
            return
        if not is_judged:
            kept = times.changes[: self._room]
            times = replace(times, changes=kept, left_out=times.left_out + len(times.changes) - len(kept))
            self._room -= len(kept)
        self._runs[run.record.key] = run.record, times, 1 in run.logs.streams

    def parcels(
        self,
        runs: Sequence[PastRun],
        incidents: Sequence[Found],
        secrets: Mapping[str, str],
        share: DaemonsShare,
    ) -> list[Parcel]:
        """The SDK is loaded only by the first to be sent, when Terraform has given its memory back."""

        @cache
        def collector() -> "OtelCollector":
            from tfcoroner.outlets.delivery.otel import OtelCollector

            return OtelCollector()

        def send(batch: list[RedactedTrace]) -> None:
            collector().send(batch)

        traces = sorted(self._made(runs, incidents, secrets, share), key=lambda one: not one.has_death)
        return [
            Parcel("the trace of this run", partial(send, batch), is_urgent=batch[0].has_death)
            for batch in batches(traces)
        ]

    def _made(
        self,
        runs: Sequence[PastRun],
        incidents: Sequence[Found],
        secrets: Mapping[str, str],
        share: DaemonsShare,
    ) -> Iterator[RedactedTrace]:
        from tfcoroner.recording.trace import trace_of

        redactor, found = Redactor(secrets), {one[0].id: one for one in incidents}
        for run in (one for one in runs if one.id in self._runs):
            record, times, is_piped = self._runs[run.id]
            trace = trace_of(record, times, redactor, run, *found.get(run.incident or "", (None, ())))
            if OTEL not in share.targets:
                yield trace
            elif is_piped and not share.sees_output and trace.changes:
                yield replace(trace, is_begun_elsewhere=True)
