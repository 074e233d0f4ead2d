"""The transforms as other runners and users' own pipelines use them: with no scratch folder."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from spanloom import convert_trace
from spanloom.errors import Reason, Rejected
from spanloom_beam import (
    Config,
    ConvertTraces,
    GroupTraces,
    ReadSpans,
    Rows,
    Run,
    Totals,
    WriteRows,
    counters,
    open_pipeline,
    run_job,
)
from spanloom_beam.errors import RunFailed
from spanloom_beam.read.listing import match_inputs
from spanloom_beam.read.records import key_records
from spanloom_beam.shuffle import ClusterShuffle
from tests.job import dumps

EXAMPLES = Path(__file__).parents[2] / "examples"
TOTALS = ("counts", "rows", "losses", "rejected")


def graph_with(keep=None):
    def graph(pipeline, run):
        read = pipeline | ReadSpans(run.config)
        batches = read.parcels | GroupTraces(run.config) | ConvertTraces(run.config, keep=keep)
        _ = (batches, read.notes) | WriteRows(run)

    return graph


def noise(size, seed):
    return random.Random(seed).randbytes(size // 2).hex()


@pytest.fixture
def dump(tmp_path):
    """Traces that are spread over two files, a record that is not JSON, and a trace with a loss."""
    spans = dumps.traces(6)
    asked = [{"role": "user", "content": "Why?"}, {"role": "tool", "tool_call_id": "gone", "content": "Because."}]
    dumps.write(tmp_path / "in/a.jsonl", dumps.jsonl(spans[::2]) + b"{broken\n")
    dumps.write(tmp_path / "in/b.jsonl", [*spans[1::2], dumps.call("lossy", 1, asked, "So.")])
    return tmp_path / "in"


def test_the_rows_and_totals_are_those_of_the_direct_runner(dump, tmp_path):
    dumps.write(dump / os.fsdecode(b"caf\xe9.jsonl"), dumps.trace("latin"))
    formats = ["chat", "responses", "atif", "otel"]
    direct = dumps.convert(dump, tmp_path / "direct", to=formats)
    shuffled = run_job(Config(inputs=[str(dump)], out=str(tmp_path / "out"), to=formats), graph=graph_with())
    assert direct["counts"]["traces_converted"] == 8
    assert [shuffled[name] for name in TOTALS] == [direct[name] for name in TOTALS]
    for folder in (*formats, "rejected"):
        assert dumps.lines(tmp_path / "out", folder) == dumps.lines(tmp_path / "direct", folder)


def test_a_users_filter_is_counted(dump, tmp_path):
    def keep(trace):
        if trace.trace_id == "lossy":
            raise Rejected(Reason.INVALID_DOCUMENT, "Not one of ours.")
        return trace.otel().trace_id < "t0002"

    manifest = run_job(Config(inputs=[str(dump)], out=str(tmp_path / "out")), graph=graph_with(keep))
    names = ("traces", "traces_converted", "traces_filtered", "traces_rejected")
    assert [manifest["counts"][name] for name in names] == [7, 2, 4, 1]
    assert list(dumps.conversations(tmp_path / "out")) == ["t0000", "t0001"]
    assert {row["detail"] for row in dumps.rows(tmp_path / "out", "rejected") if row["stage"] == "convert"} == {
        "Not one of ours."
    }


@pytest.mark.parametrize("compress", [None, "zstd"])
def test_rows_totals_and_counters_without_writing(dump, tmp_path, compress):
    manifest = dumps.convert(dump, tmp_path / "out")
    config = Config(inputs=[str(dump)], compress=compress)
    with open_pipeline(config) as pipeline:
        read = pipeline | ReadSpans(config)
        batches = read.parcels | GroupTraces(config) | ConvertTraces(config)
        assert_that(batches | Rows("chat"), equal_to(dumps.rows(tmp_path / "out")), label="chat")
        rejected = (batches, read.notes) | Rows("rejected")
        assert_that(rejected, equal_to(dumps.rows(tmp_path / "out", "rejected")), label="rejected")
        totals = (batches, read.notes) | Totals() | beam.Map(lambda found: [found[name] for name in TOTALS])
        assert_that(totals, equal_to([[manifest[name] for name in TOTALS]]), label="totals")
    assert manifest["losses"]["chat"]
    assert counters(pipeline.result) == (
        {name: count for name, count in manifest["counts"].items() if count}
        | {f"loss_{code}": count for code, count in manifest["losses"]["chat"].items()}
        | {"rejected_invalid_json": 1}
    )


def test_rows_refuses_a_folder_that_holds_no_lines():
    with pytest.raises(ValueError, match="'chats' is not"):
        Rows("chats")


def test_a_run_without_the_notes_of_reading_is_not_published(dump, tmp_path):
    def graph(pipeline, run):
        parcels = (pipeline | ReadSpans(run.config)).parcels
        _ = parcels | GroupTraces(run.config) | ConvertTraces(run.config) | WriteRows(run)

    with pytest.raises(RunFailed, match="not given the `notes`"):
        run_job(Config(inputs=[str(dump)], out=str(tmp_path / "out")), graph=graph)


def test_a_hot_trace_is_rejected_without_being_shuffled(tmp_path):
    for part in range(4):
        hot = [dumps.call("hot", 10 * part + n, [], noise(100_000, 10 * part + n)) for n in range(3)]
        dumps.write(tmp_path / f"in/{part}.jsonl", hot)
    dumps.write(tmp_path / "in/large.jsonl", [dumps.call("large", 1, [], noise(200_000, 99)), *dumps.trace("small")])
    options = {"inputs": [str(tmp_path / "in")], "limits": {"trace_mb": 1}}

    def graph(pipeline, run):
        read = pipeline | ReadSpans(run.config)
        large = read.parcels | beam.Filter(lambda parcel: len(parcel[1]) > 2000) | beam.Keys()
        assert_that(large, equal_to(["large"]))
        batches = read.parcels | GroupTraces(run.config) | ConvertTraces(run.config, keep=lambda trace: trace.spans())
        _ = (batches, read.notes) | WriteRows(run)

    run_job(Config(**options, out=str(tmp_path / "out")), graph=graph)
    run_job(Config(**options, out=str(tmp_path / "direct")))
    assert list(dumps.conversations(tmp_path / "out")) == ["large", "small"]
    assert [row["reason"] for row in dumps.rows(tmp_path / "out", "rejected")] == ["trace_too_large"]
    assert dumps.lines(tmp_path / "out", "rejected") == dumps.lines(tmp_path / "direct", "rejected")


def test_a_trace_with_too_many_spans_is_rejected_unread_on_both_shuffles(tmp_path):
    for part in range(2):
        dumps.write(tmp_path / f"in/{part}.jsonl", [dumps.call("hot", 4000 * part + n, [], "") for n in range(4000)])
    dumps.write(tmp_path / "in/small.jsonl", dumps.trace("small"))
    options = {"inputs": [str(tmp_path / "in")], "limits": {"trace_spans": 3}}

    def graph(pipeline, run):
        read = pipeline | ReadSpans(run.config)
        assert_that(read.parcels | beam.Filter(lambda parcel: len(parcel[1]) > 2000), equal_to([]))
        _ = (read.parcels | GroupTraces(run.config) | ConvertTraces(run.config), read.notes) | WriteRows(run)

    run_job(Config(**options, out=str(tmp_path / "cluster")), graph=graph)
    run_job(Config(**options, out=str(tmp_path / "direct")))
    for out in (tmp_path / "cluster", tmp_path / "direct"):
        assert [row["detail"] for row in dumps.rows(out, "rejected")] == [
            "The trace has 8,000 records, over limits.trace_spans (3)."
        ]
        assert list(dumps.conversations(out)) == ["small"]
    in_one_record = convert_trace({"spans": dumps.trace("t", turns=3)}, Config(**options))
    assert "limits.trace_spans" in in_one_record.rejection.detail


def test_the_shuffle_is_at_most_a_quarter_of_the_nightly_mix(shared, tmp_path):
    subprocess.run([sys.executable, shared / "tools/make_dump.py", tmp_path, "--traces=200"], check=True)
    config = Config(inputs=[str(tmp_path / "spans")])
    files, _ = match_inputs(config)
    parcels = [parcel for parcel in key_records(files, config, ClusterShuffle()) if isinstance(parcel, tuple)]
    assert 0 < sum(len(key) + len(value) for key, value in parcels) < sum(file.size for file in files) / 4


def test_relative_paths_mean_the_same_on_a_worker_elsewhere(dump, monkeypatch):
    monkeypatch.chdir(dump.parent)
    config = Config(inputs=["in/*.jsonl"])
    with open_pipeline(config) as pipeline:
        keys = (pipeline | ReadSpans(config)).parcels | beam.Keys() | beam.Distinct()
        assert_that(keys, equal_to(["lossy", *(f"t{number:04}" for number in range(6))]))
        monkeypatch.chdir(dump)


def test_a_detached_run_publishes_itself_and_may_do_so_twice(dump, tmp_path):
    out = tmp_path / "out"
    run = Run(Config(inputs=[str(dump)], out=str(out), gates={"max_unreadable_records": 1}))
    run.detached = True
    with run, open_pipeline(run.config) as pipeline:
        graph_with()(pipeline, run)
    published = (out / "manifest.json").read_bytes()
    assert dumps.files_in(out) == dumps.listed(json.loads(published))
    dumps.write(Path(run.work, "result.json"), published)  # As the step does again before it publishes.
    run.publish_from_worker()
    assert (out / "manifest.json").read_bytes() == published
    assert dumps.files_in(out) == dumps.listed(json.loads(published))


def test_a_detached_run_fails_its_job_for_a_gate(dump, tmp_path):
    run = Run(Config(inputs=[str(dump)], out=str(tmp_path / "out")))
    run.detached = True
    failure = pytest.raises(RunFailed, match="published, but a gate failed: max_unreadable_records")
    with failure, run, open_pipeline(run.config) as pipeline:
        graph_with()(pipeline, run)
    assert len(dumps.rows(tmp_path / "out")) == 7


def test_the_example_keeps_the_traces_with_an_error(tmp_path):
    failed = dumps.trace("failed")
    failed[-1]["status"] = "error"
    dump = dumps.write(tmp_path / "in.jsonl", [*dumps.traces(2), *failed])
    example = [sys.executable, EXAMPLES / "own_pipeline.py", dump, tmp_path / "out"]
    printed = subprocess.run(example, capture_output=True, text=True, check=True).stdout
    assert "clerk: 1" in printed
    assert "'traces_filtered': 2" in printed
    assert list(dumps.conversations(tmp_path / "out")) == ["failed"]
