"""From one trace's records to its rows in every format. The job does this for each trace."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic_core import PydanticSerializationError

from spanloom import jsonio
from spanloom.abreast import Staged, alone
from spanloom.edges.otel_to_atif import otel_to_atif_in_stages
from spanloom.errors import Reason, Rejected, where_raised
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

if TYPE_CHECKING:  # Only a run that joins, splits or removes duplicates imports the package.
    from spanloom.joining.posts import Post

Record = bytes | str | Json


@dataclass(slots=True)
class ConvertedTrace:
    """What became of a trace. It has `conversations` if converted, a `rejection` if rejected, and else was filtered."""

    conversations: list[Conversation] = field(default_factory=list)
    """All of them, the main one first, including any whose row a filter left out. Traces share their tool
    definitions, here and in `records`, so change only a copy of those."""
    written: dict[str, Written] = field(default_factory=dict)
    """By format."""
    rejection: Rejected | None = None
    records: ParsedRecords = field(default_factory=ParsedRecords)
    verdict: Verdict | None = None
    """What the filters said, if the trace came as far as them."""
    elsewhere: Elsewhere | None = None
    """Set if it was filtered because it belongs to another night."""
    splits: dict[str, str] = field(default_factory=dict)
    """By format, where the options ask for splits."""
    posts: list[Post] = field(default_factory=list)
    """With `among_others`: what the stages of `spanloom.joining` need to write the rest of its rows."""

    def lines(self) -> dict[str, list[bytes]]:
        """The lines that the job writes, without newlines, by folder. A folder with none is left out."""
        lines: dict[str, list[bytes]] = {}
        for name, written in self.written.items():
            for folder, own in written.by_folder(name, self.splits.get(name, "")).items():
                lines.setdefault(folder, []).extend(own)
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
        wanted = (folder, *(f"{folder}/{split}" for split in self.splits.values()))
        return [jsonio.decode(line) for each, lines in self.lines().items() if each in wanted for line in lines]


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
    return alone(convert_in_stages(records, options or Options(), trace_id, lost_span_ids, scores))


def convert_in_stages(
    records: Iterable[Record] | Record,
    options: Options,
    trace_id: str | None,
    lost_span_ids: Iterable[str],
    scores: Iterable[Score],
    *,
    among_others: bool = False,
    is_wanted: bool = True,
) -> Staged[ConvertedTrace]:
    """`convert_trace`, to be run abreast of others.

    Args:
        among_others: Leave the rows that depend on other traces to the stages of `spanloom.joining`, in `posts`.
            Otherwise the trace gets the rows that it would have as a run's only trace.
        is_wanted: False makes it a trace that fails a filter.
    """
    result = ConvertedTrace()
    try:
        raw = list(map(_as_bytes, [records] if isinstance(records, bytes | str | dict) else records))
        options.limits.check_trace_size(size := sum(map(len, raw)), len(raw))
        parsed = result.records = parse_source(raw, options.source, options.limits.depth)
        options.limits.check_trace_size(size, len(parsed.values))  # A record may be an envelope of many.
        if not parsed.values:
            raise parsed.faults[0][1] if parsed.faults else Rejected(Reason.NOT_A_SPAN, "There are no records.")
        yield
        trace_id = trace_id or shared_trace_id(parsed.values, options.source)
        is_wanted, is_context = is_wanted and wants_id(trace_id, options.filter), among_others and options.links_traces
        if not (is_wanted or is_context):
            return result
        trace = None
        if options.source == "spans":
            lost = {*lost_span_ids, *(Legible(raw[position]).span_id for position, _ in parsed.faults)}
            trace = read_trace(parsed.values, trace_id=trace_id)
            yield
            parsed.duplicates += max(sum(LOGS not in value for value in parsed.values) - len(trace.spans), 0)
            result.elsewhere = spans_elsewhere(trace, options)
            is_wanted = is_wanted and not result.elsewhere
            conversations = (yield from _from_spans(trace, trace_id, lost, options)) if is_wanted or is_context else []
        else:
            conversations = _from_documents(parsed.values, trace_id, options)
            if not in_window(as_time(conversations[0].row.started_at, Losses()), options):
                result.elsewhere, is_wanted = Elsewhere(), False
        if not (is_wanted or is_context):
            return result
        yield
        set_scores(conversations, trace, scores)
        check_rows_size(conversations, size, len(options.to), options.limits)
        if options.tags:  # Before redaction, which can make different calls look like one repeated call.
            for each in conversations:
                each.row.tags = tags_of(each.trajectory, options.thresholds or BUNDLED)
        verdict = verdict_on(conversations, options, trace)
        result.verdict = verdict if is_wanted else None
        if verdict.kept or is_context:
            verdict = verdict if is_wanted else verdict._replace(kept=[])
            yield
            _write(result, conversations, verdict, options, among_others=among_others)
    except Rejected as fault:
        result.rejection = explain_emptiness(fault, result.records.values)
    except RecursionError, PydanticSerializationError:  # JSON inside a string escapes the check on its record.
        result.rejection = Rejected(Reason.NESTING_TOO_DEEP, "A value in the trace is nested deeper than limits.depth.")
    except OSError, MemoryError:
        raise
    except Exception as error:  # noqa: BLE001 - The other traces still convert, and the bug fails a gate.
        result.rejection = Rejected(Reason.INTERNAL_ERROR, where_raised(error))
        result.rejection.__cause__ = error
    if not is_wanted:  # It was converted only as context, and its faults are not this run's.
        result.rejection = None
    return result


def _write(
    result: ConvertedTrace,
    conversations: list[Conversation],
    verdict: Verdict,
    options: Options,
    *,
    among_others: bool,
) -> None:
    """Redact the conversations in place, and write them in each format."""
    kept, assembled, packer = verdict.kept, options.assembled, None
    if assembled or options.links_traces:
        from spanloom.joining.packing import Packer

        packer = Packer(conversations, options, verdict)
    if options.redact:
        from spanloom.redaction import redact_conversation  # Only a run that redacts pays for importing RE2.

        for each in conversations:
            redact_conversation(each, options.redactor())
    trace = Trace(conversations, kept, options)
    written = {name: Written() if name in assembled or not kept else output(name).write(trace) for name in options.to}
    if packer and among_others:
        result.posts = list(packer.posts(kept, written))
    elif packer:
        from spanloom.joining.stages import finish_alone

        result.splits = finish_alone(list(packer.posts(kept, written)), written, options)
    if kept:
        result.written, result.conversations = written, conversations


def _as_bytes(record: Record) -> bytes:
    """The standard library's encoder keeps NaN and half surrogates, so they are repaired and counted as in a file."""
    if isinstance(record, bytes):
        return record
    return (
        record.encode(errors="surrogatepass") if isinstance(record, str) else json.dumps(record, default=str).encode()
    )


def _from_documents(documents: list[Json], trace_id: str, options: Options) -> list[Conversation]:
    if len(documents) > 1:
        documents = list({jsonio.canonical(document): document for document in documents}.values())
    trajectory = trajectory_of(documents, options.source)
    trajectory.extra = (trajectory.extra or {}) | {slots.TRACE_ID: trace_id}
    return conversations_of(trajectory, trace_id)


def _from_spans(trace: OtelTrace, trace_id: str, lost: set[str], options: Options) -> Staged[list[Conversation]]:
    trajectory = yield from otel_to_atif_in_stages(trace)
    yield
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
