"""OpenAI's Responses."""

from collections.abc import Iterator

from benchmarks.lab.apis.parts import result, said, server_sent, text_of
from benchmarks.lab.script import Reply, Request, pieces


def read(body: dict) -> Request:
    messages = said("system", body.get("instructions"))
    items = body["input"] if isinstance(body["input"], list) else [{"role": "user", "content": body["input"]}]
    for item in items:
        if item.get("type") == "function_call_output":
            messages.append(result(item["call_id"], text_of(item["output"])))
        elif "role" in item:
            messages += said(item["role"], item["content"])
    return Request(messages, [tool["name"] for tool in body.get("tools") or ()])


def whole(reply: Reply, body: dict) -> dict:
    status = "incomplete" if reply.cut else "completed"
    output: list[dict] = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        output.append(
            {"type": "reasoning", "id": f"rs_{reply.id}", "summary": summary, "encrypted_content": "c2VhbA=="}
        )
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{reply.id}", "role": "assistant"}
        output.append(message | {"status": status, "content": content})
    for call in reply.calls:
        ids = {"type": "function_call", "id": f"fc_{call.id}", "call_id": f"call_{call.id}"}
        output.append(ids | {"name": call.name, "arguments": call.text, "status": status})
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": 1790000000,
        "model": body["model"],
        "instructions": body.get("instructions"),
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": body.get("tools") or [],
        "usage": {
            "input_tokens": reply.prompt_tokens,
            "output_tokens": reply.completion_tokens,
            "total_tokens": reply.prompt_tokens + reply.completion_tokens,
            "input_tokens_details": {"cached_tokens": reply.cache_read},
            "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        },
    }


def stream(reply: Reply, body: dict) -> Iterator[bytes]:
    done = whole(reply, body)
    events = [("created", {"response": done | {"status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(done["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        events += [(name, place | data) for name, data in _item_events(item)]
    events.append((done["status"], {"response": done}))
    for number, (name, data) in enumerate(events):
        yield server_sent({"type": f"response.{name}", "sequence_number": number, **data})


def _item_events(item: dict) -> Iterator[tuple[str, dict]]:
    if item["type"] == "message":
        (part,), place = item["content"], {"content_index": 0, "logprobs": []}
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        yield "content_part.added", place | {"part": part | {"text": ""}}
        yield from (("output_text.delta", place | {"delta": text}) for text in pieces(part["text"]))
        yield "output_text.done", place | {"text": part["text"]}
        yield "content_part.done", place | {"part": part}
    elif item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        yield from (("function_call_arguments.delta", {"delta": text}) for text in pieces(item["arguments"]))
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    yield "output_item.done", {"item": item}
