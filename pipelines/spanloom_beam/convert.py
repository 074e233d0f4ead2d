"""The second stage: read each trace's records, give them to `spanloom.convert`, and count the outcome."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from spanloom.abreast import Staged, abreast
from spanloom.convert import ConvertedTrace, convert_in_stages
from spanloom.errors import Rejected
from spanloom.rows.options import Filter
from spanloom.rows.selection import Verdict, wants_id
from spanloom.spans.layouts import check_trace_id
from spanloom.spans.records import text_of
from spanloom_beam.batches import Batch, BatchBuilder
from spanloom_beam.config import Config
from spanloom_beam.shuffle import Shuffle, fetch
from spanloom_beam.shuffle.traces import FileChanged, OpenFiles, RawTrace, Record, decode_traces

if TYPE_CHECKING:
    from spanloom.joining.posts import Post

_Visit = Callable[[ConvertedTrace], object]
_Send = Callable[["list[Post]"], object]
_LARGE_BYTES = 64 << 20
_ABREAST_BYTES, _ABREAST_TRACES = 200_000, 24
"""How much is converted abreast. Once parsed, more would crowd the code out of the processor's caches."""


def convert(
    traces: list[RawTrace], config: Config, *, each: _Visit | None = None, send: _Send | None = None
) -> Iterator[Batch]:
    """The traces' lines and counts.

    Args:
        each: Called with every trace that was converted, and so was neither filtered out nor rejected.
        send: Called with each trace's posts. Without it, a trace gets the rows that it would have by itself.
    """
    builder = BatchBuilder(config)
    with OpenFiles() as files:
        files.read_ahead(traces)
        for group in _groups(traces):
            abreast([_convert(trace, files, builder, each, send) for trace in group])
    yield builder.close()


def _groups(traces: list[RawTrace]) -> Iterator[list[RawTrace]]:
    start = size = 0
    for at, trace in enumerate(traces):
        if size + trace.size > _ABREAST_BYTES or at - start == _ABREAST_TRACES:
            yield traces[start:at]
            start, size = at, 0
        size += trace.size
    yield traces[start:]


def convert_and_stash(shuffle: Shuffle, traces: list[RawTrace], config: Config) -> Iterator[Batch]:
    """`convert`, but a huge trace's lines wait on disk. Sent from a worker, they would be in memory four times."""
    for batch in convert(traces, config):
        is_large = sum(len(fetch(chunk.data)) for chunk in batch.chunks) > _LARGE_BYTES
        yield batch.stashed(shuffle) if is_large else batch


def work_on_encoded(
    work: Callable[[list[RawTrace], Config], Iterable[Any]], traces: bytes, config: Config
) -> Iterable[Any]:
    """Traces go to a worker as MessagePack, since pickling them takes several times as long."""
    return work(decode_traces(traces), config)


def _as_context(trace: RawTrace, files: OpenFiles, config: Config) -> Staged[list[Post]]:
    """A trace that is not wanted may still be the start of a conversation that is. Nothing of it is counted."""
    with suppress(Rejected):
        context = yield from _read_and_convert(trace, files, BatchBuilder(config), is_wanted=False, among_others=True)
        if context:
            return context.posts
    return []


def _convert(
    trace: RawTrace, files: OpenFiles, builder: BatchBuilder, each: _Visit | None, send: _Send | None
) -> Staged[None]:
    """A trace is counted as exactly one of converted, filtered and rejected."""
    counts, config = builder.counts, builder.config
    if trace.is_refused:
        if send:
            send((yield from _as_context(trace, files, config)))
        return
    if not trace.fragments:
        counts.count("scores_unmatched", len(trace.scores))
        return
    is_wanted = wants_id(trace.trace_id, config.filter)
    among_others = send is not None and (is_wanted or config.links_traces)
    try:
        # Filters never change a gate's share, so a trace that is not wanted is tried too.
        if is_wanted or config.gates.max_rejected_traces < 1:
            converted = yield from _read_and_convert(
                trace, files, builder, is_wanted=is_wanted, among_others=among_others
            )
        else:
            converted = ConvertedTrace(posts=(yield from _as_context(trace, files, config)) if among_others else [])
    except Rejected as fault:
        converted = ConvertedTrace(rejection=fault)
    if converted is None:
        return
    builder.judge_trace(converted)
    if send:
        send(converted.posts)
    if not is_wanted:
        converted = ConvertedTrace()
    counts.count("traces")
    builder.count_selection(converted)
    if converted.rejection:
        builder.reject_trace(converted.rejection, trace.trace_id, trace.places())
    elif converted.conversations:
        builder.add_trace(converted)
        if each:
            each(converted)
    else:
        counts.count("traces_filtered")


def _read_and_convert(
    trace: RawTrace, files: OpenFiles, builder: BatchBuilder, *, is_wanted: bool, among_others: bool
) -> Staged[ConvertedTrace | None]:
    """None if no record could be parsed: each is then rejected by itself, and there is no trace to count."""
    config = builder.config
    if config.source == "spans":
        check_trace_id(trace.trace_id)
    config.limits.check_trace_size(trace.size, trace.count)
    records = _read(trace, files, builder)
    lost = [span_id for fragment in trace.fragments for span_id in fragment.lost or ()]
    data = [record.data for record in records]
    run = partial(convert_in_stages, data, trace_id=trace.trace_id, lost_span_ids=lost, scores=trace.scores)
    yield
    converted = yield from (
        run(config, among_others=among_others) if is_wanted else _tried(run, config, as_context=among_others)
    )
    yield
    parsed = converted.records
    builder.counts.count("spans_duplicate", parsed.duplicates)
    for position, fault in parsed.faults:
        place = records[position].place
        size = min(place.length or 0, len(data[position]))
        builder.counts.count("spans_read", -1)
        builder.counts.count("bytes_read", -size)
        builder.reject_record(fault, place, text_of(data[position]), trace.trace_id, size=size)
    return None if not parsed.values and len(parsed.faults) == len(records) else converted


def _tried(run: Callable[..., Staged[ConvertedTrace]], config: Config, *, as_context: bool) -> Staged[ConvertedTrace]:
    """A trace that is not wanted, with the verdict or the rejection that it would have in a run with no filter."""
    if as_context and (context := (yield from run(config, among_others=True, is_wanted=False))).posts:
        context.verdict = None if context.elsewhere else Verdict([], None, [])
        return context
    # Context that fails does not say why.
    return (yield from run(config.model_copy(update={"filter": Filter(), "to": [], "tags": False, "redact": False})))


def _read(trace: RawTrace, files: OpenFiles, builder: BatchBuilder) -> list[Record]:
    try:
        records = trace.records(files)
        files.check(trace)
    except FileChanged as fault:
        builder.note_damage(fault.path)
        raise
    return records
