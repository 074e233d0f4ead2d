"""Orq's row layouts and envelopes: where the spans of a record are, and where a span keeps its ids."""

from collections.abc import Iterator
from typing import Any

from spanloom.errors import Reason, Rejected
from spanloom.jsonio import Json
from spanloom.spans import otlp
from spanloom.spans.values import as_list, as_name

OTLP_KEYS = ("resourceSpans", "resource_spans", "batches")
ENVELOPE_KEYS = ("spans", "data", "items", "span", "trace", "search", "result")
_SPAN_KEYS = frozenset({"span_id", "spanId", "_id", "attributes", "summary", "parent_span_id", "parent_id"})


def plain_span(raw: Json) -> Json:
    """A span in any layout as one object that holds its ids beside its `attributes`."""
    if "span_id" not in raw:
        if type(raw.get("span")) is dict:
            raw = {"trace_id": raw.get("trace_id")} | raw["span"]
        if type(summary := raw.get("summary")) is dict:
            raw = summary | {key: value for key, value in raw.items() if value is not None and key != "summary"}
    if "spanId" in raw or "traceId" in raw or type(raw.get("attributes")) is list:
        return otlp.plain_span(raw, {})
    return raw


def _in_context(span: Json, name: str) -> Any:
    context = span.get("context")
    return context.get(name) if type(context) is dict else None


def trace_id_of(span: Json) -> str | None:
    return as_name(span.get("trace_id") or _in_context(span, "trace_id"))


def span_id_of(span: Json) -> str | None:
    return as_name(span.get("span_id") or _in_context(span, "span_id") or span.get("_id") or span.get("id"))


def _contents(value: Json) -> list[Any] | None:
    """What an envelope holds; None if this is no envelope."""
    if "attributes" in value and "spans" not in value:
        return None
    for key in OTLP_KEYS:
        if type(value.get(key)) is list:
            return list(otlp.export_spans(value[key]))
    for key in ("resourceLogs", "resource_logs"):
        if type(value.get(key)) is list:
            return list(otlp.export_logs(value[key]))
    for key in ENVELOPE_KEYS:
        inner = value.get(key)
        if isinstance(inner, list | dict) and (key in ("span", "spans", "items") or "span_id" not in value):
            return [inner] if (items := as_list(inner)) is None else items
    return None


def envelope_trace_id(envelope: Json) -> str | None:
    named = envelope.get("trace_id") or envelope.get("traceId")
    return as_name(named or (envelope.get("id") if "spans" in envelope else None))


def is_envelope(value: Any) -> bool:
    """Whether a record wraps spans, rather than being one."""
    return type(value) is list or _contents(value) is not None


def _is_span(value: Json) -> bool:
    if value.get("object") == "trace" or ("losses" in value and "span_id" not in value):  # The latter: our own rows.
        return False
    return (
        not _SPAN_KEYS.isdisjoint(value)
        or bool(_in_context(value, "span_id"))
        or ("trace_id" in value and ("id" in value or "input" in value or "output" in value) and "kind" not in value)
    )


def _refusal(value: Any) -> Rejected:
    if type(value) is not dict:
        what = "a JSON value that is not an object"
    elif value.get("object") == "trace":
        what = "a trace row from a search, which holds no spans; export the trace's spans"
    elif "schema_version" in value and "steps" in value:
        what = "an ATIF document; read it with --from atif"
    elif "messages" in value:
        what = "a conversation, not spans; read it with --from chat"
    elif "items" in value or "conversations" in value:
        what = "a conversation's Responses items, not spans; read it with --from responses"
    elif "error" in value:
        what = "an error response, saved in place of spans"
    else:
        what = "an object with neither a span id nor attributes"
    return Rejected(Reason.NOT_A_SPAN, f"The record is {what}.")


def unwrap(value: Any, trace_id: str | None = None) -> Iterator[Json | Rejected]:
    """The spans in one record, each with its wrapper's trace id if it has none, and what is there instead of one."""
    if type(value) is list:
        for item in value:
            yield from unwrap(item, trace_id)
        return
    contents = _contents(value) if type(value) is dict else None
    if contents is not None and not _holds_items(contents):
        yield from unwrap(contents, envelope_trace_id(value) or trace_id)
    elif contents is None and type(value) is dict and _is_span(value):
        span = plain_span(value)
        yield span if trace_id is None or trace_id_of(span) else span | {"trace_id": trace_id}
    else:
        yield _refusal(value)


def _holds_items(contents: list[Any]) -> bool:
    first = contents[0] if contents else None
    return type(first) is dict and "attributes" not in first and ("role" in first or "call_id" in first)
