"""Decodes what an OpenTelemetry collector was sent."""

from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class DecodedSpan(NamedTuple):
    name: str
    trace_id: str
    id: str
    parent_id: str
    start: float
    end: float
    error: str | None
    attributes: dict
    resource: dict


def spans_sent_to(receiver):
    return [
        DecodedSpan(
            span.name,
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            span.start_time_unix_nano / 1e9,
            span.end_time_unix_nano / 1e9,
            span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
            _values(span.attributes),
            _values(group.resource.attributes),
        )
        for request in receiver.accepted
        for group in ExportTraceServiceRequest.FromString(request.body).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


def _values(attributes):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in attributes}
