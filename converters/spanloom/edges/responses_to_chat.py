"""Responses to chat. Each tool result directly follows the message that made its call, as chat APIs require.

Messages are made as dicts, which is what rows need, and the library's `Message` objects are made from those.
"""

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
    ToolCall,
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
    return _conversation(messages, nested_tools(tools, losses), losses)


def atif_to_chat(trajectory: AtifTrajectory) -> ChatConversation:
    losses = Losses(trajectory.losses)
    return _conversation(atif_to_messages(trajectory, losses), chat_tools(trajectory, losses), losses)


def chat_tools(trajectory: AtifTrajectory, losses: Losses) -> list[Json] | None:
    return nested_tools(trajectory.agent.tool_definitions or offered_tools(tools_of_steps(trajectory), losses), losses)


def atif_to_messages(trajectory: AtifTrajectory, losses: Losses) -> list[Json]:
    """ATIF through Responses items to chat, without building the `Response` objects that chat has no use for.

    The messages are as chat-completions has them, except that parts are `ChatPart`s and a call may have an `item_id`.
    """
    items, produced = atif_to_items(trajectory, losses)
    starts = set()
    skipped: set[int] = set()
    for step, start, stop in produced:
        starts.add(start)
        if (extra := step.extra) and has_failed(extra) and was_retried(trajectory.steps, step):
            losses.add(Loss.ATTEMPT_DROPPED)
            skipped.update(range(start, stop))
    return _messages(items, starts, skipped, losses)


def _conversation(messages: list[Json], tools: list[Json] | None, losses: Losses) -> ChatConversation:
    models: list[Message] = []
    names: dict[str, str] = {}  # By call id.
    for message in messages:
        role, content = message["role"], message["content"]
        if role == "tool":
            call_id = message["tool_call_id"]
            models.append(new_message(role=role, content=content, tool_call_id=call_id, name=names[call_id]))
        elif "tool_calls" in message:
            calls: list[Json] = message["tool_calls"]
            models.append(new_message(role=role, content=content, tool_calls=[_call(call, names) for call in calls]))
        else:
            models.append(new_message(role=role, content=content))
    return with_losses(new_chat(messages=models, tools=tools), losses)


def _call(call: Json, names: dict[str, str]) -> ToolCall:
    function: Json = call["function"]
    name = names[call["id"]] = function["name"]
    made = new_function_call(name=name, arguments=function["arguments"])
    return new_tool_call(id=call["id"], function=made, item_id=call.get("item_id"))


def _messages(items: list[Json], starts: set[int] | None, skipped: set[int], losses: Losses) -> list[Json]:
    """`starts` holds the position of each model call's first item, where those are known."""
    groups: list[list[Json]] = []  # A message, then the results of its calls.
    callers: dict[str, list[Json]] = {}
    turn: Json | None = None  # The assistant message that is still open.
    pieces: dict[int, tuple[Json, list[str]]] = {}  # The texts of each message that has several.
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
                if turn is None or (starts is None and "tool_calls" not in turn):
                    turn = {"role": "assistant", "content": text}
                    groups.append([turn])
                else:
                    pieces.setdefault(id(turn), (turn, [turn["content"] or ""]))[1].append(text)
                continue
            turn = None
            if role == "developer":
                losses.add(Loss.DEVELOPER_TO_SYSTEM)
                role = "system"
            if role == "user" or role == "system":
                groups.append([{"role": role, "content": content}])
            else:
                losses.add(Loss.MESSAGE_INVALID)
        elif kind == "function_call":
            call_id, name, item_id = item.get("call_id"), item.get("name"), item.get("id")
            if not (call_id and isinstance(call_id, str) and isinstance(name, str)):
                losses.add(Loss.MESSAGE_INVALID)
                continue
            arguments = item.get("arguments")
            function = {"name": name, "arguments": "{}" if arguments is None else jsonio.as_text(arguments)}
            call = {"id": call_id, "type": "function", "function": function}
            if isinstance(item_id, str) and item_id.startswith("fc_"):
                call["item_id"] = item_id
            if turn is None:
                turn = {"role": "assistant", "content": None}
                groups.append([turn])
            calls: list[Json] = turn.setdefault("tool_calls", [])
            calls.append(call)
            callers[call_id] = groups[-1]
        elif kind == "function_call_output":
            turn = None
            _add_result(item, groups, callers, losses)
        elif kind == "reasoning":
            losses.add(Loss.REASONING_DROPPED)
        elif kind == "compaction":
            losses.add(Loss.COMPACTION_DROPPED)
            turn = None
            if isinstance(summary := item.get("content"), str) and summary:
                groups.append([{"role": "system", "content": summary}])
        else:
            losses.add(Loss.PART_DROPPED)
            if kind.endswith("_output"):
                turn = None
    for message, texts in pieces.values():
        message["content"] = "\n".join(filter(None, texts)) or (None if "tool_calls" in message else "")
    return [message for group in groups for message in group]


def _add_result(item: Json, groups: list[list[Json]], callers: dict[str, list[Json]], losses: Losses) -> None:
    call_id, output = item.get("call_id"), item.get("output", "")
    if type(output) is not str:
        output = read_output(output, losses)
    if isinstance(call_id, str) and call_id in callers:
        group = callers[call_id]
        if group is not groups[-1]:
            losses.add(Loss.RESULT_MOVED)
        group.append({"role": "tool", "content": output, "tool_call_id": call_id})
    else:
        losses.add(Loss.RESULT_ORPHANED)
        groups.append([{"role": "user", "content": output}])
