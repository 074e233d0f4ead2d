"""What reconstruction reads from a span beyond its own fields, with each value checked and typed."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from spanloom.formats import slots
from spanloom.formats.otel import OtelSpan
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.kinds import CALL, TOOL, UNKNOWN, WRAPPER, Kind
from spanloom.spans.scores import Score, noted_scores
from spanloom.spans.values import as_count, as_name, as_number, as_object, first_of, listed, parsed, unboxed
from spanloom.spans.vocabulary import VOCABULARY, Vocabulary

# Without the annotation these are inferred to give floats, and compiled code would make the count one.
_SETTINGS: Final[dict[str, Callable[[Any, Losses], Any]]] = {
    "temperature": as_number,
    "top_p": as_number,
    "max_output_tokens": as_count,
}
_SLOTS: Final = frozenset(slots.SPAN_ATTRIBUTES)
_OTHER_COUNTS: Final = frozenset({"completion_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens"})


class Tokens(NamedTuple):
    prompt: int | None = None
    completion: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None


NO_TOKENS: Final = Tokens()


class Facts:
    """Each is None, or empty, when the span does not record it. A span keeps its facts, so change only a copy."""

    kind: Kind = UNKNOWN
    is_summary: bool = False
    agent: str | None = None
    agent_version: str | None = None
    conversation: str | None = None
    session: str | None = None
    error_type: str | None = None
    error_message: str | None = None
    scores: list[Score] | None = None
    judged_span: str | None = None

    model: str | None = None
    requested_model: str | None = None
    response_id: str | None = None
    previous_response_id: str | None = None
    stored_input: str | None = None
    """The id of a conversation, prompt or cache that the provider put before the recorded input."""
    has_dropped: bool = False
    """The tracer left out attributes or events that may have held messages."""
    response_status: str | None = None
    finish_reasons: list[str] | None = None
    choices: int = 1
    settings: Json | None = None
    """Request settings, under the names of `Response` fields."""
    tokens: Tokens = NO_TOKENS
    cost: float | None = None
    tools: Any = None
    """The definitions as recorded, for `read_tools`."""
    unreadable: Losses | None = None
    """The counts and settings that could not be read."""

    tool_name: str | None = None
    tool_call_id: str | None = None
    tool_arguments: Any = None
    tool_result: Any = None

    ordinal: int | None = None
    """On a span that was written from an ATIF trajectory: which of its agent's model calls it belongs to."""
    carried: Json | None = None
    """On such a span: the attributes that carry what OTel has no name for."""


def facts_of(span: OtelSpan) -> Facts:
    """They follow from the span's fields alone. The reader works them out as it goes, and other spans on first use."""
    facts: Facts | None = getattr(span, "_facts", None)
    if facts is None:
        found = VOCABULARY.finder.find(VOCABULARY.finder.gather_lists(span.attributes))
        kind = VOCABULARY.classify(span.span_type, span.operation, span.name, found)[0]
        facts = learn_facts(span, kind, found, VOCABULARY)
    return facts


def recorded_output(span: OtelSpan) -> Any:
    """What a span that is no model call says it returned, if that was not read as messages."""
    for _, name in VOCABULARY.payloads:
        if (value := span.attribute(name)) is not None:
            return unboxed(value)
    return None


def learn_facts(span: OtelSpan, kind: Kind, found: Json, vocabulary: Vocabulary) -> Facts:
    """Work out a span's facts from the values that were found in its attributes, and keep them for `facts_of`."""
    facts = Facts()
    facts.kind = _guess_kind(span, found) if kind is UNKNOWN else kind
    if "agent" in found:
        facts.agent = as_name(found["agent"])
    if "agent_version" in found:
        facts.agent_version = as_name(found["agent_version"])
    if "conversation" in found:
        facts.conversation = as_name(found["conversation"])
    if "session" in found:
        facts.session = as_name(found["session"])
    if "error_type" in found or "error_message" in found or "http_status" in found:
        facts.error_type = as_name(found.get("error_type") or found.get("http_status"))
        facts.error_message = as_name(found.get("error_message"))
    if "scores" in found:
        time = span.end_time or span.start_time
        facts.scores = noted_scores(found["scores"], time.timestamp() if time else 0.0)
        facts.judged_span = as_name(found.get("judged_span"))
    if "is_summary" in found:
        facts.is_summary = True
    if not _SLOTS.isdisjoint(found):
        facts.carried = {slot: found[slot] for slot in _SLOTS.intersection(found)}
        facts.ordinal = ordinal if type(ordinal := found.get(slots.CALL_ORDINAL)) is int else None
    if facts.kind is TOOL:
        _add_tool_facts(facts, found, vocabulary)
    else:
        _add_call_facts(facts, found)
    object.__setattr__(span, "_facts", facts)
    return facts


def _guess_kind(span: OtelSpan, found: Json) -> Kind:
    """For a span whose type and operation say nothing."""
    if "tool_name" in found and span.input_messages is None:
        return TOOL
    unlabelled = span.operation is None and span.span_type in (None, "span.generic")
    holds_messages = span.input_messages or span.output_messages or span.input_losses
    return CALL if holds_messages and (unlabelled or "model" in found or "requested_model" in found) else WRAPPER


def _add_tool_facts(facts: Facts, found: Json, vocabulary: Vocabulary) -> None:
    facts.tool_name, facts.tool_call_id = as_name(found.get("tool_name")), as_name(found.get("tool_call_id"))
    arguments, result = found.get("tool_arguments"), found.get("tool_result")
    if arguments is None or result is None:
        for asked, answered in vocabulary.payloads:
            arguments = found.get(asked) if arguments is None else arguments
            result = found.get(answered) if result is None else result
    facts.tool_arguments, facts.tool_result = unboxed(arguments), _tool_output(unboxed(result))


def _tool_output(result: Any) -> Any:
    """LangChain's tools return the whole message that the model is then sent."""
    if type(result) is str and "tool_call_id" not in result:
        return result
    message = as_object(parsed(result))
    message = as_object(first_of(message, "data", "kwargs")) or message
    return message["content"] if "content" in message and "tool_call_id" in message else result


def _add_call_facts(facts: Facts, found: Json) -> None:
    faults = Losses()
    facts.model, facts.requested_model = as_name(found.get("model")), as_name(found.get("requested_model"))
    facts.tools = found.get("tools")
    if "response_id" in found:
        facts.response_id = as_name(found["response_id"])
    if "previous_response_id" in found or "stored_input" in found or "dropped" in found:
        facts.previous_response_id = as_name(found.get("previous_response_id"))
        facts.stored_input, facts.has_dropped = as_name(found.get("stored_input")), "dropped" in found
    if "response_status" in found:
        facts.response_status = as_name(found["response_status"])
    if "finish_reasons" in found:
        facts.finish_reasons = _finish_reasons(found["finish_reasons"])
    if "choices" in found:
        facts.choices = as_count(found["choices"], faults) or 1
    if "temperature" in found or "top_p" in found or "max_output_tokens" in found:
        settings = {name: read(found.get(name), faults) for name, read in _SETTINGS.items()}
        facts.settings = {name: value for name, value in settings.items() if value is not None}
    if "prompt_tokens" in found or not _OTHER_COUNTS.isdisjoint(found):
        facts.tokens = _tokens(found, faults)
    if "cost" in found:
        facts.cost = as_number(found["cost"], faults)
    if faults:
        facts.unreadable = faults


def _tokens(found: Json, faults: Losses) -> Tokens:
    tokens = Tokens(
        as_count(found.get("prompt_tokens"), faults),
        as_count(found.get("completion_tokens"), faults),
        as_count(found.get("cached_tokens"), faults),
        as_count(found.get("cache_write_tokens"), faults),
        as_count(found.get("reasoning_tokens"), faults),
    )
    if tokens.cached or tokens.cache_write or tokens.reasoning:
        return _whole_counts(tokens, as_count(found.get("total_tokens"), Losses()))
    return tokens


def _whole_counts(tokens: Tokens, total: int | None) -> Tokens:
    """The prompt count with cache reads and writes in it, and the completion count with reasoning.

    Some producers leave those out. It shows when a part is larger than its whole, or when the total has room for it.
    """
    prompt, completion = tokens.prompt or 0, tokens.completion or 0
    cache, reasoning = (tokens.cached or 0) + (tokens.cache_write or 0), tokens.reasoning or 0
    spare = (total or 0) - prompt - completion
    if tokens.prompt is not None and (cache > prompt or spare in (cache, cache + reasoning)):
        tokens = tokens._replace(prompt=prompt + cache)
    if tokens.completion is not None and (reasoning > completion or spare in (reasoning, cache + reasoning)):
        tokens = tokens._replace(completion=completion + reasoning)
    return tokens


def _finish_reasons(recorded: Any) -> list[str]:
    """From a list, one reason, or a list that was printed as text."""
    if type(recorded) is list and len(recorded) == 1 and type(recorded[0]) is str and recorded[0].isascii():
        return recorded[:]
    if type(recorded) is str:
        recorded = [reason.strip("\"' ") for reason in recorded.strip("[]()").split(",")]
    return [name for reason in listed(recorded) if (name := as_name(reason))]
