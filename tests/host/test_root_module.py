import contextlib
import subprocess

import pytest

from tfcoroner.host.ci import ci_job
from tfcoroner.host.root_module import RootModuleFolder

GITHUB = {"GITHUB_RUN_ID": "1"}


@contextlib.contextmanager
def process_in(folder, **options):
    folder.mkdir(parents=True, exist_ok=True)
    with subprocess.Popen(["cat"], cwd=folder, stdin=subprocess.PIPE, **options) as process:
        yield process.pid


@pytest.mark.parametrize(
    ("current", "options", "directory"),
    [
        (".", [], "."),
        ("envs/prod", [], "envs/prod"),
        (".", ["-chdir=envs/prod"], "envs/prod"),
        ("envs/prod", ["-chdir=envs/prod"], "envs/prod"),
        ("envs/dev", ["-chdir=../prod/"], "envs/prod"),
        ("envs/prod/.terragrunt-cache/Zm9v/YmFy/modules/vpc", [], "envs/prod"),
    ],
)
def test_the_directory_is_the_same_before_and_after_core_changes_folder(
    tmp_path, current, options, directory
):
    (tmp_path / "envs/prod").mkdir(parents=True)
    with process_in(tmp_path / current) as pid:
        argv = ["terraform", *options, "apply", "-chdir=ignored"]
        assert (
            RootModuleFolder(pid, argv, GITHUB | {"GITHUB_WORKSPACE": str(tmp_path)}).directory == directory
        )
        assert RootModuleFolder(pid, argv, {}).directory == str(tmp_path / directory)


@pytest.mark.parametrize(
    "variables",
    [
        "CI_JOB_ID=1 CI_PROJECT_DIR={0}/repo/",
        "JOB_NAME=a WORKSPACE={0}/link",
        "CIRCLE_BUILD_URL=a HOME={0} CIRCLE_WORKING_DIRECTORY=~/repo",
        "ATLANTIS_TERRAFORM_VERSION=1 DIR={0}/repo/envs/prod REPO_REL_DIR=envs/prod",
    ],
)
def test_the_directory_is_relative_to_the_checkout(tmp_path, variables):
    (tmp_path / "link").symlink_to("repo")
    environ = dict(pair.split("=") for pair in variables.format(tmp_path).split())
    with process_in(tmp_path / "repo/envs/prod") as pid:
        found = RootModuleFolder(pid, ["terraform", "apply"], environ)
    assert (found.directory, found.folder) == ("envs/prod", str(tmp_path / "repo/envs/prod"))


@pytest.mark.parametrize(
    ("project", "workspace", "directory"),
    [("acme/infra", "default", "."), ("acme/team/repos", "blue", "envs/prod"), ("acme/7", "a.b", "2/a.b")],
)
def test_a_built_in_step_of_atlantis_is_named_from_its_folder(tmp_path, project, workspace, directory):
    folder = tmp_path / ".atlantis/repos" / project / "12" / workspace / directory
    (folder / ".terraform").mkdir(parents=True)
    (folder / ".terraform/environment").touch()
    environ = {"ATLANTIS_TERRAFORM_VERSION": "1.15.5", "DIR": str(folder), "WORKSPACE": workspace}
    with process_in(folder) as pid:
        found = RootModuleFolder(pid, ["terraform", "plan"], environ)
    assert (ci_job(environ).project, found.workspace, found.directory) == (project, workspace, directory)
    assert ci_job(environ | {"DIR": str(tmp_path)}).project is None


def test_a_directory_outside_the_checkout_is_absolute(tmp_path):
    with process_in(tmp_path / "repo-2") as pid:
        found = RootModuleFolder(pid, ["terraform"], GITHUB | {"GITHUB_WORKSPACE": str(tmp_path / "repo")})
    assert found.directory == str(tmp_path / "repo-2")


def test_the_workspace_is_named_only_when_it_is_known(tmp_path):
    state = tmp_path / "terraform.tfstate.d/blue/terraform.tfstate"
    state.parent.mkdir(parents=True)
    with state.open("w") as held, process_in(tmp_path, pass_fds=[held.fileno()]) as pid:
        assert RootModuleFolder(pid, ["terraform"], {}).workspace == "default"
        assert RootModuleFolder(pid, ["terraform"], None).workspace is None
        assert RootModuleFolder(pid, ["terraform"], {"TF_WORKSPACE": "green"}).workspace == "green"
        (tmp_path / ".terraform").mkdir()
        (tmp_path / ".terraform/environment").write_text("never read")
        selected = RootModuleFolder(pid, ["terraform"], {})
        assert selected.workspace is None
        selected.confirm(pid)
        assert selected.workspace == "blue"
