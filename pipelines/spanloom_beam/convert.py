"""The second stage: from each trace's records to its lines, a rejection, or a count that it was filtered."""

import traceback
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import PurePath

from pydantic_core import PydanticSerializationError

from spanloom import jsonio
from spanloom.edges.otel_to_atif import otel_to_atif
from spanloom.errors import Reason, Rejected
from spanloom.formats import slots
from spanloom.formats.otel import OtelTrace
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.rows.summary import Row, rows_of
from spanloom.spans.reader import read_trace
from spanloom.spans.values import as_time
from spanloom_beam.batches import Batch, Ledger
from spanloom_beam.config import Config
from spanloom_beam.outputs import Converted, write_trace
from spanloom_beam.read import documents
from spanloom_beam.selection import add_tags, in_window, select_rows, wants_id
from spanloom_beam.shuffle.traces import OpenFiles, RawTrace, legible_id, parse_record

_Write = Callable[[Converted, Ledger], object]


def convert(traces: list[RawTrace], config: Config, *, write: _Write = write_trace) -> Iterator[Batch]:
    ledger = Ledger(config)
    with OpenFiles() as files:
        files.read_ahead(traces)
        for trace in traces:
            _account_for(trace, files, ledger, write)
    yield ledger.close()


def _account_for(trace: RawTrace, files: OpenFiles, ledger: Ledger, write: _Write) -> None:
    """A trace ends as exactly one of converted, filtered and rejected; its lines are kept only if all were made."""
    config, own = ledger.config, None
    try:
        if wants_id(trace.trace_id, config.filter):
            records = read_records(trace, files, ledger)
            if not records:
                return
            rows = rows_in_window(trace, records, ledger)
            if config.tags:
                add_tags(rows, config)
            if kept := rows and select_rows(rows, config.filter):
                own = ledger.begin()
                write(Converted(rows, kept), own)
    except Rejected as fault:
        ledger.reject_trace(fault, trace.trace_id, trace.places())
    except (RecursionError, PydanticSerializationError):  # JSON inside a string escapes the check on its record.
        fault_of_depth = Rejected(Reason.NESTING_TOO_DEEP, "A value in the trace is nested deeper than limits.depth.")
        ledger.reject_trace(fault_of_depth, trace.trace_id, trace.places())
    except (OSError, MemoryError):
        raise
    except Exception as error:  # noqa: BLE001 - One trace's bug must not cost the night. It fails a gate instead.
        ledger.reject_trace(Rejected(Reason.INTERNAL_ERROR, _where(error)), trace.trace_id, trace.places())
    else:
        ledger.tally.count("traces_converted" if own else "traces_filtered")
        if own:
            ledger.absorb(own)
    ledger.tally.count("traces")


def _where(error: Exception) -> str:
    """A traceback without the exception's message, which may quote content."""
    frames = traceback.extract_tb(error.__traceback__)
    calls = " > ".join(f"{PurePath(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames)
    return f"{type(error).__name__} at {calls}"


def read_records(trace: RawTrace, files: OpenFiles, ledger: Ledger) -> list[Json]:
    """The trace's distinct records. One that turns out to be unreadable is rejected by itself."""
    limits = ledger.config.limits
    if trace.size > limits.trace_mb * 1e6:
        detail = f"The trace's records hold {trace.size / 1e6:.0f} MB, over limits.trace_mb ({limits.trace_mb:g})."
        raise Rejected(Reason.TRACE_TOO_LARGE, detail)
    try:
        records = list(trace.records(files))
        files.check(trace)
    except Rejected:
        ledger.tally.count("files_damaged", not ledger.tally["counts", "files_damaged"])
        raise
    parsed: list[Json] = []
    by_length: dict[int, list[bytes]] = {}  # Cheaper than hashing every byte, as few records have the same length.
    for record in records:
        alike = by_length.setdefault(len(record.data), [])
        if alike and record.data in alike[-8:]:
            ledger.tally.count("spans_duplicate")
            continue
        try:
            parsed.append(parse_record(record.data, limits.depth))
            alike.append(record.data)
        except Rejected as fault:
            ledger.tally.count("spans_read", -1)
            ledger.reject_record(fault, record.place, record.data, trace.trace_id)
            record.fragment.lost.append(legible_id(record.data, "span_id") or "")
    return parsed


def rows_in_window(trace: RawTrace, records: list[Json], ledger: Ledger) -> list[Row]:
    """The trace's rows, or none if it is outside the window."""
    config = ledger.config
    if config.source != "spans":
        distinct = list({jsonio.canonical(record): record for record in records}.values()) if records[1:] else records
        trajectory = documents.trajectory_of(distinct, config.source)
        trajectory.__dict__["extra"] = (trajectory.extra or {}) | {slots.TRACE_ID: trace.trace_id}
        rows = rows_of(trajectory, trace.trace_id)
        return rows if in_window(as_time(rows[0].fields["started_at"], Losses()), config) else []
    spans = read_trace(records, trace_id=trace.trace_id)
    ledger.tally.count("spans_duplicate", len(records) - len(spans.spans))
    if (config.since or config.until) and not in_window(_first_time(spans), config):
        return []
    trajectory = otel_to_atif(spans)
    if lost := {span_id for fragment in trace.fragments for span_id in fragment.lost}:
        trajectory.losses.add(Loss.SPAN_UNREADABLE, len(lost - {span.span_id for span in spans.spans}))
    rows = rows_of(trajectory, trace.trace_id)
    if "openai-sft" in config.to or "trl" in config.to:
        from spanloom.rows.sides import is_side_call

        rows[0].is_side_call = is_side_call(trajectory, spans)
    if config.attributes:
        copied = {name: _attribute(spans, name) for name in config.attributes}
        for row in rows:
            row.fields["attributes"] = copied
    return rows


def _first_time(trace: OtelTrace) -> datetime | None:
    return trace.spans[0].start_time or min((span.end_time for span in trace.spans if span.end_time), default=None)


def _attribute(trace: OtelTrace, name: str) -> str | None:
    """The value on the earliest span that has one, as text, so that the column has one type."""
    values = (span.attribute(name) for span in trace.spans)
    return next((jsonio.as_text(value) for value in values if value is not None), None)
