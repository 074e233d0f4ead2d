"""A place in a stream of bytes, with a bounded buffer around it."""

import json
import re
from collections.abc import Callable
from typing import Final

import msgspec

from spanloom.errors import Reason, Rejected

LOOKAHEAD: Final = 1 << 18
_BEHIND: Final = 1 << 10
_OVERLAP: Final = 1 << 11
_HALF_A_TOKEN: Final = re.compile(r"[\w\\.+-]{0,9}")
_TRAILING: Final = re.compile(r"trailing characters \(byte (\d+)\)")

_skip: Final = msgspec.json.Decoder(msgspec.Raw).decode
_lenient: Final = json.JSONDecoder(parse_int=len).raw_decode


class Cursor:
    """Reads `read()` until it gives `b""`. `base` is the offset of the first byte, and `limit` a record's size."""

    def __init__(self, read: Callable[[], bytes], *, limit: int, base: int = 0) -> None:
        self._read, self.limit = read, limit
        self.buffer, self.at, self.base = b"", 0, base
        self.line, self.ended = 1, False

    @property
    def offset(self) -> int:
        return self.base + self.at

    def fill(self, wanted: int = LOOKAHEAD) -> bool:
        """Have `wanted` bytes ahead, if the stream has them, and a little of what is behind. False at the end."""
        have = len(self.buffer) - self.at
        if have < wanted and not self.ended:
            dropped = max(self.at - _BEHIND, 0)
            chunks = [self.buffer[dropped:]]
            while have < wanted + LOOKAHEAD and not self.ended:
                chunks.append(self._read())
                have += len(chunks[-1])
                self.ended = not chunks[-1]
            self.buffer, self.at, self.base = b"".join(chunks), self.at - dropped, self.base + dropped
        return have > 0

    def ahead(self, size: int) -> bytes:
        self.fill(size)
        return self.buffer[self.at : self.at + size]

    def behind(self, size: int) -> bytes:
        return self.buffer[max(self.at - size, 0) : self.at]

    def advance(self, to: int) -> None:
        if (first := self.buffer.find(b"\n", self.at, to)) >= 0:  # Several times quicker than counting none.
            self.line += self.buffer.count(b"\n", first, to)
        self.at = to

    def seek(
        self, pattern: re.Pattern[bytes], *, give_up: int | None = None, seen: Callable[[bytes], None] | None = None
    ) -> re.Match[bytes] | None:
        """Move to the last group of the pattern's next match, or to the end. `seen` is given what is passed over."""
        while True:
            self.fill()
            match = pattern.search(self.buffer, self.at)
            end = match.start(match.lastindex or 0) if match else len(self.buffer)
            if seen:
                seen(self.buffer[self.at : end])
            if match or self.ended or (give_up is not None and self.offset >= give_up):
                self.advance(end)
                self.ended = self.ended or not match
                return match
            self.advance(end - _OVERLAP)

    def measure(self) -> int:
        """The length of the JSON value that starts here, which is then in the buffer. Raises `Rejected`."""
        window, is_strict = LOOKAHEAD, True
        while True:
            self.fill(window)
            view = memoryview(self.buffer)[self.at : self.at + window]
            try:
                size = _strict_length(view) if is_strict else lenient_length(view)
            except RecursionError:
                raise Rejected(Reason.NESTING_TOO_DEEP, "The record is nested deeper than limits.depth.") from None
            except msgspec.DecodeError:  # NaN and lone surrogates are repaired later; anything else fails again.
                window, is_strict = 1 << 12, False
                continue
            if size is None and self.ended and self.at + window >= len(self.buffer):
                raise Rejected(Reason.FILE_CUT, "The file ends in the middle of a record.")
            if (size or window) > self.limit:
                raise self.too_large()
            if size is not None:
                return size
            window = min(window * 4, self.limit + 1)

    def too_large(self) -> Rejected:
        detail = f"The record is larger than limits.record_mb ({self.limit / 1e6:g} MB)."
        return Rejected(Reason.RECORD_TOO_LARGE, detail)


def _strict_length(window: memoryview) -> int | None:
    """None if the value does not end in the window. msgspec says where a value ends only by way of its error."""
    try:
        return len(_skip(window))
    except msgspec.DecodeError as error:
        if trailing := _TRAILING.search(str(error)):
            size = int(trailing[1]) - 1
            return size if window[size - 1] > 32 else len(window[:size].tobytes().rstrip())
        if "truncated" in str(error):
            return None
        raise


def lenient_length(window: memoryview) -> int | None:
    text = str(window, "latin-1")  # One character a byte, so that positions carry over.
    try:
        return _lenient(text)[1]
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or _HALF_A_TOKEN.fullmatch(text, error.pos):
            return None
        raise Rejected(
            Reason.INVALID_JSON, f"{error.msg.removesuffix(' at')} at byte {error.pos} of the record."
        ) from None
