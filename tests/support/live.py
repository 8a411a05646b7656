"""The real publisher and a real bucket, with made-up runs and a clock that the test turns."""

import json
import os
import threading
import time
from pathlib import Path

import psutil

from tfcoroner.model.incident import CiJob, Run
from tfcoroner.model.run_record import STDOUT, ProcessRecord, RunContext, RunRecord
from tfcoroner.recording.fleet import FleetReader
from tfcoroner.recording.live.publisher import Publisher
from tfcoroner.settings import Settings
from tfcoroner.tracking.logs import RunLogs
from tfcoroner.tracking.machine import RunSetup
from tfcoroner.tracking.run import LiveRun

JOB_URL = "https://ci.example/team/infra/jobs/7"


class SimulatedRunner:
    """Its clock starts `seconds_ago`, and `settings` name its bucket."""

    def __init__(self, seconds_ago=7200, copies=None, **settings):
        self.settings = Settings(**settings)
        self.now = time.monotonic() - seconds_ago
        self.runs, self.awaited = {}, set()
        self.publisher = Publisher(self.settings, lambda: self.runs, self.awaited.__contains__, copies)

    def start(self, command="apply", *flags, project="team/infra", secrets=None, key=None):
        ci = CiJob(system="gitlab", project=project, job="deploy", url=JOB_URL)
        words = ["terraform", *command.split(), *flags]
        about = Run(tool="terraform", version="1.15.5", command=words[1], command_line=words, ci=ci)
        about.directory, about.workspace = "net", "default"
        times = {"start_ticks": 1, "started": self.now, "last_alive": self.now}
        processes = [
            ProcessRecord(pid=10 + number, role=role, comm="terraform", name="terraform", **times)
            for number, role in enumerate(("core", "provider"))
        ]
        record = RunRecord(key=key or os.urandom(8).hex(), context=RunContext(run=about), processes=processes)
        logs = RunLogs(self.settings)
        logs.expect_relayed((), every=[STDOUT])
        run = self.runs[record.key] = LiveRun(
            record, RunSetup(context=record.context, logs=logs, secrets=secrets or {})
        )
        return run

    def say(self, run, *lines):
        run.logs.take_relayed(STDOUT, "".join(f"{line}\n" for line in lines).encode(), self.now)

    def create(self, run, address, resource_id):
        self.say(run, f"{address}: Creating...", f"{address}: Creation complete after 0s [id={resource_id}]")

    def end(self, run):
        del self.runs[run.record.key]

    def pass_time(self, seconds, step=1.0):
        for _ in range(round(seconds / step)):
            self.now += step
            self.publisher.step(self.now)
            for thread in threading.enumerate():
                if thread.name == "live":
                    thread.join()

    def reader(self):
        return FleetReader(self.settings)


def live_files(bucket):
    return sorted(Path(bucket, "v1/live").rglob("*.json"))


def live_records(bucket):
    return [record for path in live_files(bucket) if "sequence" in (record := json.loads(path.read_text()))]


def fall_silent(bucket, seconds=3600):
    """Makes all that a folder holds that much older."""
    for path in live_files(bucket):
        then = path.stat().st_mtime - seconds
        os.utime(path, (then, then))


def pull_the_plug(*processes):
    """Kills processes that the test started, and all below them, before any can notice another's end."""
    roots = [psutil.Process(process.pid) for process in processes]
    doomed = [one for root in roots for one in (root, *root.children(recursive=True))]
    for one in doomed:
        one.suspend()
    for one in doomed:
        one.kill()
