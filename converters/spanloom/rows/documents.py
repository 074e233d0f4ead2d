"""Inputs that are not spans, to a trajectory: ATIF documents, and chat or Responses rows, ours or anyone's."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from spanloom import jsonio
from spanloom.atif_reader import upgrade_atif
from spanloom.edges.chat_to_responses import chat_to_responses
from spanloom.edges.responses_to_atif import responses_to_atif
from spanloom.errors import Reason, Rejected
from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.chat import NO_WARNINGS, ChatConversation
from spanloom.formats.items import match_responses
from spanloom.formats.pairing import with_paired_results
from spanloom.formats.response import Response
from spanloom.formats.responses import new_responses
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.rows.models import ROW_KEY
from spanloom.rows.options import Source
from spanloom.rows.terminal import with_shared_screens
from spanloom.spans.reader import REPAIRS
from spanloom.spans.values import as_name

_CARRIED = (
    *("session_id", "model", "started_at", "ended_at", "status", "usage", "losses"),
    *("attributes", "scores", "side_call", "response_ids", "previous_response_id", "trace_ids"),
)
_MAX_DEPTH = 32
_REQUIRED = {"atif": "steps", "chat": "messages", "responses": "items"}


def documents_in(value: Any, source: Source) -> Iterator[Json | Rejected]:
    """The documents in one record."""
    required = _REQUIRED[source]
    if type(value) is list:
        yield {required: value} if source != "atif" else Rejected(Reason.INVALID_DOCUMENT, "The record is a list.")
    elif type(value) is dict and type(value.get(required)) is list:
        yield value
    elif type(value) is dict and type(value.get("conversations")) is dict and source != "atif":
        for conversation in value["conversations"].values():
            yield from documents_in(conversation, source)
    else:
        yield Rejected(Reason.INVALID_DOCUMENT, f"The record has no list of {required}, as --from {source} expects.")


def document_trace_id(document: Json) -> str:
    """The document's own, else a hash of it."""
    for holder in (document, document.get("extra"), document.get("source")):
        if type(holder) is dict and (trace_id := as_name(holder.get(slots.TRACE_ID))):
            return trace_id
    return content_id(document)


def trajectory_of(documents: list[Json], source: Source) -> AtifTrajectory:
    """One trajectory from the distinct documents that share a trace id. Raises `Rejected` if one is invalid."""
    repairs = Losses()
    for document in documents:
        repairs.cover(document.pop(REPAIRS, {}))
    documents.sort(key=jsonio.canonical)
    if source == "atif":
        trajectory = _as_one([_upgraded(document) for document in documents])
    else:
        trajectory = trajectory_of_rows(documents, source)
    trajectory.losses.cover(repairs)
    return trajectory


def _upgraded(document: Json) -> AtifTrajectory:
    trajectory = with_paired_results(with_shared_screens(upgrade_atif(document)))
    if trajectory.continued_trajectory_ref:  # It was not followed, so the run goes on somewhere else.
        trajectory.losses.cover({Loss.DOCUMENT_CUT: 1})
    return trajectory


def _field_path(location: tuple[Any, ...]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")


def _trajectory(row: Json, source: str) -> AtifTrajectory:
    try:
        if source == "chat":
            members = {"messages": row["messages"], "tools": row.get("tools") or None}
            conversation = chat_to_responses(ChatConversation.model_validate(members, context=NO_WARNINGS))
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
    extra = {ROW_KEY: facts} | ({slots.KIND: row["kind"]} if row.get("kind") in ("subagent", "side") else {})
    trajectory.session_id, trajectory.extra = session_id, (trajectory.extra or {}) | extra
    return trajectory


def _embed(parent: AtifTrajectory, child: AtifTrajectory, trajectory_id: str) -> None:
    child.trajectory_id, child.extra = trajectory_id, {slots.KIND: "side"} | (child.extra or {})
    if not parent.subagent_trajectories:
        parent.subagent_trajectories = []
    parent.subagent_trajectories.append(child)


def _as_one(trajectories: list[AtifTrajectory]) -> AtifTrajectory:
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
                (child.extra or {})[ROW_KEY].pop("id", None)
            ids.add(str(row.get("id")))
            _embed(parent, child, content_id(row))
            placed.append((row, child, depth))

    for row, trajectory, depth in placed:
        if depth < _MAX_DEPTH:
            place(trajectory, waiting.pop(str(row.get("id")), []), depth + 1)
    place(main, [pair for pairs in waiting.values() for pair in pairs], 1)
    return main
