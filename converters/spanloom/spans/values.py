"""Single values as exporters spell them: lists, boxes, ids, counts, times and statuses."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, Final

from spanloom.compiled import bounded
from spanloom.formats.otel import SpanStatus
from spanloom.jsonio import Json, loads, repair
from spanloom.losses import Loss, Losses

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST: Final = 10**21
"""In nanoseconds, it is past the last year that a `datetime` holds."""
_from_iso: Final = datetime.fromisoformat
_INDEXES: Final = [str(index) for index in range(1024)]
_BOXES: Final = ("_value", "string")
_STATUSES: Final[dict[str, SpanStatus]] = {
    **dict.fromkeys(("ok", "1", "success", "succeeded", "completed"), "ok"),
    **dict.fromkeys(("error", "2", "err", "errored", "failed", "failure", "timeout"), "error"),
}


def as_list(value: Any) -> list[Any] | None:
    """A list, or the values of an object keyed by index. Only for what must be a list: data has such keys too."""
    if type(value) is list:
        return value
    if type(value) is not dict or not value:
        return None
    if len(value) == 1 and "0" in value:
        return [value["0"]]
    keys = list(value)
    if keys == _INDEXES[: len(keys)]:
        return list(value.values())
    if str(keys[0]).isdecimal() and all(str(key).isdecimal() and len(str(key)) < 10 for key in keys):
        return [value[key] for key in sorted(keys, key=int)]
    return None


def listed(value: Any) -> list[Any]:
    """As `as_list`, but a lone value is a list of one: Orq's store unwraps those."""
    items = as_list(value)
    return items if items is not None else [] if value is None or value == {} else [value]


def map_list(change: Callable[[Any], Any], value: Any) -> Any:
    """A list, or an object keyed by index, with each entry changed. The indexes stay, so that a gap still shows."""
    if type(value) is list:
        return [change(entry) for entry in value]
    return value if as_list(value) is None else {index: change(entry) for index, entry in value.items()}


def as_object(value: Any) -> Json:
    """An object as it is, and anything else as an empty one."""
    return value if type(value) is dict else {}


def first_of(members: Json, *keys: str) -> Any:
    for key in keys:
        if (value := members.get(key)) is not None:
            return value
    return None


def parsed(value: Any) -> Any:
    """JSON text of an object, a list or a string as its value. Anything else, and damaged JSON, as it is."""
    value = unboxed(value)
    if type(value) is str and value.startswith(("{", "[", '"')):
        with suppress(ValueError):
            return loads(value, Losses())
    return value


def is_true(value: Any) -> bool:
    return value in (True, "true")


def unboxed(value: Any) -> Any:
    while type(value) is dict and len(value) == 1 and (key := next(iter(value))) in _BOXES:
        value = value[key]
    return value


def as_name(value: Any) -> str | None:
    """An id or a name: non-empty text. An integer is read as its digits."""
    if type(value) is dict:
        value = unboxed(value)
    if type(value) is str:
        return (value if value.isascii() else repair(value, Losses())) or None
    return str(value) if type(value) is int else None


def as_number(value: Any, losses: Losses) -> float | None:
    """A finite number that is not negative, from a number or its text."""
    if value is None:
        return None
    value = unboxed(value)
    try:
        number = float(value) if type(value) in (float, int, str) else -1.0
    except ValueError, OverflowError:
        number = -1.0
    if 0 <= number < 1e18:
        return number
    losses.add(Loss.VALUE_INVALID if math.isfinite(number) else Loss.NUMBER_REPAIRED)
    return None


def as_count(value: Any, losses: Losses) -> int | None:
    if value is None or (type(value) is int and 0 <= value < 10**18):
        return value
    number = as_number(value, losses)
    if number is not None and not number.is_integer():
        losses.add(Loss.VALUE_INVALID)
        return None
    return None if number is None else int(number)


def as_status(value: Any) -> SpanStatus:
    if type(value) is str and value in _STATUSES:
        return _STATUSES[value]
    if type(value) is dict:
        value = value.get("code", value.get("status_code"))
    return _STATUSES.get(str(value).lower().removeprefix("status_code_").removeprefix("statuscode."), "unset")


def as_time(value: Any, losses: Losses, *, nanoseconds: bool = False) -> datetime | None:
    """A time in UTC, from ISO 8601 or from seconds to nanoseconds since the epoch. Zero means unset."""
    try:
        if type(value) is str and "-" in value:
            time = _from_iso(value if value[-1] != "C" else value.removesuffix(" UTC"))
            if time.tzinfo is not UTC:
                time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
            return time if time > _EPOCH else None
        if isinstance(value, datetime | dict):
            return _wrapped_time(value, losses, nanoseconds=nanoseconds)
        is_whole = type(value) is int or (type(value) is str and len(value) < 22 and value.isdecimal())
        number: Any = int(value) if is_whole else value and Decimal(str(value))
        if not number:
            return None
        if 0 < number < _LATEST:
            return _EPOCH + timedelta(0, 0, int(number if nanoseconds else number * _unit_of(number)) // 1000)
    except ValueError, TypeError, OverflowError, InvalidOperation:
        pass
    losses.add(Loss.VALUE_INVALID)
    return None


def _unit_of(time: Any) -> int:
    """In nanoseconds. Each unit's plausible range, from 1973 on, starts where the one before has passed 5000."""
    if time >= 10**14:
        return 1 if time >= 10**17 else 10**3
    return 10**6 if time >= 10**11 else 10**9


@bounded
def _wrapped_time(value: datetime | Json, losses: Losses, *, nanoseconds: bool) -> datetime | None:
    if isinstance(value, datetime):
        return as_time(value.isoformat(), losses)
    if "seconds" in value:
        return as_time(int(value["seconds"]) * 10**9 + int(value.get("nanos", 0)), losses, nanoseconds=True)
    (inner,) = value.values() if value else (None,)
    return as_time(inner, losses, nanoseconds=nanoseconds)
