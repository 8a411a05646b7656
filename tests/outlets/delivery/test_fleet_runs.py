"""Records of runs leave their machines in batches, and are read together."""

import json
import re
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.daemon import TFCORONER, Daemon, wait_for
from tests.support.past_runs import MIB, leave, past_run
from tests.support.workspace import HEALTHY, Workspace
from tfcoroner.outlets.delivery.run_bucket import RunBucket, RunBucketReader
from tfcoroner.settings import Settings
from tfcoroner.store.history.query import RunFilters, parse_cursor

MANUAL = Path(__file__).parents[3] / "docs/reference/capacity.md"


@pytest.fixture
def bucket(tmp_path):
    (tmp_path / "bucket").mkdir()
    return tmp_path / "bucket"


def remote(daemon, command):
    result = daemon.cli(command, "--remote", "--json", "--limit=1000")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_daemon_that_stops_sends_its_runs_in_folders_by_day(tmp_path, bucket):
    with Daemon(tmp_path, upload_url=bucket.as_uri(), flush_seconds=60) as daemon:
        runs = leave(daemon.state, [past_run(step / 4, 700 + step) for step in range(8)])
    files = sorted(bucket.rglob("*.jsonl"))
    assert [file.parent for file in files] == [bucket / f"v1/runs/day={run.day}" for run in runs[::4]]
    lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    assert lines[::-1] == remote(daemon, "runs")["runs"]
    assert [line["id"] for line in lines] == [run.id for run in runs]
    assert remote(daemon, "capacity") == json.loads(daemon.cli("capacity", "--json").stdout)


def test_a_run_in_two_batches_counts_once_and_a_damaged_line_is_told_of(bucket):
    settings, runs = Settings(upload_url=bucket.as_uri()), [past_run(step / 3) for step in range(6)]
    for batch in runs[:2], runs[1:3], runs[3:]:
        RunBucket(settings).send(batch)
    (bucket / f"v1/runs/day={runs[0].day}/damaged.jsonl").write_bytes(b'{"id": \n')
    first = RunBucketReader(settings).page(RunFilters(), None, 4)
    second = RunBucketReader(settings).page(RunFilters(), parse_cursor(first.next), 4)
    assert (first.runs + second.runs, second.next) == (runs[::-1], None)
    assert second.notices == ["Records that are damaged, or of a later release, are left out: 1."]
    assert [one.runs for one in RunBucketReader(settings).ranking(RunFilters(), 0, 9).root_modules] == [6]


@pytest.mark.full
def test_the_manuals_query_runs_in_duckdb(bucket):
    import duckdb

    runs = [
        past_run(0, 620),
        past_run(0.1, 720),
        past_run(1, 1220, aws="7.0.0"),
        past_run(1.1, command="init"),
    ]
    for batch in runs[:1], runs[:2], runs[2:]:
        RunBucket(Settings(upload_url=bucket.as_uri())).send(batch)
    [query] = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    assert database.sql(query.replace("s3://example-bucket/tfcoroner", str(bucket))).fetchall() == [
        ("group/infra", "envs/prod", "7.0.0", 1, runs[2].peak_bytes // MIB),
        ("group/infra", "envs/prod", "6.46.0", 2, runs[1].peak_bytes // MIB),
    ]


def host(name, folder, s3):
    """A daemon with a host name of its own."""
    named = "unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name, *TFCORONER
    return Daemon(folder / name, command=named, flush_seconds=5, **s3.settings("hosts"))


def plan(workspace, daemon):
    workspace.watcher = daemon
    assert workspace.run("plan").returncode == 0
    daemon.settle()


def flush(daemon):
    wait_for(lambda: daemon.cli("flush").returncode == 0, 300)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_runs_of_three_hosts_reach_the_bucket_once_across_an_outage(tmp_path, s3):
    workspace = Workspace(tmp_path / "work", HEALTHY)
    killed, stopped, lasting = (host(name, tmp_path, s3) for name in ("killed", "stopped", "lasting"))
    for daemon in killed, stopped, lasting:
        with daemon:
            plan(workspace, daemon)
            flush(daemon)
    s3.stop()
    try:
        for daemon, ending in (killed, signal.SIGKILL), (stopped, signal.SIGTERM):
            with daemon:
                plan(workspace, daemon)
                assert "not yet in the bucket" in daemon.cli("flush").stderr
                daemon.stop(ending)
        with lasting:
            plan(workspace, lasting)
            wait_for(lambda: lasting.metric("tfcoroner_delivery_failures_total", target="upload"))
            s3.start()
            wait_for(lambda: len(remote(lasting, "runs")["runs"]) == 4, 300, "a retry that nobody asked for")
    except BaseException:
        s3.stop()
        s3.start()
        raise
    # As if the bucket's answer to its first batch had been lost as well.
    with closing(sqlite3.connect(killed.state / "history/runs.sqlite", isolation_level=None)) as database:
        database.execute("UPDATE uploads SET sent = 0, batch_end = 0")
    for daemon in killed, stopped:
        with daemon:
            flush(daemon)
    hosts = [run["host"] for run in remote(lasting, "runs")["runs"]]
    assert hosts == ["lasting", "stopped", "killed"] * 2
    [module] = remote(lasting, "capacity")["root_modules"]
    assert (module["directory"], module["runs"]) == (str(workspace.path), 6)
