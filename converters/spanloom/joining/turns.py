"""Which of a conversation's replies its own trace recorded, and which come from a history."""

from typing import NamedTuple

from spanloom.formats.atif import AtifStep
from spanloom.rows.conversations import Conversation, reply_positions
from spanloom.rows.models import Row


class Replies(NamedTuple):
    """Positions among a conversation's steps."""

    history: list[int]
    recorded: list[int]
    taught_from: int
    """Replies of the history from here on are taken for the trace's own, unless another trace recorded them."""
    is_guess: bool
    """Whether the input does not say what was recorded, so that only the last reply is sure to be."""


def replies_of(conversation: Conversation, *, distrust: bool) -> Replies:
    """`distrust` is for a run in which a reply must pass a filter, which one from another trace has not."""
    row, steps = conversation.row, conversation.trajectory.steps
    replies, count = reply_positions(steps), len(row.response_ids or ())
    if distrust and was_joined(row):  # It has the latest of each score, which says nothing of its earlier traces.
        count = 1
    first = max(len(replies) - (count or int(_ends_in_own_reply(row, steps))), 0)
    history, recorded = replies[:first], replies[first:]
    if count or distrust:
        # A tool loop that leads up to the first recorded reply is part of the same answer.
        return Replies(history, recorded, _last_question(steps, recorded[0] if recorded else len(steps)), not count)
    copied = max((position + 1 for position in history if steps[position].is_copied_context), default=0)
    return Replies(history, recorded, copied, True)


def _ends_in_own_reply(row: Row, steps: list[AtifStep]) -> bool:
    """If the only call failed or said nothing, the last reply is from the history."""
    last = next((step for step in reversed(steps) if step.source != "system"), None)
    if last is None or last.source != "agent":
        return False
    return row.status != "failed" if last.tool_calls else bool(last.message)


def was_joined(row: Row) -> bool:
    """Whether an earlier run made the row from several traces."""
    return len(row.trace_ids or ()) > 1


def _last_question(steps: list[AtifStep], before: int) -> int:
    return next((position for position in range(before - 1, -1, -1) if steps[position].source == "user"), 0)


def is_answer(step: AtifStep) -> bool:
    """Whether a step is a reply that ends an exchange, as opposed to one that calls tools."""
    return step.source == "agent" and bool(step.message) and not step.tool_calls
