"""OpenTelemetry's GenAI conventions: older spellings of the standard attributes, and messages as events or logs."""

from typing import Any, Final, TypeGuard

from spanloom.formats.otel import look_up
from spanloom.jsonio import Json
from spanloom.losses import Loss
from spanloom.spans.blocks import parts_in_text
from spanloom.spans.bodies import note_finish_reason
from spanloom.spans.logs import ONE_BY_ONE, UNORDERED
from spanloom.spans.messages import ROLES, is_message
from spanloom.spans.normal import INPUT, OUTPUT, Around, Dialect, Recorded
from spanloom.spans.values import as_name, as_object, first_of, listed, parsed

_ASKED, _ANSWERED = "span.events.input", "span.events.output"
_MESSAGE_MEMBERS: Final = ("role", "content", "tool_calls", "id", "tool_call_id", "name")


def _is_body(value: Any) -> TypeGuard[Json]:
    return is_message(value) or (type(value) is dict and bool(value) and value.keys() <= {"content", "tool_calls"})


def _message(value: Any) -> Json:
    """An event's message, which may be JSON text or only its content."""
    inner = parsed(value) if type(value) is str and value.startswith("{") else value
    return inner if _is_body(inner) else {"content": parts_in_text(value)}


def _input_message(role: str, fields: Json) -> Json | None:
    """None if the event was recorded without its content."""
    message = {"role": role} | {name: fields[name] for name in _MESSAGE_MEMBERS if name in fields}
    if "content" not in fields:
        return message if "tool_calls" in fields else None
    return message if role == "tool" and type(fields["content"]) is dict else message | _message(fields["content"])


def read_message_events(span: Recorded, events: list[tuple[str, Json]]) -> None:
    """Each `gen_ai.<role>.message` event is one message of the input, and each `gen_ai.choice` one answer."""
    asked: list[Json] = []
    answered: list[Json] = []
    blank = 0
    for name, fields in events:
        role = name.removeprefix("gen_ai.").removesuffix(".message")
        fields = fields | as_object(parsed(look_up(fields, "gen_ai.event.content")))  # Azure's SDKs put the body there.
        if name == "gen_ai.choice":
            if as_name(fields.get("index")) not in (None, "0"):
                span.set("choices", 2)
            elif not answered or "index" in fields:
                note_finish_reason(span, fields.get("finish_reason"))
            reply = first_of(fields, "message", "content")
            calls = {"tool_calls": fields["tool_calls"]} if "tool_calls" in fields else {}
            if calls or reply not in (None, {}, {"role": "assistant"}):
                answered.append({"role": "assistant"} | calls | _message(reply or None))
        elif name == UNORDERED and not span.found.get(INPUT):
            span.input_losses[Loss.READING_UNCERTAIN] = 1
        elif name.endswith(".message") and (role in ROLES or (name.startswith("gen_ai.") and "content" in fields)):
            if (message := _input_message(role, fields)) is None:
                blank += 1
            else:
                (answered or asked).append(message)
            if answered and role in ("system", "user"):  # Several calls logged under one span.
                span.output_losses[Loss.INPUT_UNREAD] = 1
    if blank and not span.found.get(INPUT):  # With content capture off, only roles, ids and tools' names are logged.
        span.input_losses[Loss.CONTENT_MISSING] = 1
        if not any(message.get("content") for message in asked):
            return
    if span.found.get(INPUT) and all(message["role"] == "system" for message in asked):
        span.fill("instructions", asked)
    span.fill(_ASKED, asked)
    span.fill(_ANSWERED, answered)


def _normalise(span: Recorded, _: Around) -> None:
    read_message_events(span, list(span.events()))
    if _ASKED in span.found and any("body" in as_object(event) for event in listed(span.raw.get("events"))):
        span.set(ONE_BY_ONE, True)


def _usage(*names: str) -> tuple[str, ...]:
    return tuple(f"gen_ai.usage.{name}" for name in names)


DIALECT = Dialect(
    spellings={
        "error_message": ("error.message",),
        "http_status": ("http.status_code",),
        "finish_reasons": ("gen_ai.response.finish_reason", "gen_ai.response.stop_reason"),
        "previous_response_id": ("gen_ai.request.previous_response_id", "openai.request.previous_response_id"),
        "prompt_tokens": _usage("prompt_tokens"),
        "completion_tokens": _usage("completion_tokens"),
        "cached_tokens": _usage("cache_read_input_tokens", "prompt_tokens_details.cached_tokens"),
        "cache_write_tokens": _usage(
            "cache_write.input_tokens",
            "cache_creation_input_tokens",
            "cache_write_input_tokens",
            "prompt_tokens_details.cache_creation_tokens",
        ),
        "reasoning_tokens": _usage("reasoning_tokens", "completion_tokens_details.reasoning_tokens"),
        "cost": _usage("cost"),
    },
    message_lists=((INPUT, OUTPUT), (_ASKED, _ANSWERED)),
    members=("events", "span_events"),
    normalise=_normalise,
)
