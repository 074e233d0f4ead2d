"""OTLP protobuf as records: bare requests in a row, or each after a 4-byte length, as the collector's files have them.

Only the three messages around the records are taken apart here, so that a request of any size streams and damage
costs one record. They have the same shape for traces, logs and metrics: field 1 describes, and field 2 repeats.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from spanloom.errors import Reason, Rejected
from spanloom.spans import records
from spanloom.spans.framing.cursor import LOOKAHEAD, Cursor
from spanloom.spans.framing.frames import AwaitingResource, Frame, Signal
from spanloom.spans.framing.legible import Legible
from spanloom.spans.logs import may_be_about_a_call
from spanloom.spans.otlp_protobuf import identify, resource_attributes

_DESCRIPTION, _REPEATED, _SCHEMA_URL = 0x0A, 0x12, 0x1A
_OLD_SCOPES = 1000 << 3 | 2  # Where OTLP 0.15 to 0.18 kept `instrumentation_library_spans`.
_FIELD = re.compile(rb"(\xc2\x3e|[\x0a\x12\x1a])([\x80-\xff]{0,5}[\x00-\x7f])")


class _Gap:
    """What can be made out in bytes that are passed over."""

    def __init__(self, start: int) -> None:
        self.start, self.may_hold_a_call = start, False
        self._legible, self._unread = Legible(), bytearray()

    def add(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > LOOKAHEAD:
            self.legible()

    def legible(self) -> Legible:
        self._legible.scan_protobuf(data := bytes(self._unread))
        self.may_hold_a_call = self.may_hold_a_call or may_be_about_a_call(data)
        del self._unread[:-20]  # An id may lie across two pieces.
        return self._legible


class ProtobufFramer:
    """Reads `read()` until it gives `b""`."""

    def __init__(self, read: Callable[[], bytes], *, limit: int) -> None:
        self._cursor = Cursor(read, limit=limit)
        self._resource = AwaitingResource(records.prefix_for({}, is_protobuf=True), limit)
        self._signal: Signal | None = None
        self._request = 0
        self._is_cut = False
        self._effort = 0  # How many more bytes may be tried as records while salvaging, which keeps that linear.

    def __iter__(self) -> Iterator[Frame]:
        cursor = self._cursor
        has_lengths = cursor.ahead(1) != b"\x0a"
        while cursor.fill():
            self._request, end = cursor.offset, None
            if has_lengths:
                length = cursor.ahead(5)
                if len(length) < 4 or (any(length[:4]) and length[4:] != b"\x0a"):
                    yield from self._pass_over(None, _cut() if len(length) < 5 else _lost_track())
                    return
                cursor.at += 4
                end = cursor.offset + int.from_bytes(length[:4])
            try:
                while cursor.offset < end if end else cursor.fill():
                    if not end:  # Nothing shows where a bare request ends, so each resource counts as one.
                        self._request = cursor.offset
                    tag, stop = self._field(end)
                    if tag != _DESCRIPTION:
                        raise _damaged()
                    yield from self._resource_entry(stop)
                    if self._is_cut:
                        return
            except Rejected as fault:
                is_cut = fault.reason is Reason.FILE_CUT
                yield from self._pass_over(end, fault if end or is_cut else _lost_track())
                if is_cut:
                    return

    def _field(self, end: int | None) -> tuple[int, int]:
        """Read a field's tag and length, and give the tag and where the field ends. Raises `Rejected`."""
        cursor = self._cursor
        cursor.fill()
        if not (field := _FIELD.match(cursor.buffer, cursor.at)):
            raise _cut() if len(cursor.buffer) - cursor.at < 4 else _damaged()
        size = 0
        for byte in reversed(field[2]):
            size = size << 7 | byte & 127
        stop = cursor.base + field.end() + size
        if end is not None and stop > end:
            raise _damaged()
        cursor.at = field.end()
        return field[1][0] if len(field[1]) == 1 else _OLD_SCOPES, stop

    def _content(self, stop: int) -> bytes:
        """The bytes from here to `stop`, without moving. Raises `Rejected`."""
        size = stop - self._cursor.offset
        if size > self._cursor.limit:
            raise self._cursor.too_large()
        if len(data := self._cursor.ahead(size)) < size:
            raise _cut()
        return data

    def _resource_entry(self, end: int) -> Iterator[Frame]:
        cursor, has_resource = self._cursor, False
        self._signal = None
        try:
            while cursor.offset < end:
                tag, stop = self._field(end)
                if tag in (_REPEATED, _OLD_SCOPES):
                    yield from self._scope_entry(stop)
                elif tag == _DESCRIPTION and not has_resource:
                    data, has_resource = self._content(stop), True
                    prefix = records.prefix_for(resource_attributes(data), is_protobuf=True)
                    yield from self._resource.found(prefix, Frame(cursor.offset, len(data), 0, b""))
                    cursor.at += len(data)
                else:
                    self._skip_text(tag == _SCHEMA_URL, stop)
        except Rejected as fault:
            yield from self._salvage(end, fault)
        yield from self._resource.close()

    def _scope_entry(self, end: int) -> Iterator[Frame]:
        cursor = self._cursor
        while cursor.offset < end:
            tag, stop = self._field(end)
            if tag != _REPEATED:
                self._skip_text(tag != _OLD_SCOPES, stop)
            elif frame := self._record(stop):
                yield from self._resource.add(frame)
            else:
                raise _damaged()

    def _skip_text(self, is_expected: bool, stop: int) -> None:
        """Skip a scope or a schema URL, unless a damaged tag or length has made it swallow records."""
        data, legible = self._content(stop), Legible()
        legible.scan_protobuf(data)
        if not is_expected or legible.trace_id:
            raise _damaged()
        self._cursor.at += len(data)

    def _record(self, stop: int) -> Frame | None:
        """The record from here to `stop`, if it is sound."""
        cursor, data = self._cursor, self._content(stop)
        found = identify(data)
        if not found or found[0] != (self._signal or found[0]):
            return None
        frame = Frame(cursor.offset, len(data), 0, data, None, self._request)
        frame.signal = self._signal = found[0]
        frame.request, frame.trace_id = self._request, found[1]
        cursor.at += len(data)
        return frame

    def _salvage(self, end: int, fault: Rejected) -> Iterator[Frame]:
        """Read the rest of a resource's records without trusting the lengths around them: any byte may start one."""
        cursor, gap, is_first = self._cursor, _Gap(self._cursor.offset), True
        self._effort = 4 * cursor.limit
        while cursor.offset < end and cursor.fill():
            if frame := self._record_here(end):
                if is_first or gap.legible().trace_id:
                    yield from self._report(fault, gap, frame.offset)
                yield from self._resource.add(frame)
                gap, is_first = _Gap(cursor.offset), False
                continue
            at, stop = cursor.at, min(len(cursor.buffer), end - cursor.base)
            following = cursor.buffer.find(b"\x12", at + 1, stop)
            cursor.at = following if following > 0 else stop
            gap.add(cursor.buffer[at : cursor.at])
            self._effort += 64 * (cursor.at - at)
        self._is_cut = cursor.offset < end
        if self._is_cut or is_first or gap.legible().trace_id:
            yield from self._report(_cut() if self._is_cut else fault, gap, cursor.offset)

    def _record_here(self, end: int) -> Frame | None:
        """The span or log record whose field starts here. If there is none, the cursor stays."""
        cursor, offset = self._cursor, self._cursor.offset
        if cursor.buffer[cursor.at] != _REPEATED or self._effort < 0:
            return None
        with suppress(Rejected):
            stop = self._field(end)[1]
            self._effort -= min(stop - offset, cursor.limit)
            data, legible = self._content(stop), Legible()
            legible.scan_protobuf(data[:64] + data[-128:])
            # An attribute's value can pass for a metric or a bare log record, but it holds no trace id.
            if legible.trace_id and (found := identify(data)) and found[0] != "metrics":
                self._signal, self._effort = found[0], self._effort + len(data)
                return self._record(stop)
        cursor.at = offset - cursor.base
        return None

    def _report(self, fault: Rejected, gap: _Gap, end: int) -> list[Frame]:
        """Nothing, if only metrics or other logs were lost."""
        legible = gap.legible()
        is_other_log = self._signal == "logs" and not gap.may_hold_a_call and fault.reason is not Reason.FILE_CUT
        if is_other_log or self._signal == "metrics":
            return []
        return [Frame(gap.start, end - gap.start, 0, b"", array=self._request, fault=fault, legible=legible)]

    def _pass_over(self, end: int | None, fault: Rejected) -> list[Frame]:
        """Give up on the rest of the request, or of the file."""
        cursor, gap = self._cursor, _Gap(self._cursor.offset)
        while (end is None or cursor.offset < end) and cursor.fill():
            gap.add(data := cursor.ahead(LOOKAHEAD if end is None else min(LOOKAHEAD, end - cursor.offset)))
            cursor.at += len(data)
        self._signal = None
        return self._report(fault, gap, cursor.offset)


def _cut() -> Rejected:
    return Rejected(Reason.FILE_CUT, "The file ends inside a protobuf message. What precedes the cut was read.")


def _damaged() -> Rejected:
    return Rejected(Reason.INVALID_PROTOBUF, "The export request is damaged here.")


def _lost_track() -> Rejected:
    return Rejected(Reason.FILE_UNREADABLE, "No OTLP protobuf request starts here, so the rest was not read.")
