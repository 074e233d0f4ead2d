"""Appending the files that continue a run to the trajectory that began it."""

from collections.abc import Hashable

from spanloom import jsonio
from spanloom.atif_reader.blocks import references
from spanloom.atif_reader.draft import keep
from spanloom.atif_reader.upgrade import CHILDREN, embed
from spanloom.formats.atif import AtifStep, AtifTrajectory
from spanloom.formats.content import final_metrics, plain_text
from spanloom.jsonio import Json
from spanloom.losses import Losses

SEGMENTS = "segments"
"""In a joined trajectory's `extra`: each file's own root members, and the id of the first step that it gave."""


class Chain:
    """A trajectory that grows by one continuation at a time."""

    def __init__(self, trajectory: AtifTrajectory) -> None:
        self.trajectory = trajectory
        self.children = {child.trajectory_id: child for child in trajectory.subagent_trajectories or ()}
        self.taken = set(self.children)
        self.segments: list[Json] = []
        self.said: set[Hashable] = set()
        self.tools: dict[bytes, Json] = {}

    def append(self, sequel: AtifTrajectory) -> None:
        """Move over what is new in `sequel`, which is left holding just that."""
        whole = self.trajectory
        if not self.segments:
            self._note(whole, 1)
        # Copied context that no earlier file holds, such as a handover summary, is what the next answer rests on.
        sequel.steps = [step for step in sequel.steps if not (step.is_copied_context and _said(step) <= self.said)]
        self._note(sequel, len(whole.steps) + 1)
        for step in sequel.steps:
            whole.steps.append(step)
            step.step_id = len(whole.steps)
            if step.source == "agent" and sequel.agent.model_name != whole.agent.model_name:
                step.model_name = step.model_name or sequel.agent.model_name
        self._adopt_children(sequel)
        whole.continued_trajectory_ref = sequel.continued_trajectory_ref
        whole.losses.extend(sequel.losses)

    def close(self) -> None:
        if self.segments:
            whole = self.trajectory
            whole.agent.tool_definitions = list(self.tools.values()) or None
            # Some producers' totals run on from file to file and others' start again, so neither can be added up.
            whole.final_metrics = final_metrics(whole.steps)
            whole.extra = whole.extra or {}
            keep(whole.extra, SEGMENTS, self.segments)

    def _note(self, segment: AtifTrajectory, first_step_id: int) -> None:
        omitted: dict[str, bool | set[str]] = {"steps": True, CHILDREN: True, "agent": {"tool_definitions"}}
        members = segment.model_dump(exclude=omitted, exclude_none=True)
        self.segments.append({"first_step_id": first_step_id, **members})
        self.said.update(*map(_said, segment.steps))
        for tool in segment.agent.tool_definitions or ():
            self.tools.setdefault(jsonio.canonical(tool), tool)

    def _adopt_children(self, sequel: AtifTrajectory) -> None:
        children = sequel.subagent_trajectories or ()
        sequel.subagent_trajectories = [child for child in children if self.children.get(child.trajectory_id) != child]
        new_ids = {}
        for child in sequel.subagent_trajectories:
            written_id = child.trajectory_id
            embed(self.trajectory, child, self.taken)
            new_ids[written_id] = child.trajectory_id
            self.children[child.trajectory_id] = child
        for ref in references(sequel):
            ref.trajectory_id = new_ids.get(ref.trajectory_id, ref.trajectory_id)


def _said(step: AtifStep) -> set[Hashable]:
    """What a step says, piece by piece: a copy may leave pieces out, or replay a result as a user message."""
    results = step.observation.results if step.observation else []
    contents = [step.message, step.reasoning_content, *(result.content for result in results)]
    pieces: set[Hashable] = {plain_text(content, Losses()) for content in contents if content}
    pieces.update((call.function_name, jsonio.canonical(call.arguments)) for call in step.tool_calls or ())
    pieces.update((ref.trajectory_id, ref.trajectory_path) for r in results for ref in r.subagent_trajectory_ref or ())
    return pieces
