"""Keeps the times of a run's slowest changes for its trace, in bounded memory."""

import heapq

from tfcoroner.model.trace import MAX_CHANGE_SPANS, ChangeTimes, TimedChange

MAX_CHARACTERS = 512 << 10
"""Of the finished changes' addresses together."""
MAX_TRACE_PARENT = 256


class ChangeTimer:
    def __init__(self, trace_parent: str | None) -> None:
        self._trace_parent = trace_parent and trace_parent[:MAX_TRACE_PARENT]
        self._quickest_first: list[tuple[float, int, TimedChange]] = []
        self._count = self._characters = 0

    def add(self, finished: TimedChange) -> None:
        seconds = finished.ended - finished.began if finished.began and finished.ended else 0.0
        self._count += 1
        self._characters += len(finished.address)
        heapq.heappush(self._quickest_first, (seconds, self._count, finished))
        while len(self._quickest_first) > MAX_CHANGE_SPANS or self._characters > MAX_CHARACTERS:
            self._characters -= len(heapq.heappop(self._quickest_first)[2].address)

    def times(self, unfinished: list[TimedChange], *, is_whole: bool, is_mixed: bool) -> ChangeTimes:
        """Where another run wrote to the same output, no change is known to be this one's."""
        finished = [change for _, _, change in sorted(self._quickest_first, reverse=True)]
        kept = [] if is_mixed else [*unfinished, *finished][:MAX_CHANGE_SPANS]
        left_out = len(unfinished) + self._count - len(kept)
        return ChangeTimes(
            trace_parent=self._trace_parent, changes=kept, left_out=left_out, is_whole=is_whole
        )
