"""How much a tool span looks like a tool call, when neither an id nor equal arguments settle it.

Frameworks wrap and print what they record. For the call `get_weather({"city": "Bern"})`, a span may be named
`Get weather.run` and hold `{"kwargs": {"city": "Bern"}}`, `city='Bern'` or just `Bern`. So only words are compared.
"""

import re
from typing import Any, Final

from spanloom import jsonio
from spanloom.formats.otel import OtelSpan
from spanloom.reconstruct.messages_to_steps import ToolUse
from spanloom.reconstruct.tool_runs import tool_name
from spanloom.spans.facts import facts_of

_WORD: Final = re.compile(r"\\[nrt]|([^\W_]+)")
_COMPARED: Final = 2000
"""How many characters of each text are compared."""


def plain_name(name: str) -> str:
    return "".join(_WORD.findall(name[:_COMPARED].lower()))


def words_in(value: Any) -> set[str]:
    """The words in the values of a JSON value, including JSON that is held as text inside it."""
    words: set[str] = set()
    pending = [value]
    for item in pending:
        if type(item) is dict:
            pending += item.values()
        elif type(item) is list:
            pending += item
        elif item is not None:
            text = str(item)
            try:
                if text.startswith(("{", "[", '"')):
                    pending.append(jsonio.decode(text))
                    continue
            except (*jsonio.DECODE_ERRORS, RecursionError):
                pass
            words.update(_WORD.findall(text[:_COMPARED].lower()))
    return words - {""}


class Likeness:
    """Compares calls with spans, and splits each into words only once."""

    def __init__(self, uses: list[ToolUse]) -> None:
        self._ids = {use.recorded_id for use in uses if use.recorded_id}
        self._names = {plain_name(name) for name in {use.call.function_name for use in uses}}
        self._words: dict[int, set[str]] = {}

    def has_known_id(self, span: OtelSpan) -> bool:
        return facts_of(span).tool_call_id in self._ids

    def has_known_name(self, span: OtelSpan) -> bool:
        return plain_name(tool_name(span)) in self._names

    def conflict(self, use: ToolUse, span: OtelSpan) -> bool:
        """Whether the span has the id of another call, or the name of another tool."""
        if self.has_known_id(span) and facts_of(span).tool_call_id != use.recorded_id:
            return True
        return self.has_known_name(span) and plain_name(tool_name(span)) != plain_name(use.call.function_name)

    def same_name(self, use: ToolUse, span: OtelSpan) -> bool:
        """Either name may have a prefix, such as that of an agent or an MCP server."""
        short, long = sorted((plain_name(use.call.function_name), plain_name(tool_name(span))), key=len)
        return bool(short) and short in long

    def same_arguments(self, use: ToolUse, span: OtelSpan) -> bool:
        return self._holds(facts_of(span).tool_arguments, use.call.arguments)

    def same_result(self, use: ToolUse, span: OtelSpan) -> bool:
        content = use.result.content if use.result else None
        return type(content) is str and self._holds(facts_of(span).tool_result, content)

    def score(self, use: ToolUse, span: OtelSpan) -> int:
        return 3 * self.same_name(use, span) + 2 * self.same_arguments(use, span) + self.same_result(use, span)

    def _holds(self, recorded: Any, wanted: Any) -> bool:
        for value in (recorded, wanted):
            if id(value) not in self._words:
                self._words[id(value)] = words_in(value)
        words = self._words[id(wanted)]
        return bool(words) and words <= self._words[id(recorded)]
