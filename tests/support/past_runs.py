"""Made-up past runs, and histories that hold them."""

import hashlib
import random
import time

from tfcoroner.model.incident import rfc3339
from tfcoroner.model.past_run import PastRun
from tfcoroner.store.history import inbox
from tfcoroner.store.history.query import RunFilters
from tfcoroner.store.history.reader import HistoryReader

MIB = 1 << 20
DAY = 86_400
_NOW = time.time() // 1
START = (_NOW // DAY - 80) * DAY
"""A midnight that is within every default limit of age."""


def days_ago(age):
    """The `day` of a run that ended so many days before the tests began."""
    return (_NOW - START) / DAY - age


def on_day(day):
    return rfc3339(START + day * DAY)[:10]


def past_run(day=0.0, mib=700, *, aws="6.46.0", aliases=1, **fields):
    """A plan that held `mib` MiB that cannot be reclaimed, 200 of them in core, under a limit of 2 GiB."""
    held = round(mib * MIB)
    defaults = {
        "id": hashlib.sha256(repr((day, mib, fields)).encode()).hexdigest()[:16],
        "time": rfc3339(START + day * DAY),
        "host": "runner-17",
        "project": "group/infra",
        "directory": "envs/prod",
        "workspace": "default",
        "job": "plan",
        "url": f"https://gitlab.example/group/infra/-/jobs/{round(day * 100_000)}",
        "command": "plan",
        "outcome": "crashed" if "cause" in fields else "ok",
        "seconds": 41.5,
        "tool": "terraform",
        "version": "1.15.5",
        "resources": 80,
        "peak_bytes": held + 380 * MIB,
        "unreclaimable_bytes": held,
        "file_bytes": 380 * MIB,
        "others_bytes": 0,
        "limit_bytes": 2048 * MIB,
        "limit_scope": "cgroup",
        "runner": "pod",
        "core_peak_bytes": 270 * MIB,
        "provider_peak_bytes": {"aws": held + 90 * MIB, "random": 20 * MIB},
        "provider_processes": {"aws": aliases, "random": 1},
        "provider_versions": {"aws": aws, "random": "3.9.0"},
    }
    return PastRun(**defaults | fields)


def leave(state, runs, job=None):
    """Each under a job of its own, unless one is named. Returns them."""
    runs = list(runs)
    inbox.leave(state, [inbox.Entry(job=job or run.id, run=run) for run in runs])
    return runs


def listed_runs(state, **filters):
    return HistoryReader(state).page(RunFilters.parse(filters), None, 100_000).runs


def root_modules(state):
    return HistoryReader(state).ranking(RunFilters(), 0, 1000).root_modules


def a_fleet(incident=None):
    """Three root modules: one stepped up and was killed, one grows, and one has far too high a limit."""
    noise, data = random.Random(1), {"project": "group/data", "directory": "warehouse"}
    runs = []
    for day in range(60):
        aws, level = ("5.99.0", 1010) if day < 45 else ("6.0.0", 1780)
        runs += [
            past_run(days_ago(60 - day), level * noise.gauss(1, 0.02), aws=aws, **data),
            past_run(days_ago(60 - day), (900 + 10 * day) * noise.gauss(1, 0.02)),
            past_run(
                days_ago(60 - day),
                noise.gauss(450, 9),
                project="group/web",
                directory="dns",
                limit_bytes=8192 * MIB,
            ),
        ]
    return [*runs, past_run(days_ago(0), 1950, aws="6.0.0", cause="oom_kill", incident=incident, **data)]
