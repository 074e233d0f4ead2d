"""ATIF's rules that span several fields. They are apart from the models so that they can be compiled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    from spanloom.formats.atif import AtifStep, AtifTrajectory

AGENT_ONLY: Final = ("model_name", "reasoning_effort", "reasoning_content", "tool_calls", "metrics")
"""The step fields that user and system steps may not have."""


def check_step(step: AtifStep) -> None:
    """Raises `ValueError`."""
    if step.source != "agent":
        for name in AGENT_ONLY:
            if getattr(step, name) is not None:
                raise ValueError(f"{name} belongs on agent steps only, and this is a {step.source} step")
    elif step.llm_call_count == 0 and (step.metrics is not None or step.reasoning_content is not None):
        raise ValueError("a step with llm_call_count 0 has no metrics and no reasoning_content")
    if (observation := step.observation) is not None:
        known = {call.tool_call_id for call in step.tool_calls or []}
        for result in observation.results:
            if (call_id := result.source_call_id) is not None and call_id not in known:
                raise ValueError(f"source_call_id {call_id!r} names no tool call of this step")


def check_ids(trajectory: AtifTrajectory) -> None:
    """Raises `ValueError`."""
    for position, step in enumerate(trajectory.steps):
        if step.step_id != position + 1:
            raise ValueError(f"steps[{position}].step_id is {step.step_id}; step ids count up from 1")
    if children := trajectory.subagent_trajectories:
        ids = {child.trajectory_id for child in children}
        if None in ids or len(ids) < len(children):
            raise ValueError("each embedded trajectory needs a trajectory_id of its own")


def has_audio(trajectory: AtifTrajectory) -> bool:
    pending: list[Any] = [trajectory]  # Assignments are not validated, and compiled code would insist on lists.
    for each in pending:
        pending.extend(each.subagent_trajectories or ())
        for step in each.steps:
            if _holds_audio(step.message):
                return True
            if (seen := step.observation) and any(_holds_audio(result.content) for result in seen.results):
                return True
    return False


def _holds_audio(content: object) -> bool:
    return isinstance(content, list) and any(part.type == "audio" for part in content)
