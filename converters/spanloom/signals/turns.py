"""Splitting a run at its user messages, so that the work done in answer to each can be measured."""

from collections import ChainMap
from dataclasses import dataclass, field

from spanloom.formats import slots
from spanloom.formats.atif import AtifObservationResult, AtifStep, AtifTrajectory

_Scope = ChainMap[str | None, AtifTrajectory]


@dataclass(slots=True)
class UserTurn:
    """What the agent did from one user turn to the next."""

    opening: AtifStep | None
    """The user's step; None for whatever precedes the first."""
    steps: list[AtifStep] = field(default_factory=list)
    """The agent's own steps."""
    subagents: list[list[AtifStep]] = field(default_factory=list)
    """The agent steps of each subagent that was started here, at any depth."""


def user_turns(trajectory: AtifTrajectory) -> list[UserTurn]:
    """Split a run at its user turns. A subagent goes in the turn that first refers to it, or else in the last."""
    turns = [UserTurn(None)]
    scope = _scope(trajectory, ChainMap())
    unassigned = _subagents(trajectory, scope)
    for step in _own_steps(trajectory):
        if step.source == "user":
            turns.append(UserTurn(step))
        elif step.source == "agent":
            turns[-1].steps.append(step)
        if unassigned:
            _assign_subagents(_referred([step], scope), unassigned, turns[-1])
    _assign_subagents([subagent for subagent, _ in unassigned.values()], unassigned, turns[-1])
    return turns


def first_results(step: AtifStep) -> dict[str | None, AtifObservationResult]:
    """The result of each of a step's calls, by call id. If a call has several, the first is used."""
    if step.observation is None:
        return {}
    return {result.source_call_id: result for result in reversed(step.observation.results) if result.source_call_id}


def _own_steps(trajectory: AtifTrajectory) -> list[AtifStep]:
    """A trajectory's steps, without those copied from an earlier run and those that compact its history."""
    return [
        step
        for step in trajectory.steps
        if not step.is_copied_context
        and not ((extra := step.extra) and (extra.get(slots.CONTEXT_MANAGEMENT) or extra.get(slots.COMPACTION)))
    ]


def _scope(trajectory: AtifTrajectory, outer: _Scope) -> _Scope:
    """The subagents that this trajectory can refer to, by id. If an id repeats, the nearest one wins."""
    children = trajectory.subagent_trajectories
    return outer.new_child({child.trajectory_id: child for child in children}) if children else outer


def _subagents(trajectory: AtifTrajectory, scope: _Scope) -> dict[int, tuple[AtifTrajectory, _Scope]]:
    """Every subagent at any depth, with its scope, keyed by `id()`. Side conversations are left out."""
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


def _assign_subagents(
    started: list[AtifTrajectory], unassigned: dict[int, tuple[AtifTrajectory, _Scope]], turn: UserTurn
) -> None:
    """Move subagents, and those that they start in turn, from `unassigned` to the turn. None is counted twice."""
    while started:
        if entry := unassigned.pop(id(started.pop()), None):
            subagent, scope = entry
            steps = _own_steps(subagent)
            turn.subagents.append([step for step in steps if step.source == "agent"])
            started += _referred(steps, scope)
