"""`run` around a script or a shim, whose output is not core's alone."""

import re
import signal

import pytest

from tests.support import toolchain
from tests.support.daemon import provider_of
from tests.support.users import hand_over
from tests.support.workspace import (
    ADDRESS_LIMIT,
    APPLY,
    CORE_GO_OOM,
    CORE_PANIC,
    HEALTHY,
    PROVIDER_PANIC,
    SLOW_CALL,
    Workspace,
)
from tests.wrap.jobs import both_ways

LOG_TEXT = {"TFCORONER_LOG_TEXT": "true"}
ASKS = 'variable "asked" {}\n'
"""Core prompts for it before it plans."""
GO_OOM_WHEN_ANSWERED = ASKS + CORE_GO_OOM.replace("8000000000", "var.asked")

# It behaves as the wrapper of hashicorp/setup-terraform does, but lends core its input for the prompt.
NODE_SHIM = """#!/usr/bin/env node
const core = require("child_process").spawn(`${__dirname}/terraform-bin`, process.argv.slice(2), {
  stdio: ["inherit", "pipe", "pipe"],
});
core.stdout.pipe(process.stdout);
core.stderr.pipe(process.stderr);
core.on("close", (status) => {
  if (status === 0 || status === 2) return;
  console.log(`::error::Terraform exited with code ${status}.`);
  process.exitCode = 1;
});
"""


def behind_the_node_shim(job, config, **options):
    workspace, folder = job.workspace(config, **options), job.path / "bin"
    folder.mkdir()
    (folder / "terraform-bin").symlink_to(workspace.tool)
    (folder / "terraform").write_text(NODE_SHIM)
    (folder / "terraform").chmod(0o755)
    workspace.env["PATH"] = f"{folder}:{toolchain.conda_prefix('nodejs=22')}/bin:/usr/bin:/bin"
    workspace.tool = "terraform"
    return workspace


@both_ways
@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("ending", ['exec "$0" apply', '"$0" apply; cat state.json; exit 1'])
def test_what_a_script_prints_beside_the_run_is_not_kept_even_as_text(job, ending, merged):
    job.workspace(PROVIDER_PANIC).env |= LOG_TEXT
    (job.path / "state.json").write_text('{"lineage": "from-the-state"}\n')
    job.start_script(f"cat state.json; {ending}", merged=merged)
    job.answer("yes")
    result = job.wait()
    assert (result.returncode, job.incident()["cause"]) == (1, "panic")
    assert "from-the-state" in result.stdout
    assert b"from-the-state" not in b"".join(job.bundle.values())
    assert b"integerResource).Create" in job.bundle["logs/output.log" if merged else "logs/stderr.log"]
    assert b"random_integer.a: Creating..." in job.bundle["logs/output.log" if merged else "logs/stdout.log"]


def test_no_run_leaks_into_anothers_bundle(job):
    job.workspace(PROVIDER_PANIC).env |= LOG_TEXT
    other = hand_over(Workspace(job.path / "other", ASKS), job.user)
    job.start_script(
        f'secret=planted-value-$$; (cd {other.path}; TF_VAR_a=$secret "$0" plan); read;'
        ' { "$0" apply 2>&1 >&3 | sed "1i $secret" >&2; } 3>&1'
    )
    job.answer("a")
    job.go_on()
    job.answer("yes")
    assert ("planted-value-" in job.wait().stderr, job.incident()["cause"]) == (True, "panic")
    assert b"TF_VAR_a" in job.bundle["logs/stderr.log"]
    assert b"planted-value-" not in job.bundle["logs/stderr.log"]


@both_ways
def test_the_file_that_a_script_sends_errors_to_is_read(job):
    job.workspace(GO_OOM_WHEN_ANSWERED)
    job.start_script('"$0" plan 2>errors.txt; echo failed >&2; exit 1', prefix=ADDRESS_LIMIT)
    job.answer("8000000000")
    assert (job.wait().returncode, job.incident("errors.txt")["cause"]) == (1, "runtime_oom")


@both_ways
def test_a_core_that_was_never_seen_is_inferred_from_its_trace(job):
    job.workspace(ASKS)
    crash = Workspace(job.path / "other", CORE_PANIC, init=False).run("plan").stderr
    (job.path / "crash.txt").write_text(crash)
    job.start_script('A=planted-value; "$0" plan; read; cat crash.txt >&2; exit 1')
    job.answer("a")
    job.go_on()
    assert job.wait().returncode == 1
    incident = job.incident()
    assert (incident["cause"], incident["certainty"], incident["victim"]["pid"]) == (
        "panic",
        "inferred",
        None,
    )
    assert b"planted-value" not in b"".join(job.bundle.values())
    assert b"goroutine" in job.bundle["logs/stderr.log"]


@both_ways
def test_a_script_that_succeeds_at_once_after_cores_kill_hides_no_orphan(job):
    idle = 'resource "null_resource" "later" { depends_on = [time_sleep.wait] }\n'
    job.workspace(SLOW_CALL % 600 + idle)
    job.start_script('"$0" apply; true')
    provider = job.provider_in_call()
    orphan = provider_of(job.process, "null")
    provider.parent().kill()
    assert job.wait().returncode == 0
    incident = job.incident()
    [step] = [one for one in incident["recovery"]["steps"] if one["program"] == "kill"]
    assert str(orphan.pid) in step["arguments"]
    assert "stopped from outside" not in " ".join(incident["advice"])


@pytest.mark.parametrize(
    ("script", "certainty"),
    [('"$0" apply; echo carried on', "proven"), ('exec 2>/dev/null; "$0" apply; exit', "inferred")],
)
def test_a_killed_core_is_told_by_its_shell_when_polling_gives_no_status(job, script, certainty):
    job.workspace(SLOW_CALL % 600)
    job.start_script(script, options=("--without", "proc-events"))
    job.kill_core()
    job.wait()
    incident = job.incident()
    assert (incident["cause"], incident["victim"]["role"]) == ("killed", "core")
    assert incident["certainty"] == certainty
    assert "proc-events" not in {one["source"] for one in incident["evidence"]}


@both_ways
def test_a_killed_provider_behind_the_node_shim(job):
    behind_the_node_shim(job, SLOW_CALL % 600)
    job.start("terraform", "apply", "-no-color")
    job.kill_provider()
    result, incident = job.wait(), job.incident()
    assert (result.returncode, incident["cause"], incident["victim"]["provider"]) == (1, "killed", "time")
    assert b"Creating..." in job.bundle["logs/stdout.log"]


@both_ways
def test_success_and_changes_behind_the_node_shim_add_nothing(job):
    workspace = behind_the_node_shim(job, HEALTHY)
    for arguments, words in (("plan", "-detailed-exitcode"), "2 to add"), (APPLY, "Apply complete!"):
        result = workspace.run(*arguments, prefix=job.wrapper(), **job.user)
        assert (result.returncode, words in result.stdout, result.stderr) == (0, True, "")


@both_ways
def test_a_death_that_the_node_shim_calls_success(job):
    behind_the_node_shim(job, GO_OOM_WHEN_ANSWERED)
    job.start("terraform", "plan", "-detailed-exitcode", prefix=ADDRESS_LIMIT)
    job.answer("8000000000")
    assert (job.wait().returncode, job.incident()["cause"]) == (0, "runtime_oom")


@both_ways
def test_a_brief_panic_behind_the_node_shim(job):
    result = behind_the_node_shim(job, CORE_PANIC, init=False).run("plan", prefix=job.wrapper(), **job.user)
    assert (result.returncode, job.incident()["cause"]) == (1, "panic")


@both_ways
def test_a_core_that_outlives_its_failed_script_is_named(job):
    job.workspace(ASKS)
    job.start_script('"$0" plan <&0 & echo "core is $!"; trap "exit 1" USR1; wait')
    job.wait_until_core_is_seen()
    job.process.send_signal(signal.SIGUSR1)
    job.process.wait(120)
    job.process.stdin.close()
    result = job.wait()
    pid = re.search(r"core is (\d+)", result.stdout)[1]
    assert result.returncode == 1
    assert f"tfcoroner: core (pid {pid}) is still running" in result.stderr
