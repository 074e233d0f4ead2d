"""Raw span dicts to an `OtelTrace`."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.base import with_losses
from spanloom.formats.otel import NEVER, OtelSpan, OtelTrace, SpanStatus, new_span, new_trace, only_trace_id
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.attributes import (
    INPUT_PLACES,
    OUTPUT_PLACES,
    SPELLINGS,
    Facts,
    gather_indexed,
    read_facts,
    remember_facts,
    remove,
)
from spanloom.spans.events import add_event_facts
from spanloom.spans.history import HistoryReader, read_cut
from spanloom.spans.kinds import CALL, GATEWAY, JUDGE, OTHER, REQUESTS, TOOL, classify
from spanloom.spans.layouts import plain_span, span_id_of, trace_id_of
from spanloom.spans.merge import merge_copies
from spanloom.spans.places import Found, search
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
_INPUT, _OUTPUT = INPUT_PLACES[0], OUTPUT_PLACES[0]
_PLACES = frozenset(INPUT_PLACES + OUTPUT_PLACES)
_FLAGS = frozenset({"input_cut", "input_masked", "output_masked", slots.INPUT_LOSSES, slots.OUTPUT_LOSSES})


def read_trace(raws: Iterable[Json], *, trace_id: str = "", repaired: bool = False) -> OtelTrace:
    """The spans, merged and in time order. The trace's losses cover its spans', without adding up repeats.

    Args:
        repaired: The spans come from `jsonio.loads` and go straight on to be converted. So their text is not checked
            again, and their messages are not taken out of their attributes.
    """
    losses = Losses()
    by_id: dict[str, Json] = {}
    copies: dict[str, list[Json]] = {}
    trace_ids = set()
    for position, raw in enumerate(raws):
        if not isinstance(raw, dict):
            raise ValueError(f"span {position} is a {type(raw).__name__}, not a dict")
        raw = plain_span(raw)
        trace_ids.add(own if type(own := raw.get("trace_id")) is str and own else trace_id_of(raw) or "")
        span_id = span_id_of(raw) or content_id(raw, length=16)
        if span_id in by_id:
            copies.setdefault(span_id, [by_id[span_id]]).append(raw)
        by_id[span_id] = raw
    trace_id = as_name(only_trace_id(trace_ids)) or trace_id
    for span_id, group in copies.items():
        by_id[span_id] = merge_copies([_with_attributes(copy) for copy in group], losses)
    # Span ids differ, so the sort never has to compare two raw spans.
    timed = sorted([(start_of(raw, losses) or NEVER, span_id, raw) for span_id, raw in by_id.items()])
    history = HistoryReader(repaired=repaired)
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
    status = "ok" if recorded == "ok" else as_status(recorded)
    if "status" in facts and status != "error":
        other = "ok" if facts["status"] == "OK" else as_status(facts["status"])
        status = status if other == "unset" else other
    signalled = "error_type" in facts or "http_status" in facts or "response_status" in facts
    if not (status == "error" or signalled or "status_code" in raw or "failed" in raw):
        return status
    codes = (facts.get("http_status"), raw.get("status_code"))
    if not (
        status == "error"
        or facts.get("error_type")
        or facts.get("response_status") == "failed"
        or raw.get("failed") in _TRUE
        or any(as_status(code) == "error" or (as_number(code, Losses()) or 0) >= 400 for code in codes)
    ):
        return status
    if type(recorded) is dict and recorded.get("message"):
        facts.setdefault("error_message", recorded["message"])
    return "error"


def _parsed_attributes(recorded: Any, losses: Losses) -> Json:
    """Attributes that were not recorded as an object: JSON text, perhaps cut short, or nothing."""
    if type(recorded) is str and recorded:
        try:
            recorded = jsonio.loads(recorded, losses)
        except ValueError as error:
            recorded = jsonio.salvage(recorded, error)
            losses.add(Loss.CONTENT_MISSING)
    return recorded if type(recorded) is dict else {}


def _with_attributes(raw: Json) -> Json:
    """The span with its attributes as an object, if they are whole JSON text, so that copies can be merged."""
    faults = Losses()
    parsed = _parsed_attributes(raw["attributes"], faults) if type(raw.get("attributes")) is str else None
    return raw | {"attributes": parsed} if parsed and not faults else raw


def _keep(fact: str, value: Any, attributes: Json, facts: Facts) -> None:
    """File a value from outside the attributes among them, unless they have one, so the span alone is enough."""
    if value and not facts.get(fact):
        facts[fact] = attributes[SPELLINGS[fact][0]] = value


def _keep_summary(raw: Json, attributes: Json, facts: Facts) -> None:
    if type(usage := raw.get("usage")) is dict:
        for key in usage:
            if usage[key] and key in _SUMMARY_USAGE and not facts.get(fact := _SUMMARY_USAGE[key]):
                _keep(fact, usage[key], attributes, facts)
    if not facts.get("cost"):
        cost = raw.get("cost")
        _keep("cost", cost.get("total") if type(cost) is dict else cost or raw.get("total_cost"), attributes, facts)
    if "model" in raw:
        _keep("model", raw["model"], attributes, facts)


def _read_span(
    raw: Json, trace_id: str, span_id: str, start: datetime | None, history: HistoryReader, trace_losses: Losses
) -> OtelSpan:
    start = None if start is NEVER else start
    answered = Losses(raw[REPAIRS]) if REPAIRS in raw and isinstance(raw[REPAIRS], Losses) else Losses()
    attributes = raw.get("attributes")
    attributes = attributes.copy() if type(attributes) is dict else _parsed_attributes(attributes, answered)
    facts = read_facts(attributes)
    if "indexed" in facts:
        attributes = gather_indexed(attributes)
        capped = (raw.get("dropped_attributes_count") or raw.get("droppedAttributesCount")) not in (None, 0, "0")
        facts = read_facts(attributes) | ({"input_cut": True, "capped": True} if capped else {})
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
    if "events" in raw or "span_events" in raw:
        add_event_facts(raw.get("events") or raw.get("span_events"), facts, failed=status == "error")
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
    if "attributes" not in raw:
        facts["summary"] = True
    if kind is not TOOL and kind is not OTHER and kind is not JUDGE:
        holds_messages = "gen_ai.input.messages" in facts or not _PLACES.isdisjoint(facts)
        if holds_messages or kind is CALL:
            _keep_summary(raw, attributes, facts)
        if holds_messages and (asked := _read_messages(span.__dict__, facts, history, answered)):
            span.__dict__["input_losses"] = dict(asked)
            trace_losses.cover(asked)
    if answered:
        span.__dict__["output_losses"] = dict(answered)
        trace_losses.cover(answered)
    return span


def _read_messages(fields: Json, facts: Facts, history: HistoryReader, answered: Losses) -> Losses:
    """Fill the span's messages, and return the losses of its input."""
    attributes, asked = fields["attributes"], Losses()
    if (entries := history.whole_list(facts.get(_INPUT), is_input=True)) and entries[0]:
        fields["input_messages"] = history.read_input(entries, asked)
        if not history.repaired:
            remove(attributes, _INPUT)
    elif found := _search(fields, facts, "user", asked):
        entries, cut = found.entries, found.cut or "capped" in facts
        fields["input_messages"] = read_cut(entries, "user", asked) if cut else history.read_input(entries, asked)
        asked.add(Loss.INPUT_CUT, found.cut)
        if body := found.body:
            _keep("instructions", body.get("instructions") or body.get("system"), attributes, facts)
            _keep("tools", body.get("tools"), attributes, facts)
    if "instructions" in facts:
        fields["system_instructions"] = history.read_instructions(facts["instructions"], asked)
        for spelling in SPELLINGS["instructions"]:
            remove(attributes, spelling)
    if (entries := history.whole_list(facts.get(_OUTPUT))) and entries[0]:
        fields["output_messages"] = history.read_output(entries, answered)
        if not history.repaired:
            remove(attributes, _OUTPUT)
    elif found := _search(fields, facts, "assistant", answered):
        entries, cut = found.entries, found.cut
        fields["output_messages"] = (
            read_cut(entries, "assistant", answered) if cut else history.read_output(entries, answered)
        )
        answered.add(Loss.ANSWER_CUT, cut)
        if found.body:
            _keep_outcome(found, found.body, fields, facts)
    if not _FLAGS.isdisjoint(facts):
        asked.cover({Loss.INPUT_CUT: 1} if facts.get("input_cut") in _TRUE else {})
        for losses, masked, carried in (
            (asked, "input_masked", slots.INPUT_LOSSES),
            (answered, "output_masked", slots.OUTPUT_LOSSES),
        ):
            losses.cover({Loss.CONTENT_MISSING: 1} if facts.get(masked) in _TRUE else {})
            losses.cover(Losses.from_entries(facts.get(carried, [])))
    return asked


def _search(fields: Json, facts: Facts, role: str, losses: Losses) -> Found | None:
    """Look for messages in every other place and wrapping. Bare text counts only on what is known to be a call."""
    kind = facts["kind"]
    best = search(facts, role, losses, bare=kind is CALL or (kind is GATEWAY and fields["operation"] in REQUESTS))
    if best is None:
        return None
    remove(fields["attributes"], best[0])
    if best[1].missing:
        losses.add(Loss.CONTENT_MISSING)
    return best[1]


def _keep_outcome(found: Found, body: Json, fields: Json, facts: Facts) -> None:
    """What a whole response body says of its call."""
    attributes = fields["attributes"]
    if found.alternatives and len(found.entries) > 1:
        _keep("choices", len(found.entries), attributes, facts)
    _keep("response_status", body.get("status"), attributes, facts)
    _keep_summary(body, attributes, facts)
    if body.get("status") == "failed":
        fields["status"] = "error"
