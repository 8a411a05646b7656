"""How traces reach a collector, and what is said when they do not."""

import gzip
import os
import socket
import time

import pytest

from tests.support.daemon import wait_for
from tests.support.outlets import Receiver
from tests.support.traces import spans_sent_to
from tfcoroner.daemon import trace_sender
from tfcoroner.errors import UserError
from tfcoroner.model.trace import RedactedTrace, Span
from tfcoroner.outlets.delivery.failure import DeliveryError
from tfcoroner.outlets.delivery.otel import OtelCollector
from tfcoroner.outlets.delivery.otel_settings import sends_traces
from tfcoroner.outlets.metrics import Metrics
from tfcoroner.settings import Settings


def trace(number=1, *, parent=None, has_death=False):
    span = Span(id=number, name=f"run {number}", start_ns=1, end_ns=2, attributes={})
    return RedactedTrace(id=number, trace_parent=parent, run=span, changes=[], has_death=has_death)


@pytest.fixture(autouse=True)
def _sends_to_the_receiver(monkeypatch, receiver):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.origin)


def test_the_usual_variables_are_obeyed(monkeypatch, receiver, tmp_path):
    (tmp_path / "netrc").write_text("default login someone password else\n")
    variables = {
        "NETRC": str(tmp_path / "netrc"),
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{receiver.origin}/own",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20abc",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_SERVICE_NAME": "deploys",
        "OTEL_RESOURCE_ATTRIBUTES": "team=net",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    OtelCollector().send([trace()])
    request = receiver.accepted.pop()
    receiver.accepted.append(request._replace(body=gzip.decompress(request.body)))
    assert (request.path, request.headers["Authorization"]) == ("/own", "Bearer abc")
    assert {"service.name": "deploys", "team": "net"}.items() <= spans_sent_to(receiver)[0].resource.items()


@pytest.mark.parametrize(("sampler", "count"), [("parentbased_always_on", 0), ("always_on", 1)])
def test_a_job_that_is_not_sampled_is_left_to_the_sampler(monkeypatch, receiver, sampler, count):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    OtelCollector().send([trace(parent=f"00-{'a' * 32}-{'b' * 16}-00")])
    assert len(spans_sent_to(receiver)) == count


@pytest.mark.parametrize(("name", "value"), [("OTEL_SDK_DISABLED", "True"), ("OTEL_TRACES_EXPORTER", "none")])
def test_a_variable_turns_traces_off(monkeypatch, name, value):
    assert sends_traces(Settings(otel=True))
    monkeypatch.setenv(name, value)
    assert not sends_traces(Settings(otel=True))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PROTOCOL", "grpc"),
        ("ENDPOINT", "secret:4318"),
        ("HEADERS", "Bearer secret"),
        ("CERTIFICATE", "/secret"),
    ],
)
def test_a_variable_that_cannot_work_is_named_and_not_quoted(monkeypatch, name, value):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    with pytest.raises(UserError, match=f"OTEL_EXPORTER_OTLP_{name}") as raised:
        OtelCollector()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("answer", "said", "is_refusal"),
    [
        (302, "302", True),
        (401, "401", True),
        (500, "500", True),
        (429, "429", False),
        ("hang", "no answer", False),
    ],
)
def test_a_failure_is_tried_once_and_has_a_reason(monkeypatch, receiver, answer, said, is_refusal):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.2" if answer == "hang" else "60")
    receiver.answer = answer
    with pytest.raises(DeliveryError, match=said) as raised:
        OtelCollector().send([trace()])
    assert (raised.value.is_refusal, len(wait_for(lambda: receiver.requests))) == (is_refusal, 1)


def test_a_closed_port_is_named_as_such(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(DeliveryError, match=r"^It cannot be reached: Connection refused\.$"):
            OtelCollector().send([trace()])


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "OTEL_EXPORTER_OTLP_CERTIFICATE"])
def test_tls_trusts_the_machines_authorities_or_the_named_one(monkeypatch, certificate, variable):
    with Receiver(tls=certificate) as secure:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", secure.origin)
        with pytest.raises(DeliveryError, match="not trusted"):
            OtelCollector().send([trace()])
        monkeypatch.setenv(variable, str(certificate[0]))
        OtelCollector().send([trace()])
    assert len(spans_sent_to(secure)) == 1


def test_the_daemon_outlasts_an_outage_and_drops_deaths_last(monkeypatch, receiver):
    monkeypatch.setattr(trace_sender, "MAX_WAITING_SPANS", 3)
    monkeypatch.setattr(trace_sender, "FIRST_PAUSE_SECONDS", 300)
    sender, receiver.answer = trace_sender.TraceSender(Metrics(lambda: None)), 503
    sender.add(trace(1, has_death=True))
    assert not sender.flush(time.monotonic() + 60)
    for number in range(2, 6):
        sender.add(trace(number))
    receiver.answer = 200
    assert sender.flush(time.monotonic() + 60)
    assert [span.name for span in spans_sent_to(receiver)] == ["run 1", "run 4", "run 5"]


def test_a_trace_that_is_refused_holds_up_no_later_one(receiver):
    sender = trace_sender.TraceSender(Metrics(lambda: None))
    receiver.script.append(400)
    for number in 1, 2:
        sender.add(trace(number))
        assert sender.flush(time.monotonic() + 60)
    assert [span.name for span in spans_sent_to(receiver)] == ["run 2"]
