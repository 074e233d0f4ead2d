"""Chat and Responses rows, ours or anyone's, back to a trajectory."""

from typing import Any

from pydantic import ValidationError

from spanloom.edges.chat_to_responses import chat_to_responses
from spanloom.edges.responses_to_atif import responses_to_atif
from spanloom.errors import Reason, Rejected
from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.chat import ChatConversation
from spanloom.formats.items import match_responses
from spanloom.formats.response import Response
from spanloom.formats.responses import new_responses
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.rows.summary import ROW_FACTS
from spanloom.spans.values import as_name

_CARRIED = ("session_id", "model", "started_at", "ended_at", "status", "usage", "losses", "attributes")
_MAX_DEPTH = 32


def _field_path(location: tuple[Any, ...]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")


def _trajectory(row: Json, source: str) -> AtifTrajectory:
    try:
        if source == "chat":
            conversation = chat_to_responses(ChatConversation(messages=row["messages"], tools=row.get("tools") or None))
        else:
            items, tools = row["items"], row.get("tools") or []
            if type(tools) is not list or not all(type(each) is dict for each in items + tools):
                raise ValueError("items and tools must be lists of objects")
            recorded = row.get("responses") or []
            responses = [Response.model_validate(each) for each in (recorded if type(recorded) is list else [recorded])]
            matched = match_responses(items, responses) if responses else None
            conversation = new_responses(items=items, responses=matched, tools=tools or None)
        session_id = as_name(row.get("session_id"))
        name = as_name(row.get("agent")) or "unknown"
        trajectory = responses_to_atif(
            conversation, agent_name=name, agent_version="unknown", session_id=session_id or "-"
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise Rejected(Reason.INVALID_DOCUMENT, f"{_field_path(fault['loc'])}: {fault['msg']}") from None
    except ValueError as error:
        raise Rejected(Reason.INVALID_DOCUMENT, str(error)) from None
    facts = {name: row[name] for name in _CARRIED if name in row} | (
        {"id": row["id"]} if "kind" in row and "id" in row else {}
    )
    extra = {ROW_FACTS: facts} | ({slots.KIND: row["kind"]} if row.get("kind") in ("subagent", "side") else {})
    trajectory.__dict__.update(session_id=session_id, extra=(trajectory.extra or {}) | extra)
    return trajectory


def _embed(parent: AtifTrajectory, child: AtifTrajectory, trajectory_id: str) -> None:
    child.__dict__.update(trajectory_id=trajectory_id, extra={slots.KIND: "side"} | (child.extra or {}))
    parent.__dict__["subagent_trajectories"] = parent.subagent_trajectories or []
    parent.__dict__["subagent_trajectories"].append(child)


def as_one(trajectories: list[AtifTrajectory]) -> AtifTrajectory:
    """Documents that claim one trace id: the longest, with the others as its side conversations."""
    main = max(trajectories, key=lambda trajectory: len(trajectory.steps))
    for other in trajectories:
        if other is not main:
            _embed(main, other, content_id(other.model_dump()))
    return main


def trajectory_of_rows(rows: list[Json], source: str) -> AtifTrajectory:
    """The rows of one trace, each embedded in the one that its `parent_id` names. May raise `Rejected`."""
    read = [(row, _trajectory(row, source)) for row in rows]
    main_row, main = max(read, key=lambda pair: (pair[0].get("kind") in (None, "main"), len(pair[1].steps)))
    waiting: dict[str, list[tuple[Json, AtifTrajectory]]] = {}
    for row, trajectory in read:
        if trajectory is not main:
            waiting.setdefault(str(row.get("parent_id")), []).append((row, trajectory))
    placed, ids = [(main_row, main, 0)], {str(main_row.get("id"))}

    def place(parent: AtifTrajectory, children: list[tuple[Json, AtifTrajectory]], depth: int) -> None:
        for row, child in children:
            if str(row.get("id")) in ids:  # Ids stay unique.
                (child.extra or {})[ROW_FACTS].pop("id", None)
            ids.add(str(row.get("id")))
            _embed(parent, child, content_id(row))
            placed.append((row, child, depth))

    for row, trajectory, depth in placed:
        if depth < _MAX_DEPTH:
            place(trajectory, waiting.pop(str(row.get("id")), []), depth + 1)
    place(main, [pair for pairs in waiting.values() for pair in pairs], 1)
    return main
