import itertools
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.incidents import EPOCH, incident
from tests.support.stores import fill, ids, listed, open_store
from tfcoroner.host import procfs
from tfcoroner.model.attachment import Attachment

DAY = 86_400


def put_all(store, jobs, numbers=None, size=0):
    for number, job in zip(numbers or itertools.count(), jobs, strict=False):
        store.put(incident(number), [Attachment("logs/out.log", b"x" * size)], job=job)


def named(*numbers):
    return ids(map(incident, numbers))


def step_clock(monkeypatch, seconds):
    wall = time.time
    monkeypatch.setattr(time, "time", lambda: wall() + seconds)


def pass_days(monkeypatch, days):
    step_clock(monkeypatch, days * DAY)
    since_boot = time.clock_gettime
    monkeypatch.setattr(time, "clock_gettime", lambda clock: since_boot(clock) + days * DAY)


def test_a_crash_loop_pushes_out_only_its_own(tmp_path):
    with open_store(tmp_path, max_incidents_per_job=2) as store:
        put_all(store, "abLLLLLL")
    assert listed(tmp_path) == named(7, 6, 1, 0)


def test_a_full_store_takes_from_the_job_that_holds_most(tmp_path):
    with open_store(tmp_path, max_incidents=5) as store:
        put_all(store, "abLLLcd")
    assert listed(tmp_path) == named(6, 5, 4, 1, 0)


def test_among_equal_jobs_the_oldest_goes(tmp_path):
    with open_store(tmp_path, max_incidents=3) as store:
        put_all(store, "zyxwv")
    assert listed(tmp_path) == named(4, 3, 2)


def test_the_disk_limit_takes_from_the_job_with_most_bytes(tmp_path):
    with open_store(tmp_path, max_disk_bytes=250_000) as store:
        put_all(store, "aaaa")
        put_all(store, "LLL", numbers=[10, 11, 12], size=100_000)
    assert listed(tmp_path) == named(12, 11, 3, 2, 1, 0)


def test_the_incident_just_stored_stays_even_if_it_alone_is_over_the_limit(tmp_path):
    with open_store(tmp_path, max_disk_bytes=1) as store:
        put_all(store, "ab")
        assert listed(tmp_path) == named(1)


def test_an_incident_that_is_still_open_goes_last(tmp_path):
    with open_store(tmp_path, max_incidents_per_job=2) as store:
        store.put(incident(0, final=False), [], job="a")
        put_all(store, "aa", numbers=[1, 2])
    assert listed(tmp_path) == named(2, 0)


def test_lowered_limits_apply_at_the_start(tmp_path):
    with open_store(tmp_path) as store:
        put_all(store, "aaabbc")
    with open_store(tmp_path, max_incidents_per_job=1):
        assert listed(tmp_path) == named(5, 4, 2)
    with open_store(tmp_path, max_incidents=1):
        assert listed(tmp_path) == named(5)


def test_incidents_expire_as_time_passes(tmp_path, monkeypatch):
    with open_store(tmp_path) as store:
        put_all(store, "a")
        pass_days(monkeypatch, 20)
        put_all(store, "b", numbers=[1])
        pass_days(monkeypatch, 11)
        store.prune()
    assert listed(tmp_path) == named(1)


def test_a_clock_that_leaps_forward_does_not_empty_the_store(tmp_path, monkeypatch):
    fill(tmp_path, [incident(0)])
    with open_store(tmp_path) as store:
        step_clock(monkeypatch, 3650 * DAY)
        put_all(store, "a", numbers=[1])
        store.prune()
    assert listed(tmp_path) == named(1, 0)


@pytest.mark.parametrize("then", ["the daemon goes on", "a restart", "a reboot"])
def test_an_incident_stored_while_the_clock_was_behind_is_kept_for_its_full_time(tmp_path, monkeypatch, then):
    with open_store(tmp_path) as store:
        with monkeypatch.context() as behind:
            step_clock(behind, -40 * DAY)
            put_all(store, "a")
        if then != "a restart":
            store.prune()
    if then == "a reboot":
        monkeypatch.setattr(procfs, "boot_id", lambda: "next")
    for days, kept in (0, named(0)), (29, named(0)), (2, []):
        pass_days(monkeypatch, days)
        with open_store(tmp_path):
            assert listed(tmp_path) == kept


def test_the_list_of_boots_in_format_1_is_read(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(procfs, "boot_id", lambda: "earlier")
        step_clock(earlier, -40 * DAY)
        fill(tmp_path, [incident(0)])
    # That boot began in the year 2100.
    (tmp_path / "boots").write_text('{"format":1,"began":{"earlier":4102444800.0}}')
    with open_store(tmp_path):
        assert listed(tmp_path) == named(0)


def test_after_the_clock_steps_back_the_newcomers_are_not_taken_for_the_oldest(tmp_path, monkeypatch):
    after = [incident(number, at=EPOCH - DAY + number) for number in (2, 3)]
    with open_store(tmp_path, max_incidents=3) as store:
        put_all(store, "ab")
        step_clock(monkeypatch, -DAY)
        for made in after:
            store.put(made, [], job=made.id)
    assert set(listed(tmp_path)) == {*named(1), *ids(after)}


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 20_000)), min_size=1, max_size=14))
def test_every_limit_holds_after_every_put(puts):
    limits = {"max_incidents": 6, "max_incidents_per_job": 3, "max_disk_bytes": 60_000}
    with tempfile.TemporaryDirectory() as folder, open_store(folder, **limits) as store:
        jobs = {}
        for number, (job, size) in enumerate(puts):
            put_all(store, job, numbers=[number], size=size)
            jobs[incident(number).id] = job
            files = list(Path(folder, "incidents").iterdir())
            kept = listed(Path(folder))
            assert kept == sorted((file.stem for file in files), reverse=True)
            assert kept[0] == incident(number).id
            assert len(kept) <= 6
            assert max(Counter(map(jobs.get, kept)).values()) <= 3
            assert sum(file.stat().st_size for file in files) <= 60_000
