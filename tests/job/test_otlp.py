"""OTLP in every encoding: spans, the log records that join them, and what damage to a request costs."""

import gzip
import io
import json
import random
import tracemalloc

import pytest

from spanloom import OtelTrace, Reason, convert_trace
from spanloom.spans.framing.protobuf import ProtobufFramer
from spanloom.spans.framing.values import Framer
from spanloom_beam.storage.compression import compress
from tests.job import dumps, otlp
from tests.job.dumps import conversations, gates, jsonl, rows, write
from tests.job.otlp import protobuf, request, said, spans, trace_id, with_lengths


def backwards(value):
    if isinstance(value, list):
        return list(map(backwards, value))
    return {key: backwards(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


def in_snake_case(text):
    for name in ("resourceSpans", "scopeSpans", "resourceLogs", "scopeLogs", "logRecords", "traceId", "spanId"):
        text = text.replace(name.encode(), "".join(f"_{c.lower()}" if c.isupper() else c for c in name).encode())
    return text


ENCODINGS = {
    "lines": jsonl,
    "indented array": lambda requests: json.dumps(requests, indent=2).encode(),
    "unindented": lambda requests: "\n".join(json.dumps(each, indent=0) for each in requests).encode(),
    "resource last": lambda requests: jsonl(backwards(requests)),
    "snake case": lambda requests: in_snake_case(jsonl(requests)),
    "in a result": lambda requests: jsonl({"result": each} for each in requests),
    "one object": lambda requests: jsonl([{key: value for each in requests for key, value in each.items()}]),
    "protobuf": lambda requests: b"".join(map(protobuf, requests)),
    "protobuf, resource last": lambda requests: b"".join(protobuf(each, backwards=True) for each in requests),
    "gzipped protobuf": lambda requests: gzip.compress(b"".join(map(protobuf, requests))),
    "lengths": lambda requests: with_lengths(map(protobuf, requests)),
    "lengths, zstd": lambda requests: with_lengths(compress(protobuf(each), "zstd") for each in requests),
    "lengths, zstd, JSON": lambda requests: with_lengths(compress(jsonl([each])[:-1], "zstd") for each in requests),
}
OPTIONS = {"to": ["chat", "atif", "otel"], "attributes": ["service.name"]}


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_gives_the_rows_of_the_library(tmp_path, name):
    requests = otlp.every_signal()
    write(tmp_path / "in" / "export", ENCODINGS[name](requests))
    manifest = dumps.convert(tmp_path / "in", tmp_path / "out", **OPTIONS)
    assert conversations(tmp_path / "out") == {trace_id(0): said(0), trace_id(1): said(1, 1)}
    assert [row["attributes"] for row in rows(tmp_path / "out")] == [{"service.name": "shop"}] * 2
    alone = convert_trace(request(spans([0])), dumps.Config(**OPTIONS)).lines()
    for folder in OPTIONS["to"]:
        assert alone[folder][0] + b"\n" in dumps.lines(tmp_path / "out", folder)
    names = ("traces", "spans_read", "spans_duplicate", "log_records_read", "log_records_skipped", "metrics_skipped")
    assert [manifest["counts"][name] for name in names] == [2, 3, 0, 2, 1, 1]
    assert (manifest["rejected"], gates(manifest)) == ({}, [])


def test_log_records_reach_their_span_from_any_file_and_are_read_once(tmp_path):
    traces, logs, _ = otlp.every_signal()
    write(tmp_path / "in" / "a.binpb", protobuf(logs) * 2)
    write(tmp_path / "in" / "b.json.gz", gzip.compress(jsonl([traces])))
    write(tmp_path / "in" / "c.json", json.dumps([logs, logs]).encode())
    dumps.convert(tmp_path / "in", tmp_path / "out")
    assert conversations(tmp_path / "out")[trace_id(1)] == said(1, 1)


def test_each_span_has_its_own_resource(tmp_path):
    entries = [request(spans([n]), team=f"team {n}")["resourceSpans"][0] for n in range(3)]
    del entries[1]["resource"]
    write(tmp_path / "a.json", [{"resourceSpans": entries}])
    dumps.convert(tmp_path / "a.json", tmp_path / "out", attributes=["team"])
    assert [row["attributes"]["team"] for row in rows(tmp_path / "out")] == ["team 0", None, "team 2"]


def test_damage_to_other_logs_and_to_metrics_is_no_fault(tmp_path):
    traces, logs, metrics = (jsonl([each]) for each in otlp.every_signal())
    data = traces + logs.replace(b"Cache", b'"\x01') + metrics.replace(b"Per", b'"') + metrics[:-30]
    manifest = dumps.convert(write(tmp_path / "a.json", data), tmp_path / "out")
    assert (manifest["rejected"], [row["status"] for row in rows(tmp_path / "out")]) == ({}, ["ok", "ok"])


@pytest.mark.parametrize("encode", [lambda each: jsonl([each]), protobuf])
def test_a_damaged_log_record_is_a_loss_though_its_span_is_there(tmp_path, encode):
    data = b"".join(map(encode, otlp.every_signal())).replace(b"Question 1", b"Questio\xff 1")
    manifest = dumps.convert(write(tmp_path / "a", data), tmp_path / "out")
    assert [row["status"] for row in rows(tmp_path / "out")] == ["ok", "incomplete"]
    assert {"code": "span_unreadable", "count": 1} in rows(tmp_path / "out")[1]["losses"]
    assert manifest["counts"]["records_rejected"] == 1


@pytest.mark.parametrize(
    ("name", "bad"), [("lines", b'"'), ("lines", b"\0"), ("lines", b"\xff"), ("indented array", b'"'),
                      ("resource last", b'"'), ("protobuf", b"\xff"), ("lengths", b"\xff")]
)  # fmt: skip
def test_a_bad_byte_in_each_request_costs_one_span_of_each(tmp_path, name, bad):
    data = ENCODINGS[name]([request(spans(range(first, first + 10))) for first in (0, 10, 20)])
    harmed = (0, 14, 29)
    for number in harmed:
        data = data.replace(b"Answer %d.1" % number, b"Answe%s %d.1" % (bad, number))
    manifest = dumps.convert(write(tmp_path / "a", data), tmp_path / "out", attributes=["service.name"])
    assert conversations(tmp_path / "out") == {trace_id(n): said(n, 1 if n in harmed else 2) for n in range(30)}
    found = rows(tmp_path / "out")
    assert [row["trace_id"] for row in found if row["status"] != "ok"] == list(map(trace_id, harmed))
    assert {row["attributes"]["service.name"] for row in found} == {"shop"}
    assert sorted(row["trace_id"] for row in rows(tmp_path / "out", "rejected")) == list(map(trace_id, harmed))
    assert gates(manifest) == ["max_unreadable_records"]


def frames(data, **options):
    stream = io.BytesIO(data)
    framer = Framer if data[:1] in b"{[" else ProtobufFramer
    return list(framer(lambda: stream.read(999), **{"limit": 10**6} | options))


@pytest.mark.parametrize("name", ["lines", "indented array", "resource last", "protobuf", "lengths"])
def test_no_byte_makes_a_span_vanish_without_a_fault(name):
    data = ENCODINGS[name]([request(spans([0, 1])), request(spans([2]))])
    whole, rng = {frame.data for frame in frames(data)}, random.Random(1)
    costly = 0
    for at in [*range(5, 200), *rng.sample(range(200, len(data)), 300)]:
        found = frames(data[:at] + bytes([rng.choice(b'\0\x01\x0a\x12\x1a\x7f\xff"{}[],x')]) + data[at + 1 :])
        has_fault = any(frame.fault for frame in found)
        assert has_fault or len(found) == len(whole), at
        costly += len(whole - {frame.data for frame in found}) > 1
    assert costly < 15  # A few bytes of the request's own structure cost more than one span.


@pytest.mark.parametrize("name", ["lines", "indented array", "protobuf", "lengths"])
def test_a_request_cut_anywhere_gives_what_precedes_and_says_so(name):
    data = ENCODINGS[name]([request(spans([0]))]).rstrip(b"\n")
    whole = frames(data)
    for size in range(1, len(data), 3):
        found = frames(data[:size])
        assert [frame.data for frame in found if not frame.fault] == [
            frame.data for frame in whole if frame.offset + frame.length <= size
        ], size
        assert [frame.fault.reason for frame in found if frame.fault] == [Reason.FILE_CUT], size


@pytest.mark.parametrize("name", ["lines", "protobuf", "lengths"])
@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)[:-8]])
def test_the_trace_of_a_cut_span_is_incomplete(tmp_path, name, pack):
    data = ENCODINGS[name]([request(spans([0, 1]))])
    manifest = dumps.convert(write(tmp_path / "a", pack(data[: data.index(b"Answer 1.1")])), tmp_path / "out")
    assert [row["status"] for row in rows(tmp_path / "out")] == ["ok", "incomplete"]
    assert (manifest["rejected"], manifest["counts"]["files_damaged"]) == ({"file_cut": 1}, 1)


@pytest.mark.parametrize("end", [b"Answer 1.1", b', {"traceId": "%s", "spanId": "f1' % trace_id(1).encode()])
def test_a_request_cut_by_a_restart_fails_a_gate_and_the_next_is_read(tmp_path, end):
    first = jsonl([request(spans([0, 1]))])
    data = first[: first.index(end)] + b"\n" + jsonl([request(spans([2]))])
    manifest = dumps.convert(write(tmp_path / "a.json", data), tmp_path / "out")
    assert conversations(tmp_path / "out") == {trace_id(n): said(n, 1 if n == 1 else 2) for n in range(3)}
    assert [row["status"] for row in rows(tmp_path / "out")] == ["ok", "incomplete", "ok"]
    assert "max_damaged_files" in gates(manifest)


@pytest.mark.parametrize("cut", [b'"name"', b'"attributes"', b'"last"'])
def test_two_spans_that_lost_bytes_have_joined_are_neither_traces(tmp_path, cut):
    first, second = (json.dumps(otlp.span(number, 1) | {"last": 0}).encode() for number in (0, 1))
    data = jsonl([request([otlp.span(0, 0), "here", otlp.span(1, 0)])])
    joined = first[: first.index(cut)] + second[1:]
    dumps.convert(write(tmp_path / "a.json", data.replace(b'"here"', joined)), tmp_path / "out")
    assert [row["status"] for row in rows(tmp_path / "out")] == ["incomplete"] * 2


def test_a_corrupt_compressed_request_costs_only_itself(tmp_path):
    messages = [compress(protobuf(request(spans([n]))), "zstd") for n in range(3)]
    messages[1] = messages[1][:20] + bytes(30) + messages[1][50:]
    manifest = dumps.convert(write(tmp_path / "a", with_lengths(messages)), tmp_path / "out")
    assert sorted(conversations(tmp_path / "out")) == [trace_id(0), trace_id(2)]
    assert "max_damaged_files" in gates(manifest)


@pytest.mark.parametrize("name", ["lines", "protobuf"])
def test_a_request_far_over_the_record_limit_streams(name):
    large = otlp.span(0, 0) | {"name": "x" * 20_000}
    stream = io.BytesIO(ENCODINGS[name]([request([large] * 600)]))
    framer = (Framer if name == "lines" else ProtobufFramer)(lambda: stream.read(1 << 16), limit=50_000)
    tracemalloc.start()
    count = sum(frame.fault is None for frame in framer)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 3e6) == (600, True)


@pytest.mark.parametrize("name", ["lines", "protobuf"])
def test_one_span_over_the_record_limit_costs_only_itself(tmp_path, name):
    recorded = spans([0, 1])
    recorded[1]["name"] = "x" * 9000
    source = write(tmp_path / "a", ENCODINGS[name]([request(recorded)]))
    manifest = dumps.convert(source, tmp_path / "out", limits={"record_mb": 0.005})
    assert [row["status"] for row in rows(tmp_path / "out")] == ["incomplete", "ok"]
    assert manifest["rejected"] == {"record_too_large": 1}


def test_the_all_zero_trace_id_joins_nothing(tmp_path):
    zero = "0" * 32
    lost = [span | {"traceId": zero} for span in spans([0])]
    write(tmp_path / "in" / "a.json", [request([*lost, *spans([1])]), *dumps.trace(zero)])
    write(tmp_path / "in" / "b.binpb", protobuf(request(lost)))
    dumps.convert(tmp_path / "in", tmp_path / "out")
    assert list(conversations(tmp_path / "out")) == [trace_id(1)]
    assert [(row["trace_id"], row["reason"]) for row in rows(tmp_path / "out", "rejected")] == [
        (zero, "invalid_trace_id")
    ]
    for records in (request(lost), dumps.trace(zero)):
        assert convert_trace(records).rejection.reason is Reason.INVALID_TRACE_ID


def test_from_json_reads_every_layout_of_the_job():
    recorded, plain = spans([0]), dumps.trace("t")
    expected = OtelTrace.from_otlp(request(recorded))
    for encode in (ENCODINGS["lines"], ENCODINGS["indented array"], ENCODINGS["in a result"]):
        data = encode([request(recorded[:1]), request(recorded[1:])])
        for records in (data, data.decode(), [data], b"\xef\xbb\xbf" + data):
            assert OtelTrace.from_json(records) == expected
    for records in (map(json.dumps, plain), jsonl(plain), json.dumps({"data": plain}), jsonl(plain).splitlines(True)):
        assert OtelTrace.from_json(records) == OtelTrace.from_orq(plain)
    with_logs = jsonl([request([otlp.span(1, 0, content=False)]), request(otlp.message_logs(1), "Logs")])
    assert [message.content for message in OtelTrace.from_json(with_logs).to_atif().to_chat().messages] == said(1, 1)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        (jsonl(dumps.trace("t"))[:-9], "middle of a record"),
        (jsonl(dumps.traces(2)), "different trace ids"),
        ('{"error": 1}', "error response"),
        ("[" * 100_000, "nested deeper"),
    ],
    ids=range(4),
)
def test_from_json_names_what_is_wrong(records, cause):
    with pytest.raises(ValueError, match=cause):
        OtelTrace.from_json(records)


def test_values_and_envelopes_that_never_end_are_refused():
    value, envelope = {"arrayValue": {"values": []}}, {"data": []}
    value["arrayValue"]["values"].append(value)
    envelope["data"].append(envelope)
    for endless in (request([otlp.span(0, 0) | {"attributes": [{"key": "k", "value": value}]}]), envelope):
        with pytest.raises(ValueError, match="nested deeper"):
            OtelTrace.from_otlp(endless)
