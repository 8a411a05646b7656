"""An ID that may be a value is in no store or outlet, and an old incident that holds one says so."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.logs.outline.test_real_providers import files_under
from tests.support.daemon import HOST_SAFE, TFCORONER, Daemon, descendants, unpack, wait_for_text
from tests.support.outlets import Receiver
from tests.support.stores import tfcoroner
from tests.support.workspace import APPLY, SLOW_CALL, Workspace
from tfcoroner.model.attachment import Attachment
from tfcoroner.model.recovery import RECOVERY_JSON
from tfcoroner.redaction.ids import mark_if_it_kept_secret_ids, may_keep_id
from tfcoroner.store.reader import StoreReader

RELEASED = Path(__file__).parents[1] / "fixtures" / "store" / "outline-1"
VALUES = """
resource "random_string" "NAME" {
  length  = 20
  special = false
}
resource "random_id" "NAME" { byte_length = 12 }
resource "random_uuid" "NAME" {}
resource "random_pet" "NAME" { length = 4 }
resource "local_sensitive_file" "NAME" {
  filename = "NAME"
  content  = "NAME"
}
"""
LAST = """
resource "terraform_data" "named" {
  depends_on = [random_string.new, random_id.new, random_uuid.new, random_pet.new, local_sensitive_file.new]
}
"""
ROUTES = ("/", "/incidents/ID", "/incidents/ID/imports.tf", "/api/v1/runs", "/api/v1/incidents/ID/recovery")


@pytest.mark.parametrize(
    ("address", "is_kept"),
    [
        ("aws_vpc.a", True),
        ("aws_kms_key.a", True),
        ('module.random["a.b"].google_sql_user.a[0]', True),
        ("terraform_data.a", True),
        ("random_string.a", False),
        ('module.aws_a["aws_b.c"].random_id.aws_c', False),
        ("tls_private_key.a", False),
        ("local_file.a", False),
        ("htpasswd_hash.of_a_provider_that_is_not_known", False),
        ("aws_appsync_api_key.a", False),
        ("aws_dynamodb_table_item.a", False),
        ("nonsense", False),
    ],
)
def test_only_an_id_that_is_known_to_be_a_name_is_kept(address, is_kept):
    assert may_keep_id(address) is is_kept


def test_the_values_of_the_real_providers_are_in_no_store_or_outlet(tmp_path):
    workspace, kept = (
        Workspace(tmp_path / "job", VALUES.replace("NAME", "old") + SLOW_CALL % 0),
        tmp_path / "a",
    )
    assert workspace.run(*APPLY).returncode == 0
    slow = (SLOW_CALL % 600).replace('"wait"', '"slow"')
    (workspace.path / "new.tf").write_text(VALUES.replace("NAME", "new") + LAST + slow)
    (kept / "bucket").mkdir(parents=True)
    (kept / "summary.md").touch()
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(kept / "summary.md"), "TF_LOG": "trace"}
    env["TF_LOG_PATH"], log = str(tmp_path / "tf.log"), tmp_path / "job.log"
    run = [*TFCORONER, "run", *HOST_SAFE, "--state-dir", kept / "state", "--bundle-dir", kept / "run", "--"]
    with (
        Receiver() as receiver,
        Daemon(kept / "daemon", webhook_url=receiver.url, upload_url=(kept / "bucket").as_uri()) as daemon,
        log.open("wb") as output,
        (kept / "notes").open("wb") as notes,
    ):
        job = workspace.start(*APPLY, prefix=run, env=env, stdout=output, stderr=notes)
        wait_for_text(log, "terraform_data.named: Creation complete")
        next(one for one in descendants(job, "terraform") if one.name() == "terraform").kill()
        job.wait(60)
        incident = daemon.only_incident()
        assert daemon.cli("flush").returncode == 0
        published = {route: daemon.get(route.replace("ID", incident["id"])) for route in ROUTES}
        published |= {name: daemon.cli(name, check=True).stdout.encode() for name in ("show", "recover")}
        with_log = daemon.cli("recover", incident["id"], "--log", log, "--imports", "-", check=True).stdout
    [from_run] = (kept / "run").glob("*.tar.gz")
    assert receiver.accepted
    published |= {"webhook": b"".join(one.body for one in receiver.accepted)}
    published |= {f"{number} {name}": content for number, (name, content) in enumerate(files_under(kept))}

    ids = dict(re.findall(r"(?m)^(\S+): (?:Creation complete|Refreshing).*\[id=(.+)\]$", log.read_text()))
    values = {address: ids[address] for address in ids if address.startswith(("random_", "local_"))}
    assert len(values) == 10
    assert [
        (one, place) for one in values for place in published if ids[one].encode() in published[place]
    ] == []
    for stored in published["/api/v1/incidents/ID/recovery"], unpack(from_run.read_bytes())[RECOVERY_JSON]:
        changes = {one["address"]: (one["id"], one["id_left_out"]) for one in json.loads(stored)["changes"]}
        assert changes["terraform_data.named"] == (ids["terraform_data.named"], False)
        assert changes["random_uuid.new"] == (None, True)
    assert b"`--log JOB_LOG`" in published["/incidents/ID/imports.tf"]
    assert b"--log JOB_LOG" in b" ".join(published["recover"].split())
    assert f'\n  id = "{ids["random_uuid.new"]}"' in with_log
    assert incident["confidential"] is False


def test_a_released_incident_is_confidential_if_it_holds_such_an_id_and_is_not_rewritten(tmp_path):
    """Its run had refreshed a `random_string`, or had created one, or had only a `terraform_data`."""
    state = shutil.copytree(RELEASED, tmp_path / "state")
    listed = StoreReader(state).page().incidents
    marks = {Path(one.run.directory).name: one.confidential for one in listed}
    assert marks == {"refreshed": True, "created": True, "named": False}
    for one in listed:
        files = unpack(tfcoroner("bundle", "--state-dir", state, "-o", "-", one.id, text=False).stdout)
        assert json.loads(files["manifest.json"])["confidential"] is one.confidential
        assert (b"Confidential." in files["report.html"]) is one.confidential
    assert subprocess.run(["diff", "-r", RELEASED / "incidents", state / "incidents"]).returncode == 0


@pytest.mark.parametrize(("resource_id", "is_marked"), [("hunter2", True), ("none", False)])
def test_an_id_that_only_a_released_recovery_holds_counts_too(tmp_path, resource_id, is_marked):
    state = shutil.copytree(RELEASED, tmp_path / "state")
    [incident] = [one for one in StoreReader(state).page().incidents if not one.confidential]
    change = {"address": "random_a.b", "action": "create", "status": "finished", "id": resource_id}
    recovery = json.dumps({"retry": "unsafe", "changes": [change]}).encode()
    mark_if_it_kept_secret_ids(incident, [Attachment(RECOVERY_JSON, recovery)])
    assert incident.confidential is is_marked
