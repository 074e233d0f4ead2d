"""The eight tags, as rules over measures that may be unknown."""

from collections.abc import Iterator
from typing import NamedTuple

from spanloom.formats.atif import AtifTrajectory
from spanloom.signals.measures import Measures, Unknown, measure
from spanloom.signals.thresholds import BUNDLED, Thresholds


class Clause(NamedTuple):
    """A test that a measure is above (or `below`) a threshold. With no threshold, a test that it is false."""

    measure: str
    threshold: str | None
    below: bool = False

    def holds(self, measures: Measures, thresholds: Thresholds) -> bool | None:
        value = measures[self.measure]
        if isinstance(value, Unknown):
            return None
        if self.threshold is None:
            return not value
        limit: float = getattr(thresholds, self.threshold)
        return value < limit if self.below else value > limit

    def explain(self, measures: Measures, thresholds: Thresholds) -> Iterator[str]:
        """The measure and its threshold, as a phrase."""
        value = measures[self.measure]
        if isinstance(value, Unknown):
            yield f"{self.measure} is unknown: {value.why}"
        elif self.threshold is None:
            yield f"{self.measure} is {str(value).lower()}"
        else:
            relation = ("" if self.holds(measures, thresholds) else "not ") + ("below" if self.below else "above")
            yield f"{self.measure} is {value}, {relation} {getattr(thresholds, self.threshold):.10g}"


class Rule(NamedTuple):
    """Holds if at least `needed` of its terms do. It is unknown only if unknown terms could change the answer."""

    needed: int
    terms: tuple[Clause | Rule, ...]

    def holds(self, measures: Measures, thresholds: Thresholds) -> bool | None:
        verdicts = [term.holds(measures, thresholds) for term in self.terms]
        met = verdicts.count(True)
        if met >= self.needed:
            return True
        return None if met + verdicts.count(None) >= self.needed else False

    def explain(self, measures: Measures, thresholds: Thresholds) -> Iterator[str]:
        """The facts that gave this rule its verdict, in words."""
        verdict = self.holds(measures, thresholds)
        for term in self.terms:
            if term.holds(measures, thresholds) is verdict:
                yield from term.explain(measures, thresholds)


def _above(name: str) -> Clause:
    return Clause(name, name)


_LOOPS, _RETRIES, _ERROR_RATE = _above("tool_loop_count"), _above("tool_retry_count"), _above("tool_error_rate")
_FEW_DISTINCT = Clause("distinct_tool_arg_ratio", "distinct_tool_arg_ratio", below=True)

RULES = {
    "long_autonomous_run": Rule(1, (_above("max_autonomous_steps"), _above("max_autonomous_duration_ms"))),
    "delegation_heavy": Rule(1, (_above("subagent_step_share"),)),
    "error_heavy": Rule(2, (_ERROR_RATE, _above("tool_error_count"))),
    "tool_churn": Rule(2, (_above("tool_call_count"), Rule(1, (_FEW_DISTINCT, _RETRIES)))),
    "tool_loop": Rule(
        1, (_LOOPS, _above("consecutive_same_tool_max"), Clause("tool_retry_count", "looping_retry_count"))
    ),
    "stalled": Rule(2, (Clause("terminal_answer_present", None), Rule(1, (_LOOPS, _RETRIES)))),
    "output_heavy": Rule(1, (_above("total_tool_result_bytes"), _above("max_tool_result_bytes"))),
    "inefficient_execution": Rule(
        2,
        (
            _above("duplicate_tool_call_count"),
            _RETRIES,
            _FEW_DISTINCT,
            _above("empty_tool_result_count"),
            _LOOPS,
            _ERROR_RATE,
        ),
    ),
}
TAG_NAMES = tuple(RULES)


def tags_of(trajectory: AtifTrajectory, thresholds: Thresholds = BUNDLED) -> dict[str, bool | None]:
    """All eight tags, None where the run lacks the evidence. Nothing is logged."""
    measures = measure(trajectory)
    return {name: rule.holds(measures, thresholds) for name, rule in RULES.items()}
