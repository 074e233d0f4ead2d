"""Small dumps made on the spot, and the rows of the runs that convert them."""

import json
from pathlib import Path

from spanloom.outputs import FORMATS
from spanloom_beam import Config, run_job
from spanloom_beam.inspect.runs import read_lines

EVERY_FORMAT = list(FORMATS)
WEATHER = {
    "type": "function",
    "name": "weather",
    "description": "The weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string", "description": "Its name."}}},
}


def says(role, *parts):
    parts = [{"type": "text", "content": part} if isinstance(part, str) else part for part in parts]
    return {"role": role, "parts": parts}


def calls(arguments='{"city": "Oslo"}', *, name="weather", call_id="call00001"):
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def result(text="Snow.", *, call_id="call00001"):
    return says("tool", {"type": "tool_call_response", "id": call_id, "response": text})


def thinks(text):
    return {"type": "reasoning", "content": text}


def span(trace_id, span_id, operation, *, second=0, parent=None, attributes=(), **members):
    return {
        "trace_id": trace_id,
        "span_id": span_id,
        "parent_span_id": parent,
        "name": operation,
        "started_at": f"2026-03-12T10:00:{second:02}Z",
        "ended_at": f"2026-03-12T10:00:{second:02}.5Z",
        "attributes": {"gen_ai.operation.name": operation, **dict(attributes)},
    } | members


def conversation(trace_id, *messages, tools=(), prefix="s", attributes=(), **members):
    """One span for each assistant message, with all that came before as its input."""
    return [
        span(
            trace_id,
            f"{prefix}{at}",
            "chat",
            second=at,
            attributes={
                "gen_ai.request.model": "small",
                "gen_ai.usage.input_tokens": 10,
                "gen_ai.usage.output_tokens": 2,
                "gen_ai.input.messages": json.dumps(messages[:at]),
                "gen_ai.output.messages": json.dumps([message]),
                **({"gen_ai.tool.definitions": json.dumps(tools)} if tools else {}),
                **dict(attributes),
            },
            **members,
        )
        for at, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


ASK, ANSWER = says("user", "Weather in Oslo?"), says("assistant", "It snows.")


def with_call(trace_id, call, **options):
    return conversation(trace_id, ASK, says("assistant", call), result(), ANSWER, **options)


def with_subagent(trace_id):
    tool = {"gen_ai.tool.name": "weather", "gen_ai.tool.call.id": "call00001"}
    return [
        *with_call(trace_id, calls(), tools=[WEATHER]),
        span(trace_id, "tool", "execute_tool", second=2, attributes=tool, status="ok"),
        span(trace_id, "agent", "invoke_agent", second=2, parent="tool", attributes={"gen_ai.agent.name": "scout"}),
        *conversation(trace_id, says("user", "Look outside."), says("assistant", "Snow."), prefix="a", parent="agent"),
    ]


def judged(trace_id, operation="evaluator"):
    verdict = conversation(trace_id, says("user", "Rate it."), says("assistant", "9"), prefix="j", parent="judge")
    return [span(trace_id, "judge", operation, second=5), *verdict]


def looping(trace_id, times=3):
    turns = [(says("assistant", calls(call_id=f"c{n}")), result(call_id=f"c{n}")) for n in range(times)]
    return conversation(trace_id, ASK, *(message for turn in turns for message in turn), ANSWER)


def write(path, records):
    lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
    path.write_text("".join(f"{line}\n" for line in lines))
    return str(path)


class Output:
    def __init__(self, folder, records, **options):
        self.folder = Path(folder) / "out"
        self.dump = write(Path(folder) / "dump.jsonl", records)
        self.manifest = run_job(Config(inputs=[self.dump], out=str(self.folder), **options))

    def rows(self, name):
        return list(read_lines(str(self.folder), name, json.loads))

    def main(self, name, trace_id):
        (row,) = (row for row in self.rows(name) if (row["trace_id"], row["kind"]) == (trace_id, "main"))
        return row

    def paths(self, prefix):
        return [self.folder / file["path"] for file in self.manifest["files"] if file["path"].startswith(prefix)]
