"""Thresholds from a user's own runs, in memory that does not grow with their number."""

import math
from bisect import bisect_right
from collections import Counter
from itertools import accumulate
from typing import NamedTuple, Self

from spanloom.formats.atif import AtifTrajectory
from spanloom.signals.measures import RATIO_DIGITS, Unknown, measure
from spanloom.signals.thresholds import BUNDLED, Thresholds

MIN_RUNS = 20
"""The fewest values that have a 95th percentile."""
_SIGNIFICANT_DIGITS = 3


class _Recipe(NamedTuple):
    measure: str
    percentile: int
    idle: float | None = 0
    """The value in a run where the thing measured never happens. None where happening once is what the tag is for."""


_RECIPES = {
    "max_autonomous_steps": _Recipe("max_autonomous_steps", 80),
    "max_autonomous_duration_ms": _Recipe("max_autonomous_duration_ms", 80),
    "subagent_step_share": _Recipe("subagent_step_share", 90),
    "tool_call_count": _Recipe("tool_call_count", 75),
    "tool_error_rate": _Recipe("tool_error_rate", 90),
    "tool_retry_count": _Recipe("tool_retry_count", 90),
    "looping_retry_count": _Recipe("tool_retry_count", 95),
    "duplicate_tool_call_count": _Recipe("duplicate_tool_call_count", 90),
    "distinct_tool_arg_ratio": _Recipe("distinct_tool_arg_ratio", 10, idle=1),
    "consecutive_same_tool_max": _Recipe("consecutive_same_tool_max", 95, idle=1),
    "tool_loop_count": _Recipe("tool_loop_count", 90, idle=None),
    "empty_tool_result_count": _Recipe("empty_tool_result_count", 90, idle=None),
    "max_tool_result_bytes": _Recipe("max_tool_result_bytes", 95),
    "total_tool_result_bytes": _Recipe("total_tool_result_bytes", 95),
}


class Calibrator:
    """A histogram of each measure. The result depends neither on the order of runs nor on how they were split."""

    def __init__(self) -> None:
        self.runs = 0
        self._histograms: dict[str, Counter[float]] = {recipe.measure: Counter() for recipe in _RECIPES.values()}

    def add(self, trajectory: AtifTrajectory) -> Self:
        """Count one run, under each measure that it has the evidence for."""
        self.runs += 1
        measures = measure(trajectory)
        for name, histogram in self._histograms.items():
            if not isinstance(value := measures[name], Unknown):
                histogram[_bucket(value)] += 1
        return self

    def merge(self, other: Self) -> Self:
        """Count the other's runs too, leaving it as it is."""
        self.runs += other.runs
        for name, histogram in self._histograms.items():
            histogram.update(other._histograms[name])
        return self

    def uncalibrated(self) -> list[str]:
        """The thresholds that keep their defaults because fewer than `MIN_RUNS` runs had their measure."""
        return [name for name, recipe in _RECIPES.items() if self._histograms[recipe.measure].total() < MIN_RUNS]

    def thresholds(self) -> Thresholds:
        too_few = self.uncalibrated()
        derived = {
            name: round(_threshold(self._histograms[recipe.measure], recipe, getattr(BUNDLED, name)), RATIO_DIGITS)
            for name, recipe in _RECIPES.items()
            if name not in too_few
        }
        if "tool_retry_count" in derived:  # An idle 90th percentile can have been replaced by more than the 95th.
            derived["looping_retry_count"] = max(derived["looping_retry_count"], derived["tool_retry_count"])
        return Thresholds(**derived)


def _bucket(value: float) -> float:
    """Ratios are already rounded. Large counts round up, so that runs which are all alike never exceed their own."""
    if value < 10**_SIGNIFICANT_DIGITS:
        return value
    width: int = 10 ** (len(str(int(value))) - _SIGNIFICANT_DIGITS)
    return math.ceil(value / width) * width


def _threshold(histogram: Counter[float], recipe: _Recipe, default: float) -> float:
    value = _percentile(histogram, recipe.percentile)
    if recipe.idle is None:
        return value
    sign = 1 if recipe.percentile > 50 else -1  # The direction in which a run is worse.
    if sign * value > sign * recipe.idle:
        return value
    # Nearly every run is idle, so the percentile would call a single retry a loop and one byte heavy output.
    # The typical run that is not idle sets the bar instead, unless the default would already flag that run.
    active = Counter({seen: count for seen, count in histogram.items() if sign * seen > sign * recipe.idle})
    return sign * min(sign * _percentile(active, 50), sign * default) if active else default


def _percentile(histogram: Counter[float], percentile: int) -> float:
    """Interpolated between the two nearest ranks, as NumPy does by default."""
    values = sorted(histogram)
    ends = list(accumulate(histogram[value] for value in values))
    rank, hundredths = divmod((ends[-1] - 1) * percentile, 100)
    low, high = (values[bisect_right(ends, index)] for index in (rank, rank + bool(hundredths)))
    return low + (high - low) * hundredths / 100
