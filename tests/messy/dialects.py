"""Spell messages in each dialect, and put them in each place that a span may hold them."""

import json
import random
from collections.abc import Iterator
from typing import Any

from .conversations import Call, Json, Said, result_text


def arguments(rng: random.Random, call: Call) -> Any:
    backwards = dict(reversed(call.arguments.items()))
    return rng.choice((call.arguments, json.dumps(call.arguments), json.dumps(backwards, ensure_ascii=False, indent=1)))


def otel(rng: random.Random, said: Said) -> list[Json]:
    if said.role == "tool":
        part = {"type": "tool_call_response", "id": said.call_id, rng.choice(("response", "result")): said.result}
        return [{"role": rng.choice(("tool", "tool", "user")), "parts": [part]}]
    parts: list[Json] = []
    if said.reasoning:
        parts.append({"type": rng.choice(("reasoning", "thinking")), "content": said.reasoning})
    if said.text:
        parts.append({"type": "text", "content": said.text})
    if said.image:
        parts.append({"type": "uri", "modality": "image", "mime_type": "image/png", "uri": said.image})
    parts += [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": arguments(rng, c)} for c in said.calls]
    return [{"role": said.role, "parts": parts}]


def a2a(rng: random.Random, said: Said) -> list[Json]:
    (message,) = otel(rng, said)
    parts = [{"kind": "text", "text": part["content"]} if part["type"] == "text" else part for part in message["parts"]]
    return [{"role": "agent" if said.role == "assistant" else message["role"], "parts": parts}]


def chat(rng: random.Random, said: Said) -> list[Json]:
    if said.role == "tool":
        return [{"role": "tool", "tool_call_id": said.call_id, "content": said.result}]
    aliases = {"assistant": ("ai", "model"), "user": ("human",)}.get(said.role, ())
    message: Json = {"role": rng.choice((said.role,) * 8 + aliases), "content": said.text or rng.choice((None, ""))}
    if said.refusal:
        message |= {"content": None, "refusal": said.text}
    elif said.image:
        message["content"] = [
            {"type": "text", "text": said.text},
            {"type": "image_url", "image_url": {"url": said.image}},
        ]
    elif said.text and rng.random() < 0.2:
        message["content"] = [{"type": "text", "text": said.text}]
    if said.reasoning:
        message[rng.choice(("reasoning_content", "reasoning", "thinking"))] = said.reasoning
    if said.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments(rng, call)}}
            | rng.choice(({}, {"index": n}))
            for n, call in enumerate(said.calls)
        ]
    return [message]


def responses(rng: random.Random, said: Said) -> list[Json]:
    if said.role == "tool":
        text = result_text(said.result)
        output = rng.choice((text, text, [{"type": "input_text", "text": text}]))
        return [{"type": "function_call_output", "call_id": said.call_id, "output": output}]
    items: list[Json] = []
    if said.reasoning:
        key, kind = rng.choice((("summary", "summary_text"), ("content", "reasoning_text")))
        items.append({"type": "reasoning", "id": "rs_1", key: [{"type": kind, "text": said.reasoning}]})
    if said.text:
        content = [{"type": "output_text" if said.role == "assistant" else "input_text", "text": said.text}]
        if said.refusal:
            content = [{"type": "refusal", "refusal": said.text}]
        if said.image:
            content.append({"type": "input_image", "image_url": said.image})
        items.append({"type": "message", "role": said.role, "content": content})
    for call in said.calls:
        text = json.dumps(call.arguments)
        items.append({"type": "function_call", "id": "fc_1", "call_id": call.id, "name": call.name, "arguments": text})
    return items


def anthropic(rng: random.Random, said: Said) -> list[Json]:
    if said.role == "tool":
        text = result_text(said.result)
        content = rng.choice((text, [{"type": "text", "text": text}]))
        return [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": said.call_id, "content": content}]}]
    blocks: list[Json] = []
    if said.reasoning:
        blocks.append({"type": "thinking", "thinking": said.reasoning, "signature": "c2ln"})
    if said.text:
        blocks.append({"type": "text", "text": said.text})
    if said.image:
        blocks.append({"type": "image", "source": {"type": "url", "url": said.image}})
    blocks += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in said.calls]
    return [{"role": said.role, "content": blocks}]


DIALECTS = {"otel": otel, "a2a": a2a, "chat": chat, "responses": responses, "anthropic": anthropic}


def spell(rng: random.Random, messages: list[Said], dialect: str) -> list[Json]:
    spelled: list[Json] = []
    previous = ""
    for said in messages:
        made = DIALECTS[dialect](rng, said)
        # Anthropic's API takes a turn's results, and what the user said after them, as one message.
        if dialect == "anthropic" and previous == "tool" and said.role in ("tool", "user"):
            spelled[-1]["content"] += made[0]["content"]
        else:
            spelled += made
        previous = said.role
    return spelled


def numbered(value: Any) -> Any:
    """Messages with their lists as Orq's detail route gives them, keys in text order."""
    if isinstance(value, list):
        return dict(sorted((str(n), numbered(item)) for n, item in enumerate(value)))
    if isinstance(value, dict):
        return value | {key: numbered(value[key]) for key in ("parts", "tool_calls") if key in value}
    return value


def indexed(messages: list[Said], prefix: str, *, inference: bool) -> Iterator[tuple[str, Any]]:
    """One attribute per field, as OpenLLMetry or OpenInference write them."""
    for n, said in enumerate(messages):
        at = f"{prefix}.{n}.message" if inference else f"{prefix}.{n}"
        yield f"{at}.role", said.role
        if said.role == "tool":
            yield f"{at}.tool_call_id", said.call_id
            yield f"{at}.content", result_text(said.result)
        elif said.image and inference:
            yield f"{at}.contents.0.message_content.type", "text"
            yield f"{at}.contents.0.message_content.text", said.text
            yield f"{at}.contents.1.message_content.type", "image"
            yield f"{at}.contents.1.message_content.image.image.url", said.image
        elif said.image:
            parts = [{"type": "text", "text": said.text}, {"type": "image_url", "image_url": {"url": said.image}}]
            yield f"{at}.content", json.dumps(parts)
        elif said.text:
            yield f"{at}.content", said.text
        for k, call in enumerate(said.calls):
            stem, function = f"{at}.tool_calls.{k}" + ".tool_call" * inference, ".function" * inference
            yield f"{stem}.id", call.id
            yield f"{stem}{function}.name", call.name
            yield f"{stem}{function}.arguments", json.dumps(call.arguments)


# A key that starts with ^ stands at the top of the span, not among its attributes.
PLACES = {
    "messages": ("gen_ai.input.messages", "gen_ai.output.messages"),
    "direct": ("gen_ai.input", "gen_ai.output"),
    "openresponses": ("openresponses.input", "openresponses.output"),
    "top": ("^input", "^output"),
    "bare": ("input", "output"),
    "orq": ("orq.input.value", "orq.output.value"),
    "prompt": ("gen_ai.prompt", "gen_ai.completion"),
    "indexed": ("gen_ai.prompt", "gen_ai.completion"),
    "inference": ("llm.input_messages", "llm.output_messages"),
}


def put(rng: random.Random, messages: list[Said], dialect: str, place: str, *, output: bool) -> Json:
    """The attributes that hold a call's input or output."""
    key = PLACES[place][output]
    if place in ("indexed", "inference"):
        return dict(indexed(messages, key, inference=place == "inference"))
    value: Any = spell(rng, messages, "responses" if place == "openresponses" else dialect)
    if place not in ("messages", "openresponses"):
        forms = [value, {"messages": value}, {"messages": numbered(value)}]
        if len(value) == 1 and "role" in value[0]:
            forms += [value[0], {"message": value[0]}]
            forms += [{"choices": [{"index": 0, "message": value[0]}]}] * 2 * output
        if dialect == "responses":
            forms.append({"model": "m1", "output" if output else "input": value})
        value = rng.choice(forms)
    elif rng.random() < 0.25:
        value = numbered(value)
    text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
    return {key: rng.choice((value, value, value, text, text, text, {"_value": text}, {"string": text}))}
