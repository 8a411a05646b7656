"""A root module's history, a day at a time, so that a busy one is assessed as quickly as a quiet one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby, islice

from msgspec import Struct

from tfcoroner.capacity.sizing import filled_its_cgroup, own_need, whole_need
from tfcoroner.model.incident import rfc3339
from tfcoroner.model.past_run import PastRun

DAY_SECONDS = 86_400
WINDOW_DAYS = 30
"""A suggested limit must hold every run of so many days."""
_DEATHS_A_DAY = 8
_MOST_GROUPS = 32
_RUNS_AT_ONCE = 256
_GROUPINGS: tuple[Callable[[PastRun], Hashable], ...] = (
    lambda run: (run.job, run.command, run.limit_bytes, run.limit_scope),
    lambda run: (run.command, run.limit_bytes, run.limit_scope),
    lambda _: None,
)
"""The finest comes first. The others are for a day on which each run has a name or a limit of its own."""


class Tally(Struct, array_like=True):
    """The counts of one day."""

    day: str
    commands: dict[str, int]
    deaths: int
    oom_kills: int

    @classmethod
    def of(cls, runs: Sequence[PastRun]) -> "Tally":
        commands = Counter(run.command or "" for run in runs)
        deaths = [run for run in runs if run.died]
        return cls(runs[0].day, dict(commands), len(deaths), sum(run.ran_out_of_memory for run in deaths))

    def plus(self, other: "Tally") -> "Tally":
        commands = Counter(self.commands) + Counter(other.commands)
        return Tally(self.day, dict(commands), self.deaths + other.deaths, self.oom_kills + other.oom_kills)


def date_of(timestamp: float) -> str:
    return rfc3339(timestamp).partition("T")[0]


def by_day(runs: Iterable[PastRun]) -> list[list[PastRun]]:
    return [list(day) for _, day in groupby(runs, key=lambda run: run.day)]


def sample_of_day(newest_first: Iterator[PastRun]) -> tuple[Tally, list[str]] | None:
    """One day's counts, and the IDs of the runs that stand for it. It holds only a few runs at a time."""
    tally, kept = None, list[PastRun]()
    while earlier := list(islice(newest_first, _RUNS_AT_ONCE))[::-1]:
        tally = tally.plus(Tally.of(earlier)) if tally else Tally.of(earlier)
        kept = _representatives(earlier + kept)
    return (tally, [run.id for run in kept]) if tally else None


def _representatives(day: Sequence[PastRun]) -> list[PastRun]:
    """A limit that suits these suits all of the runs. Both are oldest first."""
    grouping = next(key for key in _GROUPINGS if len(set(map(key, day))) <= _MOST_GROUPS)
    groups = defaultdict(list)
    for run in day:
        ending = run.outcome, run.is_comparable, run.ran_out_of_memory, filled_its_cgroup(run)
        groups[grouping(run), ending].append(run)
    kept = [run for run in day if run.died][-_DEATHS_A_DAY:]
    for runs in groups.values():
        kept += runs[-1], max(runs, key=own_need), max(runs, key=whole_need)
        kept.append(max(reversed(runs), key=lambda run: run.limit_bytes or 0))
    ids = {run.id for run in kept}
    return [run for run in day if run.id in ids]
