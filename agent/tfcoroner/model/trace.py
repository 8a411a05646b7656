"""A run as a trace: what is noted while it lives, and the spans that are sent when it has ended."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from tfcoroner.model.recovery import Action

MAX_CHANGE_SPANS = 2_000
"""Of one run."""
MAX_WAITING_SPANS = 20_000
"""Of all the runs that one process has yet to send."""

Attributes = dict[str, str | int | bool]


class TimedChange(NamedTuple):
    """Its times are monotonic, and None where that line was not seen."""

    address: str
    action: Action
    began: float | None
    ended: float | None


class ChangeTimes(Struct, kw_only=True, frozen=True):
    """When a run made each change. It may still hold secrets."""

    trace_parent: str | None = None
    """The job's TRACEPARENT."""
    changes: list[TimedChange] = []
    """The unfinished ones, and then the finished ones from the slowest."""
    left_out: int = 0
    is_whole: bool = False
    """Whether all of the run's output was seen, so that a change with no end did not finish."""


class Span(Struct, kw_only=True, frozen=True):
    id: int
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    error: str | None = None


class RedactedTrace(Struct, kw_only=True, frozen=True):
    """A trace with its secrets removed. Only `trace_of` makes one, and the collector gets no other kind."""

    id: int
    trace_parent: str | None
    """Where it is valid, its trace takes the place of `id`. Nothing else of it is sent."""
    run: Span
    changes: list[Span]
    has_death: bool
    is_begun_elsewhere: bool = False
    """A daemon sends the run's span, but could not see its changes."""

    @property
    def span_count(self) -> int:
        return 1 + len(self.changes)


def batches(traces: Iterable[RedactedTrace]) -> Iterator[list[RedactedTrace]]:
    """Groups traces, in order, so that no request has more spans than the largest trace can."""
    batch: list[RedactedTrace] = []
    spans = 0
    for trace in traces:
        if batch and spans + trace.span_count > MAX_CHANGE_SPANS:
            yield batch
            batch, spans = [], 0
        batch.append(trace)
        spans += trace.span_count
    if batch:
        yield batch
