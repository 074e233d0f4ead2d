"""Joining in the Beam graph."""

import json
import tarfile
from pathlib import Path

import apache_beam as beam
import pytest

from spanloom_beam import (
    Config,
    ConvertTraces,
    GroupTraces,
    ReadSpans,
    Rows,
    WriteRows,
    dataset_args,
    open_pipeline,
    run_job,
)
from spanloom_beam.errors import UsageError
from spanloom_beam.inspect.reporting.training import training_paths
from tests.job import dumps
from tests.joining import chats

OPTIONS = {"to": ["chat", "openai-sft", "trl"], "filter": {"where": ["scores.good > 0"]}, "split": {"test": 0.3}}


def written(out):
    folders = {entry["path"].rpartition("/")[0] for entry in json.loads((out / "manifest.json").read_bytes())["files"]}
    return {folder: dumps.rows(out, folder) for folder in folders}


def dump_of(path, traces):
    return dumps.write(path, [span for spans in traces for span in spans])


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    root = tmp_path_factory.mktemp("week")
    return root / "out", dumps.convert(dump_of(root / "in.jsonl", chats.week()), root / "out", **OPTIONS)


def test_the_rows_are_the_same_for_any_files_and_workers(week, tmp_path):
    spans = [span for trace in chats.week() for span in trace][::-1]
    for part in range(7):
        dumps.write(tmp_path / f"in/{part}.jsonl", spans[part::7])
    options = ["--to=chat,openai-sft,trl", "--where=scores.good > 0", "--split=test=0.3", "--compress=gzip"]
    done = dumps.spanloom("convert", tmp_path / "in", "--out", tmp_path / "out", "--workers=2", *options)
    assert done.returncode == 0, done.stderr
    assert written(tmp_path / "out") == written(week[0]) == chats.run(chats.week(), **OPTIONS)


def test_the_manifest_accounts_for_each_trace(week):
    out, manifest = week
    assert manifest["training"]["openai-sft"] == {"conversations": 111, "turns_taught": 107, "turns_as_context": 14}
    assert manifest["splits"]["trl"] == {split: len(dumps.rows(out, f"trl/{split}")) for split in ("test", "train")}
    assert training_paths(manifest)["openai-sft"] == [
        ("Traces", None, 125),
        ("Failed a filter", -14, 111),
        ("Held by a longer row", -66, 45),
        ("Duplicates", -4, 41),
        ("Rows", None, 41),
    ]


def test_the_report_shows_the_path(week, tmp_path):
    done = dumps.spanloom("report", week[0], "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert (done.returncode, "107 turns taught" in page, "Held by a longer row" in page) == (0, True, True)


def test_the_summary_says_why_few_shot_prompts_empty_trl(tmp_path):
    said = [*chats.exchange("example", 0), *chats.exchange("a", 0)]
    dump = dump_of(tmp_path / "in.jsonl", [chats.trace("a", 0, said, score=1)])
    done = dumps.spanloom("convert", dump, "--out", tmp_path / "out", "--to=trl", "--where=scores.good > 0")
    assert "few-shot" in done.stdout


def test_a_split_run_is_read_back_and_replaced(week, tmp_path):
    manifest = dumps.convert(week[0], tmp_path, **{"from": "chat"}, split={"other": 0.5})
    assert manifest["counts"]["traces_converted"] == week[1]["rows"]["chat"]
    manifest = dumps.convert(week[0], tmp_path, **{"from": "chat"}, overwrite=True)
    assert dumps.files_in(tmp_path) == dumps.listed(manifest)


def test_datasets_loads_the_splits_of_several_runs(week, tmp_path):
    from datasets import load_dataset

    dump = dump_of(tmp_path / "in.jsonl", chats.chat("x", 2))
    dumps.convert(dump, tmp_path / "plain", to=["trl"], tags=True)
    loaded = load_dataset(**dataset_args([week[0], tmp_path / "plain"], "trl"), cache_dir=str(tmp_path / "cache"))
    counts = week[1]["splits"]["trl"]
    assert loaded.num_rows == {"test": counts["test"], "train": counts["train"] + 1}
    assert loaded["train"][-1]["trace_ids"] == ["x0", "x1"]
    dumps.convert(dump, tmp_path / "other", to=["trl"], split={"test": 0.5})
    with pytest.raises(UsageError, match="split in different ways"):
        dataset_args([week[0], tmp_path / "other"], "trl")


def test_a_trace_that_your_own_filter_refuses_is_context(tmp_path):
    def graph(pipeline, run):
        read = pipeline | ReadSpans(run.config, scratch=run.scratch)
        convert = ConvertTraces(run.config, keep=lambda trace: trace.trace_id != "a1")
        _ = (read.parcels | GroupTraces(run.config) | convert, read.notes) | WriteRows(run)

    dump = dump_of(tmp_path / "in.jsonl", chats.chat("a", 3, chained=True))
    manifest = run_job(Config(inputs=[str(dump)], out=str(tmp_path / "out"), to=["openai-sft"]), graph=graph)
    assert (manifest["counts"]["traces"], manifest["counts"]["traces_filtered"]) == (3, 1)
    assert chats.answers(dumps.rows(tmp_path / "out", "openai-sft")) == ["a0 (a1) a2"]


@pytest.mark.parametrize(
    ("options", "shuffles"), [({}, 1), ({"to": ["trl"], "sessions": "keep"}, 2), ({"to": ["trl"]}, 6)]
)
def test_rows_come_out_of_a_pipeline_with_no_more_shuffles_than_it_needs(tmp_path, options, shuffles):
    config = Config(inputs=[str(dump_of(tmp_path / "in.jsonl", chats.chat("a", 2)))], **options)
    found = tmp_path / "rows"
    found.mkdir()
    with open_pipeline(config) as pipeline:
        batches = (pipeline | ReadSpans(config)).parcels | GroupTraces(config) | ConvertTraces(config)
        _ = batches | Rows(config.to[0]) | beam.Map(lambda row: (found / row["trace_id"]).touch())
        steps = [label for label in pipeline.applied_labels if not label.startswith("ReadSpans")]
    assert sum(label.rpartition("/")[2].startswith("Shuffle") for label in steps) == shuffles
    assert {path.name for path in found.iterdir()} == ({"a1"} if shuffles == 6 else {"a0", "a1"})


@pytest.mark.parametrize("name", ["langgraph-openinference", "openai-agents-openinference"])
def test_a_real_session_is_one_training_row(tmp_path, name):
    with tarfile.open(Path(__file__).with_name("sessions.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / name / "conversation.json").read_bytes())
    dumps.convert(tmp_path / name / "spans", tmp_path / "out", to=["openai-sft", "trl"])
    (row,), (trl,) = dumps.rows(tmp_path / "out", "openai-sft"), dumps.rows(tmp_path / "out", "trl")
    for message in row["messages"]:
        if calls := message.get("tool_calls"):
            message |= {"content": None, "tool_calls": [{"id": call["id"], **call["function"]} for call in calls]}
    assert row["messages"] == expected["messages"]
    assert [tool["function"]["name"] for tool in row["tools"]] == expected["tools"]
    assert (trl["trace_ids"], trl["usage"]["prompt_tokens"]) == (expected["trace_ids"], expected["prompt_tokens"])
