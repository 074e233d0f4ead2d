"""OpenAI's chat completions."""

from collections.abc import Iterator

from benchmarks.lab.apis.parts import result, said, server_sent, text_of
from benchmarks.lab.script import Reply, Request, pieces

ENDINGS = {"answer": "stop", "calls": "tool_calls", "cut": "length"}


def read(body: dict) -> Request:
    messages = []
    for message in body["messages"]:
        if message["role"] == "tool":
            messages.append(result(message["tool_call_id"], text_of(message["content"])))
        else:
            messages += said(message["role"], message.get("content"))
    return Request(messages, [tool["function"]["name"] for tool in body.get("tools") or ()])


def whole(reply: Reply, body: dict) -> dict:
    message = {"role": "assistant", "content": reply.text or None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [
            {"id": f"call_{call.id}", "type": "function", "function": {"name": call.name, "arguments": call.text}}
            for call in reply.calls
        ]
    return {
        "id": f"chatcmpl-{reply.id}",
        "object": "chat.completion",
        "created": 1790000000,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": ENDINGS[reply.ending]}],
        "usage": {
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": reply.completion_tokens,
            "total_tokens": reply.prompt_tokens + reply.completion_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cache_read},
            "completion_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        },
    }


def stream(reply: Reply, body: dict) -> Iterator[bytes]:
    done = whole(reply, body)
    chunk = done | {"object": "chat.completion.chunk", "usage": None}
    deltas: list[dict] = [{"role": "assistant", "content": ""}, *({"content": text} for text in pieces(reply.text))]
    for index, call in enumerate(reply.calls):
        opening = {"id": f"call_{call.id}", "type": "function", "function": {"name": call.name, "arguments": ""}}
        parts = [opening, *({"function": {"arguments": text}} for text in pieces(call.text))]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    for delta in [*deltas, {}]:
        ending = None if delta else ENDINGS[reply.ending]
        yield server_sent(chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": ending}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        yield server_sent(chunk | {"choices": [], "usage": done["usage"]})
    yield b"data: [DONE]\n\n"
