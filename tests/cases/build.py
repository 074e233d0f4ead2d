"""Small spans, and chat rows in a shorthand that a test can spell out."""

from tests.cases.checking import chat_rows

START = 1_800_000_000


def user(text):
    return {"role": "user", "content": text}


def system(text):
    return {"role": "system", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


def asks(call_id, arguments="{}", name="look"):
    return {"role": "assistant", "tool_calls": [{"id": call_id, "function": {"name": name, "arguments": arguments}}]}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def span(span_id, at, attributes=None, *, until=None, parent=None, **fields):
    times = {} if at is None else {"started_at": START + at, "ended_at": START + (until or at + 1)}
    ids = {"trace_id": "t", "span_id": span_id, "parent_span_id": parent}
    return ids | times | {"attributes": attributes or {}} | fields


def call(span_id, at, asked, *replies, tokens=None, attributes=None, **fields):
    said = {"gen_ai.input.messages": asked, "gen_ai.output.messages": list(replies) or None}
    known = {key: value for key, value in (said | {"gen_ai.usage.input_tokens": tokens}).items() if value is not None}
    return span(span_id, at, {"gen_ai.operation.name": "chat"} | known | (attributes or {}), **fields)


def tool(span_id, at, call_id, output, arguments=None, **fields):
    ran = {"gen_ai.tool.call.id": call_id, "gen_ai.tool.call.result": output, "gen_ai.tool.call.arguments": arguments}
    return span(span_id, at, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"} | ran, **fields)


def told(row):
    """Each message as `role initial:text`, and each tool call as `+id`."""
    return [
        f"{message['role'][0]}:{message['content'] or ''}"
        + "".join(f"+{made['id']}" for made in message.get("tool_calls", ()))
        for message in row["messages"]
    ]


def stories(*spans):
    """Each row's kind, status and messages, in one line."""
    return [" ".join([row["kind"], row["status"], *told(row)]) for row in chat_rows(list(spans))]
