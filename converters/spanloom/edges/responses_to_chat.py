"""Responses to chat. Each tool result directly follows the message that made its call, as chat APIs require."""

from collections.abc import Container
from typing import Any

from spanloom import jsonio
from spanloom.edges import slots
from spanloom.edges.atif_to_items import atif_to_items
from spanloom.edges.content import marker
from spanloom.edges.outcome import has_failed, was_retried
from spanloom.edges.tools import nested_tools
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.base import with_losses
from spanloom.formats.chat import (
    ChatConversation,
    ChatPart,
    FilePart,
    ImagePart,
    Message,
    TextPart,
    chat_spelling,
    new_chat,
    new_function_call,
    new_message,
    new_tool_call,
)
from spanloom.formats.items import extents, item_type
from spanloom.formats.responses import ResponsesConversation
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses

TEXT_TYPES = frozenset({"input_text", "output_text", "text", "summary_text", "reasoning_text"})
_PART_TYPES = TEXT_TYPES | {"refusal", "input_image", "input_file", "input_audio", "input_video"}


def responses_to_chat(conversation: ResponsesConversation) -> ChatConversation:
    losses = Losses(conversation.losses)
    items, responses = conversation.items, conversation.responses or []
    slices = extents(items, responses) if responses else []
    skipped: set[int] = set()
    for number, (response, (start, stop)) in enumerate(zip(responses, slices, strict=True)):
        if response.status == "failed":
            followed = number + 1 < len(slices) and slices[number + 1][0] == stop
            if (response.metadata or {}).get(slots.META_RETRIED, "true" if followed else "false") == "true":
                losses.add(Loss.ATTEMPT_DROPPED)
                skipped.update(range(start, stop))
    losses.add(Loss.METADATA_DROPPED, len(responses))
    messages = _messages(items, {start for start, _ in slices} if responses else None, skipped, losses)
    tools = conversation.tools or next((response.tools for response in responses if response.tools), None)
    return with_losses(new_chat(messages=messages, tools=nested_tools(tools, losses)), losses)


def atif_to_chat(trajectory: AtifTrajectory) -> ChatConversation:
    """ATIF through Responses items to chat, without building the `Response` objects that chat has no use for."""
    losses = Losses(trajectory.losses)
    items, produced = atif_to_items(trajectory, losses)
    starts, skipped = set(), set[int]()
    for step, start, stop in produced:
        starts.add(start)
        if (extra := step.extra) and has_failed(extra) and was_retried(trajectory.steps, step):
            losses.add(Loss.ATTEMPT_DROPPED)
            skipped.update(range(start, stop))
    messages = _messages(items, starts, skipped, losses)
    tools = nested_tools(trajectory.agent.tool_definitions, losses)
    return with_losses(new_chat(messages=messages, tools=tools), losses)


def _messages(items: list[Json], starts: Container[int] | None, skipped: set[int], losses: Losses) -> list[Message]:
    """`starts` holds the position of each model call's first item, where those are known."""
    groups: list[list[Message]] = []  # A message, then the results of its calls.
    callers: dict[str, tuple[list[Message], str]] = {}
    turn: Json | None = None  # The fields of the assistant message that is still open.
    for position, item in enumerate(items):
        if position in skipped:
            continue
        if starts is not None and position in starts:
            turn = None
        kind = item.get("type")
        if type(kind) is not str:
            kind = item_type(item)
        if kind == "message":
            role, content = item.get("role"), _content(item.get("content"), losses)
            if role == "assistant":
                text = content if isinstance(content, str) else _assistant_text(content, losses)
                if turn is None or (starts is None and not turn["tool_calls"]):
                    groups.append([new_message(role="assistant", content=text)])
                    turn = groups[-1][0].__dict__
                else:
                    turn["content"] = "\n".join(filter(None, (turn["content"], text))) or None
                continue
            turn = None
            if role == "developer":
                losses.add(Loss.DEVELOPER_TO_SYSTEM)
                role = "system"
            if role == "user" or role == "system":
                groups.append([new_message(role=role, content=content)])
            else:
                losses.add(Loss.MESSAGE_INVALID)
        elif kind == "function_call":
            call_id, name, item_id = item.get("call_id"), item.get("name"), item.get("id")
            if not (call_id and isinstance(call_id, str) and isinstance(name, str)):
                losses.add(Loss.MESSAGE_INVALID)
                continue
            arguments = item.get("arguments")
            function = new_function_call(name=name, arguments="{}" if arguments is None else jsonio.as_text(arguments))
            own_id = item_id if isinstance(item_id, str) and item_id.startswith("fc_") else None
            call = new_tool_call(id=call_id, function=function, item_id=own_id)
            if turn is None:
                groups.append([new_message(role="assistant", tool_calls=[call])])
                turn = groups[-1][0].__dict__
            elif turn["tool_calls"]:
                turn["tool_calls"].append(call)
            else:
                turn["tool_calls"] = [call]
            callers[call_id] = groups[-1], name
        elif kind == "function_call_output":
            turn = None
            _add_result(item, groups, callers, losses)
        elif kind == "reasoning":
            losses.add(Loss.REASONING_DROPPED)
        elif kind == "compaction":
            losses.add(Loss.COMPACTION_DROPPED)
            turn = None
            if isinstance(summary := item.get("content"), str) and summary:
                groups.append([new_message(role="system", content=summary)])
        else:
            losses.add(Loss.PART_DROPPED)
            if kind.endswith("_output"):
                turn = None
    return [message for group in groups for message in group]


def _add_result(
    item: Json, groups: list[list[Message]], callers: dict[str, tuple[list[Message], str]], losses: Losses
) -> None:
    call_id, output = item.get("call_id"), item.get("output", "")
    if type(output) is not str:
        output = _content(output, losses) if holds_parts(output) else jsonio.as_text(output)
    if isinstance(call_id, str) and call_id in callers:
        group, name = callers[call_id]
        if group is not groups[-1]:
            losses.add(Loss.RESULT_MOVED)
        group.append(new_message(role="tool", content=output, tool_call_id=call_id, name=name))
    else:
        losses.add(Loss.RESULT_ORPHANED)
        groups.append([new_message(role="user", content=output)])


def holds_parts(output: Any) -> bool:
    """Whether a tool's output is a list of content parts. Any other list is data, and stays JSON text."""
    return (
        isinstance(output, list)
        and bool(output)
        and all(isinstance(part, dict) and str(part.get("type")) in _PART_TYPES for part in output)
        and all(part.keys() <= {"type", "text", "annotations"} for part in output if part["type"] == "text")
    )


def _content(content: Any, losses: Losses) -> str | list[ChatPart]:
    """An item's content: one string, unless it holds an image or file."""
    if type(content) is not list:
        if content is not None and not isinstance(content, str):
            losses.add(Loss.PART_INVALID)
            return ""
        return content or ""
    if len(content) == 1 and type(part := content[0]) is dict and type(text := part.get("text")) is str:
        return text
    parts = [read for part in content if (read := _part(part, losses))]
    if all(isinstance(part, str) for part in parts):
        return "\n".join(map(str, parts))
    return [TextPart(text=part) if isinstance(part, str) else part for part in parts]


def _part(part: Any, losses: Losses) -> str | ImagePart | FilePart | None:
    kind = str(part.get("type")) if isinstance(part, dict) else None
    if kind is None or kind in TEXT_TYPES or kind == "refusal":
        text = part.get("refusal" if kind == "refusal" else "text") if kind else part
        if isinstance(text, str):
            return text
        losses.add(Loss.PART_INVALID)
        return None
    respelled = chat_spelling(part)
    if respelled is not part:
        if any(part.get(key) is not None and not isinstance(part[key], str) for key in _MEDIA_FIELDS):
            losses.add(Loss.VALUE_INVALID)
        if respelled["type"] == "image_url":
            return ImagePart.model_validate(respelled)
        if respelled["file"].keys() - {"filename"}:
            return FilePart.model_validate(respelled)
    return marker("part", kind, losses)


_MEDIA_FIELDS = ("image_url", "detail", "file_id", "file_data", "file_url", "filename")


def _assistant_text(parts: list[ChatPart], losses: Losses) -> str:
    texts = [part.text for part in parts if isinstance(part, TextPart)]
    losses.add(Loss.PART_DROPPED, len(parts) - len(texts))
    return "\n".join(texts)
