"""Langfuse's SDKs, from version 3 on, which export OpenTelemetry."""

from typing import Any

from spanloom.spans.bodies import fill_from_request, fill_from_summary, fill_usage
from spanloom.spans.kinds import CALL, WRAPPER
from spanloom.spans.messages import ROLES
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_list, as_object, parsed

_TYPE, _INPUT, _OUTPUT, _METADATA = (f"langfuse.observation.{name}" for name in ("type", "input", "output", "metadata"))
_PROMPT_ROLES = ("system", "developer")


def _is_tool_definition(message: Any) -> bool:
    """The LangChain handler appends each tool on offer to the input, as a `tool` message that answers no call."""
    content = as_object(as_object(message).get("content"))
    is_definition = not content.keys().isdisjoint(("function", "parameters", "input_schema", "toolSpec"))
    return is_definition and message.get("role") == "tool" and "tool_call_id" not in message


def _is_named_result(message: Any) -> bool:
    """Its JavaScript version gives a result the tool's name as its role."""
    return "additional_kwargs" in as_object(message) and str(message.get("role") or "user") not in ROLES


def _with_role(message: Any) -> Any:
    return message | {"role": "tool", "name": message["role"]} if _is_named_result(message) else message


def _read_response_members(span: Recorded, *, has_prompt: bool) -> None:
    """Its OpenAI wrappers keep the rest of a Responses body, which repeats the request, as metadata."""
    members = {name: span.get(f"{_METADATA}.{name}") for name in ("instructions", "tools", "previous_response_id")}
    fill_from_request(span, members | {"tools": parsed(members["tools"])}, has_prompt=has_prompt)
    span.fill("response_status", span.get(f"{_METADATA}.status"))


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
    recorded = parsed(span.found.get(_INPUT))
    messages = as_list(as_object(recorded).get("messages") or recorded) or []
    if span.name.startswith("OpenAI") and span.get(f"{_METADATA}.status"):
        _read_response_members(span, has_prompt=bool(messages) and as_object(messages[0]).get("role") in _PROMPT_ROLES)
    if any(_is_tool_definition(message) or _is_named_result(message) for message in messages):
        span.fill("tools", [message["content"] for message in messages if _is_tool_definition(message)])
        kept = [_with_role(message) for message in messages if not _is_tool_definition(message)]
        span.set(_INPUT, recorded | {"messages": kept} if "messages" in as_object(recorded) else kept)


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
