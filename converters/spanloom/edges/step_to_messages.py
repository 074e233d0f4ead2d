"""ATIF steps to OTel messages: the transcript half of the ATIF to OTel edge."""

import re
from functools import cache
from typing import Any, Final

from pydantic import TypeAdapter, ValidationError

from spanloom.formats import slots
from spanloom.formats.atif import AtifContent, AtifContentPart, AtifStep, AtifToolCall
from spanloom.formats.base import members_of
from spanloom.formats.content import plain_text
from spanloom.formats.otel import (
    OtelBlobPart,
    OtelMessage,
    OtelPart,
    OtelRefusalPart,
    OtelUriPart,
    new_call_part,
    new_otel_message,
    new_reasoning_part,
    new_text_part,
)
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

_INLINE: Final = re.compile(r"data:([^;,]+);base64,")


def input_message(step: AtifStep, losses: Losses) -> OtelMessage:
    """A user or system step as a message."""
    role: str = step.source
    parts = content_parts(step.message, losses)
    if extra := step.extra:
        if role == "system" and extra.get(slots.ORIGINAL_ROLE) == "developer":
            role = "developer"
        if markers := _carried_parts(extra, slots.COMPACTION, losses):
            repeated = not step.message or any(getattr(part, "content", None) == step.message for part in markers)
            parts = markers if repeated else markers + parts
        elif slots.CONTEXT_MANAGEMENT in extra:
            losses.add(Loss.COMPACTION_DROPPED)
        parts += _carried_parts(extra, slots.NON_TEXT_PARTS, losses)
        if extra.keys() - {slots.ORIGINAL_ROLE, slots.COMPACTION, slots.CONTEXT_MANAGEMENT, slots.NON_TEXT_PARTS}:
            losses.add(Loss.METADATA_DROPPED)
    return new_otel_message(role=role, parts=parts)


def output_parts(step: AtifStep, extra: Json, losses: Losses) -> list[OtelPart]:
    """An agent step's reasoning, text and calls."""
    parts: list[OtelPart] = [new_reasoning_part(content=step.reasoning_content)] if step.reasoning_content else []
    if step.message and extra.get(slots.REFUSAL) is True:
        parts.append(OtelRefusalPart(content=plain_text(step.message, losses)))
    elif step.message:
        parts += content_parts(step.message, losses)
    if slots.NON_TEXT_PARTS in extra:
        parts += _carried_parts(extra, slots.NON_TEXT_PARTS, losses)
    for call in step.tool_calls or ():
        parts.append(new_call_part(id=call.tool_call_id, name=call.function_name, arguments=_arguments(call)))
    return parts


def result_value(content: AtifContent | None, losses: Losses) -> str | list[Json]:
    """What a tool returned: its text, or a list of parts when it holds media."""
    if isinstance(content, list) and any(part.source for part in content):
        return [members_of(part) for part in content_parts(content, losses)]
    return plain_text(content, losses)


def content_parts(content: AtifContent, losses: Losses) -> list[OtelPart]:
    if isinstance(content, str):
        return [new_text_part(content=content)]
    return [_part(part, losses) for part in content]


def _part(part: AtifContentPart, losses: Losses) -> OtelPart:
    source = part.source
    if source is None:
        return new_text_part(content=part.text or "")
    if getattr(source, "duration_sec", None) is not None:
        losses.add(Loss.METADATA_DROPPED)
    if (inline := _INLINE.match(source.path)) and inline[1] == source.media_type:
        return OtelBlobPart(mime_type=source.media_type, modality=part.type, content=source.path[inline.end() :])
    return OtelUriPart(mime_type=source.media_type, modality=part.type, uri=source.path)


def _arguments(call: AtifToolCall) -> Any:
    """The arguments as an object, or as the model's text when they are not one."""
    if call.arguments or not call.extra:
        return call.arguments
    raw = call.extra.get(slots.RAW_ARGUMENTS)
    return raw if isinstance(raw, str) else call.arguments


@cache
def _parts_reader() -> TypeAdapter[list[OtelPart]]:
    return TypeAdapter(list[OtelPart])


def _carried_parts(extra: Json, slot: str, losses: Losses) -> list[OtelPart]:
    if slot not in extra:
        return []
    try:
        return _parts_reader().validate_python(extra[slot])
    except ValidationError:
        losses.add(Loss.VALUE_INVALID)
        return []
