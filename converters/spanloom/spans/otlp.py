"""OTLP/JSON, as the collector's file exporter and Tempo write it."""

import base64
import binascii
import re
from collections.abc import Iterator
from typing import Any

from spanloom.formats import slots
from spanloom.jsonio import Json
from spanloom.spans.logs import LOGS, is_about_a_call
from spanloom.spans.values import first_of

_HEX = re.compile(r"[0-9a-fA-F]{16}|[0-9a-fA-F]{32}")
_BASE64_LENGTHS = {12: 8, 24: 16}
_LOG_TIMES = ("timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano")
_IDS = (
    ("traceId", "trace_id", slots.ORIGINAL_TRACE_ID),
    ("spanId", "span_id", slots.ORIGINAL_SPAN_ID),
    ("parentSpanId", "parent_span_id", slots.ORIGINAL_PARENT_ID),
)


def as_hex(value: Any) -> Any:
    """An id in lower-case hex, whether it came as hex or base64. All zeros means none; any other id is opaque."""
    if type(value) is not str:
        return value
    if _HEX.fullmatch(value):
        digits = value.lower()
    elif len(value) in _BASE64_LENGTHS and value.endswith("="):
        try:
            digits = base64.b64decode(value, altchars=b"-_").hex()
        except (binascii.Error, ValueError):
            return value
        if len(digits) != 2 * _BASE64_LENGTHS[len(value)]:
            return value
    else:
        return value
    return digits if digits.strip("0") else None


def _members(holder: Any, *names: str) -> list[Any]:
    """The first of the named members that is a list."""
    if type(holder) is dict:
        for name in names:
            if type(holder.get(name)) is list:
                return list(holder[name])
    return []


def _value(boxed: Any) -> Any:
    if type(boxed) is not dict or len(boxed) > 1:
        return boxed
    for kind, value in boxed.items():
        if kind in ("arrayValue", "array_value"):
            return [_value(item) for item in _members(value, "values")]
        if kind in ("kvlistValue", "kvlist_value"):
            return key_values(_members(value, "values"))
        if kind in ("intValue", "int_value") and type(value) is str and re.fullmatch(r"-?[0-9]{1,400}", value):
            return int(value)
        return value
    return None


def key_values(pairs: list[Any]) -> Json:
    """A list of `{key, value}` as an object."""
    return {pair["key"]: _value(pair.get("value")) for pair in pairs if type(pair) is dict and _named(pair)}


def _named(pair: Json) -> bool:
    return type(pair.get("key")) is str


def plain_span(span: Json, inherited: Json) -> Json:
    """An OTLP span with its attributes, and its resource's, as an object, and its ids as Orq names them."""
    attributes = span.get("attributes") or []
    if type(attributes) is list:
        attributes = key_values(attributes)
    plain = span | {"attributes": inherited | attributes if type(attributes) is dict else attributes}
    for camel, snake, original in _IDS:
        recorded = as_hex(plain.pop(camel, None) or span.get(snake))
        plain[snake] = (type(attributes) is dict and attributes.get(original)) or recorded
    return plain


def export_spans(resources: list[Any]) -> Iterator[Any]:
    """The spans under an export request's `resourceSpans` or `batches`."""
    for resource in resources:
        inherited = key_values(_members(resource.get("resource") if type(resource) is dict else None, "attributes"))
        for scope in _members(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans"):
            for span in _members(scope, "spans"):
                yield plain_span(span, inherited) if type(span) is dict else span


def export_logs(resources: list[Any]) -> Iterator[Json]:
    """The GenAI log records under an export request's `resourceLogs`, as one record for each span that has any."""
    groups: dict[tuple[str, str], list[Json]] = {}
    for resource in resources:
        for scope in _members(resource, "scopeLogs", "scope_logs"):
            for record in _members(scope, "logRecords", "log_records"):
                if type(record) is dict and (event := _as_event(record)):
                    ids = plain_span(record | {"attributes": []}, {})
                    groups.setdefault((str(ids["trace_id"] or ""), str(ids["span_id"] or "")), []).append(event)
    for (trace_id, span_id), events in groups.items():
        yield {"trace_id": trace_id, "span_id": span_id, LOGS: events}


def _as_event(record: Json) -> Json | None:
    """None for a log record that is not about a model call."""
    attributes = key_values(_members(record, "attributes"))
    name = first_of(record, "eventName", "event_name") or attributes.get("event.name")
    if not is_about_a_call(str(name)):
        return None
    times = (str(record.get(key)) for key in _LOG_TIMES)
    time = next((int(text) for text in times if text.isdecimal() and len(text) < 22 and int(text)), 0)
    return {"name": name, "time": time, "attributes": attributes, "body": _value(record.get("body"))}
