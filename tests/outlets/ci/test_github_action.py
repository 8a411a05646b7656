import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

from tests.packaging.support import package
from tests.support import toolchain
from tests.support.workspace import HEALTHY, PROVIDER_PANIC, SLOW_CALL, Workspace

ACTION = Path(__file__).parents[3] / "packaging" / "github-action"
STEPS = {
    step.get("id"): step for step in yaml.safe_load((ACTION / "action.yml").read_text())["runs"]["steps"]
}


def run_step(name, folder, **environ):
    """Runs a step's script as the runner does."""
    script = folder / f"{name}.sh"
    script.write_text(STEPS[name]["run"])
    assert STEPS[name]["env"].keys() <= environ.keys()
    runner = {
        "PATH": "/usr/bin:/bin",
        "GITHUB_ACTIONS": "true",
        "GITHUB_ACTION_PATH": str(ACTION),
        "GITHUB_OUTPUT": str(folder / "output"),
        "RUNNER_TEMP": str(folder),
        "TFCORONER_STATE_DIR": str(folder / "state"),
        "TFCORONER_WITHOUT": "kmsg,journal",
    }
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", script]
    return subprocess.run(command, cwd=folder, env=environ | runner, capture_output=True, text=True)


def install_step(folder, tarball=None, sha256="", **environ):
    inputs = {"INPUT_TARBALL_URL": tarball.as_uri() if tarball else "", "INPUT_TARBALL_SHA256": sha256}
    return run_step("install", folder, **{"INPUT_PYTHON": "no-such-python"} | inputs | environ)


def run_script(folder, script, **environ):
    inputs = {
        "INPUT_RUN": script,
        "INPUT_GUARD": "cancel",
        "INPUT_TF_LOG": "true",
        "INPUT_WARN": "true",
        "INPUT_DEADLINE": "",
        "INPUT_BUNDLE_DIR": str(folder / "bundles"),
    }
    return run_step("run", folder, **dict.fromkeys(STEPS["run"]["env"], "") | inputs | environ)


@pytest.fixture
def installed(tmp_path):
    (tmp_path / "tfcoroner").symlink_to(sys.prefix)
    (tmp_path / "bundles").mkdir()
    return tmp_path


def test_actionlint_passes_the_example_and_knows_its_inputs(tmp_path):
    actionlint = toolchain.conda_prefix("actionlint") / "bin" / "actionlint"
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    shutil.copytree(ACTION, tmp_path / "action")
    workflow = tmp_path / ".github" / "workflows" / "example.yml"
    workflow.parent.mkdir(parents=True)
    example = (ACTION / "example-workflow.yml").read_text()
    # Only a local action's inputs are checked.
    local = example.replace("OWNER/tfcoroner/packaging/github-action@REF", "./action")
    for text, status in (example, 0), (local, 0), (local.replace("upload-bundle", "no-such-input"), 1):
        workflow.write_text(text)
        result = subprocess.run([actionlint], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr


def test_no_expression_is_pasted_into_a_script():
    assert [step for step in STEPS.values() if "${{" in step.get("run", "")] == []


def test_the_command_still_runs_when_the_install_fails(tmp_path):
    install = install_step(tmp_path)
    assert (install.returncode, install.stdout[:9]) == (0, "::warning")
    result = run_script(tmp_path, 'echo "it\'s $((1 + 1))"\nexit 3')
    assert (result.returncode, result.stdout) == (3, "it's 2\n")


@pytest.mark.parametrize(
    ("name", "sha256", "reason"),
    [
        ("absent", "", "could not be downloaded"),
        ("empty", "", "SHA-256 is not"),
        ("empty", hashlib.sha256(b"another").hexdigest(), "SHA-256 is not"),
        ("empty", hashlib.sha256(b"").hexdigest(), "does not run here"),
    ],
)
def test_a_tarball_that_cannot_be_used_gives_the_reason(tmp_path, name, sha256, reason):
    (tmp_path / "empty").touch()
    install = install_step(tmp_path, tmp_path / name, sha256)
    assert (install.returncode, install.stdout[:9], reason in install.stdout) == (0, "::warning", True)
    assert not (tmp_path / "tfcoroner").exists()


def test_an_empty_script_is_an_error(tmp_path):
    assert run_script(tmp_path, "").returncode == 2


def test_a_death_gives_an_annotation_a_summary_and_a_bundle(installed):
    workspace = Workspace(installed, PROVIDER_PANIC)
    summary = installed / "summary"
    summary.touch()
    script = f"{workspace.tool} apply -auto-approve"
    result = run_script(installed, script, GITHUB_STEP_SUMMARY=str(summary), **workspace.env)
    assert result.returncode == 1
    assert "\n::error title=tfcoroner - Panic::" in result.stderr
    assert "### Panic: provider random 3.9.0" in summary.read_text()
    (bundle,) = (installed / "bundles").iterdir()
    with tarfile.open(bundle) as archive:
        assert any(name.endswith("/report.html") for name in archive.getnames())


def test_a_healthy_run_gives_nothing(installed):
    workspace = Workspace(installed, HEALTHY)
    script = f'{workspace.tool} apply -auto-approve\nprintenv | grep -cE "^(TF_[L]OG|INPUT_)" || true'
    result = run_script(installed, script, INPUT_TF_LOG="false", **workspace.env)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.endswith("\n0\n")
    assert list((installed / "bundles").iterdir()) == []


def test_the_deadline_interrupts_terraform_and_fails_the_step(installed):
    workspace = Workspace(installed, SLOW_CALL % 600)
    script = f"{workspace.tool} apply -auto-approve || true"
    result = run_script(installed, script, INPUT_DEADLINE="1s", **workspace.env)
    assert (result.returncode, result.stderr.count("was sent one SIGINT")) == (124, 1)


def test_the_jobs_python_settings_do_not_reach_tfcoroner(installed):
    (installed / "click.py").write_text("raise SystemExit(9)")
    result = run_script(installed, "echo $PYTHONHOME", PYTHONPATH=str(installed), PYTHONHOME="/absent")
    assert (result.returncode, result.stdout, result.stderr) == (0, "/absent\n", "")


@pytest.mark.parametrize(
    ("guard", "options"), [("cancel", ["--guard=cancel"]), ("True", ["--guard"]), ("false", [])]
)
def test_the_input_chooses_the_guard(installed, guard, options):
    result = run_script(installed, "cat /proc/$PPID/cmdline\ntrue", INPUT_GUARD=guard)
    assert re.findall(r"--guard[=\w]*", result.stdout) == options


def test_a_misspelt_guard_is_an_error(tmp_path):
    result = run_script(tmp_path, "echo ran", INPUT_GUARD="cancle")
    assert (result.returncode, result.stdout[:7], "ran" in result.stdout) == (2, "::error", False)


@pytest.mark.parametrize("warn", ["true", "false"])
def test_warnings_are_on_unless_they_are_turned_off(installed, warn):
    result = run_script(installed, "cat /proc/$PPID/cmdline\ntrue", INPUT_WARN=warn)
    assert ("\0--warn\0" in result.stdout) == (warn == "true")


def test_the_script_is_on_no_command_line(installed):
    result = run_script(installed, "A=planted-value\ncat /proc/$$/cmdline /proc/$PPID/cmdline\ntrue")
    assert ("tfcoroner\0run" in result.stdout, "planted-value" in result.stdout) == (True, False)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_it_installs_from_its_own_checkout(tmp_path):
    # With a log, pip draws its bars even when it is told to be quiet.
    logging = {"PIP_LOG": str(tmp_path / "pip"), "PIP_PROGRESS_BAR": "off"}
    result = install_step(tmp_path, **os.environ | logging, INPUT_PYTHON=sys.executable)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert set(re.findall("hatchling|ziglang", (tmp_path / "pip").read_text())) == {"hatchling"}
    outputs = dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())
    assert Path(outputs["bundle-dir"]) == tmp_path / outputs["artifact"]
    assert run_script(tmp_path, "env | grep -x TF_[L]OG_CORE=ERROR").returncode == 0


@pytest.mark.full
@pytest.mark.timeout(900)
def test_it_installs_a_tarball_without_python(tmp_path):
    tarball = package("tar.gz")
    as_pasted = f" {hashlib.sha256(tarball.read_bytes()).hexdigest().upper()}  {tarball.name}\n"
    result = install_step(tmp_path, tarball, as_pasted)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert run_script(tmp_path, "env | grep -x TF_[L]OG_CORE=ERROR").returncode == 0


def test_the_inputs_deliver_and_their_secrets_stay_out_of_the_script(installed, receiver):
    (installed / "bucket").mkdir()
    workspace = Workspace(installed / "work", PROVIDER_PANIC)
    result = run_script(
        installed,
        f"env; cd work; {workspace.tool} apply -auto-approve",
        CHECKPOINT_DISABLE="1",
        INPUT_UPLOAD_URL=(installed / "bucket").as_uri(),
        INPUT_WEBHOOK_URL=receiver.url,
        INPUT_WEBHOOK_SECRET="the-signing-secret",
    )
    (posted,) = receiver.incidents()
    assert json.loads((installed / "bucket/v1/incidents" / f"{posted['id']}.json").read_text()) == posted
    assert "webhook-signature" in receiver.accepted[0].headers
    assert "the-signing-secret" not in result.stdout
    assert receiver.url not in result.stdout
    assert {path.stat().st_mode & 0o777 for path in installed.glob("*.secret")} == {0o600}
    run_step("clean", installed, INPUT_BUNDLE_DIR=str(installed / "bundles"))
    assert not list(installed.glob("*.secret"))
