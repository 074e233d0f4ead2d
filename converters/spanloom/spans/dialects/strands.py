"""AWS's Strands Agents, which follow the GenAI conventions with Bedrock's content blocks."""

from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.parts import bedrock_content
from spanloom.spans.values import parsed


def _normalise(span: Recorded, _: Around) -> None:
    """A tool span has its arguments and result in events that are named as a model call's are."""
    for name, fields in span.events():
        if name == "gen_ai.tool.message":
            span.fill("tool_arguments", fields.get("content"))
        elif name == "gen_ai.choice":
            span.fill("tool_result", bedrock_content(parsed(fields.get("message"))))
    if span.found["gen_ai.tool.status"] == "error":
        span.set("status", "ERROR")


DIALECT = Dialect(spellings={"instructions": ("system_prompt",)}, marks=("gen_ai.tool.status",), normalise=_normalise)
