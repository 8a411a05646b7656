"""Deaths whose first sign points to the wrong cause."""

import os
import shutil
import sys

import pytest

from tests.support import toolchain
from tests.support import workspace as configs
from tests.support.daemon import Daemon, provider_in_call, wait_for, wait_for_text
from tests.support.plugins import truncated_time_provider
from tests.support.run_fixture import RunFixture
from tests.support.workspace import APPLY, SLOW_CALL

WAITS_AT_GATE = 'resource "null_resource" "a" {\n  provisioner "local-exec" { command = "cat gate" }\n}\n'
FINAL_AT_ONCE = (
    sys.executable,
    "-c",
    "import tfcoroner.tracking.run as run, tfcoroner.cli as cli; run.OPEN_SECONDS = 0.5; cli.main()",
)


def test_a_provider_whose_file_is_cut_short_is_to_be_installed_again(scene, tmp_path):
    scene.start("1.15.5", SLOW_CALL % 1, plugin_dir=truncated_time_provider(tmp_path / "plugins", 5_000_000))
    assert scene.verdict() == ("start_failure", "provider", set())
    assert scene.incident["victim"]["provider"] == "time"
    assert "its file is damaged" in scene.incident["summary"]
    assert scene.incident["advice"][0].startswith("Install it again")


def test_a_socket_path_that_is_too_long_is_the_reason_given(scene, tmp_path):
    folder = tmp_path / ("d" * 130)
    folder.mkdir()
    scene.start(
        "1.15.5", SLOW_CALL % 1, env={"TMPDIR": str(folder), "TF_LOG": "error", "TF_LOG_PATH": "tf.log"}
    )
    assert scene.verdict() == ("start_failure", "provider", set())
    assert "bind: invalid argument" in scene.incident["summary"]
    assert "TMPDIR" in scene.incident["advice"][0]


@pytest.mark.parametrize("command", ["apply", "destroy"])
def test_only_the_calls_that_began_before_the_death_are_in_flight(scene, tmp_path, command):
    duration = "create_duration" if command == "apply" else "destroy_duration"
    config = f'resource "time_sleep" "a" {{\n  count = 17\n  {duration} = "600s"\n}}\n'
    if command == "destroy":
        assert configs.Workspace(tmp_path, config).run(*APPLY).returncode == 0
    core = scene.start("1.15.5", config, command, *APPLY[1:], "-parallelism=2")

    def begun():
        lines = scene.output.read_text().splitlines()
        return {line.partition(":")[0] for line in lines if "Creating..." in line or "Destroying..." in line}

    wait_for(lambda: len(begun()) == 2)
    before_the_death = begun()
    provider_in_call(core, "Create" if command == "apply" else "Delete").kill()
    assert scene.verdict()[:2] == ("killed", "provider")
    assert {call["address"] for call in scene.incident["in_flight"]} == before_the_death
    assert scene.incident["collateral_errors"] == 17


@pytest.mark.parametrize(("option", "command"), [("--as", "ulimit -v"), ("--data", "ulimit -d")])
def test_a_limit_on_the_process_is_named_with_the_size_that_was_refused(scene, option, command):
    scene.start("1.15.5", configs.PROVIDER_GO_OOM, prefix=("prlimit", f"{option}={3 << 30}"))
    assert scene.verdict()[:2] == ("runtime_oom", "provider")
    memory, summary, advice = (scene.incident[name] for name in ("memory", "summary", "advice"))
    assert (memory["limit_scope"], memory["limit_bytes"]) == ("process", 3 << 30)
    assert "It asked for 7.5 GiB" in summary
    assert "limited to 3 GiB" in summary
    assert command in advice[0]
    assert "alias" not in " ".join([summary, *advice])


def test_a_trace_that_comes_after_the_incident_is_final_corrects_it_and_is_not_counted_again(tmp_path):
    with Daemon(tmp_path / "daemon", command=FINAL_AT_ONCE) as daemon:
        scene = RunFixture(daemon, tmp_path)
        os.mkfifo(tmp_path / "gate")
        # The panic waits for the provisioner to begin, which core would otherwise never start.
        panic = configs.PROVIDER_PANIC.replace("min = 0", "min = length(local_file.started.id) * 0")
        started = (
            'resource "local_file" "started" {\n  filename = "x"\n  content = "x"\n'
            '  provisioner "local-exec" { command = "cat started" }\n}\n'
        )
        os.mkfifo(tmp_path / "started")
        scene.start("1.15.5", WAITS_AT_GATE + started + panic)
        wait_for_text(scene.output, "null_resource.a (local-exec): Executing")
        (tmp_path / "started").write_text("")
        [early] = wait_for(lambda: [one for one in daemon.incidents() if one["final"]])
        assert early["cause"] == "vanished"
        (tmp_path / "gate").write_text("")
        assert scene.verdict()[:2] == ("panic", "provider")
        assert scene.incident["id"] == early["id"]
        assert b"goroutine" in daemon.bundle(scene.incident)["logs/output.log"]
        assert daemon.metric("tfcoroner_incidents_total") == 1


def test_the_daemon_reads_the_version_of_a_core_that_crashed(scene, tmp_path):
    program = tmp_path / "bin" / "terraform"
    program.parent.mkdir()
    shutil.copy(toolchain.terraform(), program)
    scene.start(program, configs.CORE_PANIC, "plan", init=False)
    assert scene.verdict()[:2] == ("panic", "core")
    assert scene.incident["run"]["version"] == "1.15.5"
    assert "version" not in {item["what"] for item in scene.incident["missing"]}
