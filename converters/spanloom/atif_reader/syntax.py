"""Parsing and writing a document's JSON. If the text is cut or damaged, the part before that is kept."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from spanloom import jsonio
from spanloom.atif_reader.numbers import Number, spelled
from spanloom.errors import Reason, Rejected
from spanloom.jsonio import Json

MAX_SIZE = 1 << 30
"""The size limit for one document, in bytes. It bounds the memory that reading takes."""
MAX_DEPTH = jsonio.MAX_DEPTH + 50
"""The nesting limit: that of any other value, plus 50 levels for the ATIF objects that contain it."""

_OBJECT_START = re.compile(rb'(?:\xef\xbb\xbf)?[ \t\r\n]*\{[ \t\r\n]*(?:["}]|\Z)')
_SPACE = re.compile(r"[ \t\r\n]*")
_NUMBER_TAIL = re.compile(r"[.eE+-]*\Z")
_decode_spelled = msgspec.json.Decoder(float_hook=spelled).decode
_leaf = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True, slots=True)
class Cut:
    """Where a document stopped parsing."""

    at: int
    """The offset of the byte after the last root member or step that parsed."""
    step: bool
    """True if the damage is inside a step, which is then left out."""
    members: tuple[str, ...]
    """The root members whose name was read but not their whole value."""
    reason: str


class Decoded(NamedTuple):
    value: Json
    cut: Cut | None = None
    strict: bool = True
    """Whether the value is known to hold no NaN, infinity or lone surrogate."""


def starts_object(data: bytes) -> bool:
    return _OBJECT_START.match(data) is not None


def check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise Rejected(Reason.RECORD_TOO_LARGE, f"an ATIF document may hold at most {MAX_SIZE:,} bytes")


def too_deep() -> Rejected:
    return Rejected(Reason.NESTING_TOO_DEEP, f"an ATIF document may nest at most {MAX_DEPTH} levels")


def decode(document: bytes | str, *, keep_spelling: bool = False) -> Decoded:
    """Parse a JSON object, or as much of one as there is. Raises `Rejected` for anything else."""
    data = _to_bytes(document) if isinstance(document, str) else document
    check_size(len(data))
    if not starts_object(data):
        raise Rejected(Reason.INVALID_DOCUMENT, "not a JSON object")
    try:
        try:
            decoded = Decoded((_decode_spelled if keep_spelling else jsonio.decode)(data.removeprefix(BOM_UTF8)))
        except jsonio.DECODE_ERRORS:
            decoded = salvage(data, spelled if keep_spelling else float)
    except RecursionError:
        raise too_deep() from None
    if jsonio.nests_deeper(decoded.value, MAX_DEPTH, data):
        raise too_deep()
    return decoded


def encode(value: Any) -> bytes:
    """Compact JSON with every number as it was read. Written here because no library also allows lone surrogates."""
    return _to_bytes(_text(value))


def _to_bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # Python's escape for a lone surrogate is JSON's too.


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join([f"{_leaf(name)}:{_text(item)}" for name, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_text, value)) + "]"
    return value.text if isinstance(value, Number) else _leaf(value)


def salvage(data: bytes, number: Callable[[str], float] = float) -> Decoded:
    """Read root members and steps one at a time, up to the first that does not parse."""
    # A byte that is not UTF-8 becomes a lone surrogate, which keeps offsets exact. It is replaced later.
    scanner = _Scanner(data.decode(errors="surrogateescape"), number)
    try:
        scanner.read_root()
    except json.JSONDecodeError as error:
        at = len(scanner.text[: scanner.parsed].encode(errors="surrogateescape"))
        reason = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        return Decoded(scanner.root, Cut(at, scanner.in_step, scanner.in_members, reason), strict=False)
    return Decoded(scanner.root, strict=False)


class _Scanner:
    """Walks the root object and its `steps` list, and has the `json` module parse each value in them."""

    def __init__(self, text: str, number: Callable[[str], float]) -> None:
        def integer(digits: str) -> float:
            try:
                return int(digits)
            except ValueError:  # More digits than Python converts.
                return number(digits)

        self.decoder = json.JSONDecoder(parse_float=number, parse_constant=number, parse_int=integer)
        self.text = text
        self.position = self.parsed = text.index("{") + 1
        self.root: Json = {}
        self.in_step = False
        self.in_members: tuple[str, ...] = ()

    def read_root(self) -> None:
        self.read_items(self.read_member, "}")
        self.parsed = self.position
        if self.peek():
            raise self.error("Extra data")

    def read_items(self, read_item: Callable[[], None], closer: str) -> None:
        if self.peek() != closer:
            read_item()
            while self.peek() != closer:
                self.skip(",")
                read_item()
        self.skip(closer)

    def read_member(self) -> None:
        if self.peek() != '"':
            raise self.error("Expecting a member's name")
        name = self.read_value()
        self.in_members = (name,)
        self.skip(":")
        if name == "steps" and self.peek() == "[":
            self.skip("[")
            self.root[name] = []
            self.read_items(self.read_step, "]")
        else:
            self.root[name] = self.read_value()
        self.in_members, self.parsed = (), self.position

    def read_step(self) -> None:
        self.in_step = self.peek() not in ("", "]")
        self.root["steps"].append(self.read_value())
        self.in_step, self.parsed = False, self.position

    def read_value(self) -> Any:
        self.peek()
        value, self.position = self.decoder.raw_decode(self.text, self.position)
        if self.text[self.position - 1].isdigit() and _NUMBER_TAIL.match(self.text, self.position):
            raise self.error("Unterminated number")  # More digits may have followed.
        return value

    def peek(self) -> str:
        """Pass any white space and return the next character, or nothing at the end."""
        if space := _SPACE.match(self.text, self.position):
            self.position = space.end()
        return self.text[self.position : self.position + 1]

    def skip(self, mark: str) -> None:
        if self.peek() != mark:
            raise self.error(f"Expecting {mark!r}")
        self.position += 1

    def error(self, message: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(message, self.text, self.position)
