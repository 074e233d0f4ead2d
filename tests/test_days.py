from datetime import date

import pytest

from spanloom_beam.days import Outcome, parse_days, run_days
from spanloom_beam.errors import Interrupted, RunFailed, UsageError

TODAY = date(2026, 12, 10)
DAYS = [date(2026, 12, day) for day in (1, 2, 3)]


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("2026-12-01", [1]),
        ("20261201", [1]),
        ("today", [10]),
        ("yesterday-1", [8]),
        ("today-4..yesterday", [6, 7, 8, 9]),
        ("2026-12-09 .. today", [9, 10]),
    ],
)
def test_days_and_ranges(text, days):
    assert parse_days(text, TODAY) == [date(2026, 12, day) for day in days]


@pytest.mark.parametrize(
    "text", ["", "2026", "2026-02-30", "today..", "today..yesterday", "today..today..today", "1970-01-01..today"]
)
def test_what_is_not_a_range(text):
    with pytest.raises(ValueError, match=r"not a day|ends before|at most"):
        parse_days(text, TODAY)


@pytest.mark.parametrize(
    ("endings", "codes", "worst"),
    [
        ([0, 0, 0], [0, 0, 0], 0),
        ([0, 3, 0], [0, 3, 0], 3),
        ([UsageError("no"), 3, 0], [2, 3, 0], 2),
        ([RunFailed("no"), OSError("no"), 3], [1, 1, 3], 1),
        ([0, Interrupted("no"), 0], [0, 1, 1], 1),
    ],
)
def test_a_range_ends_with_a_line_per_day_and_the_worst_code(capsys, endings, codes, worst):
    def run_day(day):
        if isinstance(ending := endings[day.day - 1], BaseException):
            raise ending
        return Outcome(ending, "done\nand more")

    assert run_days(DAYS, run_day) == worst
    lines = capsys.readouterr().out.splitlines()
    assert [line[:18] for line in lines] == [f"{day}  exit {code}" for day, code in zip(DAYS, codes, strict=True)]
