"""OpenTelemetry's GenAI conventions: older spellings of the standard attributes, and messages as span events."""

from contextlib import suppress
from typing import Any, TypeGuard

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.messages import ROLES, is_message
from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.parts import parts_in_text
from spanloom.spans.values import as_name

_ASKED, _ANSWERED = "span.events.input", "span.events.output"


def _is_body(value: Any) -> TypeGuard[Json]:
    return is_message(value) or (type(value) is dict and bool(value) and value.keys() <= {"content", "tool_calls"})


def _message(value: Any) -> Json:
    """An event's message, which may be JSON text or only its content."""
    if type(value) is str and value.startswith("{"):
        with suppress(ValueError):
            if _is_body(inner := jsonio.loads(value, Losses())):
                value = inner
    return value if _is_body(value) else {"content": parts_in_text(value)}


def _normalise(span: Recorded, _: Around) -> None:
    """Each `gen_ai.<role>.message` event is one message of the input, and each `gen_ai.choice` one answer."""
    asked: list[Json] = []
    answered: list[Json] = []
    for name, fields in span.events():
        role = name.removeprefix("gen_ai.").removesuffix(".message")
        if name == "gen_ai.choice":
            if as_name(fields.get("index")) not in (None, "0"):
                span.set("choices", 2)
            message = _message(fields.get("message", fields.get("content")))
            answered.append({"role": "assistant", "finish_reason": fields.get("finish_reason")} | message)
        elif name.endswith(".message") and role in ROLES:
            (answered or asked).append({"role": role} | fields | _message(fields.get("content")))
    span.fill(_ASKED, asked)
    span.fill(_ANSWERED, answered)


def _usage(*names: str) -> tuple[str, ...]:
    return tuple(f"gen_ai.usage.{name}" for name in names)


DIALECT = Dialect(
    spellings={
        "error_message": ("error.message",),
        "http_status": ("http.status_code",),
        "finish_reasons": ("gen_ai.response.finish_reason",),
        "prompt_tokens": _usage("prompt_tokens"),
        "completion_tokens": _usage("completion_tokens"),
        "cached_tokens": _usage("cache_read_input_tokens", "prompt_tokens_details.cached_tokens"),
        "cache_write_tokens": _usage("cache_creation_input_tokens", "prompt_tokens_details.cache_creation_tokens"),
        "reasoning_tokens": _usage("completion_tokens_details.reasoning_tokens"),
        "cost": _usage("cost"),
    },
    message_lists=((INPUT, OUTPUT), (_ASKED, _ANSWERED)),
    members=("events", "span_events"),
    normalise=_normalise,
)
