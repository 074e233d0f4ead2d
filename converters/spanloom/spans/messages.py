"""One message as any provider spells it, as an OTel message."""

from itertools import groupby
from typing import Any, Final

from spanloom import jsonio
from spanloom.compiled import bounded
from spanloom.formats.base import with_extras
from spanloom.formats.otel import (
    OtelMessage,
    OtelPart,
    OtelRefusalPart,
    OtelTextPart,
    OtelToolCallPart,
    OtelToolCallResponsePart,
    new_otel_message,
    new_text_part,
)
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.blocks import mended_reply
from spanloom.spans.parts import (
    CALL_TYPES,
    READERS,
    RESULT_TYPES,
    looks_like_parts,
    read_call,
    read_parts,
    read_result,
)
from spanloom.spans.printed import read_printed
from spanloom.spans.values import as_list, as_name, as_object, listed, unboxed

ROLES: Final = {
    alias: role
    for role, aliases in {
        "system": "system",
        "developer": "developer",
        "user": "user human",
        "assistant": "assistant agent model ai bot chatbot AIMessageChunk",
        "tool": "tool function tool_result tool-response",
    }.items()
    for alias in aliases.split()
}
_ITEM_ROLES: Final = {
    **dict.fromkeys((*CALL_TYPES, "reasoning", "thinking", "refusal"), "assistant"),
    **dict.fromkeys(RESULT_TYPES, "tool"),
    "compaction": "system",
}
"""Responses items that are no message stand for a message of one part."""
_WRAPPERS: Final = ("message", "delta", "kwargs", "data")
_REASONING_FIELDS: Final = ("reasoning_content", "reasoning", "thinking")
_MEDIA_FIELDS: Final = ("images", "audio", "attachments", "experimental_attachments")
"""Where some clients keep media beside a message's content. They are not read."""
_READ_FIELDS: Final = frozenset({
    *("role", "type", "parts", "content", "text", "name", "finish_reason", "refusal"),
    *("tool_calls", "function_call", "tool_call_id", *_REASONING_FIELDS),
})  # fmt: skip
_CONTENT_FIELDS: Final = _READ_FIELDS - {"role", "type", "name"}


def _role(value: Any) -> str | None:
    name = as_name(value)
    return name and ROLES.get(name.strip().lower().rpartition(".")[2].removeprefix("role_"), name)


@bounded
def is_message(raw: Any) -> bool:
    """Whether a value is shaped like a message or a Responses item."""
    if type(raw) is not dict:
        return False
    if "role" in raw:
        return len(raw) == 1 or not _CONTENT_FIELDS.isdisjoint(raw)
    kind = str(raw.get("type"))
    if kind in _ITEM_ROLES or kind.endswith("_call") or "parts" in raw:
        return True
    if kind in ROLES and ("content" in raw or "data" in raw):
        return True
    return "content" in as_object(raw.get("kwargs")) if "lc" in raw else is_message(raw.get("message"))


def read_messages(entries: list[Any], default_role: str, losses: Losses) -> list[OtelMessage]:
    """The messages that can be read. Each of the others is a counted loss."""
    messages = []
    for raw in entries:
        try:
            role = ROLES[raw["role"]]
        except KeyError, TypeError:
            messages += _read_roleless(raw, default_role, losses)
        else:
            messages.append(_read(raw, role, losses))
    return messages


@bounded
def _read_roleless(raw: Any, default_role: str, losses: Losses) -> list[OtelMessage]:
    raw = unboxed(raw)
    if type(raw) is str:
        try:
            inner = jsonio.loads(raw, losses) if raw.startswith('{"') else read_printed(raw)
        except ValueError:
            inner = None
        return read_messages(
            [inner if is_message(inner) else {"role": default_role, "content": raw}], default_role, losses
        )
    if type(raw) is dict:
        kind = as_name(raw.get("type")) or ""
        role = _role(raw.get("role")) or ROLES.get(kind if kind not in _ITEM_ROLES else "")
        if "lc" in raw and type(raw.get("kwargs")) is dict:  # LangChain's serialised form names the class in `id`.
            named = str(listed(raw.get("id"))[-1:]).lower().strip("[']").removesuffix("chunk").removesuffix("message")
            return read_messages([{"role": ROLES.get(named)} | raw["kwargs"]], default_role, losses)
        for key in _WRAPPERS:
            if type(inner := raw.get(key)) is dict and "content" not in raw and kind not in READERS:
                reason = {"finish_reason": raw["finish_reason"]} if raw.get("finish_reason") else {}
                return read_messages([inner | reason], role or default_role, losses)
        if not role and kind and kind != "message":
            role = _ITEM_ROLES.get(kind) or (default_role if kind in READERS else "assistant")
            parts = read_parts([raw], losses)
            return [new_otel_message(role=role, parts=parts)] if parts else []
        if role or not _CONTENT_FIELDS.isdisjoint(raw):
            return [_read(raw, role or ("tool" if "tool_call_id" in raw else default_role), losses)]
    losses.add(Loss.MESSAGE_INVALID)
    return []


def _read(raw: Json, role: str, losses: Losses) -> OtelMessage:
    read = 2  # How many of the message's members are accounted for. Most messages have no others.
    if "parts" in raw and (recorded := raw["parts"]) is not None:
        parts = read_parts(recorded if type(recorded) is list else listed(unboxed(recorded)), losses)
        if role == "assistant":
            parts = mended_reply(parts)
        elif role == "tool" and not (parts and type(parts[0]) is OtelToolCallResponsePart) and not _holds_result(parts):
            parts = [read_result(raw | {"response": recorded or ""})]
    elif role == "tool":
        parts = [read_result(raw)] if type(raw.get("content")) is str else _tool_content(raw, losses)
        read += "tool_call_id" in raw
    elif "content" not in raw:
        text = raw["message"] if type(raw.get("message")) is str else raw.get("text")
        parts, read = _content(text, losses), 1
    elif type(content := raw["content"]) is str:
        parts = [new_text_part(content=content)]
    else:
        parts = [] if content is None else _content(content, losses)
        if len(parts) > 1 and raw.get("role") == "model":
            parts = _with_texts_joined(parts)
    if "tool_calls" in raw:
        parts += _calls(raw["tool_calls"], parts, losses)
        read += 1
    if len(raw) == read and "role" in raw:
        return new_otel_message(role=role, parts=parts)
    if role != "tool":
        parts = _with_fields(raw, parts, losses)
    reason = raw.get("finish_reason") or raw.get("stop_reason") or raw.get("finishReason")
    message = new_otel_message(
        role=role, parts=parts, name=as_name(raw.get("name")), finish_reason=reason and as_name(reason)
    )
    if not raw.keys() <= _READ_FIELDS:
        with_extras(message, {key: value for key, value in raw.items() if key not in _READ_FIELDS})
    return message


def _with_texts_joined(parts: list[OtelPart]) -> list[OtelPart]:
    """Genkit keeps each piece of a streamed text as a part."""
    joined: list[OtelPart] = []
    for kind, run in groupby(parts, key=type):
        if kind is OtelTextPart:
            joined.append(new_text_part(content="".join([getattr(part, "content", "") for part in run])))
        else:
            joined += run
    return joined


def _holds_result(parts: list[OtelPart]) -> bool:
    return any(type(part) is OtelToolCallResponsePart for part in parts)


def _is_result(block: Any) -> bool:
    named = ("toolResult", "function_response", "functionResponse", "toolResponse", "tool_call_result")
    return type(block) is dict and (
        str(block.get("type")) in RESULT_TYPES
        or any(map(block.get, named))
        or block.keys() == {"result", "origin", "error"}
    )


def _tool_content(raw: Json, losses: Losses) -> list[OtelPart]:
    content = raw.get("content")
    blocks = as_list(content)
    if blocks and all(map(_is_result, blocks)):
        return read_parts(blocks, losses)
    return [read_result(raw)]


def _content(content: Any, losses: Losses) -> list[OtelPart]:
    content = unboxed(content)
    if content is None:
        return []
    blocks = listed(content)
    if not blocks or type(content) is str or looks_like_parts(blocks) or _all_typed(content):
        return read_parts(blocks, losses)
    return [new_text_part(content=jsonio.as_text(content))]  # Structured output, stored parsed.


def _all_typed(content: Any) -> bool:
    return type(content) is list and all(type(raw) is str or (type(raw) is dict and "type" in raw) for raw in content)


def _calls(recorded: Any, parts: list[OtelPart], losses: Losses) -> list[OtelPart]:
    """The calls under `tool_calls`, less any that the content holds too."""
    if type(recorded) is str and recorded:
        try:
            recorded = jsonio.loads(recorded, losses)
        except ValueError:
            recorded = [None]
    calls = read_parts(as_list(recorded) or listed(recorded or None), losses, read_call)
    if not parts or (len(parts) == 1 and type(parts[0]) is OtelTextPart):
        return calls
    held = {getattr(part, "id", None) for part in parts} - {None}
    return [call for call in calls if getattr(call, "id", None) not in held]


def _with_fields(raw: Json, parts: list[OtelPart], losses: Losses) -> list[OtelPart]:
    """Add the rest of what chat-completions keeps beside `content`."""
    if type(call := raw.get("function_call")) is dict and not raw.get("tool_calls"):
        parts += read_parts([call], losses, read_call)
    if invalid := raw.get("invalid_tool_calls"):  # LangChain sets calls whose arguments are not JSON apart.
        parts += _calls(invalid, parts, losses)
    elsewhere = (
        raw.get("toolCalls") or raw.get("function_calls") or as_object(raw.get("additional_kwargs")).get("tool_calls")
    )
    if elsewhere and OtelToolCallPart not in map(type, parts):
        parts += _calls(elsewhere, parts, losses)
    if any(map(raw.get, _MEDIA_FIELDS)):
        losses.add(Loss.PART_INVALID)
    if type(refusal := raw.get("refusal")) is str and refusal:
        parts.append(OtelRefusalPart(content=refusal))
    for field in _REASONING_FIELDS:
        if reasoning := raw.get(field):
            return read_parts([{"type": "reasoning", "content": reasoning}], losses) + parts
    return parts
