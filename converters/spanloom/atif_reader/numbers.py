"""Keeping the spelling of JSON numbers, and reading counts as leniently as Harbor does."""

import math
from decimal import Decimal, InvalidOperation
from typing import Any

_MAX_DIGITS = 19  # Enough for 64 bits. Without a limit, "1e999999999" would become a billion-digit integer.


class Number(float):
    """A float that Python would spell differently from the document: `1.50`, `1e3`, `NaN`."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def spelled(text: str) -> float:
    """The float for a JSON number, which remembers its spelling if it has to."""
    number = float(text)
    return number if repr(number) == text else Number(text)


def read_int(raw: Any) -> int | None:
    """A count written as `12`, `12.0` or `"12"`; None for anything else."""
    if type(raw) is int:
        return raw
    if not isinstance(raw, float | str):
        return None
    try:
        number = Decimal(raw.text if isinstance(raw, Number) else raw)
    except InvalidOperation:
        return None
    whole = number.is_finite() and number.adjusted() < _MAX_DIGITS and number == number.to_integral_value()
    return int(number) if whole else None


def read_float(raw: Any) -> float | None:
    """A finite number, or a string of one; None for anything else."""
    try:
        number = float(raw)
    except TypeError, ValueError, OverflowError:
        return None
    return number if math.isfinite(number) and not isinstance(raw, bool) else None
