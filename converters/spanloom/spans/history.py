"""A span's messages. Most of an input repeats the span before it, so only what is new is parsed."""

from collections.abc import Iterable
from typing import Any

import orjson

from spanloom import jsonio
from spanloom.compiled import bounded
from spanloom.formats.otel import OtelMessage, OtelPart, OtelToolCallResponsePart, new_otel_message, new_text_part
from spanloom.losses import Loss, Losses
from spanloom.spans.messages import ROLES, is_message, read_messages
from spanloom.spans.parts import looks_like_parts, read_parts
from spanloom.spans.places import MASKS
from spanloom.spans.values import as_list, listed, unboxed


def writable(value: Any, losses: Losses) -> Any:
    """The value, repaired if UTF-8 cannot hold it. Encoding is the quickest way to find out."""
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return jsonio.repair(value, losses)
    return value


class HistoryReader:
    """Reads the spans of one trace in time order. Messages that spans repeat are the same objects in each."""

    __slots__ = ("_answer", "_answered", "_asked", "_history", "_instructions", "_text", "_text_value")

    def __init__(self) -> None:
        self._asked: list[Any] = []  # The last input and its output, as recorded.
        self._answered: list[Any] = []
        self._history: list[OtelMessage] = []  # The same, parsed.
        self._answer: list[OtelMessage] = []
        self._text = ""  # The last input that was recorded as JSON text, without its closing bracket.
        self._text_value: Any = None
        self._instructions: tuple[Any, list[OtelPart]] = (None, [])

    def whole_list(self, value: Any, *, is_input: bool = False) -> list[Any] | None:
        """The entries of a value that is nothing but a sound list of messages. Anything else takes a `search`."""
        if type(value) is str:
            value = self._decoded(value, is_input=is_input)
        if type(value) is dict and "0" in value and str(len(value) - 1) in value:
            value = as_list(value)
        if type(value) is not list or not value or type(first := value[0]) is not dict:
            return None
        return value if "role" in first or is_message(first) else None

    def _decoded(self, text: str, *, is_input: bool) -> Any:
        """None if it is not JSON. Of an input that extends the last one, only the rest is decoded."""
        stem, known = self._text, self._text_value
        try:
            if stem and is_input and text.startswith(stem) and text[len(stem) : len(stem) + 1] == ",":
                added = jsonio.decode(stem[0] + text[len(stem) + 1 :])
                if not added:  # Nothing follows the comma.
                    return None
                value = known + added if type(known) is list else known | added
            else:
                value = jsonio.decode(text)
        except jsonio.DECODE_ERRORS:
            return None
        if is_input and value and text[0] in "[{" and text[-1] in "]}":
            self._text, self._text_value = text[:-1], value
        return value

    def read_input(self, entries: list[Any], losses: Losses) -> list[OtelMessage]:
        shared, asked, messages = len(self._asked), self._asked, self._history
        if not shared or entries[:shared] != asked:
            shared, messages = 0, []
        elif shared == len(entries):  # A copy of the last input keeps that call's output at hand.
            return messages[:]
        elif entries[shared : shared + len(self._answered)] == self._answered:
            shared, messages = shared + len(self._answered), messages + self._answer
        messages = messages + self._parse(entries[shared:], "user", losses)
        # What had to be repaired or skipped is read again for each span, so that each counts it. So is per-turn
        # input, whose results may differ only as 0 and false do, which compare equal.
        again = losses or (not shared and _opens_with_result(messages))
        self._asked, self._history, self._answered, self._answer = [] if again else entries, messages, [], []
        return messages

    def read_output(self, entries: list[Any], losses: Losses) -> list[OtelMessage]:
        if entries == self._answered:
            return self._answer[:]
        messages = self._parse(entries, "assistant", losses)
        if not losses and entries and type(entries[0]) is dict:
            self._answered, self._answer = entries, messages
        return messages

    def _parse(self, entries: list[Any], role: str, losses: Losses) -> list[OtelMessage]:
        return read_messages(writable(entries, losses), role, losses)

    def read_instructions(self, value: Any, losses: Losses) -> list[OtelPart] | None:
        if value != self._instructions[0]:
            repairs = Losses()
            parts = _instruction_parts(writable(unboxed(value), repairs), repairs)
            if repairs:
                losses.extend(repairs)
                return parts or None
            self._instructions = value, parts
        return self._instructions[1] or None


def _opens_with_result(messages: list[OtelMessage]) -> bool:
    for message in messages:
        if message.role != "system":
            return bool(message.parts) and type(message.parts[0]) is OtelToolCallResponsePart
    return False


def read_cut(entries: list[Any], role: str, losses: Losses) -> list[OtelMessage]:
    """Entries that were cut short. What is wrong with the last of them is the cut, which is counted as such."""
    entries = writable(entries, losses)
    messages = read_messages(entries[:-1], role, losses)
    for last in read_messages(_without_stumps(entries[-1:]), role, Losses()):
        parts = last.parts if last.parts and _survives_a_cut(last.parts[-1]) else last.parts[:-1]
        if parts and last.role in ROLES:
            messages.append(new_otel_message(role=last.role, parts=parts))
    return messages


@bounded
def _without_stumps(value: Any) -> Any:
    """A value that was cut short, less the objects at its end that the cut left with no more than a type."""
    if type(value) is dict and value:
        key = next(reversed(value))
        return value | {key: _without_stumps(value[key])}
    if type(value) is list and value:
        last = _without_stumps(value[-1])
        return value[:-1] if type(last) is dict and last.keys() <= {"type", "kind"} else [*value[:-1], last]
    return value


def _survives_a_cut(part: OtelPart) -> bool:
    """The start of a text is worth keeping. The start of a name, an id or a URL would only mislead."""
    said = getattr(part, {"tool_call": "arguments", "tool_call_response": "response"}.get(part.type, "content"), None)
    return part.type != "blob" and said not in (None, "", [], {})


def _instruction_parts(value: Any, losses: Losses) -> list[OtelPart]:
    """Parts, messages, or plain text: which may itself look like JSON."""
    blocks: Iterable[Any]
    if type(value) is not str:
        blocks = listed(value)
    elif value in MASKS:
        losses.add(Loss.CONTENT_MISSING)
        return []
    else:
        try:
            parsed = jsonio.loads(value, losses) if value.startswith(("[", "{", '"')) else None
        except ValueError as error:
            parsed = jsonio.salvage(value, error) if value.startswith(('[{"', "[ {")) else None
            losses.add(Loss.INPUT_CUT, parsed is not None)
        blocks = listed(parsed)
        typed = looks_like_parts(blocks) or any(map(is_message, blocks)) or all(type(each) is str for each in blocks)
        if parsed is None or not typed:
            return [new_text_part(content=value)] if value else []
    parts: list[OtelPart] = []
    for block in blocks:
        messages = read_messages([block], "system", losses) if is_message(block) else None
        parts += messages[0].parts if messages else read_parts([block], losses)
    return parts
