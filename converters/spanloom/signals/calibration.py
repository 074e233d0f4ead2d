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
"""With fewer runs than this, a 95th percentile means little."""
_SIGNIFICANT_DIGITS = 3


class _Derivation(NamedTuple):
    """How one threshold is derived: as a percentile of a measure."""

    measure: str
    percentile: int
    baseline: float | None = 0
    """The measure's value in an uneventful run, such as 0 retries. None if even one occurrence should fire the tag."""


_DERIVATIONS = {
    "max_autonomous_steps": _Derivation("max_autonomous_steps", 80),
    "max_autonomous_duration_ms": _Derivation("max_autonomous_duration_ms", 80),
    "subagent_step_share": _Derivation("subagent_step_share", 90),
    "tool_call_count": _Derivation("tool_call_count", 75),
    "tool_error_rate": _Derivation("tool_error_rate", 90),
    "tool_retry_count": _Derivation("tool_retry_count", 90),
    "looping_retry_count": _Derivation("tool_retry_count", 95),
    "duplicate_tool_call_count": _Derivation("duplicate_tool_call_count", 90),
    "distinct_tool_arg_ratio": _Derivation("distinct_tool_arg_ratio", 10, baseline=1),
    "consecutive_same_tool_max": _Derivation("consecutive_same_tool_max", 95, baseline=1),
    "tool_loop_count": _Derivation("tool_loop_count", 90, baseline=None),
    "empty_tool_result_count": _Derivation("empty_tool_result_count", 90, baseline=None),
    "max_tool_result_bytes": _Derivation("max_tool_result_bytes", 95),
    "total_tool_result_bytes": _Derivation("total_tool_result_bytes", 95),
}


class Calibrator:
    """A histogram of each measure. The result depends neither on the order of runs nor on how they were split."""

    def __init__(self) -> None:
        self.runs = 0
        self._histograms: dict[str, Counter[float]] = {how.measure: Counter() for how in _DERIVATIONS.values()}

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
        return [name for name, how in _DERIVATIONS.items() if self._histograms[how.measure].total() < MIN_RUNS]

    def thresholds(self) -> Thresholds:
        too_few = self.uncalibrated()
        derived = {
            name: round(_threshold(self._histograms[how.measure], how, getattr(BUNDLED, name)), RATIO_DIGITS)
            for name, how in _DERIVATIONS.items()
            if name not in too_few
        }
        if "tool_retry_count" in derived:  # `_threshold` may have raised the 90th percentile above the 95th.
            derived["looping_retry_count"] = max(derived["looping_retry_count"], derived["tool_retry_count"])
        return Thresholds(**derived)


def _bucket(value: float) -> float:
    """Round a large value to bound the histogram. It rounds up so that identical runs stay within their threshold."""
    if value < 10**_SIGNIFICANT_DIGITS:
        return value
    width: int = 10 ** (len(str(int(value))) - _SIGNIFICANT_DIGITS)
    return math.ceil(value / width) * width


def _threshold(histogram: Counter[float], how: _Derivation, default: float) -> float:
    value = _percentile(histogram, how.percentile)
    if how.baseline is None:
        return value
    sign = 1 if how.percentile > 50 else -1  # The direction in which a run is worse.
    if sign * value > sign * how.baseline:
        return value
    # The percentile is the baseline, such as 0 retries, so a single retry would fire the tag. Use the median of the
    # runs that are beyond the baseline instead, or the default if that is stricter.
    active = Counter({seen: count for seen, count in histogram.items() if sign * seen > sign * how.baseline})
    return sign * min(sign * _percentile(active, 50), sign * default) if active else default


def _percentile(histogram: Counter[float], percentile: int) -> float:
    """Interpolated between the two nearest ranks, as NumPy does by default."""
    values = sorted(histogram)
    ends = list(accumulate(histogram[value] for value in values))
    rank, hundredths = divmod((ends[-1] - 1) * percentile, 100)
    low, high = (values[bisect_right(ends, index)] for index in (rank, rank + bool(hundredths)))
    return low + (high - low) * hundredths / 100
