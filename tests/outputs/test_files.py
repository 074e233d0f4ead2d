"""The layout of a run, its schemas, and the tools that read it."""

import json
import re
from hashlib import sha256
from pathlib import Path

import atif.v1
import pyarrow.parquet
import pytest
from jsonschema import Draft202012Validator

from spanloom.outputs.parquet import TABLES
from spanloom.outputs.schemas import row_schemas
from spanloom.rows.models import ExclusionReason
from spanloom_beam import dataset_args
from spanloom_beam.batches import Chunk
from spanloom_beam.cli import main
from spanloom_beam.errors import UsageError
from spanloom_beam.write.parquet import arrow_schema
from spanloom_beam.write.shards import ShardWriter

from .dumps import ANSWER, ASK, EVERY_FORMAT, Config, Output, conversation

DOCS = Path(__file__).parents[2] / "docs"


def table(output, name):
    return pyarrow.concat_tables(pyarrow.parquet.ParquetFile(path).read() for path in output.paths(f"parquet/{name}-"))


def assert_listed(output):
    listed = {output.folder / entry["path"]: entry for entry in output.manifest["files"]}
    assert {path for path in output.folder.rglob("*") if path.is_file()} == {*listed, output.folder / "manifest.json"}
    for path, entry in listed.items():
        data = path.read_bytes()
        assert (entry["bytes"], entry["sha256"]) == (len(data), sha256(data).hexdigest())
        if path.suffix == ".parquet":
            assert entry["rows"] == pyarrow.parquet.ParquetFile(path).read().num_rows > 0
        elif path.suffix in (".json", ".jsonl"):
            assert entry["rows"] == data.count(b"\n") > 0


def test_every_file_is_in_the_manifest(night):
    assert_listed(night)


def test_overwriting_leaves_only_the_new_run(tmp_path, night_records):
    first = Output(tmp_path, night_records, to=EVERY_FORMAT)
    second = Output(tmp_path, night_records[:1], to=EVERY_FORMAT, compress="gzip", overwrite=True, force=True)
    assert_listed(second)
    assert set(second.paths("atif-files/")) < set(first.paths("atif-files/"))
    assert [row["trace_id"] for row in second.rows("openai-sft-index")] == ["plain"]
    assert table(second, "traces").schema == arrow_schema(TABLES["traces"])
    Output(tmp_path, night_records[:1], overwrite=True)
    assert sorted(path.name for path in second.folder.iterdir()) == ["chat", "manifest.json"]


def test_atif_files_are_safely_named_documents(night):
    paths = night.paths("atif-files/")
    assert all(re.fullmatch(r"[A-Za-z0-9][\w-]{0,100}\.json", path.name, re.ASCII) for path in paths)
    documents = [atif.v1.Trajectory.model_validate_json(path.read_bytes()) for path in paths]
    assert sorted(each.extra["trace_id"] for each in documents) == sorted(
        {row["trace_id"] for row in night.rows("chat")}
    )


def test_a_bundle_that_runs_twice_writes_the_same_document(tmp_path):
    chunk = Chunk("atif-files", b"t-1.json {}\n", 1)
    first, second = (list(ShardWriter(str(tmp_path), Config()).write(chunk)) for _ in range(2))
    assert first == second
    assert [path.read_bytes() for path in tmp_path.glob("*/*")] == [b"{}\n"]


def test_duckdb_joins_the_tables(night):
    duckdb = pytest.importorskip("duckdb").connect()
    for name in TABLES:
        duckdb.read_parquet([str(path).replace("[", "[[]") for path in night.paths(f"parquet/{name}-")]).create(name)

    def query(text):
        return duckdb.sql(text).fetchall()

    assert query("SELECT count(*) FROM traces") == [(night.manifest["counts"]["traces_converted"],)]
    assert query("SELECT trace_id FROM traces WHERE tag_tool_loop") == [("loop",)]
    assert query("SELECT agent, session_id, cost_usd, duration_ms FROM traces WHERE trace_id = 'tools'") == [
        ("helper", "chat-1", 0.5, 2500)
    ]
    assert query("SELECT prompt_tokens, total_prompt_tokens FROM traces WHERE trace_id = 'subagent'") == [(20, 30)]
    assert query("SELECT sum(total_prompt_tokens) FROM traces") == query("SELECT sum(prompt_tokens) FROM steps")
    assert query(
        """SELECT name, arguments->>'city', result, status, epoch(c.started_at), s.agent, message FROM tool_calls c
        JOIN steps s ON s.row_id = c.subagent_row_id AND source = 'agent'"""
    ) == [("weather", "Oslo", "Snow.", "ok", 1773309602, "scout", "Snow.")]
    assert query("SELECT arguments, result FROM tool_calls WHERE trace_id = 'pending'") == [('{"city": "Oslo"}', None)]
    assert query("SELECT has_content_loss FROM traces WHERE trace_id = 'image'") == [(True,)]


def test_values_that_fit_no_column_cost_only_themselves(tmp_path):
    step = {"step_id": 1, "source": "agent", "message": "Hi.", "metrics": {"prompt_tokens": 10**30, "cached_tokens": 1}}
    step["extra"] = {"invocation": {"start_timestamp": 1e300, "end_timestamp": "soon"}}
    document = {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": [step]}
    output = Output(tmp_path, [document], source="atif", to=["parquet"])
    (row,) = table(output, "steps").to_pylist()
    assert (row["prompt_tokens"], row["cached_tokens"], row["started_at"], row["message"]) == (None, 1, None, "Hi.")
    assert "value_invalid" in output.manifest["losses"]["parquet"]


def test_a_parquet_shard_is_written_a_row_group_at_a_time(tmp_path):
    spans = [span for n in range(300) for span in conversation(f"t{n}", ASK, ANSWER)]
    output = Output(tmp_path, spans, to=["parquet"], shard_mb=0.1)
    assert pyarrow.parquet.ParquetFile(output.paths("parquet/steps-")[0]).num_row_groups > 1
    assert table(output, "steps")["message"].to_pylist() == ["Weather in Oslo?", "It snows."] * 300


@pytest.mark.parametrize("name", row_schemas())
def test_rows_satisfy_the_published_schemas(night, name, capsys):
    assert main(["schema", name]) == 0
    schema = json.loads((DOCS / "schemas" / f"{name}.json").read_text())
    assert json.loads(capsys.readouterr().out) == schema, f"run: spanloom schema {name} > docs/schemas/{name}.json"
    Draft202012Validator.check_schema(schema)
    if name.startswith("parquet-"):
        rows = json.loads(json.dumps(table(night, name.removeprefix("parquet-")).to_pylist(), default=str))
    else:
        rows = night.rows(name)
    assert rows
    for row in rows:
        Draft202012Validator(schema).validate(row)


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return lambda **arguments: datasets.load_dataset(**arguments, cache_dir=str(tmp_path / "cache"))


@pytest.mark.parametrize("name", ["chat", "responses", "openai-sft", "trl", "excluded", "rejected"])
def test_datasets_loads_every_shard_whatever_the_first_holds(night, load_dataset, name):
    arguments, rows = dataset_args(night.folder, name), night.rows(name)
    # With one row to a shard, the shortest has no tools, calls, images or losses, and nulls for what is unknown.
    order = sorted(range(len(rows)), key=lambda at: len(str(rows[at])))
    assert not re.search("tool_calls|function|image", json.dumps(rows[order[0]].get("messages")))
    arguments["data_files"] = [arguments["data_files"][at] for at in order]
    absent = {"tools": None} if name == "openai-sft" else {}
    assert list(load_dataset(**arguments)) == [absent | rows[at] for at in order]


def test_datasets_loads_a_compressed_run_with_default_options(tmp_path, night_records, load_dataset):
    output = Output(tmp_path, night_records, compress="gzip", shard_mb=0.002)
    assert list(load_dataset(**dataset_args(output.folder))) == output.rows("chat")
    with pytest.raises(UsageError, match="has no trl rows"):
        dataset_args(output.folder, "trl")


def test_the_manual_names_every_reason_and_format():
    manual = (DOCS / "outputs.md").read_text() + (DOCS / "training.md").read_text()
    assert [name for name in (*ExclusionReason, *EVERY_FORMAT) if f"`{name}`" not in manual] == []
