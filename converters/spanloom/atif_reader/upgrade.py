"""Any ATIF document to an `AtifTrajectory`, with each repair counted."""

import json
from contextlib import suppress
from typing import Any

import orjson

from spanloom import jsonio
from spanloom.atif_reader import syntax
from spanloom.atif_reader.blocks import VERSIONS
from spanloom.atif_reader.draft import Draft, add_to_extra, valid
from spanloom.atif_reader.steps import repair_steps
from spanloom.atif_reader.syntax import Cut, Decoded
from spanloom.errors import Reason, Rejected
from spanloom.formats.atif import AtifAgent, AtifFinalMetrics, AtifTrajectory
from spanloom.formats.base import with_losses
from spanloom.ids import make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

CHILDREN = "subagent_trajectories"
WITHOUT_AUDIO, NEWEST = VERSIONS[-2:]


def upgrade_atif(document: bytes | str | Json, *, cut: Cut | None = None) -> AtifTrajectory:
    """Make a valid trajectory of a document of any version, given as text, possibly cut, or as a parsed object.

    Repairs are counted on the `losses` of the trajectory, or embedded trajectory, that needed them. Nothing is
    logged, no other file is read, and `document` is not changed.

    Args:
        cut: Where the text of an already parsed document was cut, if it was.

    Raises:
        Rejected: No step can be read, or the document is too large or too deep.
    """
    value, found_cut, strict = syntax.decode(document) if isinstance(document, bytes | str) else _checked(document)
    cut = cut or found_cut
    try:
        trajectory = _trajectory(value, strict=strict, embedded=False)
    except RecursionError:
        raise syntax.too_deep() from None
    if trajectory is None:
        where = f" before it is cut at byte {cut.at}" if cut else ""
        raise Rejected(Reason.INVALID_DOCUMENT, f"the ATIF document has no readable step{where}")
    if cut:
        trajectory.losses.add(Loss.DOCUMENT_CUT)
        trajectory.losses.add(Loss.SUBAGENT_DROPPED, cut.members.count(CHILDREN))
    if trajectory.schema_version != NEWEST and trajectory.has_audio():
        trajectory.losses.add(Loss.BLOCK_REPAIRED)
        trajectory.schema_version = "ATIF-v1.8"
    return trajectory


def _checked(value: Any) -> Decoded:
    """Apply the checks for text (depth, NaN, surrogates) to a parsed value. Serialising it is the quickest way."""
    with suppress(orjson.JSONEncodeError):
        data = orjson.dumps(value)
        shallow = isinstance(value, dict) and not jsonio.nests_deeper(value, syntax.MAX_DEPTH, data)
        if shallow and (b"null" not in data or jsonio.decode(data) == value):  # orjson writes NaN as null.
            return Decoded(value)
    try:
        return syntax.decode(json.dumps(value))
    except RecursionError:
        raise syntax.too_deep() from None


def _trajectory(raw: Json, *, strict: bool, embedded: bool) -> AtifTrajectory | None:
    losses = Losses()
    own = {name: value for name, value in raw.items() if name != CHILDREN}
    if not strict:
        own = jsonio.repair(own, losses)
    version = own.get("schema_version")
    known = version in VERSIONS or (embedded and version is None)
    own["schema_version"] = WITHOUT_AUDIO if known and version != NEWEST else NEWEST
    trajectory = valid(AtifTrajectory, own) or _repaired(own, losses)
    if trajectory is None:
        return None
    with_losses(trajectory, losses)
    if not known:
        _set_aside(trajectory, "schema_version", version, Loss.BLOCK_REPAIRED)
    if (children := raw.get(CHILDREN)) is not None:
        _add_children(trajectory, children, strict=strict)
    return trajectory


def _repaired(raw: Json, losses: Losses) -> AtifTrajectory | None:
    draft = Draft(AtifTrajectory, raw, losses)
    steps = repair_steps(draft)
    if not steps:
        return None
    draft.members.update(steps=steps, agent=valid(AtifAgent, raw.get("agent")) or _agent(draft))
    draft.repair_nested("final_metrics", AtifFinalMetrics)
    return draft.finish()


def _agent(trajectory: Draft[AtifTrajectory]) -> AtifAgent:
    raw = trajectory.members.get("agent")
    if not isinstance(raw, dict):
        trajectory.move_to_extra("agent")
        raw = {"name": raw} if isinstance(raw, str) else {}
    agent = Draft(AtifAgent, raw, trajectory.losses)
    for name in ("name", "version"):
        if agent.text(name) is None:
            agent.replace(name, "unknown")
    tools = []
    for index, tool in enumerate(agent.as_list(raw.get("tool_definitions"))):
        if isinstance(tool, dict):
            tools.append(tool)
        else:
            agent.set_aside(f"tool_definitions[{index}]", tool, Loss.TOOL_INVALID)
    agent.members["tool_definitions"] = tools or None
    return agent.finish()


def _add_children(parent: AtifTrajectory, children: Any, *, strict: bool) -> None:
    if not isinstance(children, list):
        parent.losses.add(Loss.BLOCK_REPAIRED)
        children = [children]
    parent.subagent_trajectories = []
    taken: set[str | None] = set()
    for index, raw in enumerate(children):
        child = _trajectory(raw, strict=strict, embedded=True) if isinstance(raw, dict) else None
        if child is None:
            _set_aside(parent, f"{CHILDREN}[{index}]", raw, Loss.SUBAGENT_DROPPED)
            continue
        if child.trajectory_id is None or child.trajectory_id in taken:
            _set_aside(child, "trajectory_id", child.trajectory_id, Loss.BLOCK_REPAIRED)
        embed(parent, child, taken)


def embed(parent: AtifTrajectory, child: AtifTrajectory, taken: set[str | None]) -> None:
    """Add a subagent under an id that is not among those `taken` by its siblings."""
    while child.trajectory_id is None or child.trajectory_id in taken:
        child.trajectory_id = make_id(parent.trajectory_id, parent.session_id, child.trajectory_id, len(taken))
    taken.add(child.trajectory_id)
    if parent.subagent_trajectories is None:
        parent.subagent_trajectories = []
    parent.subagent_trajectories.append(child)


def _set_aside(trajectory: AtifTrajectory, place: str, value: Any, loss: Loss) -> None:
    trajectory.losses.add(loss)
    if value is not None:
        trajectory.extra = trajectory.extra or {}
        add_to_extra(trajectory.extra, place, jsonio.repair(value, trajectory.losses))
