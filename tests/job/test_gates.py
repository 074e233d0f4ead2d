"""Lost data fails a gate and marks its trace, and a filter neither hides that nor invents it."""

import json
from base64 import b64encode

import pytest

from spanloom.convert import convert_in_stages
from spanloom_beam import Config
from spanloom_beam.convert import convert
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.read.ranges import plan_reads
from spanloom_beam.read.records import key_records
from spanloom_beam.shuffle import ClusterShuffle
from spanloom_beam.shuffle.traces import assemble_traces
from spanloom_beam.storage import FROM_ENVIRONMENT
from tests.job import dumps
from tests.job.dumps import gates, jsonl, rows, trace, traces, write

SILENT = {"span_id": "s", "type": "span.chat_completion", "attributes": {"gen_ai.usage.input_tokens": 3}}
FILTERS = [{}, {"agents": ["rare"]}, {"sample": 0.3}, {"trace_ids": ["one", "silent0"]}, {"statuses": ["failed"]}]


@pytest.mark.parametrize("silent", [1, 5])
def test_filters_never_change_the_share_of_rejected_traces(tmp_path, silent):
    lost = [SILENT | {"trace_id": f"silent{n}"} for n in range(silent)]
    idle = [{"trace_id": f"idle{n}", "span_id": "s", "attributes": {"http.route": "/"}} for n in range(50)]
    source = write(tmp_path / "a.jsonl", [*traces(19), *trace("one", agent="rare"), *lost, *idle])
    for number, wanted in enumerate(FILTERS):
        manifest = dumps.convert(source, tmp_path / str(number), filter=wanted, gates={"min_traces": 0})
        assert [manifest["counts"][name] for name in ("model_traces_rejected", "model_traces")] == [silent, 20 + silent]
        assert gates(manifest) == ["max_rejected_traces"] * (silent == 5)


def test_a_run_that_splits_converts_an_unwanted_trace_once_and_counts_it_for_the_gate(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "spanloom_beam.convert.convert_in_stages",
        lambda *given, **named: seen.append(named["trace_id"]) or convert_in_stages(*given, **named),
    )
    source = write(tmp_path / "a.jsonl", [*trace("one"), *trace("two"), SILENT | {"trace_id": "silent"}])
    options = {"filter": {"trace_ids": ["one"]}, "split": {"test": 0.5}, "to": ["openai-sft"], "workers": 1}
    counts = dumps.convert(source, tmp_path / "out", **options)["counts"]
    assert seen.count("two") == 1
    assert [counts[name] for name in ("model_traces", "model_traces_rejected", "traces_filtered")] == [3, 1, 2]


def test_traces_of_a_tracer_that_is_not_understood_count(tmp_path):
    said = json.dumps([{"role": "user", "content": "Where is my parcel?"}, {"role": "assistant", "content": "Here."}])
    strange = [
        {
            "trace_id": f"u{n}",
            "span_id": "s",
            "attributes": {"acme.prompt": said, "acme.model": "m", "acme.usage.input_tokens": 9},
        }
        for n in range(5)
    ]
    manifest = dumps.convert(write(tmp_path / "a.jsonl", traces(5) + strange), tmp_path / "out")
    assert (manifest["rejected"], gates(manifest)) == ({"unknown_tracer": 5}, ["max_rejected_traces"])


def test_one_large_unreadable_record_among_many_fails_the_gate_by_its_bytes(tmp_path):
    source = write(tmp_path / "a.jsonl", jsonl(traces(50)) + b'{"batch": "%s\n' % (b"x" * 5000) + jsonl(trace("t")))
    (failure,) = dumps.convert(source, tmp_path / "out")["failed_gates"]
    assert failure["gate"] == "max_unreadable_records" and failure["detail"].startswith("5,012 of ")


ID = "fb" * 16
DAMAGED = {
    "_id": b'{"_id": "s9", "trace_id": "%s", "attributes": {"a' % ID.encode(),
    "no span id": b'{"trace_id": "%s", "attributes": {"a' % ID.encode(),
    "upper case": b'{"traceId": "%s", "spanId": "0' % ID.upper().encode(),
    "base64": b'{"traceId": "%s", "spanId": "0' % b64encode(bytes.fromhex(ID)).replace(b"/", b"\\/"),
    "in a context": b'{"context": {"trace_id": "%s", "span_id": "s9"}, "a' % ID.encode(),
    "far in": b'{"a": "%s", "trace_id": "%s", oops}' % (b"x" * 700_000, ID.encode()),
    "second of two": b'{"items": [{"trace_id": "other", "span_id": "c1"}, {"trace_id": "%s", "span' % ID.encode(),
    "damaged name": b'{"trXce_id": "%s", "span_id": "s9", "attributes": {}}' % ID.encode(),
    "inside a string": json.dumps(json.dumps({"trace_id": ID, "span_id": "s9"})).encode(),
    "on the envelope": b'{"id": "%s", "spans": [{"span_id": "s9", oops}]}' % ID.encode(),
}


def main_rows(path, task_bytes=10**9):
    config = Config(inputs=[str(path)])
    tasks = plan_reads(match_inputs(config)[0], FROM_ENVIRONMENT, task_bytes=task_bytes)
    read = [each for task in tasks for each in key_records(task, config, ClusterShuffle())]
    found = assemble_traces([each[1] for each in read if isinstance(each, tuple)], config.limits)
    batches = [*convert(list(found), config), *(each for each in read if not isinstance(each, tuple))]
    chunks = [chunk for batch in batches for chunk in batch.chunks]
    return [json.loads(line) for chunk in chunks for line in chunk.data.splitlines()]


@pytest.mark.parametrize("name", DAMAGED)
def test_a_trace_whose_id_is_legible_in_a_damaged_record_is_incomplete(tmp_path, name):
    source = write(tmp_path / "a.jsonl", jsonl(trace(ID)) + DAMAGED[name] + b"\n" + jsonl(trace("t")))
    assert [row["status"] for row in main_rows(source) if "status" in row] == ["incomplete", "ok"]


def test_an_envelope_that_crosses_a_split_keeps_its_spans(tmp_path):
    inner = jsonl({key: span[key] for key in span if key != "trace_id"} for span in trace("wrapped", turns=6))
    envelope = b'{"trace_id": "wrapped", "spans": [\n%s\n]}\n' % inner.rstrip().replace(b"\n", b",\n")
    source = write(tmp_path / "a.jsonl", jsonl(trace("a")) + envelope + jsonl(trace("b")))
    whole = main_rows(source)
    assert [len(row["messages"]) for row in whole] == [4, 4, 12]
    for task_bytes in range(300, 3000, 271):
        assert main_rows(source, task_bytes) == whole


def test_a_rejected_record_leaves_its_trace_out_of_the_training_set(tmp_path):
    source = write(tmp_path / "a.jsonl", jsonl(trace(ID)) + DAMAGED["_id"] + b"\n" + jsonl(trace("t")))
    dumps.convert(source, tmp_path / "out", to=["openai-sft"])
    assert [row["trace_id"] for row in rows(tmp_path / "out", "excluded")] == [ID]
