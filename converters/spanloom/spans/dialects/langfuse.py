"""Langfuse's SDKs, from version 3 on, which export OpenTelemetry."""

from typing import Any

from spanloom.spans.bodies import fill_from_request, fill_from_summary, fill_usage
from spanloom.spans.kinds import CALL, WRAPPER
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_object, parsed

_TYPE, _INPUT, _OUTPUT = (f"langfuse.observation.{name}" for name in ("type", "input", "output"))


def _is_tool_definition(message: Any) -> bool:
    """The LangChain handler appends each tool on offer to the input, as a `tool` message that answers no call."""
    content = as_object(as_object(message).get("content"))
    is_definition = not content.keys().isdisjoint(("function", "parameters", "input_schema", "toolSpec"))
    return is_definition and message.get("role") == "tool" and "tool_call_id" not in message


def _normalise(span: Recorded, _: Around) -> None:
    kind = span.found[_TYPE]
    if span.get("langfuse.observation.level") == "ERROR":
        span.set("status", "ERROR")
    if kind == "span" and "operation" not in span.found:
        span.set_kind(WRAPPER)
    span.fill("kind_hint", kind)
    if kind != "generation":
        return
    span.set_kind(CALL)
    fill_usage(span, span.get("langfuse.observation.usage_details"))
    fill_from_summary(span, {"cost": parsed(span.get("langfuse.observation.cost_details"))})
    fill_from_request(span, as_object(parsed(span.get("langfuse.observation.model.parameters"))))
    if type(messages := parsed(span.found.get(_INPUT))) is list and messages and _is_tool_definition(messages[-1]):
        span.fill("tools", [message["content"] for message in messages if _is_tool_definition(message)])
        span.set(_INPUT, [message for message in messages if not _is_tool_definition(message)])


DIALECT = Dialect(
    spellings={
        "model": ("langfuse.observation.model.name",),
        "session": ("langfuse.session.id",),
        "error_message": ("langfuse.observation.status_message",),
    },
    payloads=((_INPUT, _OUTPUT),),
    marks=(_TYPE,),
    normalise=_normalise,
)
