import io
import json
import os

import pytest

from spanloom import Loss, Reason, Rejected, find_atif, parse_atif, probe_atif, read_atif
from spanloom.atif_reader import MAX_SIZE, VERSIONS, content_text, read_float, read_int, syntax
from tests.atif_reader.documents import call, delegating, document, encoded, observed, rich, step


@pytest.mark.parametrize("version", [*VERSIONS, "ATIF-v2.3"])
def test_every_version_is_read_with_the_newest_members(version):
    root = parse_atif(encoded(rich() | {"schema_version": version})).document
    assert root.schema_version == version
    assert root.steps[0].message[2].source.duration_sec == 1.5
    assert root.steps[1].tool_calls[0].arguments == {"n": 1}
    assert root.subagent_trajectories[0].agent.name == "a"


@pytest.mark.parametrize(
    "text",
    [
        '{"x":null,"steps":[null,3,{"message":7,"y":{"z":[]}}],"agent":"me"}',
        '{"n":[12.0,1.50,1e3,1E+3,-0.0,1e400,0.1234567890123456789012,123456789012345678901234567890]}',
        '{"n":[NaN,-Infinity,1.50],"s":"half \\ud83d of é"}',
        '{"n":' + "9" * 5000 + "}",
        '{"steps":[{"observation":{"results":[{"subagent_trajectory_ref":{"session_id":"s"}}]}}]}',
        "{}",
    ],
    ids=["members", "numbers", "not-json", "huge", "one-reference", "empty"],
)
def test_a_document_is_written_as_it_was_read(text):
    file = parse_atif(text)
    assert (file.to_json(), file.cut) == (text, None)


def test_paths_streams_and_bytes_read_alike(tmp_path):
    path = tmp_path / "t.json"
    path.write_bytes(b"\xef\xbb\xbf" + encoded(rich()))
    files = [read_atif(source) for source in (path, str(path), io.BytesIO(path.read_bytes()), path.read_bytes())]
    assert [file.document.raw for file in files] == [rich()] * 4
    assert [file.path for file in files] == [path, path, None, None]


def test_a_bad_block_is_kept_and_its_neighbours_read():
    raw = document("oops", step(tool_calls=[5, call()], metrics=[], timestamp=7, mine=1), subagent_trajectories={})
    root = parse_atif(encoded(raw)).document
    bad, good = root.steps
    assert (bad.raw, bad.error, bad.message, bad.to_json()) == ("oops", "not a JSON object", None, '"oops"')
    assert (good.error, good.unknown, good.mistyped, good.timestamp) == (None, {"mine": 1}, {"timestamp": 7}, None)
    assert [each.function_name for each in good.tool_calls] == [None, "run"]
    assert good.metrics.error
    assert root.mistyped == {"subagent_trajectories": {}}
    with pytest.raises(AttributeError):
        _ = good.mesage


def test_counts_are_read_leniently_and_kept_as_written():
    raw = document(step(metrics={"prompt_tokens": 12.0, "completion_tokens": "12", "cost_usd": "0.5"}))
    metrics = parse_atif(encoded(raw)).document.steps[0].metrics
    assert repr((metrics.prompt_tokens, metrics.completion_tokens, metrics.cost_usd)) == "(12, 12, 0.5)"
    assert metrics.to_json() == '{"prompt_tokens":12.0,"completion_tokens":"12","cost_usd":"0.5"}'


@pytest.mark.parametrize(
    ("raw", "count", "number"),
    [
        (12, 12, 12),
        ("12.0", 12, 12),
        ("1e3", 1000, 1000),
        (1.5, None, 1.5),
        *((raw, None, None) for raw in (None, True, "", "x", "NaN", "sNaN", "1e999999999", [1])),
    ],
)
def test_lenient_numbers(raw, count, number):
    assert (read_int(raw), read_float(raw)) == (count, number)


def test_content_text_joins_the_text_parts():
    parts = [{"type": "text", "text": "a"}, {"type": "image"}, 4, {"type": "text", "text": "b"}]
    steps = parse_atif(encoded(document(step(message=parts), step(message=""), step(message=None)))).document.steps
    assert [content_text(each.message) for each in steps] == ["a\nb", "", ""]
    assert [each.message for each in steps[1:]] == ["", None]


@pytest.mark.parametrize(
    ("parsed", "rest", "value", "in_step", "members"),
    [
        ("{", "", {}, False, ()),
        ('{"a": "é"', ', "no', {"a": "é"}, False, ()),
        ('\ufeff{"a": 1', ', "notes": "ab', {"a": 1}, False, ("notes",)),
        ("{", '"a": 12', {}, False, ("a",)),
        ("{", '"a": 12.', {}, False, ("a",)),
        ('{"steps": [{}', ", ", {"steps": [{}]}, False, ("steps",)),
        ('{"steps": [{}', ', {"mess', {"steps": [{}]}, True, ("steps",)),
        ('{"steps": [{}', ", {oops}, {}]}", {"steps": [{}]}, True, ("steps",)),
        ('{"steps": [{}]', ', "extra": {"a": 1', {"steps": [{}]}, False, ("extra",)),
        ('{"steps": []}', ' left over"}', {"steps": []}, False, ()),
    ],
)
def test_a_cut_is_reported(parsed, rest, value, in_step, members):
    file = parse_atif(parsed + rest)
    assert file.document.raw == value
    assert (file.cut.at, file.cut.step, file.cut.members) == (len(parsed.encode()), in_step, members)


def test_a_cut_at_any_byte_keeps_exactly_the_steps_before_it():
    whole = rich()
    data = json.dumps(whole, ensure_ascii=False).encode()
    texts = [json.dumps(each, ensure_ascii=False).encode() for each in whole["steps"]]
    for size in range(1, len(data)):
        file = parse_atif(data[:size])
        assert file.cut.at <= size
        assert file.document.raw.get("steps", []) == [json.loads(text) for text in texts if text in data[:size]]
        assert all(whole[name] == value for name, value in file.document.raw.items() if name != "steps")


@pytest.mark.parametrize("data", [b"", b" ", b"[{}]", b"null", b'"x"', b"{oops", b"\xff\xfe{\0"])
def test_what_is_no_object_is_refused(data):
    with pytest.raises(Rejected, match="invalid_document: not a JSON object"):
        parse_atif(data)


def test_limits(tmp_path, monkeypatch):
    with open(tmp_path / "big.json", "wb") as sparse:
        sparse.truncate(MAX_SIZE + 1)
    with pytest.raises(Rejected, match=r"record_too_large: .*big\.json"):
        read_atif(tmp_path / "big.json")
    for opener in (b"[", b'["]",'):
        with pytest.raises(Rejected) as refusal:
            parse_atif(b'{"a":' + opener * 100_000)
        assert refusal.value.reason is Reason.NESTING_TOO_DEEP
    monkeypatch.setattr(syntax, "MAX_SIZE", 10)
    with pytest.raises(Rejected, match="record_too_large"):
        read_atif(io.BytesIO(encoded(rich())))


def test_units_count_roots_and_steps_readable_or_not():
    child = document(step(), None, subagent_trajectories=[document(step())])
    data = encoded({"subagent_trajectories": [child, None, 5]} | document(step(), 7, step()))
    assert parse_atif(data).units == 4 + 3 + 2 + 1 + 1
    assert parse_atif(data[:-5]).units == parse_atif(data).units


def test_named_files_come_in_order_without_urls(tmp_path):
    single = step(observation=observed({"subagent_trajectory_ref": {"trajectory_path": "/abs/../one.json"}}))
    refs = [{"trajectory_path": "x/../b.json"}, {"trajectory_path": "s3://b/k.json"}, {"session_id": "s"}, None]
    raw = document(delegating(*refs), subagent_trajectories=[document(single)], continued_trajectory_ref="./next.json")
    (tmp_path / "t.json").write_bytes(encoded(raw))
    file = read_atif(tmp_path / "t.json")
    assert file.named_files("job") == ["job/next.json", "job/b.json", "/one.json"]
    assert file.named_files()[0] == str(tmp_path / "next.json")


@pytest.mark.parametrize(
    ("data", "version"),
    [
        (b'\xef\xbb\xbf {"schema_version": "ATIF-v9.9" oops', "ATIF-v9.9"),
        (encoded({"steps": [step(message="x" * 200_000)], "schema_version": "ATIF-v1.2"}), "ATIF-v1.2"),
        (b'{"config": {"schema_version": "ATIF-v1.7"}}', None),
        (b'{"schema_version": "1.0", "a": "ATIF-v1.7"}', None),
        (b'{"schema_version": "ATIF-v1.', None),
        (b'[{"schema_version": "ATIF-v1.7"}]', None),
        (b"", None),
    ],
    ids=range(7),
)
def test_probe(data, version, tmp_path):
    (tmp_path / "t").write_bytes(data)
    assert [probe_atif(source) for source in (data, io.BytesIO(data), tmp_path / "t")] == [version] * 3


def test_find_lists_the_atif_files_of_a_folder(tmp_path):
    (tmp_path / "job/trial").mkdir(parents=True)
    for name in ("job/trial/trajectory.json", "b.json", "c.txt"):
        (tmp_path / name).write_bytes(encoded(rich()))
    (tmp_path / "job/result.json").write_text("{}")
    (tmp_path / "job/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.json")
    assert find_atif(tmp_path) == [tmp_path / "b.json", tmp_path / "job/trial/trajectory.json"]
    assert find_atif(tmp_path / "job/result.json") == [tmp_path / "job/result.json"]
    assert probe_atif(tmp_path / "absent") is None
    with pytest.raises(FileNotFoundError):
        find_atif(tmp_path / "absent")


def test_to_trajectory_counts_the_cut_and_warns(warnings):
    text = json.dumps(document(step(extra={"n": 1.5}), step())).replace("1.5", "1.50")
    trajectory = parse_atif(text[:-5]).to_trajectory()
    assert trajectory.losses == {Loss.DOCUMENT_CUT: 1}
    assert type(trajectory.steps[0].extra["n"]) is float
    assert [message.split()[0] for message in warnings] == ["document_cut"]
