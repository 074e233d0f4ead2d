"""Messages split into pieces: single texts, tool calls and results.

Histories are compared piece by piece, because producers group a turn differently. One message with a text and two tool
calls gives the same three pieces as three separate messages do.
"""

from collections.abc import Hashable
from itertools import groupby
from typing import Any, Final

from spanloom import jsonio
from spanloom.formats.otel import (
    OtelCompactionPart,
    OtelMessage,
    OtelPart,
    OtelReasoningPart,
    OtelRefusalPart,
    OtelTextPart,
    OtelToolCallPart,
    OtelToolCallResponsePart,
    new_otel_message,
)

ASSISTANT: Final = "assistant"
TOOL_CALL: Final = "tool call"
TOOL_RESULT: Final = "tool result"
COMPACTION: Final = "compaction"
SAID_BY_MODEL: Final = (ASSISTANT, TOOL_CALL)


class Piece:
    """One text, tool call, result or compaction. Calls share their pieces, so none is ever changed."""

    __slots__ = ("call_id", "key", "kind", "message", "text")

    def __init__(self, kind: str, key: Hashable, text: str, call_id: str | None, message: OtelMessage) -> None:
        self.kind = kind
        """`TOOL_CALL`, `TOOL_RESULT` or `COMPACTION`. For text, the role of its message."""
        self.key = key
        """Equal for two recordings of one thing. It ignores a call's id, and the content of a result with an id."""
        self.text = text
        """The text, or a call's name."""
        self.call_id = call_id
        self.message = message
        """A message that holds this piece alone, with any reasoning that led to it."""

    def with_key(self, key: Hashable) -> Piece:
        return Piece(self.kind, key, self.text, self.call_id, self.message)

    def with_message(self, message: OtelMessage, call_id: str | None) -> Piece:
        return Piece(self.kind, self.key, self.text, call_id, message)


def arguments_key(arguments: Any) -> bytes | str:
    """Equal for arguments that mean the same, whether recorded as text or as a value."""
    if type(arguments) is str:
        try:
            arguments = jsonio.decode(arguments or "{}")
        except (*jsonio.DECODE_ERRORS, RecursionError):
            return str(arguments).strip()
    return jsonio.canonical({} if arguments is None else arguments)


def _piece(role: str, parts: list[OtelPart], message: OtelMessage) -> Piece:
    if len(parts) != len(message.parts):
        message = new_otel_message(role=role, parts=parts)
    last = parts[-1] if parts else None
    if type(last) is OtelToolCallPart:
        return Piece(TOOL_CALL, (TOOL_CALL, last.name, arguments_key(last.arguments)), last.name, last.id, message)
    if type(last) is OtelToolCallResponsePart:
        return Piece(TOOL_RESULT, (TOOL_RESULT, last.id or arguments_key(last.response)), "", last.id, message)
    if type(last) is OtelCompactionPart:
        return Piece(COMPACTION, (COMPACTION, last.id or jsonio.canonical(last.model_dump())), "", None, message)
    texts = [part.content for part in parts if type(part) is OtelTextPart or type(part) is OtelRefusalPart]
    text = "\n".join([each for each in texts if each]).strip()
    if text or role == ASSISTANT:
        return Piece(role, (role, text), text, None, message)
    return Piece(role, (role, jsonio.canonical([part.model_dump() for part in parts])), "", None, message)


def _says_something(parts: list[OtelPart]) -> bool:
    return any(type(part) is not OtelReasoningPart and getattr(part, "content", True) for part in parts)


def _split(message: OtelMessage) -> list[Piece]:
    role, parts, pieces = message.role, message.parts, []
    if len(parts) == 1:
        return [_piece(role, parts, message)]
    waiting: list[OtelPart] = []
    for part in parts:
        if type(part) in (OtelToolCallPart, OtelToolCallResponsePart, OtelCompactionPart):
            if _says_something(waiting):
                pieces.append(_piece(role, waiting, message))
                waiting = []
            pieces.append(_piece(role, [*waiting, part], message))
            waiting = []
        else:
            waiting.append(part)
    if _says_something(waiting) or not pieces:
        pieces.append(_piece(role, waiting, message))
    return pieces


class Splitter:
    """Splits messages into pieces, and remembers the result because the spans of a trace share their messages."""

    def __init__(self) -> None:
        self._known: dict[int, list[Piece]] = {}
        self._kept: list[OtelMessage] = []  # While a message lives, no other can have its `id`.
        self.has_positional_ids = False

    def split(self, messages: list[OtelMessage]) -> list[Piece]:
        pieces: list[Piece] = []
        for message in messages:
            own = self._known.get(identity := id(message))
            if own is None:
                own = self._known[identity] = _split(message)
                self._kept.append(message)
                if own[-1].kind == TOOL_CALL and is_positional(own[-1].call_id, own[-1].text):
                    self.has_positional_ids = True
            if pieces and is_silent(pieces[-1]) and own[0].kind in SAID_BY_MODEL:
                # Reasoning in a message of its own is often left out of a replay, so it must not count as a piece.
                led = new_otel_message(role=ASSISTANT, parts=pieces.pop().message.parts + own[0].message.parts)
                own = [own[0].with_message(led, own[0].call_id), *own[1:]]
            pieces += own
        return pieces


def is_positional(call_id: str | None, name: str) -> bool:
    """Whether an id is a tool's name and a number. Where a provider has no ids, tracers make up such ones.

    The number is the part's position in its message, so a call and its result may well get different ones.
    """
    return call_id is not None and call_id.startswith(name) and call_id[len(name) + 1 :].isdigit()


def with_id(piece: Piece, call_id: str | None) -> Piece:
    *leading, last = piece.message.parts
    message = new_otel_message(role=piece.message.role, parts=[*leading, last.model_copy(update={"id": call_id})])
    return piece.with_message(message, call_id)


def renumber_results(pieces: list[Piece]) -> bool:
    """Give results the positional ids of the calls before them, in order. True if the last results needed that."""
    calls: list[str | None] = []
    changed, start = False, 0
    for kind, run in groupby(pieces[:], key=lambda piece: piece.kind):
        own = list(run)
        if kind == TOOL_RESULT:
            changed = len(own) == len(calls) and {piece.call_id for piece in own} != set(calls)
            for at, call_id in enumerate(calls if changed else ()):
                pieces[start + at] = with_id(own[at], call_id).with_key((TOOL_RESULT, call_id))
        positional = kind == TOOL_CALL and all(is_positional(piece.call_id, piece.text) for piece in own)
        calls, start = [piece.call_id for piece in own] if positional else [], start + len(own)
    return changed


def is_silent(piece: Piece) -> bool:
    """Whether it is an assistant message with no text, such as one that holds only reasoning."""
    return piece.kind == ASSISTANT and not piece.text


def squeezed(text: str) -> str:
    """Without white space, which producers add and drop when they join or split texts."""
    return "".join(text.split())


def spoken_text(pieces: list[Piece]) -> str:
    """The assistant's texts as one, without white space."""
    return squeezed("".join([piece.text for piece in pieces if piece.kind == ASSISTANT]))


def keys(pieces: list[Piece]) -> list[Hashable]:
    return [piece.key for piece in pieces]


def last_turn(pieces: list[Piece]) -> int:
    """Where the model's last turn starts; -1 if it has none."""
    for at in range(len(pieces) - 1, -1, -1):
        if pieces[at].kind in SAID_BY_MODEL and not (at and pieces[at - 1].kind in SAID_BY_MODEL):
            return at
    return -1


def is_edited(one: Piece, other: Piece) -> bool:
    """Whether two pieces differ. Unlike their keys, this compares the content of results."""
    if one.message is other.message:
        return False
    first, second = one.message.parts[-1:], other.message.parts[-1:]
    if one.kind == other.kind == TOOL_RESULT and type(first[0]) is OtelToolCallResponsePart:
        return bool(first[0].response != getattr(second[0], "response", None))
    return one.key != other.key


def begins(partial: Piece, whole: Piece) -> bool:
    """Whether a piece that may have been cut short is the start of another."""
    if partial.key == whole.key or (not partial.text and partial.call_id is None):
        return True
    if partial.kind != whole.kind:
        return False
    if partial.call_id and whole.call_id:
        return whole.call_id.startswith(partial.call_id) or whole.text == partial.text != ""
    return whole.text.startswith(partial.text)


def agrees(cut: list[Piece], other: list[Piece], *, other_cut: bool = False) -> bool:
    """Whether a history that was cut short and another say the same as far as both go."""
    last = min(len(cut), len(other)) - 1
    if last < 0:
        return True
    if keys(cut[:last]) != keys(other[:last]):
        return False
    return (
        cut[last].key == other[last].key
        or (last == len(cut) - 1 and begins(cut[last], other[last]))
        or (other_cut and last == len(other) - 1 and begins(other[last], cut[last]))
    )
