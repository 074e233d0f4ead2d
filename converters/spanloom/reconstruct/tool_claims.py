"""Match the tool spans of a scope with the tool calls of its conversations."""

from collections import Counter

from spanloom.formats.otel import OtelSpan, new_call_part
from spanloom.losses import Loss
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.messages_to_steps import ToolUse
from spanloom.reconstruct.tool_spans import ToolSpans, apply_tool_span, tool_name
from spanloom.reconstruct.transcripts import Transcript
from spanloom.spans.facts import facts_of
from spanloom.spans.history import writable


def _around(transcript: Transcript, use: ToolUse) -> tuple[Call, Call | None]:
    """The model call that made a tool call, and the next one."""
    calls, number = transcript.conversation.calls, transcript.made_by[use]
    return calls[number], calls[number + 1] if number + 1 < len(calls) else None


def _apply(transcript: Transcript, use: ToolUse, span: OtelSpan) -> None:
    following = _around(transcript, use)[1] if use in transcript.made_by else None
    last = following.new_input[-1].parts[-1:] if following and following.input_gap and following.new_input else []
    apply_tool_span(span, use, transcript.losses, cut=any(getattr(part, "id", "") == use.recorded_id for part in last))
    transcript.by_tool_span[span.span_id] = use


def _match(
    calls: list[tuple[Transcript, ToolUse]], uses: Counter[str | None], pool: ToolSpans
) -> list[OtelSpan | None]:
    """Each call's span. Where an id recurs, arguments tell its calls apart, so the surest matches are made first."""
    found = [pool.only_one(use) if uses[use.recorded_id] == 1 else None for _, use in calls]
    if not pool.unclaimed:
        return found
    names = Counter((id(use.step), use.call.function_name) for _, use in calls)

    def by_lone_name(use: ToolUse) -> list[OtelSpan]:
        return pool.by_name(use) if names[id(use.step), use.call.function_name] == 1 else []

    for find in (pool.by_id_and_arguments, pool.by_id, pool.by_arguments, by_lone_name):
        for at, (transcript, use) in enumerate(calls):
            if found[at] is None and use in transcript.made_by and pool.unclaimed:
                found[at] = pool.claim(find(use), *_around(transcript, use))
    return found


def claim_tool_spans(transcripts: list[Transcript], spans: list[OtelSpan]) -> None:
    """Give each tool span of a scope to the call that it ran, and account for those that are left."""
    pool = ToolSpans(spans)
    calls = [(transcript, use) for transcript in transcripts for use in transcript.writer.tool_uses]
    uses = Counter([use.recorded_id for _, use in calls])
    for (transcript, use), own in zip(calls, _match(calls, uses, pool), strict=True):
        if own:
            _apply(transcript, use, own)
    last = transcripts[0].conversation.calls[-1]
    for span in pool.unclaimed.values():
        call_id = facts_of(span).tool_call_id
        trailing = span.start_time and span.start_time >= last.start and not last.failed
        if call_id and call_id not in uses and trailing and span.parent_span_id in (last.parent_id, last.span.span_id):
            _stand_in(transcripts[0], span, call_id)
        else:
            transcripts[0].losses.add(Loss.TOOL_SPAN_UNMATCHED)


def _stand_in(transcript: Transcript, span: OtelSpan, call_id: str) -> None:
    """A call id shows that a model asked for the tool, though the span of that model call does not say so."""
    arguments = writable(facts_of(span).tool_arguments, transcript.losses)
    transcript.writer.agent_step([new_call_part(id=call_id, name=tool_name(span), arguments=arguments)])
    transcript.losses.add(Loss.CALL_FROM_TOOL_SPAN)
    _apply(transcript, transcript.writer.tool_uses[-1], span)
