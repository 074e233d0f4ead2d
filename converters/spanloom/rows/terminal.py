"""Harbor's Terminus agent types all of a step's commands into one terminal, and then reads the screen once."""

from spanloom.formats import slots
from spanloom.formats.atif import AtifObservationResult, AtifStep, AtifToolCall, AtifTrajectory, new_observation
from spanloom.formats.pairing import with_steps_changed
from spanloom.losses import Loss, Losses

FINISH = "mark_task_complete"
"""The call with which it ends a run."""


def with_shared_screens(trajectory: AtifTrajectory) -> AtifTrajectory:
    """The trajectory, or a copy in which each call of such a step has a result."""
    return with_steps_changed(trajectory, _answered)


def _is_typed(call: AtifToolCall) -> bool:
    return call.function_name == FINISH or (call.function_name == "bash_command" and "keystrokes" in call.arguments)


def _answered(step: AtifStep, losses: Losses) -> AtifStep:
    """The screen answers the call that it names, or else the last. The others returned nothing."""
    calls, results = step.tool_calls or [], step.observation.results if step.observation else []
    if len(calls) < 2 or len(results) != 1 or not all(map(_is_typed, calls)):
        return step
    screen, ids = results[0], [call.tool_call_id for call in calls]
    named = screen.source_call_id or ids[-1]
    if screen.content is None or slots.ORPHAN_CALL_ID in (screen.extra or {}) or ids.count(named) != 1:
        return step
    losses.add(Loss.RESULT_PAIRED)
    screen = screen.model_copy(update={"source_call_id": named})
    results = [screen if each == named else AtifObservationResult(source_call_id=each, content="") for each in ids]
    return step.model_copy(update={"observation": new_observation(results=results)})
