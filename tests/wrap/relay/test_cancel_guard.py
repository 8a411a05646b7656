"""`run --guard` turns every cancel into an orderly stop. Bash stands in for core, and counts its signals."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.daemon import wait_for
from tests.wrap.cancels import stand_in_for_core
from tests.wrap.jobs import has_taken_its_signals, witnesses_of
from tfcoroner.wrap.relay.cancel_guard import grace_in

# It stops only when it is told to, so that a second signal would have the time to show.
CORE = """
for name in INT TERM HUP; do trap "echo $name" $name; done
echo ready; until [ -e stop ]; do sleep 0.02; done; echo saved
"""
READS_ITS_OUTPUT = """
import subprocess
core = subprocess.Popen(["./terraform", "apply"], stdout=subprocess.PIPE, text=True)
for line in core.stdout:
    print(line, end="", flush=True)
print("next")
"""
SCRIPTS = {
    "alone": ["./terraform", "apply"],
    "through tee": ["bash", "-c", "./terraform apply | tee log; echo next"],
    "in a group through tee": ["sh", "-c", "{ ./terraform apply; echo next; } | tee log; echo next"],
    "in the background": ["bash", "-c", "env --default-signal ./terraform apply & wait; echo next"],
    "under timeout": ["bash", "-c", "timeout 600 ./terraform apply; echo next"],
    "under a reader": ["bash", "-c", f"{sys.executable} -Sc {shlex.quote(READS_ITS_OUTPUT)}; echo next"],
}


@pytest.fixture
def start(wrapper, tmp_path):
    stand_in_for_core(tmp_path)
    (tmp_path / "apply").write_text(CORE)
    with contextlib.ExitStack() as cleanup:

        def start_job(*command, prefix=()):
            job = subprocess.Popen(
                [*prefix, *wrapper[:-1], "--guard=cancel", "--", *command],
                cwd=tmp_path,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,
            )
            cleanup.enter_context(job)
            cleanup.callback(job.kill)
            assert job.stdout.readline() == "ready\n"
            return job

        yield start_job


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    ("script", "send", "number"),
    [
        ("alone", os.killpg, signal.SIGINT),
        ("alone", os.kill, signal.SIGHUP),
        ("through tee", os.kill, signal.SIGINT),
        ("through tee", os.killpg, signal.SIGHUP),
        *((script, os.killpg, signal.SIGTERM) for script in list(SCRIPTS)[2:]),
    ],
)
def test_core_gets_one_interrupt_and_the_script_goes_no_further(start, script, send, number, tmp_path):
    job = start(*SCRIPTS[script])
    send(job.pid, number)
    assert job.stdout.readline() == "INT\n"
    for again in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        send(job.pid, again)
        wait_for(lambda: has_taken_its_signals(job))
    (tmp_path / "stop").touch()
    assert (job.stdout.read(), job.wait()) == ("saved\n", -number)


def test_the_scripts_exit_trap_runs_after_core_has_stopped(start, tmp_path):
    job = start("bash", "-c", "trap 'sleep 0.2; echo tidied' EXIT; ./terraform apply; echo next")
    job.terminate()
    assert job.stdout.readline() == "INT\n"
    (tmp_path / "stop").touch()
    assert job.stdout.read() == "saved\ntidied\n"


def test_what_core_needs_to_reach_its_backend_lives_as_long_as_core(start, tmp_path):
    job = start("bash", "-c", "sleep 600 & ./terraform apply; echo next")
    [tunnel] = wait_for(
        lambda: [one for one in psutil.Process(job.pid).children(recursive=True) if "600" in one.cmdline()]
    )
    os.killpg(job.pid, signal.SIGTERM)
    assert (job.stdout.readline(), tunnel.status()) == ("INT\n", psutil.STATUS_SLEEPING)
    (tmp_path / "stop").touch()
    wait_for(lambda: is_gone(tunnel))


def test_a_cancel_between_two_runs_ends_the_script(start):
    job = start("bash", "-c", "echo ready; sleep 600; ./terraform apply")
    job.send_signal(signal.SIGINT)
    assert (job.stdout.read(), job.wait()) == ("", -signal.SIGINT)


def test_a_script_that_ignores_the_cancel_cannot_finish_another_apply(start, tmp_path):
    (tmp_path / "destroy").write_text("trap exit INT; for _ in $(seq 3000); do sleep 0.02; done; echo ran on")
    job = start("bash", "-c", "trap 'kill $!' TERM; sleep 600 & echo ready; wait; ./terraform destroy")
    job.terminate()
    assert (job.stdout.read(), job.wait()) == ("", -signal.SIGTERM)


def test_a_core_that_was_signalled_directly_gets_no_second_signal(start, tmp_path):
    """systemd, Jenkins and GitLab's Docker executor signal every process of the job."""
    job = start(*SCRIPTS["alone"])
    [witness] = wait_for(lambda: witnesses_of(job))
    os.killpg(witness.pid, signal.SIGTERM)
    assert job.stdout.readline() == "TERM\n"
    job.terminate()
    # This one is passed on only after the cancel has been dealt with.
    wait_for(lambda: has_taken_its_signals(job))
    job.send_signal(signal.SIGWINCH)
    wait_for(lambda: has_taken_its_signals(job))
    (tmp_path / "stop").touch()
    assert (job.stdout.read(), job.wait()) == ("saved\n", -signal.SIGTERM)


def test_core_gets_no_broken_pipe_when_the_cancel_ends_the_reader_of_run(start, tmp_path):
    (tmp_path / "apply").write_text(
        "trap 'seq 100000 && touch saved; exit' INT; echo ready; while :; do sleep 0.02; done"
    )
    job = start(*SCRIPTS["alone"], prefix=["bash", "-c", '"$@" | tee log', "bash"])
    os.killpg(job.pid, signal.SIGTERM)
    wait_for((tmp_path / "saved").exists)


def test_without_a_cancel_a_reader_that_leaves_still_breaks_the_pipe(start):
    job = start("yes", "ready")
    job.stdout.close()
    assert job.wait(60) == -signal.SIGPIPE


def test_a_hang_up_under_nohup_is_no_cancel(start, tmp_path):
    job = start(*SCRIPTS["through tee"], prefix=["env", "--ignore-signal=HUP"])
    job.send_signal(signal.SIGHUP)
    wait_for(lambda: has_taken_its_signals(job))
    (tmp_path / "stop").touch()
    assert (job.stdout.read(), job.wait()) == ("saved\nnext\n", 0)


def test_a_core_that_outlives_its_script_is_still_guarded(start, tmp_path):
    job = start(
        "bash", "-c", "env --default-signal ./terraform apply & until [ -e leave ]; do sleep 0.02; done"
    )
    [script] = [one for one in psutil.Process(job.pid).children() if one.name() == "bash"]
    (tmp_path / "leave").touch()
    wait_for(lambda: is_gone(script))
    os.killpg(job.pid, signal.SIGTERM)
    assert job.stdout.readline() == "INT\n"
    (tmp_path / "stop").touch()
    assert (job.stdout.read(), job.wait()) == ("saved\n", -signal.SIGTERM)


@pytest.mark.parametrize(
    ("send", "before"), [(os.killpg, None), (os.kill, "a cancel"), (os.killpg, "the witness's death")]
)
def test_sigkill_ends_everything(start, send, before):
    job = start(*SCRIPTS["through tee"])
    if before == "a cancel":
        job.terminate()
        assert job.stdout.readline() == "INT\n"
    elif before:
        [first] = wait_for(lambda: witnesses_of(job))
        first.kill()
        wait_for(lambda: set(witnesses_of(job)) - {first})
    everything = psutil.Process(job.pid).children(recursive=True)
    send(job.pid, signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, everything)))


@pytest.mark.parametrize(
    ("environ", "seconds"),
    [
        ({"GITHUB_ACTIONS": "true"}, 10),
        ({"GITLAB_CI": "true", "CI_SHARED_ENVIRONMENT": "true"}, 600),
        ({"GITLAB_CI": "true", "CI_DISPOSABLE_ENVIRONMENT": "true"}, 10),
    ],
)
def test_the_time_that_each_system_gives(environ, seconds):
    assert grace_in(environ) == seconds
