"""OpenInference, Arize's instrumentations: `llm.input_messages.0.message.role` and the like."""

from typing import Any

from spanloom.spans.bodies import fill_from_request
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_list, as_object, map_list, parsed

_ASKED, _ANSWERED, _TOOLS = "llm.input_messages", "llm.output_messages", "llm.tools"


def _inside(entry: Any, *wrappers: str) -> Any:
    """Each entry of a list is wrapped in a member that names its type."""
    for wrapper in wrappers:
        if type(entry) is dict and wrapper in entry:
            entry = entry[wrapper]
    return entry


def _part(entry: Any) -> Any:
    """A part that is a tool call has its details beside its type."""
    call = as_object(as_object(entry).get("tool_call"))
    return call | {"type": "tool_call"} if call else _inside(entry, "message_content")


def _message(entry: Any) -> Any:
    """As a chat-completions message."""
    message = _inside(entry, "message")
    if type(message) is not dict:
        return entry
    message = message.copy()
    if results := as_list(entry.get("function")):  # AutoGen records the results of parallel calls as one message.
        return {"role": "tool", "content": [as_object(parsed(each)) | {"type": "tool_result"} for each in results]}
    if "function_call_name" in message:
        call = {"name": message.pop("function_call_name"), "arguments": message.pop("function_call_arguments_json", "")}
        message.setdefault("function_call", call)
    if calls := as_list(message.get("tool_calls")):
        message["tool_calls"] = [_inside(call, "tool_call") for call in calls]
    if parts := as_list(message.pop("contents", None)):
        parts = [_part(part) for part in parts]
        if message.get("role") == "tool":
            message["content"] = "\n".join(str(_inside(part, "text")) for part in parts)
        else:
            message.setdefault("content", parts)
    return message


def _normalise(span: Recorded, _: Around) -> None:
    for place in (_ASKED, _ANSWERED):
        if place in span.found:
            span.set(place, map_list(_message, span.found[place]))
    if _TOOLS in span.found:
        span.fill("tools", map_list(lambda entry: _inside(entry, "tool", "json_schema"), span.found[_TOOLS]))
    if _ASKED in span.found and (parameters := as_object(parsed(span.get("llm.invocation_parameters")))):
        opening = as_object(next(iter(as_list(span.found[_ASKED]) or ()), None))
        fill_from_request(span, parameters, has_prompt=opening.get("role") in ("system", "developer"))


DIALECT = Dialect(
    spellings={
        "kind_hint": ("openinference.span.kind",),
        "agent": ("agent.name",),
        "finish_reasons": ("llm.finish_reason",),
        "total_tokens": ("llm.token_count.total",),
        "cache_write_tokens": ("llm.token_count.prompt_details.cache_write",),
        "model": ("llm.model_name",),
        "prompt_tokens": ("llm.token_count.prompt",),
        "completion_tokens": ("llm.token_count.completion",),
        "cached_tokens": ("llm.token_count.prompt_details.cache_read",),
        "reasoning_tokens": ("llm.token_count.completion_details.reasoning",),
        "cost": ("llm.cost.total",),
        "tool_name": ("tool.name",),
        "tool_call_id": ("tool_call.id",),
    },
    message_lists=((_ASKED, _ANSWERED),),
    payloads=(("input.value", "output.value"),),
    marks=(_ASKED, _ANSWERED, _TOOLS),
    normalise=_normalise,
)
