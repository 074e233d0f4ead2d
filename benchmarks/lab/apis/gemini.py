"""Gemini's generateContent. Its calls have no ids."""

import json
from collections.abc import Iterator

from benchmarks.lab.apis.parts import result, said, server_sent
from benchmarks.lab.script import Reply, Request, pieces


def read(body: dict) -> Request:
    messages = said("system", (_either(body, "systemInstruction", "system_instruction") or {}).get("parts"))
    for content in body["contents"]:
        for part in content["parts"]:
            if answer := _either(part, "functionResponse", "function_response"):
                messages.append(result("*", json.dumps(answer["response"], ensure_ascii=False)))
        messages += said("assistant" if content.get("role") == "model" else "user", content["parts"])
    tools = [body["tools"]] if isinstance(body.get("tools"), dict) else body.get("tools") or ()
    groups = [_either(tool, "functionDeclarations", "function_declarations") for tool in tools]
    return Request(messages, [function["name"] for group in groups for function in group])


def _either(value: dict, camel: str, snake: str):
    return value.get(camel) or value.get(snake)


def whole(reply: Reply, body: dict) -> dict:
    parts: list[dict] = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    parts += [{"text": reply.text}] if reply.text else []
    parts += [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls]
    usage = {
        "promptTokenCount": reply.prompt_tokens,
        "candidatesTokenCount": reply.completion_tokens - reply.reasoning_tokens,
        "thoughtsTokenCount": reply.reasoning_tokens,
        "cachedContentTokenCount": reply.cache_read,
        "totalTokenCount": reply.prompt_tokens + reply.completion_tokens,
    }
    return {
        "candidates": [_candidate(parts) | {"finishReason": "MAX_TOKENS" if reply.cut else "STOP"}],
        "usageMetadata": {name: count for name, count in usage.items() if count},
        "modelVersion": body["model"],
        "responseId": reply.id,
    }


def stream(reply: Reply, body: dict) -> Iterator[bytes]:
    done = whole(reply, body)
    (candidate,) = done["candidates"]
    calls = [part for part in candidate["content"]["parts"] if "functionCall" in part]
    *early, last = [[{"text": text}] for text in pieces(reply.text)] + ([calls] if calls else [])
    for parts in early:
        yield server_sent({"candidates": [_candidate(parts)], "modelVersion": body["model"], "responseId": reply.id})
    yield server_sent(done | {"candidates": [candidate | _candidate(last)]})


def _candidate(parts: list[dict]) -> dict:
    return {"index": 0, "content": {"role": "model", "parts": parts}}
