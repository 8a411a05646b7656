"""Applies that finish some changes, with their state in a backend in the guest, and then outgrow a limit."""

import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support import backend
from tests.support.guest import REPOSITORY
from tests.support.workspace import Workspace

FINISHED = 5
GUARDED = "tfcoroner run --guard=memory --"
APPLY_PLAN = "terraform apply -no-color plan"
_DONE = f'resource "terraform_data" "done" {{ count = {FINISHED} }}\n'
# Unknown until the changes have finished, and then empty.
_AFTERWARDS = 'substr(join("", terraform_data.done[*].id), 0, 0)'
_PIPES = 8


class Workload(NamedTuple):
    role: str
    """What grows."""
    config: str
    pipes: int = 0
    """How many pipes it reads, which must be fed."""


def _provider_reads(name):
    return Workload("provider", f'data "local_file" "a" {{ filename = "{name}${{{_AFTERWARDS}}}" }}\n')


def _core_reads(name, output="a"):
    return Workload("core", f'output "{output}" {{ value = file("{name}${{{_AFTERWARDS}}}") == "" }}\n')


HOGS = {
    # One read(2), which not even SIGKILL cuts short.
    "provider, fast": _provider_reads("/dev/shm/large"),
    # Each call holds what it has read, and waits for more.
    "provider, slow": Workload(
        "provider",
        f'data "local_file" "a" {{\n  count = {_PIPES}\n'
        f'  filename = "pipe${{count.index}}${{{_AFTERWARDS}}}"\n}}\n',
        _PIPES,
    ),
    "core, fast": _core_reads("/dev/shm/large"),
    "core, slow": Workload(
        "core", "".join(_core_reads(f"pipe{n}", f"a{n}").config for n in range(_PIPES)), _PIPES
    ),
}
SPIKES = {"provider": _provider_reads("/dev/shm/tiny"), "core": _core_reads("/dev/shm/small")}
"""These finish. With GOGC=off, each has the same peak every time."""


class Outcome(NamedTuple):
    status: int | None
    """None if the whole job was killed."""
    output: str
    state: str
    is_locked: bool
    kernel_kills: int = 0
    peak: int | None = None

    @property
    def has_every_change(self):
        resources = json.loads(self.state or "{}").get("resources", [])
        return sum(len(one["instances"]) for one in resources if one["name"] == "done") == FINISHED

    @property
    def was_stopped(self):
        return "memory is about to run out" in self.output

    @property
    def has_the_guards_verdict(self):
        return "The memory guard stopped the run" in " ".join(self.output.split())


class Planned:
    """A folder in the guest with a saved plan, which is made on the host to save time."""

    def __init__(self, guest, workload, make_job):
        """`make_job` takes the configuration, and returns a job whose folder is ready."""
        self._guest, self._workload = guest, workload
        with backend.remote_backend() as on_the_host, tempfile.TemporaryDirectory() as scratch:
            config, self._port = on_the_host.config + _DONE + workload.config, on_the_host.server_port
            self.job = make_job(config)
            workspace, lock = Workspace(scratch, config), Path(scratch, ".terraform.lock.hcl")
            # Checking the provider's hash would be most of a try.
            lock.touch()
            lock.write_text(re.sub(r"hashes = \[[^]]*]", "", lock.read_text()))
            workspace.run("plan", "-out=plan").check_returncode()
            for made in lock, Path(scratch, "plan"):
                guest.write(f"{self.job.folder}/{made.name}", made.read_bytes())
        for script in Path(backend.__file__), REPOSITORY / "tests/guest/inside/guard_trials.py":
            guest.put(script, f"/srv/{script.name}")
        guest.run(
            f"""
            cd {self.job.folder}; mkfifo -m 666 pipe{{0..{_PIPES - 1}}}
            # Cached outside the job's cgroup, the programs stay put, so QEMU translates them only once.
            cat /opt/tools/bin/terraform $(find -L .terraform -name 'terraform-provider-*') > /dev/null
            # In tmpfs, a hole is read at full speed, and takes no page cache.
            truncate -s 900M /dev/shm/large; truncate -s 1M /dev/shm/small; truncate -s 100K /dev/shm/tiny
            """
        )

    def try_many(self, tries, *properties, ballast, wrapper=GUARDED):
        """Each try is a command, and a new `memory.max` or None. The job holds `ballast` bytes in tmpfs."""
        task = {"folder": self.job.folder, "port": self._port, "pipes": self._workload.pipes}
        task |= {"properties": properties, "wrapper": wrapper.split(), "tries": tries, "ballast": ballast}
        lines = self._guest.run(
            "python3 /srv/guard_trials.py", 180 * len(tries), stdin=json.dumps(task).encode()
        ).stdout
        return [Outcome(**json.loads(line)) for line in lines.splitlines()]

    def try_once(self, run):
        """Serves the state while `run` runs the job its own way. That returns the status and the output."""
        unit, curl = f"backend-{self._port}", f"curl --silent http://127.0.0.1:{self._port}/"
        arguments = f'"{self.job.folder}", {self._port}, {self._workload.pipes}'
        serve = f"import guard_trials; guard_trials.serve({arguments})"
        self._guest.run(
            f"""
            systemd-run --quiet --collect --unit={unit} --working-directory=/srv python3 -c '{serve}'
            until {curl}; do sleep 0.3; done
            """
        )
        status, output = run()
        ask_for_the_lock = f"{curl} --request LOCK --output /dev/null --write-out '%{{http_code}}'"
        answers = self._guest.run(f"{ask_for_the_lock}; {curl}; systemctl stop {unit}").stdout
        return Outcome(status, output, answers[3:], is_locked=answers[:3] == "423")
