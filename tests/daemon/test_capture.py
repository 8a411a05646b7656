"""What an incident holds, and what it never does."""

import base64
import json
import os
import subprocess
import urllib.error

import pytest

from tests.support.backend import remote_backend
from tests.support.daemon import (
    Daemon,
    kill_provider_in_call,
    provider_in_call,
    provider_of,
    wait_for,
    wait_for_text,
)
from tests.support.plugins import renumbered_time_provider
from tests.support.workspace import APPLY, SLOW_CALL, Workspace

LOGGING = {"TF_LOG": "trace", "TF_LOG_PATH": "tf.log"}


def everything_written(daemon, incident):
    """The store, the bundle, the pages and the daemon's own log."""
    files = [path.read_bytes() for path in daemon.folder.rglob("*") if path.is_file()]
    pages = [daemon.get(route) for route in ("/", f"/incidents/{incident['id']}", "/metrics")]
    return b"".join([*files, *pages, *daemon.bundle(incident).values()])


def start_call(workspace, **options):
    output = workspace.path / "output.txt"
    with output.open("ab") as file:
        core = workspace.start(*APPLY, stdout=file, stderr=file, **options)
    wait_for_text(output, "time_sleep.wait: Creating...")
    return core


def test_a_killed_provider_gives_one_incident_one_count_and_a_bundle_with_its_logs(daemon, tmp_path):
    job = {
        "CI_JOB_ID": "81",
        "CI_PROJECT_PATH": "team/infrastructure",
        "CI_JOB_URL": "https://git.example/81",
    }
    pid = kill_provider_in_call(Workspace(tmp_path / "w", SLOW_CALL % 30, watcher=daemon), env=LOGGING | job)
    incident = daemon.only_incident()
    assert (incident["cause"], incident["victim"]["pid"]) == ("killed", pid)
    assert incident["run"]["ci"]["project"] == "team/infrastructure"
    assert (incident["run"]["version"], incident["tf_log"]["provider"]) == ("1.15.5", "TRACE")
    assert daemon.metric("tfcoroner_incidents_total", cause="killed", role="provider") == 1
    bundle = daemon.bundle(incident)
    assert (
        b"Plugin did not respond" in bundle["logs/output.log"]
        or b"Request cancelled" in bundle["logs/output.log"]
    )
    assert b"Terraform version" in bundle["logs/tf.log"].split(b"\n")[0]
    assert b"signal: killed" in bundle["logs/tf.log"]
    for evidence in incident["evidence"]:
        if evidence["file"]:
            assert evidence["text"].encode() in bundle[evidence["file"]].split(b"\n")[evidence["line"] - 1]
    with pytest.raises(urllib.error.HTTPError, match="401"):
        daemon.get(f"/api/v1/incidents/{incident['id']}/bundle", token=False)


def test_planted_secrets_are_nowhere(text_daemon, tmp_path):
    secrets = {name: f"{name}-s3cr3t/{os.urandom(6).hex()}" for name in ("env", "var", "cli", "log")}
    shaped = "ghp_" + "a1B2" * 9
    config = 'variable "a" {}\nvariable "b" {}\nvariable "c" {}\nresource "null_resource" "leak" {\n'
    config += f'  triggers = {{ a = var.a, b = var.b, c = base64encode(var.c), d = "{shaped}" }}\n}}\n'
    environ = LOGGING | {
        "TF_VAR_c": secrets["env"],
        "TF_CLI_ARGS_apply": f"-var=b={secrets['cli']}",
        "TF_LOG_PROVIDER_X": secrets["log"],
    }
    workspace = Workspace(tmp_path / "w", config + SLOW_CALL % 30)
    output = workspace.path / "output.txt"
    with output.open("wb") as file:
        core = workspace.start(*APPLY, "-var", f"a={secrets['var']}", env=environ, stdout=file, stderr=file)
    wait_for_text(output, "time_sleep.wait: Creating...")
    wait_for(lambda: b"command_line" in (text_daemon.state / "checkpoint").read_bytes())
    while_live = (text_daemon.state / "checkpoint").read_bytes()
    provider_of(core, "time").kill()
    core.wait(60)
    written = everything_written(text_daemon, text_daemon.only_incident()) + while_live
    planted = [*secrets.values(), shaped, base64.b64encode(secrets["env"].encode()).decode()]
    assert sum(secret in output.read_text() for secret in planted) == 4
    assert [secret for secret in planted if secret.encode() in written] == []
    assert b"TF_VAR_c" in written


def test_logs_that_the_job_deleted_are_captured_but_not_an_earlier_runs_lines(text_daemon, tmp_path):
    workspace = Workspace(tmp_path / "w", SLOW_CALL % 30)
    for name in "tf.log", "output.txt":
        (workspace.path / name).write_text("2020-01-01T00:00:00.000Z [INFO] from an earlier run\n")
    core = start_call(workspace, env=LOGGING)
    for name in "tf.log", "output.txt":
        (workspace.path / name).unlink()
    provider_of(core, "time").kill()
    core.wait(60)
    bundle = text_daemon.bundle(text_daemon.only_incident())
    assert b"Creating..." in bundle["logs/output.log"]
    assert b"Terraform version" in bundle["logs/tf.log"]
    assert b"an earlier run" not in b"".join(bundle.values())
    held = [
        os.readlink(f"/proc/{text_daemon.process.pid}/fd/{fd}")
        for fd in os.listdir(f"/proc/{text_daemon.process.pid}/fd")
    ]
    assert not [path for path in held if str(workspace.path) in path]


@pytest.mark.parametrize("swap", ["symlink", "fifo", "symlink-from-the-start", "fifo-from-the-start"])
def test_a_swapped_log_path_leaks_nothing_and_blocks_nothing(text_daemon, tmp_path, swap):
    workspace = Workspace(tmp_path / "w", SLOW_CALL % 30)
    private, log = tmp_path / "private", workspace.path / "tf.log"
    private.write_text("the contents of another file\n")

    def do_swap():
        log.unlink(missing_ok=True)
        log.symlink_to(private) if "symlink" in swap else os.mkfifo(log)

    if "start" in swap:
        do_swap()
    core = start_call(workspace, env=LOGGING | {"TF_LOG": "info"})
    if "start" not in swap:
        do_swap()
    provider_of(core, "time").kill()
    assert core.wait(60) == 1
    incident = text_daemon.only_incident()
    assert b"contents of another file" not in everything_written(text_daemon, incident)
    assert ("logs/tf.log" in text_daemon.bundle(incident)) == ("start" not in swap)
    assert ("tf_log" in {item["what"] for item in incident["missing"]}) == ("start" in swap)


def test_a_killed_state_pull_leaves_no_state(text_daemon, tmp_path):
    with remote_backend() as backend:
        workspace = Workspace(tmp_path / "w", backend.config + 'output "a" { value = "only-in-the-state" }\n')
        workspace.run(*APPLY)
        workspace.watcher = text_daemon
        output = tmp_path / "state.json"
        backend.methods.clear()
        backend.withholds_all = True
        with output.open("wb", buffering=0) as file:
            core = workspace.start("state", "pull", stdout=file, stderr=file)
            wait_for(lambda: backend.methods, what="core to ask for the state")
            # Core would exit at once after printing the state, so the test prints it for core.
            file.write(backend.state)
        core.kill()
        core.wait()
    assert b"only-in-the-state" in output.read_bytes()
    incident = text_daemon.only_incident()
    assert (incident["cause"], incident["run"]["command"]) == ("killed", "state")
    assert b"only-in-the-state" not in everything_written(text_daemon, incident)
    assert not [name for name in text_daemon.bundle(incident) if name.startswith("logs/")]


def test_capture_can_be_turned_off(tmp_path):
    with Daemon(tmp_path / "daemon", capture_logs="false") as daemon:
        kill_provider_in_call(Workspace(tmp_path / "w", SLOW_CALL % 30), env=LOGGING)
        incident = daemon.only_incident()
        assert b"time_sleep.wait" not in everything_written(daemon, incident)
        assert "capture_logs" in str(incident["missing"])


def test_a_pipe_is_left_alone_and_the_incident_says_so(daemon, tmp_path):
    core = Workspace(tmp_path / "w", SLOW_CALL % 30).start(
        *APPLY, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    next(line for line in core.stdout if b"Creating..." in line)
    provider_in_call(core).kill()
    assert b"Error" in core.communicate(timeout=60)[0]
    incident = daemon.only_incident()
    assert incident["cause"] == "killed"
    assert [item["what"] for item in incident["missing"]] == ["output"], "The other sources were turned off."

    # Only the exit status showed this death, so no log in its bundle could give the verdict.
    assert daemon.cli("bundle", "-o", tmp_path / "bundle.tar.gz").returncode == 0
    verdict = json.loads(daemon.cli("diagnose", "--json", tmp_path / "bundle.tar.gz").stdout)
    assert (verdict["cause"], verdict["victim"]) == ("killed", incident["victim"])


def test_polling_finds_the_death_in_the_logs(tmp_path):
    with Daemon(tmp_path / "daemon", "--without", "proc-events") as daemon:
        workspace = Workspace(tmp_path / "w", SLOW_CALL % 30)
        core = start_call(workspace, env=LOGGING)
        provider = provider_of(core, "time")
        wait_for(lambda: b'"pid":%d,' % provider.pid in (daemon.state / "checkpoint").read_bytes())
        provider.kill()
        core.wait(60)
        incident = daemon.only_incident()
        assert (incident["cause"], incident["victim"]["pid"]) == ("killed", provider.pid)
        assert "exit_status" not in {item["what"] for item in incident["missing"]}
        assert "Polling" in daemon.log


def test_the_advice_names_the_last_version_that_ran_well(daemon, tmp_path):
    project = {"CI_JOB_ID": "1", "CI_PROJECT_PATH": "infra"}
    good, bad = (renumbered_time_provider(tmp_path / one, one) for one in ("0.13.1", "0.14.0"))
    assert Workspace(tmp_path / "a", SLOW_CALL % 0, plugin_dir=good).run(*APPLY, env=project).returncode == 0
    daemon.settle()
    for name in "bc":
        workspace = Workspace(tmp_path / name, SLOW_CALL % 30, plugin_dir=bad, watcher=daemon)
        kill_provider_in_call(workspace, env=project)
        daemon.settle()
    latest, first = daemon.incidents()
    assert "0.13.1 is the last version that ran well" in " ".join(latest["advice"])
    assert (latest["signature"], latest["history"]["occurrences"]) == (first["signature"], 2)
