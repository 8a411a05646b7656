"""`run --deadline` interrupts each core once, so that the state is saved and the lock is freed."""

import shlex
import signal
import subprocess

import pytest
from click.testing import CliRunner

from tests.support import buildbot, toolchain
from tests.support.backend import remote_backend
from tests.support.daemon import freeze, provider_in_call, wait_for, wait_for_text
from tests.support.workspace import APPLY, Workspace
from tests.wrap.cancels import (
    INTERRUPTED,
    ONE_DONE_AND_ONE_SLOW,
    WITH_A_CALL_IN_FLIGHT,
    saved,
    stand_in_for_core,
)
from tests.wrap.jobs import follows_a_run, patched, terragrunt_apply
from tfcoroner.cli.run import command as run_command

# The deadline comes at an event, however slow the machine.
DUE_WHEN_TOLD = """
from tfcoroner.wrap.relay.deadline import Deadline
act = Deadline.act
def act_when_told(self):
    self.due = time.monotonic() + 0.02
    if os.path.exists("due"):
        act(self)
Deadline.act = act_when_told
"""
COUNTS_INTERRUPTS = """
n=0; trap 'n=$((n + 1)); echo interrupt $n' INT TERM; trap 'exit 0' USR1
echo ready; while :; do sleep 0.02; done
"""
SENT = "was sent one SIGINT"


@pytest.fixture
def due_when_told(wrapper):
    return patched((*wrapper[:-1], "--deadline", "0.01s", "--"), DUE_WHEN_TOLD)


@pytest.mark.parametrize(
    ("tool", "script", "status"),
    [
        (toolchain.terraform, None, 1),
        (toolchain.opentofu, '"$0" "$@" 2>&1 | tee log', 124),
    ],
)
def test_the_state_is_saved_and_the_lock_is_freed(due_when_told, backend, tool, script, status, tmp_path):
    workspace = Workspace(tmp_path, backend.config + ONE_DONE_AND_ONE_SLOW, tool())
    prefix = (*due_when_told, *(["sh", "-c", script] if script else []))
    job = workspace.start(*APPLY, prefix=prefix, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    wait_for((tmp_path / "waiting").exists)
    assert backend.lock
    (tmp_path / "due").touch()
    output = job.communicate()[0]
    assert (job.returncode, backend.lock, "done" in saved(backend)) == (status, None, True)
    assert (output.count(SENT), output.count(INTERRUPTED), "Two interrupts" in output) == (
        1,
        1,
        False,
    )
    assert "The state has terraform_data.slow as tainted" in " ".join(output.split())


@pytest.mark.parametrize("is_killed", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_stop_at_the_deadline_is_not_blamed_on_a_cancel(due_when_told, backend, is_killed, tmp_path):
    workspace = Workspace(tmp_path, backend.config + WITH_A_CALL_IN_FLIGHT)
    job = workspace.start(
        *APPLY, prefix=due_when_told, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    provider = provider_in_call(job)
    wait_for(lambda: follows_a_run(job), what="the analysis to see core")
    freeze(provider)
    (tmp_path / "due").touch()
    assert any("Interrupt received" in line for line in job.stdout)
    if is_killed:
        provider.parent().kill()
    provider.kill()
    said = " ".join(job.stdout.read().split())
    job.wait()
    assert "interrupted at its deadline" in said
    assert [one for one in ("had been cancelled", "Find who", "run --deadline") if one in said] == []


def test_each_terragrunt_unit_has_one_interrupt(due_when_told, tmp_path):
    with remote_backend() as first, remote_backend() as second:
        backends = {"a": first, "b": second}
        units = [
            Workspace(tmp_path / name, backend.config + ONE_DONE_AND_ONE_SLOW, init=False)
            for name, backend in backends.items()
        ]
        command, env = terragrunt_apply(tmp_path, units)
        with subprocess.Popen(
            [*due_when_told, *command],
            cwd=tmp_path,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as job:
            wait_for(lambda: len(list(tmp_path.rglob("waiting"))) == 2, 120)
            (tmp_path / "due").touch()
            output = job.stdout.read().decode()
        assert [(one.lock, "done" in saved(one)) for one in backends.values()] == [(None, True)] * 2
    assert (job.returncode, output.count(SENT), "Two interrupts" in output) == (1, 2, False)


def test_a_cancel_after_the_deadline_is_not_passed_on_as_a_second_interrupt(due_when_told, tmp_path):
    command = [*due_when_told, stand_in_for_core(tmp_path), "-c", COUNTS_INTERRUPTS]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as job:
        job.stdout.readline()
        (tmp_path / "due").touch()
        assert job.stdout.readline() == "interrupt 1\n"
        # The relay takes the lowest signal first.
        job.send_signal(signal.SIGINT)
        job.send_signal(signal.SIGUSR1)
        assert (job.stdout.read(), job.wait()) == ("", 124)


def test_the_deadline_sends_nothing_after_a_cancel(due_when_told, tmp_path):
    command = [*due_when_told, stand_in_for_core(tmp_path), "-c", COUNTS_INTERRUPTS]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as job:
        job.stdout.readline()
        job.terminate()
        assert job.stdout.readline() == "interrupt 1\n"
        (tmp_path / "due").touch()
        job.send_signal(signal.SIGUSR1)
        assert (job.stdout.read(), job.wait()) == ("", 0)


def test_only_the_core_behind_a_shim_is_interrupted(due_when_told, tmp_path):
    shim = stand_in_for_core(tmp_path)
    (tmp_path / "apply").write_text(
        'trap "echo ${BEHIND-the shim}; exit" INT\n'
        '[ "$BEHIND" ] || { BEHIND=core "$BASH" apply; exit; }\ntouch due; while :; do sleep 0.02; done'
    )
    result = subprocess.run([*due_when_told, shim, "apply"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr.count(SENT)) == ("core\n", 1)


def test_after_the_deadline_a_new_apply_is_interrupted_but_a_tidying_command_is_not(due_when_told, tmp_path):
    core = stand_in_for_core(tmp_path)
    (tmp_path / "apply").write_text("trap exit INT; for _ in $(seq 3000); do sleep 0.02; done; echo ran on")
    script = f"touch due; read answer; {core} apply; {core} state; echo $?"
    (tmp_path / "state").write_text("sleep 0.5; echo pushed")
    with (
        (tmp_path / "errors").open("w") as errors,
        subprocess.Popen(
            [*due_when_told, "sh", "-c", script],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as job,
    ):
        wait_for_text(tmp_path / "errors", "while no Terraform runs")
        assert (job.communicate(b"\n")[0], job.returncode) == (b"pushed\n0\n", 124)


def test_a_command_that_ends_in_time_is_left_alone(wrapper):
    result = subprocess.run([*wrapper[:-1], "--deadline", "55m", "--", "echo", "ran"], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"ran\n", b"")


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("55m", 3300), ("1h30m", 5400), ("1.5H", 5400), (" 1h 5 m ", 3900)]
)
def test_durations(text, seconds):
    assert run_command.make_context("run", ["--deadline", text, "true"]).params["deadline"] == seconds


@pytest.mark.parametrize("text", ["", "55", "0s", "-5m", "5d", "5ms", "1e3s", "721h", "soon"])
def test_what_is_no_duration_is_refused_with_examples(text):
    result = CliRunner().invoke(run_command, ["--deadline", text, "true"])
    assert (result.exit_code, "such as 90s, 55m or 1h30m" in result.output) == (2, True)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_under_buildbots_own_time_out(wrapper, tmp_path):
    """The same step, first with a deadline before Buildbot's time-out and then without."""
    with remote_backend() as spared, remote_backend() as killed:
        recipe = ""
        for name, backend, options in ("spared", spared, ["--deadline", "20s"]), ("killed", killed, []):
            workspace = Workspace(tmp_path / name, backend.config + ONE_DONE_AND_ONE_SLOW)
            step = shlex.join([*wrapper[:-1], *options, "--", workspace.tool, *APPLY]) + " 2>&1 | tee log"
            recipe += (
                f"factory.addStep(steps.ShellCommand(name={name!r}, maxTime=35, env={workspace.env!r},"
                f" workdir={str(workspace.path)!r}, command=['bash', '-o', 'pipefail', '-c', {step!r}]))\n"
            )
        first, second = buildbot.build(tmp_path / "buildbot", recipe)
        assert [(tmp_path / name / "waiting").exists() for name in ("spared", "killed")] == [True, True]
        assert (first["result"], SENT in first["log"], "timed out" in first["log"]) == (
            "failure",
            True,
            False,
        )
        assert (spared.lock, "done" in saved(spared)) == (None, True)
        assert ("command timed out" in second["log"], bool(killed.lock)) == (True, True)
