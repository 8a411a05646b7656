"""Whose output each piece is."""

import json
import socket

import pytest

from tfcoroner.model.incident import Run
from tfcoroner.model.run_record import STDOUT, Ancestor, ProcessRecord, RunContext, RunRecord
from tfcoroner.settings import Settings
from tfcoroner.tracking.logs import RunLogs
from tfcoroner.tracking.machine import RunSetup
from tfcoroner.tracking.run import LiveRun
from tfcoroner.wrap.analysis.attribution import Attribution
from tfcoroner.wrap.relay import feed
from tfcoroner.wrap.relay.handover import CommandEnd, Piece, receive

CACHE = "/.terragrunt-cache/Zm9v/YmFy"
FORMATS = {
    "pretty": lambda unit, text: (
        f"\x1b[0;90m07:31:04.882\x1b[0m \x1b[0;37mSTDOUT\x1b[0m \x1b[0;38;5;67m[{unit}] \x1b[0m"
        f"\x1b[0;36mterraform: \x1b[0m{text}\n"
    ),
    "plain": lambda unit, text: f"07:31:04.882 INFO   [{unit}] tofu: {text}\n",
    "absolute": lambda unit, text: f"07:31:04.882 STDOUT [/live/{unit}] terraform: {text}\n",
    "upwards": lambda unit, text: f"07:31:04.882 STDOUT [../{unit}] terraform: {text}\n",
    "key-value": lambda unit, text: f"time=07:31 level=stdout prefix={unit} tf-path=terraform msg={text}\n",
    "json": lambda unit, text: (
        json.dumps(
            {"time": "", "level": "stdout", "working-dir": unit, "tf-path": "tofu", "msg": f"{text}\n"}
        )
        + "\n"
    ),
    "old": lambda unit, text: f"[/live/{unit}] {text}\n",
}


def run(pid, started, ended=None, *, last_alive=None, folder="/live", above=()):
    facts = {"start_ticks": 0, "comm": "terraform", "name": "terraform", "role": "core"}
    core = ProcessRecord(pid=pid, started=started, last_alive=last_alive or started, ended=ended, **facts)
    ancestors = [Ancestor(pid=pid, start_ticks=0, parent_pid=1, comm=comm) for pid, comm in above]
    context = RunContext(run=Run(), folder=folder, ancestors=ancestors)
    record = RunRecord(key=str(pid), context=context, processes=[core], ended=ended)
    return LiveRun(record, RunSetup(context=context, logs=RunLogs(Settings())))


def unit(pid, name, started=1.0, ended=None):
    return run(pid, started, ended, folder=f"/live/{name}{CACHE}", above=[(2, "terragrunt")])


def given(runs, *pieces):
    attribution = Attribution(lambda _: False)
    attribution.follow(runs)
    for time, text, *rest in pieces:
        attribution.give(Piece((1,), time, text.encode(), *rest))
    return ["".join(b"|".join(log.pieces).decode() for log in one.logs.capture(None)[0]) for one in runs]


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_each_unit_gets_its_own_lines_without_their_prefix(form):
    units = [unit(10, "prod/vpc"), unit(11, "vpc"), unit(12, "my db")]
    text = form("vpc", "  a") + form("prod/vpc", "b") + form("my db", "c") + form("unseen", "d")
    assert given(units, *((2.0, char) for char in text)) == ["b\n", "  a\n", "c\n"]
    assert not any(one.output.is_mixed for one in units)


def test_a_units_lines_go_to_its_latest_run_however_late_they_come():
    line = FORMATS["plain"]
    runs = [unit(10, "vpc", 1.0, 2.0), unit(11, "vpc", 3.0, 4.0)]
    assert given(runs, (2.5, line("vpc", "init")), (60.0, line("vpc", "apply"))) == ["init\n", "apply\n"]


def test_terragrunts_repeat_of_a_units_errors_is_nobodys():
    text = '07:31:05.178 ERROR  error occurred:\n\n* Failed to execute "tofu apply" in ./a\n  panic: again\n'
    assert given([unit(10, "a"), unit(11, "b")], (2.0, text)) == ["", ""]


@pytest.mark.parametrize(("shared", "is_mixed"), [("- Unit b\n", False), ('{"@level":"info"}\n', True)])
def test_terragrunts_plain_lines_before_the_first_prefix_mix_no_units(shared, is_mixed):
    units = [unit(10, "a"), unit(11, "b")]
    given(units, (2.0, shared + FORMATS["plain"]("a", "x") + FORMATS["plain"]("b", "y")))
    assert [one.output.is_mixed for one in units] == [is_mixed] * 2
    assert [one.snapshot(3.0, final=False).record.shares_output for one in units] == [is_mixed] * 2


def test_the_only_unit_has_no_name():
    assert given([unit(10, "a")], (2.0, "07:31:09.189 STDOUT terraform: a\n")) == ["a\n"]


def test_runs_in_a_row_are_told_apart_by_time_though_polling_sees_an_end_late():
    runs = [run(10, 1.0, 2.3, last_alive=2.0), run(11, 2.1, 5.0, last_alive=4.9)]
    pieces = (0.5, "before "), (1.5, "a"), (2.11, "b"), (2.2, "c"), (5.5, "d"), (7.0, " after")
    assert given(runs, *pieces) == ["ab", "cd"]
    assert not any(one.output.is_mixed for one in runs)


def failed_apply(status=9):
    apply = run(10, 1.0, 2.0, last_alive=2.0)
    apply.record.processes[0].status, apply.record.context.run.command = status, "apply"
    return apply


def late(time, text, *, written_after):
    return time, text, 0, time - written_after


@pytest.mark.parametrize("status", [None, 9, 1 << 8], ids=["polled", "killed", "failed"])
@pytest.mark.parametrize("before", ["", "Plan: 1 to add, 0 to change, 0 to destroy.\n"])
@pytest.mark.parametrize("time", [2.1, 30.0])
def test_changes_that_are_read_after_a_retry_began_may_be_either_runs(status, before, time):
    runs, text = [failed_apply(status), run(11, 2.01)], f"{before}a.b: Creating...\n"
    retry = late(time + 1, "a.c: Creating...\n", written_after=time)
    assert given(runs, late(time, text, written_after=1.9), retry) == [text, text + retry[1]]
    assert all(one.output.is_mixed for one in runs)


@pytest.mark.parametrize(
    ("text", "after"), [("a.b: Refreshing state...\n", 1.9), ("a.b: Creating...\n", 2.1)]
)
def test_a_retrys_first_lines_are_its_own_if_they_have_no_change_or_cannot_be_older(text, after):
    runs = [failed_apply(), run(11, 2.01)]
    assert given(runs, late(2.2, text, written_after=after)) == ["", text]
    assert not any(one.output.is_mixed for one in runs)


def test_the_last_run_gets_its_last_words_however_late_they_are_read():
    runs, pieces = [failed_apply()], (late(9, "a\n", written_after=1.9), late(10, "b\n", written_after=9))
    assert (given(runs, *pieces), runs[0].output.is_mixed) == (["a\n"], False)


def after_its_shell_called_exec(*, last_alive, status):
    first = run(10, 1.0, 3.0, last_alive=last_alive, above=[(11, "bash")])
    first.record.processes[0].status, first.record.context.run.command = status, "apply"
    return [first, run(11, 0.9)]


@pytest.mark.parametrize(("last_alive", "status"), [(2.0, 9), (2.9, None)], ids=["events", "polling"])
def test_a_retry_that_replaced_the_shell_takes_none_of_the_first_runs_lines(last_alive, status):
    runs = after_its_shell_called_exec(last_alive=last_alive, status=status)
    assert given(runs, (1.5, "a"), (2.99, "b"), (3.1, "c")) == ["ab", "c"]
    assert not any(one.output.is_mixed for one in runs)


def test_both_share_what_passed_while_nobody_could_see_which_was_running():
    runs = after_its_shell_called_exec(last_alive=2.0, status=None)
    assert given(runs, (2.1, "a"), (2.5, "b"), (3.1, "c")) == ["ab", "bc"]
    assert all(one.output.is_mixed for one in runs)


def test_runs_at_once_with_no_prefix_share_what_passes_and_know_it():
    runs = [run(10, 1.0), run(11, 2.0)]
    assert given(runs, (1.5, "a"), (2.5, "b")) == ["ab", "b"]
    assert all(one.output.is_mixed for one in runs)


def test_a_provisioners_terraform_takes_none_of_its_callers_output():
    runs = [run(10, 1.0), run(11, 2.0, above=[(10, "terraform")])]
    assert (given(runs, (2.5, "a")), runs[0].output.is_mixed) == (["a", ""], False)


def test_a_loss_is_told_to_every_run_that_may_have_written_in_it():
    runs = [run(10, 1.0, 2.0), run(11, 5.0, 6.0, last_alive=5.9), run(12, 9.0)]
    given(runs, (1.5, "a\n"), (5.5, "b\n"), (9.5, "c\n", 1000))
    assert [one.output.has_gaps for one in runs] == [False, True, True]
    assert [(log.name, log.lost_bytes) for log in runs[2].logs.capture(None)[0]] == [(STDOUT, 1000)]


def test_the_relay_drops_and_counts_the_oldest_output_while_the_analysis_is_away():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        sender, block = feed.Feed(ours), bytes(64 << 10)
        sender.start("launch")
        sender.add(Piece((2,), 0.0, b"a trace"))
        for number in range(400):
            sender.add(Piece((1,), float(number), block))
        sender.end(CommandEnd(0, 400.0))
        assert receive(theirs) == "launch"
        pieces = []
        while not isinstance(message := receive(theirs), CommandEnd):
            pieces += message
    assert Piece((2,), 0.0, b"a trace") in pieces
    out = [piece for piece in pieces if piece.targets == (1,)]
    assert sum(len(piece.data) + piece.lost_before for piece in out) == 400 * len(block)
    assert (out[-1].time, len(out) * len(block) < 2 * feed.BACKLOG_BYTES) == (399.0, True)
