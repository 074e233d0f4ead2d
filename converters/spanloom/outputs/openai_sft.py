"""`openai-sft`: the conversations that are fit to train on, in OpenAI's format for supervised fine-tuning."""

import re

from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.outputs import INDEXES
from spanloom.outputs.base import Output
from spanloom.outputs.chat import IMAGE_URL, TOOLS, messages_schema
from spanloom.outputs.shapes import TEXT, record
from spanloom.outputs.training import INDEX_SCHEMA, write_training_set
from spanloom.rows.conversations import Conversation
from spanloom.rows.models import ExclusionReason
from spanloom.rows.training import Unfit, parsed_arguments, with_arguments

_OPENAI_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_GIF = re.compile(r"data:image/gif[;,]|(?!data:)[^?#]*\.gif([?#]|$)", re.IGNORECASE)


def _row(_: Conversation, chat: Json, losses: Losses) -> tuple[Json, Losses]:
    """Only the keys that the fine-tuning format allows. Raises `Unfit`."""
    messages, functions = [], list(chat["tools"])
    for message in chat["messages"]:
        if calls := message.get("tool_calls"):
            functions += calls
            made = [
                call if parsed_arguments(call) or call["function"]["arguments"] else with_arguments(call, "{}")
                for call in calls
            ]
            message = {name: value for name, value in message.items() if value is not None} | {"tool_calls": made}
        messages.append(message)
    if not all(_OPENAI_NAME.fullmatch(each["function"]["name"]) for each in functions):
        raise Unfit(ExclusionReason.INVALID_TOOL_NAME, "OpenAI takes tool names of up to 64 letters, digits, _ and -.")
    parts = (part for message in messages if isinstance(message.get("content"), list) for part in message["content"])
    if any(part["type"] == "image_url" and _GIF.match(part["image_url"]["url"]) for part in parts):
        raise Unfit(ExclusionReason.IMAGE_FORMAT, "Fine-tuning services take JPEG, PNG and WebP images, but no GIF.")
    return {"messages": messages} | ({"tools": chat["tools"]} if chat["tools"] else {}), losses


def _schemas() -> dict[str, Json]:
    optional = {"content": TEXT, "weight": {"const": 0}}
    messages = messages_schema(media=IMAGE_URL, arguments=TEXT, assistant={}, optional=optional, tool={})
    return {"openai-sft": record({"messages": messages}, tools=TOOLS), INDEXES["openai-sft"]: INDEX_SCHEMA}


OUTPUT = Output(lambda trace: write_training_set("openai-sft", trace, _row), _schemas, is_dataset=True)
