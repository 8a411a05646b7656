"""When a run is looked at, on a made-up machine and clock."""

import threading

import pytest

from tests.support.diagnosis import incident_verdict
from tests.support.replay import PROVIDER, Replay
from tfcoroner.conditions import stack_job
from tfcoroner.conditions.condition import NearLimit, Surroundings
from tfcoroner.conditions.monitor import CONDITIONS, ConditionMonitor
from tfcoroner.host.activity import parse_peers
from tfcoroner.model.need import Fullness
from tfcoroner.model.run_record import STDOUT
from tfcoroner.model.stacks import Look, Observed, Peer, Stack, Wait
from tfcoroner.model.verdict import Frame
from tfcoroner.settings import Settings

MIB = 1 << 20
CORE, PLUGIN = 100, 101
LOCK = Wait(kind="lock", text="the state's lock")
READ = "github.com/hashicorp/terraform-provider-local/internal/provider.(*localFileDataSource).Read"


class Watched:
    def __init__(self):
        self.replay, self.alarms = Replay(without=()), []
        self.replay.start(CORE, 1.0)
        self.replay.start(PLUGIN, 1.5, PROVIDER, parent=CORE)
        [self.run] = runs = self.replay.tracker.runs.values()
        around = Surroundings(Settings(), runs, lambda *_: None, lambda _, alarm: self.alarms.append(alarm))
        self.conditions = [kind(self.run, around) for kind in CONDITIONS]
        self.prints(2.0, "a_b.c: Creating...")
        self.holds(20)

    def prints(self, time, line):
        self.run.output.feed(STDOUT, f"{line}\n".encode(), time)

    def holds(self, mib):
        self.run.alive[PLUGIN].unreclaimable = mib * MIB
        self.run.fullness = Fullness(mib * MIB, 1000 * MIB, "cgroup")

    def looks_at(self, now):
        """The pids that its conditions want read."""
        pids = []
        for condition in self.conditions:
            if request := condition.ask(now):
                pids += [process.pid for process in request.processes]
                condition.looked([LOCK] if request.pause_seconds else None, now)
        return pids

    def is_seen_reading(self, time):
        whose = {"pid": PLUGIN, "role": "provider", "provider": "local"}
        frames = [Frame(function=name) for name in ("runtime.growslice", "os.ReadFile", READ)]
        stack = Stack(**whose, time="2026-01-01T00:00:00.000Z", count=1, frames=frames)
        self.run.observed = Observed(looks={PLUGIN: Look(**whose, time=time, stacks=[stack])})

    def verdict_of_a_kill(self, pid, time):
        self.replay.end(pid, time, 9)
        if pid != CORE:
            self.replay.end(CORE, time + 0.1, 256)
        [snapshot] = self.replay.final_snapshots()
        return incident_verdict(snapshot)


@pytest.fixture
def watched():
    return Watched()


def test_a_healthy_run_is_never_read(watched):
    for now in range(3, 3000):
        if now % 200 == 0:
            watched.prints(now, f"a_b.c[{now}]: Creation complete after 1s [id=1]")
        watched.holds(20 + now // 4)
        assert watched.looks_at(now) == []
    assert watched.alarms == []


@pytest.mark.parametrize(
    "line",
    [
        "a_b.c: Still creating... [{0}s elapsed]",
        "\x1b[0m\x1b[1ma_b.c: Still destroying... [id=1, {0}s elapsed]\x1b[0m\x1b[0m",
        '{{"@level":"info","@message":"a_b.c: Still creating... [{0}s elapsed]","type":"apply_progress"}}',
        "2026-01-01T00:00:00.{0}Z [DEBUG] provider.terraform-provider-aws: HTTP Request Sent",
        "tfcoroner: warning: memory is at {0}%",
        "",
    ],
)
def test_reminders_and_logs_are_no_progress(watched, line):
    for now in range(10, 301, 10):
        watched.prints(now, line.format(now))
        assert watched.looks_at(now) == []
    assert watched.looks_at(302) == [CORE, PLUGIN]
    assert watched.run.observed.stall.waiting == [LOCK]


def test_a_stall_is_read_now_and_then_and_alarms_once(watched):
    assert [now for now in range(3, 400) if watched.looks_at(now)] == [302, 332, 362, 392]
    assert len(watched.alarms) == 1


def test_a_kill_leads_with_the_stall_that_it_ended(watched):
    watched.looks_at(302)
    assert watched.verdict_of_a_kill(CORE, 602).summary.startswith(
        "The run had waited 10 min for the state's lock."
    )


def test_a_stall_that_had_ended_is_not_blamed(watched):
    watched.looks_at(302)
    watched.prints(310, "a_b.c: Creation complete after 5m8s [id=1]")
    watched.looks_at(311)
    assert watched.run.observed.stall is None
    assert "waited" not in watched.verdict_of_a_kill(CORE, 320).summary


@pytest.mark.parametrize(
    ("mib", "throttled_at", "kinds"),
    [(1010, 301, ["lock", "memory"]), (1010, 200, ["lock"]), (300, 301, ["lock"])],
    ids=["throttled", "long ago", "only cache was dropped"],
)
def test_a_stall_at_memory_high_is_named_as_throttling(watched, mib, throttled_at, kinds):
    watched.holds(mib)
    watched.run.throttled_at = throttled_at
    watched.looks_at(302)
    assert [wait.kind for wait in watched.run.observed.stall.waiting] == kinds


def test_fifty_stalled_runs_are_each_looked_at_in_turn(monkeypatch):
    looked, replay = [], Replay(without=())

    def look(request, *_):
        looked.append(request.processes[0].pid)
        return stack_job.StackFindings([], [LOCK])

    monkeypatch.setattr(stack_job, "carry_out", look)
    for pid in range(100, 150):
        replay.start(pid, 1.0)
    runs = replay.tracker.runs
    for run in runs.values():
        run.output.feed(STDOUT, b"a_b.c: Creating...\n", 2.0)
    monitor = ConditionMonitor(Settings(stall_seconds=5), replay.machine, runs, pytest.fail)
    # Each round is long enough for the runs of the round before to want another look.
    for now in range(7, 21, 2):
        monitor.ask(now, everyone=now % 4 == 3)
        for thread in threading.enumerate():
            if thread.name == "look":
                thread.join()
        monitor.collect(now)
    assert sorted(looked[:48]) == list(range(100, 148))
    assert [run.observed.stall.waiting for run in runs.values()] == [[LOCK]] * 50


def test_memory_that_climbs_fast_is_read_before_it_is_near_the_limit(watched):
    assert watched.looks_at(10) == []
    watched.holds(400)
    assert watched.looks_at(11) == [PLUGIN]
    assert watched.alarms == []


def test_memory_near_the_limit_is_read_every_few_seconds_and_alarms_once(watched):
    watched.holds(860)
    assert [now for now in range(100, 112) if watched.looks_at(now)] == [100, 105, 110]
    [alarm] = watched.alarms
    assert isinstance(alarm, NearLimit)
    assert alarm.largest.pid == PLUGIN


def test_a_cancelled_run_is_read_less_and_less_often(watched):
    watched.prints(10, "Interrupt received.")
    assert [now for now in range(10, 30) if watched.looks_at(now)] == [10, 11, 12, 13, 15, 18, 22, 28]


def test_a_stalled_run_that_stops_when_it_is_cancelled_keeps_the_look_at_its_wait(watched):
    watched.looks_at(302)
    watched.prints(310, "Interrupt received.")
    assert [now for now in range(310, 317) if watched.looks_at(now)] == [315]


@pytest.mark.parametrize(
    ("looked", "lead"),
    [
        (49.6, "Provider local was in `(*localFileDataSource).Read`, 0.4 s before the kill. "),
        (30.0, "Provider local 2.9.0 was killed"),
        (50.05, "Provider local 2.9.0 was killed"),
    ],
    ids=["fresh", "stale", "after the death"],
)
def test_only_a_fresh_look_gives_last_words(watched, looked, lead):
    watched.is_seen_reading(looked)
    assert watched.verdict_of_a_kill(PLUGIN, 50).summary.startswith(lead)


@pytest.mark.parametrize(("looked", "is_quoted"), [(80.0, True), (30.0, False)])
def test_a_look_outlasts_the_thrashing_before_an_oom_kill(watched, looked, is_quoted):
    watched.is_seen_reading(looked)
    watched.replay.kernel_kill(PLUGIN, 100)
    verdict = watched.verdict_of_a_kill(PLUGIN, 100)
    assert (verdict.cause, ".Read`, 20 s before the kill" in verdict.summary) == ("oom_kill", is_quoted)
    assert ("was in" in verdict.summary) == is_quoted


def test_peers_are_those_of_the_processes_own_sockets():
    rows = [
        b"0: 0100007F:B4E2 0500000A:01BB 01 0:0 02:0 0 1001 0 11 2",
        b"1: 00000000000000000000000001000000:B4E2 00000000000000000000000001000000:1F90 02 0 0 0 0 0 12 2",
        b"2: 0100007F:B4E3 0600000A:01BB 01 0:0 02:0 0 1001 0 99 2",
        b"3: 0100007F:1F90 00000000:0000 0A 0:0 02:0 0 1001 0 13 2",
    ]
    assert parse_peers(rows, {b"11", b"12", b"13"}) == [Peer("10.0.0.5:443", True), Peer("[::1]:8080", False)]
