"""OTLP/JSON, as the collector's file exporter and Tempo write it."""

import base64
import binascii
import re
from collections.abc import Iterator
from typing import Any, Final

from spanloom.errors import Reason, Rejected
from spanloom.formats import slots
from spanloom.jsonio import MAX_DEPTH, Json
from spanloom.spans.logs import LOGS, WHOLE_CALL, is_about_a_call
from spanloom.spans.values import first_of

Path = tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]
"""The names of a request's list of resources, of a resource's list of scopes, and of a scope's list of records."""

SPAN_PATH: Path = (
    ("resourceSpans", "resource_spans", "batches"),
    ("scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
    ("spans",),
)
LOG_PATH: Path = (("resourceLogs", "resource_logs"), ("scopeLogs", "scope_logs"), ("logRecords", "log_records"))
METRIC_PATH: Path = (("resourceMetrics", "resource_metrics"), ("scopeMetrics", "scope_metrics"), ("metrics",))
_REQUEST_KEYS: Final = frozenset(SPAN_PATH[0] + LOG_PATH[0] + METRIC_PATH[0])

_HEX: Final = re.compile(r"[0-9a-fA-F]{16}|[0-9a-fA-F]{32}")
_ORIGINAL_ID: Final = slots.ORIGINAL_TRACE_ID.encode()
_ORIGINAL_ID_END: Final = _ORIGINAL_ID[_ORIGINAL_ID.index(b".") :]
"""Compiled, a search is several times quicker if what it seeks starts with a rare byte."""
_BASE64_LENGTHS: Final = {12: 8, 24: 16}
_LOG_TIMES: Final = ("timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano")


def as_hex(value: Any) -> Any:
    """An id in lower-case hex, whether it came as hex or base64. Any other id is opaque."""
    if type(value) is not str:
        return value
    if _HEX.fullmatch(value):
        return value.lower()
    if len(value) not in _BASE64_LENGTHS or not value.endswith("="):
        return value
    try:
        digits = base64.b64decode(value, altchars=b"-_").hex()
    except binascii.Error, ValueError:
        return value
    return digits if len(digits) == 2 * _BASE64_LENGTHS[len(value)] else value


def may_hold_original_id(span: bytes) -> bool:
    """Whether an unparsed span names the attribute that overrides its trace id."""
    return _ORIGINAL_ID_END in span and _ORIGINAL_ID in span


def _span_id(value: Any) -> Any:
    """All zeros means none."""
    digits = as_hex(value) if value else None
    return None if digits == "0000000000000000" else digits


def _members(holder: Any, *names: str) -> list[Any]:
    """The first of the named members that is a list."""
    if type(holder) is dict:
        for name in names:
            if type(found := holder.get(name)) is list:
                return found
    return []


def _integer(text: str) -> int | str:
    digits = text.removeprefix("-")
    return int(text) if len(digits) <= 400 and digits.isdigit() and digits.isascii() else text


def _value(boxed: Any, depth: int) -> Any:
    if not isinstance(boxed, dict) or len(boxed) > 1:
        return boxed
    if depth > MAX_DEPTH:
        raise Rejected(Reason.NESTING_TOO_DEEP, "An attribute is nested deeper than limits.depth.")
    for kind, value in boxed.items():
        if kind in ("intValue", "int_value"):
            return _integer(value) if type(value) is str else value
        if kind in ("arrayValue", "array_value"):
            return [_value(item, depth + 1) for item in _members(value, "values")]
        if kind in ("kvlistValue", "kvlist_value"):
            return key_values(_members(value, "values"), depth + 1)
        return value
    return None


def key_values(pairs: list[Any], depth: int = 0) -> Json:
    """A list of `{key, value}` as an object. Raises `Rejected` if it nests too deeply."""
    members: Json = {}
    for pair in pairs:
        if not isinstance(pair, dict) or not isinstance(key := pair.get("key"), str):
            continue
        boxed = pair.get("value")
        is_text = isinstance(boxed, dict) and "stringValue" in boxed
        members[key] = boxed["stringValue"] if is_text else _value(boxed, depth)  # type: ignore[index]
    return members


def attributes_of(holder: Any) -> Json:
    """Those of a resource or a log record."""
    recorded = holder.get("attributes") if type(holder) is dict else None
    return key_values(recorded) if type(recorded) is list else recorded if type(recorded) is dict else {}


def plain_span(span: Json, inherited: Json) -> Json:
    """An OTLP span with its attributes, and its resource's, as an object, and its ids as Orq names them."""
    plain = span.copy()
    attributes = span.get("attributes") or []
    if type(attributes) is list:
        attributes = key_values(attributes)
    own = attributes if type(attributes) is dict else {}
    plain["attributes"] = inherited | own if own is attributes else attributes
    trace_id = plain.pop("traceId", None) or span.get("trace_id")
    span_id = plain.pop("spanId", None) or span.get("span_id")
    parent_id = plain.pop("parentSpanId", None) or span.get("parent_span_id")
    plain["trace_id"] = own.get(slots.ORIGINAL_TRACE_ID) or as_hex(trace_id)
    plain["span_id"] = own.get(slots.ORIGINAL_SPAN_ID) or _span_id(span_id)
    plain["parent_span_id"] = own.get(slots.ORIGINAL_PARENT_ID) or _span_id(parent_id)
    return plain


def _records(request: Json, path: Path) -> Iterator[tuple[Json, list[Any]]]:
    """Each resource's attributes, with the records of one of its scopes."""
    for resource in _members(request, *path[0]):
        inherited = attributes_of(resource.get("resource") if type(resource) is dict else None)
        for scope in _members(resource, *path[1]):
            yield inherited, _members(scope, *path[2])


def request_contents(request: Json) -> list[Any] | None:
    """A parsed export request's spans and groups of GenAI log records; None if this is no request."""
    if _REQUEST_KEYS.isdisjoint(request) or not any(type(request.get(key)) is list for key in _REQUEST_KEYS):
        return None
    logs = LogGroups()
    for _, records in _records(request, LOG_PATH):
        for record in records:
            logs.add(record)
    spans = [
        plain_span(span, inherited) if type(span) is dict else span
        for inherited, records in _records(request, SPAN_PATH)
        for span in records
    ]
    return spans + logs.records()


def owner_of(record: Json) -> tuple[str, str]:
    """A log record's trace id and span id."""
    trace_id = as_hex(first_of(record, "traceId", "trace_id"))
    return str(trace_id or ""), str(_span_id(first_of(record, "spanId", "span_id")) or "")


class LogGroups:
    """Gathers the GenAI log records of one export request into one record for each span."""

    def __init__(self) -> None:
        self._events: dict[tuple[str, str], list[Json]] = {}

    def add(self, record: Any) -> tuple[str, str] | None:
        """Gives its trace and span ids; None for a log record that is not about a model call."""
        if type(record) is not dict or not (event := _as_event(record)):
            return None
        self._events.setdefault(key := owner_of(record), []).append(event)
        return key

    def records(self) -> list[Json]:
        return [
            {"trace_id": trace_id, "span_id": span_id, LOGS: events}
            for (trace_id, span_id), events in self._events.items()
        ]


def _as_event(record: Json) -> Json | None:
    attributes = attributes_of(record)
    name = record.get("eventName") or record.get("event_name") or attributes.get("event.name")
    name = name or ("gen_ai.input.messages" in attributes and WHOLE_CALL)
    if type(name) is not str or not is_about_a_call(name):
        return None
    times = (str(record.get(key)) for key in _LOG_TIMES)
    time = next((int(text) for text in times if text.isdecimal() and len(text) < 22 and int(text)), 0)
    return {"name": name, "time": time, "attributes": attributes, "body": _value(record.get("body"), 0)}
