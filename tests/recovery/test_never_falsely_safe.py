"""Real runs that leave something behind, and print little or nothing that shows it."""

import json
import os
import re
import signal

import psutil
import pytest

from tests.recovery.pipeline import APPLY, RUN, Pipeline
from tests.support.cloud import AWS
from tests.support.cloud_proxy import cloud_proxy
from tests.support.daemon import descendants, freeze, provider_in_call, wait_for
from tests.support.workspace import SLOW_CALL

MADE = 'resource "random_uuid" "a" {}\n'
THEN_SLOW = 'resource "time_sleep" "wait" {\n  create_duration = "600s"\n  depends_on = [random_uuid.a]\n}\n'


def kill_core(pipeline):
    pipeline.cores()[0].kill()
    pipeline.wait()


def both_recoveries(pipeline):
    """That of the incident, and that of the job's log as it would be without `run`."""
    own_log = pipeline.checkout / "own.log"
    printed = re.split(r"(?m)^(?:Terraform|OpenTofu) .* (?:was|died)", pipeline.log)[0]
    own_log.write_text(f"Running the job\n{printed}")
    return pipeline.json("recover"), pipeline.json(f"recover --log {own_log}")


def words(recovery):
    return " ".join(f"{step['text']} {step['command']}" for step in recovery["steps"])


def test_with_no_progress_lines_the_plan_is_the_list(stack, tmp_path):
    pipeline = Pipeline(tmp_path, "tofu")
    stack.callback(pipeline.close)
    pipeline.add("net", MADE + THEN_SLOW)
    pipeline.start(f"{RUN} -- tofu -chdir=net {APPLY} -concise")
    pipeline.wait_until(lambda log: "Plan:" in log)
    pipeline.wait_until_watched()
    kill_core(pipeline)
    assert "Creating..." not in pipeline.log
    for left in both_recoveries(pipeline):
        assert left["retry"] != "safe"
        assert {one["address"] for one in left["changes"]} == {"random_uuid.a", "time_sleep.wait"}
        assert "in the cloud" not in words(left)


@pytest.mark.parametrize(
    "command",
    [
        "state rm random_uuid.a",
        pytest.param("state mv random_uuid.a random_uuid.b", marks=pytest.mark.full),
        pytest.param("state push -force ../other.tfstate", marks=pytest.mark.full),
        "init -migrate-state -force-copy",
    ],
)
def test_a_command_that_is_killed_while_it_writes_the_state_leaves_its_lock(pipeline, backend, command):
    migrates = command.startswith("init")
    pipeline.add("net", MADE if migrates else backend.config + MADE)
    pipeline.core("net", APPLY)
    if migrates:
        (pipeline.checkout / "net/backend.tf").write_text(backend.config)
    else:
        other = json.loads(backend.state) | {"resources": [], "serial": 9}
        (pipeline.checkout / "other.tfstate").write_text(json.dumps(other))
    backend.methods.clear()
    backend.withholds_writes = True
    pipeline.start(f"{RUN} -- terraform -chdir=net {command}")
    pipeline.wait_until(lambda _: "POST" in backend.methods)
    pipeline.wait_until_watched()
    kill_core(pipeline)
    backend.withholds_writes = False
    assert backend.lock
    assert [left["retry"] == "safe" for left in both_recoveries(pipeline)] == [False, False]
    assert "state_lock" in [one["kind"] for one in pipeline.incidents()[0]["hazards"]]
    if migrates:
        assert "fresh checkout" in pipeline.json("recover")["steps"][0]["text"]
        pipeline.output("cd net && rm -r .terraform terraform.tfstate && terraform init")
    pipeline.follow("")
    assert backend.lock is None


@pytest.mark.full
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("stop", ["cancel", "deadline"])
def test_a_create_whose_reply_is_cancelled_is_unfinished(stack, tmp_path, cloud, stop):
    proxy = stack.enter_context(cloud_proxy(cloud))
    proxy.withheld.add("CreateVpc")
    pipeline = Pipeline(tmp_path, plugins=AWS, env=proxy.env)
    stack.callback(pipeline.close)
    vpc = 'resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }\n'
    pipeline.add("net", cloud.provider().replace(cloud.url, proxy.url) + vpc)
    pipeline.start(f"{RUN} {'--deadline 10s' * (stop == 'deadline')} -- terraform -chdir=net {APPLY}")
    pipeline.wait_until(lambda _: pipeline.cores())
    if stop == "deadline":
        # `run` stands still until the request is made, so the deadline cannot come too early.
        freeze(psutil.Process(pipeline.job.pid))
    pipeline.wait_until(lambda _: proxy.waiting)
    pipeline.cancel(signal.SIGINT if stop == "cancel" else signal.SIGCONT)
    pipeline.wait()
    for left in both_recoveries(pipeline):
        assert left["retry"] == "unsafe"
        assert [(one["address"], one["status"]) for one in left["changes"]] == [
            ("aws_vpc.main", "unfinished")
        ]


@pytest.mark.full
def test_the_steps_select_the_dead_runs_workspace_in_a_fresh_checkout(stack, tmp_path, cloud):
    config = cloud.config("net", 0).partition('provider "aws"')[0] + MADE + THEN_SLOW
    job, fresh = (Pipeline(tmp_path / name, env=cloud.env) for name in ("job", "fresh"))
    stack.callback(job.close)
    job.add("net", config)
    job.core("net", "workspace new staging")
    job.start(f"{RUN} -- terraform -chdir=net {APPLY}")
    job.wait_until(lambda log: "time_sleep.wait: Creating..." in log)
    kill_core(job)
    watched, logged = both_recoveries(job)
    assert "workspace" in logged["steps"][0]["text"]
    assert "not known" in logged["steps"][0]["text"]
    assert all(step["command"].startswith("TF_WORKSPACE=staging ") for step in watched["steps"][-4:])

    fresh.add("net", config)
    incident = job.incidents()[0]["id"]
    job.output(f"tfcoroner bundle -o {fresh.checkout}/{incident}.tar.gz")
    (fresh.checkout / "job.log").write_text(job.log)
    plan = fresh.follow(f"--log {incident}.tar.gz")
    assert 'in the workspace "staging"' in plan or 'in workspace "staging"' in plan, plan


def test_a_killed_test_leaves_objects_that_are_in_no_state(pipeline):
    pipeline.add("net", SLOW_CALL % 600)
    (pipeline.checkout / "net/main.tftest.hcl").write_text('run "one" {}\n')
    pipeline.start(f"{RUN} -- terraform -chdir=net test")
    pipeline.wait_until_watched()
    provider_in_call(pipeline.job)
    kill_core(pipeline)
    for left in both_recoveries(pipeline):
        assert left["retry"] != "safe"
        assert "are in no state" in words(left)
        assert "by hand" in words(left)
        assert not re.search("Creating|force-unlock|import", words(left))


@pytest.mark.parametrize(("pipe", "is_whole"), [("tee copy", True), ("grep --line-buffered .", False)])
def test_only_a_copier_in_the_pipe_leaves_the_list_whole(stack, tmp_path, pipe, is_whole):
    pipeline = Pipeline(tmp_path)
    stack.callback(pipeline.close)
    pipeline.add("net", MADE + THEN_SLOW)
    # The shell waits, so that the pipe's reader is there when core is first seen.
    script = f"(read go <start; exec terraform -chdir=net {APPLY}) 2>&1 | {pipe}"
    os.mkfifo(pipeline.checkout / "start")
    pipeline.start(f"{RUN} -- bash -o pipefail -c '{script}'")
    wait_for(lambda: descendants(pipeline.job, pipe.split()[0]), what="the pipe's reader")
    pipeline.wait_until_watched()
    (pipeline.checkout / "start").write_text("\n")
    pipeline.wait_until(lambda log: "time_sleep.wait: Creating" in log)
    wait_for(lambda: pipeline.providers("time"), what="the provider")[-1].kill()
    pipeline.wait()
    assert (pipeline.json("recover")["gaps"] == []) == is_whole


def test_a_failed_apply_whose_errors_were_discarded_gets_a_warning(stack, tmp_path):
    pipeline = Pipeline(tmp_path)
    stack.callback(pipeline.close)
    os.mkfifo(pipeline.checkout / "go")
    failing = 'provisioner "local-exec" { command = "cat ../go; false" }'
    pipeline.add("net", f'resource "terraform_data" "a" {{\n  {failing}\n}}\n')
    pipeline.start(f"{RUN} -- sh -c 'terraform -chdir=net {APPLY} >/dev/null 2>&1; exit $?'")
    with (pipeline.checkout / "go").open("w"):
        pipeline.wait_until_watched()
    assert pipeline.wait() == 1
    assert "may not have saved the state" in " ".join(pipeline.log.split())
