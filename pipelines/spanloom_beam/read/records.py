"""Finding each record's trace id, with as little parsing as possible, and packing the records for the shuffle."""

import json
import os
from collections.abc import Iterator

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.ids import content_id
from spanloom.losses import Losses
from spanloom.rows.documents import document_trace_id, documents_in
from spanloom.rows.records import legible_id, parse_json
from spanloom.spans.framing import Frame
from spanloom.spans.layouts import envelope_trace_id, is_envelope, trace_id_of, unwrap
from spanloom_beam import storage
from spanloom_beam.batches import Batch, BatchBuilder
from spanloom_beam.config import Config
from spanloom_beam.read import documents
from spanloom_beam.read.file_reader import FileReader, check_unchanged, frames_of
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.shuffle import Keyed, Shuffle, encode, fetch
from spanloom_beam.shuffle.traces import Fragment
from spanloom_beam.storage import Place, Storage
from spanloom_beam.storage.compression import compress_quickly

_MOST_FRAGMENTS = 50_000


def key_records(parts: list[FileRange], config: Config, shuffle: Shuffle) -> Iterator[Keyed | Batch]:
    """One task's records as elements for the shuffle, and batches with its counts and the records it rejected."""
    reader = _RecordReader(config, shuffle)
    for part in parts:
        yield from reader.read(part)
    yield from reader.flush(progress=sum(part.size for part in parts))


class _RecordReader:
    def __init__(self, config: Config, shuffle: Shuffle) -> None:
        self.config, self.shuffle = config, shuffle
        self.builder, self.store = BatchBuilder(config), Storage(config.beam_options)
        self.fragments: dict[tuple[str, str, bool], tuple[Fragment, list[bytes]]] = {}
        self.held = self.bad_in_a_row = 0
        self.without_id: list[tuple[Frame, bytes]] = []  # The spans with no trace id in the array being read.
        self.without_id_size = 0
        self.array_has_ids = False
        self.array_id: str | None = None  # The trace id on the envelope around that array.

    def read(self, part: FileRange) -> Iterator[Keyed | Batch]:
        self.part, self.bad_in_a_row = part, 0
        file = part.file
        self.origin = os.fsencode(file.path), file.size, file.version
        try:
            with self.store.open_file(file.path) as stream:
                yield from self._read_content(FileReader(stream, part, self.config.limits))
            check_unchanged(file, self.store)
        except Rejected as fault:
            self.builder.reject_record(fault, Place(file.path))
        except OSError as error:
            if not self.store.is_about(error, file.path, part.root):
                raise
            self.builder.reject_record(Rejected(Reason.FILE_UNREADABLE, f"{error.strerror}."), Place(file.path))

    def _read_content(self, content: FileReader) -> Iterator[Keyed | Batch]:
        part, limits, source = self.part, self.config.limits, self.config.source
        if not part.start:
            if documents.is_other_file(content, part, source):
                self.builder.counts.count("files_skipped")
                return
            self.builder.counts.count("files_read")
            content.check_encoding()
        if source == "atif" and not part.start and documents.is_one_document(content, part):
            self._add_trajectory_file(content)
            return
        # A record in a plain local file is not copied: the next stage reads it from there.
        in_place = self.shuffle.on_one_machine and not content.is_archive and part.file.version is not None
        in_place = in_place and not storage.is_url(part.file.path)
        array = None
        try:
            for frame in frames_of(content, part, limits, streams=documents.what_streams(content, source)):
                if frame.array != array and not frame.fault:
                    self._end_array()
                    array = frame.array
                head = frame.head
                if (
                    head
                    and source == "spans"
                    and type(trace_id := head.trace_id) is str
                    and 0 < len(trace_id) <= limits.id_length
                    and head.span_id
                    and not (head.spans or head.span or head.items or head.traceId or head.spanId)
                ):
                    self._add(trace_id, frame, None if in_place else frame.data)
                else:
                    self._add_parsed(frame)
                if self.held > self.shuffle.buffer_bytes or len(self.fragments) > _MOST_FRAGMENTS:
                    yield from self.flush()
        finally:
            self._end_array()

    def _fragment(self, trace_id: str, *, packed: bool) -> tuple[Fragment, list[bytes]]:
        key = trace_id, self.part.file.path, packed
        if key not in self.fragments:
            self.fragments[key] = Fragment(trace_id, self.origin, []), []
        return self.fragments[key]

    def _add(self, trace_id: str, frame: Frame, data: bytes | None) -> None:
        """`data` is the record to carry along, or None if the frame is the record and can be read again."""
        fragment, records = self._fragment(trace_id, packed=data is not None)
        fragment.places += (frame.offset, frame.length, 0 if self.part.start else frame.line)
        if data is None:
            fragment.size += frame.length
        else:
            fragment.size += len(data)
            self.held += len(data)
            records.append(data)
        self.bad_in_a_row, self.array_has_ids = 0, True

    def _add_parsed(self, frame: Frame) -> None:
        """Add a record whose trace id only a full parse can find: an envelope, another layout, or a document."""
        repairs, limits = Losses(), self.config.limits
        try:
            if frame.fault:
                raise frame.fault
            value = parse_json(frame.data, limits.depth, repairs)
        except Rejected as fault:
            self._reject(fault, frame)
            return
        if frame.is_shell:
            self.array_id = self.array_id or envelope_trace_id(value)
            return
        if frame.array is None:
            self._end_array()
        if repairs:  # Pass it on unrepaired, so that conversion counts the repairs on the right row.
            value = json.loads(frame.data)
        found = unwrap(value) if self.config.source == "spans" else documents_in(value, self.config.source)
        lone = None
        for record in found:
            if isinstance(record, Rejected):
                self._reject(record, frame)
                continue
            data = frame.data if record is value else json.dumps(record).encode() if repairs else jsonio.dumps(record)
            trace_id = trace_id_of(record) if self.config.source == "spans" else document_trace_id(record)
            if trace_id is None:
                lone = frame.array is None and not is_envelope(value) if lone is None else lone
                self._add_without_id(frame, data, lone=lone)
            else:
                self._add_checked(trace_id, frame, data)
        if frame.array is None:
            self._end_array()

    def _add_checked(self, trace_id: str, frame: Frame, data: bytes) -> None:
        if len(trace_id) > (most := self.config.limits.id_length):
            self._reject(Rejected(Reason.ID_TOO_LONG, f"The trace id is longer than limits.id_length ({most})."), frame)
        else:
            self._add(trace_id, frame, data)

    def _add_without_id(self, frame: Frame, data: bytes, *, lone: bool) -> None:
        self.without_id_size += len(data)
        if self.without_id_size > self.config.limits.trace_mb * 1e6:
            self._reject(Rejected(Reason.TRACE_TOO_LARGE, "Spans with no trace id exceed limits.trace_mb."), frame)
        elif lone:
            self._reject(Rejected(Reason.NO_TRACE_ID, "The span has no trace id, and no wrapper gives it one."), frame)
        else:
            self.without_id.append((frame, data))

    def _end_array(self) -> None:
        """Give spans with no trace id their envelope's. If nothing in the array has one, they form one new trace."""
        without_id, trace_id = self.without_id, self.array_id
        self.without_id, self.without_id_size, self.array_id = [], 0, None
        if without_id and not (trace_id or self.array_has_ids):
            trace_id = content_id(sorted(content_id(json.loads(data)) for _, data in without_id))
        for frame, data in without_id:
            if trace_id:
                self._add_checked(trace_id, frame, data)
            else:
                self._reject(Rejected(Reason.NO_TRACE_ID, "The span has no trace id, though others near it do."), frame)
        self.array_has_ids = False

    def _add_trajectory_file(self, content: FileReader) -> None:
        trace_id, data, absorbed = documents.read_trajectory_file(content, self.part, self.store)
        self._add(trace_id, Frame(0, self.part.file.size, 1, data), data)
        for path, other in absorbed.items():
            self._fragment(other, packed=True)[0].absorbed.append(os.fsencode(path))
        if content.fault:
            raise content.fault

    def _reject(self, fault: Rejected, frame: Frame) -> None:
        trace_id, span_id = legible_id(frame.data, "trace_id"), legible_id(frame.data, "span_id")
        if trace_id and span_id and fault.reason is not Reason.NOT_A_SPAN:
            self._fragment(trace_id, packed=True)[0].lost.append(span_id)
        place = Place(self.part.file.path, frame.offset, frame.length, None if self.part.start else frame.line)
        self.builder.reject_record(fault, place, frame.data, trace_id)
        self.held += min(len(frame.data), 1 << 16) + 300
        self.bad_in_a_row += 1
        if self.bad_in_a_row == self.config.limits.bad_records_in_a_row:
            detail = f"limits.bad_records_in_a_row records could not be read, so from byte {frame.offset} none was."
            raise Rejected(Reason.FILE_UNREADABLE, detail)

    def flush(self, *, progress: int = 0) -> Iterator[Keyed | Batch]:
        held = self.fragments.values()
        carried = [(fragment, records) for fragment, records in held if records]
        payloads = self.shuffle.stash([compress_quickly(encode(records)) for _, records in carried])
        for (fragment, _), payload in zip(carried, payloads, strict=True):
            fragment.packed = payload
        self.builder.counts.count("spans_read", sum(fragment.count for fragment, _ in held))
        yield from self.shuffle.pack((fragment.trace_id, fragment) for fragment, _ in held)
        self.fragments, self.held = {}, 0
        batch = self.builder.close()
        payloads = self.shuffle.stash([fetch(chunk.data) for chunk in batch.chunks])
        blocks = [chunk._replace(data=payload) for chunk, payload in zip(batch.chunks, payloads, strict=True)]
        yield Batch(blocks, batch.counts, progress)
