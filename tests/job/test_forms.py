"""A file that holds spans is read or refused by name, and never passed over in silence."""

import bz2
import gzip
import json
import lzma
import subprocess

import pytest

from spanloom_beam import Config
from spanloom_beam.read.listing import match_inputs
from tests.job import dumps
from tests.job.dumps import conversations, gates, jsonl, rows, said, trace, traces, write
from tests.job.otlp import protobuf, request, spans, tarred, trace_id, zipped


def halves(data):
    first, _, rest = data.partition(b"\n")
    return {"day/a.jsonl": first, "day/b.gz": gzip.compress(rest), "day/._a.jsonl": b"\0\5", "README.md": b"Notes"}


READ = {
    "a.zip": lambda data: zipped(halves(data)),
    "a.tar": lambda data: tarred(halves(data)),
    "a.tgz": lambda data: gzip.compress(tarred(halves(data))),
    "a.tar.xz": lambda data: lzma.compress(tarred(halves(data))),
    "a.bz2": lambda data: bz2.compress(data[:50]) + bz2.compress(data[50:]),
    "a.xz": lambda data: lzma.compress(data[:50]) + bytes(4) + lzma.compress(data[50:]),
    "rotated.log": lambda data: bytes(600_000) + data,
    "powershell.txt": lambda data: data.decode().encode("utf-16"),
    "blank lines": lambda data: b"\n\n\n" + data,
}


def test_archives_and_odd_files_are_read_whole(tmp_path):
    for name, form in READ.items():
        write(tmp_path / "in" / name, form(jsonl(trace(name))))
    manifest = dumps.convert(tmp_path / "in", tmp_path / "out")
    assert conversations(tmp_path / "out") == {name: said(name) for name in READ}
    assert (manifest["rejected"], manifest["counts"]["spans_read"]) == ({}, 3 * len(READ))
    assert manifest["skipped_files"] == sorted(f"{tmp_path}/in/{name}/README.md" for name in list(READ)[:4])


@pytest.mark.parametrize("start", [b"Exporter 2.1 started\n", b'of a span"}}\n', b"x" * 900_000 + b"\n"], ids=range(3))
def test_a_log_that_starts_with_other_text_is_read(tmp_path, start):
    write(tmp_path / "in" / "app.log", start + jsonl(trace("t")))
    assert dumps.convert(tmp_path / "in", tmp_path / "out")["rejected"] == {"invalid_json": 1}
    assert conversations(tmp_path / "out") == {"t": said("t")}


DUMP = jsonl(trace("t"))
ZIP = zipped({"a.jsonl": DUMP})
DATADOG = {
    name: {"trace_id": name, "span_id": "1"} | members
    for name, members in {
        "exported": {"ml_app": "shop", "span_kind": "workflow", "start_ns": 1},
        "sent": {"start_ns": 1, "meta": {"kind": "llm", "input": {"messages": [{"role": "user", "content": "Hi"}]}}},
        "searched": {"resource_name": "chat", "start_timestamp": "2026-01-02T09:42:36Z", "attributes": {"a": 1}},
        "traced": {"resource": "chat", "service": "shop", "start": 1, "meta": {}},
    }.items()
}
REFUSED = {
    "7-Zip": b"7z\xbc\xaf\x27\x1c" + bytes(40),
    "LZ4": b"\x04\x22\x4d\x18" + DUMP,
    "zlib": b"\x78\x9c" + bytes(40),
    "MessagePack": b"\x91\x81\xa7traceId\xa1t",
    "pickle": b"\x80\x04}\x94\x8c\x08trace_id\x94\x8c\x01t\x94s.",
    "Parquet": b"PAR1\x15\x04" + bytes(40),
    "database": b"SQLite format 3\0" + bytes(40),
    "CSV": b"name,context.trace_id,context.span_id\nchat,t,s\n",
    "byte order mark": DUMP.decode().encode("utf-16-be"),
    "compressed twice": gzip.compress(gzip.compress(DUMP)),
    "another archive": tarred({"inner.zip": zipped({"a.jsonl": DUMP})}),
    "zip archive is cut": ZIP[:-30],
    "tar archive is cut": tarred({"a.jsonl": DUMP, "b.jsonl": DUMP})[:2048],
    "damaged at byte": tarred({"a.jsonl": DUMP, "b.jsonl": DUMP}).replace(b"b.jsonl", b"c.jsonl"),
    "corrupt": bz2.compress(DUMP) + b"BZh9 and no more of it",
    "NUL bytes": gzip.compress(bytes(300_000)),
    "is binary": b"\xff" + protobuf(request(spans([0])))[1:],
    "In a.jsonl: The archive is corrupt": ZIP[:37] + b"\xff" + ZIP[38:],
    "Jaeger": jsonl([{"data": [{"traceID": "a", "spans": [{"spanID": "b", "tags": []}] * 3, "processes": {}}] * 2}]),
    "Zipkin": jsonl([[{"traceId": "a", "id": "b", "localEndpoint": {}}]]),
    "Langfuse": jsonl([{"id": "o", "trace_id": "a", "type": "GENERATION", "input": "Hi"}] * 2),
    "from Langfuse": jsonl([{"trace": {"id": "a"}, "observations": [{"id": "o", "traceId": "a"}]}]),
    "download from Langfuse": jsonl([{"id": "o", "trace_id": "a", "type": "SPAN", "level": "DEFAULT", "input": "Hi"}]),
    "from LangSmith": jsonl([{"inputs": {}, "outputs": {}, "langsmith": {"workspace": {}}}]),
    "LangSmith": jsonl([{"runs": [{"id": "r", "trace_id": "a", "run_type": "llm", "inputs": {}}]}]),
    "Datadog": jsonl([{"data": [{"id": "1", "type": "span", "attributes": DATADOG["exported"]}] * 2, "meta": {}}]),
    "from Datadog": jsonl([{"data": [{"id": "A", "type": "spans", "attributes": DATADOG["searched"]}]}]),
    "download from Datadog": jsonl(
        [{"data": {"type": "span", "attributes": {"ml_app": "shop", "spans": [DATADOG["sent"]]}}}]
    ),
}


def test_other_data_is_refused_by_name_and_fails_a_gate(tmp_path):
    for number, data in enumerate(REFUSED.values()):
        write(tmp_path / "in" / (f"{number:02}.gz" if data[0] == 0x1F else f"{number:02}"), data)
    manifest = dumps.convert(tmp_path / "in", tmp_path / "out")
    rejected = sorted(rows(tmp_path / "out", "rejected"), key=lambda row: row["source"])
    assert [name for name, row in zip(REFUSED, rejected, strict=True) if name not in row["detail"]] == []
    assert manifest["damaged_files"] == [row["source"] for row in rejected]
    assert "max_damaged_files" in gates(manifest)


def test_datadogs_spans_are_named_without_their_wrapper(tmp_path):
    manifest = dumps.convert(write(tmp_path / "a.jsonl", list(DATADOG.values())), tmp_path / "out")
    assert manifest["rejected"] == {"other_store": len(DATADOG)}
    assert all("from Datadog" in row["detail"] for row in rows(tmp_path / "out", "rejected"))
    assert "max_rejected_traces" in gates(manifest)


def test_skipped_files_are_counted_and_the_first_hundred_listed(tmp_path):
    write(tmp_path / "in" / "a.jsonl", trace("t"))
    write(tmp_path / "in" / "README.md", b"A span:\n\n" + DUMP)
    for number in range(120):
        write(tmp_path / "in" / f"{number:03}.png", b"\x89PNG\r\n" + bytes(99))
    manifest = dumps.convert(tmp_path / "in", tmp_path / "out")
    assert (manifest["counts"]["files_skipped"], gates(manifest)) == (121, [])
    assert manifest["skipped_files"] == [f"{tmp_path}/in/{number:03}.png" for number in range(100)]


def test_a_bomb_in_an_archive_ends_the_archive(tmp_path):
    write(tmp_path / "in" / "a.zip", zipped({f"{n}.jsonl": b" " * 10**6 for n in range(20)}))
    manifest = dumps.convert(tmp_path / "in", tmp_path / "out", limits={"record_mb": 1, "inflation": 20})
    assert manifest["rejected"] == {"inflates_too_much": 1}


def test_a_dump_of_the_models_of_orqs_sdk_is_named(tmp_path):
    dumped = [{"span": {"summary": span | {"attributes": None}, "attributes": {}}} for span in trace("t")]
    dumps.convert(write(tmp_path / "a.jsonl", dumped), tmp_path / "out")
    (row,) = rows(tmp_path / "out", "rejected")
    assert "Orq's Python SDK" in row["detail"]


@pytest.mark.parametrize("pattern", ["**/*.jsonl", "**", "**/d/**/*.jsonl"])
def test_a_glob_over_loops_of_links_ends(tmp_path, pattern):
    write(tmp_path / "d" / "a.jsonl", DUMP)
    for name in ("up", "again", "d/back"):
        (tmp_path / name).symlink_to(tmp_path)
    assert len(match_inputs(Config(inputs=[f"{tmp_path}/{pattern}"]))[0]) == 1


def test_a_dash_reads_standard_input(tmp_path):
    data = gzip.compress(protobuf(request(spans([0]))))
    arguments = dumps.command("convert", "-", "--out", tmp_path / "out", "--workers", 2)
    assert subprocess.run(arguments, input=data, capture_output=True, timeout=60, check=False).returncode == 0
    assert list(conversations(tmp_path / "out")) == [trace_id(0)]


def test_a_damaged_file_is_counted_once(tmp_path):
    cut = json.dumps(traces(3)).encode()[:-9]
    manifest = dumps.convert(write(tmp_path / "a.tar", tarred({"a.json": cut, "b.json": cut})), tmp_path / "out")
    assert (manifest["rejected"], manifest["counts"]["files_damaged"]) == ({"file_cut": 2}, 1)
