"""Applies that finish some changes, with their state in a backend in the guest, and then outgrow a limit."""

import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support import backend
from tests.support.workspace import Workspace

FINISHED = 5
_DONE = f'resource "terraform_data" "done" {{ count = {FINISHED} }}\n'
# Unknown until the changes have finished, and then empty.
_AFTERWARDS = 'substr(join("", terraform_data.done[*].id), 0, 0)'
_PIPES = 16
_STEPS = 150


class Hog(NamedTuple):
    role: str
    config: str
    beside: str = ""
    """A script that runs in the background."""


HOGS = {
    # One read(2), which no signal but SIGKILL cuts short.
    "provider, fast": Hog("provider", f'data "local_file" "a" {{ filename = "large${{{_AFTERWARDS}}}" }}\n'),
    # Each call holds what it has read, and waits for more.
    "provider, slow": Hog(
        "provider",
        f'data "local_file" "a" {{\n  count = {_PIPES}\n'
        f'  filename = "pipe${{count.index}}${{{_AFTERWARDS}}}"\n}}\n',
        f"for n in $(seq 0 {_PIPES - 1}); do\n"
        "  exec {fd}> pipe$n; head -c 8M /dev/zero >&$fd; sleep 0.1\ndone",
    ),
    "core, fast": Hog("core", f'output "a" {{ value = length(file("large${{{_AFTERWARDS}}}")) }}\n'),
    # Core keeps each local value, and bcrypt takes its time.
    "core, slow": Hog(
        "core",
        f"locals {{\n  step0 = {_AFTERWARDS}\n"
        + "".join(
            f'  step{n + 1} = indent(1500000, "\\n${{bcrypt(substr(local.step{n}, 0, 0), 6)}}")\n'
            for n in range(_STEPS)
        )
        + f'}}\noutput "a" {{ value = local.step{_STEPS} == "" }}\n',
    ),
}


class Outcome(NamedTuple):
    saved: int
    is_locked: bool


class GuestBackend:
    """It listens on the same loopback port as one on the host, where the workspaces are initialised."""

    def __init__(self, guest, on_the_host):
        self._guest, self._config, port = guest, on_the_host.config, on_the_host.server_port
        self._curl = f"curl --silent http://127.0.0.1:{port}/"
        self._unit = f"backend-{port}"
        guest.put(Path(backend.__file__), "/srv/backend.py")
        serve = f"import backend, signal\nwith backend.remote_backend({port}): signal.pause()"
        guest.run(
            f"""
            systemd-run --quiet --collect --unit={self._unit} --working-directory=/srv python3 -c '{serve}'
            until {self._curl}; do sleep 0.3; done
            """
        )

    def config_of(self, hog):
        return self._config + _DONE + hog.config

    def prepare(self, folder, hog, *, with_verdict=True):
        """Returns a script for that folder. It applies a plan that was made on the host, to save time."""
        with tempfile.TemporaryDirectory() as scratch:
            Workspace(scratch, self.config_of(hog)).run("plan", "-out=plan").check_returncode()
            self._guest.write(f"{folder}/plan", Path(scratch, "plan").read_bytes())
        self._guest.run(f"cd {folder}; truncate -s 700M large; mkfifo -m 666 pipe{{0..{_PIPES - 1}}}")
        apply = f"terraform apply -no-color -parallelism={_PIPES + 1} plan"
        # Under emulation the verdict takes as long as all the rest.
        command = apply if with_verdict else f"sh -c '{apply}; kill -KILL $PPID'"
        return f"({hog.beside or 'true'}) > /dev/null 2>&1 &\ntfcoroner run --guard=memory -- {command}"

    def take_outcome(self):
        """Returns what the last run left, and empties the backend for the next."""
        answers = self._guest.run(
            f"""
            {self._curl} --request LOCK --output /dev/null --write-out '%{{http_code}}'
            {self._curl}; {self._curl} --request UNLOCK; {self._curl} --data ''
            """
        ).stdout
        resources = json.loads(answers[3:] or "{}").get("resources", [])
        saved = sum(len(one["instances"]) for one in resources if one["name"] == "done")
        return Outcome(saved, answers[:3] == "423")

    def close(self):
        self._guest.run(f"systemctl stop {self._unit}")


def finished_changes(output):
    return len(re.findall(rb"terraform_data\.done\[\d+\]: Creation complete", output))
