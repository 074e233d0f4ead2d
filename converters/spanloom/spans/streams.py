"""A streamed reply that was recorded chunk by chunk, put together as the body that its provider sends unstreamed."""

from typing import Any, Final

from spanloom.jsonio import Json
from spanloom.spans.values import as_object, first_of, listed, parsed

UNFINISHED: Final = "stream_unfinished"
"""The finish reason of a stream whose last chunk is absent."""


def assembled(chunks: list[Any]) -> Json | None:
    """None if the list is not a stream."""
    if not chunks or not all(type(chunk) is dict for chunk in chunks):
        return None
    first = chunks[0]
    kind = str(first.get("type"))
    if "choices" in first and any("delta" in as_object(choice) for chunk in chunks[:3] for choice in _choices(chunk)):
        return _openai_chat(chunks)
    if kind.startswith("response."):
        return _openai_responses(chunks)
    if kind == "message_start":
        return _anthropic(chunks)
    if len(chunks) == 1 and (first.get("object") == "response" or "choices" in first):  # The stream's sum, in a list.
        return as_object(first)
    if "messageStart" in first:
        return _bedrock(chunks)
    return _gemini(chunks) if "candidates" in first else None


def server_events(text: str) -> list[Any]:
    """The chunks of a stream that was recorded as it came over HTTP."""
    lines = (line[5:].strip() for line in text.split("\n") if line.startswith("data:"))
    chunks = [parsed(line) for line in lines]
    return chunks if not chunks or type(chunks[-1]) is dict else chunks[:-1]  # The last is `[DONE]`, or was cut.


def _choices(chunk: Json) -> list[Any]:
    return listed(chunk.get("choices"))


class _Pieces:
    """Objects whose text members arrive in pieces."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[int, str], tuple[Json, list[str]]] = {}

    def add(self, holder: Json, key: str, text: Any) -> None:
        if type(text) is str and text:
            self._pieces.setdefault((id(holder), key), (holder, []))[1].append(text)

    def join(self) -> None:
        for (_, key), (holder, texts) in self._pieces.items():
            holder[key] = "".join(texts)


def _openai_chat(chunks: list[Json]) -> Json:
    body: Json = {}
    choices: dict[str, Json] = {}
    calls: dict[tuple[str, str], Json] = {}
    pieces = _Pieces()
    for chunk in chunks:
        body |= {key: value for key, value in chunk.items() if value}
        for part in map(as_object, _choices(chunk)):
            index, delta = str(part.get("index")), as_object(part.get("delta"))
            choice = choices.setdefault(index, {"message": {"role": "assistant", "tool_calls": []}})
            choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason", UNFINISHED)
            for key in ("content", "refusal", "reasoning_content", "reasoning"):
                pieces.add(choice["message"], key, delta.get(key))
            for made in map(as_object, listed(delta.get("tool_calls"))):
                place, function = (index, str(made.get("index"))), as_object(made.get("function"))
                if place not in calls or made.get("id") not in (None, "", calls[place]["id"]):
                    calls[place] = {"id": made.get("id"), "name": function.get("name")}
                    choice["message"]["tool_calls"].append(calls[place])
                pieces.add(calls[place], "arguments", function.get("arguments"))
    pieces.join()
    return body | {"choices": [choices[index] for index in sorted(choices)]}


def _openai_responses(events: list[Json]) -> Json:
    """The last event holds the whole response."""
    if (response := as_object(events[-1].get("response"))).get("output"):
        return response
    items = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    return {"status": "incomplete"} | response | {"output": items}


def _anthropic(events: list[Json]) -> Json:
    body = as_object(events[0].get("message")) | {"role": "assistant", "stop_reason": UNFINISHED}
    blocks: dict[str, Json] = {}
    pieces = _Pieces()
    for event in events:
        kind, index, delta = event.get("type"), str(event.get("index")), as_object(event.get("delta"))
        if kind == "content_block_start":
            blocks[index] = as_object(event.get("content_block")).copy()
        elif kind == "content_block_delta" and index in blocks:
            for key, target in (("text", "text"), ("thinking", "thinking"), ("partial_json", "input")):
                pieces.add(blocks[index], target, delta.get(key))
        elif kind == "message_delta":
            counts = {name: count for name, count in as_object(event.get("usage")).items() if count}
            reason = delta.get("stop_reason") or body["stop_reason"]
            body |= {"stop_reason": reason, "usage": as_object(body.get("usage")) | counts}
    pieces.join()
    return body | {"content": list(blocks.values())}


def _bedrock(events: list[Json]) -> Json:
    body: Json = {"stopReason": UNFINISHED}
    blocks: dict[str, Json] = {}
    pieces = _Pieces()
    for event in events:
        body |= as_object(event.get("messageStop")) | as_object(event.get("metadata"))
        change = as_object(first_of(event, "contentBlockStart", "contentBlockDelta"))
        index, delta = str(change.get("contentBlockIndex")), as_object(change.get("delta"))
        if call := as_object(as_object(change.get("start")).get("toolUse")):
            blocks[index] = call | {"type": "tool_use"}
        elif "toolUse" in delta and index in blocks:
            pieces.add(blocks[index], "input", as_object(delta["toolUse"]).get("input"))
        elif "reasoningContent" in delta:
            thought = as_object(delta["reasoningContent"]).get("text")
            pieces.add(blocks.setdefault(index, {"type": "reasoning"}), "text", thought)
        elif "text" in delta:
            pieces.add(blocks.setdefault(index, {"type": "text", "text": ""}), "text", delta["text"])
    pieces.join()
    return body | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}


def _gemini(chunks: list[Json]) -> Json:
    body: Json = {}
    parts: list[Json] = []
    reason, pieces = UNFINISHED, _Pieces()
    for chunk in chunks:
        body |= {key: value for key, value in chunk.items() if value}
        for candidate in map(as_object, listed(chunk.get("candidates"))[:1]):
            reason = first_of(candidate, "finish_reason", "finishReason") or reason
            for part in map(as_object, listed(as_object(candidate.get("content")).get("parts"))):
                is_text = type(part.get("text")) is str
                last = parts[-1] if parts else {}
                if not (is_text and last.get("text") and bool(last.get("thought")) == bool(part.get("thought"))):
                    parts.append(part.copy())
                pieces.add(parts[-1], "text", part.get("text"))
    pieces.join()
    return body | {"candidates": [{"content": {"role": "model", "parts": parts}, "finish_reason": reason}]}
