"""A real daemon on the host. It watches only this process's descendants, and no kernel log."""

import contextlib
import io
import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import time
import urllib.request
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

TFCORONER = (str(Path(sys.executable).with_name("tfcoroner")),)
HOST_SAFE = ("--without", "kmsg", "--without", "journal", "--without", "ebpf")


def wait_for(condition, seconds=60, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what}"
        time.sleep(0.02)
    return result


def wait_for_text(path, text):
    wait_for(lambda: Path(path).exists() and text in Path(path).read_text(errors="replace"), what=repr(text))


def descendants(process, prefix, *, with_zombies=False):
    """The live descendants of a process that a test started, whose names begin with `prefix`."""
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        try:
            if child.name().startswith(prefix) and (with_zombies or child.status() != psutil.STATUS_ZOMBIE):
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


def provider_of(process, name=""):
    return wait_for(lambda: descendants(process, f"terraform-provider-{name}"), what="a provider")[-1]


def provider_in_call(process, call="Create"):
    """The provider of SLOW_CALL, once it is inside that call. Core prints "Creating..." before it calls."""
    return wait_for(
        lambda: next(
            (one for one in descendants(process, "terraform-provider-time") if _has_begun(one, call)), None
        ),
        what="the provider to begin its call",
    )


def _has_begun(provider, call):
    """It logs that only to core, which drops it without TF_LOG. But the line stays in the provider's heap."""
    with contextlib.suppress(OSError), open(f"/proc/{provider.pid}/mem", "rb", buffering=0) as memory:
        maps = Path(f"/proc/{provider.pid}/maps").read_text()
        for start, end in re.findall(r"^(\w+)-(\w+) rw-p \w+ 00:00 ", maps, re.MULTILINE):
            region = os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))
            if f'"@message":"Calling provider defined Resource {call}"'.encode() in region:
                return True
    return False


def freeze(process):
    """Each thread stops only when it next runs, and until then it can still answer."""
    process.send_signal(signal.SIGSTOP)
    threads = Path(f"/proc/{process.pid}/task")
    wait_for(lambda: all("(stopped)" in path.read_text() for path in threads.glob("*/status")))


def kill_provider_in_call(workspace, *args, number=signal.SIGKILL, output=None, **options):
    """Applies SLOW_CALL with its output in a file, signals the provider in the call, and gives its pid."""
    output = output or workspace.path / "output.txt"
    with open(output, "wb") as file:
        core = workspace.start(
            "apply", "-auto-approve", "-no-color", *args, stdout=file, stderr=file, **options
        )
    wait_for_text(output, "time_sleep.wait: Creating...")
    provider = provider_in_call(core)
    if workspace.watcher:
        workspace.watcher.settle()
    provider.send_signal(number)
    core.wait(60)
    return provider.pid


def unpack(bundle):
    with tarfile.open(fileobj=io.BytesIO(bundle)) as archive:
        return {
            one.name.partition("/")[2]: archive.extractfile(one).read() for one in archive if one.isfile()
        }


class Daemon:
    """Use it in a `with`. `settings` become TFCORONER_* variables."""

    def __init__(self, folder, *args, command=TFCORONER, under=None, env=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state = self.folder / "state"
        self.log_path = self.folder / "daemon.log"
        self.command, self.args, self.under = tuple(command), args, under or os.getpid()
        # A socket's path may have only 107 bytes.
        self.socket = Path(f"/tmp/tfcoroner-test-{os.getpid()}-{id(self):x}.sock")
        settings = {"state_dir": self.state, "socket": self.socket, "listen": "127.0.0.1:0"} | settings
        self.env = {
            "PATH": os.environ["PATH"],
            "TFCORONER_CONFIG": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.env |= {f"TFCORONER_{name.upper()}": str(value) for name, value in settings.items()} | (
            env or {}
        )
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        self.stop()
        self.socket.unlink(missing_ok=True)
        assert kind or "Internal fault" not in self.log, self.log

    def start(self):
        before = len(self.log) if self.log_path.exists() else 0
        with self.log_path.open("ab") as log:
            arguments = [*self.command, "watch", "--under", str(self.under), *HOST_SAFE, *self.args]
            self.process = subprocess.Popen(arguments, env=self.env, stdout=log, stderr=log, cwd=self.folder)

        def listening():
            assert self.process.poll() is None, self.log
            return re.search(r"Listening on (\S+);", self.log[before:])

        self.url = wait_for(listening, what="the daemon")[1]
        return self

    def stop(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(number)
        return self.process.wait(60)

    @contextlib.contextmanager
    def stalled(self):
        """As on a machine that thrashes. It has caught up when the stall begins."""
        self.settle()
        freeze(self.process)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def token(self):
        return (self.state / "token").read_text().strip()

    def get(self, route, *, token=True):
        headers = {"Authorization": f"Bearer {self.token}"} if token else {}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(self.url + route, headers=headers), timeout=30) as response:
            return response.read()

    def cli(self, *args, **options):
        options = {"env": self.env, "capture_output": True, "text": True, "timeout": 90} | options
        return subprocess.run([*self.command, *args], **options)

    def incidents(self):
        return json.loads(self.get("/api/v1/incidents?limit=200"))["incidents"]

    def bundle(self, incident):
        return unpack(self.get(f"/api/v1/incidents/{incident['id']}/bundle"))

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics", token=False).decode())
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def starts(self, role):
        return self.metric("tfcoroner_process_starts_total", role=role)

    def settle(self):
        """Waits until every run that has ended is judged and stored."""
        from tfcoroner.daemon.socket.protocol import Request, ask

        ask(self.socket, Request(action="explain"), 60)

    def only_incident(self):
        """The one incident there is, once its run has ended."""
        self.settle()
        found = wait_for(lambda: [one for one in self.incidents() if one["final"]], what="a final incident")
        assert len(self.incidents()) == 1, found
        return found[0]
