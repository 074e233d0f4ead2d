"""OpenInference, Arize's instrumentations: `llm.input_messages.0.message.role` and the like."""

from typing import Any

from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_list, map_list

_ASKED, _ANSWERED, _TOOLS = "llm.input_messages", "llm.output_messages", "llm.tools"


def _inside(entry: Any, *wrappers: str) -> Any:
    """Each entry of a list is wrapped in a member that names its type."""
    for wrapper in wrappers:
        if type(entry) is dict and wrapper in entry:
            entry = entry[wrapper]
    return entry


def _message(entry: Any) -> Any:
    """As a chat-completions message."""
    message = _inside(entry, "message")
    if type(message) is not dict:
        return entry
    message = message.copy()
    if calls := as_list(message.get("tool_calls")):
        message["tool_calls"] = [_inside(call, "tool_call") for call in calls]
    if parts := as_list(message.pop("contents", None)):
        parts = [_inside(part, "message_content") for part in parts]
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


DIALECT = Dialect(
    spellings={
        "kind_hint": ("openinference.span.kind",),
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
