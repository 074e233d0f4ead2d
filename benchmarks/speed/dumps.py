"""Synthetic nights of support agents, recorded the three ways that Orq exports them."""

import gzip
import random
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import orjson

from spanloom.ids import make_id
from tests.job import otlp


class Mix(NamedTuple):
    hosted: int
    gateway: int
    instrumented: int
    calls: tuple[int, int]
    result_words: tuple[int, int]


MIXES = {
    "nightly": Mix(50, 30, 20, calls=(1, 8), result_words=(12, 400)),
    "small": Mix(20, 70, 10, calls=(1, 2), result_words=(6, 50)),
    "long": Mix(50, 0, 50, calls=(30, 60), result_words=(30, 650)),
}
FILES = 4
_SYLLABLES = [onset + vowel for onset in "bdfgklmnprstvz" for vowel in "aeiou"]
_PRICES = ("input", "output", "cached", "cache_read", "cache_write", "reasoning", "audio_input", "web_search")


class Night:
    def __init__(self, mix: Mix, seed: int) -> None:
        self.mix, self.random = mix, random.Random(seed)
        words = ["".join(self.random.choices(_SYLLABLES, k=self.random.randint(1, 4))) for _ in range(20_000)]
        words[60:60] = ["naïve", '"so"', "end.\n", "€40", "注文"]
        self.prose = [words[int(len(words) ** self.random.random()) - 1] for _ in range(500_000)]
        self.agents = [(f"desk-{n}", self.text(50, 400), self.tools(n)) for n in range(30)]

    def text(self, fewest: int, most: int) -> str:
        count = round(fewest * (most / fewest) ** self.random.random())
        at = self.random.randrange(len(self.prose) - count)
        return " ".join(self.prose[at : at + count])

    def new_id(self) -> str:
        return f"{self.random.getrandbits(104):026X}"

    def tools(self, agent: int) -> list[dict]:
        def schema() -> dict:
            fields = {"topic": {"type": "string", "description": self.text(5, 20)}, "page": {"type": "integer"}}
            return {"type": "object", "properties": fields, "required": ["topic", "page"]}

        names = [f"look_up_{agent}_{n}" for n in range(self.random.randint(2, 8))]
        functions = [{"name": name, "description": self.text(10, 50), "parameters": schema()} for name in names]
        return [{"type": "function", "function": function} for function in functions]

    def conversation(self, tools: list[dict]) -> list[tuple]:
        """(role, text, calls or call id), without the system prompt."""
        turns = [("user", self.text(4, 130), None)]
        for _ in range(self.random.randint(*self.mix.calls) - 1):
            if self.random.random() < 0.15:
                turns += [("assistant", self.text(7, 250), []), ("user", self.text(4, 60), None)]
                continue
            names = [self.random.choice(tools)["function"]["name"] for _ in range(self.random.choice((1, 1, 1, 2, 3)))]
            calls = [(f"call_{self.new_id()}", name, {"topic": self.text(2, 25), "page": 1}) for name in names]
            turns.append(("assistant", self.text(4, 30) if self.random.random() < 0.3 else None, calls))
            turns += [("tool", self.text(*self.mix.result_words), call[0]) for call in calls]
        return [*turns, ("assistant", self.text(7, 250), [])]

    def trace(self, start: datetime) -> list[dict]:
        (layout,) = self.random.choices((hosted, gateway, instrumented), self.mix[:3])
        name, system, tools = self.random.choice(self.agents)
        trace_id, spans = self.new_id(), []
        ids = [""]
        for kind, parent, attributes in layout(name, system, tools, self.conversation(tools)):
            began, start = start, start + timedelta(milliseconds=self.random.randint(10, 2400))
            tokens = self.random.randint(300, 9000) * ("gen_ai.output.messages" in attributes or "chat" in kind)
            cost = dict.fromkeys(_PRICES, 0) | {"currency": "USD", "total": tokens / 2e6}
            billing = {f"{key}_cost": value for key, value in cost.items()}
            orq = {"span_type": kind, "product": "agents", "billing": billing, "trace": {"framework": {"name": "orq"}}}
            ids.append(self.new_id())
            span = {"object": "span", "trace_id": trace_id, "span_id": ids[-1], "parent_span_id": ids[parent]}
            span |= {"type": kind, "name": name, "status": "ok", "has_detail": True, "cost": cost}
            span |= {
                "started_at": began,
                "ended_at": start,
                "duration_ms": (start - began) // timedelta(milliseconds=1),
            }
            span["usage"] = {"prompt_tokens": tokens, "completion_tokens": tokens // 20, "prompt_cached_tokens": 0}
            spans.append(span | {"attributes": attributes | {"orq": orq, "otel": {"status_code": "OK"}}})
        return spans


Recorded = Iterator[tuple[str, int, dict]]
"""Each span's type, the number of its parent (0 for none), and its attributes."""


def _numbered(values: list) -> dict:
    return dict(zip(map(str, range(len(values))), values, strict=True))


def _chat(role: str, text: str | None, extra: list | str | None) -> dict:
    message = {"role": role, "content": text}
    if role == "tool":
        return message | {"tool_call_id": extra}
    calls = [
        {"id": key, "type": "function", "function": {"name": name, "arguments": given}}
        for key, name, given in extra or ()
    ]
    return message | {"tool_calls": _numbered(calls)} if calls else message


def _parts(role: str, text: str | None, extra: list | str | None) -> dict:
    if role == "tool":
        return {"role": role, "parts": [{"type": "tool_call_response", "id": extra, "response": text}]}
    calls = [{"type": "tool_call", "id": key, "name": name, "arguments": given} for key, name, given in extra or ()]
    return {"role": role, "parts": [{"type": "text", "content": text}] * bool(text) + calls}


def hosted(name: str, system: str, tools: list[dict], turns: list[tuple]) -> Recorded:
    request = {"message": {"role": "user", "parts": _numbered([{"kind": "text", "text": turns[0][1]}])}}
    yield "trace", 0, {"gen_ai": {"operation": {"name": "AgentInvoke"}, "input": request}}
    yield "span.agent_execution", 1, {"gen_ai": {"operation": {"name": "invoke_agent"}, "agent": {"name": name}}}
    messages = [_chat(*turn) for turn in [("system", system, None), *turns]]
    for at, message in enumerate(messages):
        if message["role"] == "assistant":
            about = {"operation": {"name": "chat-completion"}, "tool": {"definitions": _numbered(tools)}}
            about |= {"input": {"messages": _numbered(messages[:at])}, "output": {"messages": _numbered([message])}}
            about |= {
                "request": {"model": "m-1", "stream": False},
                "response": {"model": "m-1", "finish_reasons": ["stop"]},
            }
            yield "span.chat_completion", 2, {"gen_ai": about | {"usage": {"input_tokens": 900, "output_tokens": 45}}}


def gateway(_: str, system: str, tools: list[dict], turns: list[tuple]) -> Recorded:
    *asked, answer = (_parts(*turn) for turn in [("system", system, None), *turns])
    about = {"gen_ai.operation.name": "chat", "gen_ai.response.model": "m-2"}
    yield "trace", 0, about | {"gen_ai.input": {"messages": asked}, "gen_ai.output": {"messages": [answer]}}
    content = {"gen_ai.input.messages": asked, "gen_ai.output.messages": [answer], "gen_ai.tool.definitions": tools}
    yield "span.responses", 1, about | content


def instrumented(name: str, system: str, tools: list[dict], turns: list[tuple]) -> Recorded:
    yield "span.generic", 0, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    messages = [_parts(*turn) for turn in turns]
    for at, (role, text, extra) in enumerate(turns):
        if role == "tool":
            ran = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.call.id": extra,
                "gen_ai.tool.call.result": text,
            }
            yield "span.tool", 1, ran
        elif role == "assistant":
            content = {"input.messages": messages[:at], "output.messages": [messages[at]], "tool.definitions": tools}
            content["system_instructions"] = [{"type": "text", "content": system}]
            texts = {f"gen_ai.{key}": orjson.dumps(value).decode() for key, value in content.items()}
            yield "span.generic", 1, texts | {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m-3"}


def write_dump(folder: Path, mix: str, traces: int, seed: int) -> None:
    """In the order that a collector writes, where the spans of about a hundred traces interleave."""
    night, midnight = Night(MIXES[mix], seed), datetime(2026, 11, 5, tzinfo=UTC)
    per_file = -(-traces // FILES)
    for first in range(0, traces, per_file):
        with (folder / f"{first:07}.jsonl").open("wb") as file:
            for chunk in range(first, min(first + per_file, traces), 100):
                numbers = range(chunk, min(chunk + 100, first + per_file, traces))
                spans = [span for n in numbers for span in night.trace(midnight + timedelta(seconds=n / 10))]
                spans.sort(key=lambda span: span["ended_at"])
                file.writelines(orjson.dumps(span, option=orjson.OPT_UTC_Z) + b"\n" for span in spans)


def shuffled(source: Path, folder: Path) -> None:
    lines = [line for path in sorted(source.iterdir()) for line in path.read_bytes().splitlines(keepends=True)]
    random.Random(0).shuffle(lines)
    for number in range(FILES):
        (folder / f"{number}.jsonl").write_bytes(b"".join(lines[number::FILES]))


def gzipped(source: Path, folder: Path) -> None:
    for path in source.iterdir():
        with path.open("rb") as plain, gzip.open(folder / f"{path.name}.gz", "wb", compresslevel=3) as packed:
            shutil.copyfileobj(plain, packed)


def _dotted(attributes: dict, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Attributes as an OpenTelemetry SDK holds them: flat, with content as JSON text."""
    for key, value in attributes.items():
        name = prefix + key
        if name.endswith((".messages", ".message", ".definitions")) or name in ("gen_ai.input", "gen_ai.output"):
            if type(value) is dict and name in ("gen_ai.input", "gen_ai.output") and prefix:
                yield from _dotted(value, f"{name}.")
            else:
                yield name, value if type(value) is str else orjson.dumps(value).decode()
        elif type(value) is dict:
            yield from _dotted(value, f"{name}.")
        else:
            yield name, value


def _requests(path: Path) -> Iterator[dict]:
    """A file's spans in requests of 512, the size of an SDK's batch."""
    resource = {"service.version": "2.4.1", "telemetry.sdk.name": "opentelemetry", "telemetry.sdk.language": "python"}
    with path.open("rb") as file:
        while lines := list(islice(file, 512)):
            spans = []
            for span in map(orjson.loads, lines):
                start, end = (
                    int(datetime.fromisoformat(span[key]).timestamp() * 1e3) for key in ("started_at", "ended_at")
                )
                parent = span["parent_span_id"] and make_id(span["parent_span_id"], length=16)
                ids = {"traceId": make_id(span["trace_id"]), "spanId": make_id(span["span_id"], length=16)}
                times = {"startTimeUnixNano": f"{start}000000", "endTimeUnixNano": f"{end}000000"}
                attributes = otlp.pairs(dict(_dotted(span["attributes"])))
                rest = {"attributes": attributes, "status": {"code": 1}}
                spans.append(ids | {"parentSpanId": parent, "name": span["name"], "kind": 1} | times | rest)
            yield otlp.request(spans, **resource)


def otlp_json(source: Path, folder: Path) -> None:
    for path in source.iterdir():
        with (folder / path.name).open("wb") as file:
            file.writelines(orjson.dumps(request) + b"\n" for request in _requests(path))


def otlp_protobuf(source: Path, folder: Path) -> None:
    for path in source.iterdir():
        with (folder / f"{path.stem}.binpb").open("wb") as file:
            file.writelines(otlp.with_lengths([otlp.protobuf(request)]) for request in _requests(path))
