"""Runs inside the guest. It applies one plan many times under one `run`, which makes each try cheap.

It serves the state itself, and prints a line of JSON for each try.
"""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from backend import remote_backend

END = "end of try:"


class Shell:
    """A shell in a unit of its own. It reads its commands from here."""

    def __init__(self, folder, properties, wrapper, ballast):
        self.unit = f"trial-{os.urandom(4).hex()}"
        self.process = subprocess.Popen(
            [
                *("systemd-run", "--quiet", "--collect", "--pipe", "--uid=runner", f"--unit={self.unit}"),
                *(f"--property={one}" for one in (f"WorkingDirectory={folder}", *properties)),
                *("env", "-i", "PATH=/usr/bin:/opt/tools/bin", f"HOME={folder}", "CHECKPOINT_DISABLE=1"),
                # Under emulation, making the certificates is much of a try.
                "TF_DISABLE_PLUGIN_TLS=1",
                *wrapper,
                "sh",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        # This cannot be reclaimed either, and is far cheaper than making Terraform itself large.
        file = f"/dev/shm/{self.unit}"
        print(f"exec 9> {file}; fallocate --length {ballast} {file}; rm {file}", file=self.process.stdin)

    def run(self, command):
        """Returns the status and the output. The status is None if the whole unit was killed."""
        print(f"({command}) < /dev/null; echo {END} $?", file=self.process.stdin, flush=True)
        output = ""
        for line in self.process.stdout:
            if END in line:
                return int(line.split()[-1]), output
            output += line
        return None, output

    def cgroup_file(self, name):
        return Path(f"/sys/fs/cgroup/system.slice/{self.unit}.service/{name}")

    def close(self):
        subprocess.run(["systemctl", "kill", "--signal=KILL", self.unit], capture_output=True)
        self.process.communicate()


@contextlib.contextmanager
def feeding(folder, pipes):
    """Gives each pipe 512 KiB in turn, at up to 20 MB/s, so that no one buffer grows by much."""

    def feed():
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            files = [opened.enter_context(open(f"{folder}/pipe{n}", "wb", 0)) for n in range(pipes)]
            for file in itertools.cycle(files):
                file.write(bytes(512 << 10))
                if is_over.wait(0.025):
                    return

    is_over = threading.Event()
    threading.Thread(target=feed, daemon=True).start()
    yield
    is_over.set()


def serve(folder, port, pipes):
    """Does as much for a single try that the test itself starts."""
    with remote_backend(port), feeding(folder, pipes):
        signal.pause()


def kernel_kills():
    return int(Path("/proc/vmstat").read_text().partition("\noom_kill ")[2].split()[0])


def main(folder, port, properties, wrapper, tries, pipes, ballast):
    shell = None
    with remote_backend(port) as backend:
        for command, limit in tries:
            shell = shell or Shell(folder, properties, wrapper, ballast)
            backend.state = backend.lock = None
            if limit:
                shell.run("true")
                shell.cgroup_file("memory.max").write_text(str(limit))
            kills = kernel_kills()
            with feeding(folder, pipes):
                status, output = shell.run(command)
            peak = shell.cgroup_file("memory.peak")
            result = {
                "status": status,
                "output": output,
                "state": (backend.state or b"").decode(),
                "is_locked": backend.lock is not None,
                "kernel_kills": kernel_kills() - kills,
                "peak": int(peak.read_text()) if peak.exists() else None,
            }
            print(json.dumps(result), flush=True)
            if status is None:
                shell = shell.close()
        if shell:
            shell.close()


if __name__ == "__main__":
    main(**json.load(sys.stdin))
