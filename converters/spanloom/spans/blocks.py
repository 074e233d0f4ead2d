"""Providers' content blocks that a tracer recorded as JSON text, told apart from texts that are JSON."""

from typing import Any, Final

from spanloom import jsonio
from spanloom.formats.otel import OtelPart, OtelTextPart, OtelToolCallPart
from spanloom.losses import Losses
from spanloom.spans.parts import looks_like_parts, read_parts
from spanloom.spans.values import as_list, as_object, parsed

_MEMBERS: Final = {
    "thinking": ({"thinking"}, {"signature"}),
    "redacted_thinking": ({"data"},),
    "reasoning": ({"signature"}, {"id", "summary"}),
    "reasoning_content": ({"reasoning_content"},),
    "tool_use": ({"id", "name", "input"},),
    "function_call": ({"call_id", "name", "arguments"},),
    "text": ({"text", "annotations"}, {"text", "index"}),
    "output_text": ({"text", "annotations"},),
}
"""For each type of block, the sets of members by which it is told from an answer."""


def _block_in_text(part: OtelPart) -> OtelPart | None:
    if type(part) is not OtelTextPart or not part.content.startswith('{"'):
        return None
    block = as_object(parsed(part.content))
    shapes = _MEMBERS.get(str(block.get("type")), ({"reasoningContent"},))
    return next(iter(read_parts([block], Losses())), None) if any(each <= block.keys() for each in shapes) else None


def mended_reply(parts: list[OtelPart]) -> list[OtelPart]:
    """An assistant's parts, less three faults of tracers that convert a provider's blocks.

    A block that the tracer does not know becomes a text part that holds its JSON. A call is recorded twice: once in
    such a text, or with an empty id. And beside a call with no id, the lack of a text is printed as `None`.
    """
    for part in parts:
        if type(part) is OtelTextPart and part.content.startswith('{"'):
            break
        if type(part) is OtelToolCallPart and not part.id:
            break
    else:
        return parts
    calls = [part for part in parts if type(part) is OtelToolCallPart and part.id]
    ids, made = {call.id for call in calls}, {(call.name, jsonio.canonical(call.arguments)) for call in calls}
    if any(type(part) is OtelToolCallPart and not part.id for part in parts):
        parts = [part for part in parts if type(part) is not OtelTextPart or part.content != "None"]
    read = [(_block_in_text(part), part) for part in parts]
    return [inner or part for inner, part in read if not _is_repeat(inner or part, ids if inner else set(), made)]


def _is_repeat(part: OtelPart, ids: set[str | None], made: set[tuple[str, bytes]]) -> bool:
    if type(part) is not OtelToolCallPart:
        return False
    return part.id in ids if part.id else (part.name, jsonio.canonical(part.arguments)) in made


def are_parts(blocks: list[Any]) -> bool:
    """Whether a list that was JSON text is one of parts. An answer may be a list of records with a `type` too."""
    if not looks_like_parts(blocks) or not all(type(block) is dict for block in blocks):
        return False
    faults = Losses()
    parts = read_parts(blocks, faults)
    return not faults and not any(type(part) is OtelToolCallPart and _is_only_a_name(part) for part in parts)


def _is_only_a_name(call: OtelToolCallPart) -> bool:
    return call.id is None and call.arguments is None


def parts_in_text(value: Any) -> Any:
    """A list of parts that was recorded as JSON text, for lack of a better slot; anything else as it is."""
    blocks = as_list(parsed(value)) if type(value) is str and value.startswith("[") else None
    return blocks if blocks and are_parts(blocks) else value
