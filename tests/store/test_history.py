import itertools
import json
import os
import resource
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import pytest

from tests.support.past_runs import DAY, MIB, START, leave, listed_runs, past_run, root_modules
from tests.support.stores import DAMAGED_JSON, NOBODY, die_at_step, in_child, unprivileged_folder
from tfcoroner.settings import Settings
from tfcoroner.store.digest import digest
from tfcoroner.store.history import inbox, keeper
from tfcoroner.store.history.good_versions import MAX_ENTRIES
from tfcoroner.store.history.keeper import open_history, open_to_keep
from tfcoroner.store.history.query import RunFilters, parse_cursor
from tfcoroner.store.history.reader import HistoryReader
from tfcoroner.store.history.tables import Tables
from tfcoroner.store.reader import UnreadableError
from tfcoroner.wrap.analysis.history import TAKE_IN_EVERY, remember

FIXTURES = Path(__file__).parents[1] / "fixtures" / "store"
AWS_IN_INFRA = digest("infra", "registry.terraform.io/hashicorp/aws")


def tend(state, now=None, **limits):
    with open_to_keep(state) as history:
        history.take_in()
        history.prune(Settings(**limits), now or time.time(), lambda: False)


def last_good_other_than(state, version, key=AWS_IN_INFRA):
    with open_history(state) as history:
        history.take_in()
        return history.tables.good_versions.last_other_than(version, key)


def database(state):
    return closing(sqlite3.connect(state / "history/runs.sqlite", isolation_level=None))


def test_pages_give_each_run_once_newest_first_even_within_one_millisecond(tmp_path):
    runs = leave(tmp_path, [past_run(number // 4, number) for number in range(1, 12)])
    seen, cursor = [], None
    for _ in range(4):
        page = HistoryReader(tmp_path).page(RunFilters(), parse_cursor(cursor), 3)
        seen, cursor = seen + page.runs, page.next
    assert (seen, cursor) == (sorted(runs, key=lambda run: (run.time, run.id), reverse=True), None)


@pytest.mark.parametrize(
    ("filters", "days"),
    [
        ({"project": "web"}, [1]),
        ({"directory": "./envs/test/"}, [2]),
        ({"workspace": "blue"}, [2]),
        ({"command": "APPLY"}, [3, 2]),
        ({"command": "apply", "outcome": "ok"}, [2]),
        ({"cause": "oom-kill"}, [3]),
        ({"provider": "hashicorp/aws"}, [3, 2, 0]),
        ({"provider": "aws 5.0.0"}, [0]),
        ({"since": past_run(1).time, "until": past_run(2).day}, [2, 1]),
        ({"project": "web", "command": "apply"}, []),
        ({"project": "unheard of"}, []),
    ],
)
def test_filters(tmp_path, filters, days):
    runs = [
        past_run(0, aws="5.0.0"),
        past_run(1, project="web", provider_processes={}, provider_versions={}),
        past_run(2, directory="envs/test", workspace="blue", command="apply"),
        past_run(3, command="apply", cause="oom_kill"),
    ]
    leave(tmp_path, runs)
    assert listed_runs(tmp_path, **filters) == [runs[day] for day in days]
    assert [run for run in runs[::-1] if RunFilters.parse(filters).admits(run)] == [runs[day] for day in days]


@pytest.mark.parametrize("order", list(itertools.permutations(["ok", "unknown", "ok"])))
def test_a_run_that_two_watchers_saw_counts_once_with_its_outcome(tmp_path, order):
    for outcome in order:
        leave(tmp_path, [past_run(id="a" * 16, outcome=outcome)])
        tend(tmp_path)
    assert [run.outcome for run in listed_runs(tmp_path)] == ["ok"]
    assert [module.runs for module in root_modules(tmp_path)] == [1]


def test_root_modules_are_kept_apart_ranked_by_headroom_and_follow_new_runs(tmp_path):
    leave(tmp_path, [past_run(0, 300), past_run(0, 900, workspace="blue"), past_run(0, 600, project="web")])
    assert [module.unreclaimable_bytes // MIB for module in root_modules(tmp_path)] == [900, 600, 300]
    leave(tmp_path, [past_run(1, 1200)])
    assert [module.runs for module in root_modules(tmp_path)] == [2, 1, 1]


def test_a_busy_root_modules_growth_over_months_is_seen(tmp_path):
    leave(tmp_path, (past_run(step / 10, 700 + step / 2 + step * 37 % 50) for step in range(700)))
    [module] = root_modules(tmp_path)
    assert (module.runs, module.trend) == (700, "growing")
    assert module.growth_bytes_per_day == pytest.approx(5 * MIB, rel=0.1)


def test_old_runs_go_and_leave_nothing_behind(tmp_path):
    kept = leave(tmp_path, [past_run(0, directory="gone"), past_run(1), past_run(20)])[2:]
    assert len(root_modules(tmp_path)) == 2
    tend(tmp_path, START + 25 * DAY, max_run_age_days=10)
    assert (listed_runs(tmp_path), [module.runs for module in root_modules(tmp_path)]) == (kept, [1])
    tend(tmp_path, START + 31 * DAY, max_run_age_days=10)
    with database(tmp_path) as raw:
        tables = ("runs", "tags", "tagged", "summaries", "charts", "samples")
        assert [raw.execute(f"SELECT count(*) FROM {table}").fetchone() for table in tables] == [(0,)] * 6


@pytest.mark.parametrize("flood", ["one job", "one root module"])
def test_a_flood_pushes_out_only_its_own_runs(tmp_path, flood):
    others = leave(tmp_path, [past_run(day, directory=f"other-{day % 3}") for day in range(9)])
    names = [f"fake-{number}" if flood == "one job" else "fake" for number in range(300)]
    flooded = [past_run(10 + number / 100, directory=name) for number, name in enumerate(names)]
    leave(tmp_path, flooded, job="flood" if flood == "one job" else None)
    tend(tmp_path, max_runs=20)
    assert listed_runs(tmp_path)[::-1] == others + flooded[-11:]


def test_a_run_takes_under_1_kb_of_the_disk(tmp_path):
    leave(tmp_path, (past_run(step / 50, 700 + step, directory=f"m{step % 5}") for step in range(1000)))
    assert len(root_modules(tmp_path)) == 5
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 1000 * 1000


def test_good_versions_are_the_latest_two_and_cannot_grow_without_end(tmp_path):
    false = {str(number): "1.0" for number in range(MAX_ENTRIES + 5)}
    versions = [false, *({AWS_IN_INFRA: version} for version in ("6.44.0", "6.45.0", "6.46.0", "6.46.0"))]
    inbox.leave(
        tmp_path,
        [inbox.Entry(job="", good_versions=good, run=past_run(day)) for day, good in enumerate(versions)],
    )
    assert [last_good_other_than(tmp_path, died) for died in ("6.46.0", "6.47.0")] == ["6.45.0", "6.46.0"]
    assert [last_good_other_than(tmp_path, "2.0", key) for key in ("5", "6")] == [None, "1.0"]


def test_the_old_list_of_good_versions_is_taken_in(tmp_path):
    shutil.copy(FIXTURES / "format-1/good-versions.json", tmp_path)
    assert last_good_other_than(tmp_path, "6.46.0") == "6.45.0"
    assert not (tmp_path / "good-versions.json").exists()
    (tmp_path / "good-versions.json").write_text(json.dumps({"format": 1, "versions": {"k": ["2.0", "1.0"]}}))
    assert [last_good_other_than(tmp_path, died, "k") for died in ("3.0", "2.0")] == ["2.0", "1.0"]
    assert last_good_other_than(tmp_path, "6.46.0") == "6.45.0"


@pytest.mark.parametrize("damage", DAMAGED_JSON)
def test_damaged_files_that_wait_cost_only_themselves(tmp_path, damage):
    runs = leave(tmp_path, [past_run()])
    (tmp_path / "good-versions.json").write_bytes(DAMAGED_JSON[damage])
    [file] = (tmp_path / "history/inbox").iterdir()
    file.write_bytes(DAMAGED_JSON[damage] + b"\n" + file.read_bytes())
    assert listed_runs(tmp_path) == runs


def test_format_1_opens_whole(tmp_path):
    state = Path(shutil.copytree(FIXTURES / "history-1", tmp_path / "state"))
    written = [json.loads(line) for line in (state / "expected.jsonl").read_text().splitlines()]
    read = msgspec.to_builtins(listed_runs(state))
    assert [{name: new[name] for name in old} for new, old in zip(read, written, strict=True)] == written
    assert [(module.runs, module.is_lower_bound) for module in root_modules(state)] == [(3, True)]
    assert last_good_other_than(state, "6.46.0") == "6.45.0"


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    leave(tmp_path, [past_run()])
    tend(tmp_path)
    with database(tmp_path) as raw:
        raw.execute("PRAGMA user_version = 2")
    before = (tmp_path / "history/runs.sqlite").read_bytes()
    with pytest.raises(OSError, match="a later release"):
        tend(tmp_path)
    with pytest.raises(UnreadableError, match="a later release"):
        listed_runs(tmp_path)
    assert (tmp_path / "history/runs.sqlite").read_bytes() == before


def test_a_damaged_record_is_named_and_the_others_are_read(tmp_path):
    runs = leave(tmp_path, map(past_run, range(3)))
    tend(tmp_path)
    with database(tmp_path) as raw:
        raw.execute(
            "UPDATE runs SET record = substr(record, 1, length(record) - 1) WHERE id = ?", [runs[1].id]
        )
    page = HistoryReader(tmp_path).page(RunFilters(), None, 10)
    assert (page.runs, page.notices) == ([runs[2], runs[0]], ["Damaged records are left out: 1."])


@pytest.mark.parametrize("kept_bytes", [0, 100, 5000])
def test_a_damaged_database_is_an_error_until_it_is_set_aside(tmp_path, kept_bytes):
    leave(tmp_path, [past_run(0)])
    tend(tmp_path)
    file = tmp_path / "history/runs.sqlite"
    file.write_bytes(damaged := file.read_bytes()[:kept_bytes].ljust(file.stat().st_size, b"\xa5"))
    waiting = leave(tmp_path, [past_run(1)])
    with pytest.raises(UnreadableError, match="it is damaged"):
        listed_runs(tmp_path)
    with pytest.raises(OSError, match="it is damaged"):
        tend(tmp_path)
    assert (listed_runs(tmp_path), (tmp_path / "history/runs.damaged").read_bytes()) == (waiting, damaged)


@pytest.mark.parametrize(("kept_bytes", "check_seconds"), [(0, 0), (9000, 60)])
def test_the_next_command_sets_a_damaged_database_aside(tmp_path, monkeypatch, kept_bytes, check_seconds):
    monkeypatch.setattr(keeper, "CHECK_SECONDS", check_seconds)
    leave(tmp_path, [past_run(0)])
    tend(tmp_path)
    file = tmp_path / "history/runs.sqlite"
    file.write_bytes(file.read_bytes()[:kept_bytes].ljust(file.stat().st_size, b"\xa5"))
    _remember(tmp_path, 1)
    assert (len(listed_runs(tmp_path)), file.with_name("runs.damaged").exists()) == (1, True)


def test_damage_that_a_reader_has_met_is_found_however_long_the_check_takes(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "CHECK_SECONDS", -1)
    leave(tmp_path, map(past_run, range(300)))
    tend(tmp_path)
    _remember(tmp_path, 1)
    assert len(listed_runs(tmp_path)) > 1
    file = tmp_path / "history/runs.sqlite"
    file.write_bytes(file.read_bytes()[:9000].ljust(file.stat().st_size, b"\xa5"))
    with pytest.raises(UnreadableError, match="The next run sets it aside"):
        listed_runs(tmp_path)
    monkeypatch.setattr(Tables, "check", lambda self, seconds, real=Tables.check: seconds or real(self, None))
    _remember(tmp_path, 2)
    assert len(listed_runs(tmp_path)) == 1


def test_sigkill_at_each_step_loses_nothing_and_counts_nothing_twice(tmp_path):
    old = leave(tmp_path / "start", [past_run(0), past_run(1)])
    tend(tmp_path / "start")
    shutil.copy(FIXTURES / "format-1/good-versions.json", tmp_path / "start")
    new, state, outcomes = past_run(2), tmp_path / "state", []
    allowed = [old, [*old, new], [old[1], new]]

    def write():
        die_at_step(step)
        leave(state, [new])
        tend(state, max_runs=2)
        sys.setprofile(None)

    # Most steps are statements inside one transaction, so every fifth will do.
    for step in itertools.count(0, 5):
        shutil.rmtree(state, ignore_errors=True)
        shutil.copytree(tmp_path / "start", state)
        status = in_child(write)
        seen = listed_runs(state)[::-1]
        outcomes.append(allowed.index(seen))
        assert [module.runs for module in root_modules(state)] == [len(seen)], step
        assert last_good_other_than(state, "6.46.0") == "6.45.0", step
        if status != -signal.SIGKILL:
            break
    assert (status, outcomes, set(outcomes)) == (None, sorted(outcomes), {0, 1, 2})


def test_with_no_room_what_is_stored_can_be_read_and_what_waits_is_kept(tmp_path):
    stored = leave(tmp_path, [past_run(0)])
    tend(tmp_path)
    waiting = leave(tmp_path, [past_run(1)])

    def read_on_a_full_disk():
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, unlimited[1]))
        try:
            remember([inbox.Entry(job="", run=past_run(2))], Settings(state_dir=str(tmp_path)))
            return HistoryReader(tmp_path).page(RunFilters(), None, 10)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)

    page = in_child(read_on_a_full_disk)
    assert page.runs == stored
    assert page.notices[0].startswith("The latest runs are left out")
    assert listed_runs(tmp_path) == waiting + stored


def test_a_command_never_waits_for_a_database_that_another_holds(tmp_path):
    leave(tmp_path, [past_run()])
    tend(tmp_path)
    with database(tmp_path) as raw:
        raw.execute("BEGIN EXCLUSIVE")
        for number in range(1, TAKE_IN_EVERY + 50):
            _remember(tmp_path, number)
    assert len(listed_runs(tmp_path)) == TAKE_IN_EVERY + 50


def _remember(state, number):
    remember([inbox.Entry(job=str(number), run=past_run(number / 100))], Settings(state_dir=str(state)))


def test_many_commands_that_end_at_once_lose_nothing(tmp_path):
    def write_from_many():
        for worker in range(8):
            if os.fork() == 0:
                for number in range(worker, 400, 8):
                    _remember(tmp_path, number)
                os._exit(0)
        return [os.wait()[1] for _ in range(8)]

    assert in_child(write_from_many) == [0] * 8
    assert (tmp_path / "history/runs.sqlite").exists()
    assert len(listed_runs(tmp_path)) == 400


def test_root_leaves_everything_to_the_folders_owner_and_others_are_told_of_sudo():
    with unprivileged_folder() as state:
        runs = leave(state, [past_run()])
        assert root_modules(state)
        assert {path.stat().st_uid for path in state.rglob("*")} == {os.geteuid() or NOBODY}
        assert in_child(lambda: leave(state, runs) and listed_runs(state), unprivileged=True) == runs
        state.chmod(0)
        assert "sudo" in str(in_child(lambda: listed_runs(state), unprivileged=True))


@pytest.mark.parametrize(
    "name",
    [
        "good-versions.json",
        "history/runs.sqlite",
        "history/runs.sqlite-journal",
        f"history/inbox/{'0' * 32}.v1.jsonl",
    ],
)
def test_a_link_in_the_folder_is_neither_read_nor_written_through(tmp_path, name):
    leave(tmp_path / "elsewhere", [past_run(0)])
    [target] = (tmp_path / "elsewhere/history/inbox").iterdir()
    if "sqlite" in name:
        tend(tmp_path / "elsewhere")
        target = tmp_path / "elsewhere/history/runs.sqlite"
    content, state = target.read_bytes(), tmp_path / "state"
    own = leave(state, [past_run(1)])
    (state / name).symlink_to(target)
    with suppress(OSError):
        tend(state)
    assert (listed_runs(state), target.read_bytes()) == (own, content)
