"""Finding each record's trace id, with as little parsing as possible."""

import json
from typing import Any

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.rows.documents import document_trace_id, documents_in
from spanloom.rows.models import FILE_REASONS
from spanloom.spans import otlp, records
from spanloom.spans.framing.frames import EXCERPT, Frame
from spanloom.spans.framing.legible import Legible
from spanloom.spans.layouts import envelope_trace_id, is_envelope, trace_id_of, unwrap
from spanloom.spans.logs import LOGS, may_be_about_a_call
from spanloom_beam.batches import BatchBuilder
from spanloom_beam.read.fragments import Fragments
from spanloom_beam.read.ranges import FileRange
from spanloom_beam.storage import Place

_MOST_LOG_BYTES = 8 << 20


class Keyer:
    """Sends the frames of one file, or of one member of an archive, to their traces or to `rejected/`.

    Args:
        in_place: The next stage can read a frame from the file again, so it need not be copied.
        member: The name in the archive.
    """

    def __init__(
        self, part: FileRange, fragments: Fragments, builder: BatchBuilder, *, in_place: bool, member: str = ""
    ) -> None:
        self._part, self._fragments, self._builder = part, fragments, builder
        self._in_place, self._member = in_place, member
        self._source, self._limits = builder.config.source, builder.config.limits
        self._id_length = self._limits.id_length
        self._spans = self._bytes = self._bad_in_a_row = 0
        self._has_named_store = False

        self._array: int | None = None
        self._array_id: str | None = None  # The trace id on the envelope around that array.
        self._array_has_ids = self._array_has_damage = False
        self._without_id: list[tuple[Frame, bytes]] = []  # Its spans that have no trace id.
        self._without_id_size = 0
        self._latest: str | None = None  # The trace of the last record that was read from an export request.

        self._logs = otlp.LogGroups()  # Those of the export request that is being read.
        self._log_places: dict[tuple[str, str], Frame] = {}
        self._log_request = self._log_bytes = 0

    def add(self, frame: Frame) -> None:
        """Raises `Rejected` if the rest of the file is not worth reading."""
        if frame.array != self._array and not (frame.fault and frame.array is None):
            self._end_array()
            self._array = frame.array
        head = frame.head
        if frame.trace_id and len(frame.trace_id) <= self._id_length:
            self._keep(frame.trace_id, frame, None if self._in_place else frame.data, frame.prefix)
        elif (
            head
            and self._source == "spans"
            and type(trace_id := head.trace_id) is str
            and 0 < len(trace_id) <= self._id_length
            and head.span_id
            and not (head.spans or head.span or head.items or head.traceId or head.spanId or head.start_time_unix_nano)
            and trace_id[-1] != "="
        ):
            self._keep(trace_id, frame, None if self._in_place else frame.data)
        else:
            try:
                self._add_parsed(frame)
            except Rejected as fault:
                self._reject(fault, frame)
            if self._bad_in_a_row >= self._limits.bad_records_in_a_row:
                detail = f"limits.bad_records_in_a_row records could not be read, so from byte {frame.offset} none was."
                raise Rejected(Reason.FILE_UNREADABLE, detail)

    def close(self) -> None:
        self._end_logs()
        self._end_array()
        self._builder.counts.count("spans_read", self._spans)
        self._builder.counts.count("bytes_read", self._bytes)

    def _keep(self, trace_id: str, frame: Frame, data: bytes | None, prefix: bytes = b"") -> None:
        self._fragments.add(trace_id, frame, data, prefix)
        self._latest = trace_id if prefix else None
        self._spans += 1
        self._bytes += frame.length if data is None else len(data)
        self._bad_in_a_row, self._array_has_ids = 0, True

    def _parsed(self, frame: Frame) -> Any:
        """Unrepaired, so that conversion counts the repairs on the right row. Raises `Rejected`."""
        repairs = Losses()
        value = records.parse_json(frame.data, self._limits.depth, repairs)
        return json.loads(frame.data) if repairs else value

    def _add_parsed(self, frame: Frame) -> None:
        """Add a record whose trace id only a full parse can find: an envelope, another layout, or a document."""
        if frame.fault:
            raise frame.fault
        if frame.signal == "metrics":
            self._builder.counts.count("metrics_skipped")
        elif frame.signal == "logs":
            self._add_log(frame)
        elif frame.signal == "spans":
            parsed = records.parse_records([frame.prefix + frame.data], self._limits.depth)
            if parsed.faults:
                raise parsed.faults[0][1]
            if not (trace_id := trace_id_of(parsed.values[0])):
                self._add_without_id(frame, frame.data, lone=False)
            else:
                self._add_checked(trace_id, frame, None if self._in_place else frame.data)
        elif frame.is_shell:
            self._array_id = self._array_id or envelope_trace_id(self._parsed(frame))
        else:
            self._add_contents(frame)

    def _add_contents(self, frame: Frame) -> None:
        repairs = Losses()
        value = records.parse_json(frame.data, self._limits.depth, repairs)
        if repairs:  # Pass it on unrepaired, so that conversion counts the repairs on the right row.
            value = json.loads(frame.data)
        if frame.array is None:
            self._end_array()
        of_spans = self._source == "spans"
        lone = None
        for record in unwrap(value) if of_spans else documents_in(value, self._source):
            if isinstance(record, Rejected):
                self._reject(record, frame, size=frame.length if lone is None else 0)
                lone = False
                continue
            data = frame.data if record is value else json.dumps(record).encode() if repairs else jsonio.dumps(record)
            trace_id = trace_id_of(record) if of_spans else document_trace_id(record)
            if of_spans and type(record.get(LOGS)) is list:
                self._add_log_group(record, frame, data)
            elif trace_id is None:
                lone = frame.array is None and not is_envelope(value) if lone is None else lone
                self._add_without_id(frame, data, lone=lone)
            else:
                lone = False
                self._add_checked(trace_id, frame, None if self._in_place and record is value else data)
        if frame.array is None:
            self._end_array()

    def _add_log(self, frame: Frame) -> None:
        if frame.request != self._log_request:
            self._end_logs()
            self._log_request = frame.request
        if not may_be_about_a_call(frame.data):
            record = None
        elif records.is_protobuf(frame.prefix):
            from spanloom.spans.otlp_protobuf import read_log_record  # Only a run that meets protobuf imports it.

            record = read_log_record(frame.data)
        else:
            record = self._parsed(frame)
        if record and self._log_bytes > _MOST_LOG_BYTES:  # A span's records stay together, which keeps their order.
            is_new = otlp.owner_of(record) not in self._log_places
            if is_new or self._log_bytes > self._limits.record_mb * 1e6:
                self._end_logs()
        if key := self._logs.add(record):
            self._log_places.setdefault(key, frame)
            self._log_bytes += frame.length
            self._latest = key[0]
        else:
            self._builder.counts.count("log_records_skipped")

    def _end_logs(self) -> None:
        logs, places = self._logs, self._log_places
        self._logs, self._log_places, self._log_bytes = otlp.LogGroups(), {}, 0
        for group in logs.records():  # The standard library's encoder keeps what is still to be repaired.
            self._add_log_group(group, places[group["trace_id"], group["span_id"]], json.dumps(group).encode())

    def _add_log_group(self, group: Json, frame: Frame, data: bytes) -> None:
        trace_id = trace_id_of(group)
        if not trace_id or len(trace_id) > self._id_length:
            detail = "The log record of a model call has no usable trace id. Was it logged outside any span?"
            self._reject(Rejected(Reason.NO_TRACE_ID, detail), frame, size=len(data))
            self._builder.counts.count("records_rejected", len(group[LOGS]) - 1 if group[LOGS] else 0)
            return
        self._fragments.add(trace_id, frame, data)
        self._builder.counts.count("log_records_read", len(group[LOGS]))
        self._bytes += len(data)
        self._bad_in_a_row = 0

    def _add_checked(self, trace_id: str, frame: Frame, data: bytes | None) -> None:
        if len(trace_id) > (most := self._id_length):
            fault = Rejected(Reason.ID_TOO_LONG, f"The trace id is longer than limits.id_length ({most}).")
            self._reject(fault, frame, size=len(data or frame.data))
        else:
            self._keep(trace_id, frame, data, frame.prefix)

    def _add_without_id(self, frame: Frame, data: bytes, *, lone: bool) -> None:
        self._without_id_size += len(data)
        if not self._limits.allows_trace(self._without_id_size, len(self._without_id)):
            fault = Rejected(Reason.TRACE_TOO_LARGE, "Spans with no trace id exceed limits.trace_mb or trace_spans.")
            self._reject(fault, frame, size=len(data))
        elif lone:
            self._reject(Rejected(Reason.NO_TRACE_ID, "The span has no trace id, and no wrapper gives it one."), frame)
        else:
            self._without_id.append((frame, data))

    def _end_array(self) -> None:
        """Give spans with no trace id their envelope's. If nothing in the array has one, they form one new trace."""
        without_id, trace_id = self._without_id, self._array_id
        if without_id and not (trace_id or self._array_has_ids):
            trace_id = content_id(sorted(_hash(frame.prefix, data) for frame, data in without_id))
        if trace_id and self._array_has_damage and (without_id or not self._array_has_ids):
            self._fragments.note_lost(trace_id)
        for frame, data in without_id:
            if trace_id:
                self._add_checked(trace_id, frame, data)
            else:
                fault = Rejected(Reason.NO_TRACE_ID, "The span has no trace id, though others near it do.")
                self._reject(fault, frame, size=len(data))
        self._without_id, self._without_id_size, self._array_id = [], 0, None
        self._array_has_ids, self._array_has_damage, self._latest = False, False, None

    def _reject(self, fault: Rejected, frame: Frame, *, size: int | None = None) -> None:
        """`size` is how much of the frame is lost, if not all."""
        size = frame.length if size is None else size
        self._bad_in_a_row += 1
        if fault.reason is Reason.OTHER_STORE:  # Once is enough to say what the file is.
            if self._has_named_store:
                self._builder.counts.count("bytes_rejected", size)
                return
            self._has_named_store = True
        is_protobuf = records.is_protobuf(frame.prefix)
        legible = frame.legible = frame.legible or Legible(b"" if is_protobuf else frame.data)
        if frame.signal == "logs":
            legible.forget_span()
        # A search result or an application's log line names a trace without being part of it.
        if fault.reason not in (Reason.NOT_A_SPAN, Reason.OTHER_STORE) or b'"spanId"' in frame.data:
            self._array_has_damage = self._array_has_damage or frame.array is not None
            for trace_id in legible.trace_ids if size else ():
                self._fragments.note_lost(trace_id, legible.span_id)
        if fault.reason in FILE_REASONS and self._latest and not legible.trace_id:
            self._fragments.note_lost(self._latest)  # What was cut off most likely went on with it.
        line = None if self._part.start else frame.line or None
        place = Place(self._part.file.path, frame.offset, frame.length, line)
        data = b"" if is_protobuf else frame.data
        self._builder.reject_record(in_member(fault, self._member), place, data, legible.trace_id, size=size)
        self._fragments.room -= min(len(data), EXCERPT) + 300


def _hash(prefix: bytes, data: bytes) -> str:
    return content_id(
        records.parse_records([prefix + data], jsonio.MAX_DEPTH).values[0] if prefix else json.loads(data)
    )


def in_member(fault: Rejected, member: str) -> Rejected:
    return Rejected(fault.reason, f"In {member}: {fault.detail}") if member else fault
