"""OTel parts and tool results, as the content of an ATIF step."""

from typing import Any

from spanloom import jsonio
from spanloom.formats.atif import (
    AtifContent,
    AtifContentPart,
)
from spanloom.formats.base import members_of
from spanloom.formats.content import marker, media_part, simplest, text_part
from spanloom.formats.otel import (
    OtelBlobPart,
    OtelFilePart,
    OtelPart,
    OtelRefusalPart,
    OtelTextPart,
    OtelUriPart,
)
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.parts import result_parts


def finite(value: Any, losses: Losses) -> Any:
    """The value without NaN. NaN is encoded as null, so a value whose JSON has no null needs no repair."""
    return jsonio.repair(value, losses) if b"null" in jsonio.dumps(value) else value


def content_part(part: OtelPart, losses: Losses) -> AtifContentPart | None:
    """None for a part that is not content."""
    if type(part) is OtelTextPart or type(part) is OtelRefusalPart:
        return text_part(part.content)
    if type(part) is OtelUriPart or type(part) is OtelBlobPart:
        path = part.uri if type(part) is OtelUriPart else str(getattr(part, "content", ""))
        if type(part) is OtelBlobPart and not path.startswith("data:"):
            path = f"data:{part.mime_type or f'{part.modality}/png'};base64,{path}"
        if part.modality in ("image", "audio") or not hasattr(part, "filename"):
            return media_part(part.modality, path, part.mime_type, losses)
    if isinstance(part, OtelFilePart | OtelUriPart | OtelBlobPart):
        return text_part(marker("file", getattr(part, "filename", None) or getattr(part, "file_id", ""), losses))
    return None


def result_content(value: Any, losses: Losses) -> AtifContent:
    """A tool's result: text as it is, content parts typed, and any other value as JSON text."""
    if type(value) is str:
        return value
    if parts := result_parts(value):
        return simplest([content for part in parts if (content := content_part(part, losses))])
    return jsonio.as_text(finite(value, losses))


def as_json(part: OtelPart) -> Json:
    return {key: value for key, value in members_of(part).items() if value is not None}
