"""What a job pays, and how soon its incident is stored. Run it alone with `python -m bench.job [PART...]`."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.daemon import HOST_SAFE, TFCORONER, Daemon, provider_in_call, provider_of, wait_for_text
from tests.support.workspace import APPLY, HEALTHY, SLOW_CALL, Workspace

ROUNDS = 30
DEATHS = 200


def measure(names):
    parts = {part.__name__: part for part in (under_the_daemon, added_time, start_up, memory, latency)}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        return {key: value for name in names or parts for key, value in parts[name](Path(folder)).items()}


def wrappers(folder):
    """Returns the words that wrap a command, by name. RIVAL may name another release's `tfcoroner`."""
    programs = {"run": (*TFCORONER, "run"), "guarded_run": (*TFCORONER, "run", "--guard")}
    if rival := os.environ.get("RIVAL"):
        programs["rival"] = rival, "run"
    return {
        name: (*words, *HOST_SAFE, "--state-dir", folder / f"{name}-state", "--")
        for name, words in programs.items()
    }


def seconds_to_apply(workspace, prefix=()):
    (workspace.path / "terraform.tfstate").unlink(missing_ok=True)
    start = time.perf_counter()
    # With a time-out, Python would poll for the exit, and round the time up.
    workspace.run(*APPLY, prefix=prefix, timeout=None).check_returncode()
    return time.perf_counter() - start


def under_the_daemon(folder):
    workspace, ratios = Workspace(folder / "watched", HEALTHY), []
    for _ in range(ROUNDS):
        with Daemon(folder / "daemon"):
            seconds_to_apply(workspace)
            watched = seconds_to_apply(workspace)
        ratios.append(watched / seconds_to_apply(workspace))
    return {"with_daemon_ratio": round(statistics.median(ratios), 3)}


def added_time(folder):
    """They all take turns, so that all meet the same noise."""
    workspace, prefixes = Workspace(folder / "apply", HEALTHY), {"bare": (), **wrappers(folder)}
    rounds = [
        {name: seconds_to_apply(workspace, prefix) for name, prefix in prefixes.items()}
        for _ in range(ROUNDS)
    ]
    added = {
        f"{name}_adds_ms": round(1000 * statistics.median(one[name] - one["bare"] for one in rounds))
        for name in wrappers(folder)
    }
    return {"apply_ms": round(1000 * statistics.median(one["bare"] for one in rounds))} | added


def start_up(folder):
    """The CPU time that `run` spends before the command starts. Other work on the machine hardly moves it."""

    def milliseconds(prefix):
        output = subprocess.check_output([*prefix, "sh", "-c", "cat /proc/$PPID/schedstat"])
        return int(output.split()[0]) / 1e6

    rounds = [
        {name: milliseconds(prefix) for name, prefix in wrappers(folder).items()} for _ in range(ROUNDS)
    ]
    return {
        f"{name}_start_cpu_ms": round(statistics.median(one[name] for one in rounds)) for name in rounds[0]
    }


def memory(folder):
    """The anonymous memory of `run`'s own processes during an apply. A page that they share counts once."""
    workspace = Workspace(folder / "memory", SLOW_CALL % 60)
    return {
        f"{name}_anonymous_mib": anonymous_mib(workspace, prefix) for name, prefix in wrappers(folder).items()
    }


def anonymous_mib(workspace, prefix):
    with workspace.start(*APPLY, prefix=prefix, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        core = provider_in_call(job).parent()
        # The analysis starts beside the command, and has long settled by then.
        time.sleep(3)
        own = [core.parent(), *(one for one in core.parent().children() if one != core)]
        sizes = [Path(f"/proc/{one.pid}/smaps_rollup").read_text().split("Pss_Anon:")[1] for one in own]
        job.send_signal(signal.SIGINT)
        job.communicate()
    return round(sum(int(text.split()[0]) for text in sizes) / 1024, 1)


def latency(folder):
    """From just before the kill, which is earlier than its exit event, with a trace log to redact."""
    workspace = Workspace(folder / "kills", SLOW_CALL % 60)
    environ = {f"SECRET_{n}": os.urandom(20).hex() for n in range(100)} | {
        "TF_LOG": "trace",
        "TF_LOG_PATH": "tf.log",
    }
    to_disk, to_final = [], []
    with Daemon(folder / "latency", max_incidents_per_job=DEATHS) as daemon:
        for count in range(DEATHS):
            for name in "tf.log", "terraform.tfstate":
                (workspace.path / name).unlink(missing_ok=True)
            with (workspace.path / "out").open("wb") as file:
                core = workspace.start(*APPLY, env=environ, stdout=file, stderr=subprocess.STDOUT)
            wait_for_text(workspace.path / "out", "Creating...")
            provider = provider_of(core, "time")
            killed = time.perf_counter()
            provider.kill()
            while sum(not name.startswith(".") for name in os.listdir(daemon.state / "incidents")) <= count:
                time.sleep(0.002)
            to_disk.append(time.perf_counter() - killed)
            while daemon.metric("tfcoroner_incidents_total") <= count:
                time.sleep(0.02)
            to_final.append(time.perf_counter() - killed)
            core.wait()
    return {
        "on_disk_median_ms": round(1000 * statistics.median(to_disk)),
        "on_disk_p99_ms": round(1000 * statistics.quantiles(to_disk, n=100)[98]),
        "final_worst_ms": round(1000 * max(to_final)),
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:]), indent=2))
