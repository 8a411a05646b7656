"""`recover --check` on a real provider, for objects whose IDs the evidence lacks."""

import contextlib
import json
import threading

import pytest

from tests.recovery.lab.services import Services
from tests.recovery.lab.stack import plugin_mirror
from tests.recovery.pipeline import APPLY, RUN, Pipeline
from tests.recovery.rehearsal.module import CHECK, Module, created
from tests.support.workspace import SLOW_CALL
from tfcoroner.errors import UserError
from tfcoroner.recovery.rehearsal.arguments import JobCommand

CONFIG = """
terraform {
  required_providers {
    digitalocean = { source = "hashicorp/digitalocean" }
  }
}
provider "digitalocean" {
  token = "testing"
  api_endpoint = "URL"
}
resource "digitalocean_vpc" "a" {
  name = "net"
  region = "nyc1"
}
"""
VPC = {"id": "5a4981aa", "name": "net", "region": "nyc1", "created_at": "2026-01-01T00:00:00Z"}


class Vpcs(Services):
    def __init__(self, listed):
        super().__init__()
        self._replies = {"/v2/vpcs": {"vpcs": listed}, f"/v2/vpcs/{VPC['id']}": {"vpc": VPC}}

    def answer(self, _method, target, *_):
        reply = self._replies.get(target.partition("?")[0])
        return (200, json.dumps(reply).encode()) if reply else (404, b'{"id": "not_found"}')


def module_with_a_vpc(stack, folder, listed):
    cloud = stack.enter_context(Vpcs(listed))
    threading.Thread(target=cloud.serve_forever).start()
    stack.callback(cloud.shutdown)
    module = Module(stack.enter_context(contextlib.closing(Pipeline(folder, mirror=plugin_mirror()))), None)
    return module.set_up(CONFIG.replace("URL", cloud.url), is_local=True)


@pytest.mark.parametrize(
    ("listed", "reason"),
    [([VPC], "Found, not printed"), pytest.param([], "Its ID is not known", marks=pytest.mark.full)],
)
def test_an_object_that_exists_is_never_said_to_be_gone(stack, tmp_path, listed, reason):
    """Its name is no ID, and its data source takes a name or a region, but not both."""
    module = module_with_a_vpc(stack, tmp_path, listed)
    module.died("digitalocean_vpc.a: Creating...\ndigitalocean_vpc.a: Creation complete after 0s\n")
    [change] = module.check()["changes"]
    assert (change["status"], change["reason"][: len(reason)]) == ("finished", reason)


def test_what_the_state_has_is_called_saved_only_if_the_dead_run_made_it(stack, tmp_path):
    module = module_with_a_vpc(stack, tmp_path, [VPC])
    module.core(f"import digitalocean_vpc.a {VPC['id']}")
    for printed, outcome in (VPC["id"], "saved"), ("another", "by_hand"), (None, "by_hand"):
        module.died(f"Plan: 1 to add, 0 to change, 0 to destroy.\n{created('digitalocean_vpc.a', printed)}")
        result = module.check()
        assert result["outcomes"] == {"digitalocean_vpc.a": outcome}, printed
        assert result["check"]["safe_to_apply"] == (outcome == "saved")


def test_an_id_that_the_incident_left_out_is_asked_for_and_taken_from_the_log(module):
    pipeline = module.set_up(f'resource "random_uuid" "a" {{}}\n{SLOW_CALL % 600}').pipeline
    pipeline.start(f"{RUN} -- terraform {APPLY} -lock=false")
    pipeline.wait_until(lambda log: "random_uuid.a: Creation complete" in log)
    pipeline.wait_until_watched()
    pipeline.cores()[0].kill()
    pipeline.wait()
    [incident] = pipeline.incidents()

    def checked(options):
        result = json.loads(pipeline.output(f"{CHECK} --json {incident['id']} {options} -- terraform"))
        [outcome] = (one["outcome"] for one in result["changes"] if one["address"] == "random_uuid.a")
        return outcome, [step["text"] for step in result["steps"] if "--log" in step["text"]]

    asked = "Check again with `--log JOB_LOG`. The job's log has the ID of random_uuid.a."
    assert checked("") == ("by_hand", [asked])
    assert checked(f"--log {pipeline.log_path}") == ("importable", [])


def test_a_placeholder_that_was_left_in_is_named():
    with pytest.raises(UserError, match="Replace JOB_FLAGS"):
        JobCommand.parse(["terraform", "-var-file=a.tfvars", "JOB_FLAGS"])
