"""JSON in and out: exact integers, and counted repairs for what strict JSON cannot hold.

Decoding uses msgspec, which keeps very large integers exact where orjson would round them.
Encoding uses orjson for speed.
"""

import json
import math
import re
from collections.abc import Callable
from typing import Any, Final

import msgspec
import orjson
import pydantic_core

from spanloom.compiled import bounded
from spanloom.losses import Loss, Losses

Json = dict[str, Any]

decode: Final[Callable[[bytes | memoryview | str], Any]] = msgspec.json.Decoder().decode
"""Strict JSON only. Raises `DECODE_ERRORS`."""
DECODE_ERRORS: Final = (msgspec.DecodeError, UnicodeError)

MAX_DEPTH: Final = 200
"""How deeply a carried value may nest: pydantic cannot write more than 255 levels."""

_encode: Final = orjson.dumps
_SORTED: Final = (orjson.OPT_SORT_KEYS, orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS)
"""The first is twice as quick, and nearly always enough."""
_SHORT: Final = 20_000
"""In fewer bytes of JSON, counting the brackets is quicker than walking the value."""
_SURROGATE: Final = re.compile(r"[\ud800-\udfff]")
_CUT_MARKER: Final = re.compile(r"(\.\.\.|…)? ?[\[<(]truncated[^\]>)]{0,40}[\]>)]$|(\.\.\.|…)$", re.IGNORECASE)
_HALF_ESCAPE: Final = re.compile(r"\\ud[89ab][0-9a-f]{2}(\\u?[0-9a-f]{0,3})?$", re.IGNORECASE)


def loads(data: bytes | str, losses: Losses) -> Any:
    """Parse JSON, repairing NaN, infinities and lone surrogates. Raises `ValueError` for anything else."""
    try:
        return decode(data)
    except DECODE_ERRORS:
        return repair(json.loads(data.decode() if isinstance(data, bytes) else data), losses)


@bounded
def repair(value: Any, losses: Losses, depth: int = 0) -> Any:
    """A copy of `value` that strict UTF-8 JSON can hold."""
    if depth > 255:  # Python's own limit would come at a different depth in each build.
        raise RecursionError
    if isinstance(value, str):
        if value.isascii():
            return value
        text, count = _SURROGATE.subn("\ufffd", value)
        losses.add(Loss.TEXT_REPAIRED, count)
        return text
    if isinstance(value, dict):
        return {repair(key, losses): repair(item, losses, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [repair(item, losses, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        losses.add(Loss.NUMBER_REPAIRED)
        return None
    return value


def salvage(text: str, error: ValueError) -> Any:
    """What precedes the damage in JSON text that failed with `error`, or None if nothing does."""
    located = isinstance(error, json.JSONDecodeError) and not error.msg.startswith("Unterminated")
    head = text[: getattr(error, "pos", None)] if located else text
    head = head[:-80] + _HALF_ESCAPE.sub("", _CUT_MARKER.sub("", head[-80:]))
    try:
        return pydantic_core.from_json(head.encode(errors="replace"), allow_partial="trailing-strings")
    except ValueError:
        return None


def dumps(value: Any, default: Callable[[Any], Any] | None = None) -> bytes:
    """Compact UTF-8 JSON."""
    try:
        return _encode(value, default)
    except orjson.JSONEncodeError:  # An integer beyond 64 bits, or more than 254 levels.
        return msgspec.json.encode(value, enc_hook=default)


def as_text(value: Any) -> str:
    """A string as it is; any other value as JSON text."""
    return value if isinstance(value, str) else dumps(value).decode()


def canonical(value: Any) -> bytes:
    """JSON with sorted keys, for comparing and hashing."""
    for options in _SORTED:
        try:
            return _encode(value, str, options)
        except orjson.JSONEncodeError:
            pass
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=str).encode()


def nests_deeper(value: Any, limit: int, text: bytes) -> bool:
    """Whether a value, whose JSON is `text`, nests more than `limit` levels."""
    # Most short texts have too few brackets. `replace` finds them with memchr, several times faster than `count`.
    if len(text) < _SHORT and 2 * len(text) - len(text.replace(b"{", b"")) - len(text.replace(b"[", b"")) <= limit:
        return False
    level = [value]
    for _ in range(limit):
        below: list[Any] = []
        for each in level:
            if isinstance(each, dict):
                below += [member for member in each.values() if isinstance(member, (dict, list, tuple))]
            elif isinstance(each, (list, tuple)):
                below += [member for member in each if isinstance(member, (dict, list, tuple))]
        if not below:
            return False
        level = below
    return True
