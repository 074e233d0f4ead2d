"""Converting from ATIF, chat and Responses, our own output included."""

import json
from pathlib import Path

import pytest

from tests import messy
from tests.job import dumps
from tests.job.dumps import conversations, rows, write

EXAMPLES = Path(__file__).parents[2] / "examples" / "spans"
FORMATS = ["chat", "responses", "atif", "otel"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    dumps.convert(EXAMPLES, out, to=FORMATS, attributes=["gen_ai.agent.name"], compress="gzip")
    return out


@pytest.mark.parametrize("source", ["chat", "responses", "atif", "spans"])
def test_our_own_output_converts_back_to_the_same_chat_rows(first, tmp_path, source):
    def essence(out):
        content = {"input_cut", "content_missing", "call_unanswered"}
        kept = (row | {"losses": [loss for loss in row["losses"] if loss["code"] in content]} for row in rows(out))
        return sorted(kept, key=lambda row: row["id"])

    manifest = dumps.convert(first, tmp_path, to=FORMATS, **{"from": source})
    assert (manifest["rejected"], essence(tmp_path)) == ({}, essence(first))


@pytest.mark.parametrize("source", ["chat", "responses", "atif"])
def test_rows_read_as_spans_are_refused_with_the_flag_to_use(first, tmp_path, source):
    dumps.convert(first / source, tmp_path)
    assert {row["detail"].rpartition(" with ")[2] for row in rows(tmp_path, "rejected")} == {f"--from {source}."}


def test_chat_rows_are_the_same_alone_as_beside_other_formats(tmp_path):
    spans = [span for records, _ in messy.traces(150, seed=5) for span in records]
    inputs = [EXAMPLES, write(tmp_path / "messy.jsonl", "".join(json.dumps(span) + "\n" for span in spans).encode())]
    dumps.convert(inputs, tmp_path / "alone")
    dumps.convert(inputs, tmp_path / "beside", to=FORMATS)
    assert dumps.lines(tmp_path / "alone") == dumps.lines(tmp_path / "beside")


def trajectory(*texts, **members):
    steps = [{"step_id": n + 1, "source": ("user", "agent")[n % 2], "message": text} for n, text in enumerate(texts)]
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "solver", "version": "1"}, "steps": steps, **members}


def save(path, value):
    return write(path, json.dumps(value, indent=2).encode())


def test_a_harbor_jobs_folder_works_as_it_is(tmp_path):
    trial = tmp_path / "jobs" / "trial-1"
    main = trajectory("Fix it", "Looking", continued_trajectory_ref="trajectory.cont-1.json")
    main["steps"][1]["observation"] = {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "helper.json"}]}]}
    save(trial / "agent" / "trajectory.json", main)
    save(trial / "agent" / "trajectory.cont-1.json", trajectory("Go on", "Fixed"))
    save(trial / "agent" / "helper.json", trajectory("Search", "Found"))
    save(trial / "result.json", {"reward": 1})
    write(trial / "trial.log", b"[INFO] done\n")
    write(tmp_path / "jobs" / "trial-2" / "trajectory.json", json.dumps(trajectory("Q", "A", "More?")).encode()[:-12])
    manifest = dumps.convert(tmp_path / "jobs", tmp_path / "out", **{"from": "atif"})
    found = [
        (row["kind"], row["status"], [each["content"] for each in row["messages"]]) for row in rows(tmp_path / "out")
    ]
    assert sorted(found) == [
        ("main", "incomplete", ["Q", "A"]),
        ("main", "ok", ["Fix it", "Looking", "Go on", "Fixed"]),
        ("subagent", "ok", ["Search", "Found"]),
    ]
    assert (manifest["counts"]["traces"], manifest["counts"]["files_skipped"]) == (2, 2)
    assert "max_damaged_files" in dumps.gates(manifest)


def test_files_that_name_each_other_are_one_trace(tmp_path):
    save(tmp_path / "in" / "a.json", trajectory("a", "A", continued_trajectory_ref="b.json"))
    save(tmp_path / "in" / "b.json", trajectory("b", "B", continued_trajectory_ref="a.json"))
    dumps.convert(tmp_path / "in", tmp_path / "out", **{"from": "atif"})
    assert list(conversations(tmp_path / "out").values()) == [["a", "A", "b", "B"]]


def test_other_peoples_chat_files(tmp_path):
    def chat(text):
        return [{"role": "user", "content": text}, {"role": "assistant", "content": "Yes"}]

    lines = [{"messages": chat("row")}, {"trace_id": "own", "messages": chat("named")}, {"prompt": "x"}]
    write(tmp_path / "in" / "rows.jsonl", [*lines, {"messages": [{"role": "narrator", "content": "PRIVATE"}]}])
    save(tmp_path / "in" / "bare.json", chat("bare"))
    dumps.convert(tmp_path / "in", tmp_path / "out", **{"from": "chat"})
    found = conversations(tmp_path / "out")
    assert (sorted(texts[0] for texts in found.values()), found["own"][0]) == (["bare", "named", "row"], "named")
    details = sorted(row["detail"] for row in rows(tmp_path / "out", "rejected"))
    assert details[0].startswith("The record has no list of messages") and details[1].startswith("messages[0].role: ")
    assert "PRIVATE" not in details[1]


def test_orqs_conversation_endpoint_is_refused_as_spans_and_read_as_responses(shared, tmp_path):
    source = shared / "public" / "orq" / "other" / "conversation_endpoint_agent.json"
    dumps.convert(source, tmp_path / "spans")
    assert "--from responses" in rows(tmp_path / "spans", "rejected")[0]["detail"]
    dumps.convert(source, tmp_path / "out", **{"from": "responses"})
    assert [len(texts) for texts in conversations(tmp_path / "out").values()] == [5]


def test_the_public_atif_files_convert_to_every_format(shared, tmp_path):
    manifest = dumps.convert(shared / "public" / "atif", tmp_path, to=FORMATS, **{"from": "atif"})
    assert (manifest["rejected"], manifest["counts"]["files_read"]) == ({}, 13)
    assert manifest["rows"]["atif"] == manifest["rows"]["otel"] == manifest["counts"]["traces"]
