"""The first stage: find each record's trace, and hand the shuffle as few bytes as will do."""

import json
import os
from collections.abc import Iterator
from zlib import crc32

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.ids import content_id
from spanloom.losses import Losses
from spanloom.spans.framing import Frame
from spanloom.spans.layouts import envelope_trace_id, is_envelope, trace_id_of, unwrap
from spanloom_beam import storage
from spanloom_beam.batches import Batch, Ledger, Place
from spanloom_beam.config import Config
from spanloom_beam.read import documents
from spanloom_beam.read.inputs import Split
from spanloom_beam.read.reading import Content, check_unchanged, frames_of
from spanloom_beam.shuffle.spool import Spool, fetch
from spanloom_beam.shuffle.traces import Parcel, Share, encode, legible_id, parse_json
from spanloom_beam.storage.compression import pack

_FLUSH_BYTES = 32 << 20
"""The more of a trace is packed together, the better it packs. Locally that saves nothing, and memory matters."""
_LOCAL_FLUSH_BYTES = 8 << 20
_FLUSH_SHARES = 50_000
_LOCAL_KEYS = [f"{number:03}" for number in range(128)]
"""The direct runner holds every shuffled element in memory, so there many traces share a key."""


def scan(splits: list[Split], config: Config, scratch: str | None) -> Iterator[Parcel | Batch]:
    """`scratch` is a folder that the later stages can read too, on the direct runner; elsewhere None."""
    scanner = _Scanner(config, scratch)
    for split in splits:
        yield from scanner.read(split)
    yield from scanner.flush(progress=sum(split.size for split in splits))


class _Scanner:
    def __init__(self, config: Config, scratch: str | None) -> None:
        self.config, self.is_local = config, scratch is not None
        self.ledger, self.spool = Ledger(config), Spool(scratch)
        self.shares: dict[tuple[str, str, bool], tuple[Share, list[bytes]]] = {}
        self.most_held = _LOCAL_FLUSH_BYTES if self.is_local else _FLUSH_BYTES
        self.held = self.bad_in_a_row = 0
        self.nameless: list[tuple[Frame, bytes]] = []  # The spans with no trace id in the array being read.
        self.nameless_size = 0
        self.array_has_ids = False
        self.array_id: str | None = None  # The trace id on the envelope around that array.

    def read(self, split: Split) -> Iterator[Parcel | Batch]:
        self.split, self.bad_in_a_row = split, 0
        file = split.file
        self.origin = os.fsencode(file.path), file.size, file.version
        try:
            with storage.open_file(file.path) as stream:
                yield from self._read_content(Content(stream, split, self.config.limits))
            check_unchanged(file)
        except Rejected as fault:
            self.ledger.reject_record(fault, Place(file.path))
        except OSError as error:
            if not storage.is_about(error, file.path):
                raise
            self.ledger.reject_record(Rejected(Reason.FILE_UNREADABLE, f"{error.strerror}."), Place(file.path))

    def _read_content(self, content: Content) -> Iterator[Parcel | Batch]:
        split, limits, source = self.split, self.config.limits, self.config.source
        if not split.start:
            if documents.is_other_file(content, split, source):
                self.ledger.tally.count("files_skipped")
                return
            self.ledger.tally.count("files_read")
            content.check_encoding()
        if source == "atif" and not split.start and documents.is_one_document(content, split):
            self._add_trajectory_file(content)
            return
        in_place = self.is_local and not content.is_archive and split.file.version is not None
        in_place = in_place and not storage.is_url(split.file.path)
        array = None
        try:
            for frame in frames_of(content, split, limits, streams=documents.what_streams(content, source)):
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
                    self._add_unusual(frame)
                if self.held > self.most_held or len(self.shares) > _FLUSH_SHARES:
                    yield from self.flush()
        finally:
            self._end_array()

    def _share(self, trace_id: str, *, packed: bool) -> tuple[Share, list[bytes]]:
        key = trace_id, self.split.file.path, packed
        if key not in self.shares:
            self.shares[key] = Share(trace_id, self.origin, []), []
        return self.shares[key]

    def _add(self, trace_id: str, frame: Frame, data: bytes | None) -> None:
        """`data` is the record to carry along, or None if the frame is the record and can be read again."""
        share, records = self._share(trace_id, packed=data is not None)
        share.places += (frame.offset, frame.length, 0 if self.split.start else frame.line)
        if data is None:
            share.size += frame.length
        else:
            share.size += len(data)
            self.held += len(data)
            records.append(data)
        self.bad_in_a_row, self.array_has_ids = 0, True

    def _add_unusual(self, frame: Frame) -> None:
        """Envelopes, other layouts, documents and damage: whatever has to be parsed to be placed."""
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
        if repairs:  # They are made again, and counted, where it is known which row they belong to.
            value = json.loads(frame.data)
        found = unwrap(value) if self.config.source == "spans" else documents.unwrap(value, self.config.source)
        lone = None
        for record in found:
            if isinstance(record, Rejected):
                self._reject(record, frame)
                continue
            data = frame.data if record is value else json.dumps(record).encode() if repairs else jsonio.dumps(record)
            trace_id = trace_id_of(record) if self.config.source == "spans" else documents.trace_id_of(record)
            if trace_id is None:
                lone = frame.array is None and not is_envelope(value) if lone is None else lone
                self._add_nameless(frame, data, lone=lone)
            else:
                self._add_checked(trace_id, frame, data)
        if frame.array is None:
            self._end_array()

    def _add_checked(self, trace_id: str, frame: Frame, data: bytes) -> None:
        if len(trace_id) > (most := self.config.limits.id_length):
            self._reject(Rejected(Reason.ID_TOO_LONG, f"The trace id is longer than limits.id_length ({most})."), frame)
        else:
            self._add(trace_id, frame, data)

    def _add_nameless(self, frame: Frame, data: bytes, *, lone: bool) -> None:
        self.nameless_size += len(data)
        if self.nameless_size > self.config.limits.trace_mb * 1e6:
            self._reject(Rejected(Reason.TRACE_TOO_LARGE, "Spans with no trace id exceed limits.trace_mb."), frame)
        elif lone:
            self._reject(Rejected(Reason.NO_TRACE_ID, "The span has no trace id, and no wrapper gives it one."), frame)
        else:
            self.nameless.append((frame, data))

    def _end_array(self) -> None:
        """Spans with no trace id take their envelope's. Failing that, if none beside them has one, they are a trace."""
        nameless, trace_id = self.nameless, self.array_id
        self.nameless, self.nameless_size, self.array_id = [], 0, None
        if nameless and not (trace_id or self.array_has_ids):
            trace_id = content_id(sorted(content_id(json.loads(data)) for _, data in nameless))
        for frame, data in nameless:
            if trace_id:
                self._add_checked(trace_id, frame, data)
            else:
                self._reject(Rejected(Reason.NO_TRACE_ID, "The span has no trace id, though others near it do."), frame)
        self.array_has_ids = False

    def _add_trajectory_file(self, content: Content) -> None:
        trace_id, data, absorbed = documents.read_trajectory_file(content, self.split)
        self._add(trace_id, Frame(0, self.split.file.size, 1, data), data)
        for path, other in absorbed.items():
            self._share(other, packed=True)[0].absorbed.append(os.fsencode(path))
        if content.fault:
            raise content.fault

    def _reject(self, fault: Rejected, frame: Frame) -> None:
        trace_id, span_id = legible_id(frame.data, "trace_id"), legible_id(frame.data, "span_id")
        if trace_id and span_id and fault.reason is not Reason.NOT_A_SPAN:
            self._share(trace_id, packed=True)[0].lost.append(span_id)
        place = Place(self.split.file.path, frame.offset, frame.length, None if self.split.start else frame.line)
        self.ledger.reject_record(fault, place, frame.data, trace_id)
        self.held += min(len(frame.data), 1 << 16) + 300
        self.bad_in_a_row += 1
        if self.bad_in_a_row == self.config.limits.bad_records_in_a_row:
            detail = f"limits.bad_records_in_a_row records could not be read, so from byte {frame.offset} none was."
            raise Rejected(Reason.FILE_UNREADABLE, detail)

    def flush(self, *, progress: int = 0) -> Iterator[Parcel | Batch]:
        packing = [(share, records) for share, records in self.shares.values() if records]
        blobs = self.spool.stash([pack(encode(records)) for _, records in packing])
        for (share, _), blob in zip(packing, blobs, strict=True):
            share.packed = blob
        by_key: dict[str, list[Share]] = {}
        spans = 0
        for share, _ in self.shares.values():
            spans += len(share.places) // 3
            key = _LOCAL_KEYS[crc32(share.trace_id.encode()) % len(_LOCAL_KEYS)] if self.is_local else share.trace_id
            by_key.setdefault(key, []).append(share)
        self.ledger.tally.count("spans_read", spans)
        self.shares, self.held = {}, 0
        keys = sorted(by_key)
        yield from zip(keys, map(encode, self.spool.stash([encode(by_key[key]) for key in keys])), strict=True)
        batch = self.ledger.close()
        blobs = self.spool.stash([fetch(block.data) for block in batch.blocks])
        yield Batch(
            [block._replace(data=blob) for block, blob in zip(batch.blocks, blobs, strict=True)], batch.tally, progress
        )
