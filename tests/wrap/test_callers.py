"""`run` among the loops, pipes and readers that jobs put around Terraform."""

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import termios
import time

import psutil
import pytest

from tests.support.daemon import descendants, wait_for
from tests.support.workspace import APPLY, Workspace
from tests.wrap.jobs import patched
from tfcoroner.wrap.relay.descriptors import is_ready


def unread(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def test_ctrl_c_stops_a_loop_over_environments(wrapper, tmp_path):
    (tmp_path / "deploy.sh").write_text('#!/bin/sh\necho "$1"; [ "$1" = prod ] || read answer\n')
    (tmp_path / "deploy.sh").chmod(0o755)
    loop = ["bash", "-c", 'for e in dev prod; do "$@" ./deploy.sh $e; done', "bash", *wrapper]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(loop, cwd=tmp_path, start_new_session=True, **pipes) as job:
        assert job.stdout.readline() == b"dev\n"
        os.killpg(job.pid, signal.SIGINT)
        assert (job.stdout.read(), job.wait()) == (b"", -signal.SIGINT)


def test_ctrl_c_during_the_wait_for_a_verdict_stops_the_loop_too(wrapper):
    code = "from tfcoroner.wrap.analysis import main as analysis; relay.HURRIED_SECONDS = 0.5\n"
    code += "analysis.report = lambda *_, **__: os.write(2, b'judging\\n') and time.sleep(60)"
    loop = ["bash", "-c", 'for e in dev prod; do "$@" false; done', "bash", *patched(wrapper, code)]
    with subprocess.Popen(loop, start_new_session=True, stderr=subprocess.PIPE) as job:
        assert job.stderr.readline() == b"judging\n"
        os.killpg(job.pid, signal.SIGINT)
        assert (job.stderr.read(), job.wait()) == (b"", -signal.SIGINT)


def test_a_shell_sees_130_after_an_interrupt(wrapper):
    command = ["sh", "-c", '"$@"; echo $?', "sh", *wrapper, "sh", "-c", "kill -INT $$"]
    assert subprocess.check_output(command) == b"130\n"


def test_three_plans_that_share_a_slow_pipe_tear_no_line(wrapper, tmp_path):
    workspace = Workspace(tmp_path, 'resource "terraform_data" "a" { count = 250 }\n', init=False)
    source, inlet = os.pipe()
    fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, 8192)
    jobs = [workspace.start("plan", "-json", "-lock=false", prefix=wrapper, stdout=inlet) for _ in range(3)]
    os.close(inlet)
    # All three then have a backlog.
    wait_for(lambda: unread(source))
    wait_for(lambda: not any(descendants(job, "terraform") for job in jobs) or unread(source) > 4096)
    output = b""
    with open(source, "rb", buffering=0) as pipe:
        while data := pipe.read(1000):
            output += data
            time.sleep(0.002)
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert [json.loads(line)["type"] for line in output.splitlines()].count("planned_change") == 750


def test_a_stalled_reader_gets_all_of_the_state_after_sigterm(wrapper, tmp_path):
    workspace = Workspace(tmp_path, f'output "a" {{ value = "{"a" * 110_000}" }}\n', init=False)
    workspace.run(*APPLY).check_returncode()
    hurried = patched(wrapper, "relay.HURRIED_SECONDS = relay.LAST_OUTPUT_SECONDS = 0.1")
    with workspace.start("show", "-json", prefix=hurried, stdout=subprocess.PIPE) as job:
        wait_for(lambda: unread(job.stdout) and not descendants(job, "terraform"))
        job.terminate()
        # The stall outlasts all that `run` allows itself after a signal.
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(1)
        assert (job.stdout.read().decode(), job.wait()) == (workspace.run("show", "-json").stdout, 0)


def test_a_stalled_reader_does_not_keep_a_signal_from_ending_the_job(wrapper):
    command = [*wrapper, "head", "--bytes=100000", "/dev/zero"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        # A signal that comes before the command is reaped counts as the command's own.
        wait_for(lambda: unread(job.stdout) and not descendants(job, "head", with_zombies=True))
        job.terminate()
        assert (job.wait(60), len(job.stdout.read())) == (-signal.SIGTERM, 100_000)


def test_the_caller_sees_the_end_of_what_the_command_closes(wrapper):
    extra, inlet = os.pipe()
    command = [*wrapper, "bash", "-c", f"exec >&- {inlet}>&-; read answer"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, pass_fds=[inlet], **pipes) as job, open(extra, "rb") as other:
        os.close(inlet)
        assert (job.stdout.read(), other.read(), job.poll()) == (b"", b"", None)


def test_a_writer_gets_a_broken_pipe_when_the_command_closes_its_input(wrapper):
    command = [*wrapper, "sh", "-c", "exec <&-; exec sleep 60"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as job:
        is_broken = is_ready(job.stdin.fileno(), select.POLLERR, 50)
        job.terminate()
    assert is_broken


def test_stopping_the_group_and_going_on_loses_nothing(wrapper):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([*wrapper, "sh", "-c", "echo; cat"], process_group=0, **pipes) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGSTOP)
        wait_for(lambda: psutil.Process(job.pid).status() == psutil.STATUS_STOPPED)
        os.killpg(job.pid, signal.SIGCONT)
        assert (job.communicate(b"after\n")[0], job.returncode) == (b"after\n", 0)
