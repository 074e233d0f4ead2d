"""Responses to ATIF: items become steps, and each `Response` describes the agent step that it starts."""

from collections import deque
from typing import Any

from spanloom.edges.item_content import assistant_text, read_content, read_output
from spanloom.edges.response_to_step import describe_call
from spanloom.errors import Reason, Rejected
from spanloom.formats import slots
from spanloom.formats.atif import (
    AtifContent,
    AtifObservationResult,
    AtifStep,
    AtifToolCall,
    AtifTrajectory,
    new_agent,
    new_observation,
    new_result,
    new_step,
    new_trajectory,
)
from spanloom.formats.base import with_losses
from spanloom.formats.chat import ChatPart
from spanloom.formats.content import final_metrics, marker, media_part, simplest, text_part, tool_call
from spanloom.formats.items import OUTPUT_TYPES, extents, is_built_in_call, item_type
from spanloom.formats.response import Response
from spanloom.formats.responses import ResponsesConversation
from spanloom.formats.tools import atif_tools, offered_tools
from spanloom.ids import content_id, make_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses


def responses_to_atif(
    conversation: ResponsesConversation,
    *,
    agent_name: str = "unknown",
    agent_version: str = "unknown",
    session_id: str | None = None,
) -> AtifTrajectory:
    items, responses = conversation.items, conversation.responses or []
    if session_id is None:
        session_id = content_id(items, length=16)
    losses = Losses(conversation.losses)
    reader = _Reader(session_id, losses)
    position = 0
    for response, (start, _) in zip(responses, extents(items, responses) if responses else (), strict=True):
        reader.read(items[position:start])
        reader.begin(response)
        position = start
    reader.read(items[position:])
    steps = reader.finish()
    if not steps:
        raise Rejected(Reason.NO_MESSAGE_CONTENT, "the conversation has no message, and ATIF needs at least one step")
    tools = atif_tools(conversation.tools or offered_tools([response.tools for response in responses], losses), losses)
    trajectory = new_trajectory(
        session_id=session_id,
        agent=new_agent(name=agent_name, version=agent_version, tool_definitions=tools),
        steps=steps,
        final_metrics=final_metrics(steps) if any(response.usage for response in responses) else None,
    )
    return with_losses(trajectory, losses)


class _Turn:
    """An agent step in the making."""

    def __init__(self, step_id: int) -> None:
        self.step_id = step_id
        self.response: Response | None = None
        self.texts: list[str] = []
        self.refusals = 0
        self.answered = False
        self.thoughts: list[str] = []
        self.calls: dict[str, AtifToolCall] = {}
        self.results: list[AtifObservationResult] = []
        self.extra: Json = {}


class _Reader:
    """Reads items in order. Output items join the open turn, and any other item closes it."""

    def __init__(self, seed: str, losses: Losses) -> None:
        self.seed, self.losses = seed, losses
        self.seen = Losses()  # Faults of the transcript itself, which an earlier leg may have counted already.
        self.steps: list[AtifStep | _Turn] = []
        self.open: _Turn | None = None
        # By the id that results name: the turn, and its calls with that id that still wait for one.
        self.callers: dict[str, tuple[_Turn, deque[str]]] = {}
        self.carriers: dict[str, _Turn] = {}

    def begin(self, response: Response) -> None:
        if self.open and self.open.response:  # A turn with no response holds only built-in calls that led up to this.
            self.open = None
        self._turn().response = response

    def read(self, items: list[Json]) -> None:
        for item in items:
            kind = item_type(item)
            if kind == "message":
                self._add_message(item)
            elif kind == "function_call":
                self._add_call(item)
            elif kind == "function_call_output":
                self._add_result(item)
            elif kind == "reasoning":
                self._add_reasoning(item)
            elif kind == "compaction":
                context = {"type": "compaction", "boundary": "replace"}
                self._add_input("system", "", {slots.CONTEXT_MANAGEMENT: context, slots.COMPACTION: [item]})
            elif kind in OUTPUT_TYPES or is_built_in_call(item):
                self._carry_call(item)
            elif kind.endswith(("_output", "_response")):
                self._carry_result(item)
            else:
                self.losses.add(Loss.PART_DROPPED)

    def finish(self) -> list[AtifStep]:
        steps = [self._step(step) if isinstance(step, _Turn) else step for step in self.steps]
        self.losses.cover(self.seen)
        return steps

    def _step(self, turn: _Turn) -> AtifStep:
        step = new_step(
            step_id=turn.step_id,
            source="agent",
            message="\n".join(turn.texts),
            reasoning_content="\n".join(turn.thoughts) or None,
            tool_calls=list(turn.calls.values()) or None,
            observation=new_observation(results=turn.results) if turn.results else None,
        )
        if turn.refusals == len(turn.texts) > 0:
            turn.extra[slots.REFUSAL] = True
        if turn.response:
            describe_call(step, turn.extra, turn.response, self.losses)
        if turn.answered and not (turn.texts or turn.calls or turn.thoughts) and (turn.extra or step.llm_call_count):
            turn.extra[slots.EMPTY_MESSAGE] = True
        step.__dict__["extra"] = turn.extra or None
        return step

    def _turn(self) -> _Turn:
        if self.open is None:
            self.open = _Turn(len(self.steps) + 1)
            self.steps.append(self.open)
        return self.open

    def _add_input(self, source: Any, message: AtifContent, extra: Json | None) -> None:
        self.open = None
        self.steps.append(new_step(step_id=len(self.steps) + 1, source=source, message=message, extra=extra))

    def _add_message(self, item: Json) -> None:
        role, parts, losses = item.get("role"), item.get("content"), self.losses
        content = read_content(parts, losses)
        if role == "assistant":
            turn = self._turn()
            turn.answered = True
            if text := content if isinstance(content, str) else assistant_text(content, losses):
                turn.texts.append(text)
                if isinstance(parts, list):
                    turn.refusals += all(isinstance(part, dict) and part.get("type") == "refusal" for part in parts)
                    if any(isinstance(part, dict) and part.get("annotations") for part in parts):
                        losses.add(Loss.METADATA_DROPPED)
        elif role == "user" or role == "system":
            self._add_input(role, _atif_content(content, losses), None)
        elif role == "developer":
            self._add_input("system", _atif_content(content, losses), {slots.ORIGINAL_ROLE: role})
        else:
            losses.add(Loss.MESSAGE_INVALID)

    def _add_reasoning(self, item: Json) -> None:
        turn, texts = self._turn(), []
        for key in ("summary", "content"):
            content = read_content(item.get(key), self.losses)
            if text := content if isinstance(content, str) else assistant_text(content, self.losses):
                texts.append(text)
        turn.thoughts += texts
        if item.get("encrypted_content"):
            self.losses.add(Loss.REASONING_DROPPED)
            if not texts:
                turn.extra[slots.ENCRYPTED_REASONING] = True

    def _add_call(self, item: Json) -> None:
        named, name, item_id = item.get("call_id"), item.get("name"), item.get("id")
        if not isinstance(name, str):
            self.losses.add(Loss.MESSAGE_INVALID)
            return
        turn = self._turn()
        call_id = named = named if isinstance(named, str) else ""
        if not call_id or call_id in turn.calls:
            self.losses.add(Loss.CALL_ID_INVENTED)
            call_id = f"call_{make_id(self.seed, turn.step_id, len(turn.calls), length=24)}"
        turn.calls[call_id] = tool_call(call_id, name, item.get("arguments"), self.seen)
        if named != call_id and named in turn.calls:
            self.callers[named][1].append(call_id)
        elif named:
            self.callers[named] = turn, deque((call_id,))
        if isinstance(item_id, str) and item_id.startswith("fc_"):
            turn.extra.setdefault(slots.FC_ITEM_IDS, {})[call_id] = item_id

    def _add_result(self, item: Json) -> None:
        named = item.get("call_id")
        if not isinstance(named, str) or named not in self.callers:
            self._add_orphan(item)
            return
        turn, waiting = self.callers[named]
        content = _atif_content(read_output(item.get("output"), self.losses), self.losses)
        if order := turn.extra.get(slots.RESULT_ORDER):
            order.append({"type": "function", "index": len(turn.results)})
        turn.results.append(new_result(source_call_id=waiting.popleft() if waiting else named, content=content))
        self._close(turn)

    def _add_orphan(self, item: Json) -> None:
        """Keep a result with no call where it stands: on the last step, if that is an agent's."""
        turn = self.steps[-1] if self.steps and isinstance(self.steps[-1], _Turn) else self._turn()
        content = _atif_content(read_output(item.get("output"), self.losses), self.losses)
        turn.results.append(new_result(content=content, extra={slots.ORPHAN_CALL_ID: item.get("call_id")}))
        self.seen.add(Loss.RESULT_ORPHANED)
        self.open = None

    def _carry_call(self, item: Json) -> None:
        turn = self._turn()
        carried = turn.extra.setdefault(slots.OUTPUT_ITEMS, [])
        carried.append(item)
        if not (turn.texts or turn.calls):
            turn.extra[slots.LEADING_ITEMS] = len(carried)
        for key in ("call_id", "id"):
            if isinstance(item.get(key), str):
                self.carriers[item[key]] = turn

    def _carry_result(self, item: Json) -> None:
        turn = self.carriers.get(str(item.get("call_id") or item.get("approval_request_id") or item.get("id")))
        if turn is None:
            self._add_orphan(item)
            return
        if slots.RESULT_ITEMS not in turn.extra:
            linked = [index for index, result in enumerate(turn.results) if result.source_call_id]
            turn.extra[slots.RESULT_ITEMS] = []
            turn.extra[slots.RESULT_ORDER] = [{"type": "function", "index": index} for index in linked]
        turn.extra[slots.RESULT_ORDER].append({"type": "custom", "index": len(turn.extra[slots.RESULT_ITEMS])})
        turn.extra[slots.RESULT_ITEMS].append(item)
        self._close(turn)

    def _close(self, answered: _Turn) -> None:
        self.open = None
        if answered is not self.steps[-1]:
            self.losses.add(Loss.RESULT_MOVED)


def _atif_content(content: str | list[ChatPart], losses: Losses) -> AtifContent:
    if isinstance(content, str):
        return content
    parts = []
    for part in content:
        if part.type == "text":
            parts.append(text_part(part.text))
        elif part.type == "image_url":
            parts.append(media_part("image", part.image_url.url, None, losses))
            if part.image_url.detail:
                losses.add(Loss.METADATA_DROPPED)
        elif part.type == "file":
            parts.append(text_part(marker("file", part.file.label, losses)))
    return simplest(parts)
