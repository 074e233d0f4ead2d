"""Parse the records of a trace without parsing again what an earlier record held.

Over half of a dump is repetition: each model call's span holds the tools, and the history of the call before it. Those
two values are found as bytes, compared with the ones seen so far, and left out of the parse. The result equals that of
parsing the whole record, except that records share the objects which they have in common.
"""

import os
from typing import Any, Final

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.spans.skim import HISTORY_PATHS, TOOLS_PATHS, history_in, tools_in

_SMALL: Final = 200
"""A value of fewer bytes is quicker to parse than to cut out."""
_PROBE: Final = 80
_REMEMBERED: Final = 6
"""How many values are compared with: the histories of a few threads side by side, or tool lists that open alike."""
_TOOLS_KEY: Final = b'definitions":'
_MOST_TOOL_BYTES: Final = 2_000_000
_MARK: Final = f"\0{os.urandom(6).hex()}"
"""What stands in a record for a value that was cut out of it. No input can hold it by design."""
_MARK_JSON: Final = jsonio.dumps(_MARK)
_LEVELS_ABOVE: Final = max(map(len, HISTORY_PATHS + TOOLS_PATHS))


class _ToolList:
    def __init__(self, text: bytes, value: Any) -> None:
        self.text = text
        self.value = value


class _KnownTools:
    """The tool lists that this process has met. A night has few, as each agent sends the same one every time."""

    def __init__(self) -> None:
        self._by_opening: dict[tuple[bytes, int], list[_ToolList]] = {}
        self.by_value: dict[int, _ToolList] = {}
        """By the `id` of each value, which it keeps alive so that no other object can have that id."""
        self._size = 0

    def at(self, data: bytes, start: int, depth: int) -> _ToolList | None:
        """The list that begins at this position of a record, if it is the record's tools and is within the depth."""
        key = data[start : start + _SMALL], depth
        alike = self._by_opening.get(key)
        for known in alike or ():
            if data.startswith(known.text, start):
                return known
        text = tools_in(data) if alike is None or len(alike) < _REMEMBERED else b""
        if not _SMALL <= len(text) <= _MOST_TOOL_BYTES or not data.startswith(text, start):
            return None
        known = _ToolList(text, _decode(text, depth))
        if self._size + len(text) > _MOST_TOOL_BYTES:
            self._by_opening, self.by_value, self._size = {}, {}, 0
        self._by_opening.setdefault(key, []).append(known)
        self.by_value[id(known.value)] = known
        self._size += len(text)
        return known


_KNOWN_TOOLS: Final = _KnownTools()


def text_of_tools(value: Any) -> bytes | None:
    """The JSON that a value was parsed from, if it is one of the tool lists that traces share."""
    known = _KNOWN_TOOLS.by_value.get(id(value))
    return known.text if known else None


class RepeatParser:
    """For the records of one trace, best given shortest first.

    Args:
        histories: Whether to look for repeated histories too, which pays only in a long trace.
        is_private: Whether the values stay within this library, and so may be shared with other traces.
    """

    def __init__(self, depth: int, *, histories: bool, is_private: bool) -> None:
        self._depth = depth - _LEVELS_ABOVE
        self._histories, self._is_private = histories, is_private
        self._seen: list[tuple[bytes, Any]] = []  # The JSON of a list or object, less its closing bracket; its value.
        self._tool_bytes = 0  # The size of the last record's tools, which the search for the next one's can skip.
        self._own_tools: dict[_ToolList, Any] = {}

    def parse(self, data: bytes) -> Json | None:
        """None if the record has nothing to share, or anything amiss. It is then to be parsed in the ordinary way."""
        if len(data) < 6 * _SMALL:
            return None
        try:
            data, tools = self._without_tools(data)
            data, history = self._without_history(data)
            if tools is None and not history:
                return None
            record: Json = _decode(data, self._depth)
            if tools is not None:
                _put(record, TOOLS_PATHS, self._value_of_tools(tools))
            if history:
                _put(record, HISTORY_PATHS, self._value_of_history(history))
        except (*jsonio.DECODE_ERRORS, ValueError, TypeError, RecursionError):
            self._histories = False
            return None
        return record

    def _without_tools(self, data: bytes) -> tuple[bytes, _ToolList | None]:
        start = data.rfind(_TOOLS_KEY, 0, len(data) - self._tool_bytes) + len(_TOOLS_KEY)
        if start < len(_TOOLS_KEY):
            return data, None
        if data.startswith(b" ", start):
            start += 1
        tools = _KNOWN_TOOLS.at(data, start, self._depth)
        self._tool_bytes = 0 if tools is None else len(tools.text)
        return (data if tools is None else _marked(data, start, tools.text)), tools

    def _without_history(self, data: bytes) -> tuple[bytes, bytes]:
        text = history_in(data) if self._histories else b""
        if text.startswith(b'"'):  # JSON in a string is quick to parse. The reader compares such histories as text.
            self._histories = False
        if len(text) < _SMALL or text[0] not in (91, 123):
            return data, b""
        start = data.find(text[:_PROBE])  # Searching for all of a long text takes longer than parsing it.
        if not data.startswith(text, start):
            raise ValueError
        return _marked(data, start, text), text

    def _value_of_tools(self, tools: _ToolList) -> Any:
        if self._is_private or type(tools.value) is str:
            return tools.value
        if tools not in self._own_tools:
            self._own_tools[tools] = jsonio.decode(tools.text)
        return self._own_tools[tools]

    def _value_of_history(self, text: bytes) -> Any:
        value = None
        for at, (stem, known) in enumerate(self._seen):
            if len(text) > len(stem) and text[len(stem)] in (44, 93, 125) and text.startswith(stem):
                if text[len(stem)] != 44:
                    return known
                added = _decode(text[:1] + text[len(stem) + 1 :], self._depth)
                value = known + added if type(known) is list else known | added
                del self._seen[at]
                break
        if value is None:
            value = _decode(text, self._depth)
        self._seen.insert(0, (text[:-1].rstrip(), value))
        del self._seen[_REMEMBERED:]
        return value


def _decode(data: bytes, depth: int) -> Any:
    value = jsonio.decode(data)
    if jsonio.nests_deeper(value, depth, data):
        raise RecursionError
    return value


def _marked(data: bytes, start: int, text: bytes) -> bytes:
    return b"".join([data[:start], _MARK_JSON, data[start + len(text) :]])


def _put(record: Any, paths: tuple[tuple[str, ...], ...], value: Any) -> None:
    """Raises `ValueError` if no path leads to the mark: the same bytes stood elsewhere too, and were cut out there."""
    for path in paths:
        holder, found = None, record
        for key in path:
            holder, found = found, found.get(key) if type(found) is dict else None
        if holder is not None and found == _MARK:
            holder[path[-1]] = value
            return
    raise ValueError
