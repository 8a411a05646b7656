"""A job's text reaches a printed command or an import block unchanged, or is said to be unreadable."""

import json
import subprocess

import pytest

from tests.support.daemon import HOST_SAFE, TFCORONER
from tests.support.stores import tfcoroner
from tests.support.workspace import APPLY, PROVIDER_PANIC, Workspace

KILLED = """$ terraform apply
{address}: Creating...
terraform_data.plain: Creating...
{address}: Creation complete after 0s [id={id}]
terraform_data.plain: Creation complete after 0s [id=plain]
run.sh: line 3: 812 Killed     terraform apply
"""


def imports_of(folder, log):
    (folder / "job.log").write_bytes(log)
    result = tfcoroner("recover", "--state-dir", folder, "--imports", "-", "--log", folder / "job.log")
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("address", "resource_id", "what"),
    [
        ('terraform_data.a["zürich"]', "a", "address"),
        ("module.zürich.terraform_data.ü", "a", "address"),
        ("terraform_data.a", "zürich", "ID"),
    ],
)
def test_what_is_not_utf_8_is_said_to_be_unreadable_and_is_not_imported(tmp_path, address, resource_id, what):
    text = imports_of(tmp_path, KILLED.format(address=address, id=resource_id).encode("cp1252"))
    assert f"# The {what} could not be read, since the log is not UTF-8." in text
    assert f'#   to = {address}\n#   id = "{resource_id}"\n'.replace("ü", "\ufffd") in text
    assert [line for line in text.splitlines() if line.startswith("  to")] == ["  to = terraform_data.plain"]


def test_hashes_in_a_printed_import_block_are_no_ci_command_and_terraform_reads_them_back(tmp_path):
    address, resource_id = 'terraform_data.a["##[error]"]', "a###vso[b]#é#"
    text = imports_of(tmp_path, KILLED.format(address=address, id=resource_id).encode())
    assert "##" not in text
    config = 'resource "terraform_data" "a" { for_each = toset(["##[error]"]) }\n'
    space = Workspace(tmp_path, f'{config}resource "terraform_data" "plain" {{}}\n{text}', init=False)
    records = map(json.loads, space.run("plan", "-json").stdout.splitlines())
    changes = [one["change"] for one in records if one["type"] == "planned_change"]
    assert (address, resource_id) in [(one["resource"]["addr"], one["importing"]["id"]) for one in changes]


def test_a_printed_command_works_in_a_directory_with_hashes_and_is_no_ci_command(tmp_path):
    space = Workspace(tmp_path / "a##[error]b#é#", PROVIDER_PANIC)
    run = [*TFCORONER, "run", *HOST_SAFE, "--state-dir", tmp_path / "state", "--"]
    notes = space.run(*APPLY, prefix=run).stderr
    steps = tfcoroner("recover", "--state-dir", tmp_path / "state").stdout
    assert "##" not in notes + steps
    assert [line for line in (notes + steps).splitlines() if "-chdir=" in line and "# #" in line] == []
    command = next(line.strip() for line in steps.splitlines() if "-chdir=" in line)
    # Each program prints its arguments, as the shell hands them over.
    echoes = "".join(f"{name}() {{ printf '%s\\n' \"$@\"; }}; " for name in ("terraform", "tfcoroner"))
    assert f"-chdir={space.path}" in subprocess.check_output(["sh", "-c", echoes + command], text=True).split(
        "\n"
    )
