"""A job under `run`, whose Terraform waits at a prompt until the analysis has seen it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.support import toolchain
from tests.support.daemon import HOST_SAFE, provider_in_call, unpack, wait_for
from tests.support.diagnosis import assert_no_contradiction
from tests.support.users import hand_over
from tests.support.workspace import Workspace
from tfcoroner.host.descriptors import open_files

both_ways = pytest.mark.parametrize("job", ["ordinary", "privileged"], indirect=True)


def patched(wrapper, code):
    """The wrapper, with `code` run in it first."""
    imports = "import os, signal, time; from tfcoroner.wrap.relay import main as relay, witness"
    return sys.executable, "-c", f"{imports}\n{code}\nfrom tfcoroner.cli import main; main()", *wrapper[1:]


def witnesses_of(job):
    with contextlib.suppress(psutil.NoSuchProcess):
        return [child for child in psutil.Process(job.pid).children() if child.name() == "signal-witness"]
    return []


def has_taken_its_signals(job):
    with open(f"/proc/{job.pid}/status") as status:
        return "ShdPnd:\t0000000000000000" in status.read()


def follows_a_run(job):
    """The analysis, which has a session of its own, opens the private log once more for each run."""
    for child in psutil.Process(job.pid).children():
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(child.pid) == child.pid:
                files = (path for _, path in open_files(child.pid))
                return sum(bool(re.match(r"/tmp/tfcoroner-\w+\.log", path)) for path in files) > 1
    return False


def terragrunt_apply(folder, units):
    """The command and environment that apply these workspaces, which lie in `folder`, all at once."""
    for unit in units:
        (unit.path / "terragrunt.hcl").touch()
    mirror = f'filesystem_mirror {{ path = "{toolchain.plugin_dir()}" }}'
    (folder / "mirror.tfrc").write_text(f"provider_installation {{\n  {mirror}\n}}\n")
    env = units[0].env | {"HOME": str(folder), "TF_CLI_CONFIG_FILE": str(folder / "mirror.tfrc")}
    options = "--all", "--non-interactive", "--tf-path", units[0].tool, "--parallelism", str(len(units))
    return [str(toolchain.terragrunt()), "run", *options, "apply"], env


class _RememberingWorkspace(Workspace):
    def run(self, *args, **options):
        self.last_result = super().run(*args, **options)
        return self.last_result


class Job:
    def __init__(self, public, name, user):
        self.program, self.path, self.user = str(public / "bin" / "tfcoroner"), public / name, user
        self.options = () if user else ("--state-dir", str(self.path / "state"))
        self.process = None

    def workspace(self, config, tool=None, **options):
        self.space = hand_over(_RememberingWorkspace(self.path, config, tool, **options), self.user)
        return self.space

    def wrapper(self, *options):
        return self.program, "run", *HOST_SAFE, *self.options, "--bundle-dir", "kept", *options, "--"

    def incident(self, *other_logs):
        """The only one. `other_logs` are files to which the job sent a part of its output."""
        command = [self.program, "list", "--json", *self.options]
        listed = subprocess.check_output(command, env=self.space.env, **self.user)
        [incident] = json.loads(listed)["incidents"]
        self.bundle = unpack((self.path / "kept" / f"{incident['id']}.tar.gz").read_bytes())
        self._compare_with_diagnose(incident, [(self.path / name).read_text() for name in other_logs])
        return incident

    def start(self, *command, merged=False, prefix=(), options=()):
        self.process = subprocess.Popen(
            [*prefix, *self.wrapper("--tf-log", *options), *command],
            cwd=self.path,
            env=self.space.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merged else subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            **self.user,
        )
        self._output = {self.process.stdout: bytearray(), self.process.stderr: bytearray()}
        self._readers = [threading.Thread(target=self._read, args=[pipe]) for pipe in self._output if pipe]
        for reader in self._readers:
            reader.start()

    def start_script(self, script, **options):
        """Terraform is "$0"."""
        self.start("bash", "-c", script, self.space.tool, **options)

    def answer(self, text):
        """Answers core's prompt, once the analysis follows that run."""
        self.wait_until_core_is_seen()
        self.process.stdin.write(f"{text}\n".encode())

    def wait_until_core_is_seen(self):
        wait_for(lambda: follows_a_run(self.process), what="the analysis to see core")

    def go_on(self):
        """Answers the script's own `read`, once the analysis has seen the run before it end."""
        wait_for(lambda: not follows_a_run(self.process), what="the analysis to see core end")
        self.process.stdin.write(b"\n")

    def kill_provider(self):
        self.provider_in_call().kill()

    def kill_core(self):
        self.provider_in_call().parent().kill()

    def wait(self):
        status = self.process.wait(120)
        for reader in self._readers:
            reader.join()
        texts = (text.decode() for text in self._output.values())
        self.space.last_result = subprocess.CompletedProcess((), status, *texts)
        return self.space.last_result

    def stop(self):
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.stdin.close()
            self.process.wait()

    def _compare_with_diagnose(self, incident, other_texts):
        """On the job's log as it is downloaded, and on what it would be without `run`'s own words."""
        log = self.space.last_result.stdout + (self.space.last_result.stderr or "")
        start_of_verdict = r"\s+".join(map(re.escape, incident["summary"].split()[:4]))
        for text in log, re.split(start_of_verdict, log, maxsplit=1)[0]:
            assert_no_contradiction(incident, text, *other_texts)

    def provider_in_call(self):
        """For an apply of SLOW_CALL. Before the call, the provider that plans may still be there."""
        self.answer("yes")
        wait_for(lambda: b"Creating..." in self._output[self.process.stdout])
        return provider_in_call(self.process)

    def _read(self, pipe):
        with pipe:
            while data := pipe.read(1 << 16):
                self._output[pipe] += data
