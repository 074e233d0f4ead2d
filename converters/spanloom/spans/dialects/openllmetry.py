"""OpenLLMetry, Traceloop's instrumentations. Older releases write `gen_ai.prompt.0.role` and the like."""

from typing import Any

from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.parts import parts_in_text
from spanloom.spans.values import map_list

_ASKED, _ANSWERED = "gen_ai.prompt", "gen_ai.completion"


def _with_parts(entry: Any) -> Any:
    """An attribute holds only text, so a message's parts are there as JSON. Reasoning has a role of its own."""
    if type(entry) is not dict or "content" not in entry:
        return entry
    if entry.get("role") == "thinking":
        return entry | {"role": "assistant", "content": [{"type": "reasoning", "content": entry["content"]}]}
    return entry | {"content": parts_in_text(entry["content"])}


def _normalise(span: Recorded, _: Around) -> None:
    for place, standard in ((_ASKED, INPUT), (_ANSWERED, OUTPUT)):
        if type(numbered := span.found.get(place)) is dict and "0" in numbered and not span.found.get(standard):
            span.set(standard, map_list(_with_parts, span.take(place)))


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
