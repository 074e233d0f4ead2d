"""Short ways to write the documents that the format and edge tests convert."""

from spanloom import AtifTrajectory, ChatConversation, Response, ResponsesConversation

PICTURE = "https://example.com/map.png"
TOOL = {
    "type": "function",
    "function": {"name": "look", "description": "Look it up.", "parameters": {"type": "object"}},
}
FLAT_TOOL = {"type": "function", **TOOL["function"], "strict": None}
TEXT = {"type": "text", "text": "see"}
IMAGE = {"type": "image", "source": {"media_type": "image/png", "path": PICTURE}}
AUDIO = {"type": "audio", "source": {"media_type": "audio/wav", "path": "hum.wav"}}


def document(*steps, **members):
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "scout", "version": "2"}, "steps": numbered, **members}


def trajectory(*steps, **members):
    return AtifTrajectory.model_validate(document(*steps, **members))


def user(message="Go.", **members):
    return {"source": "user", "message": message, **members}


def system(message="Be brief.", **members):
    return {"source": "system", "message": message, **members}


def agent(message="", *, calls=(), results=(), **members):
    if calls:
        members["tool_calls"] = [{"tool_call_id": id, "function_name": "look", "arguments": {"q": id}} for id in calls]
    if results:
        members["observation"] = {"results": list(results)}
    return {"source": "agent", "message": message, **members}


def result(call_id, content="found", **members):
    return {"source_call_id": call_id, "content": content, **members}


def conversation(*items, **members):
    return ResponsesConversation(items=list(items), **members)


def asked(content="Go.", role="user"):
    return {"type": "message", "role": role, "content": content}


def said(*texts):
    return asked([{"type": "output_text", "text": text} for text in texts], "assistant")


def thought(text, **members):
    return {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}] if text else [], **members}


def called(call_id, arguments="{}", **members):
    return {"type": "function_call", "call_id": call_id, "name": "look", "arguments": arguments, **members}


def returned(call_id, output="found"):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def response(*output, id="resp_1", **members):
    return Response(id=id, output=list(output), **members)


def chat(*messages, **members):
    return ChatConversation(messages=list(messages), **members)


def calling(*call_ids, content=None, arguments="{}"):
    calls = [{"id": id, "type": "function", "function": {"name": "look", "arguments": arguments}} for id in call_ids]
    return {"role": "assistant", "content": content, "tool_calls": calls}


def turns(converted):
    """The role and content of each chat message."""
    return [(message.role, message.content) for message in converted.messages]


def steps(converted):
    """The source and message of each ATIF step."""
    return [(step.source, step.message) for step in converted.steps]


def kinds(converted):
    """The role, or else the type, of each Responses item."""
    return [item.get("role", item["type"]) for item in converted.items]


def dumped(model):
    return model.model_dump(mode="json", exclude_none=True)
