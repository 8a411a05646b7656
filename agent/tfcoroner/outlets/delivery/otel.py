"""Sends traces with OpenTelemetry's SDK and its OTLP/HTTP exporter. Import it only when one is due."""

import logging
import socket
import ssl
from collections.abc import Sequence
from typing import Any

import requests
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tfcoroner import __version__
from tfcoroner.model.trace import RedactedTrace, Span
from tfcoroner.outlets.delivery.failure import DeliveryError
from tfcoroner.outlets.delivery.otel_settings import check_otel_variables, endpoint, exporter_variable
from tfcoroner.outlets.delivery.post import gist

_WORTH_A_RETRY = (429, 502, 503, 504)

# Its warnings quote the endpoint and the headers, which can be secrets.
logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)


class OtelCollector:
    """The sampler, the resource and the exporter each obey their usual OTEL_* variables."""

    def __init__(self) -> None:
        check_otel_variables()
        own = {"service.name": "tfcoroner", "host.name": socket.gethostname()}
        resource = Resource.create(own).merge(OTELResourceDetector().detect())
        self._ids, self._ended, self._session = _ChosenIds(), InMemorySpanExporter(), _OneAttempt()
        provider = TracerProvider(resource=resource, id_generator=self._ids, shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._ended))
        self._tracer = provider.get_tracer("tfcoroner", __version__)
        # `requests` would trust only its own list of authorities, and not the machine's.
        machine = ssl.get_default_verify_paths()
        trusted = exporter_variable("CERTIFICATE") or machine.cafile or machine.capath
        self._exporter = OTLPSpanExporter(endpoint(), certificate_file=trusted, session=self._session)

    def send(self, traces: Sequence[RedactedTrace]) -> None:
        """Makes one request. Raises DeliveryError."""
        self._ended.clear()
        for trace in traces:
            self._ids.trace_id = trace.id
            job = TraceContextTextMapPropagator().extract({"traceparent": trace.trace_parent or ""})
            run = self._record(trace.run, job, is_sent=not trace.is_begun_elsewhere)
            for change in trace.changes:
                self._record(change, run)
        spans, self._session.failure = self._ended.get_finished_spans(), None
        self._ended.clear()
        if spans and self._exporter.export(spans) is not SpanExportResult.SUCCESS:
            raise self._session.failure or _refusal(
                "The request could not be made. Check the OTEL_ variables."
            )

    def _record(self, span: Span, parent: Context, *, is_sent: bool = True) -> Context:
        self._ids.span_id = span.id
        made = self._tracer.start_span(
            span.name, parent, attributes=span.attributes, start_time=span.start_ns
        )
        if span.error:
            made.set_status(StatusCode.ERROR, span.error)
        if is_sent:
            made.end(span.end_ns)
        return set_span_in_context(made, parent)


class _ChosenIds(IdGenerator):
    """A span keeps its ID when it is sent again."""

    trace_id = span_id = 1

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class _OneAttempt(requests.Session):
    """Keeps the reason for a failure, which the exporter only logs, and leaves retries to the caller.

    The exporter would keep a healthy job waiting for its whole time-out, and take a redirect for success.
    """

    def __init__(self) -> None:
        super().__init__()
        self.failure: DeliveryError | None = None
        # Else a .netrc would replace the Authorization header. Only TLS goes by a proxy, as for a webhook.
        self.trust_env = False
        if proxy := requests.utils.get_environ_proxies(endpoint()).get("https"):
            self.proxies = {"https": proxy}

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            # The reply's body is never read.
            with self.get_adapter(request.url or "").send(request, **_streamed(options)) as response:
                if 200 <= (status := response.status_code) < 300:
                    return response
            pause = response.headers.get("Retry-After", "")
            self.failure = DeliveryError(
                f"It answered {status}.", retry_after=int(pause[:6]) if pause.isdecimal() else 0
            )
            self.failure.is_refusal = status not in _WORTH_A_RETRY
        except OSError as error:
            self.failure = DeliveryError(gist(error.__context__ or error, options.get("timeout") or 0))
        raise self.failure


def _streamed(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name != "allow_redirects"} | {"stream": True}


def _refusal(message: str) -> DeliveryError:
    return DeliveryError(message, status=400)
