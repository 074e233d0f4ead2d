"""Convert records as the job does, and compare the chat rows with what is expected of them."""

import json
from pathlib import Path

from spanloom import Options, convert_trace
from spanloom.spans.layouts import trace_id_of, unwrap


def converted(records, *formats):
    result = convert_trace(records, Options(to=list(formats)))
    if result.rejection:
        raise result.rejection.__cause__ or result.rejection  # A bug must not pass for a rejection.
    return result


def chat_rows(records):
    return converted(records, "chat").rows()


def all_lines(records):
    return converted(records, "atif", "otel", "chat", "responses").lines()


def codes(row):
    return {loss["code"] for loss in row["losses"]}


def _value(text):
    """JSON text of an object or array as its value, so that spacing and key order do not matter."""
    try:
        return json.loads(text) if isinstance(text, str) and text.startswith(("{", "[")) else text or None
    except ValueError:
        return text


def plain(message, *, exact=False):
    """A chat message, or an expected one, in a form in which the two compare equal."""
    calls = [(call["id"], call.get("function", call)) for call in message.get("tool_calls", ())]
    content = message.get("content")
    return (
        message["role"],
        _value(content) if message["role"] == "tool" else content or None,
        message.get("tool_call_id"),
        [(id_, call["name"], call["arguments"] if exact else _value(call["arguments"])) for id_, call in calls],
    )


def compared(row, expected):
    """What a row says and what it should say, about each thing that `expected` names."""
    messages = [plain(message, exact=expected.get("exact_arguments", False)) for message in row["messages"]]
    got = row["usage"] | {"kind": row["kind"], "status": row["status"], "messages": messages}
    got["replies"] = [message for message in messages if message[0] == "assistant"]
    got["tools"] = [tool["function"]["name"] for tool in row["tools"]]
    wanted = {key: value for key, value in ({"status": "ok"} | expected).items() if key in got and value is not None}
    for key in wanted.keys() & {"messages", "replies"}:
        wanted[key] = [plain(message, exact=expected.get("exact_arguments", False)) for message in wanted[key]]
    return {key: got[key] for key in wanted}, wanted


def differences(rows, expected):
    """Pairs of what was got and what was wanted. The order of the rows after the main one does not matter."""
    pairs = [compared(rows[0], expected), (len(rows) - 1, expected.get("other_rows", 0))]
    for other in expected.get("others", ()):
        options = [compared(row, other) for row in rows[1:]] or [(None, other)]
        pairs.append(max(options, key=lambda pair: (pair[0] == pair[1], _tokens(pair[0]) == _tokens(pair[1]))))
    return [(got, wanted) for got, wanted in pairs if got != wanted]


def _tokens(facts):
    return facts and facts.get("prompt_tokens")


def read_records(path):
    text = path.read_text()
    return [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else [json.loads(text)]


def read_cases():
    """Each case's name, records and model-labelled result."""
    folder = Path(__file__).parent
    expected = {want["trace_id"]: want for want in read_records(folder / "expected.jsonl")}
    inputs = {path.stem: read_records(path) for path in sorted((folder / "inputs").iterdir())}
    return {name: (records, expected[trace_id_of(next(unwrap(records)))]) for name, records in inputs.items()}
