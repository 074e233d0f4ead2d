"""Span events, where older GenAI instrumentation records messages."""

from typing import Any

from spanloom import jsonio
from spanloom.jsonio import Json
from spanloom.losses import Losses
from spanloom.spans.attributes import Facts, read_facts
from spanloom.spans.messages import ROLES, is_message
from spanloom.spans.otlp import key_values
from spanloom.spans.parts import looks_like_parts
from spanloom.spans.values import as_name, listed


def _parsed(value: Any) -> Any:
    """A message or a list of parts that was recorded as JSON text; anything else as it is."""
    if type(value) is str and value.startswith(("{", "[")):
        try:
            inner = jsonio.loads(value, Losses())
        except ValueError:
            return value
        if is_message(inner) or (type(inner) is list and looks_like_parts(inner)):
            return inner
        if type(inner) is dict and inner and inner.keys() <= {"content", "tool_calls"}:
            return inner
    return value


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
            message = _parsed(fields.get("message", fields.get("content")))
            message = message if type(message) is dict else {"content": message}
            answered.append({"role": "assistant", "finish_reason": fields.get("finish_reason")} | message)
        elif name.endswith(".message") and role in ROLES:
            (answered or asked).append({"role": role} | fields | {"content": _parsed(fields.get("content"))})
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
