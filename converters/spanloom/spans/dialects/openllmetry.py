"""OpenLLMetry, Traceloop's instrumentations. Older releases write `gen_ai.prompt.0.role` and the like."""

from typing import Any

from spanloom.spans.blocks import parts_in_text
from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.values import as_object, map_list

_ASKED, _ANSWERED = "gen_ai.prompt", "gen_ai.completion"


def _with_parts(entry: Any) -> Any:
    """An attribute holds only text, so a message's parts are there as JSON. Reasoning has a role of its own."""
    if type(entry) is not dict or "content" not in entry:
        return entry
    if entry.get("role") == "thinking":
        return entry | {"role": "assistant", "content": [{"type": "reasoning", "content": entry["content"]}]}
    if entry["content"] == '""' and "tool_calls" in entry:  # LangChain's empty text, as JSON.
        return entry | {"content": None}
    return entry | {"content": parts_in_text(entry["content"])}


def _answer(entry: Any) -> Any:
    """Only prompts have parts with no type, so an answer such as `[{"text": "Buy milk"}]` stays as it is."""
    if as_object(entry).get("role") == "unknown":
        entry = entry | {"role": "assistant"}
    read = _with_parts(entry)
    parts = as_object(read).get("content")
    return entry if type(parts) is list and not any("type" in as_object(part) for part in parts) else read


def _normalise(span: Recorded, _: Around) -> None:
    for place, standard, read in ((_ASKED, INPUT, _with_parts), (_ANSWERED, OUTPUT, _answer)):
        if type(numbered := span.found.get(place)) is dict and "0" in numbered and not span.found.get(standard):
            span.set(standard, map_list(read, span.take(place)))


DIALECT = Dialect(
    spellings={
        "operation": ("llm.request.type",),
        "kind_hint": ("traceloop.span.kind",),
        "reasoning_tokens": ("llm.usage.reasoning_tokens",),
        "total_tokens": ("llm.usage.total_tokens",),
        "finish_reasons": ("llm.response.finish_reason", "llm.response.stop_reason"),
        "tools": ("llm.request.functions",),
    },
    payloads=((_ASKED, _ANSWERED), ("traceloop.entity.input", "traceloop.entity.output")),
    marks=(_ASKED, _ANSWERED),
    normalise=_normalise,
)
