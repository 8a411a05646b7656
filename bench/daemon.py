"""CPU and memory, beside prometheus-process-exporter. Run it alone with `python -m bench.daemon`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.cpu import cpu_seconds, resident_mib, side_by_side
from tests.support import toolchain
from tests.support.daemon import Daemon, wait_for, wait_for_text
from tests.support.standins import StandIns
from tests.support.workspace import APPLY, HEALTHY, SLOW_CALL, Workspace

BYSTANDERS = 1000
PEER_CONFIG = Path(__file__).with_name("peer.yml")


def measure():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        for _ in range(BYSTANDERS):
            stack.enter_context(ending(subprocess.Popen(["sleep", "1800"], start_new_session=True)))
        peer = stack.enter_context(exporter())
        lean = stack.enter_context(exporter("-gather-smaps=false", "-threads=false"))
        daemon = stack.enter_context(Daemon(folder / "daemon"))
        rivals = {"ours": (daemon.process.pid, daemon.url), "peer": peer, "lean_peer": lean}
        figures = {"idle": side_by_side(rivals)}
        with live_runs(folder / "ten", 10):
            figures["ten_runs"] = side_by_side(rivals)
            figures["exec_storm_percent_with_runs"] = exec_storm(daemon)
            with live_runs(folder / "forty", 40):
                wait_for(lambda: daemon.metric("tfcoroner_processes") == 100)
                figures["mib_with_50_runs"] = resident_mib(daemon.process.pid)
        daemon.settle()
        figures["exec_storm_percent"] = exec_storm(daemon)
        figures["starts_seen"] = starts_seen(daemon, folder)
        figures["brief_runs_seen_while_recording"] = seen_while_recording(daemon, folder / "busy")
        figures["seconds_beside_noisy_jobs"] = beside_noisy_jobs(daemon, folder / "noisy")
        figures["mib_by_runs"] = many_runs(daemon, folder / "many")
        return figures


@contextlib.contextmanager
def ending(process):
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def peer_program():
    return toolchain.debian_prefix("prometheus-process-exporter") / "usr/bin/prometheus-process-exporter"


@contextlib.contextmanager
def exporter(*options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [peer_program(), "-config.path", PEER_CONFIG, "-web.listen-address", address]
    with ending(
        subprocess.Popen([*command, *options], stderr=subprocess.DEVNULL, start_new_session=True)
    ) as process:
        time.sleep(3)
        yield process.pid, f"http://{address}"


@contextlib.contextmanager
def live_runs(folder, count):
    with contextlib.ExitStack() as stack:
        for number in range(count):
            workspace = Workspace(folder / str(number), SLOW_CALL % 900)
            secrets = {f"SECRET_{n}": os.urandom(20).hex() for n in range(100)}
            with (workspace.path / "out").open("wb") as file:
                core = workspace.start(*APPLY, stdout=file, stderr=file, env=secrets)
            stack.callback(core.wait)
            stack.callback(os.killpg, core.pid, signal.SIGTERM)
            wait_for_text(workspace.path / "out", "Creating...")
        yield


def exec_storm(daemon, seconds=15, rate=1000):
    before, start = cpu_seconds(daemon.process.pid), time.monotonic()
    for number in range(seconds * rate):
        time.sleep(max(0.0, start + number / rate - time.monotonic()))
        child = os.posix_spawn("/bin/true", ["true"], {})
        os.waitpid(child, 0)
    took = time.monotonic() - start
    percent = 100 * (cpu_seconds(daemon.process.pid) - before) / took
    return {"percent": round(percent, 2), "execs_per_second": round(seconds * rate / took)}


def starts_seen(daemon, folder):
    def seen_during(action):
        before = daemon.metric("tfcoroner_process_starts_total", role="provider")
        started = action()
        daemon.settle()
        return f"{daemon.metric('tfcoroner_process_starts_total', role='provider') - before:.0f} of {started}"

    def real():
        workspace = Workspace(folder / "real", HEALTHY)
        runs = (workspace.run("plan", env={"TF_LOG": "debug"}) for _ in range(30))
        return sum(run.stderr.count("provider: plugin started") for run in runs)

    def brief():
        StandIns(folder / "brief").start('for i in $(seq 200); do "$P" 0.02; done; exit').wait()
        return 200

    return {"real_providers": seen_during(real), "living_20_ms": seen_during(brief)}


def seen_while_recording(daemon, folder, count=200):
    """Runs that live 20 ms, while the thread that redacts and stores is kept busy by another job's deaths."""
    job = StandIns(folder)
    (folder / "noise").write_bytes(b"".join(os.urandom(30).hex().encode() + b"\n" for _ in range(30_000)))
    before = daemon.metric("tfcoroner_runs_total", outcome="ok")
    for number in range(count):
        if number % 10 == 0:
            with (folder / f"output-{number}").open("wb") as file:
                job.start("sleep 0.05; cat noise; kill -9 $$", stdout=file, stderr=file).wait()
        job.start("sleep 0.02; exit").wait()
    daemon.settle()
    return f"{daemon.metric('tfcoroner_runs_total', outcome='ok') - before:.0f} of {count}"


def victims(daemon):
    """The incident of a cancel has none."""
    return {one["victim"]["pid"] for one in daemon.incidents() if one["victim"]}


def beside_noisy_jobs(daemon, folder):
    """Returns how long a quiet job waits for its incident, after three died with 10,000 errors each."""
    cores, before = [], daemon.starts("core")
    for number, errors in enumerate((10_000, 10_000, 10_000, 1)):
        job = StandIns(folder / str(number))
        script = f"seq -f 'Error: creating thing %g: access denied' {errors}; read -r; kill -9 $$"
        with (job.folder / "out").open("wb") as file:
            cores.append(job.start_gated(script, "apply", stdout=file, stderr=file))
    wait_for(lambda: daemon.starts("core") == before + 4)
    for core in cores:
        core.communicate(b"\n")
    died = time.monotonic()
    wait_for(lambda: cores[-1].pid in victims(daemon))
    seconds = time.monotonic() - died
    daemon.settle()
    return round(seconds, 2)


def many_runs(daemon, folder):
    """One run in a hundred loses its provider."""
    job, sizes = StandIns(folder), {}

    def run(number):
        script = (
            '"$P" 9 & sleep 0.03; kill -9 $!; sleep 0.01; exit 1' if number % 100 == 0 else '"$P" 0.03; exit'
        )
        subprocess.run([job.core, "-c", script], env=job.env, stderr=subprocess.DEVNULL)

    before = daemon.metric("tfcoroner_runs_total")
    with ThreadPoolExecutor(4) as pool:
        for done in range(2000, 10_001, 2000):
            list(pool.map(run, range(2000)))
            daemon.settle()
            sizes[done] = resident_mib(daemon.process.pid)
    return sizes | {"counted": daemon.metric("tfcoroner_runs_total") - before}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
