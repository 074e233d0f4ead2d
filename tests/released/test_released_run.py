"""`run/` was written by spanloom 0.1.0, and must open whole in every later version. Never write it again.

It was made by `spanloom convert examples/spans --out tests/released/run --tags --compress gzip`, in every format.
"""

import gzip
import json
from pathlib import Path

import pytest

from spanloom_beam import Config, dataset_args, run_job
from spanloom_beam.cli import main
from spanloom_beam.inspect.reporting.digest import digest_run
from spanloom_beam.inspect.runs import read_rows

RUN = Path(__file__).parent / "run"


def rows(name, run=RUN):
    shards = sorted((run / name).iterdir())
    return [json.loads(line) for shard in shards for line in gzip.decompress(shard.read_bytes()).splitlines()]


def said(chat):
    return {row["id"]: (row["trace_id"], row["kind"], row["status"], row["usage"], row["messages"]) for row in chat}


@pytest.mark.parametrize("name", ["chat", "responses", "atif", "atif-files", "otel"])
def test_it_converts_again_to_the_same_conversations(name, tmp_path):
    source = {"otel": "spans", "atif-files": "atif"}.get(name, name)
    manifest = run_job(Config(inputs=[str(RUN / name)], out=str(tmp_path), source=source, compress="gzip"))
    assert (manifest["rejected"], manifest["counts"]["traces_converted"]) == ({}, 15)
    assert said(rows("chat", tmp_path)) == said(rows("chat"))


@pytest.mark.parametrize("name", ["chat", "responses", "atif", "atif-files", "otel", "trl"])
def test_show_prints_every_row(name, capsys):
    written = rows("trl" if name == "trl" else "chat")
    assert sorted(row.id for row in read_rows(str(RUN), name)) == sorted(row["id"] for row in written)
    for trace_id in {row["trace_id"] for row in written}:
        assert main(["show", trace_id, str(RUN / name), "--no-inputs"]) == 0
    shown = capsys.readouterr().out
    assert [row["id"] for row in written if f"row {row['id']} " not in shown] == []


def test_the_report_counts_every_row_and_rejection(tmp_path):
    assert digest_run(str(RUN)).totals.rows == len(rows("chat")) == 17
    assert main(["report", str(RUN), "--out", str(tmp_path / "report.html")]) == 0
    assert rows("rejected")[0]["trace_id"] in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["chat", "responses", "openai-sft", "openai-sft-index", "trl", "excluded", "rejected"])
def test_datasets_loads_every_row_and_column(name, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    loaded = datasets.load_dataset(**dataset_args(RUN, name), cache_dir=str(tmp_path))
    assert len(loaded) == len(rows(name))
    assert set(loaded.column_names) == {key for row in rows(name) for key in row}
