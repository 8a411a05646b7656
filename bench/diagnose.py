"""`diagnose` on a large TF_LOG=trace file, against grep for the crash markers.

Run it alone with `python -m bench.diagnose [BYTES]`.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import workspace

MARKERS = ("panic: ", "fatal error: ", "Stack trace from", "TERRAFORM CRASH", "Plugin did not respond")
HEALTHY = 'resource "random_id" "a" {\n  count = 20\n  byte_length = 4\n}\nresource "time_static" "b" {}\n'


def trace_of(folder, config):
    log = folder / "trace.log"
    run = workspace.Workspace(folder, config)
    run.run(*workspace.APPLY, env={"TF_LOG": "trace", "TF_LOG_PATH": str(log)})
    return log.read_bytes()


def build_log(folder, size):
    """Real healthy applies, one after another as TF_LOG_PATH gathers them, and then a real panic."""
    healthy = trace_of(folder / "healthy", HEALTHY)
    path = folder / "large.log"
    with path.open("wb") as log:
        for _ in range(max(1, size // len(healthy))):
            log.write(healthy)
        log.write(trace_of(folder / "panic", workspace.PROVIDER_PANIC))
    return path


def timed(command, stdin=None):
    """Wall and CPU seconds, peak resident bytes, and the output."""
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdin=stdin, stdout=subprocess.PIPE, env=os.environ | {"LC_ALL": "C"}
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command[0]} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, output


def measure(size=10**9, rounds=3):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        log = build_log(Path(folder), size)
        grep = ["grep", "-nF", *(f"--regexp={marker}" for marker in MARKERS), str(log)]
        diagnose = [sys.executable, "-m", "tfcoroner", "diagnose", "--json", str(log)]
        # In turns, so that both meet the same load and the same page cache.
        greps, ours = zip(*((timed(grep), timed(diagnose)) for _ in range(rounds)), strict=True)
        log_bytes = log.stat().st_size
    verdict = json.loads(ours[-1][3])
    if (verdict["cause"], verdict["victim"]["provider"]) != ("panic", "random"):
        raise RuntimeError(f"wrong verdict: {verdict['summary']}")

    def median(runs, column):
        return statistics.median(run[column] for run in runs)

    return {
        "log_bytes": log_bytes,
        "grep_seconds": median(greps, 0),
        "diagnose_seconds": median(ours, 0),
        "ratio": median(ours, 0) / median(greps, 0),
        "cpu_ratio": median(ours, 1) / median(greps, 1),
        "peak_rss_bytes": max(run[2] for run in ours),
    }


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:2])), indent=2))
