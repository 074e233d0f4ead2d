"""Anthropic's Messages."""

from collections.abc import Iterator

from benchmarks.lab.apis.parts import result, said, server_sent, text_of
from benchmarks.lab.script import Reply, Request, pieces

ENDINGS = {"answer": "end_turn", "calls": "tool_use", "cut": "max_tokens"}


def read(body: dict) -> Request:
    messages = said("system", body.get("system"))
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        results = [block for block in blocks if block["type"] == "tool_result"]
        messages += [result(block["tool_use_id"], text_of(block.get("content"))) for block in results]
        messages += said(message["role"], message["content"])
    return Request(messages, [tool["name"] for tool in body.get("tools") or ()])


def whole(reply: Reply, body: dict) -> dict:
    content: list[dict] = []
    if reply.thinking:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": "c2VhbA=="})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        content.append({"type": "tool_use", "id": f"toolu_{call.id}", "name": call.name, "input": call.arguments})
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": ENDINGS[reply.ending],
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.prompt_tokens - reply.cache_read - reply.cache_written,
            "cache_read_input_tokens": reply.cache_read,
            "cache_creation_input_tokens": reply.cache_written,
            "output_tokens": reply.completion_tokens,
        },
    }


def stream(reply: Reply, body: dict) -> Iterator[bytes]:
    done = whole(reply, body)
    opening = done | {"content": [], "stop_reason": None, "usage": done["usage"] | {"output_tokens": 1}}
    yield server_sent({"type": "message_start", "message": opening})
    arguments = (call.text for call in reply.calls)
    for index, block in enumerate(done["content"]):
        if block["type"] == "tool_use":
            empty = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": text} for text in pieces(next(arguments))]
        else:
            kind = block["type"]
            empty, deltas = block | {kind: ""}, [{"type": f"{kind}_delta", kind: text} for text in pieces(block[kind])]
        yield server_sent({"type": "content_block_start", "index": index, "content_block": empty})
        yield from (server_sent({"type": "content_block_delta", "index": index, "delta": delta}) for delta in deltas)
        yield server_sent({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": done["stop_reason"], "stop_sequence": None}
    yield server_sent({"type": "message_delta", "delta": ending, "usage": done["usage"]})
    yield server_sent({"type": "message_stop"})
