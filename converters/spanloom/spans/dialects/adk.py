"""Google's Agent Development Kit."""

from spanloom.spans.normal import Dialect

DIALECT = Dialect(
    spellings={
        "tool_arguments": ("gcp.vertex.agent.tool_call_args",),
        "tool_result": ("gcp.vertex.agent.tool_response",),
    },
    payloads=(("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),),
)
