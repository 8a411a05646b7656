"""Killed runs that were doing more than creating, and runs that outlive their incident's first form."""

import json
import os
import re
import signal

import pytest

from tests.recovery.pipeline import APPLY, RUN
from tests.support import toolchain
from tests.support.daemon import Daemon, provider_in_call, wait_for
from tests.support.workspace import SLOW_CALL

UUID = 'resource "random_uuid" "a" { count = 2 }\n'


def kill_core(pipeline, words, *awaited):
    pipeline.start(f"{RUN} -- terraform -chdir=net {words}")
    pipeline.wait_until(lambda log: all(log.count(text) >= count for text, count in awaited))
    pipeline.cores()[0].kill()
    pipeline.wait()
    return pipeline.json("recover")


@pytest.mark.full
def test_the_steps_after_a_killed_replacement_leave_the_state_as_it_is(pipeline, backend):
    pipeline.add("net", backend.config + UUID)
    pipeline.core("net", APPLY)
    (pipeline.checkout / "net/slow.tf").write_text(SLOW_CALL % 600)
    pipeline.core("net", "init")
    pipeline.core("net", "plan -replace='random_uuid.a[0]' -out=saved")
    left = kill_core(pipeline, "apply saved", ("Creation complete", 1), ("Creating...", 2))
    assert left["counts"]["finished"] == 2
    before = pipeline.recorded("net")
    assert "0 to destroy" in pipeline.follow("")
    assert pipeline.recorded("net") == before


@pytest.mark.full
def test_a_killed_destroy_is_planned_again_as_a_destroy(pipeline, backend):
    pipeline.add(
        "net", backend.config + UUID + 'resource "time_sleep" "wait" { destroy_duration = "600s" }\n'
    )
    pipeline.core("net", APPLY)
    left = kill_core(pipeline, "destroy -auto-approve", ("Destruction complete", 2), ("Destroying...", 3))
    assert {one["action"] for one in left["changes"]} == {"delete"}
    assert "unrecorded_resource" not in [one["kind"] for one in pipeline.incidents()[0]["hazards"]]
    assert "0 to add" in pipeline.follow("")


def test_a_killed_destroy_of_one_target_is_planned_again_for_that_target_alone(pipeline):
    pipeline.add("net", UUID + 'resource "time_sleep" "wait" { destroy_duration = "600s" }\n')
    pipeline.core("net", APPLY)
    kill_core(pipeline, "destroy -auto-approve -target time_sleep.wait", ("Destroying...", 1))
    assert "0 to add, 0 to change, 1 to destroy" in pipeline.follow("")


@pytest.mark.full
def test_an_old_terraform_gets_import_commands(pipeline, backend):
    pipeline.env["PATH"] = f"{toolchain.terraform('1.3.9').parent}:{pipeline.env['PATH']}"
    pipeline.env["TF_LOG"] = "INFO"
    pipeline.add("net", backend.config + UUID + SLOW_CALL % 600)
    left = kill_core(pipeline, APPLY, ("Creation complete", 2), ("Creating...", 3))
    del pipeline.env["TF_LOG"]
    # The incident does not keep a random_uuid's ID, so the steps must read the log too.
    assert "1 to add" in pipeline.follow(f"{left['incident']['id']} --log {pipeline.log_path}")
    made = re.findall(r"(random_uuid\.a\[\d\]): Creation complete after \w+ \[id=([\w-]+)\]", pipeline.log)
    assert pipeline.recorded("net") == set(made)


def test_the_list_outlives_a_restart_of_the_daemon_and_is_settled_when_the_run_ends(pipeline, tmp_path):
    gate = 'resource "terraform_data" "gate" {\n  provisioner "local-exec" { command = "cat gate" }\n}\n'
    pipeline.add("net", gate + SLOW_CALL % 600)
    pipeline.output("mkfifo net/gate")
    with Daemon(tmp_path) as daemon:
        pipeline.start(f"sh -c 'terraform -chdir=net {APPLY} > apply.log 2>&1'")
        with (pipeline.checkout / "net/gate").open("w"):
            provider_in_call(pipeline.job).send_signal(signal.SIGKILL)
            [early] = wait_for(daemon.incidents)
            assert (early["recovery"]["retry"], early["recovery"]["run_ended"]) == ("unknown", False)
            daemon.stop()
            daemon.start()
            daemon.settle()
        pipeline.wait()
        daemon.settle()
        last = json.loads(daemon.get(f"/api/v1/incidents/{early['id']}/recovery"))
        assert "logs/output.log" in daemon.bundle(early)
    assert (last["retry"], last["run_ended"]) == ("unsafe", True)
    assert "time_sleep.wait" in [one["address"] for one in last["changes"]]
    assert last["gaps"] == ["The daemon was down for part of the run."]


def test_a_cancel_that_cuts_off_a_change_names_its_sender_and_the_time_given(pipeline):
    pipeline.add("net", SLOW_CALL % 600)
    pipeline.start(f"{RUN} -- terraform -chdir=net {APPLY}")
    provider_in_call(pipeline.job)
    pipeline.wait_until_watched()
    pipeline.cancel_before_providers_can_answer()
    pipeline.wait()
    [incident] = pipeline.incidents()
    assert (incident["cause"], incident["sender"]["pid"]) == ("interrupted", os.getpid())
    assert "after the first signal" in incident["summary"]
    assert (incident["recovery"]["retry"], incident["recovery"]["counts"]["unfinished"]) == ("unsafe", 1)
