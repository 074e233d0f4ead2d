"""Cut a stream of bytes into records, in bounded memory.

JSONL, arrays and pretty-printed values appended to one another are all read the same way: as values with
separators between them. The brackets of a top-level array count as separators, so an array of any size streams, and
damage in it costs one element. The same goes for the array in an envelope such as `{"data": [...]}`.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from spanloom.errors import Reason, Rejected


class Head(msgspec.Struct, gc=False):
    """The top-level members that tell a plain span from a record that needs a closer look. The rest is skipped."""

    trace_id: Any = None
    span_id: Any = None
    spans: msgspec.Raw = msgspec.Raw()
    span: msgspec.Raw = msgspec.Raw()
    items: msgspec.Raw = msgspec.Raw()
    traceId: Any = None
    spanId: Any = None


class Frame(NamedTuple):
    """A record, or the place where one could not be read."""

    offset: int
    length: int
    line: int
    """Counted from where reading started."""
    data: bytes
    """The record; of one that could not be read, only the start."""
    head: Head | None = None
    array: int | None = None
    """The offset of the top-level array that it is in."""
    fault: Rejected | None = None
    is_shell: bool = False
    """`data` is an envelope with no spans in it: the members before its array, or those after."""


Streams = Literal["values", "arrays", "envelopes"]
"""What is taken apart into records: only the stream itself, top-level arrays too, or also envelopes of spans."""

_LOOKAHEAD = 1 << 18
_EXCERPT = 1 << 16
_SEPARATORS = re.compile(rb"(?:[\s,\x1e]++|\xef\xbb\xbf)*+")
_ARRAY_OF_RECORDS = re.compile(rb"\[\s*+(?:\[\s*+){0,3}(?:[{\]]|$)")
_SCALAR_MEMBER = rb'"(?!span_id")\w{1,40}"\s*+:\s*+(?:"[^"\\\n]{0,2000}+"|[\w.+-]++)\s*+,\s*+'
_ENVELOPE = re.compile(rb'\{\s*+(?:%s){0,20}?("data"|"spans")\s*+:\s*+\[(?=\s*+\{)' % _SCALAR_MEMBER)
_FIRST_KEY = re.compile(rb'\{\s*"[^"\n]{1,40}"')
_LINE_OF_RECORD = re.compile(rb"\n()[{\[]")
_NEXT_LINE = re.compile(rb"\n()")
_HALF_A_TOKEN = re.compile(r"[\w\\.+-]{0,9}")
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_SKIM_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)

_skim = msgspec.json.Decoder(Head).decode
_skip = msgspec.json.Decoder(msgspec.Raw).decode
_lenient = json.JSONDecoder(parse_int=len).raw_decode


class _Array(NamedTuple):
    offset: int
    line: int
    key: bytes = b""
    """Its quoted name in an envelope."""


class Framer:
    """Reads `read()` until it gives `b""`.

    With `offset` and `stop` it reads one byte range of a JSONL file: the records whose lines start in that range.
    `read` must then begin one byte before a non-zero `offset`.
    """

    def __init__(
        self,
        read: Callable[[], bytes],
        *,
        limit: int,
        offset: int = 0,
        stop: int | None = None,
        streams: Streams = "envelopes",
    ) -> None:
        self._most_arrays, self._envelopes = 0 if streams == "values" else 8, streams == "envelopes"
        self._read, self._limit, self._stop = read, limit, stop
        self._buffer, self._at, self._base = b"", 0, max(offset - 1, 0)
        self._line, self._ended = 1, False
        self._arrays: list[_Array] = []
        if offset:
            self._seek(_LINE_OF_RECORD, give_up=stop)

    def _fill(self, wanted: int) -> None:
        """Have `wanted` bytes ahead, if the stream has them. A little of what is behind is kept to see indentation."""
        have = len(self._buffer) - self._at
        if have >= wanted or self._ended:
            return
        dropped = max(self._at - 64, 0)
        chunks = [self._buffer[dropped:]]
        while have < wanted + _LOOKAHEAD and not self._ended:
            chunks.append(self._read())
            have += len(chunks[-1])
            self._ended = not chunks[-1]
        self._buffer, self._at, self._base = b"".join(chunks), self._at - dropped, self._base + dropped

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count(b"\n", self._at, to)
        self._at = to

    def _seek(self, pattern: re.Pattern[bytes], *, give_up: int | None = None) -> bool:
        """Move to the last group of the pattern's next match, or to the end."""
        while True:
            self._fill(_LOOKAHEAD)
            if match := pattern.search(self._buffer, self._at):
                self._advance(match.start(match.lastindex or 0))
                return True
            if self._ended or (give_up is not None and self._base + self._at >= give_up):
                self._advance(len(self._buffer))
                self._ended = True
                return False
            self._advance(len(self._buffer) - 128)

    def __iter__(self) -> Iterator[Frame]:
        while True:
            self._fill(_LOOKAHEAD)
            buffer, at = self._buffer, self._at
            if at == len(buffer):
                break
            first, offset = buffer[at], self._base + at
            if first in b"{[" and (at == 0 or buffer[at - 1] == 10):
                if self._stop is not None and offset >= self._stop:
                    return
                if first == 123 and not self._arrays and 1 < (size := buffer.find(b"\n", at) - at) <= self._limit:
                    data = buffer[at : at + size]
                    head = _head_of(data)
                    if head is not None and (head.span_id or not self._opens_envelope()):  # A line of plain JSONL.
                        yield Frame(offset, size, self._line, data, head)
                        self._at, self._line = at + size + 1, self._line + 1
                        continue
            if (gap := _SEPARATORS.match(buffer, at)) and gap.end() > at:
                self._advance(gap.end())
            elif first == 93 and (self._arrays or self._stop is not None):
                self._at += 1
                if self._arrays and (closed := self._arrays.pop()).key:
                    yield self._rest_of_envelope(closed)
            elif len(self._arrays) < self._most_arrays and _ARRAY_OF_RECORDS.match(buffer, at):
                self._arrays.append(_Array(offset, self._line))
                self._at += 1
            elif opening := self._opens_envelope():
                self._arrays.append(_Array(offset, self._line, opening[1]))
                yield Frame(offset, len(opening[0]), self._line, opening[0] + b"]}", array=offset, is_shell=True)
                self._advance(opening.end())
            else:
                yield self._value()
        if self._arrays:
            fault = Rejected(Reason.FILE_CUT, "The file ends inside a JSON array.")
            yield Frame(self._base + self._at, 0, self._line, b"", fault=fault)

    def _opens_envelope(self) -> re.Match[bytes] | None:
        if not self._envelopes or (self._arrays and any(array.key for array in self._arrays)):
            return None
        return _ENVELOPE.match(self._buffer, self._at)

    def _rest_of_envelope(self, array: _Array) -> Frame:
        start = b"{%s:[]" % array.key
        window = start + self._buffer[self._at : self._at + _EXCERPT]
        try:
            size = _lenient_length(memoryview(window))
        except (Rejected, RecursionError):
            size = 0
        if size:
            frame = Frame(self._base + self._at, size, self._line, window[:size], array=array.offset, is_shell=True)
            self._advance(self._at + size - len(start))
            return frame
        if size is None and len(window) < _EXCERPT:
            return self._pass_over(Rejected(Reason.FILE_CUT, "The file ends inside an envelope, after its spans."))
        return self._pass_over(Rejected(Reason.INVALID_JSON, "What follows the envelope's spans cannot be read."))

    def _value(self) -> Frame:
        try:
            size = self._measure()
        except Rejected as fault:
            return self._pass_over(fault)
        data = self._buffer[self._at : self._at + size]
        array = self._arrays[-1].offset if self._arrays else None
        frame = Frame(self._base + self._at, size, self._line, data, _head_of(data), array)
        self._advance(self._at + size)
        return frame

    def _measure(self) -> int:
        """The length of the value that starts here."""
        if self._buffer[self._at] not in b"{[" and not self._arrays:
            raise Rejected(Reason.INVALID_JSON, "The line is not a JSON object or array.")
        window = 1 << 14
        measure = _strict_length
        while True:
            self._fill(window)
            try:
                size = measure(memoryview(self._buffer)[self._at : self._at + window])
            except RecursionError:
                raise Rejected(Reason.NESTING_TOO_DEEP, "The record is nested deeper than limits.depth.") from None
            except msgspec.DecodeError:  # NaN and lone surrogates are repaired later; anything else fails again.
                measure = _lenient_length
                continue
            if size is None and self._ended and self._at + window >= len(self._buffer):
                raise Rejected(Reason.FILE_CUT, "The file ends in the middle of a record.")
            if (size or window) > self._limit:
                detail = f"The record is larger than limits.record_mb ({self._limit / 1e6:g} MB)."
                raise Rejected(Reason.RECORD_TOO_LARGE, detail)
            if size is not None:
                return size
            window = min(window * 4, self._limit + 1)

    def _pass_over(self, fault: Rejected) -> Frame:
        """Skip a record that cannot be read, up to where the next one most likely starts."""
        buffer, at, line = self._buffer, self._at, self._line
        offset, excerpt = self._base + at, buffer[at : at + _EXCERPT]
        lead = buffer[max(at - 64, 0) : at].rpartition(b"\n")[2]
        inline = bool(lead.strip(b" \t\xef\xbb\xbf"))
        patterns = [rb"\n[ \t]{0,%d}()[^\s}\]]" % (0 if inline else len(lead))]
        if self._arrays and lead and not inline:
            patterns.append(rb"\n[ \t]{0,%d}()\]" % (len(lead) - 1))
        if inline and (key := _FIRST_KEY.match(excerpt)):
            patterns.append(rb"\}\s*,?\s*()" + re.escape(key[0]))
        is_text = excerpt[:1] not in b"{[" and not self._arrays and fault.reason is Reason.INVALID_JSON
        resumed = self._seek(_NEXT_LINE if is_text else re.compile(b"|".join(patterns)))
        length = self._base + self._at - offset
        whole_line = self._line == line + 1 and self._buffer[self._at - 1 : self._at] == b"\n" and not self._arrays
        if fault.reason is Reason.FILE_CUT and (resumed or (whole_line and not inline and length > 3)):
            fault = Rejected(Reason.INVALID_JSON, "The record ends before its JSON does.")
        if not resumed or (self._line > line and self._arrays and self._arrays[-1].line == line):
            self._arrays.clear()  # This damage accounts for the missing bracket.
        return Frame(offset, length, line, excerpt[:length], fault=fault)


def _head_of(data: bytes) -> Head | None:
    try:
        return _skim(data)
    except _SKIM_ERRORS:
        return None


def _strict_length(window: memoryview) -> int | None:
    """None if the value does not end in the window. msgspec says where a value ends only by way of its error."""
    try:
        return len(_skip(window))
    except msgspec.DecodeError as error:
        if trailing := _TRAILING.search(str(error)):
            return len(window[: int(trailing[1]) - 1].tobytes().rstrip())
        if "truncated" in str(error):
            return None
        raise


def _lenient_length(window: memoryview) -> int | None:
    text = str(window, "latin-1")  # One character a byte, so that positions carry over.
    try:
        return _lenient(text)[1]
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or _HALF_A_TOKEN.fullmatch(text, error.pos):
            return None
        raise Rejected(
            Reason.INVALID_JSON, f"{error.msg.removesuffix(' at')} at byte {error.pos} of the record."
        ) from None
