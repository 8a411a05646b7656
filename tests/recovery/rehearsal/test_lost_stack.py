"""A realistic stack on the real AWS provider, a real bucket, and a runner that goes with its disk."""

import contextlib
import json
import re
import shutil

import pytest

from tests.recovery.pipeline import APPLY, RUN
from tests.recovery.rehearsal.aws_job import AwsJob
from tests.support.cloud_proxy import cloud_proxy
from tests.support.daemon import Daemon, wait_for
from tests.support.live import pull_the_plug
from tfcoroner.recording.fleet import FleetReader
from tfcoroner.settings import Settings
from tfcoroner.store.query import Filters

pytestmark = [pytest.mark.full, pytest.mark.timeout(1500)]


@pytest.mark.parametrize("agent", ["run", "daemon"])
def test_another_machine_recovers_to_a_clean_plan(tmp_path, stack, cloud, s3, agent):
    proxy, settings = (
        stack.enter_context(cloud_proxy(cloud)),
        s3.settings(f"lost-{agent}") | {"heartbeat_seconds": 2},
    )
    first, second = (
        stack.enter_context(contextlib.closing(AwsJob(tmp_path / name, proxy, "services"))) for name in "ab"
    )
    for machine in first, second:
        machine.env |= {f"TFCORONER_{name.upper()}": str(value) for name, value in settings.items()}
        machine.env["NO_PROXY"] = "127.0.0.1"
    agents = (
        [stack.enter_context(Daemon(tmp_path, state_dir=tmp_path / "a/state", **settings)).process]
        if agent == "daemon"
        else []
    )
    apply = f"terraform {APPLY} -no-color -parallelism=30 {first.variables}"
    proxy.withheld = {"CreateRepository"}
    first.start(f"{apply} >> {first.log_path}" if agents else f"{RUN} -- {apply}")

    def only_the_last_call_is_left():
        runs = FleetReader(Settings(**settings)).open_runs(Filters())
        return [[one.address for one in run.last.changes.unfinished] for run in runs] == [
            ["aws_ecr_repository.last"]
        ]

    first.wait_until(lambda _: proxy.waiting)
    wait_for(only_the_last_call_is_left, 300)
    pull_the_plug(first.job, *agents)
    log = first.log
    (second.checkout / "job.log").write_text(log)
    shutil.rmtree(tmp_path / "a")
    proxy.withheld = set()

    [incident] = wait_for(lambda: second.json("list --remote")["incidents"])
    changes = second.json(f"recover --remote {incident['id']}")["changes"]
    finished = {one["address"] for one in changes if one["status"] == "finished"}
    assert finished == set(re.findall(r"(?m)^(\S+): Creation complete", log))
    told = second.shell(f"{RUN} -- terraform plan -no-color {second.variables}").stderr
    second.output(re.search(r"terraform force-unlock \S+", told)[0])

    check = f"recover --check --json --imports recovered.tf --remote {incident['id']} --log job.log"
    result = json.loads(second.output(f"tfcoroner {check} -- terraform {second.variables}"))
    assert result["steps"][0]["text"].startswith("See that the job is over")
    assert result["check"]["plan"]["import"] > 50
    # The provider cannot change a secret's version to a value that the plan does not know yet.
    applied = second.shell(f"{apply} || {apply}")
    assert applied.returncode == 0, applied.stderr
    planned = second.shell(f"terraform plan -no-color -detailed-exitcode {second.variables}")
    assert planned.returncode == 0, planned.stdout.partition("Terraform will perform")[2] + planned.stderr
