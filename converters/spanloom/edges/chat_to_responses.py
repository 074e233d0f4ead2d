"""Chat to Responses: the transcript alone, since chat records nothing about the calls behind it."""

from spanloom.formats.base import with_losses
from spanloom.formats.chat import ChatConversation, ChatPart, Message
from spanloom.formats.content import marker
from spanloom.formats.items import assistant_message, joined_output, output_text, refusal_part
from spanloom.formats.responses import ResponsesConversation, new_responses
from spanloom.formats.tools import flat_tools
from spanloom.ids import content_id
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses


def chat_to_responses(chat: ChatConversation) -> ResponsesConversation:
    losses = Losses(chat.losses)
    items: list[Json] = []
    unlinked: list[Json] = []  # They wait for the turn's other results, which must follow their calls directly.
    previous = None
    for message in chat.messages:
        role, content = message.role, message.content or ""
        if unlinked and role != "tool":
            items += unlinked
            unlinked = []
        if role == "assistant":
            _add_output(items, message, losses)
            if previous == "assistant":
                losses.add(Loss.METADATA_DROPPED)  # Items do not say where one turn ended and the next began.
        else:
            if message.tool_calls or message.refusal:
                losses.add(Loss.PART_DROPPED, len(message.tool_calls or ()) + bool(message.refusal))
            typed = role == "user" or role == "tool"
            parts = content if isinstance(content, str) else [_input_part(part, typed, losses) for part in content]
            if role != "tool":
                items.append({"type": "message", "role": role, "content": parts})
            elif call_id := message.tool_call_id:
                items.append({"type": "function_call_output", "call_id": call_id, "output": joined_output(parts)})
            else:
                losses.extend({Loss.RESULT_ORPHANED: 1, Loss.RESULT_AS_MESSAGE: 1})
                unlinked.append({"type": "message", "role": "user", "content": parts})
        if message.name and role != "tool":
            losses.add(Loss.METADATA_DROPPED)
        previous = role
    items += unlinked
    stem = content_id(items, length=20)
    for number, item in enumerate(items):
        if item.get("role") == "assistant":  # The openai package's types require these two.
            item["id"], item["status"] = f"msg_{stem}{number:04x}", "completed"
    return with_losses(new_responses(items=items, tools=flat_tools(chat.tools, losses)), losses)


def _input_part(part: ChatPart, typed: bool, losses: Losses) -> Json:
    """`typed` says whether the item may hold images and files: system and developer messages may not."""
    if part.type == "image_url":
        image = part.image_url
        if typed:
            return {"type": "input_image", "image_url": image.url, "detail": image.detail or "auto"}
        text = marker("image", image.url, losses)
    elif part.type == "file":
        if typed:
            return {"type": "input_file", **part.file.model_dump(exclude_none=True)}
        text = marker("file", part.file.label, losses)
    elif part.type == "input_audio":
        text = marker("audio", part.input_audio.format, losses)
    else:
        text = part.text if part.type == "text" else part.refusal
    return {"type": "input_text", "text": text}


def _add_output(items: list[Json], message: Message, losses: Losses) -> None:
    content, calls = message.content, message.tool_calls
    parts = [output_text(content)] if content and isinstance(content, str) else []
    if isinstance(content, list):
        for part in content:
            if part.type == "text":
                parts.append(output_text(part.text))
            elif part.type == "refusal":
                parts.append(refusal_part(part.refusal))
            else:
                losses.add(Loss.PART_DROPPED)
    if message.refusal:
        parts.append(refusal_part(message.refusal))
    if parts or not calls:
        items.append(assistant_message(parts or [output_text("")]))
    for call in calls or ():
        function = call.function
        item = {"type": "function_call", "call_id": call.id, "name": function.name, "arguments": function.arguments}
        if item_id := call.item_id:
            if item_id.startswith("fc_"):
                item["id"] = item_id
            else:
                losses.add(Loss.METADATA_DROPPED)
        items.append(item)
