"""Cancels a job as each CI system does, and the applies that are cancelled."""

import contextlib
import json
import os
import signal
import subprocess

ONE_DONE_AND_ONE_SLOW = """
resource "random_uuid" "done" {}
resource "terraform_data" "slow" {
  depends_on = [random_uuid.done]
  provisioner "local-exec" { command = "touch ${abspath(path.root)}/waiting; exec sleep 600" }
}
"""
# Its provider is in a call when the provisioner shows that all else is done.
WITH_A_CALL_IN_FLIGHT = ONE_DONE_AND_ONE_SLOW + 'resource "time_sleep" "call" { create_duration = "600s" }\n'
INTERRUPTED = "Please wait for"
"""Core's second line on an interrupt. A verdict quotes its first."""

_TO_THE_STEP = (os.kill, signal.SIGINT, 7.5), (os.kill, signal.SIGTERM, 2.5), (os.kill, signal.SIGKILL, 60)
SYSTEMS = {
    "GitHub": ({"GITHUB_ACTIONS": "true"}, _TO_THE_STEP),
    "Azure": ({"TF_BUILD": "True"}, _TO_THE_STEP),
    "GitLab": (
        {"GITLAB_CI": "true", "CI_SHARED_ENVIRONMENT": "true"},
        ((os.killpg, signal.SIGTERM, 600), (os.killpg, signal.SIGKILL, 60)),
    ),
    "Buildkite": ({"BUILDKITE": "true"}, ((os.killpg, signal.SIGTERM, 10), (os.killpg, signal.SIGKILL, 60))),
}
"""Each one's variables, and its signals, each with how long it then waits for the job to end."""


def cancel_as(system, job):
    for send, number, seconds in SYSTEMS[system][1]:
        send(job.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(seconds)
            return


def saved(backend):
    return [resource["name"] for resource in json.loads(backend.state or "{}").get("resources", [])]


def stand_in_for_core(folder):
    (folder / "terraform").symlink_to("/bin/bash")
    return str(folder / "terraform")
