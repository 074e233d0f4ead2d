"""Days and ranges of days as users write them, and running a command once for each day."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from spanloom.rows.days import parse_day
from spanloom_beam.errors import Interrupted, RunFailed, UsageError
from spanloom_beam.terminal import plain, tell

MAX_DAYS = 1000
DATE_PLACEHOLDER = re.compile(r"\{date([+-]\d{1,3})?(?::([^{}]+))?\}")
_BEST_TO_WORST = (0, 3, 2, 1)
"""Exit codes. A day that was published with a fault (3) is better than one that was refused (2) or that failed (1)."""


class Outcome(NamedTuple):
    """How one day ended."""

    exit_code: int
    summary: str


def parse_days(text: str, today: date | None = None) -> list[date]:
    """Read `DAY`, or `FIRST..LAST` with both ends included. Raises `ValueError`."""
    today = today or datetime.now(UTC).date()
    ends = [parse_day(end.strip(), today) for end in text.split("..", 1)]
    count = (ends[-1] - ends[0]).days + 1
    if count < 1:
        raise ValueError(f"{text} ends before it starts")
    if count > MAX_DAYS:
        raise ValueError(f"{text} is {count} days, and a range may have at most {MAX_DAYS}")
    return [ends[0] + timedelta(days=offset) for offset in range(count)]


def dated(path: str, day: date | None) -> str:
    """Fill `{date}`, `{date-1}` or `{date+1:%Y/%m/%d}`."""

    def fill(match: re.Match[str]) -> str:
        if day is None:
            raise UsageError(f"{path} has {match[0]} in it, so --date is needed")
        return (day + timedelta(days=int(match[1] or 0))).strftime(match[2] or "%Y-%m-%d")

    return DATE_PLACEHOLDER.sub(fill, path)


def neighbour_of(path: str, day: date | None) -> date | None:
    """The other day that a path with `{date-1}` or the like stands for."""
    offset = next((int(match[1]) for match in DATE_PLACEHOLDER.finditer(path) if match[1]), None)
    return day + timedelta(days=offset) if day and offset is not None else None


def check_window(inputs: list[str], day: date, since: datetime, until: datetime, *, absent: list[str]) -> None:
    """Raises `UsageError` if the window reaches into a day whose dumps the dated inputs do not name, or do not find."""
    read = {dated(path, day) for path in inputs}.difference(absent)
    for path in filter(DATE_PLACEHOLDER.search, inputs):
        any_day = DATE_PLACEHOLDER.sub(lambda match: f"{{date:{match[2]}}}" if match[2] else "{date}", path)
        for other in _days_between(since, until):
            if other != day and dated(any_day, other) not in read:
                raise UsageError(
                    f"the window includes {other}, but with the date {day} no input from {dated(any_day, other)} is "
                    "read. Use --date FIRST..LAST for a run per day, or name inputs without {date} for one run"
                )


def _days_between(since: datetime, until: datetime) -> Iterator[date]:
    last = (until - timedelta(microseconds=1)).date()
    return map(date.fromordinal, range(since.toordinal(), last.toordinal() + 1))


def run_days(days: Sequence[date], run_day: Callable[[date], Outcome]) -> int:
    """Run each day in turn, print a line for each at the end, and return the worst exit code.

    A day that fails does not stop the others. `Interrupted` does.
    """
    outcomes = dict.fromkeys(days, Outcome(1, "not started"))
    for day in days:
        try:
            outcomes[day] = run_day(day)
        except UsageError as error:
            outcomes[day] = Outcome(2, str(error))
        except (RunFailed, OSError) as error:
            outcomes[day] = Outcome(1, f"failed: {error}")
        except Interrupted as error:
            outcomes[day] = Outcome(1, str(error))
            break
    for day, outcome in outcomes.items():
        tell(f"{day}  exit {outcome.exit_code}  {plain(outcome.summary)}")
    return max((outcome.exit_code for outcome in outcomes.values()), key=_BEST_TO_WORST.index)
