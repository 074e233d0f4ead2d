"""Results that name no call answer the open calls in order, when there are as many of one as of the other."""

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


@bounded
def with_paired_results(trajectory: AtifTrajectory) -> AtifTrajectory:
    """The trajectory, or a copy of it in which results without a `source_call_id` have been given one."""
    if not trajectory.subagent_trajectories and not any(_unlinked(step) for step in trajectory.steps):
        return trajectory
    losses = Losses(trajectory.losses)
    steps = [_paired(step, losses) if step.tool_calls else step for step in trajectory.steps]
    children = trajectory.subagent_trajectories
    paired_children = children and [with_paired_results(child) for child in children]
    same_children = all(one is other for one, other in zip(children or (), paired_children or (), strict=True))
    if same_children and losses == trajectory.losses:
        return trajectory
    copy = trajectory.model_copy(
        update={"steps": steps} | ({} if same_children else {"subagent_trajectories": paired_children})
    )
    return with_losses(copy, losses)


def _unlinked(step: AtifStep) -> list[int]:
    """The positions of the results that have content and name no call."""
    if (observation := step.observation) is None:
        return []
    return [
        at for at, each in enumerate(observation.results) if each.source_call_id is None and each.content is not None
    ]


def _paired(step: AtifStep, losses: Losses) -> AtifStep:
    if not (step.observation and (unlinked := _unlinked(step))):
        return step
    results = step.observation.results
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
