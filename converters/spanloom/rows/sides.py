"""Tell a trace that holds only a side call, whose main row is then not its agent's conversation."""

from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.otel import OtelTrace
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import Kind


def is_side_call(trajectory: AtifTrajectory, trace: OtelTrace) -> bool:
    """Whether the conversation ran under a judge, or inside a tool with no agent of its own."""
    callers = (step.extra.get(slots.ANCESTRY) for step in trajectory.steps if step.extra)
    span_id = next((caller.get("function_id") for caller in callers if isinstance(caller, dict)), None)
    spans = {span.span_id: span for span in trace.spans}
    has_agent = any(step.tool_calls for step in trajectory.steps[:-1])  # It goes on from tool calls of its own.
    while span := spans.pop(str(span_id), None):  # Popped, as parent links may form a cycle.
        kind = facts_of(span).kind
        if kind is Kind.JUDGE or (kind is Kind.TOOL and not has_agent):
            return True
        has_agent, span_id = has_agent or kind is Kind.AGENT, span.parent_span_id
    return False
