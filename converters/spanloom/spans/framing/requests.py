"""An OTLP/JSON export request as records: each span, log record or metric is cut out without being parsed.

A request nests as `{"resourceSpans": [{"resource": ..., "scopeSpans": [{"spans": [...]}]}]}`. Attributes are lists of
pairs, so a user's names never appear as members. After damage, the next of OTLP's own names shows where reading is.
"""

import re
from collections.abc import Iterator
from typing import Final

import msgspec

from spanloom import jsonio
from spanloom.errors import Reason, Rejected
from spanloom.losses import Losses
from spanloom.spans import otlp, records
from spanloom.spans.framing.cursor import Cursor
from spanloom.spans.framing.frames import EXCERPT, AwaitingResource, Frame, Signal, head_of, marks_of
from spanloom.spans.framing.legible import Legible
from spanloom.spans.logs import may_be_about_a_call

# How deep reading is. An even level is among an object's members, and an odd one among an array's elements.
_OUTSIDE: Final = -1
_REQUEST: Final = 0
_RESOURCE: Final = 2
_SCOPE: Final = 4
_RECORDS: Final = 5
_NAMES: dict[Signal, tuple[tuple[str, ...], ...]] = {
    "spans": otlp.SPAN_PATH,
    "logs": otlp.LOG_PATH,
    "metrics": otlp.METRIC_PATH,
}
_LISTS: dict[bytes, tuple[int, Signal]] = {
    name.encode(): (2 * step, signal)
    for signal, path in _NAMES.items()
    for step, names in enumerate(path)
    for name in names
}
"""For each member that leads to records, the level that it belongs at and what the records are."""


def _names_at(level: int) -> bytes:
    return b"|".join(name for name, (own, _) in _LISTS.items() if own == level)


SCALAR_MEMBER: bytes = rb'"\w{1,40}"\s*+:\s*+(?:"[^"\\\n]{0,2000}+"|[\w.+-]++)\s*+,\s*+'
_RESOURCE_MEMBER: Final = rb'"resource"\s*+:\s*+\{\s*+"attributes"\s*+:\s*+\[\s*+\{\s*+"key"'
_OPENING: Final = rb'\{\s*+(?:"(?:result|trace)"\s*+:\s*+\{\s*+)?"(?:%s)"\s*+:\s*+\[' % _names_at(_REQUEST)
_IN_RESOURCE: Final = rb'%s|"(?:%s)"\s*+:\s*+\[' % (_RESOURCE_MEMBER, _names_at(_RESOURCE))
_OF_RESOURCES: Final = re.compile(rb"\[\s*+\{\s*+(?:%s)" % _IN_RESOURCE)

START: re.Pattern[bytes] = re.compile(
    rb'%s|\{\s*+"[^"]{7,20}+"\s*+:\s*+%s|%s' % (_OPENING, _OF_RESOURCES.pattern, _IN_RESOURCE)
)
"""The start of a request, even under a damaged name, or a place in one where reading can begin."""
INSIDE: bytes = rb"[{,]\s{0,200}()(?:%s)" % _IN_RESOURCE
"""A pattern that finds such a place in a request whose start is lost."""

_FIRST_OF_RECORD: Final = (
    rb"trace_?[iI]d|span_?[iI]d|parent_?[sS]pan_?[iI]d|name|kind|flags|attributes|body|status"
    rb"|\w{0,9}[tT]ime_?[uU]nix_?[nN]ano|severity\w{4,7}|event_?[nN]ame|events|links|dropped\w{1,20}|trace_?[sS]tate"
)
_LANDMARK: Final = re.compile(
    rb'\n()[{\[]|()%s|()"(?:resource|%s|%s)"\s*+:\s*+[{\[]|()\{\s*+"(?:%s)"'
    % (_OPENING, _names_at(_RESOURCE), _names_at(_SCOPE), _FIRST_OF_RECORD)
)
_NEXT_LINE, _NEXT_REQUEST, _MEMBER_OF_REQUEST = 1, 2, 3
_NEW_REQUEST: Final = re.compile(_OPENING)
_GAP: Final = re.compile(rb"[\s,]*+")
_NAME: Final = re.compile(rb'"([^"\n]{0,200}+)"\s*+:\s*+')
_LIST_OF_OBJECTS: Final = re.compile(rb"\[\s*+\{")
_AFTER_RECORD: Final = re.compile(rb'\s*+(?:\]|,\s*+(?!")|$)|\s*?\n')
_CLOSED: Final = re.compile(rb"(?:\][^\[\]]{0,300}\}\s*+){3}[\s,}\]]*+$")
_PLAIN_ID: Final = re.compile(rb'\{\s*+"traceId"\s*+:\s*+"([0-9a-f]{32})"')
_ID_MEMBER: Final = re.compile(rb'"traceId"\s*+:')


class Request:
    """Reads one request from a cursor that is at `START`, and leaves the cursor after it."""

    def __init__(self, cursor: Cursor, array: int) -> None:
        self._cursor, self._array, self._start = cursor, array, cursor.offset
        self._resource = AwaitingResource(records.prefix_for({}), cursor.limit)
        self._signal: Signal = "spans"
        self._wrappers = 0
        self._level = _RESOURCE
        self.is_broken_off = False
        """Damage hid the request's end."""
        if cursor.buffer[cursor.at] == 123:
            self._level, cursor.at = _REQUEST, cursor.at + 1

    def frames(self) -> Iterator[Frame]:
        while self._level != _OUTSIDE:
            try:
                ready = self._step()
            except Rejected as fault:
                ready = self._pass_over(fault)
            yield from ready
        yield from self._resource.close()

    def _step(self) -> list[Frame]:
        cursor, level = self._cursor, self._level
        while cursor.fill() and (gap := _GAP.match(cursor.buffer, cursor.at)) and gap.end() > cursor.at:
            cursor.advance(gap.end())
            if cursor.at + EXCERPT < len(cursor.buffer):
                break
        if cursor.at == len(cursor.buffer) or (cursor.buffer[cursor.at - 1] == 10 and self._is_next_record()):
            self._level, self.is_broken_off = _OUTSIDE, True
            return self._damaged(_cut(), cursor.offset, cursor.line, b"", Legible())
        first = cursor.buffer[cursor.at]
        if first == (93 if level % 2 else 125):
            cursor.at += 1
            if level == _REQUEST and self._wrappers:
                self._wrappers -= 1
            else:
                self._level -= 1
            return self._resource.close() if level == _RESOURCE else []
        if level % 2 == 0:
            return self._member()
        if level == _RECORDS:
            return self._record()
        if first != 123:
            raise _misplaced()
        self._level, cursor.at = level + 1, cursor.at + 1
        return []

    def _is_next_record(self) -> bool:
        """Whether what starts this line follows a request that was cut, rather than continuing it."""
        cursor = self._cursor
        if cursor.buffer[cursor.at] != 123:
            return False
        return cursor.behind(32).rstrip()[-1:] in (b"}", b"]") or bool(_NEW_REQUEST.match(cursor.buffer, cursor.at))

    def _member(self) -> list[Frame]:
        cursor, level = self._cursor, self._level
        if not (member := _NAME.match(cursor.buffer, cursor.at)):
            raise _misplaced()
        name, start = member[1], member.end()
        first = cursor.buffer[start : start + 1]
        own_level, signal = _LISTS.get(name, (_OUTSIDE, self._signal))
        if first == b"[" and (own_level == level or (level == _REQUEST and _OF_RESOURCES.match(cursor.buffer, start))):
            self._level, self._signal = level + 1, signal
            cursor.advance(start + 1)
            return []
        if level == _REQUEST and first == b"{" and name in (b"result", b"trace"):
            self._wrappers += 1
            cursor.advance(start + 1)
            return []
        if name in (b"traceId", b"trace_id") and level != _REQUEST:
            raise _misplaced()
        if level != _REQUEST and _LIST_OF_OBJECTS.match(cursor.buffer, start):  # Records, under a damaged name.
            raise _misplaced()
        cursor.advance(start)
        data = cursor.ahead(cursor.measure())
        ready = []
        if level == _RESOURCE and name == b"resource" and self._signal == "spans":
            attributes = otlp.attributes_of(records.parse_json(data, jsonio.MAX_DEPTH, Losses()))
            place = Frame(cursor.offset, len(data), cursor.line, b"", array=self._array)
            ready = self._resource.found(records.prefix_for(attributes), place)
        cursor.advance(cursor.at + len(data))
        return ready

    def _record(self) -> list[Frame]:
        cursor = self._cursor
        if cursor.buffer[cursor.at] != 123:
            raise _misplaced()
        size = cursor.measure()
        cursor.fill(size + 256)
        start = cursor.at
        if not _AFTER_RECORD.match(cursor.buffer, start + size):  # Damage closed it early.
            raise _misplaced()
        data = cursor.buffer[start : start + size]
        frame = Frame(cursor.base + start, size, cursor.line, data, None, self._array)
        frame.signal, frame.request = self._signal, self._start
        if self._signal == "spans":
            frame.trace_id = _trace_id(data)
        cursor.advance(start + size)
        return self._resource.add(frame)

    def _pass_over(self, fault: Rejected) -> list[Frame]:
        """Skip to the next sound record, the next of OTLP's names, or whatever follows the request."""
        cursor, legible, level = self._cursor, Legible(), self._level
        offset, line, excerpt = cursor.offset, cursor.line, cursor.ahead(EXCERPT)
        has_genai = False

        def seen(data: bytes) -> None:
            nonlocal has_genai
            legible.scan(data)
            has_genai = has_genai or may_be_about_a_call(data)

        step = 0 if level % 2 == 0 and excerpt[:1] == b"{" and cursor.behind(1) != b":" else 1
        for _ in range(100_000):  # Past this many lookalikes, the rest of the line is given up.
            cursor.at += step and cursor.ahead(1) not in (b"\n", b"")
            landmark, step = cursor.seek(_LANDMARK, seen=seen), 1
            if not landmark or (landmark.lastindex or 0) <= _MEMBER_OF_REQUEST or self._is_sound_record():
                break
        else:
            landmark = cursor.seek(re.compile(rb"\n()[{\[]"), seen=seen)
        legible.scan(excerpt[: cursor.offset - offset])
        ready = []
        if not landmark or landmark.lastindex in (_NEXT_LINE, _NEXT_REQUEST):
            self._level, self.is_broken_off = _OUTSIDE, True
            fault = fault if _CLOSED.search(cursor.behind(1000)) and fault.reason is not Reason.FILE_CUT else _cut()
        elif landmark.lastindex == _MEMBER_OF_REQUEST:
            name = landmark[0].split(b'"')[1]
            self._level = _LISTS[name][0] if name in _LISTS else _RESOURCE
            if name in _LISTS and self._level == _RESOURCE < level:  # These are another resource's spans.
                ready = self._resource.close()
        else:
            self._level = _RECORDS
        if self._signal == "logs" and not has_genai and fault.reason is not Reason.FILE_CUT:
            return ready
        return ready + self._damaged(fault, offset, line, excerpt, legible)

    def _is_sound_record(self) -> bool:
        try:
            marks = marks_of(self._cursor.ahead(self._cursor.measure()))
        except ValueError, msgspec.DecodeError, RecursionError:
            return False
        return self._signal != "spans" or (marks.name is not None and bool(marks.spanId or marks.span_id))

    def _damaged(self, fault: Rejected, offset: int, line: int, excerpt: bytes, legible: Legible) -> list[Frame]:
        if self._signal == "metrics":
            return []
        if self._signal == "logs" or fault.reason is Reason.FILE_CUT:
            legible.forget_span()
        length = self._cursor.offset - offset
        return [Frame(offset, length, line, excerpt[:length], array=self._array, fault=fault, legible=legible)]


def _trace_id(span: bytes) -> str | None:
    """Raises `Rejected` for the start of one span joined to the end of another, as a lost block leaves them."""
    end = len(span) if b'Id"' in span[200:] else 210  # The ids usually come first, and an "I" is quick to look for.
    is_repeated = span.find(b'"traceId"', span.find(b'"traceId"', 0, end) + 1, end) > 0
    if is_repeated and b'"links"' not in span and len(_ID_MEMBER.findall(span)) > 1:
        raise _misplaced()
    if otlp.may_hold_original_id(span):
        return None
    if not is_repeated and (plain := _PLAIN_ID.match(span)):
        return plain[1].decode()
    head = head_of(span)
    recorded = head and (head.traceId or head.trace_id)
    return otlp.as_hex(recorded) if type(recorded) is str else None


def _cut() -> Rejected:
    return Rejected(Reason.FILE_CUT, "The export request is cut short. What precedes the cut was read.")


def _misplaced() -> Rejected:
    return Rejected(Reason.INVALID_JSON, "The export request is damaged here.")
