"""What `run` knows of its own command, however late it looks."""

import os
import shutil
import subprocess
import time

from tfcoroner.settings import Settings
from tfcoroner.wrap.analysis.command_machine import CommandMachine
from tfcoroner.wrap.relay.handover import Launch


def test_a_command_first_seen_as_it_dies_still_has_its_root_module(tmp_path, monkeypatch):
    (tmp_path / "net").mkdir()
    monkeypatch.chdir(tmp_path)
    argv = [str(shutil.copy("/bin/true", tmp_path / "terraform")), "-chdir=net", "apply"]
    environ = {"CI_JOB_ID": "1", "CI_PROJECT_DIR": str(tmp_path)}
    with subprocess.Popen(argv, env=environ) as command:
        os.waitid(os.P_PID, command.pid, os.WEXITED | os.WNOWAIT)
        machine = CommandMachine(Settings(), Launch(command.pid, argv, environ, time.monotonic(), {}, None))
        found = machine.set_up(machine.identify(command.pid, time.monotonic(), ()), late=True).root_module
    assert (found.directory, found.workspace) == ("net", "default")
