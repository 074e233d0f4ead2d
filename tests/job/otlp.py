"""OTLP requests in each encoding, and the containers that files come in."""

import io
import json
import tarfile
import zipfile
from base64 import b64encode

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

NOON = 1_796_126_400 * 10**9
KINDS = {"resourceSpans": TracesData, "resourceLogs": LogsData, "resourceMetrics": MetricsData}


def boxed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(boxed, value))}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def pairs(members):
    return [{"key": key, "value": boxed(value)} for key, value in members.items()]


def trace_id(number):
    return f"{0xABC00000 + number:08x}" * 4


def said(number, turns=2):
    return [text for turn in range(turns) for text in (f"Question {number}.{turn} é", f"Answer {number}.{turn}")]


def span(number, turn, *, content=True):
    """One model call of a conversation."""
    texts = said(number, turn + 1)
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 9}
    attributes |= {"gen_ai.response.finish_reasons": ["stop"], "gen_ai.request.temperature": 0.5}
    if content:
        attributes["gen_ai.input.messages"] = json.dumps(messages[:-1], ensure_ascii=False)
        attributes["gen_ai.output.messages"] = json.dumps(messages[-1:])
    return {
        "traceId": trace_id(number),
        "spanId": f"{0xF0 + turn:02x}" * 8,
        "name": "chat m",
        "kind": 3,
        "startTimeUnixNano": str(NOON + turn * 10**10),
        "endTimeUnixNano": str(NOON + turn * 10**10 + 10**9),
        "attributes": pairs(attributes),
        "events": [{"timeUnixNano": str(NOON), "name": "first token"}],
        "status": {"code": 1},
    }


def spans(numbers):
    return [span(number, turn) for number in numbers for turn in range(2)]


def log(number, name, body):
    ids = {"traceId": trace_id(number), "spanId": "f0" * 8}
    return {"timeUnixNano": str(NOON), "body": boxed(body), **ids} | ({"eventName": name} if name else {})


def message_logs(number):
    """What `span(number, 0, content=False)` lacks."""
    question, answer = said(number, 1)
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": answer}}
    return [log(number, "gen_ai.user.message", {"content": question}), log(number, "gen_ai.choice", choice)]


def request(records, signal="Spans", **resource):
    scope = {
        "scope": {"name": "tests"},
        {"Spans": "spans", "Logs": "logRecords", "Metrics": "metrics"}[signal]: records,
    }
    entry = {"resource": {"attributes": pairs({"service.name": "shop"} | resource)}, f"scope{signal}": [scope]}
    return {f"resource{signal}": [entry]}


def every_signal():
    """Trace 0 on spans, trace 1 in log records, a log record of trace 2 that is about no model, and a metric."""
    metric = {"name": "gen_ai.tokens.in", "description": "Per call", "gauge": {"dataPoints": [{"asInt": "3"}]}}
    return [
        request([*spans([0]), span(1, 0, content=False)]),
        request([*message_logs(1), log(2, None, "Cache warmed")], "Logs"),
        request([metric], "Metrics"),
    ]


def _ids_in_base64(value):
    if isinstance(value, list):
        return list(map(_ids_in_base64, value))
    if not isinstance(value, dict):
        return value
    return {
        key: b64encode(bytes.fromhex(inner)).decode() if key.endswith("Id") else _ids_in_base64(inner)
        for key, inner in value.items()
    }


def _field(tag, data):
    size, length = len(data), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([tag]) + length + bytes([size]) + data


def protobuf(value, *, backwards=False):
    """Encoders may write fields in any order. `backwards` puts each resource after its records."""
    message = ParseDict(_ids_in_base64(value), KINDS[next(iter(value))]())
    if not backwards:
        return message.SerializeToString()
    entries = []
    for entry in message.ListFields()[0][1]:
        resource = _field(0x0A, entry.resource.SerializeToString())
        entry.ClearField("resource")
        entries.append(_field(0x0A, entry.SerializeToString() + resource))
    return b"".join(entries)


def with_lengths(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def tarred(files):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()
