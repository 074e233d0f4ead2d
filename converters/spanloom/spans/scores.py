"""Scores: what a judge, a check or a person said of a trace. Dialects note them on spans with `add_scores`."""

import math
import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.normal import Recorded
from spanloom.spans.values import as_list, as_name, as_time, listed, unboxed

ScoreValue = bool | int | float | str

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_WORDS: dict[str, bool | None] = {
    "true": True,
    "false": False,
    **dict.fromkeys(("", "nan", "inf", "-inf", "infinity", "-infinity")),
}


class Score(Struct, array_like=True, gc=False):
    """Of the scores with one name, the one with the highest `time` wins, then the one with the highest `order`."""

    name: str
    value: ScoreValue
    time: float = math.inf
    """Seconds since the epoch. Without one, a score counts as later than any that has one."""
    order: int = 0


def as_score(value: Any) -> ScoreValue | None:
    """A finite number, a boolean or a label. Text that spells a number or a boolean is read as one."""
    value = unboxed(value)
    if type(value) is str:
        text = value.strip()
        if not _NUMBER.fullmatch(text):
            return _WORDS[text.lower()] if text.lower() in _WORDS else as_name(text)
        value = int(text) if len(text) < 16 and text.lstrip("+-").isdecimal() else float(text)
    if type(value) is float:
        return value if math.isfinite(value) else None
    if type(value) is int:
        return value if abs(value) < 2**63 else as_score(str(value)) if abs(value) < 10**308 else None
    if type(value) is bool:
        return value
    choices = as_list(value) or []  # A reviewer's picks from a list of labels.
    return as_score(", ".join(sorted(choices))) if all(type(choice) is str for choice in choices) else None


def score_entry(name: Any, candidates: Iterable[Any], time: Any = None) -> Json | None:
    """A score in the normal form, with the first candidate that is a value. None for an evaluation that has none."""
    value = next((score for each in candidates if each is not None and (score := as_score(each)) is not None), None)
    if value is None or not (name := as_name(name)):
        return None
    moment = as_time(time, Losses()) if time else None
    return {"name": name, "value": value, "time": moment.timestamp() if moment else None}


def add_scores(span: Recorded, entries: Iterable[Json | None]) -> None:
    if scored := [entry for entry in entries if entry]:
        span.set("scores", listed(span.found.get("scores")) + scored)


def noted_scores(noted: Any, span_time: float) -> list[Score]:
    """The scores that `add_scores` noted on a span. One with no time of its own takes the span's."""
    scores = []
    for entry in listed(noted):
        if type(entry) is dict and type(name := entry.get("name")) is str:
            time, value = entry.get("time"), as_score(entry.get("value"))
            if value is not None:
                scores.append(Score(name, value, time if type(time) is float else span_time, -1))
    return scores
