"""What the APIs have in common."""

import json


def text_of(content: str | list[dict] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part.get("text"))
    return content or ""


def said(role: str, content: str | list[dict] | None) -> list[dict]:
    """A message with the content's text, or none if it has no text."""
    text = text_of(content)
    return [{"role": "system" if role == "developer" else role, "content": text}] if text else []


def result(call_id: str, content: str) -> dict:
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def server_sent(data: dict) -> bytes:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()
