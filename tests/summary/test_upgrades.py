"""A bad release is named, with the version to pin, and a harmless one is not."""

from itertools import pairwise

import pytest

from tests.support.fleets import HARMLESS, NEW, OLD, Fleet, blamed, upgrading_fleet
from tfcoroner.summary.chances import Toll, chance_of_so_few
from tfcoroner.summary.versions import release_order


def one_module(*stages, **fields):
    """Each stage is a version, a number of runs, and every how-manyth of them dies."""
    fleet = Fleet()
    for version, runs, every in stages:
        for number in range(runs):
            cause = "panic" if every and number % every == every // 2 else None
            fleet.run(6 - len(fleet.records) / 1440, cause, aws=version, **fields)
    return fleet


@pytest.mark.parametrize("seed", range(5))
def test_a_bad_release_is_named(seed):
    assert blamed(upgrading_fleet(seed, "bad release", bad_rate=0.2)) == [(NEW, OLD)]


def test_at_most_one_in_a_hundred_harmless_releases_is_blamed():
    fleets = (upgrading_fleet(seed, kind, runs=400) for kind in HARMLESS for seed in range(17))
    assert sum(bool(blamed(fleet)) for fleet in fleets) <= 1


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        ([(OLD, 10, 0), (NEW, 5, 1)], [(NEW, OLD)]),
        ([(OLD, 100, 0), (NEW, 100, 5)], [(NEW, OLD)]),
        ([(OLD, 100, 0), (NEW, 50, 5), ("6.11.0", 100, 5)], [(NEW, OLD)]),
        ([(OLD, 100, 0), (NEW, 50, 3), ("6.11.0", 100, 0)], [(NEW, OLD)]),
        ([("6.8.0", 100, 0), (OLD, 2, 0), (NEW, 100, 5)], [(NEW, "6.8.0")]),
        ([(OLD, 2200, 20), (NEW, 200, 3)], [(NEW, OLD)]),
        ([(OLD, 100, 0), (NEW, 2, 1)], []),
        ([(OLD, 3, 0), (NEW, 100, 5)], []),
        ([(OLD, 100, 6), (NEW, 100, 5)], []),
        ([(OLD, 100, 0), (NEW, 60, 0), (NEW, 40, 2)], []),
        ([(NEW, 100, 0), (OLD, 100, 5)], []),
        ([('1"; rm -rf', 100, 0), (NEW, 100, 5)], []),
    ],
    ids=[
        "every run dies",
        "some die",
        "the fault stays",
        "the next release mends it",
        "the version before hardly ran",
        "a common fault gets far worse",
        "too few deaths",
        "too few runs before",
        "it died before too",
        "it began long after",
        "a downgrade",
        "no version to pin",
    ],
)
def test_what_the_counts_support(stages, expected):
    assert blamed(one_module(*stages)) == expected


def test_only_the_victim_is_blamed():
    assert blamed(one_module((OLD, 100, 0), (NEW, 100, 5), victim=None)) == []


def test_a_release_of_core_is_named_too():
    fleet = Fleet()
    for number in range(40):
        cause, version = ("panic", "1.16.0") if number >= 30 else (None, "1.15.5")
        fleet.run(6 - number / 10, cause, victim=None, version=version)
    [group] = fleet.summary().groups
    assert (group.upgrade.name, group.upgrade.version, group.upgrade.pin) == ("terraform", "1.16.0", "1.15.5")
    assert (group.upgrade.deaths, group.upgrade.runs, group.upgrade.pin_runs, group.new) == (10, 10, 30, True)


def test_incidents_that_were_removed_do_not_make_the_old_version_look_good():
    fleet = one_module((OLD, 100, 5), (NEW, 100, 5))
    fleet.incidents = [one for one in fleet.incidents if one.victim.provider_version == NEW]
    assert blamed(fleet) == []


def test_a_version_with_a_worse_fault_is_not_recommended():
    fleet = one_module((OLD, 100, 0), (NEW, 100, 5))
    for number in range(60):
        fleet.run(6.5 - number / 200, "runtime_fatal")
    assert blamed(fleet) == []


def test_the_exact_test_gives_the_textbook_values():
    tea = Toll(4, 1), Toll(4, 3)
    assert chance_of_so_few([tea]) == pytest.approx(17 / 70)
    assert chance_of_so_few([(Toll(1, 0), Toll(1, 1))] * 3) == pytest.approx(1 / 8)


def test_the_approximation_for_many_deaths_is_close_to_the_exact_test(monkeypatch):
    tables = [(Toll(1000, 60), Toll(800, 70)), (Toll(500, 50), Toll(900, 110))]
    approximate = chance_of_so_few(tables)
    monkeypatch.setattr("tfcoroner.summary.chances._MAX_EXACT_DEATHS", 1000)
    assert approximate == pytest.approx(chance_of_so_few(tables), rel=0.1)


def test_versions_are_in_the_order_of_their_release():
    versions = ["dev", "6.9.0", "6.10.0-beta1", "6.10.0", "10.0.0"]
    assert all(release_order(older) < release_order(newer) for older, newer in pairwise(versions))
