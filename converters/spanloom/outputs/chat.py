"""`chat`: one row per conversation, with OpenAI chat-completions messages."""

from typing import Final

from spanloom import jsonio
from spanloom.edges.responses_to_chat import atif_to_messages, chat_tools
from spanloom.formats.atif import AtifTrajectory
from spanloom.formats.base import NestedTools
from spanloom.formats.chat import ChatPart, FilePart, ImagePart, TextPart
from spanloom.formats.content import marker
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.outputs.base import Output, Reader, Trace, Written, read_row
from spanloom.outputs.shapes import ANY_OBJECT, TEXT, list_of, nullable, one_of, record, row_schema, typed
from spanloom.rows.conversations import Conversation
from spanloom.rows.documents import trajectory_of_rows

_FUNCTION: Final = record({"name": TEXT}, description=TEXT, parameters=ANY_OBJECT, strict={"type": "boolean"})
TOOLS: Final = list_of(typed("function", function=_FUNCTION))
IMAGE_URL: Final = typed("image_url", image_url=record({"url": TEXT}, detail=one_of(("auto", "low", "high"))))


def _openai_part(part: ChatPart, role: str, losses: Losses) -> Json:
    """Only a user message may hold media, and a file only by id or inline."""
    if isinstance(part, TextPart) or (role == "user" and not (isinstance(part, FilePart) and part.file.file_url)):
        return part.model_dump(exclude_none=True)
    if isinstance(part, FilePart):
        source = part.file
        return {
            "type": "text",
            "text": marker("file", source.filename or source.file_url or source.file_id or "", losses),
        }
    return {"type": "text", "text": marker("image", part.image_url.url if isinstance(part, ImagePart) else "", losses)}


def openai_messages(trajectory: AtifTrajectory, losses: Losses) -> list[Json]:
    """Each with only the keys that chat-completions has for its role."""
    messages = atif_to_messages(trajectory, losses)
    for message in messages:
        if isinstance(parts := message["content"], list):
            message["content"] = [_openai_part(part, message["role"], losses) for part in parts]
        if "tool_calls" in message:
            calls: list[Json] = message["tool_calls"]
            for call in calls:
                if "item_id" in call:
                    del call["item_id"]
    return messages


def chat_row(conversation: Conversation) -> tuple[Json, Losses]:
    """The row and its losses. Other formats share them, so change only copies."""
    if conversation.chat is None:
        trajectory = conversation.trajectory
        losses = Losses(trajectory.losses)
        messages, tools = openai_messages(trajectory, losses), chat_tools(trajectory, losses)
        row = conversation.row.as_json(losses)
        row["messages"], row["tools"] = messages, tools or []
        conversation.chat = row, losses
    return conversation.chat


def _write(trace: Trace) -> Written:
    written = Written()
    for conversation in trace.kept:
        row, losses = chat_row(conversation)
        if type(tools := row["tools"]) is NestedTools:  # Their JSON is known, and they come last.
            line = b"".join([jsonio.dumps(row | {"tools": 0}).removesuffix(b"0}"), tools.text, b"}"])
        else:
            line = jsonio.dumps(row)
        written.add(line, losses)
    return written


def messages_schema(*, media: Json, arguments: Json, assistant: Json, optional: Json, tool: Json) -> Json:
    """The schema of chat messages, given the parts in which the formats that hold them differ."""
    text = typed("text", text=TEXT)
    texts = {"anyOf": [TEXT, list_of(text)]}
    calls = list_of(typed("function", id=TEXT, function=record({"name": TEXT, "arguments": arguments})))
    roles = [
        record({"role": {"const": "system"}, "content": texts}),
        record({"role": {"const": "user"}, "content": {"anyOf": [TEXT, list_of({"anyOf": [text, media]})]}}),
        record({"role": {"const": "assistant"}, **assistant}, tool_calls=calls, **optional),
        record({"role": {"const": "tool"}, "content": texts, "tool_call_id": TEXT, **tool}),
    ]
    return list_of({"anyOf": roles})


def _schemas() -> dict[str, Json]:
    assistant = {"content": nullable("string")}
    messages = messages_schema(media=IMAGE_URL, arguments=TEXT, assistant=assistant, optional={}, tool={})
    return {"chat": row_schema(messages=messages, tools=TOOLS)}


OUTPUT: Final = Output(
    _write, _schemas, Reader(read_row, lambda row: trajectory_of_rows([row], "chat"), rank=3), is_dataset=True
)
