"""Content on its way into and out of ATIF: text, media, arguments and totals."""

import re
from datetime import UTC, datetime
from typing import Any, Final, cast, get_args

from spanloom import jsonio
from spanloom.formats import slots
from spanloom.formats.atif import (
    AtifAudioSource,
    AtifContent,
    AtifContentPart,
    AtifFinalMetrics,
    AtifImageSource,
    AtifStep,
    AtifToolCall,
    AudioType,
    ImageType,
    new_call,
    new_content_part,
    new_final_metrics,
)
from spanloom.losses import Loss, Losses

_IMAGE_TYPES, _AUDIO_TYPES = get_args(ImageType), get_args(AudioType)
_SUBTYPES: Final = {"jpg": "jpeg", "mp3": "mpeg", "m4a": "mp4", "x-wav": "wav"}
_SUBTYPE: Final = re.compile(r"data:\w+/([\w-]+)|(?!data:)[^?#]*\.(\w+)(?:[?#]|$)")


def parse_time(timestamp: str) -> datetime:
    """The time of a step. One with no zone is UTC."""
    time = datetime.fromisoformat(timestamp)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def time_of(seconds: Any, losses: Losses) -> datetime | None:
    """The time for a count of seconds since the epoch, if there is one."""
    if seconds is None:
        return None
    try:
        return datetime.fromtimestamp(seconds, UTC)
    except TypeError, ValueError, OverflowError, OSError:
        losses.add(Loss.VALUE_INVALID)
        return None


def text_part(text: str) -> AtifContentPart:
    return new_content_part(type="text", text=text)


def marker(kind: str, name: str, losses: Losses) -> str:
    """The text that stands in for media where the target cannot hold it. Inline data is not repeated."""
    losses.add(Loss.MEDIA_TO_MARKER)
    return f"[{kind}: {name.partition(';')[0][:80] if name.startswith('data:') else name}]"


def media_part(modality: str, path: str, media_type: str | None, losses: Losses) -> AtifContentPart:
    """An image or audio part for a URL, data URL or path; a marker for what ATIF has no part for."""
    if not media_type and (match := _SUBTYPE.match(path)):
        media_type = match[1] or match[2]
    subtype = (media_type or "").rpartition("/")[2].lower()
    media_type = f"{modality}/{_SUBTYPES.get(subtype, subtype)}"
    if modality == "image":
        if media_type not in _IMAGE_TYPES:
            losses.add(Loss.MEDIA_TYPE_GUESSED)
            media_type = "image/png"
        return new_content_part(type="image", source=AtifImageSource(media_type=cast(ImageType, media_type), path=path))
    if media_type in _AUDIO_TYPES:
        return new_content_part(type="audio", source=AtifAudioSource(media_type=cast(AudioType, media_type), path=path))
    return text_part(marker(modality if modality in ("audio", "video") else "file", path, losses))


def simplest(parts: list[AtifContentPart]) -> AtifContent:
    """The parts as one string when all of them are text."""
    if any(part.source for part in parts):
        return [part for part in parts if part.source or part.text]
    return "\n".join([part.text for part in parts if part.text])


def plain_text(content: AtifContent | None, losses: Losses) -> str:
    """Content as one string: texts joined by newlines, media as markers."""
    if not isinstance(content, list):
        return content or ""
    texts = (marker(part.type, part.source.path, losses) if part.source else part.text for part in content)
    return "\n".join(filter(None, texts))


def tool_call(call_id: str, name: str, arguments: Any, losses: Losses) -> AtifToolCall:
    """A call whose arguments, given as the model's text or as a value, can be written back exactly."""
    if type(arguments) is dict:
        return new_call(tool_call_id=call_id, function_name=name, arguments=arguments)
    text = "{}" if arguments is None else jsonio.as_text(arguments)
    try:
        value = jsonio.decode(text) if text else {}
    except (*jsonio.DECODE_ERRORS, RecursionError):
        value = None
    if type(value) is not dict or _nests_too_deeply(value, text):
        losses.add(Loss.ARGUMENTS_NOT_OBJECT)
        value = {}
    extra = None if jsonio.as_text(value) == text else {slots.RAW_ARGUMENTS: text}
    return new_call(tool_call_id=call_id, function_name=name, arguments=value, extra=extra)


def _nests_too_deeply(value: Any, text: str) -> bool:
    return len(text) > 2 * jsonio.MAX_DEPTH and jsonio.nests_deeper(value, jsonio.MAX_DEPTH, text.encode())


def arguments_text(call: AtifToolCall) -> str:
    """A call's arguments as the model wrote them."""
    if (extra := call.extra) and isinstance(raw := extra.get(slots.RAW_ARGUMENTS), str):
        return raw
    return jsonio.dumps(call.arguments).decode()


def final_metrics(steps: list[AtifStep]) -> AtifFinalMetrics:
    """The totals of the steps. A total is unset when no step has its count."""
    prompt = completion = cached = cost = None
    for step in steps:
        if metrics := step.metrics:
            if (tokens := metrics.prompt_tokens) is not None:
                prompt = tokens + (prompt or 0)
            if (tokens := metrics.completion_tokens) is not None:
                completion = tokens + (completion or 0)
            if (tokens := metrics.cached_tokens) is not None:
                cached = tokens + (cached or 0)
            if (usd := metrics.cost_usd) is not None:
                cost = usd + (cost or 0)
    return new_final_metrics(
        total_prompt_tokens=prompt,
        total_completion_tokens=completion,
        total_cached_tokens=cached,
        total_cost_usd=cost and round(cost, 12),  # Adding floats leaves noise far below any price.
        total_steps=len(steps),
    )
