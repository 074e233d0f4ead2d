"""Match the tool spans of a scope with the tool calls of its conversations."""

from collections import Counter

from spanloom.formats.otel import OtelSpan, new_call_part
from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.drafts import Draft
from spanloom.reconstruct.messages_to_steps import Issued
from spanloom.reconstruct.tool_spans import ToolSpans, apply_tool_span, tool_name
from spanloom.spans.facts import facts_of
from spanloom.spans.history import writable


def _around(draft: Draft, issued: Issued) -> tuple[Call, Call | None]:
    """The model call that made a tool call, and the next one."""
    calls, number = draft.conversation.calls, draft.made_by[issued]
    return calls[number], calls[number + 1] if number + 1 < len(calls) else None


def _apply(draft: Draft, issued: Issued, span: OtelSpan) -> None:
    following = _around(draft, issued)[1] if issued in draft.made_by else None
    last = following.fresh[-1].parts[-1:] if following and following.input_gap and following.fresh else []
    apply_tool_span(span, issued, draft.losses, cut=any(getattr(part, "id", "") == issued.recorded_id for part in last))
    draft.by_tool_span[span.span_id] = issued


def _match(calls: list[tuple[Draft, Issued]], uses: Counter[str | None], pool: ToolSpans) -> list[OtelSpan | None]:
    """Each call's span. Where an id recurs, arguments tell its calls apart, so the surest matches are made first."""
    found = [pool.only_one(issued) if uses[issued.recorded_id] == 1 else None for _, issued in calls]
    if not pool.unclaimed:
        return found
    names = Counter((id(issued.step), issued.call.function_name) for _, issued in calls)

    def by_lone_name(issued: Issued) -> list[OtelSpan]:
        return pool.by_name(issued) if names[id(issued.step), issued.call.function_name] == 1 else []

    for find in (pool.by_id_and_arguments, pool.by_id, pool.by_arguments, by_lone_name):
        for at, (draft, issued) in enumerate(calls):
            if found[at] is None and issued in draft.made_by and pool.unclaimed:
                found[at] = pool.claim(find(issued), *_around(draft, issued))
    return found


def claim_tool_spans(drafts: list[Draft], spans: list[OtelSpan]) -> None:
    """Give each tool span of a scope to the call that it ran, and account for those that are left."""
    pool = ToolSpans(spans)
    calls = [(draft, issued) for draft in drafts for issued in draft.writer.issued]
    uses = Counter([issued.recorded_id for _, issued in calls])
    for (draft, issued), own in zip(calls, _match(calls, uses, pool), strict=True):
        if own:
            _apply(draft, issued, own)
    last = drafts[0].conversation.calls[-1]
    for span in pool.unclaimed.values():
        call_id = facts_of(span).tool_call_id
        trailing = span.start_time and span.start_time >= last.start and not last.failed
        if call_id and call_id not in uses and trailing and span.parent_span_id in (last.parent_id, last.span.span_id):
            _stand_in(drafts[0], span, call_id)
        else:
            drafts[0].losses.add(Loss.TOOL_SPAN_UNMATCHED)


def _stand_in(draft: Draft, span: OtelSpan, call_id: str) -> None:
    """A call id shows that a model asked for the tool, though the span of that model call does not say so."""
    arguments = writable(facts_of(span).tool_arguments, draft.losses)
    draft.writer.agent_step([new_call_part(id=call_id, name=tool_name(span), arguments=arguments)])
    draft.losses.add(Loss.CALL_FROM_TOOL_SPAN)
    _apply(draft, draft.writer.issued[-1], span)
