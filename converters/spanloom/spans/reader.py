"""Raw span dicts to an `OtelTrace`."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any

from spanloom import jsonio
from spanloom.edges import slots
from spanloom.formats.base import with_losses
from spanloom.formats.otel import NEVER, OtelSpan, OtelTrace, SpanStatus, new_span, new_trace, only_trace_id
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.attributes import SPELLINGS, Facts, gather_indexed, read_facts, remember_facts, remove
from spanloom.spans.events import add_event_facts
from spanloom.spans.history import HistoryReader, has_places
from spanloom.spans.kinds import Kind, classify
from spanloom.spans.layouts import plain_span, span_id_of, trace_id_of
from spanloom.spans.merge import merge_copies
from spanloom.spans.places import Found
from spanloom.spans.values import as_name, as_number, as_status, as_time

REPAIRS = "spanloom.repairs"
"""Under this key a caller that repaired a span's JSON passes on the `Losses` that counted it."""

_SUMMARY_USAGE = {
    "prompt_tokens": "prompt_tokens",
    "input_tokens": "prompt_tokens",
    "completion_tokens": "completion_tokens",
    "output_tokens": "completion_tokens",
    "prompt_cached_tokens": "cached_tokens",
    "prompt_cache_creation_tokens": "cache_write_tokens",
    "completion_reasoning_tokens": "reasoning_tokens",
}
_DURATIONS = (("duration_ms", 1e-3), ("duration_ns", 1e-9), ("duration", 1e-3))
_TRUE = (True, "true")
_WITHOUT_MESSAGES = (Kind.TOOL, Kind.OTHER, Kind.JUDGE)


def read_trace(raws: Iterable[Json], *, trace_id: str = "") -> OtelTrace:
    """The spans, merged and in time order. The trace's losses cover its spans', without adding up repeats."""
    losses = Losses()
    by_id: dict[str, Json] = {}
    copies: dict[str, list[Json]] = {}
    trace_ids = []
    for position, raw in enumerate(raws):
        if not isinstance(raw, dict):
            raise ValueError(f"span {position} is a {type(raw).__name__}, not a dict")
        raw = plain_span(raw)
        trace_ids.append(trace_id_of(raw) or "")
        span_id = span_id_of(raw) or content_id(raw, length=16)
        if span_id in by_id:
            copies.setdefault(span_id, [by_id[span_id]]).append(raw)
        by_id[span_id] = raw
    trace_id = only_trace_id(trace_ids) or trace_id
    for span_id, group in copies.items():
        by_id[span_id] = merge_copies(group, losses)
    timed = [(start_of(raw, losses) or NEVER, span_id, raw) for span_id, raw in by_id.items()]
    timed.sort(key=itemgetter(0, 1))
    history = HistoryReader()
    spans = [_read_span(raw, trace_id, span_id, start, history, losses) for start, span_id, raw in timed]
    return with_losses(new_trace(spans=spans), losses)


def start_of(raw: Json, losses: Losses) -> datetime | None:
    if value := raw.get("started_at") or raw.get("start_time") or raw.get("startTime"):
        return as_time(value, losses)
    return as_time(raw.get("startTimeUnixNano") or raw.get("start_time_unix_nano"), losses, nanoseconds=True)


def _end_of(raw: Json, start: datetime | None, facts: Facts, losses: Losses) -> datetime | None:
    if value := raw.get("ended_at") or raw.get("end_time") or raw.get("endTime"):
        return as_time(value, losses)
    if value := raw.get("endTimeUnixNano") or raw.get("end_time_unix_nano"):
        return as_time(value, losses, nanoseconds=True)
    for key, unit in _DURATIONS:
        if start and (duration := as_number(raw.get(key) or facts.get(key), losses)):
            return start + min(timedelta(seconds=min(duration * unit, 1e9)), NEVER - start)
    return None


def _status_of(raw: Json, facts: Facts) -> SpanStatus:
    """Any error signal beats an OK."""
    recorded = raw.get("status")
    status = as_status(recorded)
    other = as_status(facts["status"]) if facts.get("status", "OK") != "OK" else "ok" if "status" in facts else status
    if "http_status" in facts or "status_code" in raw:
        for code in (facts.get("http_status"), raw.get("status_code")):
            if as_status(code) == "error" or (as_number(code, Losses()) or 0) >= 400:
                other = "error"
    if facts.get("error_type") or raw.get("failed") in _TRUE or facts.get("response_status") == "failed":
        other = "error"
    if status != "error" and other != "error":
        return other if status == "unset" else status
    if type(recorded) is dict and recorded.get("message"):
        facts.setdefault("error_message", recorded["message"])
    return "error"


def _attributes_of(raw: Json, losses: Losses) -> tuple[Json, Facts]:
    attributes = raw.get("attributes")
    if type(attributes) is str and attributes:
        try:
            attributes = jsonio.loads(attributes, losses)
        except ValueError as error:
            attributes = jsonio.salvage(attributes, error)
            losses.add(Loss.CONTENT_MISSING)
    attributes = attributes.copy() if type(attributes) is dict else {}
    facts = read_facts(attributes)
    if "indexed" in facts:
        attributes = gather_indexed(attributes)
        facts = read_facts(attributes) | {"indexed": True}
    return attributes, facts


def _keep(fact: str, value: Any, attributes: Json, facts: Facts) -> None:
    """File a value from outside the attributes among them, unless they have one, so the span alone is enough."""
    if value and not facts.get(fact):
        facts[fact] = attributes[SPELLINGS[fact][0]] = value


def _keep_summary(raw: Json, attributes: Json, facts: Facts) -> None:
    if type(usage := raw.get("usage")) is dict:
        for key, value in usage.items():
            if value and key in _SUMMARY_USAGE and not facts.get(fact := _SUMMARY_USAGE[key]):
                _keep(fact, value, attributes, facts)
    if "cost" not in facts or not facts["cost"]:
        cost = raw.get("cost")
        _keep("cost", cost.get("total") if type(cost) is dict else cost or raw.get("total_cost"), attributes, facts)
    if "model" in raw:
        _keep("model", raw["model"], attributes, facts)


def _read_span(
    raw: Json, trace_id: str, span_id: str, start: datetime | None, history: HistoryReader, trace_losses: Losses
) -> OtelSpan:
    start = None if start is NEVER else start
    answered = Losses(raw[REPAIRS]) if isinstance(raw.get(REPAIRS), Losses) else Losses()
    attributes, facts = _attributes_of(raw, answered)
    name = as_name(raw.get("name")) or ""
    span_type = as_name(raw.get("type") or facts.get("span_type"))
    kind, operation = classify(span_type, as_name(facts.get("operation") or raw.get("operation")), name, facts)
    facts["kind"] = kind
    status = _status_of(raw, facts)
    if "session_id" in raw or "thread_id" in raw:
        _keep("conversation", raw.get("thread_id"), attributes, facts)
        _keep("session", raw.get("session_id"), attributes, facts)
    if "input" in raw or "output" in raw:
        _keep("span.input", raw.get("input"), attributes, facts)
        _keep("span.output", raw.get("output"), attributes, facts)
    if events := raw.get("events") or raw.get("span_events"):
        add_event_facts(events, facts, failed=status == "error")
    span = new_span(
        trace_id=trace_id,
        span_id=span_id,
        parent_span_id=as_name(raw.get("parent_span_id") or raw.get("parent_id") or facts.get("parent_id")),
        name=name,
        span_type=span_type,
        operation=operation,
        start_time=start,
        end_time=_end_of(raw, start, facts, trace_losses),
        status=status,
        error_type=as_name(facts.get("error_type")) if status == "error" else None,
        attributes=attributes,
    )
    remember_facts(span, facts)
    if kind not in _WITHOUT_MESSAGES:
        if "attributes" not in raw:
            facts["summary"] = True
        _keep_summary(raw, attributes, facts)
        if has_places(facts):
            capped = "indexed" in facts and (raw.get("dropped_attributes_count") or raw.get("droppedAttributesCount"))
            _read_messages(span.__dict__, facts, history, answered, capped=capped not in (None, False, "0"))
    if answered:
        span.__dict__["output_losses"] = dict(answered)
        trace_losses.cover(answered)
    if span.input_losses:
        trace_losses.cover(span.input_losses)
    return span


def _read_messages(fields: Json, facts: Facts, history: HistoryReader, answered: Losses, *, capped: bool) -> None:
    attributes, asked = fields["attributes"], Losses()
    bare = facts["kind"] is Kind.CALL or (
        facts["kind"] is Kind.GATEWAY and fields["operation"] in ("chat", "responses")
    )
    if best := history.find(facts, "user", asked, bare=bare):
        place, found = best
        fields["input_messages"] = history.read_input(found, asked)
        remove(attributes, place)
        if found.cut or capped or facts.get("input_cut") in _TRUE:
            asked.add(Loss.INPUT_CUT)
        if found.missing or facts.get("input_masked") in _TRUE:
            asked.add(Loss.CONTENT_MISSING)
        if body := found.body:
            _keep("instructions", body.get("instructions") or body.get("system"), attributes, facts)
            _keep("tools", body.get("tools"), attributes, facts)
    if "instructions" in facts:
        fields["system_instructions"] = history.read_instructions(facts["instructions"], asked)
        for spelling in SPELLINGS["instructions"]:
            remove(attributes, spelling)
    if best := history.find(facts, "assistant", answered, bare=bare):
        place, found = best
        fields["output_messages"] = history.read_output(found, answered)
        remove(attributes, place)
        if found.cut:
            answered.add(Loss.ANSWER_CUT)
        if found.missing or facts.get("output_masked") in _TRUE:
            answered.add(Loss.CONTENT_MISSING)
        if found.body:
            _keep_outcome(found, found.body, fields, facts)
    if slots.INPUT_LOSSES in facts or slots.OUTPUT_LOSSES in facts:
        asked.cover(Losses.from_entries(facts.get(slots.INPUT_LOSSES, [])))
        answered.cover(Losses.from_entries(facts.get(slots.OUTPUT_LOSSES, [])))
    if asked:
        fields["input_losses"] = dict(asked)


def _keep_outcome(found: Found, body: Json, fields: Json, facts: Facts) -> None:
    """What a whole response body says of its call."""
    attributes = fields["attributes"]
    if found.alternatives and len(found.entries) > 1:
        _keep("choices", len(found.entries), attributes, facts)
    _keep("response_status", body.get("status"), attributes, facts)
    _keep_summary(body, attributes, facts)
    if body.get("status") == "failed":
        fields["status"] = "error"
