"""A CI job in a checkout of its own, and a person who follows what `recover` prints."""

import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import psutil

from tests.support import toolchain
from tests.support.daemon import HOST_SAFE, TFCORONER, descendants, freeze, wait_for

RUN = f"tfcoroner run {' '.join(HOST_SAFE)}"
APPLY = "apply -auto-approve -input=false"


class Pipeline:
    def __init__(self, folder, tool="terraform", plugins=toolchain.PROVIDERS, env=None, mirror=None):
        self.tool, self.checkout, self.log_path = tool, folder / "checkout", folder / "job.log"
        self.checkout.mkdir(parents=True)
        self._jobs = []
        mirror = f'filesystem_mirror {{ path = "{mirror or toolchain.plugin_dir(plugins)}" }}'
        (folder / ".terraformrc").write_text(f"provider_installation {{\n  {mirror}\n}}\n")
        programs = toolchain.terraform(), toolchain.opentofu(), toolchain.terragrunt(), *TFCORONER
        folders = [str(Path(program).parent) for program in programs]
        self.env = {
            "PATH": ":".join([*folders, "/usr/bin", "/bin"]),
            "HOME": str(folder),
            "CHECKPOINT_DISABLE": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "TG_TF_PATH": tool,
            "TFCORONER_CONFIG": os.devnull,
            "TFCORONER_STATE_DIR": str(folder / "state"),
            "CI_JOB_ID": "1",
            "CI_PROJECT_PATH": "team/infra",
            "CI_PROJECT_DIR": str(self.checkout),
        } | (env or {})

    def add(self, name, config, *, as_unit=False):
        (self.checkout / name).mkdir()
        (self.checkout / name / "main.tf").write_text(config)
        if as_unit:
            (self.checkout / name / "terragrunt.hcl").write_text("")
        self.core(name, "init")

    def core(self, name, words):
        is_unit = (self.checkout / name / "terragrunt.hcl").exists()
        return self.output(f"cd {name} && {'terragrunt' if is_unit else self.tool} {words}")

    def shell(self, command, answer="yes"):
        return subprocess.run(
            ["bash", "-c", command],
            cwd=self.checkout,
            env=self.env,
            input=f"{answer}\n",
            capture_output=True,
            text=True,
        )

    def output(self, command):
        result = self.shell(command)
        assert result.returncode == 0, (command, result.stdout, result.stderr)
        return result.stdout

    def json(self, arguments):
        return json.loads(self.output(f"tfcoroner {arguments} --json"))

    def incidents(self):
        return self.json("list")["incidents"]

    def start(self, command):
        """As a runner does: in a group of its own, with a pipe for its log."""
        with self.log_path.open("wb") as log:
            self._runner = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
        with self._runner.stdin as pipe:
            self.job = subprocess.Popen(
                ["bash", "-c", f"exec {command}"],
                cwd=self.checkout,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            )
        self._jobs.append(self.job)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition):
        def has_come():
            assert self.job.poll() is None, self.log
            return condition(self.log)

        wait_for(has_come, 600, "the job to get that far")

    def cores(self):
        return [
            one
            for one in (psutil.Process(self.job.pid), *descendants(self.job, self.tool))
            if one.name() == self.tool
        ]

    def providers(self, name=""):
        return descendants(self.job, f"terraform-provider-{name}")

    def wait_until_watched(self):
        """`run` starts its analysis beside the command, and on a busy machine that takes seconds."""
        wait_for(lambda: self.job.poll() is not None or self._is_watched(), what="the analysis to come up")

    def _is_watched(self):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            waits = (Path(f"/proc/{one.pid}/wchan").read_text() for one in descendants(self.job, "tfcoroner"))
            return any("epoll" in wait for wait in waits)
        return False

    def cancel(self, number=signal.SIGTERM):
        os.killpg(self.job.pid, number)

    def cancel_before_providers_can_answer(self):
        """On a busy machine, core's request to stop can otherwise reach a provider before the signal does."""
        core = self.cores()[-1]
        freeze(core)
        self.cancel()
        wait_for(lambda: not self.providers(), what="the providers to die")
        core.send_signal(signal.SIGCONT)

    def wait(self):
        self._runner.wait(600)
        return self.job.wait(600)

    def end_the_log(self, line="ERROR: Job failed: exit code {}"):
        """Adds the status, as a runner does at the end of a failed job's log."""
        status = self.wait()
        last = line.format(status if status >= 0 else 128 - status) + "\n"
        if status and not self.log.endswith(last):
            with self.log_path.open("a") as log:
                log.write(last)

    def close(self):
        """Ends each job's whole session, since the guard gives the command a group of its own."""
        while self._jobs:
            job = self._jobs.pop()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
            subprocess.run(["pkill", "-KILL", "--session", str(job.pid)])
            job.wait()

    def recorded(self, name):
        """What the state has, as addresses and IDs."""
        state = json.loads(self.core(name, "state pull").strip() or "{}")
        return {
            (f"{resource['type']}.{resource['name']}[{one.get('index_key')}]", one["attributes"]["id"])
            for resource in state.get("resources", [])
            for one in resource["instances"]
        }

    def follow(self, arguments, flags=""):
        """Runs each command that `recover` prints, but declines the apply. Returns the last one's output."""
        printed, lock_id, said = self.output(f"tfcoroner recover {arguments}"), None, ""
        for command in re.findall(r"^ {5}(\S.*)", printed, re.MULTILINE):
            applies = re.search(r" (apply|destroy)\b", command)
            filled = command.replace("LOCK_ID", str(lock_id)).replace("JOB_FLAGS", flags)
            result = self.shell(filled, "no" if applies else "yes")
            said = re.sub(r"\x1b\[[\d;]*m", "", result.stdout + result.stderr)
            if lock_id is None and (lock := re.search(r"Lock Info:\n.*ID: +(\S+)", said)):
                lock_id = lock[1]
            else:
                assert result.returncode == 0 or (applies and "cancelled." in said), (command, said, printed)
        return said
