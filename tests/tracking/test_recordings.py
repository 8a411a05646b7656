"""Real deaths on a real kernel, replayed in the order in which their events arrived."""

import json
import re
from pathlib import Path

import pytest

from tests.support.diagnosis import incident_verdict
from tests.support.replay import Replay
from tfcoroner.diagnosis.detect.live.detect import detect
from tfcoroner.host.cgroups import parse_membership
from tfcoroner.model.events import Exec, Exit, Output, Signal
from tfcoroner.sources.journal import parse_entry
from tfcoroner.sources.kmsg import parse_record

RECORDINGS = Path(__file__).parent.parent / "fixtures" / "recordings"
SCENES = sorted(path.name for path in RECORDINGS.iterdir())
TRACED = re.compile(
    r"\s*(.+)-\d+ +\( *(\d+)\) .* ([\d.]+): signal_generate: sig=(\d+) .*code=(-?\d+) .*pid=(\d+) .*res=0"
)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def arrivals(folder, without):
    events = [json.loads(line) for line in lines(folder / "events.jsonl")]
    for event in events:
        if event["src"] == "cn" and event["pid"] == event["tgid"]:
            yield event["t"], event
    delay = {
        source: max((event["t"] - event["kts"] for event in events if event["src"] == source), default=0.5)
        for source in ("kmsg", "journal")
    }
    for record in lines(folder / "kmsg.txt") if "kmsg" not in without else ():
        if (parsed := parse_record(record.encode())) and parsed[1]:
            yield parsed[1].time + delay["kmsg"], parsed[1]
    for entry in map(json.loads, lines(folder / "journal.jsonl") if "journal" not in without else ()):
        received = int(entry["__MONOTONIC_TIMESTAMP"]) / 1e6
        if event := parse_entry(entry, received):
            yield received + delay["journal"], event
    for traced in filter(
        None, map(TRACED.match, lines(folder / "signals.txt") if "ebpf" not in without else ())
    ):
        comm, sender, time, number, code, pid = traced.groups()
        yield float(time), Signal(float(time), int(pid), int(number), int(code), int(sender), comm, 0)


def final_snapshot(scene, without):
    folder = RECORDINGS / scene
    truth = json.loads((folder / "truth.json").read_text())
    player, core = Replay(without), None
    for time, event in sorted(arrivals(folder, without), key=lambda arrival: arrival[0]):
        player.advance(time)
        if not isinstance(event, dict):
            player.deliver(event, time)
        elif event["what"] == "exec" and (known := truth["processes"].get(str(event["pid"]))):
            member = parse_membership(known["cgroup"])
            player.machine.unit_cgroups[event["pid"]] = member.systemd
            facts = {"parent": core or 1, "cgroup": member.memory, "job_pid": int(known["nspid"][-1])}
            player.machine.spawn(event["pid"], event["kts"], known["name"], **facts)
            core = core or event["pid"]
            player.deliver(Exec(event["kts"], event["pid"]), time)
        elif event["what"] == "exit":
            for fd, name in ((1, "stdout.txt"), (2, "stderr.txt")) if event["pid"] == core else ():
                if "ebpf" not in without and (folder / name).exists():
                    player.deliver(Output(event["kts"], core, fd, (folder / name).read_bytes()), time)
            player.machine.living.pop(event["pid"], None)
            player.deliver(Exit(event["kts"], event["pid"], event["code"]), time)
    [snapshot] = player.final_snapshots()
    return truth["expect"], snapshot


def replay(scene, without):
    expect, snapshot = final_snapshot(scene, without)
    return expect, incident_verdict(snapshot)


def assert_as_expected(verdict, expect):
    assert verdict.cause == expect["cause"]
    for field, value in expect.get("victim", {}).items():
        assert getattr(verdict.victim, field) == value
    for field in {"killer", "scope"} & set(expect):
        assert getattr(verdict.oom_kills[0], field) == expect[field]


@pytest.mark.parametrize("scene", SCENES)
def test_each_recording_gives_its_verdict(scene):
    expect, verdict = replay(scene, ())
    assert_as_expected(verdict, expect)


@pytest.mark.parametrize("without", [("ebpf",), ("ebpf", "kmsg"), ("ebpf", "journal")])
@pytest.mark.parametrize("scene", SCENES)
def test_fewer_sources_give_the_same_verdict_or_a_weaker_true_one(scene, without):
    expect, verdict = replay(scene, without)
    if scene == "go-runtime-out-of-memory":
        assert (verdict.cause, verdict.victim.exit_code) == ("vanished", 2)
        assert {"output", "trace"} <= {item.what for item in verdict.missing}
    elif scene == "systemd-oomd" and "journal" in without:
        assert (verdict.cause, verdict.victim.role) == ("killed", "core")
        assert "journal" not in {item.what for item in verdict.missing}, "It was turned off."
    elif scene == "earlyoom" and "journal" in without:
        assert verdict is None, "SIGTERM alone looks just like a cancel"
    else:
        assert_as_expected(verdict, expect)


def test_a_kill_in_both_logs_counts_once_and_a_thread_is_no_victim():
    verdict = replay("whole-cgroup-killed", ())[1]
    assert [kill.pid for kill in verdict.oom_kills] == [937, 902]
    assert verdict.sender is None


def test_a_stopped_unit_gets_the_advice_for_it():
    assert "OOMPolicy=continue" in replay("systemd-stops-the-unit", ("ebpf",))[1].advice[0]
    assert "OOMPolicy" not in " ".join(replay("provider-in-cgroup", ())[1].advice)


def test_oomd_names_only_a_cgroup_so_its_kill_is_inferred():
    verdict = replay("systemd-oomd", ())[1]
    assert (verdict.certainty, verdict.sender.comm) == ("inferred", "systemd-oomd")


def test_the_sender_of_a_plain_kill_is_named_and_rules_out_memory():
    verdict = replay("provider-killed-by-shell", ())[1]
    assert verdict.sender.comm == "bash"
    assert "An OOM kill is ruled out" in verdict.summary


def test_the_kernels_table_names_the_hog():
    hog = detect(final_snapshot("provider-on-host", ())[1], []).memory.hog
    assert (hog.pid, hog.is_victim) == (880, True)
    assert 500 << 20 < hog.rss_bytes < 1 << 30
