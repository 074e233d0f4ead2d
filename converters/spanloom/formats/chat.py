"""Chat: a list of OpenAI chat-completions messages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ModelWrapValidatorHandler, ValidationInfo, model_validator

from spanloom import jsonio
from spanloom.errors import rejects_deep_values
from spanloom.formats.base import Document, Model, builder, with_losses
from spanloom.losses import Loss, Losses, warn

if TYPE_CHECKING:
    from spanloom.formats.atif import AtifTrajectory
    from spanloom.formats.otel import OtelTrace
    from spanloom.formats.responses import ResponsesConversation

ImageDetail = Literal["auto", "low", "high"]


class TextPart(Model):
    type: Literal["text"] = "text"
    text: str


class RefusalPart(Model):
    type: Literal["refusal"] = "refusal"
    refusal: str


class ImageUrl(Model):
    url: str
    detail: ImageDetail | None = None


class ImagePart(Model):
    type: Literal["image_url"] = "image_url"
    image_url: ImageUrl


class FileSource(Model):
    file_id: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None

    @property
    def label(self) -> str:
        """What a marker calls the file."""
        return self.filename or self.file_id or self.file_url or "inline data"


class FilePart(Model):
    type: Literal["file"] = "file"
    file: FileSource


class InputAudio(Model):
    data: str
    format: str


class AudioPart(Model):
    type: Literal["input_audio"] = "input_audio"
    input_audio: InputAudio


def chat_spelling(part: Any) -> Any:
    """A content part in the Responses spelling, or with a bare image URL, as chat spells it."""
    if not isinstance(part, dict):
        return part
    kind, url = part.get("type"), part.get("image_url")
    if kind in ("input_text", "output_text"):
        return {"type": "text", "text": part.get("text")}
    if kind in ("input_image", "image_url") and isinstance(url, str):
        detail = part.get("detail")
        return {"type": "image_url", "image_url": {"url": url, "detail": detail if detail in ("low", "high") else None}}
    if kind in ("input_image", "input_file"):
        source = {name: part[name] for name in FileSource.model_fields if isinstance(part.get(name), str)}
        return {"type": "file", "file": source}
    return part


ChatPart = TextPart | RefusalPart | ImagePart | FilePart | AudioPart


def _object_as_text(value: Any) -> Any:
    return jsonio.as_text(value) if isinstance(value, dict) else value


class FunctionCall(Model):
    name: str
    arguments: Annotated[str, BeforeValidator(_object_as_text)]
    """The text the model wrote, which need not be valid JSON. An object, as chat templates use, becomes text."""


class ToolCall(Model):
    id: str
    type: Literal["function"] = "function"
    function: FunctionCall
    item_id: str | None = None
    """The `fc_` id of the Responses item that made this call."""


StrategyToolCall = ToolCall
"""The name evaluatorq gives a tool call."""


class Message(Model):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Annotated[ChatPart, Field(discriminator="type"), BeforeValidator(chat_spelling)]] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    refusal: str | None = None


_PART_TYPES = frozenset({"text", "refusal", "image_url", "file", "input_audio"})
_UNKEPT = {
    "reasoning": Loss.REASONING_DROPPED,
    "reasoning_content": Loss.REASONING_DROPPED,
    "thinking": Loss.REASONING_DROPPED,
    "function_call": Loss.PART_DROPPED,
    "audio": Loss.PART_DROPPED,
}
"""Members of a message that `Message` has no field for and that are more than metadata."""


def _is_part(part: Any) -> bool:
    part = chat_spelling(part)
    return isinstance(part, Model) or (isinstance(part, dict) and str(part.get("type")) in _PART_TYPES)


def _loadable(message: Any, losses: Losses) -> Any:
    """A message dict or SDK object as `Message` reads it, counting the members that it will ignore."""
    if isinstance(message, BaseModel) and not isinstance(message, Message):
        message = message.model_dump(mode="json", exclude_none=True)
    if not isinstance(message, dict):
        return message
    for name in message.keys() - Message.__pydantic_fields__.keys():
        if message[name]:
            losses.add(_UNKEPT.get(name, Loss.METADATA_DROPPED))
    content = message.get("content")
    is_data = isinstance(content, dict) or (isinstance(content, list) and not (content and all(map(_is_part, content))))
    return message | {"content": jsonio.as_text(content)} if is_data and message.get("role") == "tool" else message


NO_WARNINGS = {"warn": False}
"""The validation context for a caller that counts the losses itself."""


class ChatConversation(Document):
    """A run as chat messages: no reasoning, no per-call metrics, and no ids beyond those of tool calls."""

    messages: list[Message]
    tools: list[dict[str, Any]] | None = None
    """Tool definitions, as `{"type": "function", "function": {...}}`."""

    @model_validator(mode="wrap")
    @classmethod
    @rejects_deep_values
    def _count_unkept(cls, value: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if not (isinstance(value, dict) and isinstance(value.get("messages"), list)):
            return validate(value)
        losses = Losses()
        chat = validate(value | {"messages": [_loadable(message, losses) for message in value["messages"]]})
        if info.context != NO_WARNINGS:
            warn(losses)
        return with_losses(chat, losses)

    def to_responses(self) -> ResponsesConversation:
        """Render as Responses items.

        Lost: non-text assistant parts, `name` on messages other than tool results, audio (as markers), and item
        ids without `fc_`. A tool message with no `tool_call_id` becomes a user message.
        """
        from spanloom import routes

        return routes.messages_to_responses(self)

    def to_atif(
        self, *, agent_name: str = "unknown", agent_version: str = "unknown", session_id: str | None = None
    ) -> AtifTrajectory:
        """Convert to ATIF by way of Responses. Without a `session_id`, one is derived from the messages."""
        return self.to_responses().to_atif(agent_name=agent_name, agent_version=agent_version, session_id=session_id)

    def to_otel(self, *, agent_name: str = "unknown", agent_version: str = "unknown") -> OtelTrace:
        """Convert to a trace by way of ATIF. Its spans are untimed and name no model or token counts."""
        return self.to_atif(agent_name=agent_name, agent_version=agent_version).to_otel()


new_function_call = builder(FunctionCall)
new_tool_call = builder(ToolCall)
new_message = builder(Message)
new_chat = builder(ChatConversation)
