"""What real Terraform and OpenTofu are said to wait for, live and once they are killed."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from tests.support import toolchain
from tests.support.cloud import AWS, Cloud
from tests.support.daemon import Daemon, wait_for
from tests.support.hangs import KINDS, Hang, bad_endpoint, hang
from tests.support.run_fixture import BINARIES
from tests.support.workspace import Workspace

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon"), stall_seconds=1, max_incidents_per_job=100) as running:
        yield running


@contextlib.contextmanager
def hanging(daemon, folder, case, tool="1.15.5", *, piped=False, env=None, **options):
    workspace = Workspace(folder, case.config, BINARIES[tool](), watcher=daemon, **options)
    if case.begin:
        case.begin()
    with (folder / "output.txt").open("wb") as file:
        output = subprocess.PIPE if piped else file
        core = workspace.start(*case.args, stdin=subprocess.PIPE, stdout=output, stderr=output, env=env)
    with core:
        try:
            yield core
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(core.pid, signal.SIGKILL)


def live(daemon, core):
    runs = json.loads(daemon.get("/api/v1/live"))["runs"]
    return next((run for run in runs if run["pid"] == core.pid), None)


def is_told(waits, case):
    return waits and waits[0]["kind"] == case.kind and all(word in waits[0]["text"] for word in case.words)


def until_told(daemon, core, case):
    """On a busy machine, a run also stalls for a second as it starts."""
    seen = []

    def told():
        assert core.poll() is None
        seen[:] = [live(daemon, core)]
        return seen[0] and is_told(seen[0]["waiting"], case)

    try:
        wait_for(told, 240 if "aws" in case.config else 60)
    except AssertionError:
        pytest.fail(f"Last seen: {seen}")
    return seen[0]


def incident_after(daemon, core, number):
    os.killpg(core.pid, number)
    core.wait(60)
    daemon.settle()
    [incident] = [one for one in daemon.incidents() if core.pid in (p["pid"] for p in one["processes"])]
    return incident


def check(daemon, core, case):
    # With so short a stall, a look can come back before the line that names the resource has been read.
    run = wait_for(
        lambda: (run := until_told(daemon, core, case))["waiting"][0]["address"] == case.address and run,
        what="the wait to name its resource",
    )
    assert run["stalled"]
    assert daemon.metric("tfcoroner_stalled_runs", kind=case.kind) == 1
    assert not [one for one in daemon.incidents() if core.pid in (p["pid"] for p in one["processes"])]
    incident = incident_after(daemon, core, signal.SIGKILL)
    assert incident["cause"] == "killed"
    assert is_told(incident["waiting"], case), incident["waiting"]
    assert incident["summary"].startswith("The run had waited ")
    assert incident["waiting"][0]["text"] in incident["summary"]
    assert "an-argument" not in json.dumps([run, incident["waiting"], incident["summary"]])
    assert daemon.metric("tfcoroner_stalled_runs") == 0
    print(incident["summary"])
    return incident


QUICK = {("1.15.5", "variable"), ("1.15.5", "reply"), ("tofu", "child")}


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        pytest.param(tool, name, marks=[] if (tool, name) in QUICK else [pytest.mark.full])
        for tool in ("1.15.5", "tofu")
        for name in KINDS
    ],
)
def test_each_wait_is_told_live_and_after_a_group_kill(daemon, tmp_path, tool, name):
    with hang(name) as case, hanging(daemon, tmp_path, case, tool) as core:
        check(daemon, core, case)


@pytest.mark.full
@pytest.mark.parametrize("throttles", [False, True], ids=["silent", "throttling"])
def test_the_aws_provider_at_a_bad_endpoint(daemon, tmp_path, throttles):
    with bad_endpoint(throttles=throttles) as peer:
        cloud = Cloud(tmp_path, f"http://{peer}")
        resource = 'resource "aws_cloudwatch_log_group" "a" { name = "a" }\n'
        kind, words = ("provider", "between retries") if throttles else ("network", f"a reply from {peer}")
        address = "aws_cloudwatch_log_group.a"
        case = Hang(cloud.provider() + resource, kind, (words, "resourceGroupCreate"), address=address)
        plugins = toolchain.plugin_dir(AWS)
        with hanging(daemon, tmp_path, case, env=cloud.env, plugin_dir=plugins) as core:
            check(daemon, core, case)


def test_a_cancelled_stall_is_an_incident_with_its_stacks_in_every_report(daemon, tmp_path):
    word_in_frames = {"TF_VAR_tier": "internal"}
    with hang("provider") as case, hanging(daemon, tmp_path, case, env=word_in_frames) as core:
        until_told(daemon, core, case)
        table, page = daemon.cli("ps").stdout, daemon.get("/live").decode()
        incident = incident_after(daemon, core, signal.SIGINT)
    for text in table, page:
        assert "time_sleep.wait" in text
        assert "(*timeSleepResource).Create" in text
    assert incident["cause"] == "interrupted"
    assert is_told(incident["waiting"], case)
    assert {one["role"] for one in incident["stacks"]} == {"core", "provider"}
    assert "[REDACTED" not in json.dumps(incident["stacks"]).upper()
    bundle = daemon.bundle(incident)
    for name in "report.md", "report.html", "stacks.txt":
        assert b"resource_time_sleep.go:" in bundle[name]
    assert b"runtime.gopark" in bundle["stacks.txt"]
    assert b"[redacted" not in bundle["stacks.txt"]
    assert b"runtime.gopark" not in bundle["report.html"]


def test_a_run_cancelled_at_a_prompt_is_an_incident_though_it_left_nothing(daemon, tmp_path):
    """A variable's prompt would not do: there, core's output need not tell SIGINT from the end of input."""
    with hang("approval") as case, hanging(daemon, tmp_path, case) as core:
        until_told(daemon, core, case)
        incident = incident_after(daemon, core, signal.SIGINT)
    assert incident["cause"] == "interrupted"
    assert "-input=false" in incident["advice"][0]


def test_where_output_cannot_be_seen_it_says_so(daemon, tmp_path):
    with hang("approval") as case, hanging(daemon, tmp_path, case, piped=True) as core:
        assert not until_told(daemon, core, case)["output_seen"]
        incident = incident_after(daemon, core, signal.SIGKILL)
    assert "progress" in [one["what"] for one in incident["missing"]]


def test_a_stall_that_ends_well_leaves_nothing(daemon, tmp_path):
    with hang("approval") as case, hanging(daemon, tmp_path, case) as core:
        until_told(daemon, core, case)
        core.communicate(b"yes\n", 60)
    daemon.settle()
    assert core.returncode == 0
    assert live(daemon, core) is None
    assert not [one for one in daemon.incidents() if core.pid in (p["pid"] for p in one["processes"])]
