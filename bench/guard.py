"""How fast the memory guard acts, and what it costs. Run it alone with `python -m bench.guard`."""

import json
import random
import select
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from bench.cpu import cpu_seconds
from tests.support.cgroup_stand_in import MIB, CgroupStandIn
from tests.support.daemon import HOST_SAFE, TFCORONER, provider_in_call
from tests.support.standins import StandIns
from tests.support.workspace import APPLY, SLOW_CALL, Workspace
from tests.wrap.jobs import patched
from tfcoroner.wrap.relay.memory.guard import SURVEY_SECONDS
from tfcoroner.wrap.relay.memory.policy import EARLIEST_SHARE, OWN_BYTES

LIMIT = 2048 * MIB
# At all of these rates, the guard's threshold is its earliest.
THRESHOLD = LIMIT * (1 - EARLIEST_SHARE) + OWN_BYTES
RATES = [mib * MIB for mib in (512, 1024, 2048, 4096, 8192, 16384)]
TRIES, MOST_MISSES = 20, 1
HEALTHY_SECONDS = 30
CORE = "trap 'echo $EPOCHREALTIME; kill $! 2> /dev/null; exit' INT; $P 60 & echo started; wait; exec $P 60"


def measure():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        cgroup = CgroupStandIn(folder / "cgroup", LIMIT)
        command = (*TFCORONER, "run", *HOST_SAFE, "--state-dir", folder / "state", "--guard", "--")
        wrapper = patched(command, cgroup.patch)
        return cost(folder, cgroup, wrapper) | speed(folder, cgroup, wrapper)


def cost(folder, cgroup, wrapper):
    """While a real apply waits for a call. The guard is in the relay. The analysis runs in any case."""
    workspace, percents = Workspace(folder / "apply", SLOW_CALL % 600), {}
    with workspace.start(*APPLY, prefix=wrapper, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        core = provider_in_call(job).parent()
        others = [one.pid for one in psutil.Process(job.pid).children() if one != core]
        parts = {"relay": [job.pid], "analysis": others}
        for full in 50, 90:
            cgroup.hold(LIMIT * full // 100)
            time.sleep(5)
            before = {name: sum(map(cpu_seconds, pids)) for name, pids in parts.items()}
            time.sleep(HEALTHY_SECONDS)
            percents[full] = {
                name: round(100 * (sum(map(cpu_seconds, pids)) - before[name]) / HEALTHY_SECONDS, 2)
                for name, pids in parts.items()
            }
        job.send_signal(signal.SIGINT)
        job.communicate()
    return {"percent_of_a_core_by_percent_full": percents}


def speed(folder, cgroup, wrapper):
    """Doubles the rate of growth until the guard misses too often."""
    stand_ins, dice, results = StandIns(folder / "stand-ins"), random.Random(0), {}
    (stand_ins.folder / "apply").write_text(CORE)
    with subprocess.Popen(
        [*wrapper, "sh", "-c", f"while read next; do {stand_ins.core} apply; done"],
        cwd=stand_ins.folder,
        env=stand_ins.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    ) as job:
        for rate in RATES:
            delays = [grow(job, cgroup, rate, dice) for _ in range(TRIES)]
            caught = sum(delay < (LIMIT - THRESHOLD) / rate for delay in delays)
            results[rate // MIB] = {
                "caught": f"{caught} of {TRIES}",
                "median_ms": round(1000 * statistics.median(delays), 1),
                "worst_ms": round(1000 * max(delays), 1),
            }
            if caught < TRIES - MOST_MISSES:
                break
    return {"from_threshold_to_signal_by_mib_per_second": results}


def grow(job, cgroup, rate, dice):
    """Grows from half of the limit. Returns the seconds from the threshold until core had its SIGINT."""
    cgroup.hold(LIMIT // 2)
    job.stdin.write(b"\n")
    assert job.stdout.readline() == b"started\n"
    # The guard has then found this core, and may be anywhere between two measurements.
    time.sleep(SURVEY_SECONDS * (1.1 + dice.random() / 2))
    start = time.time()
    while not select.select([job.stdout], [], [], 0.0005)[0]:
        cgroup.hold(min(LIMIT, LIMIT // 2 + int(rate * (time.time() - start))))
    return float(job.stdout.readline()) - start - (THRESHOLD - LIMIT // 2) / rate


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
