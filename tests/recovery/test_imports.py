"""A job's addresses and IDs stay text in HCL and in a shell."""

import json
import subprocess

import pytest

from tests.support.workspace import Workspace
from tfcoroner.model.recovery import FullRecovery, ResourceChange
from tfcoroner.outlets.imports import render_imports

AWKWARD = [
    'a"b\\',
    "${upper(1)} %{ if true }",
    "$${x} $$${y}",
    "'; touch made; '$(touch made)`touch made`",
    "é #",
    "###[a]#é#",
]


def change(address="aws_vpc.a", action="create", status="finished", id="vpc-1", **more):  # noqa: A002
    return ResourceChange(address=address, action=action, status=status, id=id, **more)


def render(*changes, version=None, **more):
    return render_imports(FullRecovery(retry="unsafe", changes=list(changes), **more), "terraform", version)


def active(text):
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def test_terraform_reads_back_every_id_as_it_was_printed(tmp_path):
    config = f'resource "terraform_data" "a" {{\n  count = {len(AWKWARD)}\n}}\n'
    config += 'resource "terraform_data" "b" {\n  for_each = toset(["$${x}\\"]"])\n}\n'
    changes = [change(f"terraform_data.a[{index}]", id=text) for index, text in enumerate(AWKWARD)]
    changes.append(change('terraform_data.b["${x}\\"]"]', id="old spelling"))
    space = Workspace(tmp_path, config + render(*changes), init=False)
    planned = space.run("plan", "-json")
    records = [json.loads(line) for line in planned.stdout.splitlines()]
    imported = [one["change"]["importing"]["id"] for one in records if one["type"] == "planned_change"]
    assert sorted(imported) == sorted([*AWKWARD, "old spelling"]), planned.stdout


def test_before_import_blocks_a_shell_passes_on_every_id_as_it_was_printed(tmp_path):
    changes = [change(f'aws_vpc.a["it\'s $HOME {index}"]', id=text) for index, text in enumerate(AWKWARD)]
    script = render(*changes, version="1.4.7")
    echo = "terraform() { printf '%s\\n' \"$@\"; }\n"
    printed = subprocess.check_output(["sh", "-c", echo + script], cwd=tmp_path, text=True)
    assert printed.splitlines() == [word for one in changes for word in ("import", one.address, one.id)]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("version", [None, "0.13.7"])
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ([change(status="unfinished", id=None, began="T1")], "created after T1 and by T2"),
        ([change(id=None)], "the log shows no ID"),
        ([change(id="db-[redacted:TF_VAR_name]")], "looked like a secret"),
        ([change('aws_vpc.a["[redacted:TF_VAR_name]"]')], "looked like a secret"),
        ([change(id="a\nresource {}\u2028")], "cannot be written"),
        ([change("aws_vpc.a\n}\nimport {")], "cannot be written"),
        ([change("module.m.aws_route_table_association.a[0]")], "SUBNET_ID/ROUTE_TABLE_ID"),
        ([change("google_storage_bucket_iam_member.a")], "RESOURCE ROLE MEMBER"),
        ([change("null_resource.a")], "cannot be imported"),
        ([change(doubt="replaces")], "It replaces another"),
        ([change(doubt="other_run")], "belongs to this root module"),
        ([change(), change(action="delete", status="unfinished", id="vpc-0")], "the old object, vpc-0"),
    ],
)
def test_what_is_in_doubt_is_commented_out_with_the_reason(changes, reason, version):
    text = render(*changes, version=version, until="T2")
    assert reason in text
    assert not active(text)
    assert "state rm" not in text


def test_what_was_deleted_or_updated_is_not_imported():
    assert not active(render(change(action="delete"), change("aws_vpc.b", action="update")))
