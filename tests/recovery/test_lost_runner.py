"""A real job and its agent are killed together, their disk is deleted, and another machine mends it."""

import contextlib
import json
import re
import shutil

import pytest

from tests.recovery.pipeline import APPLY, RUN
from tests.support.daemon import Daemon, wait_for, wait_for_text
from tests.support.live import JOB_URL, fall_silent, live_files, live_records, pull_the_plug

SECRET = "planted-secret-value"
CONFIG = """
resource "random_uuid" "a" {}
resource "time_sleep" "first" {
  create_duration = "2s"
  depends_on      = [random_uuid.a]
}
resource "time_sleep" "wait" {
  create_duration = "600s"
  depends_on      = [time_sleep.first]
}
"""
CORE = f"terraform -chdir=net {APPLY} -no-color"


@pytest.fixture
def bucket(pipeline, backend, tmp_path):
    (bucket := tmp_path / "bucket").mkdir()
    pipeline.add("net", backend.config + CONFIG)
    pipeline.env |= {"TFCORONER_UPLOAD_URL": bucket.as_uri(), "CI_JOB_URL": JOB_URL, "TOKEN": SECRET}
    return bucket


def has_come_to_the_wait(bucket):
    unfinished = (
        one["address"] for record in live_records(bucket) for one in record["changes"]["unfinished"]
    )
    return "time_sleep.wait" in unfinished


def next_run_is_told(pipeline):
    return " ".join(pipeline.shell(f"{RUN} -- {CORE}").stderr.split())


@pytest.mark.parametrize("agent", ["run", pytest.param("daemon", marks=pytest.mark.full)])
def test_another_machine_lists_the_death_and_frees_the_lock(pipeline, backend, bucket, tmp_path, agent):
    with contextlib.ExitStack() as running:
        agents = []
        if agent == "daemon":
            agents = [running.enter_context(Daemon(tmp_path, upload_url=bucket.as_uri())).process]
        pipeline.start(f"{CORE} > out.log 2>&1" if agents else f"{RUN} -- {CORE}")
        wait_for(lambda: has_come_to_the_wait(bucket))
        if agent == "run":
            assert f"Leave the lock alone, and wait for that job. The job is {JOB_URL}" in next_run_is_told(
                pipeline
            )
        pull_the_plug(pipeline.job, *agents)
    shutil.rmtree(tmp_path / "state")
    fall_silent(bucket)

    [incident] = pipeline.json("list --remote")["incidents"]
    assert (incident["cause"], incident["run"]["ci"]["url"]) == ("runner_lost", JOB_URL)
    assert "of memory" in incident["summary"]
    changes = pipeline.json(f"recover --remote {incident['id']}")["changes"]
    assert [(one["address"], one["status"], bool(one["id"])) for one in changes] == [
        ("random_uuid.a", "finished", False),
        ("time_sleep.first", "finished", True),
        ("time_sleep.wait", "unfinished", False),
    ]
    log = (pipeline.checkout / "out.log").read_text() if agents else pipeline.log
    planted = SECRET, re.search(r"random_uuid.a: Creation complete .*\[id=(.*)\]", log)[1]
    assert not [path for path in live_files(bucket) if any(one in path.read_text() for one in planted)]

    told = next_run_is_told(pipeline)
    assert f"last heard from at {incident['time']}" in told
    assert f"tfcoroner recover --remote {incident['id']}" in told
    pipeline.output(re.search(r"terraform -chdir=net force-unlock \S+", told)[0])
    assert backend.lock is None


@pytest.mark.full
def test_a_daemon_that_comes_back_replaces_it_with_an_incident_that_keeps_the_list(
    pipeline, bucket, tmp_path
):
    with Daemon(tmp_path, upload_url=bucket.as_uri()) as daemon:
        pipeline.start(f"{CORE} > out.log 2>&1")
        wait_for(
            lambda: any(
                '"address":"time_sleep.first"' in one.read_text() for one in daemon.state.glob("live/*.[1-9]")
            )
        )
        wait_for_text(daemon.state / "checkpoint", "apply")
        pull_the_plug(pipeline.job, daemon.process)
        daemon.process.wait()
        daemon.start()
        assert daemon.cli("flush").returncode == 0
    fall_silent(bucket)
    [incident] = pipeline.json("list --remote")["incidents"]
    assert incident["cause"] == "vanished"
    assert "time_sleep.first" in json.dumps(pipeline.json("recover --remote")["changes"])
