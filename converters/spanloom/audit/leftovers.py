"""The spans that are in no conversation, and whether any of them should have been."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, Final

from spanloom import jsonio
from spanloom.audit.exchanges import exchange_in, outputs_in
from spanloom.audit.signs import Hint, Sign, signs_in, texts_in
from spanloom.errors import Reason, Rejected
from spanloom.formats.base import members_of
from spanloom.formats.otel import NEVER, OtelSpan
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.reconstruct.scopes import SpanTree
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import JUDGE, OTHER, TOOL
from spanloom.spans.values import as_count, as_object, parsed

_ROLE: Final = re.compile(r"""\b_?role(\\*["']:|=)""")
_NAME: Final = re.compile(r"[\w-]{1,64}")
_NO_CHAT: Final = re.compile(r"embed|rerank|whisper|tts|moderation", re.IGNORECASE)
_REQUEST_BODY: Final = re.compile(r"request[._]body")
_NOT_READ: Final = "The messages seem to be in {}, in a form that is not read."


def holds_messages(sign: Sign) -> bool:
    return sign.hint is Hint.ROLE or (sign.hint is Hint.TEXT and _ROLE.search(str(sign.value)) is not None)


def _shows_a_call(span: OtelSpan) -> bool:
    """Whether it reports tokens that a model wrote, or names a model beside usage or messages."""
    facts = facts_of(span)
    if facts.tokens.completion:
        return True
    signs = signs_in(span.attributes)
    if not _names_a_model(span, signs):
        return False
    return bool(span.input_messages or span.output_messages) or any(
        holds_messages(sign) or _counts_tokens(sign) for sign in signs
    )


def _names_a_model(span: OtelSpan, signs: list[Sign]) -> bool:
    facts = facts_of(span)
    names = [facts.model, facts.requested_model, *[sign.value for sign in signs if sign.hint is Hint.MODEL]]
    return any(name and not _NO_CHAT.search(str(name)[:100]) for name in names)


def _counts_tokens(sign: Sign) -> bool:
    if sign.hint is Hint.USAGE:
        return type(sign.value) is str and "oken" in sign.value
    return sign.hint is Hint.TOKENS and bool(as_count(sign.value, Losses()))


class _Said:
    """What the trace's calls hold. It is gathered on the first question, since most traces raise none."""

    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls
        self._texts: set[str] | None = None

    def lacks(self, texts: Iterable[str]) -> bool:
        if self._texts is None:
            own = [[call.prompt, call.new_input, call.reply] for call in self._calls]
            self._texts = {text.strip() for _, text in texts_in(jsonio.dumps(own, members_of).decode())}
        return any(text.strip() not in self._texts for text in texts)


def _shows_another_turn(span: OtelSpan, said: _Said) -> bool:
    """Whether it shows a model call or a tool's run. With no tokens, it must also hold something that no call has."""
    facts = facts_of(span)
    if facts.tokens.completion:
        return True
    if not (signs := signs_in(span.attributes)) and not (facts.model or facts.requested_model):
        return False
    if not _names_a_model(span, signs):
        bodies = [sign.value for sign in signs if holds_messages(sign) and _REQUEST_BODY.search(sign.name)]
        tools = [sign.value for sign in signs if sign.hint is Hint.TOOL_NAME and _NAME.fullmatch(str(sign.value))]
        tools = list(map(str, tools)) if tools and outputs_in(span.attributes) else []
        unread = _speech_in([body for body in bodies if "model" in as_object(parsed(body))]) + tools
        return bool(unread) and said.lacks(unread)
    if span.input_messages or span.output_messages or any(map(_counts_tokens, signs)):
        return True
    if any(sign.hint is Hint.ROLE for sign in signs):
        return True
    held = [span.attribute(name) for name in exchange_in(span.attributes)]
    return said.lacks(_speech_in(held + [sign.value for sign in signs if holds_messages(sign)]))


def _speech_in(values: list[Any]) -> list[str]:
    return [text for key, text in texts_in(values) if key in ("", "content", "text")]


def audit_leftovers(tree: SpanTree, calls: list[Call], losses: Losses) -> None:
    """Count each span that shows a model call, when none of `calls`, the trace's own, can be that call.

    A span is accounted for by a call above or below it, or by one that ran at the same time. What happens inside a
    tool or a judge is no turn of the conversation around it.
    """
    read = {call.span.span_id for scope in tree.scopes for call in scope.calls}
    suspects: dict[str, OtelSpan] = {}
    inside = None  # The depth of the call, tool or judge that the walk is inside.
    for span, depth in tree.spans:
        if inside is None or depth <= inside:
            span_id = span.span_id
            inside = depth if span_id in read or facts_of(span).kind in (TOOL, JUDGE, OTHER) else None
            if inside is None:
                suspects[span_id] = span
    has_call_below: set[str | None] = set()
    for span, _ in reversed(tree.spans):
        if not suspects:
            return
        if (span_id := span.span_id) in read or span_id in has_call_below:
            has_call_below.add(span.parent_span_id)
            suspects.pop(span_id, None)
    said = _Said(calls)
    if unexplained := [span for span in suspects.values() if _shows_another_turn(span, said)]:
        ordered = sorted(calls, key=lambda call: call.start)
        starts, ends = [call.start for call in ordered], list(accumulate((call.end for call in ordered), max))
        for span in unexplained:
            at = bisect_right(starts, span.end_time or span.start_time or NEVER)
            overlaps = at and span.start_time and ends[at - 1] > span.start_time
            losses.add(Loss.SPAN_UNEXPLAINED, not overlaps)


def explain_refusal(refusal: Rejected, spans: list[OtelSpan]) -> Rejected:
    """Where a trace gave no conversation though its spans hold one, say so, and name the attributes that do."""
    if refusal.reason not in (Reason.NO_MODEL_CALL, Reason.NO_MESSAGE_CONTENT):
        return refusal
    signs = [sign for span in spans if facts_of(span).kind not in (TOOL, OTHER) for sign in signs_in(span.attributes)]
    if names := _names([sign for sign in signs if sign.hint is Hint.REFERENCE]):
        return Rejected(
            Reason.NO_MESSAGE_CONTENT, f"The messages were uploaded elsewhere, and {names} only names them."
        )
    if any(span.name == "claude_code.llm_request" for span in spans):
        detail = "Claude Code records messages only in log records, and only with OTEL_LOG_RAW_API_BODIES=1."
        return Rejected(Reason.NO_MESSAGE_CONTENT, detail)
    if names := _names(list(filter(holds_messages, signs))):
        return Rejected(Reason.UNKNOWN_TRACER, _NOT_READ.format(names))
    shows_call = any(facts_of(span).kind not in (TOOL, OTHER) and _shows_a_call(span) for span in spans)
    if refusal.reason is Reason.NO_MODEL_CALL and (shows_call or any(sign.hint is Hint.USAGE for sign in signs)):
        names = _names([sign for sign in signs if sign.hint in (Hint.MODEL, Hint.TOKENS, Hint.USAGE)])
        return Rejected(
            Reason.UNKNOWN_TRACER, f"A model was called, as {names or 'usage'} shows, but no messages were found."
        )
    if refusal.reason is Reason.NO_MODEL_CALL:
        for span in spans:
            if facts_of(span).kind not in (TOOL, JUDGE, OTHER) and (held := exchange_in(span.attributes)):
                names = ", ".join(sorted({name[:80] for name in held}))
                return Rejected(Reason.UNKNOWN_TRACER, _NOT_READ.format(names))
    return refusal


def _names(signs: list[Sign]) -> str:
    return ", ".join(sorted({sign.name[:80] for sign in signs})[:3])
