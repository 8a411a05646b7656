"""Makes the summary from the runs of a span of time, and from those of the days before it."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence

from tfcoroner.model.incident import RUNNER_LOST, rfc3339
from tfcoroner.model.summary import EARLIER_DAYS, DayCount, DeathGroup, Summary, VersionCount
from tfcoroner.summary.ledger import CountedDeath, CountedRun
from tfcoroner.summary.upgrades import MIN_DEATHS, bad_upgrade
from tfcoroner.summary.versions import release_order

MAX_NEW_CHANCE = 0.05
MIN_RUNS_BEFORE_NEW = 20
MAX_EMPTY_DAYS = 366
MAX_EXAMINED_GROUPS = 50
"""How many groups, costliest first, are examined for an upgrade. Each takes a pass over the runs."""
_DAY = 86_400

_Dead = list[tuple[CountedRun, CountedDeath]]


def earlier_start_ms(since_ms: int) -> int:
    """Returns from when `summarize` wants runs and incidents."""
    return max(0, since_ms - EARLIER_DAYS * _DAY * 1000)


def summarize(runs: Sequence[CountedRun], since: float, now: float) -> Summary:
    """`runs` are oldest first. Before `since`, all incidents are needed, but a sample of records will do."""
    start = bisect_left(runs, since, key=lambda run: run.time)
    within = runs[start:]
    alike: defaultdict[tuple[str | None, str], _Dead] = defaultdict(list)
    for run in within:
        if run.death:
            # Of one kind, some are named by an incident and some only by a record.
            alike[run.death.signature or (run.death.incident and ""), run.death.cause].append(
                (run, run.death)
            )
    groups = sorted(((_group(dead), dead) for dead in alike.values()), key=lambda pair: _cost(pair[0]))
    # An earlier incident whose record is not in the sample would make the sample look deadlier than it was.
    comparable = [*(run for run in runs[:start] if run.outcome), *within]
    suspicious = [pair for pair in groups if pair[0].signature and pair[0].count >= MIN_DEATHS]
    for group, dead in suspicious[:MAX_EXAMINED_GROUPS]:
        # Terraform and OpenTofu share signatures.
        [(victim, _)] = Counter(death.victim for _, death in dead).most_common(1)
        if victim:
            like = next(death for _, death in dead if death.victim == victim)
            group.upgrade = bad_upgrade(like, comparable, since)
    novelty = _Novelty(runs)
    for group, dead in groups:
        group.new = novelty.is_new(group, dead[0][1].time)
    return Summary(
        since=rfc3339(since),
        runs=len(within),
        deaths=sum(group.count for group, _ in groups),
        seconds_lost=sum(group.seconds_lost for group, _ in groups),
        groups=[group for group, _ in groups],
        versions=_versions(within),
        days=_days(within, since, now),
    )


def _group(dead: _Dead) -> DeathGroup:
    first, last = dead[0][1], dead[-1][1]
    return DeathGroup(
        signature=last.signature,
        cause=last.cause,
        summary=last.summary,
        count=len(dead),
        hosts=len({death.host for _, death in dead}),
        root_modules=len({run.kind.module for run, _ in dead}),
        seconds_lost=round(sum(run.seconds for run, _ in dead)),
        first_seen=rfc3339(first.time),
        last_seen=rfc3339(last.time),
        incident=last.incident,
    )


def _cost(group: DeathGroup) -> tuple[int, int, str]:
    return -group.seconds_lost, -group.count, group.first_seen


class _Novelty:
    """Tells whether a group's absence before its first death is more than chance or a lack of records."""

    def __init__(self, runs: Sequence[CountedRun]) -> None:
        self._times = [run.time for run in runs if run.outcome]
        self._days = sorted({run.time // _DAY for run in runs})
        self._first_seen: dict[str | None, float] = {}
        """By signature, or by cause for deaths whose incidents are gone."""
        for run in runs:
            if death := run.death:
                self._first_seen.setdefault(death.signature if death.incident else death.cause, death.time)

    def is_new(self, group: DeathGroup, first: float) -> bool:
        # Lost runs are not looked for in the earlier days.
        if group.signature is None or group.cause == RUNNER_LOST:
            return False
        if any(self._first_seen.get(kind, first) < first for kind in (group.signature, group.cause)):
            return False
        if group.upgrade and not group.upgrade.pin_deaths:
            return True
        share_since = 1 - bisect_left(self._days, first // _DAY) / len(self._days)
        has_runs_before = bisect_left(self._times, first) >= MIN_RUNS_BEFORE_NEW
        return has_runs_before and share_since**group.count <= MAX_NEW_CHANCE


def _versions(runs: Sequence[CountedRun]) -> list[VersionCount]:
    """Returns the deadliest first, and then by name with the newest first."""
    used = Counter(program for run in runs for program in run.kind.versions)
    died = Counter(
        (name, run.kind.version_of(name)) for run in runs if run.death and (name := run.death.victim)
    )
    programs = sorted(used, key=lambda program: release_order(program[1]), reverse=True)
    programs.sort(key=lambda program: (-died[program], program[0]))
    return [VersionCount(name=one[0], version=one[1], runs=used[one], deaths=died[one]) for one in programs]


def _days(runs: Sequence[CountedRun], since: float, now: float) -> list[DayCount]:
    counted = Counter(int(run.time // _DAY) for run in runs)
    died = Counter(int(run.time // _DAY) for run in runs if run.death)
    today = int(now // _DAY)
    days = {*counted, *range(max(int(since // _DAY), today - MAX_EMPTY_DAYS), today + 1)}
    return [
        DayCount(day=rfc3339(day * _DAY)[:10], runs=counted[day], deaths=died[day]) for day in sorted(days)
    ]
