"""JSON's backslash escapes, undone in a way that still tells where each byte came from."""

import json
import re
from bisect import bisect_right
from functools import lru_cache

_ESCAPE = re.compile(rb'\\(?:["\\/bfnrt]|u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}|u[\da-fA-F]{4})')


@lru_cache(maxsize=4096)
def _character(escape: bytes) -> bytes:
    return str(json.loads(b'"%s"' % escape)).encode(errors="replace")


def unescape(text: bytes) -> bytes:
    """One level of escapes. The text need not be JSON, and a backslash that starts no escape stays."""
    return _ESCAPE.sub(lambda match: _character(match[0]), text) if b"\\" in text else text


class Escapes:
    """Where the escapes of a text are."""

    def __init__(self, text: bytes) -> None:
        self._starts, self._ends, self._unescaped_ends = [0], [0], [0]
        for match in _ESCAPE.finditer(text):
            self._unescaped_ends.append(self._unescaped_ends[-1] + match.start() - self._ends[-1])
            self._unescaped_ends[-1] += len(_character(match[0]))
            self._starts.append(match.start())
            self._ends.append(match.end())

    def source_of(self, offset: int) -> int:
        """The offset in the text for one in `unescape(text)`."""
        last = bisect_right(self._unescaped_ends, offset) - 1
        return self._ends[last] + offset - self._unescaped_ends[last]

    def trim(self, start: int, end: int) -> tuple[int, int]:
        """A range of the text, without any escape that it holds only part of."""
        first, last = (bisect_right(self._starts, offset) - 1 for offset in (start, end))
        return (
            self._ends[first] if self._starts[first] < start < self._ends[first] else start,
            self._starts[last] if end < self._ends[last] else end,
        )
