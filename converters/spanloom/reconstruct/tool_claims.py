"""Match the tool spans of a trace with the tool calls of its conversations.

The surest matches are made first: by id, then by name and arguments, then by time and likeness. A span that is left
over, and is no second record of a matched call, shows that a model's tool call is missing from the trace.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Final, NamedTuple

from spanloom.formats.otel import NEVER, OtelSpan, new_call_part, time_order
from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.messages_to_steps import ToolUse
from spanloom.reconstruct.scopes import Scope
from spanloom.reconstruct.tool_likeness import Likeness, words_in
from spanloom.reconstruct.tool_runs import start_of, tool_name
from spanloom.reconstruct.tool_spans import ToolSpans, apply_tool_span
from spanloom.reconstruct.transcripts import Transcript
from spanloom.spans.facts import facts_of
from spanloom.spans.history import writable

_REACH: Final = 16
"""In a turn with very many tool calls, each is compared with this many spans on either side of its position."""


class _Round(NamedTuple):
    """Tool calls whose tools ran between the same two model calls."""

    transcript: Transcript
    uses: list[ToolUse]
    before: Call | None
    after: Call | None


def claim_tool_spans(transcripts: list[Transcript], scopes: list[Scope]) -> None:
    """Give each tool span to the call that it ran, and account for those that are left."""
    by_scope: dict[Scope, list[Transcript]] = {}
    for transcript in transcripts:
        by_scope.setdefault(transcript.conversation.scope, []).append(transcript)
    pools: dict[Scope, ToolSpans] = {}
    nested: list[OtelSpan] = []  # Those in scopes that have no conversation, such as a tool span inside another.
    for scope in scopes:
        if scope not in by_scope:
            nested += scope.tools
        elif scope.tools:
            pool = ToolSpans(scope.tools)
            _match_exactly(by_scope[scope], pool, is_own_scope=True)
            if pool.unclaimed:
                pools[scope] = pool
    if nested or (pools and len(by_scope) > 1):
        _match_across_scopes(transcripts, list(pools.values()), nested)
    for scope, pool in pools.items():
        if pool.unclaimed:
            _match_the_rest(by_scope[scope], pool.unclaimed)
    for transcript in transcripts:
        if len(transcript.filled) > 1:
            _sort_results(transcript.filled)


def _sort_results(uses: list[ToolUse]) -> None:
    """Put the results that tool spans gave in the order of their calls, after those that a history gave."""
    filled = {(id(use.step), use.call.tool_call_id) for use in uses}
    for key, step in {id(use.step): use.step for use in uses}.items():
        if step.observation:
            ids = [call.tool_call_id for call in step.tool_calls or ()]
            order = {call_id: at for at, call_id in enumerate(ids) if (key, call_id) in filled}
            step.observation.results.sort(key=lambda result: order.get(result.source_call_id or "", -1))


def _rounds(transcripts: list[Transcript]) -> list[_Round]:
    """Those of recorded replies first, then those of tool calls that only a history shows."""
    made, replayed = [], []
    for transcript in transcripts:
        calls, uses = transcript.conversation.calls, transcript.writer.tool_uses
        bounds = [*transcript.first_uses, len(uses)]
        for number, call in enumerate(calls):
            added = uses[bounds[number] : bounds[number + 1]]
            if own := [use for use in added if use in transcript.made_by]:
                made.append(_Round(transcript, own, call, calls[number + 1] if number + 1 < len(calls) else None))
            if len(own) < len(added):
                earlier = added[: len(added) - len(own)]
                replayed.append(_Round(transcript, earlier, calls[number - 1] if number else None, call))
    return made + replayed


def _apply(transcript: Transcript, use: ToolUse, span: OtelSpan) -> None:
    calls, number = transcript.conversation.calls, transcript.made_by.get(use)
    following = calls[number + 1] if number is not None and number + 1 < len(calls) else None
    last = following.new_input[-1].parts[-1:] if following and following.input_gap and following.new_input else []
    cut = any(getattr(part, "id", "") == use.recorded_id for part in last)
    if use.result is None and following and not use.call.arguments and words_in(facts_of(span).tool_arguments):
        transcript.losses[Loss.READING_UNCERTAIN] = 1  # Only the span has arguments, and it may have added them.
    if use.result is None:
        transcript.filled.append(use)
    apply_tool_span(span, use, transcript.losses, cut=cut)
    transcript.by_tool_span[span.span_id], use.has_span = use, True


def _match_exactly(transcripts: list[Transcript], pool: ToolSpans, *, is_own_scope: bool) -> None:
    """Match by id, or by name and arguments. Where an id recurs, arguments and times tell its calls apart."""
    ids = Counter([use.recorded_id for transcript in transcripts for use in transcript.writer.tool_uses])
    for transcript in transcripts:
        for use in transcript.writer.tool_uses:
            if not use.has_span and ids[use.recorded_id] == 1 and (span := pool.only_one(use)):
                _apply(transcript, use, span)
    if not pool.unclaimed:
        return
    rounds = _rounds(transcripts)
    finders = [pool.by_id_and_arguments, *([pool.by_id] if is_own_scope else []), pool.by_arguments]
    for find in finders:
        for transcript, uses, before, after in rounds:
            for use in uses:
                if not use.has_span and pool.unclaimed and (span := pool.claim(find(use), before, after)):
                    _apply(transcript, use, span)


def _match_across_scopes(transcripts: list[Transcript], pools: list[ToolSpans], nested: list[OtelSpan]) -> None:
    """Match the spans that hang somewhere else in the tree than the model call that asked for them."""
    left = {span_id: pool for pool in pools for span_id in pool.unclaimed}
    spans = [pool.unclaimed[span_id] for span_id, pool in left.items()] + nested
    shared = ToolSpans(spans)
    _match_exactly(transcripts, shared, is_own_scope=False)
    owners = {span_id: (each, use) for each in transcripts for span_id, use in each.by_tool_span.items()}
    children = Counter([span.parent_span_id for span in nested])
    for span in spans:
        if span.span_id not in owners:
            continue
        if span.span_id in left:
            left[span.span_id].unclaimed.pop(span.span_id, None)
        elif (parent := span.parent_span_id or "") in left and (outer := left[parent].unclaimed.pop(parent, None)):
            transcript, use = owners[span.span_id]  # The outer span wraps this one, or a batch of tools.
            if children[parent] == 1 and use.result is None:
                _apply(transcript, use, outer)


def _match_the_rest(transcripts: list[Transcript], unclaimed: dict[str, OtelSpan]) -> None:
    likeness = Likeness([use for transcript in transcripts for use in transcript.writer.tool_uses])
    rounds, spans = _rounds(transcripts), sorted(unclaimed.values(), key=time_order)
    for each in rounds:
        if uses := [use for use in each.uses if not use.has_span]:
            _match_by_likeness(each.transcript, uses, _spans_in(each, spans, unclaimed), unclaimed, likeness)
    spans = sorted(unclaimed.values(), key=time_order)
    for each in rounds if spans else ():
        for at, span in enumerate(_spans_in(each, spans, unclaimed)):
            near = each.uses[max(at // 2 - _REACH, 0) : at + _REACH][-3 * _REACH :]
            if use := next((use for use in near if _is_second_record(use, span, likeness)), None):
                if use.result is None:
                    _apply(each.transcript, use, span)
                each.transcript.by_tool_span[span.span_id] = use
                del unclaimed[span.span_id]
            elif _is_bookkeeping(span, likeness) and all(use.has_span for use in near):
                del unclaimed[span.span_id]
    _count_unmatched(transcripts, [span for span in unclaimed.values() if not likeness.has_known_id(span)])


def _spans_in(each: _Round, spans: list[OtelSpan], unclaimed: dict[str, OtelSpan]) -> list[OtelSpan]:
    """The unclaimed spans that started during a round, and a few of those that have no time."""
    untimed = bisect_left(spans, NEVER, key=start_of)
    start = bisect_left(spans, each.before.start, key=start_of) if each.before and each.before.start < NEVER else 0
    stop = bisect_right(spans, each.after.start, key=start_of) if each.after else untimed
    most = 2 * len(each.uses) + _REACH
    found = spans[start : min(stop, untimed, start + most)] + spans[untimed : untimed + most]
    return [span for span in found if span.span_id in unclaimed]


def _match_by_likeness(
    transcript: Transcript,
    uses: list[ToolUse],
    spans: list[OtelSpan],
    unclaimed: dict[str, OtelSpan],
    likeness: Likeness,
) -> None:
    pairs = [
        (-likeness.score(use, spans[at]), abs(at - number), number, at)
        for number, use in enumerate(uses)
        for at in range(max(number - _REACH, 0), min(number + _REACH, len(spans)))
        if not likeness.conflict(use, spans[at])
    ]
    names = Counter([use.call.function_name for use in uses])
    for score, _, number, at in sorted(pairs):
        use, span = uses[number], spans[at]
        if use.has_span or span.span_id not in unclaimed:
            continue
        facts = facts_of(span)
        if not score and (use.result is None or facts.tool_call_id):
            continue  # With nothing in common, as for a handoff, a span may add its times but no result.
        is_sure = likeness.same_arguments(use, span) or (
            names[use.call.function_name] == 1 and not (use.call.arguments and words_in(facts.tool_arguments))
        )
        if use.result is None and not is_sure and facts.tool_result is not None:
            transcript.losses[Loss.READING_UNCERTAIN] = 1
        _apply(transcript, use, unclaimed.pop(span.span_id))


def _is_second_record(use: ToolUse, span: OtelSpan, likeness: Likeness) -> bool:
    """Whether a span repeats a call that has one already: from a second instrumentation, or a retry of the tool."""
    facts = facts_of(span)
    if likeness.conflict(use, span):
        return False
    if likeness.has_known_id(span) or likeness.same_arguments(use, span):
        return True
    tells_nothing = facts.tool_arguments is None or not use.call.arguments
    return likeness.same_name(use, span) and (
        likeness.same_result(use, span) or (tells_nothing and not facts.tool_call_id)
    )


def _is_bookkeeping(span: OtelSpan, likeness: Likeness) -> bool:
    """Whether a span is a framework's own step, such as `(merged tools)`: no provider allows such a name for a tool."""
    name = tool_name(span)
    is_known = likeness.has_known_name(span) or facts_of(span).tool_arguments is not None
    return not is_known and not name.replace("_", "").replace("-", "").replace(".", "").isalnum()


def _count_unmatched(transcripts: list[Transcript], spans: list[OtelSpan]) -> None:
    """Each span counts against the first conversation that has a model call beside it or above it."""
    hosts: dict[str | None, Transcript] = {}
    for transcript in transcripts if spans else ():
        for call in transcript.conversation.calls:
            for span_id in (call.span.span_id, call.parent_id, call.agent.span_id if call.agent else None):
                hosts.setdefault(span_id, transcript)
    for span in spans:
        host = hosts.get(span.parent_span_id, transcripts[0])
        last, call_id = host.conversation.calls[-1], facts_of(span).tool_call_id
        trailing = span.start_time and span.start_time >= last.start and not last.failed
        if call_id and trailing and span.parent_span_id in (last.parent_id, last.span.span_id):
            _stand_in(host, span, call_id)
        else:
            host.losses.add(Loss.TOOL_SPAN_UNMATCHED)


def _stand_in(transcript: Transcript, span: OtelSpan, call_id: str) -> None:
    """A call id shows that a model asked for the tool, though the span of that model call does not say so."""
    arguments = writable(facts_of(span).tool_arguments, transcript.losses)
    transcript.writer.agent_step([new_call_part(id=call_id, name=tool_name(span), arguments=arguments)])
    transcript.losses.add(Loss.CALL_FROM_TOOL_SPAN)
    _apply(transcript, transcript.writer.tool_uses[-1], span)
