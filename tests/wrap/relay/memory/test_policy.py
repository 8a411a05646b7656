"""The policy, followed through curves of memory in simulated time."""

import random

import pytest

from tfcoroner.wrap.relay.memory.policy import CALM_PAUSE, MIB, OWN_BYTES, Growth, GuardAction, MemoryForecast

GIB = 1 << 30
LIMITS = [128 * MIB, 500 * MIB, 2 * GIB, 16 * GIB, 256 * GIB]
RATES = [5 * MIB, 200 * MIB, GIB]


def follow(curve, limit, seconds, *, provider_grows=True):
    """Returns the share of the limit in use when each step was first named, and the count of samples."""
    growth, now, steps, count = Growth(), 0.0, {}, 0
    while now < seconds and (held := int(curve(now))) < limit:
        growth.add(now, held)
        outlook = MemoryForecast(limit, limit - held, growth)
        if (step := outlook.step(provider_grows=provider_grows)) is not GuardAction.WAIT:
            steps.setdefault(step, held / limit)
        now, count = now + outlook.pause(), count + 1
    return steps, count


def rising(start, rate, peak=float("inf")):
    return lambda now: min(peak, start + rate * now)


@pytest.mark.parametrize("provider_grows", [True, False])
@pytest.mark.parametrize("limit", LIMITS)
def test_no_run_that_peaks_at_90_percent_is_stopped(limit, provider_grows):
    for rate in *RATES, 100 * GIB:
        start = max(0, 0.9 * limit - 20 * rate)
        assert follow(rising(start, rate, 0.9 * limit), limit, 25, provider_grows=provider_grows)[0] == {}


@pytest.mark.parametrize("limit", LIMITS[1:])
def test_nor_when_run_itself_comes_on_top_of_that(limit):
    assert follow(rising(0, limit, 0.9 * limit + OWN_BYTES), limit, 5, provider_grows=False)[0] == {}


@pytest.mark.parametrize("seed", range(20))
def test_nor_one_that_jumps_about_below_90_percent(seed):
    dice = random.Random(seed)
    limit = dice.choice(LIMITS)
    assert follow(lambda _: dice.uniform(0.3, 0.9) * limit, limit, 5, provider_grows=False)[0] == {}


@pytest.mark.parametrize("provider_grows", [True, False])
def test_a_slow_run_may_go_to_96_percent(provider_grows):
    limit = 2 * GIB
    curve = rising(0.9 * limit, 5 * MIB, 0.96 * limit)
    assert follow(curve, limit, 40, provider_grows=provider_grows)[0] == {}


def test_one_small_burst_is_not_taken_for_fast_growth():
    limit = 4 * GIB
    assert follow(lambda now: 0.95 * limit + 20 * MIB * (now > 3), limit, 6, provider_grows=False)[0] == {}


def test_a_run_that_is_nearly_full_but_does_not_grow_is_left_alone():
    assert follow(lambda now: 0.995 * GIB - now * MIB, GIB, 5)[0] == {}


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("limit", LIMITS[:4])
def test_a_provider_that_grows_without_end_is_killed_before_the_limit(limit, rate):
    steps, _ = follow(rising(max(limit / 2, limit - 60 * rate), rate), limit, 1e6)
    assert 0.91 <= steps[GuardAction.KILL_PROVIDERS] < 1
    assert GuardAction.KILL_CORE not in steps


def test_slow_growth_gets_an_interrupt_first_and_fast_growth_does_not():
    slow, _ = follow(rising(0.9 * GIB, 5 * MIB), GIB, 1e6)
    fast, _ = follow(rising(0, GIB), GIB, 1e6)
    assert slow[GuardAction.INTERRUPT] < slow[GuardAction.KILL_PROVIDERS]
    assert GuardAction.INTERRUPT not in fast


def test_core_gets_an_earlier_warning_than_a_provider_and_is_killed_only_at_the_very_end():
    limit, curve = 4 * GIB, rising(3 * GIB, 50 * MIB)
    provider, _ = follow(curve, limit, 1e6)
    core, _ = follow(curve, limit, 1e6, provider_grows=False)
    assert core[GuardAction.INTERRUPT] < provider[GuardAction.INTERRUPT] < core[GuardAction.KILL_PROVIDERS]
    assert core[GuardAction.KILL_CORE] > 0.99


def test_growth_counts_again_at_once_after_memory_was_freed():
    limit = GIB
    steps, _ = follow(lambda now: 0.96 * limit if now < 3 else 0.5 * limit + (now - 3) * GIB, limit, 5)
    assert steps[GuardAction.KILL_PROVIDERS] < 0.98


def test_it_measures_more_often_as_the_room_shrinks_but_a_steady_run_stays_cheap():
    limit = 8 * GIB
    counts = [follow(lambda _, held=share * limit: held, limit, 10)[1] for share in (0.1, 0.8, 0.95, 0.999)]
    assert counts == sorted(counts)
    assert counts[0] <= 11
    assert counts[-1] <= 10 / CALM_PAUSE + 1
