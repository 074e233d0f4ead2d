"""Write spans as records, in each layout and spelling that an export may use."""

import base64
import json
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from .conversations import Json

START = 1_796_119_200
# Each kind's (type, operation) pairs; the first is the usual one.
KINDS = {
    "trace": (("trace", None), ("trace", "AgentInvoke"), ("trace", "chat.openai")),
    "agent": ((None, "invoke_agent"), ("span.agent", "agent.response"), ("span.agent_execution", "invoke_agent")),
    "tool": ((None, "execute_tool"), ("span.tool", None), ("span.agent_tool_execution", "run")),
    "judge": (("span.evaluator", None), ("span.evaluator", "evaluate"), ("span.evaluation_engine", None)),
    "step": (("span.generic", None), ("span.chain", "chain"), ("span.retry", None)),
    "call": (
        *((None, "chat"), (None, "chat m1"), (None, "generate_content"), (None, "text_completion")),
        *(("span.chat_completion", "chat-completion"), ("span.responses", "my-deployment"), ("span.generic", "chat")),
    ),
}
FAILURES = (
    {"^status": "error"},
    {"^status": {"code": 2}},
    {"^status": {"code": "STATUS_CODE_ERROR"}},
    {"^status": "ok", "error.type": "timeout"},
    {"^status": {"code": "Ok"}, "otel.status_code": "ERROR"},
    {"http.response.status_code": 429},
)
USAGE_KEYS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
    ("gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens"),
    ("^usage.prompt_tokens", "^usage.completion_tokens"),
)


@dataclass
class Span:
    """A span in no layout. Times are seconds into the trace, and `fields` are attributes by dotted key."""

    id: str
    parent: Span | None
    kind: str
    start: int | None
    end: int | None
    fields: Json
    usage: tuple[int, int] | None = None
    failed: bool = False


def time_spellings(tick: int) -> list[Any]:
    seconds = START + tick
    moment = datetime.fromtimestamp(seconds, UTC)
    numbers = [seconds, float(seconds), seconds * 10**3, seconds * 10**6, seconds * 10**9]
    texts = [moment.strftime("%Y-%m-%dT%H:%M:%S.000Z"), moment.astimezone(timezone(timedelta(hours=2))).isoformat()]
    return [*texts, moment.strftime("%Y-%m-%d %H:%M:%S"), *numbers, *map(str, numbers)]


def nested(fields: Json) -> Json:
    tree: Json = {}
    for key, value in fields.items():
        *path, leaf = key.split(".")
        node = tree
        for name in path:
            node = node.setdefault(name, {})
        node[leaf] = value
    return tree


def any_value(value: Any) -> Json:
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": any_value(item)} for key, item in value.items()]}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {} if value is None else {{str: "stringValue", bool: "boolValue", float: "doubleValue"}[type(value)]: value}


def otlp_record(rng: random.Random, trace_id: str, span: Span, top: Json, attributes: Json) -> Json:
    def spelled(digits: str) -> str:
        return rng.choice((digits, digits.upper(), base64.b64encode(bytes.fromhex(digits)).decode()))

    record = {"traceId": spelled(trace_id), "spanId": spelled(span.id)}
    record["parentSpanId"] = spelled(span.parent.id) if span.parent else ""
    for key, tick in (("startTimeUnixNano", span.start), ("endTimeUnixNano", span.end)):
        record[key] = "0" if tick is None else str((START + tick) * 10**9)
    if "status" in top:
        status = top.pop("status")
        record["status"] = status if isinstance(status, dict) else {"code": 2 if status == "error" else 1}
    moved = {
        "type": "orq.span_type",
        "usage.prompt_tokens": USAGE_KEYS[0][0],
        "usage.completion_tokens": USAGE_KEYS[0][1],
    }
    attributes = attributes | {moved.get(key, key): value for key, value in top.items()}
    record["attributes"] = any_value(attributes)["kvlistValue"]["values"]
    outer, inner = rng.choice((("resourceSpans", "scopeSpans"), ("batches", "instrumentationLibrarySpans")))
    return {outer: [{inner: [{"spans": [record]}]}]}


def orq_record(rng: random.Random, trace_id: str, span: Span, top: Json, attributes: Json, *, varied: bool) -> Json:
    layout = rng.choice("ABC") if varied else "B"
    parent = span.parent.id if span.parent else rng.choice(("", None))
    if layout == "A":
        head = {"trace_id": trace_id, "context": {"span_id": span.id}, "_id": span.id, "parent_id": parent}
    else:
        head = {"trace_id": trace_id, "span_id": span.id, "parent_span_id": parent}
    keys = ("start_time", "end_time") if layout == "A" else ("started_at", "ended_at")
    for key, tick in zip(keys, (span.start, span.end), strict=True):
        if tick is not None:
            head[key] = rng.choice(time_spellings(tick)) if varied else time_spellings(tick)[0]
    body = {key: top.pop(key) for key in ("input", "output") if key in top}
    body["attributes"] = rng.choice((attributes, nested(attributes), json.dumps(attributes))) if varied else attributes
    head |= nested(top)
    return {"span": {"summary": head} | body} if layout == "C" else head | body


def lay_out(rng: random.Random, trace_id: str, spans: list[Span], faults: set[str]) -> list[Json]:
    varied = "spellings" in faults

    def pick(options: tuple[Any, ...]) -> Any:
        return rng.choice(options) if varied else options[0]

    def write(span: Span, fields: Json) -> Json:
        top = {key[1:]: value for key, value in fields.items() if key[0] == "^"}
        attributes = {key: value for key, value in fields.items() if key[0] != "^"}
        if "otlp" in faults:
            return otlp_record(rng, trace_id, span, top, attributes)
        return orq_record(rng, trace_id, span, top, attributes, varied=varied)

    if "cycle" in faults and spans[0].kind == "trace":
        loop = Span(f"{rng.getrandbits(64):016x}", spans[0], "step", 1, 2, {})
        spans[0].parent = rng.choice((spans[0], loop))
        spans = [*spans, loop]
    grain = rng.choice((5, 20, 10_000)) if "tied_times" in faults else 1
    records = []
    for span in spans:
        span.start, span.end = (None if "no_times" in faults else t // grain * grain for t in (span.start, span.end))
        names = zip(("^type", "gen_ai.operation.name"), pick(KINDS[span.kind]), strict=True)
        kind = {key: name for key, name in names if name}
        if (
            span.kind == "call"
            and span.fields
            and "gen_ai.input.messages" in span.fields
            and pick((False,) * 9 + (True,))
        ):
            kind = {}
        outcome = pick(FAILURES if span.failed else ({"^status": "ok"}, {"^status": {"code": 1}}, {}))
        usage = {key: pick((n, n, str(n))) for key, n in zip(pick(USAGE_KEYS), span.usage or (), strict=False)}
        fields = kind | span.fields | outcome | usage
        records.append(write(span, fields))
        if "duplicates" in faults and rng.random() < 0.5:
            summary = kind | {key: value for key, value in (outcome | usage).items() if key[0] == "^"}
            records.append(rng.choice((records[-1], write(span, fields), write(span, summary))))
        if "in_flight" in faults and rng.random() < 0.5:
            late = ("output", "completion", "result", "finish_reasons")
            early = {key: value for key, value in span.fields.items() if not any(word in key for word in late)}
            records.append(write(replace(span, end=None), kind | early))
    rng.shuffle(records)
    return records
