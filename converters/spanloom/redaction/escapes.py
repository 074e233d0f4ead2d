"""Escapes that hide a secret from a pattern, undone in a way that still tells where each byte came from."""

import html
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote


class Escaping(NamedTuple):
    escape: re.Pattern[bytes]
    meaning: Callable[[bytes], bytes]

    def undo(self, text: bytes) -> bytes:
        meaning = self.meaning
        return self.escape.sub(lambda match: meaning(match[0]), text)


@lru_cache(maxsize=4096)
def _json_character(escape: bytes) -> bytes:
    return str(json.loads(b'"%s"' % escape)).encode(errors="replace")


@lru_cache(maxsize=4096)
def _displayed(escape: bytes) -> bytes:
    if escape.startswith(b"%"):
        return unquote(escape).encode()
    if escape.startswith(b"&"):
        return html.unescape(escape.decode()).encode()
    return b"'" if escape == b"\\'" else b""


JSON = Escaping(
    re.compile(rb'\\(?:["\\/bfnrt]|u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}|u[\da-fA-F]{4})'),
    _json_character,
)
DISPLAY = Escaping(
    re.compile(
        rb"\x1b(?:\[[\d;:?]{0,40}[A-Za-z]|\(B)|\\(?:x1[bB]|033|e)\[[\d;]{0,40}[mK]|\^\[\[[\d;]{0,40}[mK]|\\'"
        rb"|%(?:[2-7][\da-fA-F]|0[9aAdD]|[cdCD][\da-fA-F]%[89abAB][\da-fA-F])"
        rb"|&(?:quot|apos|amp|lt|gt|nbsp|#\d{2,3}|#[xX][\da-fA-F]{2});"
    ),
    _displayed,
)
"""A terminal's colour codes, a URL's percent escapes, HTML's entities, and the escaped quote of Python and shells."""

_DISPLAY_STARTS = (b"\x1b", b"\\", b"%", b"&", b"^")


def unescape(text: bytes) -> bytes:
    """One level of JSON's escapes. The text need not be JSON, and a backslash that starts no escape stays."""
    if b"\\" not in text:
        return text
    # The common escapes go without a call for each. No UTF-8 text has the byte that holds a backslash's place.
    text = text.replace(b"\\\\", b"\xff").replace(b"\\n", b"\n").replace(b'\\"', b'"')
    return (JSON.undo(text) if b"\\" in text else text).replace(b"\xff", b"\\")


def undo_one_level(text: bytes) -> tuple[Escaping, bytes] | None:
    """JSON's escapes if there are any, or else the others."""
    if len(plain := unescape(text)) < len(text):
        return JSON, plain
    if any(start in text for start in _DISPLAY_STARTS) and len(plain := DISPLAY.undo(text)) < len(text):
        return DISPLAY, plain
    return None


class Escapes:
    """Where the escapes of a text are."""

    def __init__(self, text: bytes, escaping: Escaping = JSON) -> None:
        self._starts, self._ends, self._unescaped_ends = [0], [0], [0]
        for match in escaping.escape.finditer(text):
            self._unescaped_ends.append(self._unescaped_ends[-1] + match.start() - self._ends[-1])
            self._unescaped_ends[-1] += len(escaping.meaning(match[0]))
            self._starts.append(match.start())
            self._ends.append(match.end())

    def source_of(self, start: int, end: int) -> tuple[int, int]:
        """The range of the text for one of the unescaped text. Colour codes at its edges are outside it."""
        last = bisect_right(self._unescaped_ends, start) - 1
        start = self._ends[last] + start - self._unescaped_ends[last]
        after = bisect_left(self._unescaped_ends, end)
        plain_end = self._ends[after - 1] + end - self._unescaped_ends[after - 1]
        ends_in_escape = after < len(self._starts) and plain_end > self._starts[after]
        return start, self._ends[after] if ends_in_escape else plain_end

    def trim(self, start: int, end: int) -> tuple[int, int]:
        """A range of the text, without any escape that it holds only part of."""
        first, last = (bisect_right(self._starts, offset) - 1 for offset in (start, end))
        return (
            self._ends[first] if self._starts[first] < start < self._ends[first] else start,
            self._starts[last] if end < self._ends[last] else end,
        )
