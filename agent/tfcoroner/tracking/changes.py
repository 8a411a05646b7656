"""A live run's list of changes, with what is known of how whole it is."""

import time
from collections.abc import Collection

from tfcoroner.logs.terraform.changes import MAX_CHANGES, NOT_FOLLOWED, ChangeReader
from tfcoroner.model.incident import rfc3339, wall_offset
from tfcoroner.model.recovery import ResourceChange, SeenChanges
from tfcoroner.model.run_record import STDERR
from tfcoroner.model.trace import ChangeTimes
from tfcoroner.tracking.change_timer import ChangeTimer
from tfcoroner.tracking.output import RunOutput

BUDGET = 4 * MAX_CHANGES
BUDGET_CHARACTERS = 32 << 20
"""For all live runs together. Past either, a run with more than its share only counts further changes."""
MIXED = "Another run wrote to the same output, so some of the changes may be that run's."
RESTARTED = "The daemon was down for part of the run."


class RunChanges(ChangeReader):
    def __init__(self, output: RunOutput, timer: ChangeTimer | None = None) -> None:
        super().__init__()
        self._timer, self.on_finish = timer, timer.add if timer else None
        self.before_restart: list[ResourceChange] = []
        self._output = output
        output.readers.append(self)

    def read(self, stream: str, lines: list[str], time: float, printed_after: float) -> None:
        self.feed("\n".join(lines), printed_after)

    def gap(self, stream: str, time: float) -> None:
        if stream != STDERR:
            self.note_gap()

    def times(self) -> ChangeTimes | None:
        """Returns what the run's trace is made from, or None if it is to have none."""
        if self._timer is None:
            return None
        seen = self.snapshot()
        is_whole = not (seen.gaps or seen.may_be_filtered)
        return self._timer.times(self.unfinished_times, is_whole=is_whole, is_mixed=seen.is_mixed)

    def snapshot(self) -> SeenChanges:
        seen, output = self.seen(wall_offset()), self._output
        seen.may_be_filtered, seen.is_mixed = output.may_be_filtered, output.is_mixed
        seen.until = rfc3339(time.time())
        if self.before_restart:
            later = {(one.address, one.action) for one in (*seen.finished, *seen.unfinished)}
            earlier = [one for one in self.before_restart if (one.address, one.action) not in later]
            seen.finished[:0] = [one for one in earlier if one.status == "finished"]
            seen.unfinished[:0] = [one for one in earlier if one.status == "unfinished"]
            seen.saw_progress = True
            seen.gaps = [RESTARTED]
        elif not output.follows_stdout:
            seen.gaps = [NOT_FOLLOWED]
        if output.is_mixed:
            seen.gaps.append(MIXED)
        return seen


def keep_within_budget(lists: Collection[RunChanges]) -> None:
    count, characters = sum(one.listed_count for one in lists), sum(one.characters for one in lists)
    if count > BUDGET or characters > BUDGET_CHARACTERS:
        for one in lists:
            if one.listed_count * len(lists) >= BUDGET or one.characters * len(lists) >= BUDGET_CHARACTERS:
                one.stop_growing()
