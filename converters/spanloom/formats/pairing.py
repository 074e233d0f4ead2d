"""Results that name no call answer the open calls in order, when there are as many of one as of the other."""

from collections.abc import Callable
from operator import is_

from spanloom.compiled import bounded
from spanloom.formats import slots
from spanloom.formats.atif import AtifStep, AtifTrajectory, new_observation
from spanloom.formats.base import with_losses
from spanloom.losses import Loss, Losses


def pair_by_order(calls: list[str], results: list[str | None]) -> list[int] | None:
    """For each result, the position of its call; None if they do not pair up. Both are given by their tool's name.

    A result that has a name goes to the next call of that tool.
    """
    if len(calls) != len(results):
        return None
    if None in results:
        fits = all(name in (None, called) for called, name in zip(calls, results, strict=True))
        return list(range(len(calls))) if fits else None
    waiting: dict[str | None, list[int]] = {}
    for at in range(len(calls) - 1, -1, -1):
        waiting.setdefault(calls[at], []).append(at)
    order = [waiting[name].pop() for name in results if waiting.get(name)]
    return order if len(order) == len(calls) else None


def with_paired_results(trajectory: AtifTrajectory) -> AtifTrajectory:
    """The trajectory, or a copy of it in which results without a `source_call_id` have been given one."""
    return with_steps_changed(trajectory, _paired)


@bounded
def with_steps_changed(trajectory: AtifTrajectory, change: Callable[[AtifStep, Losses], AtifStep]) -> AtifTrajectory:
    """The trajectory, or a copy of it if `change` gives another step for any of its own or its subagents'."""
    losses, children = Losses(trajectory.losses), trajectory.subagent_trajectories
    steps = [change(step, losses) for step in trajectory.steps]
    changed = children and [with_steps_changed(child, change) for child in children]
    if all(map(is_, steps, trajectory.steps, strict=True)) and all(
        map(is_, changed or (), children or (), strict=True)
    ):
        return trajectory
    return with_losses(trajectory.model_copy(update={"steps": steps, "subagent_trajectories": changed}), losses)


def _paired(step: AtifStep, losses: Losses) -> AtifStep:
    if (observation := step.observation) is None:
        return step
    results = observation.results
    unlinked = [at for at, result in enumerate(results) if result.source_call_id is None and result.content is not None]
    if not unlinked:
        return step
    answered = {result.source_call_id for result in results}
    waiting = [call for call in step.tool_calls or () if call.tool_call_id not in answered]
    if len(waiting) != len(unlinked):
        return step
    results = results[:]
    for at, call in zip(unlinked, waiting, strict=True):
        extra = {key: value for key, value in (results[at].extra or {}).items() if key != slots.ORPHAN_CALL_ID}
        if slots.ORPHAN_CALL_ID in (results[at].extra or {}) and (orphans := losses.pop(Loss.RESULT_ORPHANED, 0)):
            losses.add(Loss.RESULT_ORPHANED, orphans - 1)
        results[at] = results[at].model_copy(update={"source_call_id": call.tool_call_id, "extra": extra or None})
    losses.add(Loss.RESULT_PAIRED, len(unlinked))
    return step.model_copy(update={"observation": new_observation(results=results)})
