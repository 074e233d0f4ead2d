"""The ids that can still be made out in a record that cannot be parsed, so that its traces carry the loss."""

import json
import re
from contextlib import suppress

from spanloom.formats import slots
from spanloom.spans.otlp import as_hex

_QUOTE = rb"""\\{0,7}+["']"""  # The record may be JSON inside a string, or a printed Python object.
_BOX = rb"(?:\{\s*+%s\w{1,20}%s\s*+:\s*+)?" % (_QUOTE, _QUOTE)
_VALUE = rb"""\s*+:\s*+%s(?:%s((?:[^"'\\\n]|\\[u/]){1,1100}+)%s|([0-9]{1,40}+))""" % (_BOX, _QUOTE, _QUOTE)
_TRACE_ID = re.compile(rb"[tT]race_?[iI][dD]" + _QUOTE + _VALUE)
_SPAN_ID = re.compile(rb'"(?:span_id|spanId|_id)"' + _VALUE)
_WRAPPER_ID = re.compile(rb'"id"' + _VALUE)
_ORIGINAL_ID = re.compile(re.escape(slots.ORIGINAL_TRACE_ID.encode()) + rb'"\s*+,\s*+"value"' + _VALUE)
_SHAPED_LIKE_ID = re.compile(rb'"([0-9a-fA-F]{32}|[0-9A-Z]{26}|[\w+/-]{22}==)"')
_MORE_THAN_A_SPAN = re.compile(rb'"(?:spans|body|eventName|event_name|event\.name|spanloom\.logs)"')
_PROTOBUF_ID = re.compile(rb"(?=[\x0a\x4a]\x10(?![ -~]{16})(.{16}))", re.DOTALL)  # A span's field, or a log record's.


def _values(pattern: re.Pattern[bytes], data: bytes) -> list[str]:
    found = []
    for text, digits in pattern.findall(data):
        with suppress(ValueError):
            found.append(json.loads(b'"%s"' % (text or digits)).encode(errors="replace").decode())
    return found


class Legible:
    """Collects ids from a damaged stretch, a piece at a time. An id that no trace has does no harm."""

    def __init__(self, data: bytes = b"") -> None:
        self.trace_id: str | None = None
        """The first that the record names as its trace's."""
        self._traces: set[str] = set()
        self._spans: set[str] = set()
        if data:
            self.scan(data)

    def scan(self, data: bytes) -> None:
        named = _values(_ORIGINAL_ID, data) + _values(_TRACE_ID, data)
        if len(set(named)) > 1:
            self.forget_span()
        if named and not self.trace_id:
            self.trace_id = as_hex(named[0]) if b'"traceId"' in data else named[0]
        named += [each.decode() for each in _SHAPED_LIKE_ID.findall(data)]  # The damage may be in the member's name.
        if b'"spans"' in data:
            named += _values(_WRAPPER_ID, data)
        self._traces.update(named, map(as_hex, named))
        self._spans.update(_values(_SPAN_ID, data)[:50])
        if _MORE_THAN_A_SPAN.search(data):
            self.forget_span()

    def scan_protobuf(self, data: bytes) -> None:
        named = [each.hex() for each in _PROTOBUF_ID.findall(data)]
        self.trace_id = self.trace_id or next(iter(named), None)
        self._traces.update(named)

    def forget_span(self) -> None:
        """More, or other, than one span was lost, so a sound copy of a span does not make up for it."""
        self._spans.add("")

    @property
    def trace_ids(self) -> list[str]:
        return sorted(self._traces)

    @property
    def span_id(self) -> str:
        """Empty unless the record is one span, whose id is legible."""
        return next(iter(self._spans)) if len(self._spans) == 1 else ""
