"""The log that `run` adds takes nothing from the job, and leaves nothing behind."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import toolchain
from tests.support.daemon import descendants, wait_for
from tests.support.users import as_ordinary_user, hand_over
from tests.support.workspace import APPLY, HEALTHY, SLOW_CALL, Workspace
from tests.wrap.jobs import patched
from tfcoroner.model.programs import tool_named
from tfcoroner.wrap.relay.log_reach import LogReach

FILES = {
    "deploy.sh": """#!/usr/bin/env bash
# Make the plan, and don't ask.
set -euo pipefail
source ./settings
say() { echo "$(date +%T) $*" >&2; }
trap 'rm -f plan.bin' EXIT
case "$1" in
  prod) say "It's live" ;;
esac
for unit in net db; do
  (cd "$unit" && $TF init -input=false \\
     -no-color 2>&1 | tee -a log)
done
if ! out=$(timeout 5m terraform plan); then exit 1; fi
""",
    "settings": "export TF=terraform TF_INPUT=0\n",
    "logs": "export TF_LOG=debug\n",
    "itself.sh": "#!/bin/sh\n./itself.sh\n",
    "deploy.py": "#!/usr/bin/python3\n",
    "in-docker/terraform": '#!/bin/sh\nexec docker run --env-file <(env) hashicorp/terraform "$@"\n',
    "setup/terraform": "#!/usr/bin/env node\nconst path = [folder, 'terraform-bin'];\n",
}


@pytest.fixture
def is_safe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "terraform").symlink_to("/bin/true")
    return lambda *argv, **variables: LogReach({"PATH": str(tmp_path), **variables}, tool_named).is_safe(
        list(argv), []
    )


@pytest.mark.parametrize(
    "argv",
    [
        ["terraform", "apply"],
        ["setup/terraform", "apply"],
        ["terragrunt", "run", "--all", "apply"],
        ["timeout", "50m", "terraform", "apply"],
        ["./deploy.sh", "prod"],
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "deploy.sh"],
        ["sh", "-c", '"$0" "$@" | tee log', "terraform", "apply"],
    ],
)
def test_logging_is_added_where_only_core_can_get_it(is_safe, argv):
    assert is_safe(*argv)


@pytest.mark.parametrize(
    "script",
    [
        "make plan",
        "TF_LOG=debug terraform plan",
        ". ./logs; terraform plan",
        "export $(cat logs); terraform plan",
        'export "$(cat logs)"; terraform plan',
        'eval "$SETTINGS"; terraform plan',
        "sudo -E terraform plan",
        'echo "$(make plan)"',
        "echo `make plan`",
        "cat <(make plan)",
        "trap 'make clean' EXIT",
        "f() { make plan; }; f",
        '"$UNKNOWN" plan',
        "in-docker/terraform plan",
        "./deploy.py",
        "./itself.sh",
        "bash -l deploy.sh",
        "cat deploy.sh | bash",
        "echo 'unfinished",
    ],
)
def test_logging_is_not_added_where_another_program_could_get_it(is_safe, script):
    assert not is_safe("bash", "-c", script)


def test_logging_that_a_start_up_file_or_terragrunt_sets_is_found(is_safe, tmp_path, monkeypatch):
    assert not is_safe("./deploy.sh", BASH_ENV="logs")
    (tmp_path / "root.hcl").write_text('env_vars = { TF_LOG = "debug" }')
    assert not is_safe("terragrunt", "plan")
    monkeypatch.chdir("setup")
    assert not is_safe("terragrunt", "plan")


@pytest.mark.parametrize("command", [("make", "-s", "plan"), ("sh", "-c", '. ./settings; "$TF" validate')])
def test_a_log_that_is_turned_on_further_in_goes_where_it_would_alone(wrapper, command, tmp_path):
    workspace = Workspace(tmp_path, "", init=False)
    (tmp_path / "Makefile").write_text("export TF_LOG=debug\nplan:\n\t$(TF) validate\n")
    (tmp_path / "settings").write_text("export TF_LOG=debug")
    env = workspace.env | {"TF": workspace.tool}
    result = subprocess.run([*wrapper, *command], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert ("[INFO]  Terraform version" in result.stderr, "tfcoroner:" in result.stderr) == (True, False)


def test_a_terraform_under_another_user_does_not_complain(wrapper, public):
    user = as_ordinary_user()
    workspace = hand_over(Workspace(public / "another-user", "", init=False), user)
    switch = "setpriv", f"--reuid={user['user']}"
    result = workspace.run("validate", prefix=(*wrapper, *switch))
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.full
def test_an_old_terraform_does_not_warn_of_the_level(wrapper, tmp_path):
    workspace = Workspace(tmp_path, "", toolchain.terraform("0.13.7"), init=False)
    assert "TRACE" in workspace.run("validate", env={"TF_LOG": "ERROR"}).stderr
    result = workspace.run("validate", prefix=wrapper)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("level", ["info", "json"])
def test_a_log_that_the_option_took_is_owned_up_to(wrapper, level, tmp_path):
    workspace = Workspace(tmp_path, HEALTHY)
    forced = patched((*wrapper[:-1], "--tf-log", "--"), "relay.TOO_BRIEF_SECONDS = 0")
    result = workspace.run("plan", prefix=(*forced, "env", f"TF_LOG={level}"))
    assert (result.returncode, "--no-tf-log" in result.stderr) == (0, True)


def test_sigkill_to_every_process_leaves_no_log_on_disk(wrapper, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    workspace = Workspace(tmp_path, SLOW_CALL % 600)
    with workspace.start(*APPLY, prefix=wrapper, env={"TMPDIR": str(temporary)}) as job:
        [core] = wait_for(lambda: [one.parent() for one in descendants(job, "terraform-provider-time")][:1])
        assert Path(core.environ()["TF_LOG_PATH"]).is_file()
        for helper in psutil.Process(job.pid).children():
            helper.kill()
        os.killpg(job.pid, signal.SIGKILL)
    assert list(temporary.glob("tfcoroner*")) == []
