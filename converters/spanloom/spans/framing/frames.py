"""What a framer yields."""

from typing import Any, Literal

import msgspec

from spanloom.errors import Reason, Rejected
from spanloom.spans.framing.legible import Legible

EXCERPT = 1 << 16
"""How much is kept of a record that cannot be read."""

Signal = Literal["spans", "logs", "metrics"]


class Head(msgspec.Struct, gc=False):
    """The top-level members that tell a plain span from a record that needs a closer look. The rest is skipped."""

    trace_id: Any = None
    span_id: Any = None
    spans: msgspec.Raw = msgspec.Raw()
    span: msgspec.Raw = msgspec.Raw()
    items: msgspec.Raw = msgspec.Raw()
    traceId: Any = None
    spanId: Any = None
    start_time_unix_nano: Any = None


_skim = msgspec.json.Decoder(Head).decode


def head_of(data: bytes) -> Head | None:
    try:
        return _skim(data)
    except msgspec.DecodeError, UnicodeError, RecursionError:
        return None


class Marks(msgspec.Struct, gc=False):
    """What tells an OTLP span from its links, which have no name, and from its events, which have no ids."""

    name: Any = None
    spanId: Any = None
    span_id: Any = None


marks_of = msgspec.json.Decoder(Marks).decode


class Frame(msgspec.Struct, gc=False):
    """A record, or the place where one could not be read."""

    offset: int
    length: int
    line: int
    """Counted from where reading started. Protobuf has no lines, and gives 0."""
    data: bytes
    """The record; of one that could not be read, only the start."""
    head: Head | None = None
    array: int | None = None
    """The offset of the top-level array or export request that it is in."""
    fault: Rejected | None = None
    legible: Legible | None = None
    """With a fault, the ids in the whole of what was passed over."""
    is_shell: bool = False
    """`data` is an envelope with no spans in it: the members before its array, or those after."""
    signal: Signal | None = None
    """What it is, if it was cut out of an OTLP export request. The members below are set only then."""
    request: int = 0
    """The offset of that request."""
    prefix: bytes = b""
    """Its encoding and its resource's attributes. `prefix + data` is a record for `spans.records`."""
    trace_id: str | None = None
    """Of a span, unless only a full parse can tell."""


class AwaitingResource:
    """Gives OTLP records their resource. An encoder may write it after them, and they are then held until it comes."""

    def __init__(self, empty: bytes, limit: int) -> None:
        self._empty, self._limit = empty, limit
        self._prefix: bytes | None = None
        self._held: list[Frame] = []
        self._size = 0

    def add(self, frame: Frame) -> list[Frame]:
        """The frames that are now ready."""
        frame.prefix = self._prefix or self._empty
        if self._prefix or frame.signal != "spans":
            return [frame]
        self._held.append(frame)
        self._size += frame.length + 300
        return self._release() if self._size > self._limit else []

    def found(self, prefix: bytes, place: Frame) -> list[Frame]:
        self._prefix = prefix
        for frame in self._held:
            frame.prefix = prefix
        if self._size > self._limit and prefix != self._empty:
            detail = "The resource follows more than limits.record_mb of its spans, which were read without it."
            place.fault = Rejected(Reason.RECORD_TOO_LARGE, detail)
            self._held.append(place)
        self._size = 0
        return self._release()

    def close(self) -> list[Frame]:
        """The resource's spans have ended."""
        self._prefix, self._size = None, 0
        return self._release()

    def _release(self) -> list[Frame]:
        ready, self._held = self._held, []
        return ready
