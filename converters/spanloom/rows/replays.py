"""Tell the steps that happened in a trace from those that it only repeats, as the history of a later turn."""

from spanloom.rows.conversations import Conversation


def replayed_steps(conversation: Conversation) -> list[bool]:
    """For each step, whether it comes only from a history.

    An agent step does if no model call is recorded for it. Any other step goes with the agent step that answers it.
    A chat row records no calls, but its `response_ids` count its last replies that had one. With neither, as in
    another tool's row, no step is taken to be replayed.
    """
    steps, response_ids = conversation.trajectory.steps, conversation.row.response_ids
    records_calls = any(step.llm_call_count for step in steps)
    replies_left = len(response_ids or steps)
    flags, is_replayed = [], False
    for step in reversed(steps):
        if step.source == "agent" and records_calls:
            is_replayed = step.llm_call_count is None and not (step.metrics or step.timestamp)
        elif step.source == "agent":
            is_replayed = replies_left <= 0
            replies_left -= bool(step.message or step.tool_calls)
        flags.append(is_replayed or bool(step.is_copied_context))
    return flags[::-1]
