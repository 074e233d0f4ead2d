"""What is compared of each format: everything but invented ids, spellings and the slots that only one library fills."""

import json
from datetime import datetime


def pick(members: dict | None, *names: str) -> dict:
    return {name: members[name] for name in names if name in (members or {})}


def seconds(time: str | None) -> float | None:
    return time and datetime.fromisoformat(time).timestamp()


def content(value: str | list[dict] | None) -> str | list:
    """Text parts joined, and images as their URLs, in any format's spelling."""
    if not isinstance(value, list):
        return value or ""
    texts, urls = [], []
    for part in value:
        if url := part.get("image_url") or part.get("source", {}).get("path"):
            urls.append(url if isinstance(url, str) else url["url"])
        else:
            texts.append(part["text"])
    return ["\n".join(texts), *urls] if urls else "\n".join(texts)


def chat(document: dict) -> list:
    return [
        pick(message, "role", "tool_call_id", "name")
        | {
            "content": content(message.get("content")),
            "calls": [
                (call["id"], call.get("item_id"), call["function"]["name"], json.loads(call["function"]["arguments"]))
                for call in message.get("tool_calls", ())
            ],
        }
        for message in document["messages"]
    ]


def item(members: dict) -> dict:
    view = {"type": members.get("type", "message")} | pick(members, "role", "call_id", "name")
    view |= {name: content(members[name]) for name in ("content", "summary", "output") if name in members}
    if "arguments" in members:
        view["arguments"] = json.loads(members["arguments"])
    if members.get("id", "").startswith("fc_"):
        view["id"] = members["id"]
    return view


def responses(document: dict) -> dict:
    calls = [
        pick(response, "model", "status", "created_at", "error", "incomplete_details")
        | pick(response.get("metadata"), "atif_error_type", "atif_finish_reasons", "atif_unset_usage")
        | pick(response["usage"], "input_tokens", "output_tokens", "total_tokens", "output_tokens_details")
        | pick(response["usage"]["input_tokens_details"], "cached_tokens")
        | {"output": [item(each) for each in response["output"]]}
        for response in document.get("responses", ())
    ]
    return {"items": [item(each) for each in document["items"]], "responses": calls}


def atif(document: dict) -> dict:
    steps = [
        pick(step, "step_id", "source", "model_name", "reasoning_content", "metrics", "llm_call_count")
        | pick(step.get("extra"), "finish_reasons", "error_type", "response_id", "fc_item_ids", "original_role")
        | {
            "time": seconds(step.get("timestamp")),
            "message": content(step["message"]),
            "calls": [pick(call, "tool_call_id", "function_name", "arguments") for call in step.get("tool_calls", ())],
            "results": [
                pick(each, "source_call_id", "content") for each in step.get("observation", {}).get("results", ())
            ],
        }
        for step in document["steps"]
    ]
    return (
        pick(document, "schema_version", "final_metrics")
        | pick(document["agent"], "name", "version")
        | {"steps": steps}
    )


def otel(document: dict) -> list:
    positions = {span["span_id"]: position for position, span in enumerate(document["spans"])}
    views = []
    for span in document["spans"]:
        attributes = {
            name: value for name, value in span["attributes"].items() if name.startswith(("gen_ai.", "error."))
        }
        if arguments := attributes.get("gen_ai.tool.call.arguments"):
            attributes["gen_ai.tool.call.arguments"] = json.loads(arguments)
        for name in ("gen_ai.conversation.id", "gen_ai.response.id", "gen_ai.usage.total_tokens"):
            attributes.pop(name, None)  # The first is invented, and evaluatorq writes neither of the others.
        views.append(
            pick(span, "name", "operation", "status", "error_type", "system_instructions", "output_messages")
            | {
                "parent": positions.get(span.get("parent_span_id")),
                "start": seconds(span.get("start_time")),
                "input": span.get("input_messages", []),
                "attributes": attributes,
            }
        )
    return views


VIEWS = {"chat": chat, "responses": responses, "atif": atif, "otel": otel}
