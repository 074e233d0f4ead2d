"""OTel to OTLP/JSON: one export request for a trace."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, Final

from spanloom import jsonio
from spanloom.compiled import bounded
from spanloom.formats import slots
from spanloom.formats.base import Model, members_of
from spanloom.formats.otel import OtelMessage, OtelSpan, OtelTrace
from spanloom.formats.tools import otel_tools
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import Losses

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_HEX: Final = re.compile("(?!0+$)[0-9a-f]+")  # All zeros means "no id" in OTLP, and a reader may fold upper case.
_STATUS_CODES: Final = {"unset": 0, "ok": 1, "error": 2}
_INTERNAL, _CLIENT = 1, 3
_TOOLS: Final = "gen_ai.tool.definitions"
# Attributes whose value is data. Any other nested object is a namespace, and is written with dotted keys.
_DATA: Final = frozenset(
    {"gen_ai.tool.call.arguments", "gen_ai.tool.call.result", "gen_ai.input", "gen_ai.output", _TOOLS}
)


def otel_to_otlp(trace: OtelTrace, *, resource: Json | None = None) -> Json:
    """The trace as the JSON form of an `ExportTraceServiceRequest`.

    Ids that OTLP cannot hold are hashed, and the originals become attributes. A span with no time gets "0".
    """
    trace_id = trace.trace_id or make_id(*sorted(span.span_id for span in trace.spans))
    texts: dict[int, str] = {}
    spans = [_span(span, trace_id, texts) for span in trace.spans]
    scope_spans = [{"scope": {"name": "spanloom"}, "spans": spans}]
    return {"resourceSpans": [{"resource": {"attributes": _pairs(resource or {})}, "scopeSpans": scope_spans}]}


def _span(span: OtelSpan, trace_id: str, texts: dict[int, str]) -> Json:
    attributes: Json = {}
    _flatten(span.attributes, "", attributes)
    _add_fields(attributes, span, texts)
    written: Json = {"traceId": _id(trace_id, 32, "", attributes, slots.ORIGINAL_TRACE_ID)}
    written["spanId"] = _id(span.span_id, 16, trace_id, attributes, slots.ORIGINAL_SPAN_ID)
    if span.parent_span_id:
        written["parentSpanId"] = _id(span.parent_span_id, 16, trace_id, attributes, slots.ORIGINAL_PARENT_ID)
    return written | {
        "name": span.name,
        "kind": _CLIENT if span.operation == "chat" else _INTERNAL,
        "startTimeUnixNano": _nanoseconds(span.start_time),
        "endTimeUnixNano": _nanoseconds(span.end_time),
        "attributes": _pairs(attributes),
        "status": {"code": _STATUS_CODES[span.status]},
    }


def _id(original: str, length: int, scope: str, attributes: Json, slot: str) -> str:
    if len(original) == length and _HEX.fullmatch(original):
        return original
    attributes[slot] = original
    return make_id(scope, original, length=length)


def _nanoseconds(time: datetime | None) -> str:
    count = (time - _EPOCH) // timedelta(microseconds=1) * 1000 if time else 0
    return str(count if 0 <= count < 2**64 else 0)


@bounded
def _flatten(attributes: Json, prefix: str, flat: Json) -> None:
    """Write dotted keys. Of two spellings of one key, the less nested wins."""
    namespaces = []
    for key, value in attributes.items():
        name = prefix + key
        if type(value) is dict and name not in _DATA:
            namespaces.append((value, name))
        elif value is not None:
            flat.setdefault(name, value)
    for members, name in namespaces:
        _flatten(members, f"{name}.", flat)


def _add_fields(attributes: Json, span: OtelSpan, texts: dict[int, str]) -> None:
    """Add the span's fields that OTLP keeps in attributes. `texts` holds the JSON of objects that spans share."""
    if span.operation:
        attributes["gen_ai.operation.name"] = span.operation
    if span.span_type:
        attributes["orq.span_type"] = span.span_type
    if span.error_type:
        attributes["error.type"] = span.error_type
    for slot, losses in ((slots.INPUT_LOSSES, span.input_losses), (slots.OUTPUT_LOSSES, span.output_losses)):
        if losses:  # Salvaged messages are written as sound JSON, and would otherwise pass for whole.
            attributes[slot] = Losses(losses).entries()
    if span.system_instructions is not None:
        attributes["gen_ai.system_instructions"] = _text(span.system_instructions)
    if span.input_messages is not None:
        for message in span.input_messages:
            if id(message) not in texts:
                texts[id(message)] = _text(message)
        attributes["gen_ai.input.messages"] = f"[{','.join([texts[id(message)] for message in span.input_messages])}]"
    if span.output_messages is not None:
        attributes["gen_ai.output.messages"] = _text([_finished(message) for message in span.output_messages])
    if isinstance(tools := attributes.get(_TOOLS), list):
        if id(tools) not in texts:
            texts[id(tools)] = _text(otel_tools([tool for tool in tools if isinstance(tool, dict)], Losses()) or [])
        attributes[_TOOLS] = texts[id(tools)]


def _finished(message: OtelMessage) -> Json:
    """The schema requires a finish reason. An empty one says that none was recorded, where `stop` would be a guess."""
    return _given(message) | {"finish_reason": message.finish_reason or ""}


def _given(model: Model) -> Json:
    return {name: value for name, value in members_of(model).items() if value is not None or name == "response"}


def _text(value: Any) -> str:
    return jsonio.dumps(value, _given).decode()


def _pairs(members: Json) -> list[Json]:
    return [{"key": key, "value": _any_value(value)} for key, value in members.items()]


@bounded
def _any_value(value: Any) -> Json:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    if isinstance(value, list | tuple):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    return {} if value is None else {"stringValue": str(value)}
