"""Threads that another conversation could have left just the same. Their rows are marked as uncertain."""

from collections.abc import Hashable
from itertools import pairwise

from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call, Thread, same_prompt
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


def doubt_split(threads: list[Thread]) -> None:
    """One thread's last reply in another's history, where no link explains it, shows one conversation cut in two."""
    endings: dict[Hashable, Thread] = {}
    for thread in threads if len(threads) > 1 else ():
        if last := next((call for call in reversed(thread) if not call.gave_no_answer), None):
            piece = last.reply_pieces[-1]
            endings[piece.key, piece.call_id] = thread
    for thread in threads if endings else ():
        for call in thread:
            for piece in call.pieces[call.at + call.reply_found :]:
                other = endings.get((piece.key, piece.call_id), thread)
                if other is not thread and not call.same_input and _may_continue(call, other[-1]):
                    call.losses[Loss.READING_UNCERTAIN] = other[-1].losses[Loss.READING_UNCERTAIN] = 1


def _may_continue(call: Call, earlier: Call) -> bool:
    return call.follows(earlier) and not earlier.same_input and same_prompt(call, earlier)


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
