"""`recover --check` on a real provider, for objects whose IDs the evidence lacks."""

import contextlib
import json
import threading

import pytest

from tests.recovery.lab.services import Services
from tests.recovery.lab.stack import plugin_mirror
from tests.recovery.pipeline import Pipeline
from tests.recovery.rehearsal.module import Module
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


@pytest.mark.parametrize(
    ("listed", "reason"),
    [([VPC], "Found, not printed"), pytest.param([], "Its ID is not known", marks=pytest.mark.full)],
)
def test_an_object_that_exists_is_never_said_to_be_gone(stack, tmp_path, listed, reason):
    """Its name is no ID, and its data source takes a name or a region, but not both."""
    cloud = stack.enter_context(Vpcs(listed))
    threading.Thread(target=cloud.serve_forever).start()
    stack.callback(cloud.shutdown)
    module = Module(stack.enter_context(contextlib.closing(Pipeline(tmp_path, mirror=plugin_mirror()))), None)
    module.set_up(CONFIG.replace("URL", cloud.url), is_local=True)
    module.died("digitalocean_vpc.a: Creating...\ndigitalocean_vpc.a: Creation complete after 0s\n")
    [change] = module.check()["changes"]
    assert (change["status"], change["reason"][: len(reason)]) == ("finished", reason)


def test_a_placeholder_that_was_left_in_is_named():
    with pytest.raises(UserError, match="Replace JOB_FLAGS"):
        JobCommand.parse(["terraform", "-var-file=a.tfvars", "JOB_FLAGS"])
