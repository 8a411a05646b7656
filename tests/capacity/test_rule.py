"""Replayed over 30 days, a suggested limit kills no run that succeeded, and is above all that killed one.

These histories go through the database, since the rule must also hold for the runs that its samples omit.
"""

import random
import sqlite3
import time
import tracemalloc
from contextlib import closing

import pytest

from tests.support.past_runs import DAY, MIB, days_ago, leave, on_day, past_run, root_modules
from tfcoroner.outlets.text.history_tables import render_capacity
from tfcoroner.store.history.inbox import Entry
from tfcoroner.store.history.query import RunFilters
from tfcoroner.store.history.tables import Tables

GIB = 1024 * MIB


def ranked(*batches):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        tables = Tables(database)
        for runs in batches:
            with tables.changing():
                tables.add(Entry(job="", run=run) for run in runs)
            tables.refresh_summaries()
        return tables.ranking(RunFilters(), 0, 1000).root_modules


def recent(age, mib, limit_mib=4096, **fields):
    return past_run(days_ago(age), mib, limit_bytes=limit_mib * MIB, **fields)


def others():
    """Steady root modules that have from 7% to 77% of headroom."""
    return [recent(age, mib, directory=f"m{mib}") for mib in range(800, 3701, 290) for age in range(6)]


def a_history(chance):
    """Jobs with limits of their own that change, and with rare large runs, growth, failures and kills."""
    runs = []
    for job in chance.sample(["plan", "nightly", None, "each its own"], chance.randint(1, 3)):
        limits = [chance.choice([1024, 2048, 4096, 16384]) for _ in range(2)]
        base, growth, rare = chance.uniform(200, 1500), chance.choice([0, 0, 20, -4]), chance.uniform(1, 5)
        days, change, takes_turns = chance.choice([0.5, 8, 45]), chance.uniform(0, 30), chance.random() < 0.2
        for number in range(chance.choice([3, 20, 130])):
            age = chance.uniform(0, days)
            mib = (
                (base + growth * (days - age))
                * chance.gauss(1, 0.05)
                * (rare if chance.random() < 0.04 else 1)
            )
            limit = chance.choice(limits) if takes_turns else limits[age < change]
            fields = {
                "job": f"branch {number}" if job == "each its own" else job,
                "command": chance.choice(["init", "plan", "plan", "apply"]),
                "outcome": chance.choice(["ok"] * 8 + ["failed", "unknown"]),
                "others_bytes": chance.choice([0, 0, 90 * MIB]),
            }
            if mib + 90 > limit:
                # The last sample may come long before the kill, and the guard stops a run in good order.
                mib = limit * chance.uniform(0.1, 0.95)
                fields |= {"cause": "oom_kill", "outcome": chance.choice(["crashed", "failed"])}
            elif chance.random() < 0.003:
                fields |= {"cause": "oom_kill", "outcome": "crashed", "limit_scope": "global"}
            runs.append(recent(age, mib, limit, **fields))
    chance.shuffle(runs)
    return runs


@pytest.mark.parametrize("reads_days_in_parts", [False, True])
def test_the_rule_holds_for_generated_histories(reads_days_in_parts, monkeypatch):
    if reads_days_in_parts:
        monkeypatch.setattr("tfcoroner.capacity.days._RUNS_AT_ONCE", 7)
    suggestions = []
    for seed in range(40):
        runs = a_history(random.Random(seed))
        # The second batch lands on days that already have a sample.
        [module] = ranked(runs[::2], runs[1::2])
        if limit := module.suggested_limit_bytes:
            suggestions.append(limit)
            for run in runs:
                if run.timestamp >= time.time() - 30 * DAY and run.cause:
                    assert limit > run.limit_bytes, seed
                elif run.timestamp >= time.time() - 30 * DAY and run.outcome != "failed":
                    assert limit > run.unreclaimable_bytes + run.others_bytes + 0.3 * run.file_bytes, seed
    assert len(suggestions) >= 30


def test_a_busy_day_is_counted_whole_and_takes_no_more_memory_than_a_quiet_one():
    def assessed(count):
        noon = int(days_ago(2)) + 0.5
        runs = [past_run(noon + number / 86_400, 700) for number in range(count)]
        runs += (past_run(noon + second / 86_400, 3900, cause="oom_kill") for second in (-1, count))
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
            tables = Tables(database)
            with tables.changing():
                tables.add(Entry(job="", run=run) for run in runs)
            tracemalloc.start()
            tables.refresh_summaries()
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            return tables.ranking(RunFilters(), 0, 1).root_modules[0], peak

    (_, quiet_peak), (module, busy_peak) = assessed(600), assessed(4000)
    assert (module.runs, module.oom_kills) == (4002, 2)
    assert busy_peak < 1.5 * quiet_peak


def test_a_nightly_kill_among_small_plans_comes_first_with_a_higher_limit():
    plans = [recent(hour / 24, 600) for hour in range(24 * 20)]
    kills = [recent(age + 0.7, 3900, cause="oom_kill") for age in range(20)]
    once = recent(12, 3900, cause="oom_kill", directory="killed once")
    first, second, *_ = ranked([*others(), once, *plans, *kills])
    assert (first.directory, second.directory) == ("envs/prod", "killed once")
    assert (first.oversized, first.oom_kills, first.suggested_limit_bytes) == (False, 20, 6 * GIB)
    assert first.notes[-1] == "Raise its limit: set the pod's `resources.limits.memory` to `6Gi`."


def test_ten_good_runs_do_not_cancel_eight_kills_under_the_same_limit():
    kills = [recent(20 - day, 1900, 2048, cause="oom_kill") for day in range(8)]
    [module] = ranked(kills + [recent(age, 1500, 2048) for age in range(10)])
    assert (module.headroom_bytes, module.trend, module.suggested_limit_bytes) == (0, None, 3 * GIB)
    assert module.notes[0] == (
        f"It ran out of memory 8 times in 30 days, last on {kills[-1].day}, so it needs 2 GiB or more."
    )


def test_one_large_plan_a_day_sets_the_need():
    small = [recent(hour / 24, 700) for hour in range(24 * 20)]
    [module] = ranked(small + [recent(age + 0.9, 3584, resources=900) for age in range(20)])
    assert 0 < module.headroom_ratio < 0.15
    assert (module.suggested_limit_bytes > 4 * GIB, module.oversized, module.steps) == (True, False, [])


@pytest.mark.parametrize(("days", "growing_days"), [(25, 25), (80, 10)])
def test_growth_that_meets_the_limit_in_12_days_is_near_the_top_with_a_limit_that_lasts(days, growing_days):
    runs = [recent(age, 4096 - 114 - 1200 - 100 * min(age, growing_days)) for age in range(days)]
    first, *_ = ranked(others() + runs)
    assert (first.directory, first.trend) == ("envs/prod", "growing")
    assert on_day(days_ago(-11)) <= first.meets_limit <= on_day(days_ago(-13))
    assert first.suggested_until >= on_day(days_ago(-30))
    assert first.suggested_limit_bytes > first.need_bytes + 30 * 100 * MIB
    assert first.notes[-1] == f"At this rate, 7 GiB lasts until about {first.suggested_until}."


@pytest.mark.parametrize("names", [("small", "large"), (None, None)])
def test_of_two_jobs_the_tighter_is_shown_by_name(names):
    runs = [recent(age + 0.5, 1850, 2048, job=names[0]) for age in range(10)]
    [module] = ranked(runs + [recent(age, 1850, 16384, job=names[1]) for age in range(10)])
    assert (module.job, module.limit_bytes, round(module.headroom_ratio, 2)) == (names[0], 2 * GIB, 0.04)
    assert ("small" in render_capacity([module])) == bool(names[0])


def test_a_suggestion_holds_the_larger_job_too_and_says_what_the_tighter_one_needs():
    runs = [recent(age, 1850, 2048, job="small") for age in range(6)]
    [module] = ranked(runs + [recent(age, 9000, 16384, job="large") for age in range(6)])
    assert (module.job, module.suggested_limit_bytes) == ("small", 11 * GIB)
    assert module.notes[-1].endswith("For the job small alone, 2.4 GiB is enough.")


def test_a_lower_limit_is_not_advised_without_naming_what_else_the_job_runs():
    sizes = {("small", "plan"): 500, ("large", "plan"): 6000, ("apart", "other job"): 500}
    runs = [
        recent(age, mib, 8192, directory=name, job=job)
        for (name, job), mib in sizes.items()
        for age in range(6)
    ]
    notes = {module.directory: module.notes for module in ranked(runs)}
    assert notes["small"][1:] == [
        "The same job also runs group/infra: large. If they share the limit, keep it at 7.2 GiB or more."
    ]
    assert len(notes["apart"]) == 1


def test_a_root_module_that_last_ran_82_days_ago_comes_last_with_that_date():
    old = [recent(82 + age, 3500 - 100 * age, directory="old") for age in range(20)]
    unlimited = past_run(days_ago(1), directory="no limit", limit_bytes=None)
    *_, last = ranked([*old, recent(83, 4000, cause="oom_kill", directory="old"), unlimited, *others()])
    assert (last.directory, last.meets_limit, last.suggested_until) == ("old", None, None)
    assert last.notes[0] == f"It last ran on {old[0].day}."


def test_a_stored_forecast_and_rank_follow_the_calendar(tmp_path, monkeypatch):
    leave(tmp_path, [recent(age, 3500 - 100 * age) for age in range(20)])
    assert root_modules(tmp_path)[0].meets_limit
    today = time.time()
    monkeypatch.setattr(time, "time", lambda: today + 10 * DAY)
    [module] = root_modules(tmp_path)
    assert (module.meets_limit, module.is_idle) == (None, False)
    assert module.notes[0].endswith("and may meet its limit in its next run.")
    monkeypatch.setattr(time, "time", lambda: today + 32 * DAY)
    assert root_modules(tmp_path)[0].is_idle


def test_a_killed_apply_does_not_hide_the_step_of_the_plans():
    plans = [recent(n / 3, 3000 if n < 40 else 1200, aws="6.0.0" if n < 40 else "5.99.0") for n in range(90)]
    [module] = ranked([*plans, recent(0, 3900, command="apply", cause="oom_kill")])
    assert (module.command, module.runs, module.all_runs, module.headroom_bytes) == ("apply", 1, 91, 0)
    assert module.notes[1] == (
        f"On {plans[39].day} its plan's need went from 1.3 GiB to 3 GiB, when aws went from 5.99.0 to 6.0.0."
    )


def test_eight_plans_that_go_from_143_to_461_mib_are_never_steady():
    chance = random.Random(8)
    for _ in range(100):
        between = sorted(chance.uniform(143, 461) for _ in range(6))
        sizes = [143, *(min(461, max(143, mib * chance.gauss(1, 0.15))) for mib in between), 461]
        runs = [
            recent(1 - n / 1440, mib, resources=30 * (n + 1), file_bytes=60 * MIB)
            for n, mib in enumerate(sizes)
        ]
        assert ranked(runs)[0].trend != "steady", sizes


def test_the_runs_are_those_of_the_command_and_an_untold_trend_is_said_once():
    runs = [recent(age, 700, directory=name) for age in range(3) for name in "abc"]
    modules = ranked(runs + [recent(age, 30, directory="a", command="init") for age in range(4)])
    assert sorted((module.runs, module.all_runs) for module in modules) == [(3, 3), (3, 3), (3, 7)]
    assert render_capacity(modules).count("cannot be told") == 1


def test_a_run_whose_outcome_is_learnt_later_changes_its_day():
    runs = [recent(age / 10, 700) for age in range(200)]
    unseen = recent(15.05, 500, outcome="unknown")
    [module] = ranked([*runs, unseen], [recent(15.05, 500, id=unseen.id, cause="oom_kill")])
    assert (module.oom_kills, module.suggested_limit_bytes) == (1, 6 * GIB)
