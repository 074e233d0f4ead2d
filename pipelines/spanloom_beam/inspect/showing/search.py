"""One trace out of a raw dump. The job's own reader reads it, but only where the trace's id appears."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator

from spanloom import jsonio
from spanloom.convert import ConvertedTrace
from spanloom.outputs import REJECTED
from spanloom.rows.models import Rejection
from spanloom.spans.framing.values import BETWEEN_RECORDS
from spanloom_beam.batches import Batch
from spanloom_beam.config import Config
from spanloom_beam.convert import convert
from spanloom_beam.inspect.runs import read_rejection
from spanloom_beam.read import forms
from spanloom_beam.read.file_reader import FileReader
from spanloom_beam.read.ranges import FileRange, plan_reads
from spanloom_beam.read.records import key_records
from spanloom_beam.shuffle import ClusterShuffle, Keyed, fetch
from spanloom_beam.shuffle.traces import OpenFiles, RawTrace, assemble_traces
from spanloom_beam.storage import Storage

_RANGE_BYTES = 4 << 20
_NEVER_ESCAPED = re.compile(r"[\w.:-]+", re.ASCII)
_HEX = re.compile(r"[0-9a-f]{16}|[0-9a-f]{32}")


def lines_of(batch: Batch, folder: str) -> list[bytes]:
    """A batch's lines for one folder, which must not be compressed."""
    return [line for chunk in batch.chunks if chunk.folder == folder for line in fetch(chunk.data).splitlines()]


def _spellings(trace_id: str) -> set[bytes]:
    """OTLP may spell a hex id in base64. Of that, only letters and digits are the same from every encoder."""
    if not _HEX.fullmatch(trace_id):
        return {trace_id.encode()}
    return {trace_id.encode(), max(re.split(rb"[+/=]", b64encode(bytes.fromhex(trace_id))), key=len)}


def _may_hold(part: FileRange, trace_id: str, config: Config) -> bool:
    """False only if the range can be read and the id is in none of its records."""
    if part.file.version is None:  # A pipe can be read only once.
        return True
    spellings, any_case = _spellings(trace_id), bool(_HEX.fullmatch(trace_id))
    ahead, tail = part.size, b""
    try:
        with Storage(config.beam_options).open_file(part.file.path) as stream:
            content = FileReader(stream, part, config.limits)
            if forms.is_protobuf(content.start) or forms.is_tar(content.start) or forms.is_zip(content.start):
                return True
            while chunk := content.read():
                following = BETWEEN_RECORDS.search(chunk, max(ahead, 0)) if part.stop else None
                text = tail + (chunk[: following.end()] if following else chunk)
                if any(spelling in text for spelling in spellings) or (any_case and trace_id.encode() in text.lower()):
                    return True
                if following:
                    break
                ahead, tail = ahead - len(chunk), text[-2 * max(map(len, spellings)) :]
            return content.fault is not None
    except OSError:
        return True  # Reading it will say why.


def find_trace(trace_id: str, files: Iterable[FileRange], config: Config) -> tuple[RawTrace | None, list[Rejection]]:
    """The trace, and the records of it and the files that could not be read."""
    rejections: list[Rejection] = []

    def parcels(parts: list[FileRange]) -> Iterator[bytes]:
        for found in key_records(parts, config, ClusterShuffle()):
            if isinstance(found, Batch):
                faults = map(read_rejection, lines_of(found, REJECTED))
                rejections.extend(fault for fault in faults if fault.trace_id == trace_id or fault.is_of_file)
            elif found[0] == trace_id:
                yield found[1]

    def read(parts: list[FileRange]) -> RawTrace | None:
        return next(assemble_traces(parcels(parts), config.limits), None)

    parts = [part for task in plan_reads(files, Storage(config.beam_options), task_bytes=_RANGE_BYTES) for part in task]
    if config.source != "spans" or not _NEVER_ESCAPED.fullmatch(trace_id):
        return read(parts), rejections
    likely = {part: _may_hold(part, trace_id, config) for part in parts}
    trace = read([part for part in parts if likely[part]])
    if trace is None and _HEX.fullmatch(trace_id):  # Spans with no trace id get a hash for one, which no file spells.
        trace = read([part for part in parts if not likely[part]])
    return trace, rejections


def ids_and_sessions(text: str, files: list[FileRange], config: Config) -> Iterator[tuple[str, str, str | None]]:
    """The start time, id and session of the traces whose id starts with `text`, or that hold it as a whole value."""

    def parcels(parts: list[FileRange]) -> Iterator[Keyed]:
        return (found for found in key_records(parts, config, ClusterShuffle()) if not isinstance(found, Batch))

    values = {jsonio.dumps(text), json.dumps(text).encode()}
    holding: dict[str, list[bytes]] = {}
    with OpenFiles() as opened:
        for trace_id, parcel in parcels(files):
            if trace_id.startswith(text):
                yield "", trace_id, None
            records = (record for trace in assemble_traces([parcel], config.limits) for record in trace.records(opened))
            if any(value in record.data for record in records for value in values):
                holding[trace_id] = []
    for trace_id, parcel in parcels(files) if holding else ():
        holding.get(trace_id, []).append(parcel)
    for trace_id, held in holding.items():  # Only converting a trace tells which of its values is its session's id.
        converted: list[ConvertedTrace] = []
        list(convert(list(assemble_traces(held, config.limits)), config, each=converted.append))
        for row in (each.conversations[0].row for each in converted):
            yield row.started_at or "", trace_id, row.session_id
