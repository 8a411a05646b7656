"""`recover --check` with real cores, on small providers."""

import re

import pytest

from tests.recovery.rehearsal.module import UUIDS, created
from tests.support import toolchain

full = pytest.mark.full
CORES = ["terraform", pytest.param("tofu", marks=full)]
KEPT = 'resource "random_uuid" "kept" {}\n'
MIXED = """
resource "random_uuid" "lost" {}
resource "random_integer" "port" {
  min = 1000
  max = 9000
}
resource "random_password" "db" { length = 4 }
resource "random_string" "table" {
  length = 6
  special = false
}
resource "null_resource" "once" {}
locals { name = "app-${random_string.table.result}" }
resource "random_id" "named" {
  byte_length = 2
  prefix = local.name
}
resource "terraform_data" "user" { input = random_password.db.result }
"""


@pytest.mark.parametrize("tool", CORES)
def test_each_change_gets_its_outcome_and_the_file_plans(module, tool):
    module.set_up(KEPT + MIXED, tool).core("apply -auto-approve -target=random_uuid.kept")
    module.apply_and_lose()
    saved = created("random_uuid.kept", module.stored_ids()["kept"])
    module.died(module.pipeline.log.removesuffix("Killed\n") + saved + created("random_uuid.gone", UUIDS[0]))
    result = module.check()
    assert result["outcomes"] == {
        "random_uuid.kept": "saved",
        "random_uuid.lost": "importable",
        "random_integer.port": "importable",
        "terraform_data.user": "importable",
        "random_password.db": "remade",
        "random_string.table": "remade",
        "random_id.named": "remade",
        "null_resource.once": "remade",
        "random_uuid.gone": "by_hand",
    }
    reasons = {address: change["reason"] for address, change in result["creates"].items()}
    assert "ignore_changes = [special]" in reasons["random_string.table"]
    assert "Rotate it in terraform_data.user" in reasons["random_password.db"]
    check = result["check"]
    assert "random_string.table is lost, and its new value replaces random_id.named." in check["warnings"]
    assert (check["lost_secrets"], check["safe_to_apply"]) == (["random_password.db"], False)
    assert check["destroys"] == ["random_id.named", "random_string.table"]
    assert re.search(r'id = "\d+,1000,9000"', module.imports)
    counts = "Plan: {import} to import, {add} to add, {change} to change, {destroy} to destroy."
    assert counts.format(**check["plan"]) in module.core("plan -no-color")


def test_a_gap_in_the_list_has_a_step_before_the_apply(module):
    module.set_up(KEPT + 'resource "null_resource" "listed" {}\n')
    module.died(created("null_resource.listed"))
    result = module.check()
    look, apply, tidy_up = (step["text"] for step in result["steps"])
    assert not result["check"]["safe_to_apply"]
    assert look.startswith("The plan also creates random_uuid.kept, which the list does not name.")
    assert apply.startswith("If you accept each warning above, apply")
    assert tidy_up == "Delete recovered.tf."


@full
def test_a_whole_recovery_is_safe_and_keeps_what_was_made(module):
    key = r'"a ${b} \" %{c} ## é"'.replace("${", "$${").replace("%{", "%%{")
    config = f'resource "random_uuid" "a" {{ for_each = toset([{key}]) }}\nvariable "needed" {{}}\n'
    module.set_up(config).apply_and_lose("-var needed=1")
    printed = re.search(r"\[id=(.*)\]", module.pipeline.log)[1]
    result = module.check("apply -auto-approve -var needed=hunter2-secret")
    assert (result["check"]["safe_to_apply"], result["check"]["warnings"]) == (True, [])
    assert "hunter2" not in str(result)
    module.core("apply -auto-approve -var needed=1")
    assert module.stored_ids() == {"a": printed}


@full
@pytest.mark.parametrize("tool", ["terraform", "tofu"])
@pytest.mark.parametrize("order", ["", "create_before_destroy = true"])
def test_a_lost_replacement_takes_the_place_of_its_predecessor(module, tool, order):
    config = f'resource "random_id" "a" {{\n  byte_length = var.size\n  lifecycle {{ {order} }}\n}}\n'
    module.set_up(f'variable "size" {{ default = 8 }}\n{config}', tool)
    module.core("apply -auto-approve -var size=4")
    module.apply_and_lose()
    [printed] = re.findall(r"Creation complete.*\[id=(.*)\]", module.pipeline.log)
    state = module.backend.state
    result = module.check()
    assert (result["outcomes"], module.backend.state) == ({"random_id.a": "importable"}, state)
    assert not result["check"]["safe_to_apply"], "the state must be changed first"
    commands = [step["command"] for step in result["steps"] if step["command"]]
    assert [re.search("state pull|state rm|apply", one)[0] for one in commands] == [
        "state pull",
        "state rm",
        "apply",
    ]
    module.follow(result)
    assert module.stored_ids() == {"a": printed}
    assert (module.folder / "before-recovery.tfstate").stat().st_mode & 0o777 == 0o600


@full
def test_a_state_that_has_moved_on_is_left_alone(module):
    module.set_up(KEPT).apply_and_lose()
    module.core("apply -auto-approve")
    result = module.check()
    assert not any("state" in (step["command"] or "") for step in result["steps"])
    assert "import {" not in module.imports


@full
def test_a_destroy_that_the_dead_run_did_not_plan_is_not_safe(module):
    module.set_up(KEPT + 'resource "random_uuid" "other" {}').core(
        "apply -auto-approve -target=random_uuid.other"
    )
    module.set_up(KEPT).died(created("random_uuid.kept", UUIDS[0]))
    check = module.check()["check"]
    assert (check["destroys"], check["safe_to_apply"]) == (["random_uuid.other"], False)


@full
def test_a_destroy_that_was_cut_off_may_go_on(module):
    module.set_up(KEPT).core("apply -auto-approve")
    module.apply_and_lose("-destroy")
    check = module.check("destroy")["check"]
    assert (check["destroys"], check["safe_to_apply"]) == (["random_uuid.kept"], True)


@full
def test_a_block_that_breaks_the_plan_is_found_though_no_error_names_it(module):
    uuids = 'resource "random_uuid" "a" { count = 5 }\n'
    condition = f'condition = random_uuid.a[3].id != "{UUIDS[3]}"\n    error_message = "hunter2"'
    module.set_up(f'{uuids}output "a" {{\n  value = 1\n  precondition {{\n    {condition}\n  }}\n}}\n')
    module.died("".join(created(f"random_uuid.a[{number}]", UUIDS[number]) for number in range(5)))
    result = module.check()
    assert list(result["outcomes"].values()) == ["importable"] * 3 + ["by_hand", "importable"]
    assert "hunter2" not in str(result) + module.imports
    module.core("plan")


@full
def test_an_id_that_a_person_fills_in_is_tried_and_kept(module):
    module.set_up(KEPT).died(created("random_uuid.kept", "mangled"))
    block = f'import {{\r\n to = random_uuid.kept\r\n id = "{UUIDS[1]}"\r\n}}'
    (module.folder / "recovered.tf").write_text(f"# Resources that a dead run created.\r\n{block}")
    for _ in range(2):
        assert module.check()["outcomes"] == {"random_uuid.kept": "importable"}
        assert f'\n  id = "{UUIDS[1]}"' in module.imports


@full
@pytest.mark.parametrize("version", ["0.13.7", "1.5.7"])
def test_an_older_core_does_what_it_can(module, version):
    core = toolchain.terraform(version)
    module.set_up(KEPT + 'resource "random_uuid" "lost" {}', core)
    module.core("apply -auto-approve -target=random_uuid.kept")
    module.died(
        created("random_uuid.kept", module.stored_ids()["kept"]) + created("random_uuid.lost", UUIDS[0])
    )
    printed = module.pipeline.output(module.command("--imports imports.txt"))
    written = (module.folder / "imports.txt").read_text()
    assert "random_uuid.lost" in written
    assert "random_uuid.kept" not in written
    assert ("has no import blocks" in printed) == (version == "0.13.7")


@full
@pytest.mark.parametrize("source", ["", 'terraform { source = "../code" }\n'])
def test_terragrunt_gives_its_inputs(module, source):
    config = 'variable "size" {}\nresource "random_id" "a" { byte_length = var.size }\n'
    (module.folder.parent / "code").mkdir()
    (module.folder.parent / "code" / "main.tf").write_text(module.backend.config + config)
    (module.folder / "terragrunt.hcl").write_text(source + "inputs = { size = 3 }\n")
    module.set_up(config, "terragrunt").apply_and_lose()
    [printed] = re.findall(r"Creation complete.*\[id=(.*)\]", module.pipeline.log)
    result = module.check()
    assert (result["outcomes"], result["check"]["safe_to_apply"]) == ({"random_id.a": "importable"}, True)
    assert module.backend.state is None
    module.follow(result)
    assert module.stored_ids() == {"a": printed}


@full
def test_a_destroy_that_the_dead_run_had_planned_but_not_begun_is_safe(module):
    module.set_up(KEPT + 'resource "random_uuid" "old" {}').core(
        "apply -auto-approve -target=random_uuid.old"
    )
    planned = module.set_up(KEPT).core("plan -no-color").partition("\nNote: ")[0]
    module.died(planned + created("random_uuid.kept", UUIDS[0]))
    check = module.check()["check"]
    assert (check["destroys"], check["safe_to_apply"]) == (["random_uuid.old"], True)


@full
def test_commands_for_an_old_core_never_break_its_plan(module):
    module.set_up(KEPT, toolchain.terraform("0.13.7")).died(created("random_uuid.kept", UUIDS[0]))
    assert module.check()["outcomes"] == {"random_uuid.kept": "by_hand"}
    assert UUIDS[0] in module.imports
    assert "1 to add" in module.core("plan -no-color")
