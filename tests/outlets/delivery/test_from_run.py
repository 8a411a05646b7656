"""`run` delivers before it ends, and a run that a daemon saw too counts once."""

import json
import subprocess

import pytest

from tests.support.daemon import HOST_SAFE, TFCORONER, Daemon
from tests.support.workspace import APPLY, HEALTHY, PROVIDER_PANIC, Workspace
from tests.wrap.jobs import patched

NEVER_SEE_CORE = """
from tfcoroner.wrap.analysis.command_machine import CommandMachine
CommandMachine.identify = lambda *_, **__: None
"""


def run(workspace, *prefix, patch=None, **settings):
    settings = {"config": "/dev/null", "state_dir": workspace.path / "state"} | settings
    variables = {f"TFCORONER_{name.upper()}": str(value) for name, value in settings.items()}
    wrapper = patched(("", "run"), patch) if patch else (*TFCORONER, "run")
    return workspace.run(*APPLY, prefix=(*prefix, *wrapper, *HOST_SAFE, "--"), env=variables)


def read(bucket, command):
    environ = {"TFCORONER_UPLOAD_URL": bucket, "TFCORONER_CONFIG": "/dev/null"}
    return json.loads(subprocess.check_output([*TFCORONER, command, "--remote", "--json"], env=environ))


def applies(bucket):
    return [one for one in read(bucket, "runs")["runs"] if one["command"] == "apply"]


@pytest.fixture
def bucket(tmp_path):
    (tmp_path / "bucket").mkdir()
    return (tmp_path / "bucket").as_uri()


@pytest.fixture
def panicking(tmp_path):
    return Workspace(tmp_path / "work", PROVIDER_PANIC)


def test_the_incident_the_record_and_the_webhook_are_sent_by_the_end(panicking, bucket, receiver):
    receiver.script.append(503)
    result = run(panicking, upload_url=bucket, webhook_url=receiver.url)
    (incident,) = read(bucket, "list")["incidents"]
    assert (result.returncode, incident["cause"]) == (1, "panic")
    assert receiver.incidents() == [incident]
    assert [one["incident"] for one in applies(bucket)] == [incident["id"]]
    assert "tfcoroner: warning" not in result.stderr
    summary = read(bucket, "summary")
    assert (summary["runs"], [group["incident"] for group in summary["groups"]]) == (1, [incident["id"]])
    assert [one["name"] for one in summary["versions"] if one["deaths"]] == [incident["victim"]["provider"]]


@pytest.mark.parametrize(("answer", "said"), [("hang", "within flush_seconds"), (404, "It answered 404")])
def test_a_target_that_fails_gives_one_warning_and_holds_up_no_other(
    panicking, bucket, receiver, answer, said
):
    receiver.answer = answer
    result = run(panicking, upload_url=bucket, webhook_url=receiver.url, flush_seconds=3)
    (warning,) = [line for line in result.stderr.splitlines() if line.startswith("tfcoroner: warning")]
    assert "did not reach the webhook" in warning
    assert said in warning
    assert "secret-part" not in warning
    assert (result.returncode, len(receiver.requests), len(read(bucket, "list")["incidents"])) == (1, 1, 1)


def test_bad_settings_do_not_fail_a_healthy_run(tmp_path):
    result = run(Workspace(tmp_path / "work", HEALTHY), upload_url="example-bucket")
    (warning,) = result.stderr.splitlines()
    assert result.returncode == 0
    assert "upload_url must be" in warning


def test_a_daemon_with_the_same_targets_sends_alone(tmp_path, panicking, bucket, receiver):
    targets = {"upload_url": bucket, "webhook_url": receiver.url}
    with Daemon(tmp_path / "daemon", **targets) as daemon:
        panicking.watcher = daemon
        result = run(panicking, socket=daemon.socket, **targets)
        assert daemon.cli("flush").returncode == 0
        assert receiver.incidents() == read(bucket, "list")["incidents"] == daemon.incidents()
    assert len(applies(bucket)) == 1
    assert "tfcoroner: warning" not in result.stderr


def test_a_death_that_both_sent_counts_once_in_the_summary(tmp_path, panicking, bucket):
    with Daemon(tmp_path / "daemon", upload_url=bucket) as daemon:
        panicking.watcher = daemon
        result = run(panicking, socket=tmp_path / "no-socket", upload_url=bucket)
        assert daemon.cli("flush").returncode == 0
        assert daemon.metric("tfcoroner_delivery_sent_total", target="upload") == 1
    summary = read(bucket, "summary")
    assert "tfcoroner: warning" not in result.stderr
    assert (summary["runs"], summary["deaths"]) == (len(read(bucket, "runs")["runs"]), 1)


@pytest.mark.full
@pytest.mark.parametrize("patch", [None, NEVER_SEE_CORE], ids=["seen", "ended before run saw it"])
def test_a_run_in_a_container_that_cannot_reach_the_daemon_counts_once(tmp_path, panicking, bucket, patch):
    with Daemon(tmp_path / "daemon", upload_url=bucket) as daemon:
        panicking.watcher = daemon
        run(panicking, "unshare", "--pid", "--fork", "--mount-proc", patch=patch, upload_url=bucket)
        assert daemon.cli("flush").returncode == 0
        assert daemon.metric("tfcoroner_delivery_sent_total", target="upload") == 1
    assert len(applies(bucket)) == len(read(bucket, "list")["incidents"]) == 1
