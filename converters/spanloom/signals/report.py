"""A run's tags and measures, each with its explanation."""

from dataclasses import dataclass
from typing import NamedTuple

from spanloom.signals.measures import Unknown, measure
from spanloom.signals.runs import to_trajectory
from spanloom.signals.tags import RULES
from spanloom.signals.thresholds import BUNDLED, Thresholds


class SignalResult(NamedTuple):
    """One tag or measure."""

    name: str
    value: bool | float | None
    """None when inconclusive."""
    no_basis: str | None = None
    """Why it is inconclusive."""
    reason: str | None = None
    """Why a tag did or did not fire."""


@dataclass(frozen=True, slots=True)
class SignalReport:
    trajectory_id: str | None
    results: dict[str, SignalResult]

    def values(self) -> dict[str, bool | float]:
        """The measures and tags by name, without the inconclusive ones."""
        return {name: result.value for name, result in self.results.items() if result.value is not None}


def compute_signals(trajectory: object, thresholds: Thresholds = BUNDLED) -> SignalReport:
    """Measure and tag a run, given in any shape that `to_trajectory` takes.

    Raises:
        ValueError: It is not a run.
    """
    run = to_trajectory(trajectory)
    measures = measure(run)
    results = {
        name: SignalResult(name, None, value.why) if isinstance(value, Unknown) else SignalResult(name, value)
        for name, value in measures.items()
    }
    for name, rule in RULES.items():
        fired, why = rule.holds(measures, thresholds), "; ".join(rule.explain(measures, thresholds))
        results[name] = SignalResult(name, None, why) if fired is None else SignalResult(name, fired, reason=why)
    return SignalReport(run.trajectory_id, results)
