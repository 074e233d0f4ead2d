"""Amazon Bedrock's Converse."""

import json
import struct
import zlib
from collections.abc import Iterator

from benchmarks.lab.apis.parts import result, said
from benchmarks.lab.script import Reply, Request, pieces

ENDINGS = {"answer": "end_turn", "calls": "tool_use", "cut": "max_tokens"}


def read(body: dict) -> Request:
    messages = said("system", body.get("system"))
    for message in body["messages"]:
        for answer in (block["toolResult"] for block in message["content"] if "toolResult" in block):
            texts = [part.get("text") or json.dumps(part["json"], ensure_ascii=False) for part in answer["content"]]
            messages.append(result(answer["toolUseId"], "".join(texts)))
        messages += said(message["role"], message["content"])
    tools = body.get("toolConfig", {}).get("tools", ())
    return Request(messages, [tool["toolSpec"]["name"] for tool in tools if "toolSpec" in tool])


def whole(reply: Reply, body: dict) -> dict:
    content: list[dict] = []
    if reply.thinking:
        content.append({"reasoningContent": {"reasoningText": {"text": reply.thinking, "signature": "c2VhbA=="}}})
    if reply.text:
        content.append({"text": reply.text})
    for call in reply.calls:
        content.append({"toolUse": {"toolUseId": f"tooluse_{call.id}", "name": call.name, "input": call.arguments}})
    usage = {
        "inputTokens": reply.prompt_tokens - reply.cache_read - reply.cache_written,
        "outputTokens": reply.completion_tokens,
        "totalTokens": reply.prompt_tokens + reply.completion_tokens,
    }
    if reply.cache_read or reply.cache_written:
        usage |= {"cacheReadInputTokens": reply.cache_read, "cacheWriteInputTokens": reply.cache_written}
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": ENDINGS[reply.ending],
        "usage": usage,
        "metrics": {"latencyMs": 12},
    }


def stream(reply: Reply, body: dict) -> Iterator[bytes]:
    done = whole(reply, body)
    yield _frame("messageStart", {"role": "assistant"})
    arguments = (call.text for call in reply.calls)
    for index, block in enumerate(done["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            yield _frame("contentBlockStart", place | {"start": start})
            deltas = [{"toolUse": {"input": text}} for text in pieces(next(arguments))]
        elif thought := block.get("reasoningContent"):
            deltas = [{"reasoningContent": {key: text}} for key, text in thought["reasoningText"].items()]
        else:
            deltas = [{"text": text} for text in pieces(block["text"])]
        yield from (_frame("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
        yield _frame("contentBlockStop", place)
    yield _frame("messageStop", {"stopReason": done["stopReason"]})
    yield _frame("metadata", {"usage": done["usage"], "metrics": done["metrics"]})


def _frame(event: str, data: dict) -> bytes:
    """One message of AWS's event stream: lengths, string headers (type 7) and payload, with two checksums."""
    fields = {":event-type": event, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps(data).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))
