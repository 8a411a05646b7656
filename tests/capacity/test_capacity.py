import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.past_runs import DAY, MIB, START, on_day, past_run
from tfcoroner.capacity.assessment import assess
from tfcoroner.capacity.days import Tally, by_day
from tfcoroner.capacity.outlook import outlook_of
from tfcoroner.model.capacity import RunDifference
from tfcoroner.outlets.reports.history_pages import render_capacity
from tfcoroner.outlets.text import history_tables
from tfcoroner.store.history.query import Ranking

NOISES = {
    "slight": lambda chance: chance.gauss(0, 0.03),
    "heavy": lambda chance: chance.gauss(0, 0.15),
    "with outliers": lambda chance: (
        chance.gauss(0, 0.05) + (chance.random() < 0.05) * chance.choice([-0.5, 0.4])
    ),
    "on two levels": lambda chance: chance.gauss(0, 0.015) + chance.choice([0, 0.17]),
}


def assessed(runs):
    """As at the end of the last run."""
    return assess(runs, list(map(Tally.of, by_day(runs))), min(runs[-1].timestamp, START + 100 * DAY))


def capacity(runs):
    return assessed(runs).capacity


def noisy(seed, mib):
    return mib * math.exp(random.Random(seed).gauss(0, 0.03))


@pytest.mark.parametrize("noise", NOISES)
def test_at_most_one_steady_history_in_a_hundred_is_called_growing(noise):
    chance, trends = random.Random(noise), []
    for count in (5, 6, 8, 12, 20, 40) * 100:
        sizes = [700 * math.exp(NOISES[noise](chance)) for _ in range(count)]
        # Versions change in steady histories too, and lower the proof that a step needs.
        runs = [past_run(day, mib, aws=f"6.{day // 7}.0", file_bytes=0) for day, mib in enumerate(sizes)]
        trends.append(outlook_of(runs).trend)
    assert trends.count("growing") <= len(trends) / 100
    assert trends.count("shrinking") <= len(trends) / 100
    # Of the others, no trend can be told.
    assert trends.count("steady") >= len(trends) * 0.95


@pytest.mark.parametrize("seed", range(10))
def test_growth_is_found_with_its_rate_and_the_day_that_it_meets_the_limit(seed):
    found = capacity([past_run(day, noisy(seed * 100 + day, 700 + 10 * day)) for day in range(60)])
    assert (found.trend, found.steps) == ("growing", [])
    assert found.growth_bytes_per_day == pytest.approx(10 * MIB, rel=0.1)
    # The usual need meets the limit on day 123, give or take a week, and the noisiest runs sooner.
    assert on_day(108) <= found.meets_limit <= on_day(130)
    assert found.notes[0].endswith(f"MiB a week, and will meet its limit about {found.meets_limit}.")


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("after", "words"),
    [
        ({"aws": "6.0.0"}, "aws went from 5.99.0 to 6.0.0"),
        ({"aws": "5.99.0", "aliases": 4}, "aws went from 1 to 4 processes (one for each alias)"),
        ({"aws": "5.99.0", "resources": 900}, "the resources went from 80 to 900"),
        ({"aws": "5.99.0", "version": "1.16.0"}, "core went from terraform 1.15.5 to terraform 1.16.0"),
    ],
)
def test_a_step_is_found_on_its_day_and_explained(seed, after, words):
    runs = [past_run(day, noisy(seed * 100 + day, 1010), aws="5.99.0") for day in range(12)]
    found = capacity(runs + [past_run(day, noisy(seed * 100 + day, 1830), **after) for day in range(12, 20)])
    [step] = found.steps
    assert (step.before_bytes, step.after_bytes) == pytest.approx((1124 * MIB, 1944 * MIB), rel=0.05)
    assert found.trend == "steady"
    assert found.notes[0].startswith(f"On {on_day(12)} its need went from 1.1 GiB to ")
    assert found.notes[0].endswith(f" GiB, when {words}.")


def test_a_step_is_not_blamed_on_what_only_came_along():
    versions = {"aws": "6.0.0", "random": "3.10.0"}
    runs = [past_run(day, 700, aws="5.99.0") for day in range(6)]
    runs += [past_run(day, 1400, provider_versions=versions, resources=40) for day in range(6, 12)]
    [step] = capacity(runs).steps
    assert step.changes == [RunDifference(kind="version", provider="aws", before="5.99.0", after="6.0.0")]


def test_a_step_with_no_known_reason_says_so():
    found = capacity([past_run(day, 700 if day < 6 else 1100) for day in range(12)])
    assert found.notes == [
        f"On {on_day(6)} its need went from 814 MiB to 1.2 GiB. Nothing that is recorded explains that."
    ]


def test_the_first_run_after_an_upgrade_shows_its_step():
    found = capacity([*(past_run(day, noisy(day, 700)) for day in range(6)), past_run(6, 1300, aws="7.0.0")])
    assert [change.after for step in found.steps for change in step.changes] == ["7.0.0"]


def test_an_alias_a_fortnight_is_growth_with_each_step_explained():
    found = capacity([past_run(day, 500 + 200 * (day // 14), aliases=1 + day // 14) for day in range(56)])
    assert found.trend == "growing"
    assert [step.changes[0].after for step in found.steps] == ["2", "3", "4"]


def test_growth_that_has_stopped_is_steady():
    found = capacity([past_run(day, noisy(day, 600 + 20 * min(day, 40))) for day in range(75)])
    assert (found.trend, found.meets_limit) == ("steady", None)


def test_a_fall_is_shrinking():
    assert capacity([past_run(day, noisy(day, 1500 - 20 * day)) for day in range(30)]).trend == "shrinking"


@pytest.mark.parametrize(
    ("runs", "trend", "words"),
    [
        ([(day, 500 + 300 * day) for day in range(4)], None, "too few whole runs"),
        ([(day, (500, 1000, 700)[day % 3]) for day in range(12)], None, "vary too much"),
        ([(minute / 1440, 500 + 80 * minute) for minute in range(8)], "growing", "how fast cannot be told"),
        ([(day, 100 + 8 * day) for day in range(8)], "growing", "cannot tell when it will meet its limit"),
    ],
)
def test_what_few_or_noisy_runs_cannot_tell_is_not_told(runs, trend, words):
    found = capacity([past_run(*run) for run in runs])
    assert (found.trend, found.meets_limit) == (trend, None)
    assert words in history_tables.render_capacity([found])


def test_only_whole_runs_of_one_command_are_compared():
    runs = [past_run(day, 40, command="init") for day in range(6)]
    runs += [past_run(6 + day, 60 + 100 * day, outcome="failed") for day in range(6)]
    found = capacity(runs + [past_run(12 + day, 700) for day in range(6)])
    assert (found.command, found.runs, found.comparable_runs) == ("plan", 12, 6)
    assert (found.trend, found.steps) == ("steady", [])


def test_the_suggestion_holds_the_heap_and_only_some_of_the_file_pages():
    found = capacity([past_run(day, 500) for day in range(5)])
    assert (found.peak_bytes, found.need_bytes) == (880 * MIB, 614 * MIB)
    assert (found.suggested_limit_bytes, found.headroom_bytes) == (768 * MIB, 1434 * MIB)
    assert found.headroom_ratio == 0.7002


def test_what_shares_the_cgroup_counts_against_its_limit():
    found = capacity([past_run(day, 200, others_bytes=1600 * MIB) for day in range(5)])
    assert (found.oversized, found.suggested_limit_bytes) == (False, 2304 * MIB)
    assert "Of that need, 1.6 GiB is what else shares its cgroup." in found.notes


def test_a_killed_run_is_a_lower_bound_and_no_part_of_the_trend():
    found = capacity([*(past_run(day, 700) for day in range(5)), past_run(5, 900, cause="oom_kill")])
    assert (found.is_lower_bound, found.headroom_bytes, found.trend) == (True, 0, None)
    assert found.notes == [
        f"It ran out of memory on {on_day(5)}, so it needs 2 GiB or more.",
        "Raise its limit: set the pod's `resources.limits.memory` to `3Gi`.",
    ]


@pytest.mark.parametrize(
    ("day", "mib", "is_lower_bound", "suggested_mib"),
    [(1, 1800, True, 3072), (1, 2100, False, 2688), (27, 1800, False, 2304)],
)
def test_a_kill_counts_for_30_days_or_until_a_good_run_shows_the_need(
    day, mib, is_lower_bound, suggested_mib
):
    later = [past_run(day + n, mib, limit_bytes=8192 * MIB) for n in range(6)]
    found = capacity([past_run(0, 1900, cause="oom_kill"), *later])
    assert (found.is_lower_bound, found.suggested_limit_bytes) == (is_lower_bound, suggested_mib * MIB)
    assert (found.limit_bytes, found.headroom_ratio > 0.7) == (8192 * MIB, True)


def test_the_five_largest_steps_are_told_and_the_others_are_counted():
    levels = [300, 1200, 1500, 1900, 2400, 3000, 3700]
    found = capacity([past_run(day, levels[day // 8], aws=f"6.{day // 8}.0") for day in range(56)])
    assert [step.time[:10] for step in found.steps] == [on_day(day) for day in (8, 24, 32, 40, 48)]
    assert sum("its need went from" in note for note in found.notes) == 5
    assert "Smaller steps are left out: 1." in found.notes


@pytest.mark.parametrize("good_runs", [0, 5])
@pytest.mark.parametrize(("cause", "scope"), [("runtime_oom", "cgroup"), ("oom_kill", "global")])
def test_a_death_that_filled_no_cgroup_leaves_no_headroom_and_no_suggestion(good_runs, cause, scope):
    runs = [past_run(day, 200, limit_scope=scope) for day in range(good_runs)]
    found = capacity([*runs, past_run(5, 40, cause=cause, limit_scope=scope)])
    assert (found.headroom_ratio, found.suggested_limit_bytes, found.oversized) == (0, None, False)
    assert found.notes[0].endswith(f"on {on_day(5)}. That does not show how much would have been enough.")


@pytest.mark.parametrize("fields", [{"command": "init"}, {"outcome": "failed"}])
def test_no_limit_is_suggested_before_a_plan_has_gone_to_its_end(fields):
    found = capacity([past_run(day, 40, **fields) for day in range(6)])
    assert (found.suggested_limit_bytes, found.oversized) == (None, False)


def test_small_and_failed_runs_do_not_hide_the_need():
    runs = [past_run(day, 1500) for day in range(6)] + [past_run(6, 300, resources=3)]
    runs += [past_run(7 + hour / 24, 50, outcome="failed") for hour in range(20)]
    assert capacity(runs).unreclaimable_bytes == 1500 * MIB


def test_the_command_nearest_to_its_own_jobs_limit_is_the_one_shown():
    plans = [past_run(day, 1500, limit_bytes=8192 * MIB) for day in range(5)]
    found = capacity([*plans, past_run(5, 800, command="apply", job="deploy", limit_bytes=1024 * MIB)])
    assert (found.command, found.limit_bytes) == ("apply", 1024 * MIB)


@pytest.mark.parametrize(
    ("fields", "setting"),
    [
        ({"runner": "pod"}, "set the pod's `resources.limits.memory` to `768Mi`"),
        ({"runner": "container"}, "start the container with `--memory=768m`"),
        ({"runner": "unit"}, "set `MemoryMax=768M` in its systemd unit"),
        ({"runner": None}, "set its cgroup's limit to 768 MiB"),
        ({"limit_scope": "global"}, None),
    ],
)
def test_a_limit_far_above_the_need_is_named_but_a_machine_is_not(fields, setting):
    found = capacity([past_run(day, 500, limit_bytes=16384 * MIB, **fields) for day in range(5)])
    words = f"Its limit is far above its need. Unless other work needs the 16 GiB, {setting}."
    assert (found.oversized, found.notes) == ((True, [words]) if setting else (False, []))


def test_runs_that_were_never_sampled_give_no_figures():
    found = capacity([past_run(unreclaimable_bytes=None, peak_bytes=None)])
    assert (found.runs, found.peak_bytes, found.suggested_limit_bytes, found.trend) == (1, None, None, None)


SIZES = st.sampled_from([None, 0, 1, 100 * MIB, 700 * MIB, 900 * MIB, (1 << 60) - 1])
ODD_RUNS = st.builds(
    past_run,
    st.sampled_from([-300_000, 0, 1e-8, 1, 3, 40, 300_000]),
    aws=st.sampled_from(["", "5.0.0", "6.0.0"]),
    aliases=st.sampled_from([0, 1, 9]),
    command=st.sampled_from(["plan", "plan", "plan", None]),
    outcome=st.sampled_from(["ok", "ok", "ok", "unknown", "crashed"]),
    cause=st.sampled_from([None, None, None, "oom_kill", "runtime_oom"]),
    limit_scope=st.sampled_from(["cgroup", "global", None]),
    **dict.fromkeys(["resources", "peak_bytes", "unreclaimable_bytes", "file_bytes", "limit_bytes"], SIZES),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(ODD_RUNS, min_size=1, max_size=16))
def test_whatever_figures_a_bucket_holds_are_assessed_and_drawn(runs):
    found, series, *_ = assessed(sorted(runs, key=lambda run: run.time))
    assert (found.suggested_limit_bytes or math.inf) >= (found.need_bytes or 0)
    assert (found.headroom_ratio or 0) <= 1
    assert "group/infra: envs/prod" in render_capacity(Ranking([found], 1, [series]), {}, 0, 20)
