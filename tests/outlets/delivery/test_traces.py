"""The daemon and `run` each send a real run as one trace, with no secret and no ID in it."""

import re
import signal
import sys

import pytest

from tests.support.daemon import HOST_SAFE, TFCORONER, Daemon, provider_in_call, wait_for_text
from tests.support.outlets import Receiver
from tests.support.traces import spans_sent_to
from tests.support.workspace import APPLY, HEALTHY, Workspace

RUN = (*TFCORONER, "run", *HOST_SAFE, "--")
SECRET = "planted-7c1f0b9e55d2"
JOBS_TRACE, JOBS_SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
KILLED = """
variable "key" {}
resource "terraform_data" "first" { for_each = toset([var.key]) }
resource "random_string" "name" { length = 24 }
resource "time_sleep" "wait" {
  create_duration = "60s"
  depends_on      = [terraform_data.first, random_string.name]
}
"""
FAILS = """
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "false" }
}
"""


def endpoint(receiver):
    return {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.origin}


def for_run(workspace, receiver, **settings):
    settings = {"config": "/dev/null", "state_dir": workspace.path / "state", "otel": "true"} | settings
    return endpoint(receiver) | {f"TFCORONER_{name.upper()}": str(value) for name, value in settings.items()}


def kill_in_a_call(workspace, victim, prefix, env):
    """Returns the IDs that the run printed."""
    output = workspace.path / "output.txt"
    env = env | {
        "TF_VAR_key": SECRET,
        "TRACEPARENT": f"00-{JOBS_TRACE}-{JOBS_SPAN}-01",
        "TRACESTATE": f"a={SECRET}",
    }
    with output.open("wb") as file:
        job = workspace.start(*APPLY, prefix=prefix, env=env, stdout=file, stderr=file)
    wait_for_text(output, "time_sleep.wait: Creating...")
    provider = provider_in_call(job)
    core = provider.parent()
    (core if victim == "core" else provider).send_signal(signal.SIGKILL)
    job.wait(60)
    if provider.is_running():
        provider.kill()
    return re.findall(r"\[id=(.+)\]", output.read_text())


@pytest.mark.parametrize(("sender", "victim"), [("daemon", "core"), ("run", "core"), ("run", "provider")])
def test_a_killed_run_has_its_verdict_on_what_was_cut_off(tmp_path, receiver, sender, victim):
    workspace, bucket = Workspace(tmp_path / "work", KILLED), tmp_path / "bucket"
    bucket.mkdir()
    if sender == "run":
        ids = kill_in_a_call(workspace, victim, RUN, for_run(workspace, receiver, upload_url=bucket.as_uri()))
    else:
        own = endpoint(receiver) | {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=platform"}
        with Daemon(tmp_path / "daemon", otel="true", env=own) as workspace.watcher, Receiver() as jobs_own:
            jobs = endpoint(jobs_own) | {"OTEL_EXPORTER_OTLP_HEADERS": f"x-team={SECRET}"}
            ids = kill_in_a_call(workspace, victim, (), jobs)
            assert workspace.watcher.cli("flush").returncode == 0
        assert (jobs_own.requests, receiver.requests[0].headers["x-team"]) == ([], "platform")

    spans = {span.name: span for span in spans_sent_to(receiver)}
    run, cut_off = spans.pop("terraform apply"), spans["create time_sleep.wait"]
    assert (run.trace_id, run.parent_id, run.resource["service.name"]) == (JOBS_TRACE, JOBS_SPAN, "tfcoroner")
    assert {name: span.attributes["tfcoroner.change.status"] for name, span in spans.items()} == {
        "create terraform_data.first": "finished",
        "create random_string.name": "finished",
        "create time_sleep.wait": "cut_off",
    }
    assert all((span.trace_id, span.parent_id) == (JOBS_TRACE, run.id) for span in spans.values())
    assert all(run.start <= span.start <= span.end <= run.end for span in spans.values())
    assert [span for span in spans.values() if span.error] == [cut_off]
    assert cut_off.error == run.error
    assert run.attributes["tfcoroner.incident.id"] in run.error
    assert cut_off.attributes["error.type"] == run.attributes["tfcoroner.cause"]
    assert cut_off.attributes["tfcoroner.victim.role"] == victim

    (request,) = receiver.requests
    assert (request.path, len(ids)) == ("/v1/traces", 2)
    assert [text for text in (SECRET, *ids) if text.encode() in request.body] == []
    if sender == "run":
        live = [path.read_bytes() for path in (bucket / "v1/live").rglob("*") if path.is_file()]
        assert live
        assert not any(SECRET.encode() in content for content in live)


def test_a_change_that_fails_is_an_error_with_no_verdict(tmp_path, receiver):
    workspace = Workspace(tmp_path / "work", FAILS, init=False)
    workspace.run(*APPLY, prefix=RUN, env=for_run(workspace, receiver) | {"TRACEPARENT": "nonsense"})
    run, change = sorted(spans_sent_to(receiver), key=lambda span: span.parent_id)
    assert (run.parent_id, change.parent_id) == ("", run.id)
    assert (run.attributes["error.type"], run.attributes["process.exit.code"]) == ("failed", 1)
    assert (change.attributes["tfcoroner.change.status"], bool(change.error)) == ("unfinished", True)
    assert "tfcoroner.cause" not in run.attributes | change.attributes


def test_a_collector_that_is_down_gives_a_healthy_job_one_try_and_one_warning(tmp_path, receiver):
    workspace, receiver.answer = Workspace(tmp_path / "work", HEALTHY), 503
    result = workspace.run(*APPLY, prefix=RUN, env=for_run(workspace, receiver))
    (warning,) = result.stderr.splitlines()
    assert warning.endswith("did not reach the OpenTelemetry collector. It answered 503.")
    assert (result.returncode, len(receiver.requests)) == (0, 1)


def test_a_run_that_a_daemon_saw_too_has_each_span_once(tmp_path, receiver):
    workspace = Workspace(tmp_path / "work", HEALTHY)
    with Daemon(tmp_path / "daemon", otel="true", env=endpoint(receiver)) as daemon:
        workspace.watcher = daemon
        workspace.run(*APPLY, prefix=RUN, env=for_run(workspace, receiver, socket=daemon.socket))
    run, *changes = sorted(spans_sent_to(receiver), key=lambda span: (span.parent_id, span.name))
    assert [span.name for span in changes] == ["create random_id.a", "create time_static.b"]
    assert all(
        (span.trace_id, span.parent_id, span.error) == (run.trace_id, run.id, None) for span in changes
    )
    assert (run.error, run.attributes["cicd.pipeline.task.run.result"]) == (None, "success")


@pytest.mark.parametrize("is_on", [False, True])
def test_the_sdk_is_loaded_only_when_otel_is_on(tmp_path, receiver, is_on):
    workspace = Workspace(tmp_path / "work", HEALTHY)
    prefix = (sys.executable, "-X", "importtime", "-m", "tfcoroner", *RUN[1:])
    result = workspace.run(*APPLY, prefix=prefix, env=for_run(workspace, receiver, otel=is_on))
    assert ("opentelemetry.sdk" in result.stderr, bool(receiver.requests)) == (is_on, is_on)
