"""Raw span dicts to an `OtelTrace`."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Final

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.base import with_losses
from spanloom.formats.otel import (
    NEVER,
    OtelSpan,
    OtelTrace,
    SpanStatus,
    new_span,
    new_trace,
    only_trace_id,
)
from spanloom.formats.outcome import is_normal_end
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.attributes import INDEXED
from spanloom.spans.bodies import note_finish_reason, offer_tools
from spanloom.spans.boxes import has_boxed_labels, without_boxes
from spanloom.spans.content import read_content
from spanloom.spans.facts import learn_facts
from spanloom.spans.history import HistoryReader
from spanloom.spans.kinds import AGENT, CALL, GATEWAY, JUDGE, OTHER, REQUESTS, TOOL, UNKNOWN
from spanloom.spans.layouts import check_trace_id, plain_span, span_id_of, trace_id_of
from spanloom.spans.logs import LOGS, attach_logs
from spanloom.spans.merge import merge_copies
from spanloom.spans.normal import INPUT, Around, Recorded
from spanloom.spans.values import as_name, as_number, as_status, as_time, is_true, listed
from spanloom.spans.vocabulary import VOCABULARY, Vocabulary

REPAIRS: Final = "spanloom.repairs"
"""Under this key a caller that repaired a span's JSON passes on the `Losses` that counted it."""

_DURATIONS: Final = (("duration_ms", 1e-3), ("duration_ns", 1e-9), ("duration", 1e-3))


def read_trace(raws: Iterable[object], *, trace_id: str = "", vocabulary: Vocabulary = VOCABULARY) -> OtelTrace:
    """The spans, merged and in time order. The trace's losses cover its spans', without adding up repeats."""
    losses = Losses()
    by_id: dict[str, Json] = {}
    copies: dict[str, list[Json]] = {}
    logs: dict[str, list[list[Any]]] = {}
    trace_ids = set()
    for position, given in enumerate(raws):
        if not isinstance(given, dict):
            raise ValueError(f"span {position} is a {type(given).__name__}, not a dict")
        raw = plain_span(given)
        trace_ids.add(own if type(own := raw.get("trace_id")) is str and own else trace_id_of(raw) or "")
        span_id = span_id_of(raw) or content_id(raw, length=16)
        if LOGS in raw:
            logs.setdefault(span_id, []).append(listed(raw[LOGS]) or [None])
            losses.cover(raw[REPAIRS] if isinstance(raw.get(REPAIRS), Losses) else {})
            continue
        if span_id in by_id:
            copies.setdefault(span_id, [by_id[span_id]]).append(raw)
        by_id[span_id] = raw
    trace_id = as_name(only_trace_id(trace_ids)) or trace_id
    check_trace_id(trace_id)
    for span_id, group in copies.items():
        by_id[span_id] = merge_copies([_with_attributes(copy) for copy in group], losses)
    if logs:
        attach_logs(by_id, logs)
    # Span ids differ, so the sort never has to compare two raw spans.
    timed = sorted([(start_of(raw, losses) or NEVER, span_id, raw) for span_id, raw in by_id.items()])
    recorded = [_recorded(raw, span_id, start, vocabulary) for start, span_id, raw in timed]
    if has_boxed_labels(recorded):
        recorded = [_recorded(without_boxes(raw), span_id, start, vocabulary) for start, span_id, raw in timed]
    around = Around(recorded)
    for span in recorded:
        for normalise in vocabulary.normalisers_of(span):
            normalise(span, around)
    history = HistoryReader()
    spans = [_finished(span, trace_id, history, vocabulary, losses) for span in recorded]
    return with_losses(new_trace(spans=spans), losses)


def start_of(raw: Json, losses: Losses) -> datetime | None:
    if value := raw.get("started_at") or raw.get("start_time") or raw.get("startTime"):
        return as_time(value, losses)
    return as_time(raw.get("startTimeUnixNano") or raw.get("start_time_unix_nano"), losses, nanoseconds=True)


def _end_of(raw: Json, start: datetime | None, found: Json, losses: Losses) -> datetime | None:
    if value := raw.get("ended_at") or raw.get("end_time") or raw.get("endTime"):
        return as_time(value, losses)
    if value := raw.get("endTimeUnixNano") or raw.get("end_time_unix_nano"):
        return as_time(value, losses, nanoseconds=True)
    for key, unit in _DURATIONS:
        if start and (duration := as_number(raw.get(key) or found.get(key), losses)):
            return start + min(timedelta(seconds=min(duration * unit, 1e9)), NEVER - start)
    return None


def _status_of(span: Recorded) -> SpanStatus:
    """Any error signal beats an OK."""
    raw, found = span.raw, span.found
    recorded = raw.get("status")
    status = "ok" if recorded == "ok" else as_status(recorded)
    if "status" in found and status != "error":
        other = "ok" if found["status"] == "OK" else as_status(found["status"])
        status = status if other == "unset" else other
    signalled = "error_type" in found or "http_status" in found or "response_status" in found
    if not (status == "error" or signalled or "status_code" in raw or "failed" in raw):
        return status
    codes = (found.get("http_status"), raw.get("status_code"))
    if not (
        status == "error"
        or found.get("error_type")
        or found.get("response_status") == "failed"
        or is_true(raw.get("failed"))
        or any(as_status(code) == "error" or (as_number(code, Losses()) or 0) >= 400 for code in codes)
    ):
        return status
    if type(recorded) is dict:
        span.fill("error_message", recorded.get("message"))
    for name, fields in span.events():
        if name == "exception":
            span.fill("error_type", fields.get("exception.type"))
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


def _recorded(raw: Json, span_id: str, start: datetime, vocabulary: Vocabulary) -> Recorded:
    losses = Losses(raw[REPAIRS]) if REPAIRS in raw and isinstance(raw[REPAIRS], Losses) else Losses()
    attributes = raw.get("attributes")
    attributes = attributes.copy() if type(attributes) is dict else _parsed_attributes(attributes, losses)
    found = vocabulary.finder.find(attributes)
    if INDEXED in found:
        attributes = vocabulary.finder.gather_lists(attributes)
        found = vocabulary.finder.find(attributes) | {INDEXED: True}
    span = Recorded(raw, span_id, None if start is NEVER else start, attributes, found, losses)
    if "attributes" not in raw:
        span.set("is_summary", True)
    if "finish_reasons" in raw:
        note_finish_reason(span, next(iter(listed(raw["finish_reasons"])), None))
    if "events" in raw or "span_events" in raw:
        _fill_from_events(span, vocabulary)
    return span


def _fill_from_events(span: Recorded, vocabulary: Vocabulary) -> None:
    """A call's attributes may be on an event or a log record instead, above all those that hold content."""
    for name, fields in span.events():
        if not name.startswith("gen_ai.") and not is_normal_end(str(reason := fields.get("finish_reason") or "")):
            note_finish_reason(span, next(iter(listed(reason)), None))
        describes_call = name.startswith("gen_ai.client.")
        for fact, value in vocabulary.finder.find(fields).items():
            if fact == "tools":
                offer_tools(span, value)
            elif describes_call or fact in vocabulary.places or fact == "instructions":
                span.fill(fact, value)


def _finished(
    span: Recorded, trace_id: str, history: HistoryReader, vocabulary: Vocabulary, trace_losses: Losses
) -> OtelSpan:
    """Read the messages of a span that is in normal form."""
    raw, found = span.raw, span.found
    span_type = as_name(raw.get("type") or found.get("span_type"))
    operation = as_name(found.get("operation") or raw.get("operation"))
    kind, operation = vocabulary.classify(span_type, operation, span.name, found)
    asked = answered = instructions = None
    is_tool = kind is TOOL or (kind is UNKNOWN and "tool_name" in found and INPUT not in found)
    has_content = (
        INPUT in found or not vocabulary.places.isdisjoint(found) or (kind is AGENT and "instructions" in found)
    )
    if has_content and not (is_tool or kind is OTHER or kind is JUDGE):
        # Text that is not shaped like messages is speech only on a span that is known to be a model call.
        bare = kind is CALL or (kind is GATEWAY and operation in REQUESTS)
        asked, instructions, answered = read_content(span, history, vocabulary, bare=bare)
        if slots.INPUT_LOSSES in found or slots.OUTPUT_LOSSES in found:
            span.input_losses.cover(Losses.from_entries(found.get(slots.INPUT_LOSSES, [])))
            span.output_losses.cover(Losses.from_entries(found.get(slots.OUTPUT_LOSSES, [])))
    status = _status_of(span)
    finished = new_span(
        trace_id=trace_id,
        span_id=span.span_id,
        parent_span_id=span.parent_id,
        name=span.name,
        span_type=span_type,
        operation=operation,
        start_time=span.start,
        end_time=_end_of(raw, span.start, found, trace_losses),
        status=status,
        error_type=as_name(found.get("error_type")) if status == "error" else None,
        input_messages=asked,
        output_messages=answered,
        system_instructions=instructions,
        attributes=span.attributes,
        input_losses=dict(span.input_losses) if span.input_losses else None,
        output_losses=dict(span.output_losses) if span.output_losses else None,
    )
    if span.input_losses or span.output_losses:
        trace_losses.cover(span.input_losses)
        trace_losses.cover(span.output_losses)
    learn_facts(finished, kind, found, vocabulary)
    return finished
