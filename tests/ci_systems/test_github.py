"""The manual's recipes for GitHub Actions, under act."""

import shutil
import sys

import pytest
import yaml

from tests.ci_systems.runner import PROJECT, recipe
from tests.support import toolchain
from tests.wrap.cancels import INTERRUPTED

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]
ACT = "-P ubuntu-latest=-self-hosted --no-cache-server --container-daemon-socket - --action-offline-mode"
# There is no network to install from.
INSTALLED = {"run": f'ln -s {sys.prefix} "$RUNNER_TEMP/tfcoroner"'}
# act itself cancels with SIGKILL, so this sends the step's process the SIGINT that GitHub's runner would.
CANCELS_ITS_STEP = """
resource "random_uuid" "done" {}
resource "terraform_data" "slow" {
  depends_on = [random_uuid.done]
  provisioner "local-exec" { command = "kill -INT $STEP; exec sleep 600" }
}
"""


def local_action(folder):
    shutil.copytree(PROJECT / "packaging/github-action", folder / "action/packaging/github-action")
    return f"--local-repository=OWNER/tfcoroner@REF={folder}/action"


def workflow(runner, steps, *options):
    first = [{"uses": "actions/checkout@v4"}, {"run": "terraform init"}]
    jobs = {"deploy": {"runs-on": "ubuntu-latest", "steps": first + steps}}
    runner.commit(".github/workflows/deploy.yml", yaml.safe_dump({"on": "push", "jobs": jobs}))
    act = toolchain.conda_prefix("act=0.2.87") / "bin" / "act"
    return runner.run(act, *ACT.split(), *options, ACT_DISABLE_VERSION_CHECK="1")


def test_the_action_annotates_the_failure_and_keeps_the_bundle(runner, tmp_path):
    uploader = {
        "inputs": {name: {} for name in ("name", "path", "if-no-files-found")},
        "runs": {
            "using": "composite",
            "steps": [{"shell": "bash", "run": f"cp -r '${{{{ inputs.path }}}}' {tmp_path}/artifact"}],
        },
    }
    (tmp_path / "uploader").mkdir()
    (tmp_path / "uploader/action.yml").write_text(yaml.safe_dump(uploader))
    status, log = workflow(
        runner,
        [INSTALLED, *yaml.safe_load(recipe("GitHub Actions", "uses: OWNER"))],
        local_action(tmp_path),
        f"--local-repository=actions/upload-artifact@v4={tmp_path}/uploader",
    )
    assert (status, "::error title=tfcoroner - Panic::" in log) == (1, True), log
    (bundle,) = (tmp_path / "artifact").iterdir()
    assert f"| Incident {bundle.name.removesuffix('.tar.gz')}" in log


def test_the_action_guards_against_a_cancel_by_default(runner, tmp_path):
    (runner.checkout / "main.tf").write_text(CANCELS_ITS_STEP)
    script = "STEP=$PPID terraform apply -auto-approve | tee log || true\necho went $((1 + 1))"
    action = {"uses": "OWNER/tfcoroner/packaging/github-action@REF", "with": {"run": script}}
    look = {"if": "always()", "run": "terraform state list | sed 's/^/saved /'; ls -A | sed 's/^/left /'"}
    status, log = workflow(runner, [INSTALLED, action, look], local_action(tmp_path))
    assert (status, log.count(INTERRUPTED), "saved random_uuid.done" in log) == (1, 1, True), log
    assert ("left log" in log, "lock.info" in log, "went 2" in log) == (True, False, False), log


def test_a_last_step_and_the_hook_are_told_and_the_next_job_is_not(runner, daemon):
    apply, explain = yaml.safe_load(recipe("GitHub Actions", "if: always()"))
    hook = explain | {"run": recipe("GitHub Actions", "#!/bin/sh")}
    status, log = workflow(runner, [apply, explain, hook])
    incident = daemon.only_incident()
    assert (status, log.count(f"| Incident {incident['id']}"), log.count("::error ")) == (1, 2, 2), log
    assert "cannot tell" not in log
    assert (incident["run"]["ci"]["job"], incident["run"]["directory"]) == ("deploy", ".")

    status, log = workflow(runner, [explain])
    assert (status, "tfcoroner has no incident for this job." in log) == (0, True), log
