"""Each run counts once, and each death goes to its group and its victim's version."""

import pytest
from msgspec import to_builtins
from msgspec.structs import replace

from tests.support.fleets import NEW, NOW, OLD, Fleet
from tests.support.past_runs import DAY
from tfcoroner.model.incident import incident_id, rfc3339
from tfcoroner.model.verdict import Missing


@pytest.fixture
def fleet():
    return Fleet()


def test_deaths_are_grouped_across_hosts_with_the_costliest_first(fleet):
    fleet.run(6)
    fleet.run(8, "panic")
    for number in range(3):
        last = fleet.run(
            3 - number, "panic", aws=NEW, host=f"runner-{number}", module=number % 2, seconds=100
        )
    fleet.run(1, "oom_kill", victim=None, seconds=900)
    summary = fleet.summary()
    assert (summary.runs, summary.deaths, summary.seconds_lost) == (5, 4, 1200)
    assert [group.cause for group in summary.groups] == ["oom_kill", "panic"]
    assert to_builtins(summary.groups[1]) == {
        "signature": fleet.incidents[0].signature,
        "cause": "panic",
        "summary": fleet.incidents[3].summary,
        "count": 3,
        "hosts": 3,
        "root_modules": 2,
        "seconds_lost": 300,
        "first_seen": rfc3339(NOW - 3 * DAY),
        "last_seen": rfc3339(NOW - DAY),
        "incident": last.incident,
        "new": False,
        "upgrade": None,
    }
    assert [(one.name, one.version, one.runs, one.deaths) for one in summary.versions] == [
        ("aws", NEW, 3, 3),
        ("terraform", "1.15.5", 5, 1),
        ("aws", OLD, 2, 0),
        ("random", "3.9.0", 5, 0),
    ]
    assert [day.runs for day in summary.days] == [0, 1, 0, 0, 1, 1, 2, 0]
    assert [day.deaths for day in summary.days] == [0, 0, 0, 0, 1, 1, 2, 0]


@pytest.mark.parametrize("record", ["names the first", "names none", "has not come"])
def test_two_incidents_of_one_run_count_once_under_the_better_one(fleet, record):
    run = fleet.run(1, "vanished")
    first = fleet.incidents[0]
    better = replace(first, id=incident_id(run.timestamp + 1, run.id), cause="panic", signature="abc")
    fleet.incidents += [better, replace(better, signature="def", missing=[Missing(what="a", why="b")] * 2)]
    if record == "names none":
        run.outcome, run.cause, run.incident = "failed", None, None
    elif record == "has not come":
        fleet.records.clear()
    summary = fleet.summary()
    assert (summary.runs, summary.deaths, summary.seconds_lost) == (1, 1, 60)
    assert [group.signature for group in summary.groups] == ["abc"]


def test_runs_at_other_times_whose_ids_begin_alike_stay_apart(fleet):
    dead = fleet.run(1, "panic")
    fleet.records.clear()
    fleet.run(2, id=dead.id[:6] + "0" * 10)
    assert (fleet.summary().runs, fleet.summary().deaths) == (2, 1)


def test_a_death_whose_incident_is_gone_still_counts(fleet):
    fleet.run(2, "panic")
    fleet.incidents.clear()
    fleet.run(1, "panic", seconds=30)
    fleet.run(1.5, outcome="failed")
    summary = fleet.summary()
    assert (summary.runs, summary.deaths) == (3, 2)
    assert [(group.cause, bool(group.signature), bool(group.incident)) for group in summary.groups] == [
        ("panic", False, False),
        ("panic", True, True),
    ]


@pytest.mark.parametrize("started", [None, "soon", "9999-01-01T00:00:00Z", "0001-01-01T00:00:00Z"])
def test_a_start_that_makes_no_sense_costs_no_time(fleet, started):
    fleet.run(1, "panic")
    fleet.records.clear()
    fleet.incidents[0].run.started = started
    assert (fleet.summary().deaths, fleet.summary().seconds_lost) == (1, 0)


@pytest.mark.parametrize(
    ("days_of_runs", "earlier", "ages", "is_new"),
    [
        (21, None, [3, 2, 1], True),
        (21, "its incident", [3, 2, 1], False),
        (21, "only its record", [3, 2, 1], False),
        (21, None, [6], False),
        (4, None, [3, 2, 1], False),
    ],
)
def test_a_group_is_new_only_if_enough_runs_went_without_it(fleet, days_of_runs, earlier, ages, is_new):
    for step in range(days_of_runs * 4):
        fleet.run(step / 4)
    if earlier:
        fleet.run(12, "panic")
    if earlier == "only its record":
        fleet.incidents.clear()
    for age in ages:
        fleet.run(age, "panic")
    assert [group.new for group in fleet.summary().groups] == [is_new]
