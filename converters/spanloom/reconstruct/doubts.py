"""Threads that another conversation could have left just the same. Their rows are marked as uncertain."""

from itertools import pairwise

from spanloom.losses import Loss
from spanloom.reconstruct.calls import Thread, same_prompt
from spanloom.reconstruct.pieces import ASSISTANT, keys


def doubt_order(thread: Thread) -> None:
    """With no times and a trimmed history, a reply that was given twice looks like one that was recorded twice."""
    if any(call.trimmed for call in thread) and any(one.start == other.start for one, other in pairwise(thread)):
        replies = [tuple(keys(call.reply_pieces)) for call in thread if not call.gave_no_answer]
        if len(set(replies)) < len(replies):
            thread[-1].losses[Loss.READING_UNCERTAIN] = 1


def doubt_last_reply(thread: Thread) -> None:
    """A tracer that keeps only the last chunk of a stream leaves a final reply with fewer characters than tokens."""
    last = thread[-1]
    if any(call.lost_text for call in thread) and not last.calls_tools:
        tokens = (last.facts.tokens.completion or 0) - (last.facts.tokens.reasoning or 0)
        if sum(len(piece.text) for piece in last.reply_pieces) < tokens:
            last.losses[Loss.READING_UNCERTAIN] = 1


def doubt_lost_opening(main: Thread, others: list[Thread]) -> None:
    """Per-turn input that could not be joined: a thread with the same conversation id and prompt came before this."""
    first = main[0]
    if not first.facts.conversation or first.before or any(message.role == ASSISTANT for message in first.history):
        return
    for thread in others:
        last = thread[-1]
        is_related = last.facts.conversation == first.facts.conversation and last.facts.agent == first.facts.agent
        if thread is not main and is_related and first.follows(last) and same_prompt(first, last) and not last.is_aside:
            first.losses[Loss.READING_UNCERTAIN] = 1
