"""Signs in the rest of a trace that the span of one of a conversation's model calls was lost."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Final

from spanloom.audit.exchanges import outputs_in
from spanloom.audit.signs import texts_in
from spanloom.formats.content import plain_text
from spanloom.formats.otel import NEVER, OtelMessage, OtelSpan, OtelToolCallPart
from spanloom.losses import Loss, Losses
from spanloom.reconstruct import calls as model_calls
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.pieces import squeezed
from spanloom.reconstruct.scopes import SpanTree
from spanloom.reconstruct.transcripts import Transcript
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import AGENT, CALL, JUDGE, OTHER, TOOL

_MOST_ANCESTORS: Final = 8
_SPEECH_KEYS: Final = ("", "content", "text", "raw", "answer", "output", "response", "result")
"""The members of a span's output that may hold an answer."""


def audit_lost_calls(transcripts: list[Transcript], tree: SpanTree) -> None:
    """The main transcript comes first."""
    main = transcripts[0]
    last = main.conversation.calls[-1]
    if last.calls_tools and (
        _is_answered_above(transcripts, tree) or _has_later_orphan(last, tree) or _has_empty_step(last, tree)
    ):
        main.losses.cover({Loss.SPAN_UNEXPLAINED: 1})
    if len(transcripts) > 1 and _is_anothers_task(transcripts, tree):
        main.losses.cover({Loss.READING_UNCERTAIN: 1})
    for transcript in transcripts:
        if len(transcript.made_by) < len(transcript.writer.tool_uses):
            _check_replayed_calls(transcript, tree)


def _around(span: OtelSpan, tree: SpanTree) -> Iterator[OtelSpan]:
    """The spans above one, from the inside out, as far as a tool or a judge."""
    for _ in range(_MOST_ANCESTORS):
        parent = tree.by_id.get(span.parent_span_id or "")
        if parent is None or facts_of(parent).kind in (TOOL, JUDGE):
            return
        yield (span := parent)


def _is_answered_above(transcripts: list[Transcript], tree: SpanTree) -> bool:
    """Whether a span around the last call, which asks for tools, returns an answer that is nowhere else in the trace.

    An output that is no assistant's message counts only once the tools have run. Until then it may be a notice that
    they wait for approval, or a result that no span records.
    """
    main = transcripts[0]
    last = main.conversation.calls[-1]
    has_run = all(use.result for use in main.writer.tool_uses if use.step is main.writer.steps[-1])
    answers: list[str] = []
    for span in _around(last.span, tree):
        if span.status == "error":
            break
        if span.output_messages:
            final = span.output_messages[-1:]
            answers += model_calls.texts_in(final)[-1:] if final[0].role == "assistant" else []
        elif has_run:
            for value in outputs_in(span.attributes):
                answers += [text for key, text in texts_in(value) if key in _SPEECH_KEYS][-1:]
    if not (answers := [text for text in answers if " " in text.strip() or not text.isascii()]):
        return False
    said: list[object] = [facts_of(span).tool_result for scope in tree.scopes for span in scope.tools]
    for transcript in transcripts:
        is_stand_in = transcript is not main and transcript.conversation.calls[-1].facts.kind is not CALL
        for step in () if is_stand_in else transcript.writer.steps:
            said += [plain_text(step.message, Losses()), step.reasoning_content]
            said += [call.arguments for call in step.tool_calls or ()]
    known = squeezed("".join([text for _, text in texts_in(said)]))
    return any(squeezed(text) not in known for answer in answers for _, text in islice(texts_in(answer), 8))


def _has_later_orphan(last: Call, tree: SpanTree) -> bool:
    """Whether a span started after the last call, below a span that is absent and had no tool or call below it."""
    tops = [span for span, depth in tree.spans if not depth]
    if last.end is NEVER or all(span.parent_span_id for span in tops):
        return False
    explained = {span.parent_span_id for span in tops if facts_of(span).kind in (CALL, TOOL, AGENT, JUDGE, OTHER)}
    orphans = [span for span in tops if span.parent_span_id and span.parent_span_id not in explained]
    return any(span.start_time and span.start_time > last.end for span in orphans)


def _has_empty_step(last: Call, tree: SpanTree) -> bool:
    """Whether the step that made the last call ran again afterwards, and has no span below it."""
    step = tree.by_id.get(last.span.parent_span_id or "")
    if step is None or not step.name or not step.parent_span_id or last.end is NEVER:
        return False
    parents = {span.parent_span_id for span, _ in tree.spans}
    again = (span for span, _ in tree.spans if span.name == step.name and span.span_id not in parents)
    return any(span.start_time and span.start_time > last.end and span.status != "error" for span in again)


def _is_anothers_task(transcripts: list[Transcript], tree: SpanTree) -> bool:
    """Whether the main conversation ran within another's tool, which was called with its first message.

    It is then a subagent's, and was taken for the main one because its parent lacks a call.
    """
    calls = transcripts[0].conversation.calls
    task = model_calls.texts_in(calls[0].history[-1:])
    for other in transcripts[1:] if task and calls[0].start is not NEVER else ():
        for span_id, use in other.by_tool_span.items() if other.conversation.scope is tree.scopes[0] else ():
            span = tree.by_id[span_id]
            is_within = (span.start_time or NEVER) <= calls[0].start and calls[-1].end <= (span.end_time or NEVER)
            if is_within and task[-1] in use.call.arguments.values() and transcripts[0].conversation.scope.span is None:
                return True
    return False


def _check_replayed_calls(transcript: Transcript, tree: SpanTree) -> None:
    """A tool span shows that a call which is known only from a history was made in this trace, by a lost span."""
    calls = transcript.conversation.calls
    lost = {span_id: use for span_id, use in transcript.by_tool_span.items() if use not in transcript.made_by}
    if not lost:
        return
    prompted = {call.agent.span_id for call in calls if call.agent}
    names = {facts_of(call.agent).agent for call in calls if call.agent} - {None}
    for span_id in lost if prompted else ():
        agent = next((span for span in _around(tree.by_id[span_id], tree) if facts_of(span).kind is AGENT), None)
        if agent and agent.span_id not in prompted and facts_of(agent).agent not in names:
            transcript.losses.cover({Loss.CONTENT_MISSING: 1})  # The prompt of the agent that handed off.
            return
    if not all(use.step.message for use in lost.values()) and any(_drops_text(*pair) for pair in pairwise(calls)):
        transcript.losses.cover({Loss.READING_UNCERTAIN: 1})


def _drops_text(call: Call, later: Call) -> bool:
    """Whether the text beside a reply's tool calls is not in the next history, though the calls are."""
    own = model_calls.texts_in(call.reply) if call.calls_tools and not call.retried else []
    ids = _call_ids(call.reply) if own else set()
    if not ids or not ids <= _call_ids(later.history):
        return False
    return own[0].strip() not in "".join(model_calls.texts_in(later.history))


def _call_ids(messages: list[OtelMessage]) -> set[str]:
    return {part.id for message in messages for part in message.parts if type(part) is OtelToolCallPart and part.id}
