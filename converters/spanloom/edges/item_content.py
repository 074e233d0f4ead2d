"""The content of Responses items, read once for every route, so that chat and ATIF get the same text."""

from typing import Any, Final

from spanloom import jsonio
from spanloom.formats.chat import ChatPart, FilePart, ImagePart, TextPart, chat_spelling
from spanloom.formats.content import marker
from spanloom.losses import Loss, Losses

TEXT_TYPES: Final = frozenset({"input_text", "output_text", "text", "summary_text", "reasoning_text"})
_PART_TYPES: Final = TEXT_TYPES | {"refusal", "input_image", "input_file", "input_audio", "input_video"}
_MEDIA_FIELDS: Final = ("image_url", "detail", "file_id", "file_data", "file_url", "filename")


def read_output(output: Any, losses: Losses) -> str | list[ChatPart]:
    """A tool's output: content, or else data as JSON text."""
    if output is None:
        return ""
    return read_content(output, losses) if holds_parts(output) else jsonio.as_text(output)


def holds_parts(output: Any) -> bool:
    """Whether a tool's output is a list of content parts. Any other list is data, and stays JSON text."""
    return (
        isinstance(output, list)
        and bool(output)
        and all(isinstance(part, dict) and str(part.get("type")) in _PART_TYPES for part in output)
        and all(part.keys() <= {"type", "text", "annotations"} for part in output if part["type"] == "text")
    )


def read_content(content: Any, losses: Losses) -> str | list[ChatPart]:
    """An item's content: one string, unless it holds an image or file."""
    if type(content) is not list:
        if content is not None and not isinstance(content, str):
            losses.add(Loss.PART_INVALID)
            return ""
        return content or ""
    if len(content) == 1 and type(part := content[0]) is dict and type(text := part.get("text")) is str:
        return text
    parts = [read for part in content if (read := _part(part, losses))]
    if set(map(type, parts)) <= {str}:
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


def assistant_text(parts: list[ChatPart], losses: Losses) -> str:
    texts = [part.text for part in parts if isinstance(part, TextPart)]
    losses.add(Loss.PART_DROPPED, len(parts) - len(texts))
    return "\n".join(texts)
