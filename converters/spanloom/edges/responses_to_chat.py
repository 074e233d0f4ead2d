"""Responses to chat. Each tool result directly follows the message that made its call, as chat APIs require."""

from collections.abc import Container

from spanloom import jsonio
from spanloom.edges.atif_to_items import atif_to_items
from spanloom.edges.atif_to_responses import tools_of_steps
from spanloom.edges.item_content import assistant_text, read_content, read_output
from spanloom.formats import slots
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.base import with_losses
from spanloom.formats.chat import (
    ChatConversation,
    Message,
    new_chat,
    new_function_call,
    new_message,
    new_tool_call,
)
from spanloom.formats.items import extents, item_type
from spanloom.formats.outcome import has_failed, was_retried
from spanloom.formats.responses import ResponsesConversation
from spanloom.formats.tools import nested_tools, offered_tools
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses


def responses_to_chat(conversation: ResponsesConversation) -> ChatConversation:
    losses = Losses(conversation.losses)
    items, responses = conversation.items, conversation.responses or []
    slices = extents(items, responses) if responses else []
    skipped: set[int] = set()
    for number, response in enumerate(responses):
        if response.status == "failed":
            start, stop = slices[number]
            followed = number + 1 < len(slices) and slices[number + 1][0] == stop
            if (response.metadata or {}).get(slots.META_RETRIED, "true" if followed else "false") == "true":
                losses.add(Loss.ATTEMPT_DROPPED)
                skipped.update(range(start, stop))
    losses.add(Loss.METADATA_DROPPED, len(responses))
    messages = _messages(items, {start for start, _ in slices} if responses else None, skipped, losses)
    tools = conversation.tools or offered_tools([response.tools for response in responses], losses)
    return with_losses(new_chat(messages=messages, tools=nested_tools(tools, losses)), losses)


def atif_to_chat(trajectory: AtifTrajectory) -> ChatConversation:
    """ATIF through Responses items to chat, without building the `Response` objects that chat has no use for."""
    losses = Losses(trajectory.losses)
    items, produced = atif_to_items(trajectory, losses)
    starts = set()
    skipped: set[int] = set()
    for step, start, stop in produced:
        starts.add(start)
        if (extra := step.extra) and has_failed(extra) and was_retried(trajectory.steps, step):
            losses.add(Loss.ATTEMPT_DROPPED)
            skipped.update(range(start, stop))
    messages = _messages(items, starts, skipped, losses)
    tools = trajectory.agent.tool_definitions or offered_tools(tools_of_steps(trajectory), losses)
    return with_losses(new_chat(messages=messages, tools=nested_tools(tools, losses)), losses)


def _messages(items: list[Json], starts: Container[int] | None, skipped: set[int], losses: Losses) -> list[Message]:
    """`starts` holds the position of each model call's first item, where those are known."""
    groups: list[list[Message]] = []  # A message, then the results of its calls.
    callers: dict[str, tuple[list[Message], str]] = {}
    turn: Message | None = None  # The assistant message that is still open.
    pieces: dict[int, tuple[Message, list[str]]] = {}  # The texts of each message that has several.
    for position, item in enumerate(items):
        if position in skipped:
            continue
        if starts is not None and position in starts:
            turn = None
        kind = item.get("type")
        if type(kind) is not str:
            kind = item_type(item)
        if kind == "message":
            role, content = item.get("role"), read_content(item.get("content"), losses)
            if role == "assistant":
                text = content if isinstance(content, str) else assistant_text(content, losses)
                if turn is None or (starts is None and not turn.tool_calls):
                    groups.append([new_message(role="assistant", content=text)])
                    turn = groups[-1][0]
                else:
                    pieces.setdefault(id(turn), (turn, [str(turn.content or "")]))[1].append(text)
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
                turn = groups[-1][0]
            elif turn.tool_calls:
                turn.tool_calls.append(call)
            else:
                turn.__dict__["tool_calls"] = [call]  # Through pydantic, this would be a fifth of the conversion.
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
    for message, texts in pieces.values():
        message.content = "\n".join(filter(None, texts)) or (None if message.tool_calls else "")
    return [message for group in groups for message in group]


def _add_result(
    item: Json, groups: list[list[Message]], callers: dict[str, tuple[list[Message], str]], losses: Losses
) -> None:
    call_id, output = item.get("call_id"), item.get("output", "")
    if type(output) is not str:
        output = read_output(output, losses)
    if isinstance(call_id, str) and call_id in callers:
        group, name = callers[call_id]
        if group is not groups[-1]:
            losses.add(Loss.RESULT_MOVED)
        group.append(new_message(role="tool", content=output, tool_call_id=call_id, name=name))
    else:
        losses.add(Loss.RESULT_ORPHANED)
        groups.append([new_message(role="user", content=output)])
