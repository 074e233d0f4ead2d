"""What a model call's span says beyond its messages, in the slots of an ATIF step."""

from typing import Any, Literal, TypeVar

import orjson

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.atif import AtifMetrics, AtifStep, new_metrics
from spanloom.formats.otel import OtelSpan
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.reconstruct.calls import Call
from spanloom.spans.attributes import Facts
from spanloom.spans.values import as_count, as_name, as_number

T = TypeVar("T")

Needs = Literal["messages", "row", "all"]
"""What a caller will take from a trajectory, so that the rest is not worked out.

`messages`: its conversion to chat. `row`: that and a row's fields, to be written at once and never changed.
"""

_SETTINGS = {"temperature": as_number, "top_p": as_number, "max_output_tokens": as_count}


def carried(facts: Facts, slot: str, kind: type[T], losses: Losses) -> T | None:
    """A value that ATIF to OTel stored in an attribute as JSON text."""
    value = facts.get(slot)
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


def metrics_of(facts: Facts, losses: Losses) -> AtifMetrics | None:
    prompt, completion = as_count(facts.get("prompt_tokens"), losses), as_count(facts.get("completion_tokens"), losses)
    cached = as_count(facts["cached_tokens"], losses) if "cached_tokens" in facts else None
    cost = facts.get("cost")
    if type(cost) is not float or not 0.0 <= cost < 1e18:
        cost = as_number(cost, losses)
    extra: Json | None = None
    if "reasoning_tokens" in facts or "cache_write_tokens" in facts:
        counts = {
            name: as_count(facts.get(name), losses) for name in (slots.REASONING_TOKENS, slots.CACHE_WRITE_TOKENS)
        }
        extra = {name: count for name, count in counts.items() if count is not None} or None
    if prompt is None and completion is None and cached is None and cost is None and extra is None:
        return None
    return new_metrics(
        prompt_tokens=prompt, completion_tokens=completion, cached_tokens=cached, cost_usd=cost, extra=extra
    )


def describe(step: AtifStep, call: Call, spans: dict[str, OtelSpan] | None, losses: Losses) -> None:
    """Give an agent step the model, usage, times and outcome of its call; with `spans`, its place in the tree too."""
    fields, facts, span = step.__dict__, call.facts, call.span.__dict__
    invocation: dict[str, Any] = {"status": "error" if call.failed else span["status"]}
    if start := span["start_time"]:
        invocation[slots.START_TIMESTAMP] = start.timestamp()
    if end := span["end_time"]:
        invocation[slots.END_TIMESTAMP] = end.timestamp()
    extra: Json = {slots.INVOCATION: invocation}
    if spans is not None:
        extra[slots.ANCESTRY] = ancestry = {"function_id": span["span_id"], "function_name": span["name"]}
        if (parent_id := span["parent_span_id"]) in spans:
            ancestry["parent_id"], ancestry["parent_name"] = parent_id, spans[parent_id].name
        fields["timestamp"] = start and orjson.dumps(start)[1:-1].decode()  # As `isoformat`, in a third of the time.
    if call.finish_reasons:
        extra[slots.FINISH_REASONS] = call.finish_reasons
    model, requested = as_name(facts.get("model")), as_name(facts.get("requested_model"))
    if model and requested and requested != model:
        extra[slots.REQUESTED_MODEL] = requested
    if facts.get("response_status") == "incomplete":
        extra[slots.STATUS] = "incomplete"
    if "temperature" in facts or "top_p" in facts or "max_output_tokens" in facts:
        settings = {name: read(facts.get(name), losses) for name, read in _SETTINGS.items()}
        extra[slots.SETTINGS] = {name: value for name, value in settings.items() if value is not None}
    if call.failed:
        extra |= _failure(call)
    if fields["extra"]:
        extra |= fields["extra"]
    if slots.STEP_EXTRA in facts:
        extra = _with_carried(extra, facts, losses)
    fields["model_name"] = model or requested
    fields["metrics"] = metrics_of(facts, losses)
    fields["llm_call_count"] = 1
    fields["extra"] = extra


def _failure(call: Call) -> Json:
    facts = call.facts
    extra: Json = {} if slots.CALL_ORDINAL in facts else {slots.RETRIED: call.retried}
    if error_type := call.span.error_type or as_name(facts.get("error_type") or facts.get("http_status")):
        extra[slots.ERROR_TYPE] = error_type
    if message := as_name(facts.get("error_message")):
        extra[slots.ERROR] = {"message": message}
    return extra


def _with_carried(extra: Json, facts: Facts, losses: Losses) -> Json:
    """Spans hold only part of a step's settings and error, so there the carried value is the fuller one."""
    partial = {key: extra.pop(key) for key in (slots.SETTINGS, slots.ERROR) if key in extra}
    return partial | merge_carried(extra, facts, slots.STEP_EXTRA, losses)
