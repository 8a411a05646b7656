"""Nothing that goes wrong while `run` starts may stop a job, or keep one from stopping."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.daemon import TFCORONER


@pytest.mark.parametrize(
    ("options", "environ", "words"),
    [
        (["--bundle-dir", "a-file"], {}, "--bundle-dir names 'a-file', which is not a folder"),
        (["--state-dir", "a-file"], {}, "--state-dir names 'a-file', which is not a folder"),
        (["--config", "a-file"], {}, "a-file"),
        (["--config", "absent"], {}, "absent"),
        (["--config", "."], {}, "runs unwatched"),
        (["--without", "nonsense"], {}, "nonsense"),
        (["--grace", "30s"], {}, "--grace does nothing without --guard"),
        ([], {"TFCORONER_MAX_QUEUE": "x"}, "a setting is ignored. Bad max_queue in TFCORONER_MAX_QUEUE"),
        ([], {"TFCORONER_UPLOAD_ULR": "s3://a"}, "Did you mean TFCORONER_UPLOAD_URL?"),
        ([], {"TFCORONER_CONFIG": "a-file"}, "a-file"),
    ],
)
@pytest.mark.parametrize("status", [0, 3])
def test_a_bad_folder_or_setting_gives_one_warning(wrapper, options, environ, words, status, tmp_path):
    (tmp_path / "a-file").write_text("not = = TOML")
    command = [*wrapper[:-1], *options, "--", "sh", "-c", f"echo ran; exit {status}"]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | environ, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (status, "ran\n")
    [warning] = result.stderr.splitlines()
    assert (warning.startswith("tfcoroner: "), words in warning) == (True, True), warning


@pytest.mark.parametrize("name", ["PYTHONHOME", "PYTHONPATH", "PYTHONINSPECT", "PYTHONVERBOSE"])
def test_the_jobs_python_settings_reach_only_the_job(wrapper, name, tmp_path):
    for module in "click", "signal", "sitecustomize":
        (tmp_path / f"{module}.py").write_text("import os; os._exit(9)")
    result = subprocess.run(
        [*wrapper, "printenv", name], env={name: tmp_path}, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{tmp_path}\n", "")


def test_it_starts_through_a_link_and_under_its_own_name(wrapper, tmp_path):
    (tmp_path / "a link").symlink_to(TFCORONER[0])
    command = ["./a link", *wrapper[1:], "sh", "-c", "cat /proc/$PPID/comm"]
    assert subprocess.check_output(command, cwd=tmp_path) == b"tfcoroner\n"


@pytest.mark.parametrize("shell", [["dash"], ["bash", "--posix"]])
def test_it_starts_from_a_users_own_folder_under_either_shell(wrapper, shell, tmp_path):
    """As `pip install --user` lays it out, with a Python that has no tfcoroner of its own."""
    prefix, launcher = tmp_path / "a user", Path(TFCORONER[0])
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").symlink_to(Path(sys.prefix, "lib"))
    shutil.copy(launcher, prefix / "bin")
    rest = launcher.with_name("python-tfcoroner").read_text().partition("\n")[2]
    (prefix / "bin" / "python-tfcoroner").write_text(f"#!{os.path.realpath(sys.executable)}\n{rest}")
    command = [*shell, prefix / "bin" / "tfcoroner", *wrapper[1:-1], "--no-tf-log", "--", "/usr/bin/env"]
    assert subprocess.check_output(command, env={"PYTHONHOME": "/absent"}) == b"PYTHONHOME=/absent\n"


def test_it_starts_in_a_folder_that_is_gone(wrapper, tmp_path):
    script = 'mkdir gone; cd gone; rmdir ../gone; exec "$@"'
    command = ["bash", "-c", script, "bash", *wrapper, "echo", "ran"]
    result = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE)
    assert (result.returncode, result.stdout) == (0, b"ran\n")


@pytest.mark.parametrize("tries", [12, pytest.param(300, marks=pytest.mark.full)])
def test_ctrl_c_at_any_moment_of_the_start_stops_it_without_a_word(wrapper, tries):
    def start():
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*wrapper, "cat", "/proc/self/comm", "-"]
        return subprocess.Popen(command, start_new_session=True, **pipes)

    began = time.monotonic()
    with start() as job:
        job.stdout.readline()
        whole_start = time.monotonic() - began
    for number in range(tries):
        with start() as job:
            # Any moment must do. The early ones are dense, since Python's own start is brief.
            time.sleep(whole_start * (number / tries) ** 2)
            os.killpg(job.pid, signal.SIGINT)
            assert (job.wait(60), job.stderr.read()) == (-signal.SIGINT, b""), number


def test_the_command_does_not_wait_for_what_only_the_analysis_needs(wrapper):
    code = "import os, sys; from tfcoroner.wrap.relay import main as relay\n"
    code += "relay.start_analysis = lambda *_: print(*sys.modules, flush=True) or os._exit(0)\n"
    command = [sys.executable, "-c", f"{code}import tfcoroner.__main__", *wrapper[1:], "true"]
    loaded = subprocess.check_output(command, text=True).split()
    assert "tfcoroner.wrap.relay.main" in loaded
    assert not {"click", "msgspec", "psutil", "logging", "tfcoroner.settings"}.intersection(loaded)
