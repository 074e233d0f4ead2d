"""The path from a run's traces to the turns that each training set teaches."""

from typing import NamedTuple

from spanloom.jsonio import Json
from spanloom.rows.models import ExclusionReason
from spanloom_beam.storage.manifest import trace_outcomes

_STEPS = {
    ExclusionReason.TOO_LONG: "Over the token limit",
    ExclusionReason.FOLLOWS_CONTEXT: "After a turn that it may not teach",
    ExclusionReason.SUPERSEDED: "Held by a longer row",
    ExclusionReason.DUPLICATE: "Duplicates",
}


class Step(NamedTuple):
    name: str
    change: int | None
    """None on a line that only states a total."""
    left: int


def training_paths(manifest: Json) -> dict[str, list[Step]]:
    """By format. Each step that changes nothing is left out. Empty for a run that 0.1.0 wrote."""
    outcomes, paths = trace_outcomes(manifest), {}
    for name, totals in manifest.get("training", {}).items():
        excluded = dict(manifest["excluded"].get(name, {}))
        removed = {step: -excluded.pop(reason, 0) for reason, step in _STEPS.items()}
        changes = {
            "Rejected": -outcomes["rejected"],
            "Failed a filter": -outcomes["filtered"],
            "Subagent and side conversations": totals["conversations"] - outcomes["converted"],
            **{f"Unfit: {reason}": -count for reason, count in excluded.items()},
            **removed,
        }
        steps = [Step("Traces", None, sum(outcomes.values()))]
        for step, change in changes.items():
            if change:
                steps.append(Step(step, change, steps[-1].left + change))
        paths[name] = [*steps, Step("Rows", None, manifest["rows"].get(name, 0))]
    return paths
