"""`recover --check` on 300 lost resources, against one plan that imports them all.

Run it alone with `python -m bench.check`.
"""

import contextlib
import json
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.recovery.rehearsal.aws_job import AwsJob
from tests.support.cloud import moto
from tests.support.cloud_proxy import cloud_proxy


def timed(function):
    """Wall seconds, the CPU seconds of the programs that it ran, and its result."""

    def cpu():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    started, used = time.perf_counter(), cpu()
    result = function()
    return time.perf_counter() - started, cpu() - used, result


def measure():
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        moto(Path(folder)) as cloud,
        cloud_proxy(cloud) as proxy,
        contextlib.closing(AwsJob(Path(folder), proxy, "many")) as job,
    ):
        job.apply_until("CreateRepository")
        job.kill_core()
        with contextlib.redirect_stdout(sys.stderr):
            check_seconds, check_cpu, result = timed(job.check)
        plan_seconds, plan_cpu, _ = timed(job.plan)
    outcomes = Counter(change["outcome"] for change in result["changes"])
    if outcomes["importable"] < 300:
        raise RuntimeError(f"not all were importable: {outcomes}")
    return {
        "check_seconds": check_seconds,
        "plan_seconds": plan_seconds,
        "ratio": check_seconds / plan_seconds,
        "cpu_ratio": check_cpu / plan_cpu,
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
