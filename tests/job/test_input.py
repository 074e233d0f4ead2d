"""Input as it really comes. Most of these are ways in which Beam's own readers lose data without a word."""

import gzip
import json
import os
import random

import pytest

from spanloom import convert as library
from spanloom_beam import Config, convert
from spanloom_beam.errors import UsageError
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.read.ranges import plan_reads
from spanloom_beam.read.records import key_records
from spanloom_beam.shuffle import ClusterShuffle, LocalShuffle
from spanloom_beam.shuffle.traces import assemble_traces
from spanloom_beam.storage import FROM_ENVIRONMENT, compression
from tests.job import dumps
from tests.job.dumps import conversations, gates, jsonl, rows, said, trace, traces, write


def zstd(data):
    return compression.compress(data, "zstd")


def detail(span):
    return {
        "span": {"summary": {key: span[key] for key in span if key != "attributes"}, "attributes": span["attributes"]}
    }


def without_trace_id(spans):
    return [{key: value for key, value in span.items() if key != "trace_id"} for span in spans]


FORMS = {
    "array.json": lambda spans: json.dumps(spans).encode(),
    "page.json": lambda spans: json.dumps({"object": "list", "data": spans, "has_more": False}, indent=2).encode(),
    "merged.json": lambda spans: json.dumps(
        {"trace_id": spans[0]["trace_id"], "spans": without_trace_id(spans)}
    ).encode(),
    "id last.json": lambda spans: json.dumps(
        {"spans": without_trace_id(spans), "trace_id": spans[0]["trace_id"]}
    ).encode(),
    "batch.json": lambda spans: json.dumps([{"id": spans[0]["trace_id"], "spans": {"data": spans}}]).encode(),
    "loop.json": lambda spans: "".join(json.dumps(detail(span), indent=2) + "\n" for span in spans).encode(),
    "windows.jsonl": lambda spans: b"\xef\xbb\xbf" + jsonl(spans).replace(b"\n", b"\r\n\r\n").rstrip(),
    "members.jsonl.gz": lambda spans: b"".join(gzip.compress(jsonl([span])) for span in spans),
    "padded.gzip": lambda spans: gzip.compress(jsonl(spans)) + b"\0" * 100,
    "frames.jsonl.zst": lambda spans: b"\x50\x2a\x4d\x18\0\0\0\0" + b"".join(zstd(jsonl([span])) for span in spans),
    "plain text.gz": jsonl,
    "s[1].jsonl": jsonl,
    "no-suffix": jsonl,
    "deep/er/_part.ndjson": jsonl,
}


def test_every_form_mixed_in_one_folder_gives_the_rows_of_a_clean_file(tmp_path):
    ids = [f"t{number}" for number in range(len(FORMS))]
    for trace_id, (name, form) in zip(ids, FORMS.items(), strict=True):
        write(tmp_path / "in" / name, form(trace(trace_id)))
    write(tmp_path / "in" / "empty.jsonl", b"")
    write(tmp_path / "in" / "README.md", b"# Notes\n")
    write(tmp_path / "in" / ".hidden.jsonl", b"junk")
    manifest = dumps.convert(tmp_path / "in", tmp_path / "out")
    dumps.convert(write(tmp_path / "clean.jsonl", [span for each in ids for span in trace(each)]), tmp_path / "clean")
    assert conversations(tmp_path / "out") == {each: said(each) for each in ids}
    assert dumps.lines(tmp_path / "out") == dumps.lines(tmp_path / "clean")
    assert (gates(manifest), manifest["counts"]["files_skipped"]) == ([], 1)


def test_rows_do_not_depend_on_order_files_or_repeats(tmp_path):
    spans = traces(30)
    dumps.convert(write(tmp_path / "one.jsonl", spans), tmp_path / "a", to=["chat", "responses", "atif", "otel"])
    mixed = spans + spans[:20]
    random.Random(1).shuffle(mixed)
    write(tmp_path / "in" / "0.jsonl", mixed[:40])
    write(tmp_path / "in" / "1.json", json.dumps(mixed[40:70], indent=1).encode())
    write(tmp_path / "in" / "2.jsonl.gz", gzip.compress(jsonl(mixed[70:])))
    manifest = dumps.convert(tmp_path / "in", tmp_path / "b", to=["chat", "responses", "atif", "otel"])
    for name in ("chat", "responses", "atif", "otel"):
        assert dumps.lines(tmp_path / "b", name) == dumps.lines(tmp_path / "a", name)
    assert (manifest["counts"]["spans_read"], manifest["counts"]["spans_duplicate"]) == (110, 20)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("s[1].jsonl", ["s[1].jsonl"]),
        ("*.jsonl", ["s1.jsonl", "s[1].jsonl"]),
        ("**/*.jsonl", ["d/x.jsonl", "s1.jsonl", "s[1].jsonl"]),
        ("d", ["d/x.jsonl"]),
        ("d/", ["d/x.jsonl"]),
    ],
)
def test_names_are_literal_before_they_are_globs(tmp_path, pattern, found):
    for name in ("s[1].jsonl", "s1.jsonl", "d/x.jsonl"):
        write(tmp_path / name, b"{}")
    files, _ = match_inputs(Config(inputs=[f"{tmp_path}/{pattern}"] * 2))
    assert sorted(os.path.relpath(split.file.path, tmp_path) for split in files) == found


@pytest.mark.parametrize("name", ["absent.jsonl", "*.csv", "empty"])
def test_an_input_that_matches_nothing_is_a_wrong_call(tmp_path, name):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError, match="no input matches"):
        dumps.convert([write(tmp_path / "a.jsonl", trace("t")), tmp_path / name], tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("pattern", ["", "*.jsonl"])
def test_a_broken_link_is_an_unreadable_file(tmp_path, pattern):
    write(tmp_path / "in" / "a.jsonl", trace("t"))
    (tmp_path / "in" / "b.jsonl").symlink_to("gone")
    assert dumps.convert(tmp_path / "in" / pattern, tmp_path / "out")["rejected"] == {"file_unreadable": 1}


def test_output_inside_the_input_is_never_input(tmp_path):
    write(tmp_path / "a.jsonl", trace("t"))
    dumps.convert(tmp_path, tmp_path / "nights" / "1", to=["chat", "otel"])
    for out in (tmp_path / "nights" / "2", tmp_path, tmp_path):
        for source in (tmp_path, f"{tmp_path}/**/*.jsonl"):
            assert dumps.convert(source, out, to=["chat", "otel"], overwrite=True)["counts"]["files_read"] == 1


def test_a_large_jsonl_file_is_divided_and_an_array_is_not(tmp_path):
    spans = traces(40)
    write(tmp_path / "a.jsonl", spans)
    write(tmp_path / "b.json", json.dumps(spans).encode())
    config = Config(inputs=[str(tmp_path)])
    tasks = list(plan_reads(match_inputs(config)[0], FROM_ENVIRONMENT, task_bytes=5000))
    sources = [os.path.basename(split.file.path) for task in tasks for split in task]
    assert (sources.count("a.jsonl") > 5, sources.count("b.json")) == (True, 1)
    notes = [
        each for task in tasks for each in key_records(task, config, ClusterShuffle()) if not isinstance(each, tuple)
    ]
    assert sum(batch.counts["counts", "spans_read"] for batch in notes) == 2 * len(spans)


def damaged(data):
    return data[:-6] + bytes(byte ^ 0xFF for byte in data[-6:])


@pytest.mark.parametrize(
    ("harm", "reason", "least"),
    [
        (lambda data: gzip.compress(data)[:-900], "file_cut", 100),
        (lambda data: gzip.compress(data)[:-3], "file_cut", 400),
        (lambda data: damaged(gzip.compress(data)), "file_unreadable", 400),
        (lambda data: gzip.compress(data) + b"junk", "file_unreadable", 400),
        (lambda data: zstd(data)[:-200], "file_cut", 100),
        (lambda data: zstd(data) + zstd(data)[:20], "file_cut", 400),
        (lambda data: data[:-20], "file_cut", 399),
        (lambda data: b"[" + data.replace(b"\n", b","), "file_cut", 400),
    ],
)
def test_a_damaged_file_gives_what_precedes_and_fails_a_gate(tmp_path, harm, reason, least):
    source = write(tmp_path / "night.jsonl.gz", harm(jsonl(traces(400))))
    manifest = dumps.convert(source, tmp_path / "out")
    whole = [trace_id for trace_id, texts in conversations(tmp_path / "out").items() if texts == said(trace_id)]
    assert len(whole) >= least
    assert [(row["reason"], row["source"]) for row in rows(tmp_path / "out", "rejected") if row["stage"] == "read"] == [
        (reason, str(source))
    ]
    assert gates(manifest) == ["max_damaged_files"]


def test_an_envelope_of_any_size_streams_and_damage_in_it_costs_one_span(tmp_path):
    page = json.dumps({"object": "list", "data": traces(40)}).encode().replace(b"t0007 hears 2", b"\xff")[:-100]
    manifest = dumps.convert(write(tmp_path / "page.json", page), tmp_path / "out", limits={"record_mb": 0.002})
    assert manifest["rejected"] == {"file_cut": 1, "invalid_utf8": 1}
    assert [row["trace_id"] for row in rows(tmp_path / "out") if row["losses"]] == ["t0007", "t0039"]
    assert manifest["counts"]["traces_converted"] == 40


def test_each_bad_record_is_rejected_with_its_place_and_the_rest_converts(tmp_path):
    bad = {
        "invalid_json": b'{"trace_id": "x", oops}',
        "invalid_utf8": b'{"trace_id": "y", "span_id": "s", "name": "\xff"}',
        "not_a_span": b'{"level": "info"}',
        "no_trace_id": b'{"span_id": "s", "attributes": {}}',
        "id_too_long": b'{"span_id": "s", "trace_id": "%s"}' % (b"x" * 2000),
        "nesting_too_deep": b'{"trace_id": "z", "span_id": "s", "attributes": %s}' % (b"[" * 300 + b"]" * 300),
        "record_too_large": b'{"span_id": "s", "name": "%s"}' % (b"x" * 20_000),
    }
    data = jsonl(trace("a")) + b"\n".join(bad.values()) + b"\n" + jsonl(trace("b"))
    manifest = dumps.convert(write(tmp_path / "a.jsonl", data), tmp_path / "out", limits={"record_mb": 0.01})
    assert conversations(tmp_path / "out") == {"a": said("a"), "b": said("b")}
    rejected = sorted(rows(tmp_path / "out", "rejected"), key=lambda row: row["line"])
    assert [(row["line"], row["reason"]) for row in rejected] == list(enumerate(bad, 4))
    assert [data[row["offset"] : row["offset"] + row["length"]].rstrip() for row in rejected] == list(bad.values())
    counts = manifest["counts"]
    assert (counts["spans_read"], counts["records_rejected"], counts["traces"]) == (6, 7, 2)
    assert gates(manifest) == ["max_unreadable_records"]


def test_a_trace_that_lost_a_record_says_so(tmp_path):
    *kept, last = trace("a")
    data = jsonl(kept) + jsonl([last])[:80] + b"\n" + jsonl(trace("b")) + jsonl(trace("b")[-1:])[:80] + b"\n"
    dumps.convert(write(tmp_path / "a.jsonl", data), tmp_path / "out")
    assert [row["losses"] for row in rows(tmp_path / "out")] == [[{"code": "span_unreadable", "count": 1}], []]


def test_traces_that_cannot_convert_have_distinct_reasons(tmp_path):
    bare = {"span_id": "s", "type": "span.chat_completion"}
    spans = [
        bare | {"trace_id": "summaries_only"},
        bare | {"trace_id": "no_message_content", "attributes": {"gen_ai.usage.input_tokens": 3}},
        {"trace_id": "no_model_call", "span_id": "s", "type": "span.tool", "attributes": {}},
        *trace("trace_too_large", turns=30),
        *traces(3),
    ]
    manifest = dumps.convert(write(tmp_path / "a.jsonl", spans), tmp_path / "out", limits={"trace_mb": 0.02})
    rejected = rows(tmp_path / "out", "rejected")
    assert [row["reason"] for row in rejected] == [row["trace_id"] for row in rejected]
    assert sorted(row["line"] for row in rejected) == [1, 2, 3, 4]
    assert manifest["failed_gates"] == [
        {"gate": "max_rejected_traces", "detail": "3 of 6 traces with a model call rejected"}
    ]


def test_a_history_that_would_swell_as_otel_is_refused(tmp_path):
    history = [{"role": ("user", "assistant")[n % 2], "content": f"{n} {'x' * 50}"} for n in range(20_001)]
    source = write(tmp_path / "a.jsonl", [dumps.call("long", 1, history, "Done"), *trace("t")])
    manifest = dumps.convert(source, tmp_path / "out", to=["chat", "otel"])
    assert (manifest["rejected"], manifest["rows"]) == ({"trace_too_large": 1}, {"chat": 1, "otel": 1})


def test_an_array_without_trace_ids_is_one_trace_whatever_its_order(tmp_path):
    spans = without_trace_id(trace("t"))
    write(tmp_path / "in" / "a.json", json.dumps(spans).encode())
    write(tmp_path / "in" / "b.json", json.dumps(spans[::-1], indent=2).encode())
    write(tmp_path / "in" / "c.json", json.dumps([*trace("named"), spans[0]]).encode())
    manifest = dumps.convert(tmp_path / "in", tmp_path / "out")
    assert sorted(conversations(tmp_path / "out").values()) == [said("named"), said("t")]
    assert manifest["rejected"] == {"no_trace_id": 1}


@pytest.mark.parametrize(("filler", "reason"), [(b" ", "inflates_too_much"), (b"{}\n", "file_unreadable")])
def test_a_decompression_bomb_costs_only_its_own_file(tmp_path, filler, reason):
    write(tmp_path / "in" / "bomb.jsonl.zst", zstd(filler * 10**7) * 1000)
    write(tmp_path / "in" / "good.jsonl", trace("t"))
    limits = {"record_mb": 1, "inflation": 20, "bad_records_in_a_row": 50}
    assert dumps.convert(tmp_path / "in", tmp_path / "out", limits=limits)["rejected"][reason] == 1
    assert conversations(tmp_path / "out") == {"t": said("t")}


@pytest.mark.parametrize("change", [lambda path: path.write_bytes(jsonl(trace("u"))), os.remove])
def test_a_file_that_changes_between_the_two_reads_gives_no_row(tmp_path, change):
    source = write(tmp_path / "a.jsonl", trace("t"))
    os.utime(source, (1, 1))
    config = Config(inputs=[str(source)])
    (task,) = plan_reads(match_inputs(config)[0], FROM_ENVIRONMENT)
    parcels = [each[1] for each in key_records(task, config, LocalShuffle(str(tmp_path))) if isinstance(each, tuple)]
    change(source)
    (batch,) = convert.convert(list(assemble_traces(parcels, config.limits)), config)
    totals = batch.counts.nested()
    assert (totals["rejected"], totals["counts"]["files_damaged"], "rows" in totals) == ({"file_changed": 1}, 1, False)


def test_a_file_that_grows_while_it_is_scanned_is_noticed(tmp_path):
    source = write(tmp_path / "a.jsonl.gz", gzip.compress(jsonl(trace("t"))))
    config = Config(inputs=[str(source)])
    (task,) = plan_reads(match_inputs(config)[0], FROM_ENVIRONMENT)
    source.write_bytes(source.read_bytes() * 2)
    assert list(key_records(task, config, ClusterShuffle()))[-1].counts["rejected", "file_changed"] == 1


def test_a_bug_costs_one_trace_fails_a_gate_and_quotes_nothing(tmp_path, monkeypatch):
    real = library.otel_to_atif_in_stages

    def faulty(spans, **_):
        return {"t0000": real}[spans.trace_id](spans) if spans.trace_id == "t0001" else real(spans)

    monkeypatch.setattr(library, "otel_to_atif_in_stages", faulty)
    manifest = dumps.convert(write(tmp_path / "a.jsonl", traces(12)), tmp_path / "out")
    (row,) = rows(tmp_path / "out", "rejected")
    assert (row["reason"], gates(manifest), len(rows(tmp_path / "out"))) == (
        "internal_error",
        ["max_internal_errors"],
        11,
    )
    assert row["detail"].startswith("KeyError at ") and "t0001" not in row["detail"]
