"""One message in any dialect, as an OTel message."""

from typing import Any

from spanloom import jsonio
from spanloom.formats.base import with_extras
from spanloom.formats.otel import (
    OtelMessage,
    OtelPart,
    OtelRefusalPart,
    OtelToolCallResponsePart,
    new_otel_message,
    new_text_part,
)
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.parts import CALL_TYPES, READERS, RESULT_TYPES, looks_like_parts, read_call, read_parts, read_result
from spanloom.spans.values import as_list, as_name, listed, unboxed

ROLES = {
    alias: role
    for role, aliases in {
        "system": "system",
        "developer": "developer",
        "user": "user human",
        "assistant": "assistant agent model ai bot chatbot",
        "tool": "tool function tool_result tool-response",
    }.items()
    for alias in aliases.split()
}
_ITEM_ROLES = {
    **dict.fromkeys((*CALL_TYPES, "reasoning", "thinking", "refusal"), "assistant"),
    **dict.fromkeys(RESULT_TYPES, "tool"),
    "compaction": "system",
}
"""Responses items that are no message stand for a message of one part."""
_WRAPPERS = ("message", "delta", "kwargs", "data")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_READ_FIELDS = frozenset({
    *("role", "type", "parts", "content", "contents", "text", "name", "finish_reason", "refusal"),
    *("tool_calls", "function_call", "tool_call_id", *_REASONING_FIELDS),
})  # fmt: skip


def _role(value: Any) -> str | None:
    name = as_name(value)
    return name and ROLES.get(name.lower().removeprefix("role_"), name)


def is_message(raw: Any) -> bool:
    """Whether a value is shaped like a message or a Responses item."""
    if type(raw) is not dict:
        return False
    if "role" in raw:
        return len(raw) == 1 or not _READ_FIELDS.isdisjoint(raw.keys() - {"role", "type", "name"})
    kind = str(raw.get("type"))
    if kind in _ITEM_ROLES or kind.endswith("_call") or "parts" in raw:
        return True
    return (kind in ROLES and ("content" in raw or "data" in raw)) or is_message(raw.get("message"))


def read_message(raw: Any, default_role: str, losses: Losses) -> OtelMessage | None:
    """None, and a counted loss, if nothing in it can be read."""
    role = raw.get("role") if type(raw) is dict else None
    if type(role) is not str or role not in ROLES:
        return _read_roleless(raw, default_role, losses)
    return _read(raw, ROLES[role], losses)


def _read_roleless(raw: Any, default_role: str, losses: Losses) -> OtelMessage | None:
    raw = unboxed(raw)
    if type(raw) is str:
        try:
            inner = jsonio.loads(raw, losses) if raw.startswith("{") else None
        except ValueError:
            inner = None
        return read_message(inner if is_message(inner) else {"role": default_role, "content": raw}, "", losses)
    if type(raw) is dict:
        kind = as_name(raw.get("type")) or ""
        role = _role(raw.get("role")) or ROLES.get(kind if kind not in _ITEM_ROLES else "")
        for key in _WRAPPERS:
            if type(inner := raw.get(key)) is dict and "content" not in raw and kind not in READERS:
                reason = {"finish_reason": raw["finish_reason"]} if raw.get("finish_reason") else {}
                return read_message(inner | reason, role or default_role, losses)
        if not role and kind and kind != "message":
            role = _ITEM_ROLES.get(kind) or (default_role if kind in READERS else "assistant")
            parts = read_parts([raw], losses)
            return new_otel_message(role=role, parts=parts) if parts else None
        if role or not _READ_FIELDS.isdisjoint(raw.keys() - {"type", "name"}):
            return _read(raw, role or ("tool" if "tool_call_id" in raw else default_role), losses)
    losses.add(Loss.MESSAGE_INVALID)
    return None


def _read(raw: Json, role: str, losses: Losses) -> OtelMessage:
    recorded = raw.get("parts")
    if recorded is not None:
        parts = read_parts(recorded if type(recorded) is list else listed(unboxed(recorded)), losses)
        if role == "tool" and not (parts and type(parts[0]) is OtelToolCallResponsePart):
            parts = parts if _holds_result(parts) else [read_result(raw | {"response": recorded or ""})]
    elif role == "tool":
        parts = _tool_content(raw, losses)
    elif type(content := raw.get("content")) is str:
        parts = [new_text_part(content=content)]
    else:
        parts = _content(raw.get("contents", raw.get("text")) if content is None else content, losses)
    if len(raw) == 2 and (recorded is not None or "content" in raw):
        return new_otel_message(role=role, parts=parts)
    if role != "tool":
        parts = _with_fields(raw, parts, losses)
    reason = raw.get("finish_reason") or raw.get("stop_reason")
    message = new_otel_message(
        role=role, parts=parts, name=as_name(raw.get("name")), finish_reason=reason and as_name(reason)
    )
    if not raw.keys() <= _READ_FIELDS:
        with_extras(message, {key: value for key, value in raw.items() if key not in _READ_FIELDS})
    return message


def _holds_result(parts: list[OtelPart]) -> bool:
    return any(type(part) is OtelToolCallResponsePart for part in parts)


def _tool_content(raw: Json, losses: Losses) -> list[OtelPart]:
    content = raw.get("content")
    if type(content) is not str:
        blocks = as_list(content)
        if blocks and all(type(block) is dict and str(block.get("type")) in RESULT_TYPES for block in blocks):
            return read_parts(blocks, losses)
        if "contents" in raw:
            texts = [getattr(part, "content", "") for part in _content(raw["contents"], losses)]
            raw = raw | {"content": "\n".join(map(str, texts))}
        elif type(content) is dict and "_value" in content:
            raw = raw | {"content": unboxed(content)}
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


def _with_fields(raw: Json, parts: list[OtelPart], losses: Losses) -> list[OtelPart]:
    """Add what chat-completions keeps beside `content`."""
    if calls := raw.get("tool_calls"):
        if type(calls) is str:
            try:
                calls = jsonio.loads(calls, losses)
            except ValueError:
                calls = [None]
        held = {getattr(part, "id", None) for part in parts} - {None} if len(parts) > 1 else ()
        read = read_parts(listed(calls), losses, read_call)
        parts += [call for call in read if getattr(call, "id", None) not in held] if held else read
        if len(raw) == 3 and "content" in raw:
            return parts
    elif type(call := raw.get("function_call")) is dict:
        parts += read_parts([call], losses, read_call)
    if type(refusal := raw.get("refusal")) is str and refusal:
        parts.append(OtelRefusalPart(content=refusal))
    for field in _REASONING_FIELDS:
        if reasoning := raw.get(field):
            return read_parts([{"type": "reasoning", "content": reasoning}], losses) + parts
    return parts
