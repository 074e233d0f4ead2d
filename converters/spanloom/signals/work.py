"""Which steps of a trajectory are the agent's own work, and which user turn set each one off."""

from collections import ChainMap
from dataclasses import dataclass, field

from spanloom.formats import slots
from spanloom.formats.atif import AtifObservationResult, AtifStep, AtifTrajectory

_Scope = ChainMap[str | None, AtifTrajectory]


@dataclass(slots=True)
class Stretch:
    """What the agent did from one user turn to the next."""

    opening: AtifStep | None
    """The user's step; None for whatever precedes the first."""
    steps: list[AtifStep] = field(default_factory=list)
    """The agent's own steps."""
    subagents: list[list[AtifStep]] = field(default_factory=list)
    """The agent steps of each subagent that was started here, at any depth."""


def stretches_of(trajectory: AtifTrajectory) -> list[Stretch]:
    """Split a run at its user turns. A subagent belongs where it is first referred to; if nowhere, at the end."""
    stretches = [Stretch(None)]
    scope = _scope(trajectory, ChainMap())
    waiting = _subagents(trajectory, scope)
    for step in _live_steps(trajectory):
        if step.source == "user":
            stretches.append(Stretch(step))
        elif step.source == "agent":
            stretches[-1].steps.append(step)
        if waiting:
            _claim(_referred([step], scope), waiting, stretches[-1])
    _claim([subagent for subagent, _ in waiting.values()], waiting, stretches[-1])
    return stretches


def first_results(step: AtifStep) -> dict[str | None, AtifObservationResult]:
    """The result of each of a step's calls, by call id. Where a call has several, the first stands for it."""
    if step.observation is None:
        return {}
    return {result.source_call_id: result for result in reversed(step.observation.results) if result.source_call_id}


def _live_steps(trajectory: AtifTrajectory) -> list[AtifStep]:
    """The steps that happened in this run: neither copied from an earlier one nor the upkeep of its context."""
    return [
        step
        for step in trajectory.steps
        if not step.is_copied_context
        and not ((extra := step.extra) and (extra.get(slots.CONTEXT_MANAGEMENT) or extra.get(slots.COMPACTION)))
    ]


def _scope(trajectory: AtifTrajectory, outer: _Scope) -> _Scope:
    """What a reference in this trajectory can name. Ids are unique among siblings only, so the nearest wins."""
    children = trajectory.subagent_trajectories
    return outer.new_child({child.trajectory_id: child for child in children}) if children else outer


def _subagents(trajectory: AtifTrajectory, scope: _Scope) -> dict[int, tuple[AtifTrajectory, _Scope]]:
    """Every embedded trajectory outside side conversations, by identity, with the scope of its references."""
    found = {}
    pending = [(trajectory, scope)]
    while pending:
        parent, scope = pending.pop()
        for child in parent.subagent_trajectories or ():
            if (child.extra or {}).get(slots.KIND) != "side":
                found[id(child)] = entry = child, _scope(child, scope)
                pending.append(entry)
    return found


def _referred(steps: list[AtifStep], scope: _Scope) -> list[AtifTrajectory]:
    return [
        scope[reference.trajectory_id]
        for step in steps
        if step.observation
        for result in step.observation.results
        for reference in result.subagent_trajectory_ref or ()
        if reference.trajectory_id in scope
    ]


def _claim(started: list[AtifTrajectory], waiting: dict[int, tuple[AtifTrajectory, _Scope]], stretch: Stretch) -> None:
    """Move subagents, and those that they start in turn, from `waiting` to the stretch. None is counted twice."""
    while started:
        if entry := waiting.pop(id(started.pop()), None):
            subagent, scope = entry
            steps = _live_steps(subagent)
            stretch.subagents.append([step for step in steps if step.source == "agent"])
            started += _referred(steps, scope)
