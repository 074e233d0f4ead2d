"""Logfire's instrumentations, and Pydantic AI's."""

from typing import Any

from spanloom.spans.dialects.genai import read_message_events
from spanloom.spans.kinds import WRAPPER
from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.values import as_object, listed, parsed

_TYPE, _EVENTS, _PARAMETERS = "logfire.span_type", "events", "model_request_parameters"
_REQUEST, _RESPONSE = "request_data", "response_data"


def _unwrapped(call: Any) -> Any:
    function = as_object(as_object(call).get("function"))
    arguments = as_object(parsed(function.get("arguments")))
    return call | {"function": function | {"arguments": arguments["input"]}} if arguments.keys() == {"input"} else call


def _unwrap_arguments(span: Recorded) -> None:
    """Before it followed the conventions, it recorded the arguments of Anthropic's calls inside `{"input": ...}`."""
    response = as_object(parsed(span.found[_RESPONSE]))
    if calls := listed((message := as_object(response.get("message"))).get("tool_calls")):
        span.set(_RESPONSE, response | {"message": message | {"tool_calls": list(map(_unwrapped, calls))}})


def _normalise(span: Recorded, _: Around) -> None:
    if _PARAMETERS in span.found and not span.found.get("tools"):
        offered = as_object(parsed(span.found[_PARAMETERS]))
        span.fill("tools", listed(offered.get("function_tools")) + listed(offered.get("output_tools")))
    if span.found.get(_TYPE) == "pending_span":  # Sent when a span starts, under an id of its own.
        span.set_kind(WRAPPER)
        for place in (INPUT, OUTPUT, _REQUEST):
            span.take(place)
    elif _RESPONSE in span.found and span.name.startswith("Message with "):
        _unwrap_arguments(span)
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
    marks=(_TYPE, _EVENTS, _PARAMETERS),
    normalise=_normalise,
)
