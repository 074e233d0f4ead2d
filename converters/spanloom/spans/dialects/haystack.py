"""Haystack's own tracing."""

from spanloom.spans.kinds import AGENT, CALL, WRAPPER
from spanloom.spans.normal import Around, Dialect, Recorded
from spanloom.spans.values import as_name

_COMPONENT, _RUN = "haystack.component.type", "haystack.agent.max_steps"
_STEP = ("haystack.agent.step.llm.input", "haystack.agent.step.llm.output")
_TOOL = ("haystack.agent.step.tool.input", "haystack.agent.step.tool.output")


def _normalise(span: Recorded, _: Around) -> None:
    if _COMPONENT in span.found:
        span.set_kind(CALL if (as_name(span.found[_COMPONENT]) or "").endswith("Generator") else WRAPPER)
    else:
        span.set_kind(AGENT if _RUN in span.found else CALL)


DIALECT = Dialect(
    spellings={"tool_name": ("haystack.tool.name",), "tool_arguments": _TOOL[:1], "tool_result": _TOOL[1:]},
    payloads=(_STEP, ("haystack.component.input", "haystack.component.output")),
    marks=(_COMPONENT, _RUN, _STEP[0]),
    normalise=_normalise,
)
