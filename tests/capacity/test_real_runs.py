"""Real runs become records, under the daemon and under `run`."""

import json
import os
import subprocess

import pytest

from tests.support.daemon import HOST_SAFE, TFCORONER, Daemon, kill_provider_in_call, wait_for
from tests.support.past_runs import MIB, days_ago, leave, listed_runs, past_run
from tests.support.workspace import APPLY, SLOW_CALL, Workspace
from tfcoroner.store.digest import digest
from tfcoroner.store.history import inbox

GITLAB = {"GITLAB_CI": "true", "CI_PROJECT_PATH": "group/infra", "CI_JOB_NAME": "deploy", "CI_JOB_ID": "7"}
SIZED = """
variable "copies" {}
resource "terraform_data" "a" {
  count = var.copies
  input = indent(200000, "${count.index}\\n.")
}
"""


def check_the_apply(run):
    assert (run["project"], run["directory"], run["workspace"]) == ("group/infra", "prod", "default")
    assert (run["job"], run["command"], run["outcome"], run["resources"]) == ("deploy", "apply", "ok", 1)
    assert (run["provider_versions"], run["provider_processes"]) == ({"time": "0.14.0"}, {"time": 1})
    assert run["limit_bytes"] > run["peak_bytes"] > run["unreclaimable_bytes"] > 10 * MIB
    assert min(run["core_peak_bytes"], run["provider_peak_bytes"]["time"]) > 10 * MIB
    assert run["seconds"] >= 2


def test_the_daemon_records_a_run_and_a_later_death_names_the_version_that_ran_well(tmp_path):
    env = GITLAB | {"CI_PROJECT_DIR": str(tmp_path)}
    workspace = Workspace(tmp_path / "prod", SLOW_CALL % 2)
    key = digest("group/infra", "registry.terraform.io/hashicorp/time")
    with Daemon(tmp_path / "daemon") as daemon:
        older = past_run(directory="old", limit_bytes=None)
        inbox.leave(daemon.state, [inbox.Entry(job="", good_versions={key: "0.13.1"}, run=older)])
        with (tmp_path / "output").open("wb") as output:
            assert workspace.start(*APPLY, env=env, stdout=output, stderr=output).wait(60) == 0
        daemon.settle()
        [run] = json.loads(daemon.get("/api/v1/runs?directory=prod"))["runs"]
        check_the_apply(run)
        wait_for(lambda: daemon.metric("tfcoroner_least_headroom_ratio") < 1)
        module = json.loads(daemon.get("/api/v1/capacity"))["root_modules"][0]
        assert daemon.metric("tfcoroner_least_headroom_ratio") == module["headroom_ratio"]

        (workspace.path / "terraform.tfstate").unlink()
        (workspace.path / "main.tf").write_text(SLOW_CALL % 60)
        kill_provider_in_call(workspace, env=env)
        incident = daemon.only_incident()
    assert incident["history"]["last_good_version"] == "0.13.1"
    [died] = listed_runs(daemon.state, outcome="crashed")
    assert (died.cause, died.incident) == ("killed", incident["id"])


def test_run_records_its_command(tmp_path):
    workspace, state = Workspace(tmp_path / "prod", SLOW_CALL % 2), tmp_path / "state"
    wrapper = *TFCORONER, "run", *HOST_SAFE, "--state-dir", state, "--config", os.devnull, "--"
    env = GITLAB | {"CI_PROJECT_DIR": str(tmp_path)}
    assert workspace.run(*APPLY, prefix=wrapper, env=env).returncode == 0
    [run] = json.loads(command("runs", "--json", state=state))["runs"]
    check_the_apply(run)


def test_the_commands_print_tables_with_a_jobs_names_as_text(tmp_path):
    leave(tmp_path, [past_run(days_ago(day), 1700, directory="envs/\x1b[2Jprod") for day in range(5)])
    runs, capacity = command("runs", state=tmp_path), command("capacity", state=tmp_path)
    assert "\x1b" not in runs + capacity
    assert runs.splitlines()[1].split()[-7:] == ["plan", "ok", "41.5", "2", "GiB", "2", "GiB"]
    assert capacity.splitlines()[1].split()[-4:] == ["11%", "steady", "2.2", "GiB"]
    assert "Raise its limit: set the pod's `resources.limits.memory` to `2304Mi`." in capacity


def command(*args, state):
    return subprocess.check_output(
        [*TFCORONER, *args, "--state-dir", state, "--config", os.devnull], text=True
    )


@pytest.mark.full
@pytest.mark.timeout(900)
def test_a_root_module_that_grows_over_eight_plans_is_told_from_one_that_does_not(tmp_path):
    with Daemon(tmp_path / "daemon") as daemon:
        growing, steady = (Workspace(tmp_path / name, SIZED, watcher=daemon) for name in ("grows", "stays"))
        for step in range(1, 9):
            for workspace, copies in (growing, 30 * step), (steady, 120):
                assert workspace.run("plan", f"-var=copies={copies}").returncode == 0
        daemon.settle()
        modules = json.loads(daemon.cli("capacity", "--json").stdout)["root_modules"]
    assert {one["directory"]: (one["comparable_runs"], one["trend"]) for one in modules} == {
        str(growing.path): (8, "growing"),
        str(steady.path): (8, "steady"),
    }, [(run.directory, run.unreclaimable_bytes) for run in listed_runs(daemon.state)]
