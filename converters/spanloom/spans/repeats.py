"""Parse the records of a trace without parsing again what an earlier record held.

Over half of a dump is repetition: each model call's span holds the tools, and the history of the call before it. Those
two values are found as bytes, compared with the ones seen so far, and left out of the parse. The result equals that of
parsing the whole record, except that records share the objects which they have in common.
"""

from typing import Any, Final

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.spans.skim import BULKY_PATHS, bulky_values

_SMALL: Final = 200
"""A value of fewer bytes is quicker to parse than to cut out."""
_PROBE: Final = 80
_REMEMBERED: Final = 6
"""How many recent values are compared with: enough for the tools and histories of a few threads side by side."""
_MARK: Final = "\0cut"
_MARK_JSON: Final = jsonio.dumps(_MARK)
_LEVELS_ABOVE: Final = max(map(len, BULKY_PATHS))


class RepeatParser:
    """For the records of one trace, best given shortest first."""

    def __init__(self, depth: int) -> None:
        self._depth = depth - _LEVELS_ABOVE
        self._seen: list[tuple[bytes, Any]] = []  # The JSON of a list or object, less its closing bracket; its value.
        self._pays = True

    def parse(self, data: bytes) -> Json | None:
        """None if the record has nothing to share, or anything amiss. It is then to be parsed in the ordinary way."""
        if not self._pays or len(data) < 6 * _SMALL:
            return None
        cut: list[tuple[tuple[str, ...], bytes]] = []
        for path, text in bulky_values(data):
            if text[0] == 34:  # JSON in a string, which is quick to parse. The reader compares such histories as text.
                self._pays = False
            elif len(text) >= _SMALL and text[0] in (91, 123):
                cut.append((path, text))
        if not cut:
            return None
        for _, text in cut:
            at = data.find(text[:_PROBE])  # Searching for all of a long text takes longer than parsing it.
            if at < 0 or not data.startswith(text, at):
                self._pays = False
                return None
            data = b"".join([data[:at], _MARK_JSON, data[at + len(text) :]])
        try:
            record: Json = self._decode(data)
            for path, text in cut:
                holder = record
                for key in path[:-1]:
                    holder = holder[key]
                if holder[path[-1]] != _MARK:  # The same bytes stand earlier in the record, and were cut out there.
                    self._pays = False
                    return None
                holder[path[-1]] = self._value_of(text)
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return record

    def _decode(self, data: bytes) -> Any:
        if jsonio.nests_deeper(data, self._depth):
            raise RecursionError
        return jsonio.decode(data)

    def _value_of(self, text: bytes) -> Any:
        value = None
        for at, (stem, known) in enumerate(self._seen):
            if len(text) > len(stem) and text[len(stem)] in (44, 93, 125) and text.startswith(stem):
                if text[len(stem)] != 44:
                    return known
                added = self._decode(text[:1] + text[len(stem) + 1 :])
                value = known + added if type(known) is list else known | added
                del self._seen[at]
                break
        if value is None:
            value = self._decode(text)
        self._seen.insert(0, (text[:-1].rstrip(), value))
        del self._seen[_REMEMBERED:]
        return value
