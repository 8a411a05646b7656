"""`run`, as an ordinary user, who must poll, and as one who may use the process connector."""

import os
import subprocess

import pytest

from tests.support import toolchain
from tests.support import workspace as configs
from tests.support.plugins import LINGERS, scripted_time_provider
from tests.support.workspace import ADDRESS_LIMIT, APPLY, HEALTHY, SLOW_CALL
from tests.wrap.jobs import both_ways
from tfcoroner.model.run_record import ProcessRecord
from tfcoroner.settings import Settings
from tfcoroner.tracking.machine import SeenProcess
from tfcoroner.wrap.analysis.command_machine import CommandMachine
from tfcoroner.wrap.relay.handover import Launch


@both_ways
def test_a_killed_provider(job):
    job.workspace(SLOW_CALL % 600)
    job.start(job.space.tool, "apply", "-no-color", merged=True)
    job.kill_provider()
    result, incident = job.wait(), job.incident()
    assert (incident["cause"], incident["victim"]["provider"]) == ("killed", "time")
    assert incident["id"] in result.stdout
    assert b"Creating..." in job.bundle["logs/output.log"]


@both_ways
def test_a_panic_that_opentofu_would_drop(job):
    workspace = job.workspace(configs.PROVIDER_PANIC, toolchain.opentofu())
    result = workspace.run(*APPLY, prefix=job.wrapper(), **job.user)
    incident = job.incident()
    assert (result.returncode, incident["cause"], incident["victim"]["provider"]) == (1, "panic", "random")
    assert "logged errors to a private file" in incident["tf_log"]["note"]
    assert (incident["id"] in result.stderr, "tfcoroner" in result.stdout) == (True, False)
    assert not os.path.lexists(incident["tf_log"]["path"])


def test_the_added_logging_can_be_turned_off(job):
    workspace = job.workspace(configs.PROVIDER_PANIC, toolchain.opentofu())
    workspace.run(*APPLY, prefix=job.wrapper("--no-tf-log"), **job.user)
    incident = job.incident()
    assert (incident["cause"], incident["tf_log"]["variables"]) == ("vanished", {})


@both_ways
def test_core_out_of_memory(job):
    prefix = (*ADDRESS_LIMIT, *job.wrapper())
    result = job.workspace(configs.CORE_GO_OOM).run("plan", "-detailed-exitcode", prefix=prefix, **job.user)
    incident = job.incident()
    assert (result.returncode, incident["cause"], incident["victim"]["role"]) == (2, "runtime_oom", "core")
    assert [hazard["kind"] for hazard in incident["hazards"]] == ["masked_exit_code"]


def test_a_status_that_only_the_wrapper_saw_is_credited_to_it(job):
    prefix = (*ADDRESS_LIMIT, *job.wrapper("--without", "proc-events"))
    job.workspace(configs.CORE_GO_OOM).run("plan", prefix=prefix, **job.user)
    assert [seen["source"] for seen in job.incident()["evidence"] if "exited with" in seen["text"]] == ["run"]


def test_a_core_that_panics_before_the_analysis_is_up_keeps_no_secret(job):
    workspace = job.workspace(configs.CORE_PANIC, init=False)
    environ = {"TF_LOG": "info", "TF_CLI_ARGS_plan": "-var=a=planted-value-1", "TFCORONER_LOG_TEXT": "true"}
    result = workspace.run("plan", "-var", "b=planted-value-2", env=environ, prefix=job.wrapper(), **job.user)
    assert (result.returncode, job.incident()["cause"]) == (11, "panic")
    assert b"CLI args" in job.bundle["logs/stderr.log"]
    assert b"planted-value" not in b"".join(job.bundle.values())


@both_ways
def test_success_and_ordinary_failure_add_nothing(job):
    workspace = job.workspace(HEALTHY)
    assert workspace.run(*APPLY, prefix=job.wrapper(), **job.user).stderr == ""
    (workspace.path / "main.tf").write_text("resource {{")
    wrapped, bare = (workspace.run("plan", prefix=prefix, **job.user) for prefix in (job.wrapper(), ()))
    assert (wrapped.returncode, wrapped.stdout, wrapped.stderr) == (bare.returncode, bare.stdout, bare.stderr)


def test_a_lingering_provider_adds_nothing(job, public, tmp_path):
    plugins = scripted_time_provider(public / f"{tmp_path.name}-plugins", LINGERS)
    result = job.workspace(SLOW_CALL % 0, plugin_dir=plugins).run(
        "validate", prefix=job.wrapper(), **job.user
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("redirection", ["2>&-", ">&-", "2>/dev/full"])
def test_the_bundle_is_written_when_the_verdict_cannot_be(job, redirection):
    prefix = ("sh", "-c", f'exec "$@" {redirection}', "sh", *job.wrapper())
    result = job.workspace(configs.PROVIDER_PANIC).run(*APPLY, prefix=prefix, **job.user)
    assert (result.returncode, job.incident()["cause"], "tfcoroner" in result.stdout) == (1, "panic", False)


def test_the_verdict_needs_no_folder_to_write_in(job):
    environ = {"HOME": "/proc/absent", "TMPDIR": "/proc/absent"}
    prefix = job.wrapper("--bundle-dir", "/proc/absent")
    result = job.workspace(configs.PROVIDER_PANIC).run(*APPLY, env=environ, prefix=prefix, **job.user)
    assert result.returncode == 1
    for words in "\nIncident 2", "is not stored", "Choose another --bundle-dir":
        assert words in result.stderr


def test_a_command_that_is_gone_just_as_it_is_first_seen_still_has_its_logs_read():
    with subprocess.Popen(["true"]) as gone:
        argv = ["terraform", "plan"]
    machine = CommandMachine(Settings(), Launch(gone.pid, argv, {"KEY": "planted-value"}, 0.0, {}, None))
    facts = {"start_ticks": 0, "comm": "terraform", "name": "terraform", "started": 0.0, "last_alive": 0.0}
    core = SeenProcess(process=ProcessRecord(pid=gone.pid, role="core", **facts), argv=machine.argv(gone.pid))
    setup = machine.set_up(core, late=True)
    assert (setup.logs.refused, setup.secrets) == (False, {"planted-value": "KEY"})
