"""Logfire's instrumentations, and Pydantic AI's."""

from spanloom.spans.dialects.genai import read_message_events
from spanloom.spans.kinds import WRAPPER
from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.values import as_object, listed, parsed

_TYPE, _EVENTS = "logfire.span_type", "events"
_REQUEST, _RESPONSE = "request_data", "response_data"


def _normalise(span: Recorded, _: Around) -> None:
    if span.found.get(_TYPE) == "pending_span":  # Sent when a span starts, under an id of its own.
        span.set_kind(WRAPPER)
        for place in (INPUT, OUTPUT, _REQUEST):
            span.take(place)
    elif _EVENTS in span.found:  # Pydantic AI's first format keeps the message events in one attribute.
        events = [as_object(event) for event in listed(parsed(span.found[_EVENTS]))]
        if any(str(event.get("event.name")).startswith("gen_ai.") for event in events):
            span.take(_EVENTS)
            read_message_events(span, [(str(event.get("event.name")), event) for event in events])


DIALECT = Dialect(
    spellings={
        "cost": ("operation.cost",),
        "agent": ("agent_name",),
        "tool_arguments": ("tool_arguments",),
        "tool_result": ("tool_response",),
    },
    payloads=((_REQUEST, _RESPONSE),),
    marks=(_TYPE, _EVENTS),
    normalise=_normalise,
)
