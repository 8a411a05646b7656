"""Divides a root module's runs by limit and by command, and tells how near each part is to being killed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from tfcoroner.capacity.days import DAY_SECONDS, date_of
from tfcoroner.capacity.outlook import Outlook, outlook_of
from tfcoroner.capacity.sizing import filled_its_cgroup, limit_for, most_demanding, whole_need
from tfcoroner.model.past_run import PastRun

FURTHEST_FORECAST = 6
"""A week of runs predicts at most six weeks ahead."""
_FURTHEST_DAYS = 730
GROWTH_DAYS = 30
"""A suggested limit leaves room for so many days of growth."""
UNKNOWN_RANK = 2.0
_DAYS_AS_HEADROOM = 600
"""To meet the limit in 30 days ranks as 5% of headroom does."""
_KILL_HALF_LIFE_DAYS = 7


class JobLimit(NamedTuple):
    size: int | None
    scope: str | None

    @classmethod
    def of(cls, run: PastRun) -> "JobLimit":
        return cls(run.limit_bytes, run.limit_scope)


class Workload:
    """The runs of one command, in the jobs that have one limit today. They are oldest first."""

    def __init__(self, limit: JobLimit, runs: Sequence[PastRun], since: str, now: float) -> None:
        self.limit, self.runs, self._now = limit, runs, now
        self.recent = [run for run in runs if run.day >= since]
        self.largest = most_demanding(self.recent)
        self.need, self.filled_its_cgroup = whole_need(self.largest), filled_its_cgroup(self.largest)
        # Under the same limit, a run that dies now and then will die again.
        self.kills = [
            run
            for run in self.recent
            if run.ran_out_of_memory and (run.limit_bytes or math.inf) >= (limit.size or 0)
        ]
        # A refused allocation, or a machine that others filled, says nothing of how much would have done.
        self.starved = next((run for run in self.kills[::-1] if not filled_its_cgroup(run)), None)
        self.headroom = limit.size and min(limit.size - self.need, 0 if self.kills else limit.size)

    @cached_property
    def outlook(self) -> Outlook:
        return outlook_of(self.runs)

    @cached_property
    def days_left(self) -> float | None:
        """The days from now until it meets its limit, if that can be told."""
        rate = self.outlook.per_day
        if not (rate and self._growth and self.headroom and self.headroom > 0) or rate.low <= rate.middle / 3:
            return None
        days = self.headroom / self._growth
        if days > self._horizon:
            return None
        return max(0.0, days - self._days_since(self.runs[-1]))

    @property
    def rank(self) -> float:
        """The lower it is, the sooner a run will be killed. Mostly it is the share of headroom."""
        if self.kills:
            return -1 - sum(0.5 ** (self._days_since(run) / _KILL_HALF_LIFE_DAYS) for run in self.kills)
        if self.days_left is not None:
            return min(self.headroom_share, self.days_left / _DAYS_AS_HEADROOM)
        return max(-1.0, self.headroom_share)

    @property
    def headroom_share(self) -> float:
        return (self.headroom or 0) / self.limit.size if self.limit.size else UNKNOWN_RANK

    def suggestion(self, *, with_growth: bool) -> int:
        if not (with_growth and self._growth):
            return limit_for(self.largest)
        days = self._days_since(self.runs[-1]) + min(GROWTH_DAYS, self._horizon)
        return limit_for(self.largest, self._growth * days)

    def lasts_until(self, limit: int) -> str | None:
        """The date until which that limit holds a need that grows, as far ahead as can be told."""
        if not self._growth:
            return None
        days = (limit - self.need) / self._growth - self._days_since(self.runs[-1])
        return date_of(self._now + min(days, self._horizon) * DAY_SECONDS)

    @property
    def _horizon(self) -> float:
        return min(FURTHEST_FORECAST * self.outlook.span_days, _FURTHEST_DAYS)

    @property
    def _growth(self) -> float:
        rate = self.outlook.per_day
        return max(0.0, rate.middle) if rate and self.outlook.trend == "growing" else 0.0

    def _days_since(self, run: PastRun) -> float:
        return max(0.0, self._now - run.timestamp) / DAY_SECONDS


def workloads(runs: Sequence[PastRun], since: str, now: float) -> list[Workload]:
    """Those that have a measured run on the day `since`, or later."""
    by_job, parts = defaultdict(list), defaultdict(list)
    for run in runs:
        by_job[run.job].append(run)
    in_use = {job: _limits_in_use(its_runs) for job, its_runs in by_job.items()}
    for run in runs:
        if run.unreclaimable_bytes or run.ran_out_of_memory:
            limit, limits = JobLimit.of(run), in_use[run.job]
            parts[limit if limit in limits else next(iter(limits)), run.command].append(run)
    return [Workload(limit, part, since, now) for (limit, _), part in parts.items() if part[-1].day >= since]


def _limits_in_use(job: Sequence[PastRun]) -> dict[JobLimit, None]:
    """The job's latest limit, and then those that it keeps coming back to, as on runners of two sizes."""
    limited = [run for run in job if run.limit_bytes] or job
    turns = defaultdict(list)
    for limit, turn in groupby(limited, key=JobLimit.of):
        turns[limit].append(list(turn))
    in_use = [JobLimit.of(limited[-1])]
    for limit, its_turns in turns.items():
        gaps = [later[0].timestamp - earlier[-1].timestamp for earlier, later in pairwise(its_turns)]
        if gaps and limited[-1].timestamp - its_turns[-1][-1].timestamp <= 2 * max(gaps):
            in_use.append(limit)
    return dict.fromkeys(in_use)
