"""A day as users write it."""

import re
from datetime import UTC, date, datetime, timedelta

_RELATIVE = re.compile(r"(today|yesterday)([+-]\d{1,4})?")


def parse_day(text: str, today: date | None = None) -> date:
    """Read `2026-12-01`, `20261201`, `today`, `yesterday` or `today-3`, in UTC. Raises `ValueError`."""
    if relative := _RELATIVE.fullmatch(text):
        offset = int(relative[2] or 0) - (relative[1] == "yesterday")
        return (today or datetime.now(UTC).date()) + timedelta(days=offset)
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a day such as 2026-12-01, yesterday or today-3") from None
