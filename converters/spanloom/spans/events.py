"""Span events, where older GenAI instrumentation records messages."""

from contextlib import suppress
from typing import Any, TypeGuard

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.attributes import Facts, read_facts
from spanloom.spans.messages import ROLES, is_message
from spanloom.spans.otlp import key_values
from spanloom.spans.parts import parts_in_text
from spanloom.spans.values import as_name, listed


def _is_body(value: Any) -> TypeGuard[Json]:
    return is_message(value) or (type(value) is dict and bool(value) and value.keys() <= {"content", "tool_calls"})


def _message(value: Any) -> Json:
    """An event's message, which may be JSON text or only its content."""
    if type(value) is str and value.startswith("{"):
        with suppress(ValueError):
            if _is_body(inner := jsonio.loads(value, Losses())):
                value = inner
    return value if _is_body(value) else {"content": parts_in_text(value)}


def add_event_facts(events: Any, facts: Facts, *, failed: bool) -> None:
    """Add what the events say and the attributes do not."""
    asked: list[Json] = []
    answered: list[Json] = []
    for event in listed(events):
        if type(event) is not dict:
            continue
        name, fields = as_name(event.get("name")) or "", event.get("attributes")
        fields = key_values(fields) if type(fields) is list else fields
        if type(fields) is not dict:
            continue
        role = name.removeprefix("gen_ai.").removesuffix(".message")
        if name == "gen_ai.choice":
            if as_name(fields.get("index")) not in (None, "0"):
                facts["choices"] = 2
            message = _message(fields.get("message", fields.get("content")))
            answered.append({"role": "assistant", "finish_reason": fields.get("finish_reason")} | message)
        elif name.endswith(".message") and role in ROLES:
            (answered or asked).append({"role": role} | fields | _message(fields.get("content")))
        elif name == "exception":
            if failed:
                facts.setdefault("error_type", fields.get("exception.type"))
        else:
            for fact, value in read_facts(fields).items():
                if fact.startswith(("gen_ai.", "input", "output")) or fact in ("instructions", "tools"):
                    facts.setdefault(fact, value)
    if asked:
        facts["span.events.input"] = asked
    if answered:
        facts["span.events.output"] = answered
