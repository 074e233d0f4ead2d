"""Spans that record a model call a second time: gateway mirrors, summaries and nested SDK spans."""

from collections.abc import Hashable
from copy import copy
from typing import Final

from spanloom.formats.otel import NEVER
from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call, differ, media_in, same_prompt
from spanloom.reconstruct.pieces import agrees, keys
from spanloom.spans.facts import Facts, Tokens
from spanloom.spans.kinds import AGENT, CALL, GATEWAY, REQUESTS, WRAPPER, Kind

_ENDS: Final = 32
"""A span is compared with at most this many of the first calls below it, and of the last, to keep the work linear."""
_SHARED: Final = ("model", "requested_model", "tools", "agent", "conversation", "session")
"""The facts that hold for a call if any copy of it has them."""

Candidate = tuple[Call, Kind, int | None]
"""A span that may record a model call, its kind, and the list position of the nearest such span above it."""


def _same_input(one: Call, other: Call) -> bool:
    if one.history == other.history:
        return True
    one.split()
    other.split()
    if one.input_gap or other.input_gap:
        cut, whole = (one, other) if one.input_gap else (other, one)
        return agrees(cut.pieces, whole.pieces, other_cut=bool(whole.input_gap))
    return keys(one.pieces) == keys(other.pieces)


def _same_reply(one: Call, other: Call) -> bool:
    if not (one.reply and other.reply) or one.reply == other.reply:
        return bool(one.reply and other.reply)
    one.split()
    other.split()
    return one.reply_pieces[-1].key == other.reply_pieces[-1].key


def _repeats(outer: Call, inner: Call) -> bool:
    """Whether a model call and one below it are the same request, and not a guardrail or the next turn."""
    if outer.is_blank or inner.is_blank:
        return True
    if _same_reply(outer, inner):
        return len(inner.history) <= len(outer.history) or inner.end <= outer.end
    # One layer may not record the prompt; but with another prompt and another answer it is another request.
    answers_differ = outer.reply and inner.reply and not (inner.failed or inner.reply_gap or outer.reply_gap)
    alike = same_prompt(outer, inner) or not ((outer.prompt and inner.prompt) or answers_differ)
    return alike and _same_input(outer, inner)


def with_gaps_filled(own: Facts, other: Facts, *, usage: bool) -> Facts:
    """`own` itself if the other adds nothing, and else a copy."""
    gaps = {name: value for name in _SHARED if (value := getattr(other, name)) and not getattr(own, name)}
    if usage and not any(own.tokens) and other.tokens != own.tokens:
        gaps["tokens"] = Tokens(*[a if b is None else b for a, b in zip(own.tokens, other.tokens, strict=True)])
    if usage and not own.cost and other.cost is not None:
        gaps["cost"] = other.cost
    facts = copy(own) if gaps else own
    for name, value in gaps.items():
        setattr(facts, name, value)
    return facts


def _complete(inner: Call, outer: Call, *, alone: bool) -> None:
    """Give `inner`, which is kept, what only its copy `outer` records.

    Args:
        alone: The copy stands for this call only, so its messages and usage are this call's.
    """
    inner.facts = with_gaps_filled(inner.facts, outer.facts, usage=alone)
    if not alone:
        return
    if inner.is_blank:  # What shows that the messages are not all is on the span that has them.
        inner.facts, inner.content_span, shown = copy(inner.facts), outer.content_span, outer.facts
        inner.facts.previous_response_id = inner.facts.previous_response_id or shown.previous_response_id
        inner.facts.stored_input, inner.facts.has_dropped = shown.stored_input, shown.has_dropped
        inner.facts.response_status = inner.facts.response_status or shown.response_status
    if inner.input_gap and outer.history and _same_input(inner, outer):
        if not outer.input_gap or len(outer.history) > len(inner.history):
            inner.losses.add(Loss.CONTENT_RECOVERED, inner.input_gap is Loss.INPUT_CUT and not outer.input_gap)
            inner.history = inner.new_input = outer.history
            inner.prompt, inner.input_gap = outer.prompt or inner.prompt, outer.input_gap
            inner.input_losses = outer.input_losses
    elif not inner.prompt and outer.prompt and inner.history == outer.history:
        inner.prompt = outer.prompt
    if inner.reply_gap and outer.reply and (outer.failed or not inner.failed) and not (outer.reply_gap and inner.reply):
        inner.losses.add(Loss.CONTENT_RECOVERED, inner.reply_gap is Loss.ANSWER_CUT and not outer.reply_gap)
        inner.reply, inner.alternatives, inner.reply_gap = outer.reply, outer.alternatives, outer.reply_gap
        inner.losses.cover(outer.losses)
    if not inner.failed and not inner.finish_reasons and not outer.failed:
        inner.finish_reasons = outer.finish_reasons
    if outer.failed and not inner.reply:
        inner.failed = True
    inner.is_split = False


def _says_more(outer: Call, below: list[Call]) -> bool:
    """Whether a request has an answer that none of the calls below it gave, though each of them is recorded whole."""
    return bool(outer.reply and not outer.reply_gap) and not any(
        inner.failed or inner.input_gap or inner.reply_gap or _same_reply(outer, inner) for inner in below
    )


def _resolve(outer: Call, kind: Kind, below: list[Call]) -> bool:
    """Whether the candidate is only a copy of the calls nearest below it, which then take what they lack from it."""
    is_call = kind is CALL
    if is_call:
        below = [inner for inner in below if _repeats(outer, inner)]
    if not below:
        return False
    if kind is GATEWAY and outer.span.operation in REQUESTS and _says_more(outer, below):
        asked = set(keys(outer.splitter.split(outer.history)))
        if asked and not any(asked.intersection(keys(outer.splitter.split(inner.history))) for inner in below):
            return False  # What is below is a guardrail or the like, and the call itself has no span.
        last = max(below, key=Call.order)
        if last.calls_tools or len(outer.splitter.split(outer.history)) > len(
            outer.splitter.split(last.history + last.reply)
        ):
            last.losses[Loss.CONTENT_MISSING] = 1
    succeeded = [inner for inner in below if not inner.failed]
    if not succeeded and outer.reply and not outer.failed and not _same_reply(outer, below[-1]):
        return False  # The attempt that gave the answer has no span of its own.
    answer = succeeded[0] if len(succeeded) == 1 else below[0] if len(below) == 1 else None
    if answer and not is_call and not (outer.reply or answer.history):
        answer = None  # An agent's root holds the user's request, which is not the input of a model call.
    for inner in below if is_call else [answer] if answer else ():
        _complete(inner, outer, alone=inner is answer)
        if is_call and len(below) < _ENDS:
            inner.parent_id = outer.parent_id
    if is_call:
        first = min(below, key=Call.order)
        first.start = min(first.start, outer.start)
        first.end = outer.end if first.end is NEVER else first.end
    return True


def _with_total_tokens(facts: Facts, calls: list[Call]) -> Facts:
    columns = zip(facts.tokens, *[call.facts.tokens for call in calls], strict=True)
    total = copy(facts)
    total.tokens = Tokens(*[sum(filter(None, counts)) or own for own, *counts in columns])
    return total


def _may_stand_in(call: Call, kind: Kind, real: dict[Hashable, Call] | None) -> bool:
    """Whether a wrapper with no model call below it is the only record of one. `real` is None if the trace has none."""
    if not call.reply:
        return kind is GATEWAY and bool(call.history) and call.span.operation in REQUESTS
    if real is None:
        return True
    facts = call.facts
    if kind is AGENT and not (facts.agent or facts.model or facts.requested_model or call.has_sign_of_model):
        return False  # Some tracers give this type to any step with "agent" in its name.
    call.split()
    same = real.get(call.reply_pieces[-1].key)
    return kind is not WRAPPER and (same is None or same.start > call.end or same.end < call.start)


def find_copies(candidates: list[Candidate]) -> list[Call]:
    """The candidates that are not to be read. They come parents first; the innermost record of a call is kept."""
    below: dict[int, list[Call]] = {}
    copies: list[Call] = []
    replies: dict[Hashable, Call] | None = None
    for position in range(len(candidates) - 1, -1, -1):
        call, kind, outer = candidates[position]
        nearest = below.pop(position, [])
        if len(nearest) > 1 and call.reply and all(inner.is_blank for inner in nearest):
            copies += nearest  # Only the summary of these calls has any content.
            keep = True
            call.facts = _with_total_tokens(call.facts, nearest)
        else:
            keep = not (nearest and _resolve(call, kind, nearest))
        if keep and kind is not CALL:
            if replies is None:
                replies = _replies([other[0] for other in candidates if other[1] is CALL])
            keep = bool(nearest) or _may_stand_in(call, kind, replies or None)
        if keep:
            nearest = [call]
        else:
            copies.append(call)
            if len(nearest) > 2 * _ENDS:
                nearest.sort(key=Call.order)
                del nearest[_ENDS:-_ENDS]
        if outer is not None and nearest:
            siblings = below.setdefault(outer, nearest)
            if siblings is not nearest:
                fewer, more = sorted((siblings, nearest), key=len)
                more += fewer
                below[outer] = more
    return copies


def _replies(calls: list[Call]) -> dict[Hashable, Call]:
    return {
        call.splitter.split(call.reply)[-1].key if call.reply else None: call for call in calls if not call.is_blank
    }


def drop_sibling_copies(calls: list[Call]) -> tuple[list[Call], list[Call]]:
    """The calls to keep, and the copies: those that another span recorded at the same time or with the same id."""
    kept, copies = [], []
    latest: dict[Hashable, Call] = {}
    by_response: dict[str | None, Call] = {}
    for call in calls:
        key = (*keys(call.pieces), None, *keys(call.reply_pieces), *(piece.call_id for piece in call.reply_pieces))
        key += media_in(call)
        first = latest.get(key)
        if not (
            first and call.reply and call.start is not NEVER and call.start < first.end and _may_be_one(first, call)
        ):
            first = by_response.get(call.facts.response_id) if call.facts.response_id else None
            first = first if first and _is_same_response(first, call) else None
        if first:
            _complete(first, call, alone=True)
            first.split()
            copies.append(call)
        else:
            kept.append(call)
            latest[key] = by_response[call.facts.response_id] = call
    return kept, copies


def _is_same_response(first: Call, second: Call) -> bool:
    """Whether two spans with one response id agree. Some servers give every response the same id."""
    if first.failed != second.failed or differ(first.facts.tokens.completion, second.facts.tokens.completion):
        return False
    if first.reply and second.reply and keys(first.reply_pieces) != keys(second.reply_pieces):
        return False
    return same_prompt(first, second) and _same_input(first, second) and media_in(first) == media_in(second)


def _may_be_one(first: Call, second: Call) -> bool:
    enclosed = second.end <= first.end or second.start == first.start
    alike = first.failed == second.failed and same_prompt(first, second)
    one, other = first.facts, second.facts
    counts_differ = any(map(differ, one.tokens[:2], other.tokens[:2], strict=False))
    return enclosed and alike and not counts_differ and not differ(one.response_id, other.response_id)
