"""Spans that are typed as model calls but add no conversation: those with no messages, and those that call no model."""

import re
from bisect import bisect_left, bisect_right
from copy import copy
from typing import Final

from spanloom.formats.otel import NEVER, OtelMessage
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call, Thread, differ, texts_in
from spanloom.reconstruct.copies import with_gaps_filled
from spanloom.reconstruct.pieces import ASSISTANT
from spanloom.reconstruct.scopes import Scope
from spanloom.spans.facts import Tokens

_REACH: Final = 8
"""How many calls on each side in time a span is compared with."""
_PLAIN_WORDS: Final = re.compile(r"[A-Za-z0-9 ]{4,40}|\w{2,40}")
"""Text that reads the same inside JSON or a printed object."""


def find_non_calls(scopes: list[Scope]) -> list[Call]:
    """The spans that only prepare a model call, or that repeat one without its messages."""
    suspects = [
        (call, scope)
        for scope in scopes
        for call in scope.calls
        if (call.is_blank or _takes_arguments(call)) and call.facts.ordinal is None
    ]
    scope_of = {call: scope for scope in scopes for call in scope.calls if not call.is_blank} if suspects else {}
    whole = sorted(scope_of, key=Call.order)
    by_response = {call.facts.response_id: call for call in whole if call.facts.response_id}
    found = []
    for call, scope in suspects:
        at = bisect_right(whole, call.start, key=lambda other: other.start)
        near, tokens = whole[max(at - _REACH, 0) : at + _REACH], call.facts.tokens.prompt
        if call.is_blank:
            near = [each for each in near if scope_of[each] is scope or (tokens and tokens == each.facts.tokens.prompt)]
            if original := _original(call, near, by_response.get(call.facts.response_id or "")):
                _take_usage(original, call)
                found.append(call)
        elif any(_prepares(call, other) for other in near if other is not call):
            found.append(call)
    return found


def _takes_arguments(call: Call) -> bool:
    """Whether a span's input is one JSON object, like a function's arguments, and it shows no model's response."""
    if call.prompt or len(call.history) != 1 or call.has_sign_of_model:
        return False
    return "".join(texts_in(call.history)).startswith("{")


def _prepares(step: Call, call: Call) -> bool:
    """Whether a span is the function that builds a call's request: its output repeats that call's input."""
    if step.failed or step.parent_id != call.parent_id or not call.follows(step):
        return False
    asked = "".join(texts_in(call.history[:1]))
    opening = None if asked.startswith("{") else _PLAIN_WORDS.search(asked)
    return opening is not None and any(opening[0] in text for text in texts_in(step.reply))


def _original(blank: Call, near: list[Call], same_id: Call | None) -> Call | None:
    """The call that a blank span records again. It has the same response id, or runs at the same time."""
    options = [call for call in near if _runs_with(blank, call) and _may_be_same(blank, call)]
    if same_id and not options and not differ(blank.facts.tokens.prompt, same_id.facts.tokens.prompt):
        return same_id
    return min(options, key=lambda call: (call is not same_id, abs(call.end - blank.end)), default=None)


def _runs_with(one: Call, other: Call) -> bool:
    """Whether they overlap for more than half of the shorter one's time."""
    if one.start is NEVER or other.start is NEVER:
        return False
    shared = min(one.end, other.end) - max(one.start, other.start)
    return 2 * shared > min(one.end - one.start, other.end - other.start)


def _may_be_same(blank: Call, call: Call) -> bool:
    one, other = blank.facts, call.facts
    if one.response_id and other.response_id:
        return one.response_id == other.response_id
    # Producers count cached and reasoning tokens differently, so one equal count is enough.
    if differ(one.tokens.prompt, other.tokens.prompt) and differ(one.tokens.completion, other.tokens.completion):
        return False
    short, long = sorted([each.requested_model or each.model or "" for each in (one, other)], key=len)
    return short in long and (not differ(one.tokens.prompt, other.tokens.prompt) or bool(one.tokens.completion))


def _take_usage(call: Call, blank: Call) -> None:
    """The inner of two records is nearer to the provider, so its counts are used."""
    if blank.failed and not call.failed:
        return  # It is an attempt that the client library retried by itself.
    call.facts = with_gaps_filled(call.facts, blank.facts, usage=True)
    call.finish_reasons = call.finish_reasons or blank.finish_reasons
    own, other = call.facts.tokens, blank.facts.tokens
    if call.start < blank.start and own.prompt == other.prompt:
        call.facts = copy(call.facts)
        call.facts.tokens = Tokens(*[b or a for a, b in zip(own, other, strict=True)])


def place_blanks(threads: list[Thread], blanks: list[Call], losses: Losses) -> None:
    """Put each call without messages in a thread under its parent span, else within the longest of all."""
    by_length = sorted(threads, key=len) if blanks else []
    hosts = {call.parent_id: thread for thread in by_length for call in thread}
    for blank in blanks:
        thread = hosts.get(blank.parent_id, by_length[-1] if by_length else [])
        at = _position(thread, blank)
        is_alike = bool(thread) and not differ(blank.facts.requested_model, thread[at - 1].facts.requested_model)
        if is_alike and (blank.parent_id in hosts or at < len(thread)) and _place(thread, blank, at):
            continue
        others = [each for each in by_length[-_REACH:] if each is not thread and each[0].parent_id == blank.parent_id]
        later = [(each, place) for each in others if (place := _position(each, blank)) < len(each)]
        later.sort(key=lambda option: option[0][option[1]].start)
        if not blank.failed and at < len(thread) and later and _place(later[0][0], blank, later[0][1]):
            continue
        losses.add(Loss.CALL_WITHOUT_CONTENT)
        if thread and _may_be_a_turn(thread, blank, at, is_alike=is_alike):
            thread[-1].losses[Loss.CONTENT_MISSING] = 1


def _position(thread: Thread, blank: Call) -> int:
    return bisect_left(thread, (blank.start, blank.end), key=lambda call: (call.start, call.end))


def _may_be_a_turn(thread: Thread, blank: Call, at: int, *, is_alike: bool) -> bool:
    """Whether a blank call that found no place may have been a turn of the thread.

    It was not if a later call was sent the whole conversation, since that history would hold its reply.
    """
    if at == len(thread):
        return is_alike and (blank.agent is thread[-1].agent or thread[-1].calls_tools)
    if at == 0:
        return is_alike and not blank.failed and not any(call.resends_history for call in thread[:_REACH])
    return not blank.failed and (Loss.TURN_JOINED in thread[at].losses or (is_alike and thread[at].trimmed > 0))


def _place(thread: Thread, blank: Call, at: int) -> bool:
    """Insert a call that has no messages at `at`, and say whether it fits there.

    It fits if it failed, if it is last, or if the next call's history has a reply that no recorded call gave.
    """
    if at < len(thread):
        following = thread[at]
        # A failed attempt whose input was cut has been given the next call's history, which holds that reply.
        first = at
        while at - first < _REACH and first and not blank.failed and _has_restored_input(thread[first - 1]):
            first -= 1
        new_input: list[OtelMessage] = [message for call in thread[first : at + 1] for message in call.new_input]
        start = next((at for at, message in enumerate(new_input) if message.role == ASSISTANT), len(new_input))
        stop = next((at for at in range(start, len(new_input)) if new_input[at].role != ASSISTANT), len(new_input))
        if blank.failed:
            stop, blank.retried = start, True
        elif start == stop:
            return False
        else:
            blank.reply, blank.reply_gap = new_input[start:stop], None
            blank.losses.add(Loss.CONTENT_RECOVERED)
        blank.prompt, blank.input_gap, blank.prompt_is_borrowed = following.prompt, None, not blank.failed
        for call in thread[first:at]:
            call.new_input = []
        (thread[first] if first < at else blank).new_input, following.new_input = new_input[:start], new_input[stop:]
    thread.insert(at, blank)
    return True


def _has_restored_input(call: Call) -> bool:
    return call.failed and call.retried and (Loss.CONTENT_RECOVERED in call.losses or not call.history)
