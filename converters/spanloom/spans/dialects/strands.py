"""AWS's Strands Agents, which follow the GenAI conventions with Bedrock's content blocks, whatever the provider."""

from typing import Any

from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.parts import bedrock_content
from spanloom.spans.values import as_list, as_object, listed, map_list, parsed


def _part(part: Any) -> Any:
    blocks = as_list(as_object(part).get("response"))
    return part | {"response": typed} if blocks and (typed := bedrock_content(blocks)) is not blocks else part


def _parts_of(message: Any) -> list[Any]:
    return list(map(_part, listed(as_object(message).get("parts"))))


def _normalise(span: Recorded, _: Around) -> None:
    """A tool span has its arguments and result where a model call has its messages."""
    asked, answered = (parsed(span.found.get(place)) for place in (INPUT, OUTPUT))
    if "tool_call_id" not in span.found:
        if as_list(asked):
            span.set(INPUT, map_list(lambda message: as_object(message) | {"parts": _parts_of(message)}, asked))
        return
    for message in listed(asked)[:1] + listed(answered)[:1]:
        for part in map(as_object, _parts_of(message)):
            span.fill("tool_arguments", part.get("arguments"))
            span.fill("tool_result", part.get("response"))
    for name, fields in span.events():
        if name == "gen_ai.tool.message":
            span.fill("tool_arguments", fields.get("content"))
        elif name == "gen_ai.choice":
            span.fill("tool_result", bedrock_content(parsed(fields.get("message"))))
    if span.get("gen_ai.tool.status") == "error":
        span.set("status", "ERROR")


DIALECT = Dialect(
    spellings={"instructions": ("system_prompt",)}, marks=("gen_ai.event.start_time",), normalise=_normalise
)
