"""Real applies that are cancelled under `run --guard`. The state must be saved, and the lock must be free."""

import contextlib
import itertools
import json
import os
import re
import shlex
import signal
import subprocess
from datetime import datetime

import pytest

from tests.support import toolchain
from tests.support.daemon import TFCORONER, freeze, provider_in_call, wait_for, wait_for_text
from tests.support.workspace import APPLY, Workspace
from tests.wrap.cancels import INTERRUPTED, SYSTEMS, WITH_A_CALL_IN_FLIGHT, cancel_as, saved
from tests.wrap.jobs import follows_a_run, has_taken_its_signals, patched, terragrunt_apply
from tfcoroner.recovery.from_watching import RUN_KILLED

WAYS = ("directly", "in a script through tee", "under Terragrunt")
QUICK = {
    ("GitHub", "terraform", "in a script through tee"),
    ("Buildkite", "opentofu", "under Terragrunt"),
    ("GitLab", "terraform", "directly"),
}
SAY_WHEN_THE_ANALYSIS_HAS_THE_CANCEL = """
from tfcoroner.wrap.relay import feed
def send_and_say(channel, message, send=feed.send):
    send(channel, message)
    if "CancelSignal" in repr(message):
        os.write(1, b"the analysis has the cancel\\n")
feed.send = send_and_say
"""
MATRIX = [
    pytest.param(*case, marks=() if case in QUICK else pytest.mark.full)
    for case in itertools.product(SYSTEMS, ("terraform", "opentofu"), WAYS)
]


@pytest.fixture
def start(wrapper, backend, tmp_path):
    """Starts an apply, and returns when one change is finished and a provider is in the call for another."""
    with contextlib.ExitStack() as cleanup:

        def start_apply(way, *options, tool="terraform", variables=(), patch=None):
            config, core = backend.config + WITH_A_CALL_IN_FLIGHT, getattr(toolchain, tool)()
            workspace = Workspace(tmp_path / "unit", config, core, init=way != "under Terragrunt")
            command, env, folder = [workspace.tool, *APPLY], workspace.env, workspace.path
            if way == "under Terragrunt":
                (command, env), folder = terragrunt_apply(tmp_path, [workspace]), tmp_path
            elif way != "directly":
                command = ["bash", "-c", '"$@" 2>&1 | tee log; touch went-on', "bash", *command]
            job = subprocess.Popen(
                [*(patched(wrapper, patch) if patch else wrapper)[:-1], "--tf-log", *options, "--", *command],
                cwd=folder,
                env=env | dict(variables),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
            cleanup.enter_context(job)
            cleanup.callback(kill_group, job)
            wait_for(lambda: list(tmp_path.rglob("waiting")), 120)
            job.provider = provider_in_call(job)
            wait_for(lambda: follows_a_run(job), what="the analysis to see core")
            assert (bool(backend.lock), saved(backend)) == (True, [])
            return job

        yield start_apply


def kill_group(job):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(job.pid, signal.SIGKILL)


def kill_core(job):
    job.provider.parent().kill()


def ask(tmp_path, *words):
    command = [*TFCORONER, *words, "--json", "--state-dir", tmp_path / "state"]
    return json.loads(subprocess.check_output(command))


def incident_and_changes(tmp_path):
    [incident] = ask(tmp_path, "list")["incidents"]
    changes = ask(tmp_path, "recover", incident["id"])["changes"]
    return incident, {change["address"]: change["status"] for change in changes}


@pytest.mark.parametrize(("system", "tool", "way"), MATRIX)
def test_the_state_is_saved_and_the_lock_is_freed(start, backend, system, tool, way, tmp_path):
    variables, [(_, first_signal, _), *_] = SYSTEMS[system]
    job = start(way, "--guard", tool=tool, variables=variables)
    cancel_as(system, job)
    output = job.stdout.read()
    assert (job.returncode, backend.lock, "done" in saved(backend)) == (-first_signal, None, True), output
    assert (output.count(INTERRUPTED), output.count("was sent one SIGINT")) == (1, 1), output
    assert ("Plugin did not respond" in output, list(tmp_path.rglob("went-on"))) == (False, []), output


def test_a_cancel_that_taints_a_resource_says_so(start, tmp_path):
    job = start("in a script through tee", "--guard")
    job.send_signal(signal.SIGINT)
    output = " ".join(job.stdout.read().split())
    assert "The state has terraform_data.slow as tainted" in output
    incident, changes = incident_and_changes(tmp_path)
    assert (incident["cause"], incident["recovery"]["retry"], changes) == ("interrupted", "unsafe", {})


def test_the_lock_step_gives_the_times_to_compare_with(start, backend):
    job = start("directly")
    kill_core(job)
    output = " ".join(job.stdout.read().split())
    window = re.search(r"would have taken it between (.{23}) and (.{23}) UTC\.", output).groups()
    earliest, latest = (datetime.fromisoformat(f"{time}Z") for time in window)
    created = datetime.fromisoformat(json.loads(backend.lock)["Created"])
    assert earliest <= created <= latest


def test_a_provider_that_will_not_stop_is_ended_before_the_sigkill(start, backend, tmp_path):
    job = start("in a script through tee", "--guard", "--grace", "2s")
    freeze(job.provider)
    job.send_signal(signal.SIGINT)
    output = job.stdout.read()
    assert (job.wait(), backend.lock, "done" in saved(backend)) == (-signal.SIGINT, None, True), output
    assert f"a provider (pid {job.provider.pid}) was killed" in output
    incident, changes = incident_and_changes(tmp_path)
    assert (incident["cause"], changes) == ("interrupted", {"time_sleep.call": "unfinished"})
    assert "--guard" not in str(incident["advice"])


def test_an_unguarded_cancel_that_misses_core_gives_an_incident(start, backend, tmp_path):
    """These are GitHub's signals. Bash survives the first, and passes neither on."""
    job = start("in a script through tee")
    job.send_signal(signal.SIGINT)
    wait_for(lambda: has_taken_its_signals(job))
    job.terminate()
    assert (job.wait(), bool(backend.lock)) == (-signal.SIGTERM, True)
    incident, changes = incident_and_changes(tmp_path)
    assert (incident["cause"], incident["recovery"]["retry"]) == ("interrupted", "unsafe")
    assert "Core was still running when the job ended." in incident["summary"]
    assert (changes["random_uuid.done"], changes["time_sleep.call"]) == ("finished", "unfinished")
    assert "state_lock" in [hazard["kind"] for hazard in incident["hazards"]]
    assert f"Wait until core (pid {job.provider.ppid()} " in incident["recovery"]["steps"][0]["text"]
    assert sum("tfcoroner run --guard" in step for step in incident["advice"]) == 1


@pytest.mark.parametrize(("number", "suggestions"), [(signal.SIGTERM, 1), (signal.SIGINT, 0)])
def test_the_guard_is_suggested_only_if_it_would_have_helped(start, number, suggestions):
    """Providers die of SIGTERM. They ignore SIGINT, and so the stop is as orderly as the guard's."""
    job = start("directly")
    os.killpg(job.pid, number)
    job.wait()
    assert " ".join(job.stdout.read().split()).count("tfcoroner run --guard") == suggestions


def test_the_guard_is_suggested_when_the_sigkill_finds_core_still_waiting(start, tmp_path):
    job = start("directly", patch=SAY_WHEN_THE_ANALYSIS_HAS_THE_CANCEL)
    freeze(job.provider)
    os.killpg(job.pid, signal.SIGINT)
    assert any("the analysis has the cancel" in line for line in job.stdout)
    os.killpg(job.pid, signal.SIGKILL)
    job.stdout.read()
    incident, _ = incident_and_changes(tmp_path)
    assert "still running" not in incident["summary"]
    assert sum("tfcoroner run --guard" in step for step in incident["advice"]) == 1


@pytest.mark.parametrize(("kill", "gaps"), [(kill_group, [RUN_KILLED]), (kill_core, [])])
def test_the_list_may_lack_the_last_moment_only_if_run_is_killed_too(start, kill, gaps, tmp_path):
    job = start("directly")
    kill(job)
    job.stdout.read()
    incident, _ = incident_and_changes(tmp_path)
    assert incident["recovery"]["gaps"] == gaps


@pytest.mark.parametrize("options", [(), ("--guard",)])
def test_a_cancelled_command_that_ran_no_terraform_gives_no_incident(wrapper, options):
    command = [*wrapper[:-1], *options, "--", "sh", "-c", "echo ready; exec sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        job.stdout.readline()
        job.terminate()
        assert (job.stdout.read(), job.wait()) == (b"", -signal.SIGTERM)


class Terminal:
    def __init__(self, folder, env):
        self._folder, self._env = folder, env
        self._tmux("new-session", "-d", "-x", "200", "-y", "200", "bash --norc")

    def type(self, *keys):
        self._tmux("send-keys", *keys)

    def shows(self, text):
        return wait_for(lambda: text in (screen := self._tmux("capture-pane", "-p")) and screen, what=text)

    def close(self):
        self._tmux("kill-server")

    def _tmux(self, *args):
        command = ["tmux", "-S", f"/tmp/tfcoroner-test-{os.getpid()}-guard", "-f", os.devnull, *args]
        return subprocess.check_output(command, env=self._env, text=True, cwd=self._folder)


def test_prompts_ctrl_z_and_ctrl_c_work_at_a_terminal(wrapper, backend, tmp_path):
    workspace = Workspace(tmp_path, backend.config + WITH_A_CALL_IN_FLIGHT)
    # ssh and sudo ask so, on the terminal itself and with its echo off.
    script = (
        'read -sp "Passphrase: " word </dev/tty; echo "got ${word^^}"; "$0" apply | tee log; touch went-on'
    )
    (tmp_path / "job").write_text(
        shlex.join([*wrapper[:-1], "--guard", "bash", "-c", script, workspace.tool])
    )
    with contextlib.closing(Terminal(tmp_path, workspace.env)) as terminal:
        terminal.type("sh job", "Enter")
        terminal.shows("Passphrase:")
        terminal.type("sesame", "Enter")
        assert "sesame" not in terminal.shows("got SESAME")
        terminal.shows("Enter a value")
        terminal.type("C-z")
        terminal.shows("Stopped")
        terminal.type("fg", "Enter")
        terminal.shows("\nsh job")
        terminal.type("yes", "Enter")
        wait_for((tmp_path / "waiting").exists)
        terminal.type("C-c")
        terminal.shows("Interrupt received")
        terminal.type("echo back >status", "Enter")
        wait_for_text(tmp_path / "status", "back")
    assert (backend.lock, "done" in saved(backend), (tmp_path / "went-on").exists()) == (None, True, False)
    assert (tmp_path / "log").read_text().count("Interrupt received") == 1
