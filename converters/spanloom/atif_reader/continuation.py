"""Appending the files that continue a run to the trajectory that began it."""

from collections.abc import Hashable

from spanloom import jsonio
from spanloom.atif_reader.blocks import references
from spanloom.atif_reader.draft import add_to_extra
from spanloom.atif_reader.upgrade import CHILDREN, embed
from spanloom.formats.atif import AtifStep, AtifTrajectory
from spanloom.formats.content import final_metrics, plain_text
from spanloom.jsonio import Json
from spanloom.losses import Losses

SEGMENTS = "segments"
"""In a joined trajectory's `extra`: each file's own root members, and the id of the first step that it gave."""


class JoinedTrajectory:
    """A trajectory that grows by one continuation at a time."""

    def __init__(self, trajectory: AtifTrajectory) -> None:
        self.trajectory = trajectory
        self.children = {child.trajectory_id: child for child in trajectory.subagent_trajectories or ()}
        self.child_ids = set(self.children)
        self.segments: list[Json] = []
        self.seen_content: set[Hashable] = set()
        self.tools: dict[bytes, Json] = {}

    def append(self, continuation: AtifTrajectory) -> None:
        """Add the steps and subagents of `continuation` that are new. The repeated ones are removed from it."""
        whole = self.trajectory
        if not self.segments:
            self._record_segment(whole, 1)
        # A copied step stays if no earlier file has its content, as with a handover summary: the model saw it.
        continuation.steps = [
            step
            for step in continuation.steps
            if not (step.is_copied_context and _content_keys(step) <= self.seen_content)
        ]
        self._record_segment(continuation, len(whole.steps) + 1)
        for step in continuation.steps:
            whole.steps.append(step)
            step.step_id = len(whole.steps)
            if step.source == "agent" and continuation.agent.model_name != whole.agent.model_name:
                step.model_name = step.model_name or continuation.agent.model_name
        self._adopt_children(continuation)
        whole.continued_trajectory_ref = continuation.continued_trajectory_ref
        whole.losses.extend(continuation.losses)

    def close(self) -> None:
        """Set the tools, totals and segment list, after the last continuation."""
        if self.segments:
            whole = self.trajectory
            whole.agent.tool_definitions = list(self.tools.values()) or None
            # Recomputed from the steps, because some producers write running totals and others per-file ones.
            whole.final_metrics = final_metrics(whole.steps)
            whole.extra = whole.extra or {}
            add_to_extra(whole.extra, SEGMENTS, self.segments)

    def _record_segment(self, segment: AtifTrajectory, first_step_id: int) -> None:
        omitted: dict[str, bool | set[str]] = {"steps": True, CHILDREN: True, "agent": {"tool_definitions"}}
        members = segment.model_dump(exclude=omitted, exclude_none=True)
        self.segments.append({"first_step_id": first_step_id, **members})
        self.seen_content.update(*map(_content_keys, segment.steps))
        for tool in segment.agent.tool_definitions or ():
            self.tools.setdefault(jsonio.canonical(tool), tool)

    def _adopt_children(self, continuation: AtifTrajectory) -> None:
        children = continuation.subagent_trajectories or ()
        continuation.subagent_trajectories = [
            child for child in children if self.children.get(child.trajectory_id) != child
        ]
        new_ids = {}
        for child in continuation.subagent_trajectories:
            written_id = child.trajectory_id
            embed(self.trajectory, child, self.child_ids)
            new_ids[written_id] = child.trajectory_id
            self.children[child.trajectory_id] = child
        for ref in references(continuation):
            ref.trajectory_id = new_ids.get(ref.trajectory_id, ref.trajectory_id)


def _content_keys(step: AtifStep) -> set[Hashable]:
    """One key for each text, tool call and subagent reference in a step.

    Steps are compared by these keys because a copied step may omit some, or repeat a result as a user message.
    """
    results = step.observation.results if step.observation else []
    contents = [step.message, step.reasoning_content, *(result.content for result in results)]
    pieces: set[Hashable] = {plain_text(content, Losses()) for content in contents if content}
    pieces.update((call.function_name, jsonio.canonical(call.arguments)) for call in step.tool_calls or ())
    pieces.update((ref.trajectory_id, ref.trajectory_path) for r in results for ref in r.subagent_trajectory_ref or ())
    return pieces
