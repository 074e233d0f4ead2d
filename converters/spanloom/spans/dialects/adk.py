"""Google's Agent Development Kit."""

from spanloom.spans.kinds import WRAPPER
from spanloom.spans.normal import Around, Dialect, Recorded


def _normalise(span: Recorded, _: Around) -> None:
    """Parallel tool calls have a span each, and one more that merges their results."""
    if span.found.get("tool_name") == "(merged tools)":
        span.set_kind(WRAPPER)


DIALECT = Dialect(
    spellings={
        "session": ("gcp.vertex.agent.session_id",),
        "tool_arguments": ("gcp.vertex.agent.tool_call_args",),
        "tool_result": ("gcp.vertex.agent.tool_response",),
    },
    payloads=(("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),),
    marks=("gcp.vertex.agent.event_id",),
    normalise=_normalise,
)
