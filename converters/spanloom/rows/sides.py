"""Tell a trace that holds only a side call, whose main row is then not its agent's conversation."""

from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.otel import OtelTrace
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import AGENT, JUDGE, TOOL


def is_side_call(trajectory: AtifTrajectory, trace: OtelTrace) -> bool:
    """Whether the conversation ran under a judge, or inside a tool with no agent of its own."""
    span_id = None
    for step in trajectory.steps:
        if step.extra and type(caller := step.extra.get(slots.ANCESTRY)) is dict:
            span_id = caller.get("function_id")
            break
    spans, has_agent = {span.span_id: span for span in trace.spans}, False
    while span := spans.pop(str(span_id), None):  # Popped, as parent links may form a cycle.
        kind = facts_of(span).kind
        if kind is JUDGE:
            return True
        # A conversation that goes on from tool calls of its own is an agent's.
        if kind is TOOL and not has_agent and not any(step.tool_calls for step in trajectory.steps[:-1]):
            return True
        has_agent, span_id = has_agent or kind is AGENT, span.parent_span_id
    return False
