"""LangSmith's OpenTelemetry export, and Orq's LangChain callback, which writes the same attributes."""

from spanloom.spans.bodies import fill_usage
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_object, first_of, parsed

_KIND, _INPUT, _OUTPUT = "langsmith.span.kind", "gen_ai.prompt", "gen_ai.completion"


def _normalise(span: Recorded, _: Around) -> None:
    """A run's inputs and outputs are always objects, so a tool's lone value is wrapped in `input` or `output`."""
    span.fill("kind_hint", span.found[_KIND])
    if span.found[_KIND] == "llm":
        fill_usage(span, span.get("langsmith.metadata.usage_metadata"))
    elif span.found[_KIND] == "tool":
        arguments, result = (parsed(span.found.get(place)) for place in (_INPUT, _OUTPUT))
        span.fill("tool_arguments", first_of(as_object(arguments), "input") or arguments)
        span.fill("tool_result", first_of(as_object(result), "output") or result)


DIALECT = Dialect(
    spellings={
        "conversation": ("langsmith.metadata.thread_id",),
        "session": ("langsmith.metadata.session_id",),
        "tool_call_id": ("langsmith.metadata.lc_tool_call_id",),
    },
    payloads=((_INPUT, _OUTPUT),),
    marks=(_KIND,),
    normalise=_normalise,
)
