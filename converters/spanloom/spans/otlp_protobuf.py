"""Single OTLP protobuf records, as the values that their JSON form gives. Only a run that meets one imports this."""

import math
from base64 import b64encode
from collections.abc import Sequence
from typing import Any, Literal

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanloom.errors import Reason, Rejected
from spanloom.jsonio import Json
from spanloom.spans.otlp import may_hold_original_id


def _parsed(kind: Any, data: bytes) -> Any:
    """None if the bytes are no such message. The parser refuses more than 100 levels, which bounds `_value`."""
    try:
        return kind.FromString(data)
    except DecodeError, UnicodeError:
        return None


def _sound(kind: Any, data: bytes) -> Any:
    if (message := _parsed(kind, data)) is None:
        raise Rejected(Reason.INVALID_PROTOBUF, f"The {kind.__name__} message is damaged, or nested too deeply.")
    return message


def identify(data: bytes) -> tuple[Literal["spans", "logs", "metrics"], str | None] | None:
    """What a record is, which no request says; and a span's trace id, unless an attribute holds the original.

    None if it is damaged. A field of another message has the wrong wire type, and so is unset here.
    """
    span = _parsed(Span, data)
    if span is not None and (
        span.start_time_unix_nano
        or span.end_time_unix_nano
        or (len(span.trace_id) == 16 and len(span.span_id) == 8 and not _is_metric(data))
    ):
        return "spans", None if may_hold_original_id(data) else span.trace_id.hex() or None
    log = _parsed(LogRecord, data)
    if log is not None and (log.time_unix_nano or log.observed_time_unix_nano):
        return "logs", None
    if _is_metric(data):
        return "metrics", None
    if log is not None and (log.HasField("body") or log.event_name) and not len(UnknownFieldSet(log)):
        return "logs", None
    return None


def _is_metric(data: bytes) -> bool:
    metric = _parsed(Metric, data)
    return metric is not None and bool(metric.name and metric.name.isprintable() and metric.WhichOneof("data"))


def _value(boxed: Any) -> Any:
    kind = boxed.WhichOneof("value")
    if kind is None:
        return None
    value = getattr(boxed, kind)
    if kind == "array_value":
        return [item.string_value or _value(item) for item in value.values]
    if kind == "kvlist_value":
        return _members(value.values)
    if kind == "bytes_value":
        return b64encode(value).decode()
    if kind == "double_value" and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def _members(pairs: Sequence[Any]) -> Json:
    """Each access to a message's field makes a new object, so there are as few as can be."""
    members: Json = {}
    for pair in pairs[:]:
        boxed = pair.value
        if text := boxed.string_value:
            members[pair.key] = text
        else:
            members[pair.key] = boxed.int_value if boxed.HasField("int_value") else _value(boxed)
    return members


def resource_attributes(data: bytes) -> Json:
    """Raises `Rejected`, also for unknown fields: they are records that a damaged length took in."""
    resource = _sound(Resource, data)
    if any(field.wire_type == 2 and len(field.data) > 24 for field in UnknownFieldSet(resource)):
        raise Rejected(Reason.INVALID_PROTOBUF, "The Resource message is damaged.")
    return _members(resource.attributes)


def read_span(data: bytes) -> Json:
    """Raises `Rejected`."""
    span = _sound(Span, data)
    read: Json = {
        "traceId": span.trace_id.hex(),
        "spanId": span.span_id.hex(),
        "parentSpanId": span.parent_span_id.hex(),
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": span.start_time_unix_nano,
        "endTimeUnixNano": span.end_time_unix_nano,
        "attributes": _members(span.attributes),
    }
    if span.HasField("status"):
        read["status"] = {"code": span.status.code, "message": span.status.message}
    if events := span.events:
        read["events"] = [
            {"name": event.name, "timeUnixNano": event.time_unix_nano, "attributes": _members(event.attributes)}
            for event in events
        ]
    if count := span.dropped_attributes_count:
        read["droppedAttributesCount"] = count
    if count := span.dropped_events_count:
        read["droppedEventsCount"] = count
    return read


def read_log_record(data: bytes) -> Json:
    """Raises `Rejected`."""
    log = _sound(LogRecord, data)
    return {
        "traceId": log.trace_id.hex(),
        "spanId": log.span_id.hex(),
        "eventName": log.event_name or None,
        "timeUnixNano": log.time_unix_nano,
        "observedTimeUnixNano": log.observed_time_unix_nano,
        "attributes": _members(log.attributes),
        "body": {"value": _value(log.body)},
    }
