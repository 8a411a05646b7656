"""The manual's workflow for Atlantis, with the shell and the variables that it gives a step."""

import json

import pytest
import yaml

from tests.ci_systems.runner import recipe
from tests.support import toolchain

pytestmark = pytest.mark.full


@pytest.mark.parametrize(
    ("name", "version", "program"),
    [("terraform", "1.15.5", toolchain.terraform), ("tofu", "1.11.5", toolchain.opentofu)],
)
def test_the_workflow_runs_the_projects_binary_and_gives_the_verdict(runner, name, version, program):
    (runner.programs / "terraform").unlink()
    (runner.programs / f"{name}{version}").symlink_to(program())
    stages = yaml.safe_load(recipe("Atlantis", "workflows:"))["workflows"]["default"]
    (_, plan), (apply,) = stages["plan"]["steps"], stages["apply"]["steps"]
    variables = {
        "ATLANTIS_TERRAFORM_DISTRIBUTION": name,
        "ATLANTIS_TERRAFORM_VERSION": version,
        "BASE_REPO_OWNER": "acme",
        "BASE_REPO_NAME": "infra",
        "DIR": str(runner.checkout),
        "PLANFILE": str(runner.checkout / "default.tfplan"),
        "REPO_REL_DIR": ".",
        "WORKSPACE": "default",
    }
    steps = f"{name}{version} init", plan["run"], apply["run"]
    statuses, logs = zip(*(runner.run("sh", "-c", step, **variables) for step in steps), strict=True)
    assert statuses == (0, 0, 1), logs
    incident = json.loads(runner.run("tfcoroner", "show", "--json")[1])
    assert f"Incident {incident['id']}" in logs[-1]
    assert (incident["cause"], incident["run"]["ci"]["project"]) == ("panic", "acme/infra")


def plan_step(runner, **variables):
    (runner.programs / "terraform1.15.5").symlink_to(toolchain.terraform())
    _, plan = yaml.safe_load(recipe("Atlantis", "workflows:"))["workflows"]["default"]["plan"]["steps"]
    variables |= {"ATLANTIS_TERRAFORM_VERSION": "1.15.5", "PLANFILE": "saved.tfplan"}
    return runner.run("sh", "-c", f"terraform init\n{plan['run']}", **variables)


def test_the_plan_has_the_projects_workspace_and_its_variables(runner):
    (runner.checkout / "env").mkdir()
    (runner.checkout / "env/staging.tfvars").write_text('size = "small"\n')
    (runner.checkout / "seen.tf").write_text(
        'variable "size" {}\noutput "seen" { value = "${terraform.workspace} is ${var.size}" }\n'
    )
    status, log = plan_step(runner, WORKSPACE="staging")
    assert status == 0, log
    assert "staging is small" in log


def test_a_comments_arguments_are_refused(runner):
    status, log = plan_step(runner, WORKSPACE="default", COMMENT_ARGS=r"\-\d\e\s\t\r\o\y")
    assert status == 1
    assert "takes no arguments" in log
    assert not (runner.checkout / "saved.tfplan").exists()
