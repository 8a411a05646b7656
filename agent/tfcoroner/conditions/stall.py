"""No resource has begun or finished, and nothing new was printed, for `stall_seconds`."""

from msgspec.structs import replace

from tfcoroner.conditions.condition import Condition, StackRequest, Surroundings
from tfcoroner.conditions.memory import NEAR_RATIO
from tfcoroner.host import activity
from tfcoroner.model.stacks import Stall, Wait
from tfcoroner.phrases import size
from tfcoroner.tracking.run import LiveRun

MAX_STALLS = 4
LONGEST_PAUSE_SECONDS = 1.0
LOOK_AGAIN_SECONDS = 1.0, 30.0
"""A tenth of `stall_seconds`, within these bounds."""
CHECK_SHARE = 1 / 60
"""Progress is checked once in this share of `stall_seconds`, until a stall is due."""
PATIENCE_SECONDS = 30.0
"""If no look has come back by then, the stall counts without one."""
REMINDER_SECONDS = 30.0
"""Core prints "Still creating..." more often than this, so a filter that passes it is not hiding output."""
IDLE_BYTES_PER_SECOND = 64
"""An idle Go runtime reads a little itself, such as its cgroup's limit on processors."""
THROTTLED_SECONDS = 10.0
"""The kernel holds a process back for at most 2 s at a time, so throttling that lasts shows within this."""

_NO_LOOK = Wait(kind="unknown", text="something unknown, since its stacks could not be read in time")


class Stalled(Condition):
    def __init__(self, run: LiveRun, around: Surroundings) -> None:
        super().__init__(run, around)
        self._progress = self._read_at = run.record.processes[0].last_alive
        self._bytes_read: int | None = None
        self._look_at = self._check_at = 0.0
        self._asked_since: float | None = None

    def ask(self, now: float) -> StackRequest | None:
        run, seconds = self.run, self.around.settings.stall_seconds
        if now < self._check_at:
            return None
        self._note_progress(now)
        self._check_at = min(now + seconds * CHECK_SHARE, self._progress + seconds)
        if (stall := run.observed.stall) and self._progress > stall.since:
            self._keep(replace(stall, until=self._progress))
        if now < self._progress + seconds or now < self._look_at:
            return None
        if now > self._progress + seconds + PATIENCE_SECONDS and not run.observed.stall:
            self._note_waits([_NO_LOOK], now)
        self._asked_since = self._progress
        return StackRequest(list(run.alive.values()), min(LONGEST_PAUSE_SECONDS, seconds / 10))

    def still_matters(self, now: float) -> bool:
        self._note_progress(now)
        # What a cancelled run does next is not what it had been waiting for.
        is_unwinding = self.run.observed.cancelled is not None and self.run.observed.stall is not None
        return self._progress == self._asked_since and not is_unwinding

    def looked(self, waits: list[Wait] | None, now: float) -> None:
        shortest, longest = LOOK_AGAIN_SECONDS
        self._look_at = now + min(max(shortest, self.around.settings.stall_seconds / 10), longest)
        if waits:
            self._note_waits(waits, now)

    def _note_waits(self, waits: list[Wait], now: float) -> None:
        if throttling := self._throttling(now):
            # Whatever else the stacks show is only where the kernel has held the process back.
            waits = [*(wait for wait in waits if wait.kind in ("input", "lock")), throttling]
        is_new = self.run.observed.stall is None
        began = self._progress + self.around.settings.stall_seconds
        stall = Stall(since=self._progress, began=began, waiting=waits, saw_output=self._sees_output(now))
        self._keep(stall)
        if is_new:
            self.around.raise_alarm(self.run, stall)

    def _throttling(self, now: float) -> Wait | None:
        """The kernel also counts an event when it only drops some cache, so the group must be full too."""
        run, within = self.run, THROTTLED_SECONDS + self.around.settings.sample_seconds
        is_full = run.fullness.scope == "cgroup" and run.fullness.ratio >= NEAR_RATIO
        if not is_full or run.throttled_at <= max(self._progress, now - within):
            return None
        limit = size(run.fullness.limit_bytes)
        return Wait(
            kind="memory",
            text=f"memory: the kernel is throttling its cgroup, which is at its `memory.high` of {limit}",
            advice="Raise `memory.high` (`MemoryHigh=` in a systemd unit). The run then goes on by itself.",
        )

    def _keep(self, stall: Stall) -> None:
        earlier = [one for one in self.run.observed.stalls if one.until is not None]
        self.run.observed = replace(self.run.observed, stalls=[*earlier, stall][-MAX_STALLS:])

    def _note_progress(self, now: float) -> None:
        run = self.run
        printed = run.output.last_printed
        # Text that ends no line, such as a prompt or a row of dots, reaches no reader of lines.
        unended = printed if printed != run.progress.last_line else None
        signs = [run.record.processes[-1].started, run.changes.last_progress, run.progress.last_news, unended]
        if not self._sees_output(now) and self._core_has_read(now):
            signs.append(now)
        self._progress = max(self._progress, *filter(None, signs), 0.0)

    def _sees_output(self, now: float) -> bool:
        output = self.run.output
        is_passed_on = output.last_printed is not None and now < output.last_printed + REMINDER_SECONDS
        return self.run.sees_output and (is_passed_on or not output.may_be_filtered)

    def _core_has_read(self, now: float) -> bool:
        """Each answer and each log line of a provider is read by core. So this errs towards progress."""
        counts = [activity.bytes_read(one.pid) for one in self.run.alive.values() if one.role == "core"]
        before, self._bytes_read = self._bytes_read, None if None in counts else sum(filter(None, counts))
        seconds, self._read_at = max(1.0, now - self._read_at), now
        if self._bytes_read is None:
            # With nothing to go on, a run is never called stalled.
            return True
        return before is not None and self._bytes_read - before > IDLE_BYTES_PER_SECOND * seconds
