"""Keeps the scripts around a stopping core from going on to their next command, and ends them after it.

A script that only waits for core is frozen. One that reads core's output, as Terragrunt does, must keep
reading, or core would block. It waits for the end of that output, so `run` holds the pipe open.
"""

import contextlib
import os
import signal
import stat
from itertools import pairwise

from tfcoroner.wrap.relay.processes import CoreProcess, Identity, JobProcess, link


class ScriptHold:
    def __init__(self) -> None:
        self.frozen: set[Identity] = set()
        self.readers: set[JobProcess] = set()
        """The scripts that run on, to pass on core's output."""
        self._outputs: set[str] = set()
        self._held_pipes: dict[str, int] = {}
        self._held_cores: set[Identity] = set()

    def hold(self, core: CoreProcess, all_cores: list[CoreProcess]) -> None:
        # What another core has started, such as a provisioner, is for that core to stop.
        is_nested = any(one.process in core.ancestors for one in all_cores)
        if is_nested or core.process.identity in self._held_cores:
            return
        self._held_cores.add(core.process.identity)
        pipes: dict[str, str] = {}
        waiting = []
        self._outputs.update(_outputs_of(core.process))
        for child, script in pairwise([core.process, *core.ancestors]):
            outputs, own = _outputs_of(child), _outputs_of(script)
            self._outputs.update(own)
            pipes |= {name: path for name, path in outputs.items() if name.startswith("pipe:")}
            read = _read_by(script).intersection(pipes)
            # A socket or a terminal that the script made for its child has no end that could be held.
            if read or any(name.startswith(("socket:", "/dev/pts/")) for name in outputs.keys() - own.keys()):
                self.readers.add(script)
                for name in read.difference(self._held_pipes):
                    with contextlib.suppress(OSError):
                        self._held_pipes[name] = os.open(pipes[name], os.O_WRONLY | os.O_NONBLOCK)
            elif all(one.identity != script.identity for one in self.readers):
                waiting.append(script)
        # The outermost comes first, since a shell with job control would go on if it saw its child stop.
        for script in reversed(waiting):
            self.frozen.add(script.identity)
            send_if_possible(script, signal.SIGSTOP)

    def end_scripts(self, others: list[JobProcess]) -> list[JobProcess]:
        """Sends SIGTERM to all but the rest of core's pipeline, such as `tee`, and returns that rest.

        SIGINT would not do: Bash goes on after one, if the command that it waited for did not die of it.
        """
        scripts = self.frozen | {one.identity for one in self.readers}
        pipeline: list[JobProcess] = []
        # The command's own input is no pipe of core's, so this never spares the whole job.
        while more := [
            one
            for one in others
            if one not in pipeline and one.identity not in scripts and self._reads_an_output(one)
        ]:
            pipeline += more
            self._outputs.update(name for one in more for name in _outputs_of(one))
        for process in others:
            if process not in pipeline:
                send_if_possible(process, signal.SIGTERM)
        self.frozen.clear()
        while self._held_pipes:
            os.close(self._held_pipes.popitem()[1])
        return pipeline

    def _reads_an_output(self, process: JobProcess) -> bool:
        name = link(process.pid, "fd/0")
        return name.startswith("pipe:") and name in self._outputs


def send_if_possible(process: JobProcess, number: int) -> None:
    with contextlib.suppress(OSError):
        process.send(number)


def _outputs_of(process: JobProcess) -> dict[str, str]:
    """Returns the names of its standard output and error, each with a path that leads there."""
    return {link(process.pid, f"fd/{fd}"): f"/proc/{process.pid}/fd/{fd}" for fd in (1, 2)}


def _read_by(process: JobProcess) -> set[str]:
    """Returns the names of all that it has open for reading."""
    found = set()
    with contextlib.suppress(OSError):
        for entry in list(os.scandir(f"/proc/{process.pid}/fd")):
            with contextlib.suppress(OSError):
                if entry.stat(follow_symlinks=False).st_mode & stat.S_IRUSR:
                    found.add(link(process.pid, f"fd/{entry.name}"))
    return found
