"""OpenInference, Arize's instrumentations: `llm.input_messages.0.message.role` and the like."""

from typing import Any

from spanloom.spans.blocks import parts_in_text
from spanloom.spans.bodies import fill_from_request
from spanloom.spans.kinds import CALL
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_list, as_name, as_object, first_of, listed, map_list, parsed

_ASKED, _ANSWERED, _TOOLS = "llm.input_messages", "llm.output_messages", "llm.tools"
_INPUT, _OUTPUT = "input.value", "output.value"
_LOSSY = {_ASKED: "llm.lossy.input_messages", _ANSWERED: "llm.lossy.output_messages"}
"""Where a list goes that has lost something, so that it is read only if the request or response is not there."""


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
    if "tool_call_id" in message and message.get("role") == "user":
        message["role"] = "tool"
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


def _is_lossy(entry: Any) -> bool:
    """Some instrumentors leave out ids or whole parts, and keep one of the results that share a user's message."""
    message = as_object(_inside(entry, "message"))
    if message.get("role") == "tool":
        return "tool_call_id" not in message
    if "tool_calls" in message:
        return any("id" not in as_object(_inside(call, "tool_call")) for call in listed(message["tool_calls"]))
    return "tool_call_id" in message or (len(message) == 1 and "role" in message)


def _read_whole_run(span: Recorded, around: Around) -> None:
    """For Claude's Agent SDK, the agent's span lists each text and call of the run, and the results are below it.

    No request is recorded, nor which calls were made together, so the conversation is marked as not whole.
    """
    tools = {as_name(child.found.get("tool_call_id")): child for child in around.children(span.span_id)}
    messages = []
    for message in map(as_object, map(_message, listed(span.take(_ANSWERED)))):
        messages.append(message | {"content": listed(message.get("content"))})
        for call_id in (as_name(as_object(call).get("id")) for call in listed(message.get("tool_calls"))):
            if tool := tools.get(call_id):
                result = parts_in_text(tool.found.get(_OUTPUT)) or as_object(tool.raw.get("status")).get("message")
                messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    span.set_kind(CALL)
    span.set("dropped", True)
    span.set(_ANSWERED, messages)
    span.fill(_ASKED, [{"role": "user", "content": span.found[_INPUT]}] if _INPUT in span.found else None)


def _add_thought(span: Recorded) -> None:
    """AutoGen calls the text beside tool calls a thought, and it is left out of the message."""
    thought = as_object(parsed(span.found.get(_OUTPUT))).get("thought")
    reply = as_object(next(iter(listed(span.found[_ANSWERED])), None))
    if thought and "tool_calls" in reply:
        span.set(_ANSWERED, [{"content": thought} | reply])


def _normalise(span: Recorded, around: Around) -> None:
    if span.name.startswith("ClaudeAgentSDK.") and _ANSWERED in span.found and _ASKED not in span.found:
        _read_whole_run(span, around)
        return
    for place, payload in ((_ASKED, _INPUT), (_ANSWERED, _OUTPUT)):
        if place not in span.found:
            continue
        entries = listed(span.found[place])
        # Older ones record the reasoning of a Responses reply as a message of text.
        is_doubtful = place == _ANSWERED and len(entries) > 1 and span.found.get("reasoning_tokens")
        if payload in span.found and (is_doubtful or any(map(_is_lossy, entries))):
            span.set(_LOSSY[place], map_list(_message, span.take(place)))
        else:
            span.set(place, map_list(_message, span.found[place]))
    if span.name.endswith("Client.create") and _ANSWERED in span.found:
        _add_thought(span)
    if _TOOLS in span.found:
        span.fill("tools", map_list(lambda entry: _inside(entry, "tool", "json_schema"), span.found[_TOOLS]))
    asked = as_list(first_of(span.found, _ASKED, _LOSSY[_ASKED]))
    if asked and (parameters := as_object(parsed(span.get("llm.invocation_parameters")))):
        opening = as_object(asked[0])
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
        "tool_call_id": ("tool_call.id", "tool.id"),
    },
    message_lists=((_ASKED, _ANSWERED),),
    payloads=((_INPUT, _OUTPUT), (_LOSSY[_ASKED], _LOSSY[_ANSWERED])),
    marks=(_ASKED, _ANSWERED, _TOOLS),
    normalise=_normalise,
)
