"""`run` on jobs as they are really written, where the easy reading is the wrong one."""

import shutil

import pytest

from tests.support import toolchain
from tests.support.daemon import descendants, wait_for
from tests.support.users import hand_over
from tests.support.workspace import (
    APPLY,
    CORE_PANIC,
    HEALTHY,
    PROVIDER_GO_OOM,
    PROVIDER_PANIC,
    SLOW_CALL,
    Workspace,
)
from tests.wrap.jobs import both_ways, terragrunt_apply

NO_PROVIDER = """
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "touch waiting; exec sleep 600" }
}
"""
POLLING = ("--without", "proc-events")


def copy_of(program, folder):
    """Under a path that does not give its version."""
    folder.mkdir(parents=True)
    return shutil.copy(program, folder)


def test_one_terragrunt_unit_of_five_panics(job):
    workspace = job.workspace("", init=False)
    (job.path / "main.tf").unlink()
    configs = dict.fromkeys("abde", HEALTHY + SLOW_CALL % 2) | {"c": PROVIDER_PANIC}
    units = [Workspace(job.path / name, config, init=False) for name, config in configs.items()]
    command, workspace.env = terragrunt_apply(job.path, units)
    hand_over(workspace, job.user)
    job.start(*command, options=POLLING)
    result, incident = job.wait(), job.incident()
    assert (result.returncode, result.stdout.count("Apply complete!")) == (1, 4)
    assert (incident["cause"], incident["victim"]["provider"]) == ("panic", "random")
    assert incident["run"]["directory"] == str(job.path / "c")
    assert b"random_integer.a: Creating..." in job.bundle["logs/stdout.log"]


@pytest.mark.parametrize(
    ("shell", "pipe", "config"),
    [
        pytest.param("sh", "2>&1 | tee log", SLOW_CALL % 600, id="in a call"),
        pytest.param("bash", "2>&1 | tee log", SLOW_CALL % 600, id="with no word from the shell"),
        pytest.param("bash", "| tee log", NO_PROVIDER, id="with no provider"),
        pytest.param("dash", "2>&1 | sed -u s/a/a/", SLOW_CALL % 600, id="behind a filter"),
    ],
)
def test_core_is_killed_in_a_pipeline_whose_script_ends_with_1(job, shell, pipe, config):
    job.workspace(config)
    job.start(shell, "-c", f'"$0" apply {pipe}; exit 1', job.space.tool, options=POLLING)
    if config == NO_PROVIDER:
        job.answer("yes")
        wait_for((job.path / "waiting").exists)
        descendants(job.process, "terraform")[0].kill()
    else:
        job.kill_core()
    result, incident = job.wait(), job.incident()
    assert (result.returncode, incident["victim"]["role"], incident["certainty"]) == (1, "core", "inferred")
    assert incident["cause"] in ("killed", "vanished")


@pytest.mark.parametrize(
    "script",
    [
        '"$0" apply 2>&1 | tee log; exit 1',
        '"$0" apply 2>&1 | sed -u "/complete/d"; exit 1',
        '"$0" apply >/dev/null; exit 1',
        'exec > >(tee log); "$0" apply; exit 1',
        '"$0" apply 2>&1 | grep -v Error | grep --line-buffered Creating; exit 1',
    ],
)
def test_a_script_that_fails_after_a_good_apply_is_no_death(job, script):
    job.workspace(SLOW_CALL % 1)
    job.start_script(script, options=POLLING)
    job.answer("yes")
    result = job.wait()
    assert (result.returncode, result.stderr) == (1, "")


@both_ways
@pytest.mark.parametrize(
    ("tool", "version"), [(toolchain.terraform, "1.15.5"), (toolchain.opentofu, "1.11.5")]
)
def test_a_core_that_crashes_with_no_log_has_its_version(job, tool, version):
    workspace = job.workspace(CORE_PANIC, copy_of(tool(), job.path / "bin"), init=False)
    workspace.run("plan", prefix=job.wrapper(), **job.user)
    incident = job.incident()
    assert (incident["cause"], incident["victim"]["role"], incident["run"]["version"]) == (
        "panic",
        "core",
        version,
    )
    assert "version" not in {item["what"] for item in incident["missing"]}


def test_a_binary_that_has_been_replaced_keeps_its_own_version(job):
    job.workspace(PROVIDER_PANIC, copy_of(toolchain.terraform(), job.path / "bin"))
    job.start_script(f'"$0" apply; rm "$0"; ln -s {toolchain.opentofu()} "$0"; exit 1')
    job.answer("yes")
    job.wait()
    assert job.incident()["run"]["version"] == "1.15.5"


def test_a_program_that_only_has_cores_name_is_not_asked(job):
    workspace = job.workspace(CORE_PANIC, init=False)
    (job.path / "crash.txt").write_text(workspace.run("plan").stderr)
    (job.path / "plan").write_text("cat crash.txt >&2; exit 11")
    workspace.tool = shutil.copy("/bin/bash", job.path / "terraform")
    workspace.run("plan", prefix=job.wrapper(), **job.user)
    incident = job.incident()
    assert (incident["run"]["version"], "version" in {item["what"] for item in incident["missing"]}) == (
        None,
        True,
    )


@pytest.mark.parametrize(("option", "command"), [("--as", "ulimit -v"), ("--data", "ulimit -d")])
def test_a_limit_on_the_process_is_named_with_the_size_that_was_refused(job, option, command):
    prefix = ("prlimit", f"{option}={3 << 30}", *job.wrapper())
    job.workspace(PROVIDER_GO_OOM).run(*APPLY, prefix=prefix, **job.user)
    incident = job.incident()
    memory, summary, advice = (incident[name] for name in ("memory", "summary", "advice"))
    assert (incident["cause"], memory["limit_scope"], memory["limit_bytes"]) == (
        "runtime_oom",
        "process",
        3 << 30,
    )
    assert memory["refused_bytes"] >= 8_000_000_000
    assert ("It asked for 7.5 GiB" in summary, command in advice[0]) == (True, True)
    assert "alias" not in " ".join([summary, *advice])
