"""What the run after a death is told, and how a pipeline decides to retry."""

import json
import re
from pathlib import Path

import pytest

from tests.recovery.pipeline import APPLY, RUN, Pipeline
from tests.support.cloud import AWS
from tests.support.daemon import Daemon, provider_in_call, wait_for, wait_for_text
from tests.support.workspace import SLOW_CALL

MADE = 'resource "random_uuid" "a" {}\n'
CORE = f"terraform -chdir=net {APPLY} -no-color"
DEAD = "The holder of the state's lock is dead"
MANUAL = Path(__file__).parents[2] / "docs/jobs/recovery.md"


def start_slow_apply(pipeline, command):
    pipeline.start(command)
    pipeline.wait_until(lambda log: "random_uuid.a: Creation complete" in log and "wait: Creating..." in log)


def one_line(text):
    return " ".join(text.split())


def test_the_holder_of_a_lock_is_called_dead_only_once_it_is(pipeline, backend):
    pipeline.add("net", backend.config + MADE + SLOW_CALL % 600)
    # So that no other Terraform on this machine could be taken for the holder.
    start_slow_apply(pipeline, f"unshare --pid --fork --mount-proc {RUN} -- {CORE}")
    pipeline.wait_until_watched()
    assert "tfcoroner" not in pipeline.shell(f"{RUN} -- {CORE}").stderr
    pipeline.cores()[0].kill()
    pipeline.wait()
    [incident] = pipeline.incidents()

    said = pipeline.shell(f"{RUN} -- {CORE} 2>&1 | tee next.log").stdout
    assert f"{DEAD}: it is the run of incident {incident['id']}." in one_line(said)
    [notice] = pipeline.json("recover --log next.log")["notices"]
    assert (notice["incident"], notice["recovery"]["retry"]) == (incident["id"], "unsafe")
    pipeline.output(re.search(r"^ +(terraform -chdir=net force-unlock \S+)$", said, re.MULTILINE)[1])
    assert backend.lock is None

    pipeline.start(CORE)
    wait_for(lambda: backend.lock)
    said = pipeline.shell(f"{RUN} -- {CORE} 2>&1 | tee next.log").stdout
    assert "Lock Info" in said
    assert incident["id"] not in said + pipeline.output("tfcoroner recover --log next.log")


@pytest.mark.full
def test_a_run_that_died_waiting_for_a_lock_is_not_its_holder(pipeline, backend):
    pipeline.add("net", backend.config + MADE + SLOW_CALL % 600)
    start_slow_apply(pipeline, CORE)
    pipeline.start(f"{RUN} -- {CORE} -lock-timeout=10m")
    pipeline.wait_until(lambda log: "Acquiring state lock" in log)
    pipeline.cores()[0].kill()
    pipeline.wait()
    [incident] = pipeline.incidents()
    assert incident["lock_holder"] is None
    assert incident["id"] not in pipeline.shell(f"{RUN} -- {CORE}").stderr


def test_explain_names_a_dead_holder_and_a_state_that_was_not_saved(pipeline, backend, tmp_path):
    # An idle provider outlives core. One in a call dies of the broken pipe.
    idle = 'resource "random_uuid" "z" { depends_on = [time_sleep.wait] }\n'
    pipeline.add("net", backend.config + MADE + idle + SLOW_CALL % 600)
    with Daemon(tmp_path) as daemon:
        pipeline.env["TFCORONER_SOCKET"] = str(daemon.socket)
        pipeline.start(f"sh -c '{CORE} > first.log 2>&1'")
        wait_for_text(pipeline.checkout / "first.log", "random_uuid.a: Creation complete")
        daemon.settle()
        pipeline.cores()[0].kill()
        incident = daemon.only_incident()
        assert daemon.metric("tfcoroner_processes", role="provider") >= 1, "the orphan still holds memory"
        pipeline.env["CI_JOB_ID"] = "2"
        said = pipeline.output(f"{CORE} > next.log 2>&1; tfcoroner explain")
        assert f"incident {incident['id']}." in one_line(said)
        assert f"force-unlock {json.loads(backend.lock)['ID']}" in said

        backend.lock, backend.is_read_only = None, True
        pipeline.env["CI_JOB_ID"] = "3"
        said = pipeline.output(f"{CORE} -target=random_uuid.a > next.log 2>&1; tfcoroner explain")
        assert "could not save the state" in said
        assert incident["id"] not in said


def test_a_state_that_was_not_saved_is_reported_and_pushed(pipeline, backend):
    pipeline.add("net", backend.config + MADE)
    backend.is_read_only = True
    said = pipeline.shell(f"{RUN} -- {CORE} 2>&1 | tee job.log").stdout
    assert "could not save the state" in said
    assert "terraform -chdir=net state push errored.tfstate" in said
    assert "is lost with the runner" in said
    assert [one["cause"] for one in pipeline.incidents()] == ["state_not_saved"]
    backend.is_read_only = False

    keep, restore = re.findall(
        r"```sh\n(.*?)```", MANUAL.with_name("errored-state.md").read_text(), re.DOTALL
    )
    assert pipeline.shell(keep).returncode != 0, "with no passphrase"
    pipeline.env["STATE_PASSPHRASE"] = "testing"
    pipeline.output(f"{keep}rm net/errored.tfstate")
    assert b"random_uuid" not in (pipeline.checkout / "errored-state.enc").read_bytes()
    pipeline.output(f"set -e\n{restore}")
    assert "No changes." in pipeline.core("net", "plan")


@pytest.mark.parametrize("then", ["apply", pytest.param("validate", marks=pytest.mark.full)])
def test_a_death_that_the_script_gets_over_is_a_warning(pipeline, then):
    pipeline.add("net", MADE + SLOW_CALL % 600)
    pipeline.env["GITHUB_ACTIONS"] = "true"
    again = f"{CORE} -target=random_uuid.a" if then == "apply" else "terraform -chdir=net validate"
    start_slow_apply(pipeline, f"{RUN} -- sh -c '{CORE} || {again}'")
    provider_in_call(pipeline.job).kill()
    assert pipeline.wait() == 0
    assert re.findall(r"^::(\w+) title=tfcoroner", pipeline.log, re.MULTILINE) == [
        "warning" if then == "apply" else "error"
    ]


@pytest.mark.parametrize(("victim", "attempts"), [("provider", 2), ("core", 1)])
def test_the_manuals_recipe_retries_only_when_that_is_safe(pipeline, backend, victim, attempts):
    """The plan waits in the provider, which reads a FIFO."""
    pipeline.add("net", backend.config + 'data "local_file" "a" { filename = "gate" }\n')
    pipeline.output("mkfifo net/gate")
    [recipe] = re.findall(r"```sh\n(#!/bin/bash.*?)```", MANUAL.read_text(), re.DOTALL)
    (pipeline.checkout / "recipe").write_text(recipe)
    pipeline.start(f"env -C net {RUN} -- bash ../recipe")
    with (gate := pipeline.checkout / "net/gate").open("w"):
        gate.unlink()
        gate.write_text("open")
        (pipeline.providers() if victim == "provider" else pipeline.cores())[-1].kill()
        status = pipeline.wait()
    assert (pipeline.log.count("Reading..."), status == 0) == (attempts, attempts == 2), pipeline.log
    assert (backend.lock is None) == (victim == "provider")


def test_a_provider_that_dies_in_a_plan_leaves_it_safe_to_retry(pipeline, backend):
    pipeline.add("net", backend.config + 'data "local_file" "a" { filename = "gate" }\n')
    pipeline.output("mkfifo net/gate")
    pipeline.start(f"{RUN} -- terraform -chdir=net plan")
    with (pipeline.checkout / "net/gate").open("w"):
        pipeline.providers()[-1].kill()
        pipeline.wait()
    assert backend.lock is None
    assert [(one["recovery"]["retry"], one["recovery"]["steps"]) for one in pipeline.incidents()] == [
        ("safe", [])
    ]


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_a_blind_retry_is_told_of_all_that_exists_already(cloud, stack, tmp_path):
    pipeline = Pipeline(tmp_path, plugins=AWS, env=cloud.env)
    stack.callback(pipeline.close)
    pipeline.add("net", cloud.config("net", 300))
    pipeline.start(f"{RUN} -- {CORE}")
    pipeline.wait_until(lambda log: len(re.findall("log_group.*Creation complete", log)) >= 40)
    pipeline.cores()[0].kill()
    pipeline.wait()
    [incident] = pipeline.incidents()
    said = pipeline.shell(f"{RUN} -- {CORE}").stderr
    pipeline.output(re.search(r"^ +(terraform -chdir=net force-unlock \S+)$", said, re.MULTILINE)[1])

    said = pipeline.shell(f"{RUN} -- {CORE} 2>&1 | tee next.log").stdout
    refused = set(re.findall(r"^  with (\S+),$", said, re.MULTILINE))
    [notice] = pipeline.json("recover --log next.log")["notices"]
    print(f"{len(refused)} refused, and {len(notice['duplicates'])} made again")
    assert len(refused) >= 40
    assert (notice["incident"], set(notice["addresses"])) == (incident["id"], refused)
    assert refused <= set(re.findall(r"^  (\S+)$", said, re.MULTILINE))
