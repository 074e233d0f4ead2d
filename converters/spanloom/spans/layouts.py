"""Orq's row layouts and envelopes: where the spans of a record are, and where a span keeps its ids."""

import re
from collections.abc import Iterator
from typing import Any, Final

from spanloom.errors import Reason, Rejected
from spanloom.jsonio import MAX_DEPTH, Json
from spanloom.spans import otlp
from spanloom.spans.values import as_list, as_name

ENVELOPE_KEYS: Final = ("spans", "data", "items", "span", "trace", "search", "result")
_SPAN_KEYS: Final = frozenset({"span_id", "spanId", "_id", "attributes", "summary", "parent_span_id", "parent_id"})
_INVALID_TRACE_ID: Final = re.compile(r"(0x)?[0-]{16,}")
_OTHER_STORES: Final = {
    "Jaeger": ("traceID", "spanID", "operationName"),
    "Zipkin": ("localEndpoint",),
    "Langfuse": (
        "observations",
        "parentObservationId",
        "parent_observation_id",
        "htmlPath",
        "modelParameters",
        "bookmarked",
    ),
    "LangSmith": ("run_type", "dotted_order", "runs", "langsmith"),
}
"""Members by which a download from each is known."""
_DATADOG_SPANS: Final = (
    {"ml_app", "spans"},
    {"ml_app", "span_id"},
    {"span_id", "start_ns", "meta"},
    {"span_id", "resource_name", "start_timestamp"},
    {"span_id", "resource", "service", "meta"},
)
"""Members that occur together in Datadog's layouts: three of LLM Observability, then two of APM."""
_INSTEAD: Final = {
    "Jaeger": "Fetch the traces from its /api/v3/traces, which gives OTLP/JSON, or save them with a collector.",
    "Zipkin": "Send the application's OTLP spans to a collector, and convert its files.",
    "Langfuse": "Add an OTLP exporter to the tracer provider that its SDK uses, and convert a collector's files.",
    "LangSmith": "Set LANGSMITH_OTEL_ENABLED=true, send the spans to a collector, and convert its files.",
    "Datadog": "Trace the application with OpenTelemetry, send the spans to a collector, and convert its files.",
}


def plain_span(raw: Json) -> Json:
    """A span in any layout as one object that holds its ids beside its `attributes`."""
    if "span_id" not in raw:
        if type(raw.get("span")) is dict:
            raw = {"trace_id": raw.get("trace_id")} | raw["span"]
        if type(summary := raw.get("summary")) is dict:
            raw = summary | {key: value for key, value in raw.items() if value is not None and key != "summary"}
            if raw.get("attributes") == {}:
                raw.setdefault("has_detail", True)
    if "spanId" in raw or "traceId" in raw or "start_time_unix_nano" in raw or type(raw.get("attributes")) is list:
        return otlp.plain_span(raw, {})
    return raw


def _in_context(span: Json, name: str) -> Any:
    context = span.get("context")
    return context.get(name) if type(context) is dict else None


def trace_id_of(span: Json) -> str | None:
    return as_name(span.get("trace_id") or _in_context(span, "trace_id"))


def check_trace_id(trace_id: str) -> None:
    """Raises `Rejected` for the id that OpenTelemetry gives a span that is in no trace."""
    if _INVALID_TRACE_ID.fullmatch(trace_id):
        detail = "The trace id is all zeros, which OpenTelemetry defines as invalid. Its spans may be unrelated."
        raise Rejected(Reason.INVALID_TRACE_ID, detail)


def explain_emptiness(refusal: Rejected, spans: list[Json]) -> Rejected:
    """The refusal of a trace in which no messages were found, or a more exact one if its spans' layout is the cause.

    Orq's Python SDK parses a span's attributes into a class with no members, so a dump of its models has none.
    """
    is_unread = refusal.reason in (Reason.NO_MESSAGE_CONTENT, Reason.UNKNOWN_TRACER, Reason.SUMMARIES_ONLY)
    if (is_unread or refusal.reason is Reason.NO_MODEL_CALL) and any(map(_is_datadogs, spans)):
        return _download_from("Datadog")
    if not is_unread:
        return refusal
    if any(span.get("attributes") for span in spans):
        return refusal
    if not any(span.get("attributes") == {} and "has_detail" in span for span in spans):
        return refusal
    detail = "Every span's attributes are empty, as in a dump of the models of Orq's Python SDK, which drop them. "
    return Rejected(Reason.NO_MESSAGE_CONTENT, detail + "Save the API's raw responses, or use `spanloom pull`.")


def span_id_of(span: Json) -> str | None:
    return as_name(span.get("span_id") or _in_context(span, "span_id") or span.get("_id") or span.get("id"))


def _contents(value: Json) -> list[Any] | None:
    """What an envelope holds; None if this is no envelope."""
    if "attributes" in value and "spans" not in value:
        return None
    if (contents := otlp.request_contents(value)) is not None:
        return contents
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


def _download_from(store: str) -> Rejected:
    return Rejected(Reason.OTHER_STORE, f"This is a download from {store}, which is not read. {_INSTEAD[store]}")


def _is_datadogs(span: Any) -> bool:
    return type(span) is dict and any(members <= span.keys() for members in _DATADOG_SPANS)


def _other_store(value: Json) -> Rejected | None:
    if "span_id" in value or "spanId" in value or "messages" in value:
        return None
    if "attributes" in value:  # Datadog's API puts the whole span there, ids and all.
        is_wrapped = value.get("type") in ("span", "spans") and _is_datadogs(value["attributes"])
        return _download_from("Datadog") if is_wrapped else None
    is_observation = value.get("type") == "GENERATION" or (value.get("level") == "DEFAULT" and "type" in value)
    for store, members in _OTHER_STORES.items():
        if any(member in value for member in members) or (store == "Langfuse" and is_observation):
            return _download_from(store)
    return None


def unwrap(value: Any) -> Iterator[Json | Rejected]:
    """The spans in one record, each with its wrapper's trace id if it has none, and what is there instead of one."""
    pending: list[tuple[Any, str | None, int]] = [(value, None, 0)]
    while pending:
        value, trace_id, depth = pending.pop()
        if depth > MAX_DEPTH:
            yield Rejected(Reason.NESTING_TOO_DEEP, "The record's envelopes are nested deeper than limits.depth.")
            return
        if type(value) is list:
            pending += [(item, trace_id, depth + 1) for item in reversed(value)]
        elif type(value) is not dict:
            yield _refusal(value)
        elif refusal := _other_store(value):
            yield refusal
        elif (contents := _contents(value)) is not None and not _holds_items(contents):
            pending.append((contents, envelope_trace_id(value) or trace_id, depth))
        elif contents is None and _is_span(value):
            span = plain_span(value)
            yield span if trace_id is None or trace_id_of(span) else span | {"trace_id": trace_id}
        else:
            yield _refusal(value)


def _holds_items(contents: list[Any]) -> bool:
    first = contents[0] if contents else None
    return type(first) is dict and "attributes" not in first and ("role" in first or "call_id" in first)
