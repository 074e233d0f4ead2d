"""A span's messages. Most of an input repeats the span before it, so only what is new is parsed."""

from collections.abc import Iterable
from typing import Any

import orjson

from spanloom import jsonio
from spanloom.formats.otel import OtelMessage, OtelPart, new_text_part
from spanloom.losses import Loss, Losses
from spanloom.spans.attributes import INPUT_PLACES, OUTPUT_PLACES, Facts
from spanloom.spans.messages import is_message, read_message
from spanloom.spans.parts import looks_like_parts, read_parts
from spanloom.spans.places import Found, find_entries, is_mask
from spanloom.spans.values import listed, unboxed

_LIST_PLACES = frozenset({
    *("gen_ai.input.messages", "llm.input_messages", "span.events.input"),
    *("gen_ai.output.messages", "llm.output_messages", "span.events.output"),
})  # fmt: skip
_ANY_PLACE = frozenset(INPUT_PLACES + OUTPUT_PLACES)


def has_places(facts: Facts) -> bool:
    return not _ANY_PLACE.isdisjoint(facts)


def writable(value: Any, losses: Losses) -> Any:
    """The value, repaired if UTF-8 cannot hold it. Encoding is the quickest way to find out."""
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return jsonio.repair(value, losses)
    return value


class HistoryReader:
    """Reads the spans of one trace in time order. Messages that spans repeat are the same objects in each."""

    __slots__ = ("_asked", "_entries", "_instructions", "_messages", "_text", "_text_entries")

    def __init__(self) -> None:
        self._entries: list[Any] = []  # The last input, then its output, as recorded.
        self._messages: list[OtelMessage] = []  # The same, parsed.
        self._asked = 0  # How many of them are the input.
        self._text, self._text_entries = "", list[Any]()  # The last input that was recorded as JSON text.
        self._instructions: tuple[Any, list[OtelPart]] = (None, [])

    def find(self, facts: Facts, role: str, losses: Losses, *, bare: bool) -> tuple[str, Found] | None:
        """The first place with whole messages; else the best of those that are damaged, bare or empty."""
        best: tuple[tuple[bool, ...], str, Found, Losses] | None = None
        for place in INPUT_PLACES if role == "user" else OUTPUT_PLACES:
            if place not in facts:
                continue
            value, repairs = facts[place], Losses()
            expected = place in _LIST_PLACES or (place.startswith("gen_ai.") and type(value) is dict and "0" in value)
            if type(value) is str and role == "user":
                found = self._in_text(value, repairs, expected=expected)
            else:
                found = find_entries(value, role, repairs, expected=expected)
            if found is None or (found.bare and not bare and not expected):
                continue
            if found.entries and not (found.cut or found.missing or found.bare) and found.entries != [None]:
                best = (), place, found, repairs
                break
            damaged = found.cut or found.missing
            rank = (any(found.entries) and not found.bare, damaged, bool(found.entries))
            if best is None or rank > best[0]:
                best = rank, place, found, repairs
        if best is None:
            return None
        if best[3]:
            losses.extend(best[3])
        return best[1], best[2]

    def _in_text(self, text: str, losses: Losses, *, expected: bool) -> Found | None:
        stem, found = self._text, None
        if stem and text.startswith(stem) and text[len(stem) : len(stem) + 1] == ",":
            try:
                found = Found(self._text_entries + jsonio.decode(f"[{text[len(stem) + 1 :]}"))
            except jsonio.DECODE_ERRORS:
                found = None
        found = found or find_entries(text, "user", losses, expected=expected)
        if found and found.entries and text[0] == "[" and text[-1] == "]" and not (found.cut or found.bare or losses):
            self._text, self._text_entries = text[:-1], found.entries
        return found

    def read_input(self, found: Found, losses: Losses) -> list[OtelMessage]:
        entries, known, asked = found.entries, self._entries, self._asked
        shared = asked if asked and entries[:asked] == known[:asked] else 0
        if shared and entries[asked : len(known)] == known[asked:]:
            shared = len(known)
        messages = self._messages[:shared] + _parse(entries[shared:], "user", losses, cut=found.cut)
        if losses or found.cut:
            self._entries, self._messages, self._asked = [], [], 0
        elif len(entries) != asked or shared != asked:  # A copy of the last input keeps that call's output at hand.
            self._entries, self._messages, self._asked = entries, messages, len(entries)
        return messages

    def read_output(self, found: Found, losses: Losses) -> list[OtelMessage]:
        entries, asked = found.entries, self._asked
        if len(self._entries) > asked and entries == self._entries[asked:]:
            return self._messages[asked:]
        before = dict(losses)
        messages = _parse(entries, "assistant", losses, cut=found.cut)
        if asked and losses == before and not found.cut and all(type(entry) is dict for entry in entries):
            self._entries, self._messages = self._entries[:asked] + entries, self._messages[:asked] + messages
        return messages

    def read_instructions(self, value: Any, losses: Losses) -> list[OtelPart] | None:
        if value != self._instructions[0]:
            repairs = Losses()
            parts = _instruction_parts(writable(unboxed(value), repairs), repairs)
            if repairs:
                losses.extend(repairs)
                return parts or None
            self._instructions = value, parts
        return self._instructions[1] or None


def _parse(entries: list[Any], role: str, losses: Losses, *, cut: bool) -> list[OtelMessage]:
    if cut and entries:  # What is wrong with the last entry is the cut, which is counted as such.
        return _parse(entries[:-1], role, losses, cut=False) + _parse(entries[-1:], role, Losses(), cut=False)
    return [
        message for entry in writable(entries, losses) if (message := read_message(entry, role, losses)) is not None
    ]


def _instruction_parts(value: Any, losses: Losses) -> list[OtelPart]:
    """Parts, messages, or plain text: which may itself look like JSON."""
    blocks: Iterable[Any]
    if type(value) is not str:
        blocks = listed(value)
    elif is_mask(value):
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
        message = read_message(block, "system", losses) if type(block) is dict and "role" in block else None
        parts += message.parts if message else read_parts([block], losses)
    return parts
