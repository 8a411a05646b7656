"""The command cannot tell that `run` is there."""

import os
import random
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.daemon import wait_for, wait_for_text
from tests.support.workspace import APPLY, Workspace
from tests.wrap.cancels import INTERRUPTED
from tests.wrap.jobs import patched, witnesses_of

COUNTS_SIGNALS = """
import signal
awaited = {signal.SIGINT, signal.SIGTERM, signal.SIGPWR, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
while (number := signal.sigwait(awaited)) != signal.SIGRTMIN:
    print(int(number), flush=True)
"""
WAITS_FOR_A_FILE = """
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "touch waiting; until [ -e go ]; do sleep 0.05; done" }
}
"""


def as_timeout_does(pid, number):
    os.kill(pid, number)
    os.killpg(pid, number)


def test_three_megabytes_of_random_bytes_pass_unchanged(wrapper):
    data = random.Random(5).randbytes(3 << 20)
    result = subprocess.run(
        [*wrapper, "sh", "-c", "exec 3>&2; tee /dev/fd/3"], input=data, capture_output=True
    )
    assert (result.returncode, result.stdout == data, result.stderr == data) == (0, True, True)


def test_streams_that_share_a_pipe_keep_their_order(wrapper):
    script = "for i in $(seq 200); do echo $i; echo $i >&2; done"
    output = subprocess.check_output([*wrapper, "sh", "-c", script], stderr=subprocess.STDOUT, text=True)
    assert output.split() == [str(number) for number in range(1, 201) for _ in "ab"]


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -9 $$"], -signal.SIGKILL),
        (["/no/such"], 127),
        (["/etc/passwd"], 126),
    ],
)
def test_the_status_is_the_commands(wrapper, command, status):
    result = subprocess.run([*wrapper, *command], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (status, int(status in (126, 127)))


@pytest.mark.parametrize(
    "probe", [["env"], ["ls", "/proc/self/fd"], ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]]
)
@pytest.mark.parametrize("through_a_shell", [True, False])
def test_the_environment_descriptors_and_signal_state_are_untouched(wrapper, probe, through_a_shell):
    # The launcher that pip installs is a shell script, and dash stops ignoring SIGCHLD.
    ignored = "HUP,INT" if through_a_shell else "HUP,INT,CHLD"
    wrapper = wrapper if through_a_shell else (sys.executable, "-m", "tfcoroner", *wrapper[1:])
    caller = ["env", f"--ignore-signal={ignored}", "--block-signal=USR1"]
    environ = {"PATH": "/usr/bin:/bin", "ODD": b"a\n\xff", "TF_VAR_a-b": "", "PWD": "/absent", "IFS": "A"}
    environ |= {"SHELLOPTS": "xtrace", "LONG": "a" * 120_000}
    with open(os.devnull) as extra:
        options = {"env": environ, "pass_fds": [extra.fileno()]}
        wrapped, bare = (
            subprocess.check_output([*caller, *prefix, *probe], **options)
            for prefix in ((*wrapper[:-1], "--no-tf-log", "--"), ())
        )
    assert wrapped == bare


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_stay_closed(wrapper, closing, tmp_path):
    probe = ["bash", "-c", "for fd in 0 1 2; do [ -e /dev/fd/$fd ] && open+=$fd; done; echo :$open >>found"]
    for prefix in wrapper, ():
        command = ["sh", "-c", f'exec "$@" {closing}', "sh", *prefix, *probe]
        subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True, check=True)
    wrapped, bare = (tmp_path / "found").read_text().split()
    assert wrapped == bare


@pytest.mark.parametrize("limits", [["--nofile=12"], ["--as=1000000000", "--stack=2000000000"]])
def test_the_command_runs_once_when_there_is_no_room_for_the_relay(wrapper, limits, tmp_path):
    command = ["prlimit", *limits, *wrapper, "sh", "-c", "env | grep -c ^TF_; exit 3"]
    result = subprocess.run(command, env={"TMPDIR": tmp_path}, capture_output=True, text=True)
    assert (result.returncode, result.stdout, list(tmp_path.iterdir())) == (3, "0\n", [])
    assert result.stderr.startswith("tfcoroner: the command runs unwatched: ")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGPWR])
@pytest.mark.parametrize("send", [os.kill, os.killpg, as_timeout_does])
def test_a_signal_arrives_exactly_once(wrapper, send, number):
    if send is as_timeout_does:
        # On a busy machine, this test can lose the processor between its two signals.
        wrapper = patched(wrapper, "witness.WITNESS_SECONDS = 2")
    command = [*wrapper, sys.executable, "-Sc", COUNTS_SIGNALS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as job:
        job.stdout.readline()
        send(job.pid, number)
        assert job.stdout.readline() == f"{number:d}\n"
        # The relay takes the lowest signal first, so a repeat would come before this one.
        job.send_signal(signal.SIGRTMIN)
        assert (job.stdout.read(), job.wait()) == ("", 0)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_an_interrupt_is_not_repeated_when_the_witness_is_lost(wrapper, blow):
    command = [*wrapper, sys.executable, "-Sc", COUNTS_SIGNALS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as job:
        job.stdout.readline()
        wait_for(lambda: witnesses_of(job))[0].send_signal(blow)
        os.killpg(job.pid, signal.SIGINT)
        assert job.stdout.readline() == "2\n"
        job.send_signal(signal.SIGRTMIN)
        assert (job.stdout.read(), job.wait()) == ("", 0)


def test_a_witness_that_is_killed_is_replaced(wrapper):
    command = [*wrapper, sys.executable, "-Sc", COUNTS_SIGNALS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as job:
        job.stdout.readline()
        [first] = wait_for(lambda: witnesses_of(job))
        first.kill()
        wait_for(lambda: set(witnesses_of(job)) - {first})
        wait_for(lambda: psutil.Process(job.pid).status() == psutil.STATUS_SLEEPING)
        job.send_signal(signal.SIGINT)
        assert job.stdout.readline() == "2\n"
        job.send_signal(signal.SIGRTMIN)


def test_a_cancel_just_before_the_command_starts_is_not_lost(wrapper):
    code = "start = relay.start_command\n"
    code += "relay.start_command = lambda *args: os.killpg(0, signal.SIGTERM) or start(*args)"
    command = [*patched(wrapper, code), "echo", "ran"]
    result = subprocess.run(command, capture_output=True, start_new_session=True)
    assert (result.returncode, result.stdout) == (-signal.SIGTERM, b"")


def test_a_signal_during_the_wait_for_a_verdict_leaves_the_status_and_no_file(wrapper, tmp_path):
    code = "from tfcoroner.wrap.analysis import main as analysis\n"
    code += "relay.HURRIED_SECONDS = 1; relay.ANALYSIS_SECONDS = 600\n"
    code += "analysis.report = lambda *_: os.write(2, b'judging\\n') and time.sleep(600)"
    command = [*patched(wrapper, code), "sh", "-c", "exit 3"]
    with subprocess.Popen(command, env={"TMPDIR": tmp_path}, stderr=subprocess.PIPE) as job:
        assert job.stderr.readline() == b"judging\n"
        job.terminate()
        assert (job.stderr.read(), job.wait(), list(tmp_path.iterdir())) == (b"", 3, [])


def test_sigkill_reaches_the_command_and_nothing_is_left_running(wrapper):
    with subprocess.Popen([*wrapper, "sh", "-c", "echo; exec sleep 60"], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        children = psutil.Process(job.pid).children()
        job.kill()
    assert len(children) == 3
    wait_for(lambda: all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in children))


def test_a_reader_that_leaves_gives_the_command_a_broken_pipe(wrapper):
    with subprocess.Popen([*wrapper, "yes"], stdout=subprocess.PIPE) as job:
        job.stdout.close()
        assert job.wait(60) == -signal.SIGPIPE


def test_a_background_process_does_not_hold_run_and_can_still_write(wrapper):
    script = "exec 3<&0; (read go <&3; echo late) & echo early"
    with subprocess.Popen(
        [*wrapper, "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as job:
        assert job.wait(60) == 0
        assert job.communicate(b"\n")[0] == b"early\nlate\n"


def test_a_background_process_outlives_a_cancel_and_no_helper_holds_the_jobs_files(wrapper, tmp_path):
    script = "exec 3<&0 9>&-; trap '' TERM; (read go <&3; echo late) &"
    command = ["sh", "-c", 'exec 9>lock; flock 9; exec "$@"', "sh", *wrapper, "sh", "-c", script]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as job:
        assert job.wait(60) == 0
        wait_for(lambda: subprocess.run(["flock", "-n", tmp_path / "lock", "true"]).returncode == 0)
        os.killpg(job.pid, signal.SIGTERM)
        assert job.communicate(b"\n") == (b"late\n", b"")


def test_a_background_process_gets_a_broken_pipe_when_its_reader_leaves(wrapper):
    script = "exec 3<&0; (read go <&3; yes >&2; echo $?) &"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*wrapper, "sh", "-c", script], **pipes) as job:
        assert job.wait(60) == 0
        job.stderr.close()
        job.stdin.close()
        assert job.stdout.read() == b"141\n"


def test_an_apply_finishes_when_the_analysis_is_killed(wrapper, tmp_path):
    job = Workspace(tmp_path, WAITS_FOR_A_FILE).start(*APPLY, prefix=wrapper, stdout=subprocess.PIPE)
    wait_for((tmp_path / "waiting").exists)
    helpers = [child for child in psutil.Process(job.pid).children() if child.name() != "terraform"]
    for helper in helpers:
        helper.kill()
    (tmp_path / "go").touch()
    assert len(helpers) == 2
    assert b"Apply complete!" in job.communicate(timeout=60)[0]
    assert job.returncode == 0


def in_tmux(folder, prefix):
    """What a person sees who approves an apply and then presses Ctrl-C."""
    workspace = Workspace(folder, WAITS_FOR_A_FILE)

    def tmux(*args):
        command = ["tmux", "-S", f"/tmp/tfcoroner-test-{os.getpid()}-{folder.name}", "-f", os.devnull, *args]
        return subprocess.check_output(
            command, env=workspace.env | {"LANG": "C.UTF-8"}, text=True, cwd=folder
        )

    def wait_for_screen(text):
        return wait_for(lambda: text in (screen := tmux("capture-pane", "-ep")) and screen, what=text)

    tmux("new-session", "-d", "-x", "70", "-y", "90", "bash --norc")
    try:
        (folder / "job").write_text(shlex.join([*prefix, workspace.tool, "apply"]))
        tmux("send-keys", "PS1=; clear; . ./job; echo status=$? | tee status", "Enter")
        wait_for_screen("Enter a value")
        tmux("send-keys", "yes", "Enter")
        wait_for_screen("Creating...")
        wait_for((folder / "waiting").exists)
        tmux("send-keys", "C-c")
        wait_for_screen("Interrupt received")
        wait_for_text(folder / "status", "status=")
        return wait_for_screen("status=1")
    finally:
        tmux("kill-server")


def test_the_prompt_and_ctrl_c_look_the_same_in_a_terminal(wrapper, tmp_path):
    wrapped, bare = in_tmux(tmp_path / "a", wrapper), in_tmux(tmp_path / "b", ())
    assert wrapped.count(INTERRUPTED) == 1
    assert "Two interrupts" not in wrapped
    # From there on, Terraform's own messages race each other and the clock.
    assert wrapped.partition("Creating...")[0] == bare.partition("Creating...")[0]
