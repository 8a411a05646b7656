"""Core's version, read from its executable."""

import json
import shutil
import subprocess

import pytest

from tests.support import toolchain
from tests.support.daemon import HOST_SAFE, TFCORONER, Daemon, kill_provider_in_call
from tests.support.workspace import APPLY, SLOW_CALL, Workspace
from tfcoroner.stacks.core_version import core_version


@pytest.mark.parametrize(
    ("program", "version"),
    [
        (toolchain.terraform, "1.15.5"),
        (toolchain.opentofu, "1.11.5"),
        *(pytest.param(toolchain.terraform, old, marks=pytest.mark.full) for old in ("1.5.7", "0.13.7")),
    ],
)
def test_it_is_read_from_real_programs(program, version):
    assert core_version(program(version)) == version


def test_another_program_or_a_damaged_one_has_none(tmp_path):
    with toolchain.terraform().open("rb") as whole:
        (tmp_path / "cut").write_bytes(whole.read(1 << 20))
    for path in toolchain.terragrunt(), "/bin/sh", __file__, tmp_path / "cut", tmp_path, tmp_path / "absent":
        assert core_version(path) is None


def test_the_daemon_gives_it_in_the_incident_and_the_history_with_no_log(tmp_path):
    # Under a path that does not give its version.
    tool = shutil.copy(toolchain.terraform(), tmp_path)
    with Daemon(tmp_path / "daemon") as daemon:
        kill_provider_in_call(Workspace(tmp_path / "w", SLOW_CALL % 60, tool, watcher=daemon))
        assert daemon.only_incident()["run"]["version"] == "1.15.5"
        runs = json.loads(daemon.get("/api/v1/runs"))["runs"]
    assert [(run["outcome"], run["version"]) for run in runs] == [("crashed", "1.15.5"), ("ok", "1.15.5")]


def test_run_gives_it_for_a_run_that_went_well(tmp_path):
    tool, state = shutil.copy(toolchain.opentofu(), tmp_path), ("--state-dir", tmp_path / "state")
    workspace = Workspace(tmp_path / "w", SLOW_CALL % 1, tool)
    assert workspace.run(*APPLY, prefix=(*TFCORONER, "run", *HOST_SAFE, *state, "--")).returncode == 0
    [run] = json.loads(subprocess.check_output([*TFCORONER, "runs", "--json", *state], env=workspace.env))[
        "runs"
    ]
    assert run["version"] == "1.11.5"
