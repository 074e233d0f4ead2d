"""JSON text as records.

JSONL, arrays and pretty-printed values appended to one another are all read the same way: as values with
separators between them. The brackets of a top-level array count as separators, so an array of any size streams, and
damage in it costs one element. The same goes for the array in an envelope such as `{"data": [...]}`.
"""

import re
from collections.abc import Callable, Iterator
from typing import Final, Literal, NamedTuple

from spanloom.errors import Reason, Rejected
from spanloom.spans.framing import requests
from spanloom.spans.framing.cursor import Cursor, lenient_length
from spanloom.spans.framing.frames import EXCERPT, Frame, head_of
from spanloom.spans.framing.legible import Legible

Streams = Literal["values", "arrays", "envelopes"]
"""What is taken apart into records: only the stream itself, top-level arrays too, or also envelopes of spans."""

BETWEEN_RECORDS = re.compile(rb"[}\]]\s{0,30}\n()[{\[]")
"""Where a file may be divided. Inside a JSON value a comma would stand between the two brackets."""

_SEPARATORS: Final = re.compile(rb"(?:[\s,\x1e]++|\xef\xbb\xbf)*+")
_ARRAY_OF_RECORDS: Final = re.compile(rb"\[\s*+(?:\[\s*+){0,3}(?:[{\]]|$)")
_ENVELOPE: Final = re.compile(
    rb'\{\s*+(?:(?!"span_id")%s){0,20}?("data"|"spans")\s*+:\s*+\[(?=\s*+\{)' % requests.SCALAR_MEMBER
)
_FIRST_KEY: Final = re.compile(rb'\{\s*"[^"\n]{1,40}"')


class _Array(NamedTuple):
    offset: int
    line: int
    key: bytes = b""
    """Its quoted name in an envelope."""


class Framer:
    """Reads `read()` until it gives `b""`. `base` is the offset of the first byte that it gives.

    To read one byte range of a JSONL file, `starts_midway` skips to the first place `BETWEEN_RECORDS`, and `stop` ends
    at the first such place that begins at or after that offset.
    """

    def __init__(
        self,
        read: Callable[[], bytes],
        *,
        limit: int,
        base: int = 0,
        starts_midway: bool = False,
        stop: int | None = None,
        streams: Streams = "envelopes",
    ) -> None:
        self._most_arrays, self._envelopes = 0 if streams == "values" else 8, streams == "envelopes"
        self._cursor, self._stop = Cursor(read, limit=limit, base=base), stop
        self._arrays: list[_Array] = []
        if starts_midway:
            self._cursor.seek(BETWEEN_RECORDS, give_up=stop)

    def __iter__(self) -> Iterator[Frame]:
        cursor = self._cursor
        while cursor.fill():
            buffer, at = cursor.buffer, cursor.at
            first, offset = buffer[at], cursor.base + at
            starts_line = first in b"{[" and (at == 0 or buffer[at - 1] == 10)
            if starts_line and self._stop is not None and offset > self._stop and self._ends_range(self._stop):
                break
            if self._envelopes and requests.START.match(buffer, at):
                request = requests.Request(cursor, self._arrays[-1].offset if self._arrays else offset)
                yield from request.frames()
                if request.is_broken_off and not cursor.fill():
                    self._arrays.clear()  # That damage accounts for the missing bracket.
                continue
            if starts_line and first == 123 and not self._arrays:
                size = buffer.find(b"\n", at) - at
                head = head_of(data := buffer[at : at + size]) if 1 < size <= cursor.limit else None
                if head is not None and (head.span_id or not self._opens_envelope()):  # A line of plain JSONL.
                    yield Frame(offset, size, cursor.line, data, head)
                    cursor.at, cursor.line = at + size + 1, cursor.line + 1
                    continue
            if (gap := _SEPARATORS.match(buffer, at)) and gap.end() > at:
                cursor.advance(gap.end())
            elif first == 93 and self._arrays:
                cursor.at += 1
                if (closed := self._arrays.pop()).key:
                    yield self._rest_of_envelope(closed)
            elif len(self._arrays) < self._most_arrays and _ARRAY_OF_RECORDS.match(buffer, at):
                self._arrays.append(_Array(offset, cursor.line))
                cursor.at += 1
            elif opening := self._opens_envelope():
                self._arrays.append(_Array(offset, cursor.line, opening[1]))
                yield Frame(offset, len(opening[0]), cursor.line, opening[0] + b"]}", array=offset, is_shell=True)
                cursor.advance(opening.end())
            else:
                yield self._value()
        if self._arrays:
            fault = Rejected(Reason.FILE_CUT, "A JSON array is never closed.")
            yield Frame(cursor.offset, 0, cursor.line, b"", array=self._arrays[-1].offset, fault=fault)

    def _ends_range(self, stop: int) -> bool:
        cursor = self._cursor
        places = BETWEEN_RECORDS.finditer(cursor.buffer, max(cursor.at - 32, stop - cursor.base, 0), cursor.at + 1)
        return any(place.start(1) == cursor.at for place in places)

    def _opens_envelope(self) -> re.Match[bytes] | None:
        if not self._envelopes or (self._arrays and any(array.key for array in self._arrays)):
            return None
        return _ENVELOPE.match(self._cursor.buffer, self._cursor.at)

    def _rest_of_envelope(self, array: _Array) -> Frame:
        cursor, start = self._cursor, b"{%s:[]" % array.key
        window = start + cursor.ahead(EXCERPT)
        try:
            size = lenient_length(memoryview(window))
        except Rejected, RecursionError:
            size = 0
        if size:
            frame = Frame(cursor.offset, size, cursor.line, window[:size], array=array.offset, is_shell=True)
            cursor.advance(cursor.at + size - len(start))
            return frame
        if size is None and len(window) < EXCERPT:
            return self._pass_over(Rejected(Reason.FILE_CUT, "The file ends inside an envelope, after its spans."))
        return self._pass_over(Rejected(Reason.INVALID_JSON, "What follows the envelope's spans cannot be read."))

    def _value(self) -> Frame:
        cursor = self._cursor
        try:
            if cursor.buffer[cursor.at] not in b"{[" and not self._arrays:
                raise Rejected(Reason.INVALID_JSON, "The line is not a JSON object or array.")
            size = cursor.measure()
        except Rejected as fault:
            return self._pass_over(fault)
        data = cursor.ahead(size)
        array = self._arrays[-1].offset if self._arrays else None
        frame = Frame(cursor.offset, size, cursor.line, data, head_of(data), array)
        cursor.advance(cursor.at + size)
        return frame

    def _pass_over(self, fault: Rejected) -> Frame:
        """Skip a record that cannot be read, up to where the next one most likely starts."""
        cursor, legible = self._cursor, Legible()
        offset, line, excerpt = cursor.offset, cursor.line, cursor.ahead(EXCERPT)
        array = self._arrays[-1].offset if self._arrays else None
        lead = cursor.behind(64).rpartition(b"\n")[2]
        inline = bool(lead.strip(b" \t\xef\xbb\xbf"))
        if excerpt[:1] not in b"{[" and not self._arrays and fault.reason is Reason.INVALID_JSON:
            patterns = [rb"\n()"]
        else:
            patterns = [rb"\n[ \t]{0,%d}()[^\s}\]]" % (0 if inline else len(lead))]
            if self._arrays and lead and not inline:
                patterns.append(rb"\n[ \t]{0,%d}()\]" % (len(lead) - 1))
            if inline and (key := _FIRST_KEY.match(excerpt)):
                patterns.append(rb"\}\s{0,200},?\s{0,200}()" + re.escape(key[0]))
        if self._envelopes:
            patterns.append(requests.INSIDE)
        resumed = cursor.seek(re.compile(b"|".join(patterns)), seen=legible.scan)
        length = cursor.offset - offset
        whole_line = cursor.line == line + 1 and cursor.behind(1) == b"\n" and not self._arrays
        if fault.reason is Reason.FILE_CUT and (resumed or (whole_line and not inline and length > 3)):
            fault = Rejected(Reason.INVALID_JSON, "The record ends before its JSON does.")
        if not resumed or (cursor.line > line and self._arrays and self._arrays[-1].line == line):
            self._arrays.clear()  # This damage accounts for the missing bracket.
        return Frame(offset, length, line, excerpt[:length], array=array, fault=fault, legible=legible)
