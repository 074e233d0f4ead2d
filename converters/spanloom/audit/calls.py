"""Signs on a model call's own span that it was sent, or said, more than was read."""

import re

from spanloom import jsonio
from spanloom.audit.signs import LONG, Hint, Sign, sentences_in, signs_in
from spanloom.formats.base import members_of
from spanloom.formats.otel import OtelReasoningPart, OtelSpan, OtelTextPart, OtelToolCallPart
from spanloom.formats.outcome import asks_for_tools, is_normal_end
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.spans.facts import facts_of
from spanloom.spans.values import as_count, as_name, is_true, listed, parsed

_CHARACTERS_A_TOKEN = 4
_SPARE_TOKENS = 50
"""What a provider may add to any input, such as the marks between messages."""
_REASON = re.compile(r'"(?:finish|stop)_?[rR]eason":"([^"]*)"')
_TOOL_LIST = re.compile(r"""["'](tools|functions|function_?[dD]eclarations)["']: ?\[""")
_NO_VALUE = ("[]", "{}", "None", "null", "0", "false", "False")


def audit_calls(calls: list[Call], response_ids: set[str | None], spans: dict[str, OtelSpan], losses: Losses) -> None:
    """Check the calls of one conversation. `response_ids` are those of every call in the trace."""
    found = Losses()
    for call in calls:
        if call.retried or call.failed:
            continue
        facts = call.facts
        signs = signs_in(call.span.attributes)
        previous = facts.previous_response_id
        for sign in signs:
            if sign.hint is Hint.PREVIOUS_RESPONSE:
                previous = previous or _named_id(sign)
            elif loss := _loss_shown_by(sign, call):
                found.add(loss)
        # Where responses' ids are not recorded, the call before it in the conversation is taken to be the one meant.
        is_absent = previous and previous not in response_ids and (call is calls[0] or None not in response_ids)
        if is_absent or facts.stored_input:
            found.add(Loss.HISTORY_ON_SERVER)
        if facts.has_dropped or _has_unread_text(call, signs) or (facts.tokens.reasoning and _may_think_aloud(call)):
            found.add(Loss.INPUT_UNREAD)
        if reasons := call.finish_reasons:
            if asks_for_tools(reasons[0]) and call.reply and not _calls_tools(call) and not _is_forced(call, calls):
                found.add(Loss.CONTENT_MISSING)
        elif facts.settings and (facts.tokens.completion or 0) >= (facts.settings.get("max_output_tokens") or 1e18):
            found.add(Loss.ANSWER_STOPPED)
    last = calls[-1]
    if not (last.finish_reasons or last.failed) and _was_stopped_above(last, spans):
        found.add(Loss.ANSWER_STOPPED)
    if not any(call.facts.tools for call in calls) and _has_unread_tools(calls[0], spans):
        found.add(Loss.INPUT_UNREAD)
    if found:
        losses.cover(found)


def _was_stopped_above(call: Call, spans: dict[str, OtelSpan]) -> bool:
    """Whether the span around a call, which passes its reply on, has the finish reason that the call's own lacks."""
    parent = spans.get(call.span.parent_span_id or "")
    said = [part.content for message in call.reply for part in message.parts if type(part) is OtelTextPart]
    if parent is None or not said:
        return False
    outputs = [sign.value for sign in signs_in(parent.attributes) if "input" not in sign.name.lower()]
    recorded = jsonio.canonical(
        [list(map(parsed, outputs)), [members_of(each) for each in parent.output_messages or ()]]
    )
    reasons = _REASON.findall(text := recorded.decode())
    return bool(reasons) and not is_normal_end(reasons[-1]) and _is_in(said[-1], text)


def _has_unread_tools(call: Call, spans: dict[str, OtelSpan]) -> bool:
    """Whether tools' schemas are on the call's span, or on one around it that names a model too."""
    parent = spans.get(call.span.parent_span_id or "")
    holders = [call.span, parent] if parent and facts_of(parent).requested_model else [call.span]
    texts = (str(sign.value) for span in holders for sign in signs_in(span.attributes) if sign.hint is Hint.TEXT)
    return any("properties" in text and _TOOL_LIST.search(text) for text in texts)


def _may_think_aloud(call: Call) -> bool:
    """Whether a reply with reasoning tokens and no reasoning opens with two texts. Some tracers record it so."""
    kinds = [type(part) for part in call.reply[0].parts] if call.reply else []
    return kinds[:2] == [OtelTextPart, OtelTextPart] and OtelReasoningPart not in kinds


def _named_id(sign: Sign) -> str | None:
    return None if sign.value in _NO_VALUE else as_name(sign.value)


def _calls_tools(call: Call) -> bool:
    return any(type(part) is OtelToolCallPart for message in call.reply for part in message.parts)


def _is_forced(call: Call, calls: list[Call]) -> bool:
    """Whether the last answer is a JSON object. SDKs get those through a tool call, and record them as text."""
    return call is calls[-1] and any(
        type(parsed(getattr(part, "content", None))) is dict for message in call.reply for part in message.parts
    )


def _loss_shown_by(sign: Sign, call: Call) -> Loss | None:
    hint, name, value = sign
    if hint is Hint.FINISH_REASON:
        reason = as_name(next(iter(listed(parsed(value))), None))
        is_new = reason and not (call.finish_reasons and not is_normal_end(call.finish_reasons[0]))
        return Loss.ANSWER_STOPPED if is_new and not is_normal_end(str(reason).strip("[]()'\" ,")) else None
    if hint is Hint.REFERENCE:
        unread = not call.facts.tools if "definitions" in name else "instruction" in name and not call.prompt
    elif hint is Hint.MESSAGE_COUNT:
        unread = (as_count(value, Losses()) or 0) > len(call.history) + len(call.prompt)
    elif hint is Hint.PROMPT:
        unread = type(value) is str and value not in _NO_VALUE and not call.prompt and not _is_all_read(value, call)
    elif hint is Hint.TOOL_CALLS:
        unread = type(value) in (str, list) and value not in _NO_VALUE and _is_of_reply(name) and not _calls_tools(call)
    else:
        unread = hint is Hint.CUT and is_true(value)
    return Loss.INPUT_UNREAD if unread else None


def _is_of_reply(name: str) -> bool:
    return any(word in name for word in ("response", "output", "completion")) and "parallel" not in name


def _what_was_read(call: Call) -> str:
    """The call's messages and tools as JSON text."""
    tools = [parsed(tool) for tool in listed(parsed(call.facts.tools))]
    return jsonio.dumps([call.prompt, call.history, call.reply, tools], members_of).decode()


def _is_in(sentence: str, read: str) -> bool:
    return jsonio.dumps(sentence.strip()[:60].encode(errors="replace").decode()).decode()[1:-1] in read


def _is_all_read(text: str, call: Call) -> bool:
    return _is_in(text, _what_was_read(call))


def _has_unread_text(call: Call, signs: list[Sign]) -> bool:
    """Whether the call reports far more input tokens than were read, and its span has other text to explain them."""
    reported = call.facts.tokens.prompt or 0
    texts = [sign.value for sign in signs if sign.hint is Hint.TEXT] if reported > _SPARE_TOKENS else None
    if not texts:
        return False
    read = _what_was_read(call)
    said = sum(len(str(getattr(part, "content", part))) for message in call.history for part in message.parts)
    said += len(str(call.prompt)) + len(str(call.facts.tools or ""))
    missing = reported - said / _CHARACTERS_A_TOKEN - _SPARE_TOKENS
    if missing < reported / 2:
        return False
    unread = sum(len(sentence) for text in texts for sentence in sentences_in(text) if not _is_in(sentence, read))
    return unread >= max(LONG, missing * _CHARACTERS_A_TOKEN / 10)
