"""From one trace's records to its rows in every format. The job does this for each trace."""

import json
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath

import msgspec
from pydantic_core import PydanticSerializationError

from spanloom import jsonio
from spanloom.edges.otel_to_atif import otel_to_atif
from spanloom.errors import Reason, Rejected
from spanloom.formats import slots
from spanloom.formats.otel import OtelTrace
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.options import Options
from spanloom.outputs import EXCLUDED, FORMATS, output
from spanloom.outputs.base import Trace, Written
from spanloom.rows.conversations import Conversation, conversations_of
from spanloom.rows.documents import trajectory_of
from spanloom.rows.nights import Elsewhere, in_window, spans_elsewhere
from spanloom.rows.origin import Origin, origin_of
from spanloom.rows.records import parse_source, shared_trace_id
from spanloom.rows.scores import set_scores
from spanloom.rows.selection import Verdict, attribute_of, verdict_on, wants_id
from spanloom.rows.sides import is_side_call
from spanloom.rows.sizes import check_rows_size
from spanloom.signals import tags_of
from spanloom.signals.thresholds import BUNDLED
from spanloom.spans.framing.legible import Legible
from spanloom.spans.layouts import explain_emptiness
from spanloom.spans.logs import LOGS
from spanloom.spans.reader import read_trace
from spanloom.spans.records import ParsedRecords
from spanloom.spans.scores import Score
from spanloom.spans.values import as_time

Record = bytes | str | Json


@dataclass(slots=True)
class ConvertedTrace:
    """What became of a trace. It has `conversations` if converted, a `rejection` if rejected, and else was filtered."""

    conversations: list[Conversation] = field(default_factory=list)
    """All of them, the main one first, including any whose row a filter left out."""
    written: dict[str, Written] = field(default_factory=dict)
    """By format."""
    rejection: Rejected | None = None
    records: ParsedRecords = field(default_factory=ParsedRecords)
    verdict: Verdict | None = None
    """What the filters said, if the trace came as far as them."""
    elsewhere: Elsewhere | None = None
    """Set if it was filtered because it belongs to another night."""

    def lines(self) -> dict[str, list[bytes]]:
        """The lines that the job writes, without newlines, by folder. A folder with none is left out."""
        lines: dict[str, list[bytes]] = {}
        for name, written in self.written.items():
            if written.lines:
                lines[name] = written.lines
            lines |= written.other_lines
            for exclusion in written.exclusions:
                lines.setdefault(EXCLUDED, []).append(msgspec.json.encode(exclusion))
        return lines

    def rows(self, folder: str = "chat") -> list[Json]:
        """The lines of one folder, such as `chat`, `excluded` or `parquet/steps`, as dicts.

        Raises:
            Rejected: The trace was rejected.
            ValueError: The options did not ask for that folder's format.
        """
        if self.rejection:
            raise self.rejection
        name = folder.partition("/")[0]
        if self.conversations and name not in (
            EXCLUDED,
            *self.written,
            *(FORMATS[each].index_folder for each in self.written),
        ):
            raise ValueError(f"there are no {folder} rows: the options ask for {', '.join(self.written)}")
        return list(map(jsonio.decode, self.lines().get(folder, ())))


def convert_trace(
    records: Iterable[Record] | Record,
    options: Options | None = None,
    *,
    trace_id: str | None = None,
    lost_span_ids: Iterable[str] = (),
    scores: Iterable[Score] = (),
) -> ConvertedTrace:
    """Convert one trace as the job does, with its window, filters, tags, redaction and training gate.

    Bad input raises nothing here: see the result's `rejection`, and its `records.faults` for single records.

    Args:
        records: Each is a dict or one JSON value: a span, an envelope of spans such as an OTLP request, or what
            `options.source` names. They are not changed.
        trace_id: The default is the id that the records name.
        lost_span_ids: Spans of this trace that the caller could not read. The main row counts them as a loss.
        scores: More scores for the trace, beside those that its records hold.
    """
    options, result = options or Options(), ConvertedTrace()
    try:
        raw = list(map(_as_bytes, [records] if isinstance(records, bytes | str | dict) else records))
        options.limits.check_trace_size(size := sum(map(len, raw)), len(raw))
        parsed = result.records = parse_source(raw, options.source, options.limits.depth)
        options.limits.check_trace_size(size, len(parsed.values))  # A record may be an envelope of many.
        if not parsed.values:
            raise parsed.faults[0][1] if parsed.faults else Rejected(Reason.NOT_A_SPAN, "There are no records.")
        trace_id = trace_id or shared_trace_id(parsed.values, options.source)
        if not wants_id(trace_id, options.filter):
            return result
        trace = None
        if options.source == "spans":
            lost = {*lost_span_ids, *(Legible(raw[position]).span_id for position, _ in parsed.faults)}
            trace = read_trace(parsed.values, trace_id=trace_id)
            parsed.duplicates += max(sum(LOGS not in value for value in parsed.values) - len(trace.spans), 0)
            result.elsewhere = spans_elsewhere(trace, options)
            conversations = [] if result.elsewhere else _from_spans(trace, trace_id, lost, options)
        else:
            conversations = _from_documents(parsed.values, trace_id, options)
            result.elsewhere = None if conversations else Elsewhere()
        if not conversations:
            return result
        set_scores(conversations, trace, scores)
        check_rows_size(conversations, size, len(options.to), options.limits)
        if options.tags:  # Before redaction, which can make different calls look like one repeated call.
            for each in conversations:
                each.row.tags = tags_of(each.trajectory, options.thresholds or BUNDLED)
        result.verdict = verdict_on(conversations, options, trace)
        if kept := result.verdict.kept:
            result.written, result.conversations = write_formats(conversations, kept, options), conversations
    except Rejected as fault:
        result.rejection = explain_emptiness(fault, result.records.values)
    except (RecursionError, PydanticSerializationError):  # JSON inside a string escapes the check on its record.
        result.rejection = Rejected(Reason.NESTING_TOO_DEEP, "A value in the trace is nested deeper than limits.depth.")
    except (OSError, MemoryError):
        raise
    except Exception as error:  # noqa: BLE001 - One trace's bug must not cost the night. It fails a gate instead.
        result.rejection = Rejected(Reason.INTERNAL_ERROR, _where(error))
        result.rejection.__cause__ = error
    return result


def write_formats(conversations: list[Conversation], kept: list[Conversation], options: Options) -> dict[str, Written]:
    """The last step of `convert_trace`: redact the conversations in place, and write them in each format."""
    if options.redact:
        from spanloom.redaction import redact_conversation  # Only a run that redacts pays for importing RE2.

        for each in conversations:
            redact_conversation(each, options.redactor())
    trace = Trace(conversations, kept, options)
    return {name: output(name).write(trace) for name in options.to}


def _as_bytes(record: Record) -> bytes:
    """The standard library's encoder keeps NaN and half surrogates, so they are repaired and counted as in a file."""
    if isinstance(record, bytes):
        return record
    return (
        record.encode(errors="surrogatepass") if isinstance(record, str) else json.dumps(record, default=str).encode()
    )


def _where(error: Exception) -> str:
    """A traceback without the exception's message, which may quote content."""
    frames = traceback.extract_tb(error.__traceback__)
    calls = " > ".join(f"{PurePath(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames)
    return f"{type(error).__name__} at {calls}"


def _from_documents(documents: list[Json], trace_id: str, options: Options) -> list[Conversation]:
    """The trace's conversations, or none if it is outside the window."""
    if len(documents) > 1:
        documents = list({jsonio.canonical(document): document for document in documents}.values())
    trajectory = trajectory_of(documents, options.source)
    trajectory.extra = (trajectory.extra or {}) | {slots.TRACE_ID: trace_id}
    conversations = conversations_of(trajectory, trace_id)
    return conversations if in_window(as_time(conversations[0].row.started_at, Losses()), options) else []


def _from_spans(trace: OtelTrace, trace_id: str, lost: set[str], options: Options) -> list[Conversation]:
    trajectory = otel_to_atif(trace)
    if lost:
        trajectory.losses.add(Loss.SPAN_UNREADABLE, len(lost - {span.span_id for span in trace.spans}))
    conversations = conversations_of(trajectory, trace_id)
    main = conversations[0].row
    main.side_call = main.side_call or is_side_call(trajectory, trace)
    if "otel" in options.to:
        conversations[0].origin = _redacted(origin_of(trace), options)
    if options.attributes:
        copied = {name: _attribute(trace, name) for name in options.attributes}
        for each in conversations:
            each.row.attributes = copied
    return conversations


def _redacted(origin: Origin, options: Options) -> Origin:
    if not options.redact:
        return origin
    service, names = options.redactor().value([origin.service, list(origin.providers.values())], Losses())
    return Origin(service, dict(zip(origin.providers, names, strict=True)))


def _attribute(trace: OtelTrace, name: str) -> str | None:
    """The value on the earliest span that has one, as text, so that the column has one type."""
    value = attribute_of(trace, name)
    return None if value is None else jsonio.as_text(value)
