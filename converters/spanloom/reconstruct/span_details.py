"""What a model call's span says beyond its messages, in the slots of an ATIF step."""

import orjson

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.atif import AtifMetrics, AtifStep, new_metrics
from spanloom.formats.otel import OtelSpan
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.spans.facts import NO_TOKENS, Facts


def carries(facts: Facts, slot: str) -> bool:
    return facts.carried is not None and slot in facts.carried


def carried[T](facts: Facts, slot: str, kind: type[T], losses: Losses) -> T | None:
    """A value that ATIF to OTel stored in an attribute as JSON text."""
    value = facts.carried.get(slot) if facts.carried else None
    if value is None:
        return None
    try:
        value = jsonio.loads(value, losses) if type(value) is str else jsonio.repair(value, losses)
    except ValueError:
        value = ""
    if value is not None and not isinstance(value, kind):
        losses.add(Loss.VALUE_INVALID)
        return None
    return value


def merge_carried(own: Json, facts: Facts, slot: str, losses: Losses) -> Json:
    """A carried `extra` with the trace's own values over it."""
    stored = carried(facts, slot, dict, losses) or {}
    losses.add(Loss.VALUE_CONFLICT, sum(key in stored and stored[key] != value for key, value in own.items()))
    return stored | own


def _metrics(facts: Facts) -> AtifMetrics | None:
    tokens = facts.tokens
    if tokens == NO_TOKENS and facts.cost is None:
        return None
    extra: Json = {}
    if tokens.reasoning is not None:
        extra[slots.REASONING_TOKENS] = tokens.reasoning
    if tokens.cache_write is not None:
        extra[slots.CACHE_WRITE_TOKENS] = tokens.cache_write
    return new_metrics(
        prompt_tokens=tokens.prompt,
        completion_tokens=tokens.completion,
        cached_tokens=tokens.cached,
        cost_usd=facts.cost,
        extra=extra or None,
    )


def describe(step: AtifStep, call: Call, spans: dict[str, OtelSpan], losses: Losses) -> None:
    """Give an agent step the model, usage, times and outcome of its call, and the call's place in the span tree."""
    facts, span = call.facts, call.span
    invocation: Json = {"status": "error" if call.failed else span.status}
    timestamp = None
    if start := span.start_time:
        invocation[slots.START_TIMESTAMP] = start.timestamp()
        timestamp = orjson.dumps(start)[1:-1].decode()  # As `isoformat`, in a third of the time.
    if end := span.end_time:
        invocation[slots.END_TIMESTAMP] = end.timestamp()
    ancestry = {"function_id": span.span_id, "function_name": span.name}
    if parent := spans.get(span.parent_span_id or ""):
        ancestry["parent_id"], ancestry["parent_name"] = parent.span_id, parent.name
    extra: Json = {slots.INVOCATION: invocation, slots.ANCESTRY: ancestry}
    if call.finish_reasons:
        extra[slots.FINISH_REASONS] = call.finish_reasons[:]
    if facts.model and facts.requested_model and facts.requested_model != facts.model:
        extra[slots.REQUESTED_MODEL] = facts.requested_model
    if facts.response_status == "incomplete":
        extra[slots.STATUS] = "incomplete"
    if facts.settings is not None:
        extra[slots.SETTINGS] = facts.settings.copy()
    if facts.response_id:
        extra[slots.RESPONSE_ID] = facts.response_id
    if facts.previous_response_id:
        extra.setdefault(slots.SETTINGS, {})[slots.PREVIOUS_RESPONSE_ID] = facts.previous_response_id
    if call.failed:
        extra |= _failure(call)
    if step.extra:
        extra |= step.extra
    if carries(facts, slots.STEP_EXTRA):
        extra = _with_carried(extra, facts, losses)
    if facts.unreadable:
        losses.extend(facts.unreadable)
    fields: Json = step.__dict__  # Assigning through pydantic would take a twentieth of the whole conversion.
    fields["timestamp"], fields["model_name"] = timestamp, facts.model or facts.requested_model
    fields["metrics"], fields["llm_call_count"], fields["extra"] = _metrics(facts), 1, extra


def _failure(call: Call) -> Json:
    facts = call.facts
    extra: Json = {slots.RETRIED: call.retried} if facts.ordinal is None else {}
    if error_type := call.span.error_type or facts.error_type:
        extra[slots.ERROR_TYPE] = error_type
    if facts.error_message:
        extra[slots.ERROR] = {"message": facts.error_message}
    return extra


def _with_carried(extra: Json, facts: Facts, losses: Losses) -> Json:
    """Spans hold only part of a step's settings and error, so there the carried value is the fuller one."""
    partial = {key: extra.pop(key) for key in (slots.SETTINGS, slots.ERROR) if key in extra}
    return partial | merge_carried(extra, facts, slots.STEP_EXTRA, losses)
