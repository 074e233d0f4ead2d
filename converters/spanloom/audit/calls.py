"""Signs on a model call's own span that it was sent, or said, more than was read."""

from itertools import pairwise, starmap
from typing import Final

from spanloom import jsonio
from spanloom.audit.requests import shows_other_input
from spanloom.audit.signs import LONG, Hint, Sign, sentences_in, signs_in, signs_in_requests, texts_in
from spanloom.audit.witnesses import Witness, shows_tools
from spanloom.formats.base import members_of
from spanloom.formats.otel import OtelMessage, OtelReasoningPart, OtelSpan, OtelTextPart, look_up
from spanloom.formats.outcome import INCOMPLETE_REASONS, asks_for_tools, is_normal_end
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.spans.facts import facts_of
from spanloom.spans.kinds import AGENT, CALL, WRAPPER
from spanloom.spans.logs import ONE_BY_ONE
from spanloom.spans.values import as_count, as_name, first_of, is_true, listed, parsed

_CHARACTERS_A_TOKEN: Final = 4
_SPARE_TOKENS: Final = 50
"""What a provider may add to any input, such as the marks between messages."""
_MOST_SENTENCES: Final = 100
"""Each is searched for in all that was read, so only the longest are."""
_MOST_ANCESTORS: Final = 4
_HARMLESS_ALONE: Final = (Hint.MODEL, Hint.TOKENS, Hint.USAGE, Hint.TEXT, Hint.TOOLS, Hint.TOOL_NAME)
_STOPS: Final = frozenset({*INCOMPLETE_REASONS, "incomplete", "cancelled"})
_NO_VALUE: Final = ("[]", "{}", "None", "null", "0", "false", "False")


class CallAudit:
    """Checks the calls of each conversation in a trace."""

    __slots__ = ("_below", "_parents", "_response_ids", "_spans", "_written")

    def __init__(self, calls: list[Call], spans: dict[str, OtelSpan]) -> None:
        self._response_ids = {call.facts.response_id for call in calls}
        self._spans = spans
        self._written = sum([call.facts.tokens.completion or 0 for call in calls])
        self._parents: dict[str, Witness] = {}
        self._below = {span.parent_span_id: span for span in spans.values() if not span.input_messages}
        """For each span, the last of its children from which no input was read."""

    def check(self, calls: list[Call], losses: Losses) -> None:
        found = _check_own_spans(calls, self._response_ids)
        first, last = calls[0], calls[-1]
        if not (last.finish_reasons or last.failed) and (said := _texts_of(last)):
            parent = self._parent_of(last)
            if Witness(last.content_span).shows_stopped(said[-1]) or (parent and parent.shows_stopped(said[-1])):
                found.add(Loss.ANSWER_STOPPED)
        if not any(call.facts.tools for call in calls):
            parent = self._parent_of(first)
            if shows_tools(signs_in(first.content_span.attributes)) or (parent and parent.has_tools()):
                found.add(Loss.INPUT_UNREAD)
        if not first.prompt and first.agent and first.agent.span_id == first.parent_id:
            parent = self._parent_of(first)
            if parent and any(_loss_shown_by(sign, first) for sign in parent.prompts()):
                found.add(Loss.INPUT_UNREAD)
        if not last.failed and (loss := _loss_in_reply(last)):
            found.cover({loss: 1})
        below = self._below.get(last.span.span_id)
        if below and last.facts.kind is CALL and facts_of(below).kind is WRAPPER and shows_other_input(below, last):
            found.add(Loss.INPUT_UNREAD)
        if last.facts.tokens.completion and _is_last_chunk(last):
            found.add(Loss.ANSWER_CUT)
        if ONE_BY_ONE in first.content_span.attributes and any(starmap(_lacks_a_message, pairwise(calls))):
            found.add(Loss.CONTENT_MISSING)
        if last.reply and last.calls_tools and self._counts_more_above(last):
            found.add(Loss.SPAN_UNEXPLAINED)
        if Loss.HISTORY_REWRITTEN in losses and first.facts.kind is AGENT and last.facts.kind is CALL:
            found.add(Loss.READING_UNCERTAIN)  # An agent's span stands in for a lost call, and the next call disagrees.
        if found:
            losses.cover(found)

    def _counts_more_above(self, call: Call) -> bool:
        """Whether a span around a call sums up more written tokens than all the trace's calls have."""
        span: OtelSpan | None = call.span
        for _ in range(_MOST_ANCESTORS if call.facts.tokens.completion else 0):
            span = self._spans.get(span.parent_span_id or "") if span else None
            if span and (facts_of(span).tokens.completion or 0) > self._written:
                return True
        return False

    def _parent_of(self, call: Call) -> Witness | None:
        span = self._spans.get(call.content_span.parent_span_id or "")
        if span is not None and span.span_id not in self._parents:
            self._parents[span.span_id] = Witness(span)
        return None if span is None else self._parents[span.span_id]


def _check_own_spans(calls: list[Call], response_ids: set[str | None]) -> Losses:
    found = Losses()
    for call in calls:
        if call.retried or call.failed:
            continue
        facts = call.facts
        signs = signs_in(call.span.attributes)
        if call.content_span is not call.span:
            signs += signs_in(call.content_span.attributes)
        if call is calls[0] and not (call.prompt and len(call.history) > 1):
            signs += signs_in_requests(call.content_span.attributes)
        previous = facts.previous_response_id
        for sign in signs:
            if sign.hint in _HARMLESS_ALONE:
                continue
            if sign.hint is Hint.PREVIOUS_RESPONSE:
                previous = previous or _named_id(sign)
            elif loss := _loss_shown_by(sign, call):
                found.add(loss)
        # Where responses' ids are not recorded, the call before it in the conversation is taken to be the one meant.
        is_absent = previous and previous not in response_ids and (call is calls[0] or None not in response_ids)
        # Counted apart, because joining traces makes up for an absent response, and not for stored input.
        if is_absent or facts.stored_input:
            found.add(Loss.HISTORY_ON_SERVER, bool(is_absent) + bool(facts.stored_input))
        if facts.has_dropped or _has_unread_text(call, signs) or (facts.tokens.reasoning and _may_think_aloud(call)):
            found.add(Loss.INPUT_UNREAD)
        if reasons := call.finish_reasons:
            if len(reasons) > 1 and facts.choices == 1 and not is_normal_end(reasons[-1]):
                found.add(Loss.ANSWER_STOPPED)
            if asks_for_tools(reasons[0]) and call.reply and not call.calls_tools and not _is_forced(call, calls):
                found.add(Loss.CONTENT_MISSING)
        elif facts.settings and (facts.tokens.completion or 0) >= (facts.settings.get("max_output_tokens") or 1e18):
            found.add(Loss.ANSWER_STOPPED)
    return found


def _loss_in_reply(call: Call) -> Loss | None:
    """A reply may say of itself that it was stopped, or be empty though the model wrote more than its thoughts."""
    is_empty = bool(call.reply)
    for message in call.reply:
        extra = message.model_extra
        if extra and (extra.get("status") == "incomplete" or extra.get("truncated") is True):
            return Loss.ANSWER_STOPPED
        is_empty = is_empty and all(type(part) is OtelTextPart and not part.content for part in message.parts)
    tokens = call.facts.tokens
    is_lost = is_empty and (tokens.completion or 0) - (tokens.reasoning or 0) > _SPARE_TOKENS
    return Loss.CONTENT_MISSING if is_lost and all(map(is_normal_end, call.finish_reasons)) else None


def _lacks_a_message(call: Call, later: Call) -> bool:
    """Whether the next call's input is this one's with one more message in it, before this one's reply."""
    if call.failed or len(call.prompt) < len(later.prompt):
        return not call.failed and call.prompt == later.prompt[1:]
    own, replayed = call.history, later.history
    at = next((at for at, pair in enumerate(zip(own, replayed, strict=False)) if pair[0] != pair[1]), len(own))
    if at == len(own):
        return bool(call.reply) and at < len(replayed) and replayed[at].role != "assistant"
    return own[at:] == replayed[at + 1 : len(own) + 1]


def _texts_of(call: Call) -> list[str]:
    return [part.content for message in call.reply for part in message.parts if type(part) is OtelTextPart]


def _is_last_chunk(call: Call) -> bool:
    """OpenLLMetry records a streamed Gemini reply as its last chunk, with the usage of the whole and no other sign.

    Its count has no hidden thinking in it, as other producers' may, so a text of fewer bytes than tokens is not all.
    """
    if "gemini" not in (call.facts.requested_model or "") or call.facts.tokens.reasoning or call.calls_tools:
        return False
    size = sum(len(text.encode(errors="replace")) for text in _texts_of(call))
    if size >= (call.facts.tokens.completion or 0):
        return False
    provider, total = (
        look_up(call.span.attributes, f"gen_ai.{name}") for name in ("provider.name", "usage.total_tokens")
    )
    return provider == "gcp.gen_ai" and total is not None


def _may_think_aloud(call: Call) -> bool:
    """Whether a reply with reasoning tokens and no reasoning may have it as text, as some tracers record it.

    It then opens with two texts. Or it is Gemini's, whose replays hold its thoughts, and only the replay has a text.
    """
    kinds = [type(part) for part in call.reply[0].parts] if call.reply else []
    if OtelReasoningPart in kinds or kinds[:1] != [OtelTextPart]:
        return False
    own = [type(part) for message in call.content_span.output_messages or () for part in message.parts]
    is_from_replay = bool(own) and OtelTextPart not in own and "gemini" in (call.facts.requested_model or "")
    return is_from_replay or kinds[1:2] == [OtelTextPart]


def _named_id(sign: Sign) -> str | None:
    return None if sign.value in _NO_VALUE else as_name(sign.value)


def _is_forced(call: Call, calls: list[Call]) -> bool:
    """Whether the last answer is a JSON object. SDKs get those through a tool call, and record them as text."""
    return call is calls[-1] and any(
        type(parsed(getattr(part, "content", None))) is dict for message in call.reply for part in message.parts
    )


def _loss_shown_by(sign: Sign, call: Call) -> Loss | None:
    hint, name, value = sign.hint, sign.name, sign.value
    if hint is Hint.FINISH_REASON:
        if value == call.finish_reasons and len(value) == 1 and type(value[0]) is str and is_normal_end(value[0]):
            return None
        reason = _reason_in(value)
        # Beside a finish reason, vLLM's `stop_reason` is the token or text at which the model stopped.
        is_token = call.finish_reasons and name.endswith("stop_reason") and not str(reason)[:1].isalpha()
        is_new = reason and not is_token and not (call.finish_reasons and not is_normal_end(call.finish_reasons[0]))
        return Loss.ANSWER_STOPPED if is_new and not is_normal_end(str(reason).strip("[]()'\" ,")) else None
    if hint is Hint.OUTCOME or hint is Hint.STOPPED:
        is_stopped = is_true(value) if hint is Hint.STOPPED else str(_reason_in(value)).lower() in _STOPS
        return Loss.ANSWER_STOPPED if is_stopped else None
    if hint is Hint.LEFT_OUT:
        unread = type(value) in (str, int) and value not in _NO_VALUE and not call.facts.stored_input
    elif hint is Hint.REFERENCE:
        unread = not call.facts.tools if "definitions" in name else "instruction" in name and not call.prompt
    elif hint is Hint.MESSAGE_COUNT:
        unread = (as_count(value, Losses()) or 0) > len(call.history) + len(call.prompt)
    elif hint is Hint.PROMPT:
        texts = [] if call.prompt or type(value) is dict else [text for _, text in texts_in(value)]
        texts = [text for text in texts if " " in text or not text.isascii()]  # Not the name or version of one.
        unread = bool(texts) and not _is_in(texts[0], _what_was_read(call))
    elif hint is Hint.TOOL_CALLS:
        has_some = type(value) in (str, list, dict) and value not in _NO_VALUE
        unread = has_some and _is_of_reply(name) and not call.calls_tools
    else:
        unread = hint is Hint.CUT and is_true(value)
    return Loss.INPUT_UNREAD if unread else None


def _reason_in(value: object) -> str | None:
    reason = next(iter(listed(parsed(value))), None)
    return as_name(first_of(reason, "unified", "type", "reason") if type(reason) is dict else reason)


def _is_of_reply(name: str) -> bool:
    return any(word in name for word in ("response", "output", "completion")) and "parallel" not in name


def _what_was_read(call: Call) -> str:
    """The call's messages and tools as JSON text."""
    tools = [parsed(tool) for tool in listed(parsed(call.facts.tools))]
    return jsonio.dumps([call.prompt, call.history, call.reply, tools], members_of).decode()


def _is_in(sentence: str, read: str) -> bool:
    return jsonio.dumps(sentence.strip()[:60].encode(errors="replace").decode()).decode()[1:-1] in read


def _size_of(message: OtelMessage) -> int:
    return sum(
        len(part.content if type(part) is OtelTextPart else jsonio.dumps(part, members_of)) for part in message.parts
    )


def _has_unread_text(call: Call, signs: list[Sign]) -> bool:
    """Whether the call reports far more input tokens than were read, and its span has other text to explain them."""
    reported = call.facts.tokens.prompt or 0
    texts = [sign.value for sign in signs if sign.hint is Hint.TEXT] if reported > _SPARE_TOKENS else None
    if not texts:
        return False
    said = len(jsonio.dumps([call.prompt, call.facts.tools], members_of)) + sum(map(_size_of, call.history))
    missing = reported - said / _CHARACTERS_A_TOKEN - _SPARE_TOKENS
    if missing < reported / 2:
        return False
    read, sentences = _what_was_read(call), sorted(set(sentences_in(texts)), key=lambda text: (-len(text), text))
    sample = sentences[:_MOST_SENTENCES]
    share = sum(len(text) for text in sample if not _is_in(text, read)) / (sum(map(len, sample)) or 1)
    unread = share * sum(map(len, sentences))
    return unread >= max(LONG, missing * _CHARACTERS_A_TOKEN / 10)
