"""Content parts as each provider spells them, as OTel parts. A new spelling is a row in `READERS` or `UNTYPED`."""

from collections.abc import Callable
from typing import Any, Final

from spanloom import jsonio
from spanloom.compiled import bounded
from spanloom.formats.base import with_extras
from spanloom.formats.otel import (
    OtelBlobPart,
    OtelCompactionPart,
    OtelFilePart,
    OtelGenericPart,
    OtelPart,
    OtelRefusalPart,
    OtelUriPart,
    new_call_part,
    new_reasoning_part,
    new_response_part,
    new_text_part,
)
from spanloom.jsonio import Json
from spanloom.losses import Loss, Losses
from spanloom.spans.printed import read_printed
from spanloom.spans.values import as_list, as_name, as_object, first_of, listed, parsed, unboxed

Reader = Callable[[Json], OtelPart | None]
"""Returns None for a part that is malformed."""

TEXT_KEYS: Final = frozenset({"type", "kind", "text", "content"})
_CALL_IDS: Final = ("tool_call_id", "toolCallId", "toolUseId", "ref")


def _keeping(part: OtelPart, raw: Json, read: frozenset[str]) -> OtelPart:
    return with_extras(part, {key: value for key, value in raw.items() if key not in read})


def _text(raw: Json) -> OtelPart | None:
    text = raw.get("content")
    if type(text) is not str:
        text = unboxed(first_of(raw, "text", "content"))
        if type(text) is not str:
            if text is None or (type(text) in (dict, list) and "text" in raw):
                return None
            text = jsonio.as_text(text)  # Orq's store parses text that happens to be JSON.
    part = new_text_part(content=text)
    return part if len(raw) == 2 else _keeping(part, raw, TEXT_KEYS)


def _reasoning(raw: Json) -> OtelPart | None:
    for key in ("content", "thinking", "text", "reasoning", "reasoning_text", "summary"):
        pieces = [
            first_of(piece, "text", "content") if type(piece) is dict else piece for piece in listed(raw.get(key))
        ]
        if text := "\n".join(piece for piece in pieces if piece and type(piece) is str):
            return new_reasoning_part(content="" if text == "<REDACTED>" else text)  # As Claude Code logs it.
    return new_reasoning_part(content="")  # Encrypted or redacted.


def _refusal(raw: Json) -> OtelPart | None:
    text = first_of(raw, "refusal", "content", "text")
    return OtelRefusalPart(content=text) if type(text) is str else None


def read_call(raw: Json) -> OtelPart | None:
    """A tool call, flat or with its name and arguments under `function`."""
    inner = raw["function"] if "function" in raw else raw.get("custom")
    if type(inner) is not dict:
        inner = raw
    name = inner.get("name") or first_of(inner, "tool_name", "toolName")
    if type(name) is not str and not (name := as_name(name)):
        return None
    arguments = inner.get("arguments")
    if arguments is None:
        arguments = inner.get("partial_json") or first_of(inner, "input", "args")  # The first: a streamed call's text.
    elif type(arguments) is dict and "_value" in arguments:
        arguments = unboxed(arguments)
    call_id = raw.get("call_id") or raw.get("id") or first_of(raw, *_CALL_IDS) or None
    return new_call_part(id=call_id if type(call_id) is str else as_name(call_id), name=name, arguments=arguments)


def read_result(raw: Json) -> OtelPart:
    """A tool result: a part, a Responses item, or a whole chat message."""
    response = raw["response"] if "response" in raw else raw.get("content")
    if response is None:
        response = first_of(raw, "content", "output", "result")
        if response is None and raw.keys().isdisjoint(("response", "content", "output", "result")):
            response = ""
    if type(response) is dict:
        response = _inside_wrapper(response, raw)
    call_id = raw["id"] if len(raw) == 3 and "response" in raw and "id" in raw else raw.get("tool_call_id")
    if call_id == "":  # A Gemini result is always an object, so one that is printed was printed by the tracer.
        response = read_printed(response)
    call_id = call_id or first_of(raw, "call_id", "tool_use_id", *_CALL_IDS, "id") or None
    if type(call_id) is str and call_id.startswith("tooluse_") and (blocks := as_list(parsed(response))):  # Bedrock's.
        response = typed if (typed := bedrock_content(blocks)) is not blocks else response
    failed = len(raw) > 3 and (raw.get("is_error") is True or raw.get("status") == "error")
    call_id = call_id if type(call_id) is str else as_name(call_id) or ("" if raw.get("id") == "" else None)
    part = new_response_part(id=call_id, response=response, is_error=failed or None)
    return part if call_id or "name" not in raw else with_extras(part, {"name": raw["name"]})


def _inside_wrapper(response: Json, result: Json) -> Any:
    """A result out of its box: Orq's `{"string": ...}`, or the AI SDK's `{"type": "json", "value": ...}`."""
    if "toolCallId" in result and response.keys() - {"providerOptions"} == {"type", "value"}:
        return response["value"]
    return inner if type(inner := unboxed(response)) is str or "_value" in response else response


def bedrock_content(blocks: Any) -> Any:
    """A Bedrock tool result's blocks as typed parts, which tells them from a list of data."""
    typed: list[Json] = []
    for block in map(as_object, listed(blocks)):
        if len(block) == 1 and ("text" in block or "json" in block):
            typed.append({"type": "text", "text": jsonio.as_text(first_of(block, "text", "json"))})
        elif block.keys() == {"image"}:
            image = as_object(block["image"])
            data = as_object(image.get("source")).get("bytes")
            typed.append({"type": "image", "data": data, "mime_type": f"image/{image.get('format')}"})
        else:
            return blocks
    return typed or ""


def _bedrock_result(raw: Json) -> OtelPart:
    return read_result(raw | {"content": bedrock_content(raw.get("content")), "type": "tool_result"})


def _haystack_result(raw: Json) -> OtelPart:
    call_id = as_object(raw.get("origin")).get("id")
    return read_result(
        {"type": "tool_result", "id": call_id, "result": raw.get("result"), "is_error": raw.get("error")}
    )


def _bedrock_reasoning(raw: Json) -> OtelPart | None:
    return _reasoning(as_object(raw.get("reasoningText")) or raw)


def _nothing(_: Json) -> OtelPart:
    """For a part that says nothing, such as a mark for the provider's cache."""
    return new_text_part(content="")


def _media(modality: str) -> Reader:
    """A reader for a URL, inline data or file id, on the part itself or in the object that it wraps."""

    def read(raw: Json) -> OtelPart | None:
        inner = raw
        while type(wrapped := first_of(inner, "source", "image_url", "image", "input_audio", "file")) is dict:
            inner = wrapped
        mime = as_name(first_of(inner, "mime_type", "mimeType", "media_type", "mediaType", "contentType"))
        if not mime and (subtype := as_name(inner.get("format") or raw.get("format"))):
            mime = f"{modality}/{subtype}"
        kind = as_name(raw.get("modality")) or modality or (mime or "file").partition("/")[0]
        part: OtelPart
        if uri := as_name(first_of(inner, "uri", "url", "image_url", "image", "file_url", "file_uri", "fileUri")):
            part = OtelUriPart(uri=uri, mime_type=mime, modality=kind)
        elif data := as_name(first_of(inner, "content", "data", "bytes", "file_data")):
            if data.startswith(("https://", "http://")):
                part = OtelUriPart(uri=data, mime_type=mime, modality=kind)
            else:
                part = OtelBlobPart(content=data, mime_type=mime, modality=kind)
        elif file_id := as_name(first_of(inner, "file_id", "filename", "name")):
            part = OtelFilePart(file_id=file_id, mime_type=mime, modality=kind)
        else:
            return None
        filename = as_name(first_of(inner, "filename", "name"))
        return with_extras(part, {"filename": filename}) if filename else part

    return read


def _compaction(raw: Json) -> OtelPart:
    part = OtelCompactionPart(id=as_name(raw.get("id")), content=raw.get("content"))
    return _keeping(part, raw, frozenset(OtelCompactionPart.model_fields))


def _data(raw: Json) -> OtelPart | None:
    value = first_of(raw, "data", "json")
    return None if value is None else new_text_part(content=jsonio.as_text(value))


CONTENT_READERS: Final[dict[str, Reader]] = {
    **dict.fromkeys(("text", "input_text", "output_text"), _text),
    **dict.fromkeys(("image", "image_url", "input_image"), _media("image")),
    **dict.fromkeys(("audio", "input_audio"), _media("audio")),
    **dict.fromkeys(("uri", "blob", "file", "input_file", "document"), _media("")),
}
"""The parts that a tool's result can be made of."""
CALL_TYPES: Final = ("tool_call", "tool_use", "tool-call", "function_call", "function", "custom_tool_call")
RESULT_TYPES: Final = (
    "tool_call_response",
    "tool_result",
    "tool-result",
    "function_call_output",
    "custom_tool_call_output",
)
READERS: Final[dict[str, Reader]] = {
    **CONTENT_READERS,
    **dict.fromkeys(CALL_TYPES, read_call),
    **dict.fromkeys(RESULT_TYPES, read_result),
    **dict.fromkeys(("reasoning", "thinking", "redacted_thinking", "reasoning_text", "summary_text"), _reasoning),
    "reasoning_content": lambda raw: _reasoning(as_object(raw.get("reasoning_content"))),
    "refusal": _refusal,
    "compaction": _compaction,
    "data": _data,
}
"""By a part's `type`, or A2A's `kind`."""
UNTYPED: Final[dict[str, Reader]] = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse", "toolRequest", "tool_call"), read_call),
    **dict.fromkeys(("function_response", "functionResponse", "toolResponse"), read_result),
    "tool_call_result": _haystack_result,
    "reasoning": _reasoning,
    "toolResult": _bedrock_result,
    "reasoningContent": _bedrock_reasoning,
    "guardContent": lambda inner: _text(as_object(inner.get("text"))),
    "cachePoint": _nothing,
    "image": _media("image"),
    "document": _media("file"),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData", "media"), _media("")),
}
"""Gemini, Bedrock, Genkit and Haystack name a part's type by the key that holds it."""
_BY_MEMBER: Final[dict[str, Reader]] = {
    "tool_name": read_call,
    "origin": _haystack_result,
    **dict.fromkeys(("reasoning", "reasoning_text"), _reasoning),
}
"""A part that was a printed object has lost its class, so a member tells what it is."""


@bounded
def _read(raw: Any) -> OtelPart | None:
    if type(raw) is not dict:
        return new_text_part(content=raw) if type(raw) is str else None
    kind = raw.get("type") or raw.get("kind")
    if type(kind) is str:
        if kind in READERS:
            return READERS[kind](raw)
        return _keeping(OtelGenericPart(type=kind), raw, frozenset({"type"}))
    for key, inner in raw.items():
        if key in UNTYPED and type(inner) is dict:
            return UNTYPED[key](inner)
        if key in _BY_MEMBER and inner is not None:
            return _BY_MEMBER[key](raw)
    if (inner := unboxed(raw)) is not raw:
        return _read(inner)
    if not any(value for key, value in raw.items() if key not in ("thought", "thought_signature", "thoughtSignature")):
        return _nothing(raw) if raw else None
    return (_reasoning if raw.get("thought") is True else _text)(raw)


def read_parts(raws: list[Any], losses: Losses, read: Reader | None = None) -> list[OtelPart]:
    """The parts that can be read, by their types unless `read` is given. A bad one costs only itself."""
    parts = []
    for raw in raws:
        try:
            reader = read if read and type(raw) is dict else READERS[raw["type"]]
        except KeyError, TypeError:
            reader = _read
        part = reader(raw)
        if part is None:
            losses.add(Loss.PART_INVALID)
        else:
            parts.append(part)
    return parts


_TELLING_KEYS: Final = frozenset(UNTYPED) - {"reasoning", "image", "document", "media"}
_UNTYPED_SHAPES: Final = (
    *({"text"}, {"text", "metadata"}, {"image"}, {"document"}, {"media"}),
    *({"tool_name", "arguments", "id", "extra"}, {"result", "origin", "error"}),
)


def looks_like_parts(value: Any) -> bool:
    """Whether a list is made of content parts, and is not data that happens to be a list."""
    return any(
        type(raw) is dict
        and (
            str(raw.get("type") or raw.get("kind")) in READERS
            or str(raw.get("type")).endswith(("_tool_use", "_tool_result", "_call"))
            or any(type(raw[key]) is dict for key in _TELLING_KEYS.intersection(raw))
            or raw.keys() in _UNTYPED_SHAPES
        )
        for raw in value
    )


_RESULT_PART_KEYS: Final = TEXT_KEYS | {"annotations", "cache_control", "citations", "_meta", "logprobs"}
_MEDIA_KEYS: Final = _RESULT_PART_KEYS | {
    *("source", "image_url", "detail", "data", "mimeType", "mime_type", "modality", "uri", "input_audio"),
    *("file", "file_id", "file_url", "file_data", "filename"),
}


def result_parts(value: Any) -> list[OtelPart] | None:
    """The parts of a tool result that is a list of them. None for data: a list of records stays JSON."""
    parts = []
    for raw in as_list(value) or ():
        reader = CONTENT_READERS.get(str(raw.get("type") or raw.get("kind"))) if type(raw) is dict else None
        if not reader or not raw.keys() <= (_RESULT_PART_KEYS if reader is _text else _MEDIA_KEYS):
            return None
        if (part := reader(raw)) is None:
            return None
        parts.append(part)
    return parts or None
