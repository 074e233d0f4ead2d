import gzip

import pytest

from spanloom import check_atif
from spanloom_beam.cli import main
from spanloom_beam.terminal import plain
from tests.atif_reader.documents import AUDIO, call, delegating, document, encoded, observed, rich, step
from tests.job import dumps

ONE_REFERENCE = step(observation=observed({"subagent_trajectory_ref": {"session_id": "s"}}))
REF = "steps[0].observation.results[0].subagent_trajectory_ref"


@pytest.mark.parametrize(
    ("raw", "paths"),
    [
        (rich(), []),
        (rich() | {"subagent_trajectories": [document(step("user", [AUDIO]), trajectory_id="kid")]}, []),
        (document(ONE_REFERENCE, version="ATIF-v1.0"), []),
        (document(ONE_REFERENCE), [REF]),
        (document(delegating({"session_id": "s"}), version="ATIF-v1.6"), []),
        (document(delegating({"session_id": "s"})), [f"{REF}[0]"]),
        (document(step(), version=None), ["schema_version"]),
        (document(step(), version="SECRET"), ["schema_version"]),
        (document(step("user", [AUDIO])), ["steps[0].message[0]"]),
        (document(step(tool_calls=[call(arguments="SECRET")])), ["steps[0].tool_calls[0].arguments"]),
        (document(step(timestamp="SECRET"), "SECRET"), ["steps[0].timestamp", "steps[1]"]),
        (document(step(message=5, odd="SECRET")), ["steps[0].message", "steps[0].odd"]),
        (
            document(step(message=[{"type": "image", "source": {"media_type": "image/png"}}])),
            ["steps[0].message[0].source.path"],
        ),
        (document(step(message=[{"type": "SECRET"}])), ["steps[0].message[0].type"]),
        (document(step("user", model_name="m")), ["steps[0]"]),
        (document(step(extra={"n": float("nan")}, message="\ud800")), ["steps[0].message", "steps[0].extra.n"]),
        (
            document(step(), subagent_trajectories=[document(step(), agent={"name": "a"})]),
            ["subagent_trajectories[0].agent.version"],
        ),
    ],
)
def test_faults_name_their_field_and_quote_no_content(raw, paths):
    faults = check_atif(encoded(raw))
    assert [fault.path for fault in faults] == paths
    assert "SECRET" not in str(faults)


def test_a_cut_is_one_fault():
    (fault,) = check_atif(encoded({"schema_version": "ATIF-v1.7", "steps": [step()]})[:-5])
    assert str(fault).startswith("steps[0]: the JSON is cut or damaged after byte 30 ")


def run(capsys, *paths):
    status = main(["validate", *map(str, paths)])
    out, err = capsys.readouterr()
    return status, (out + err).splitlines()


def test_a_folder_is_searched_for_documents_and_lines_of_them(tmp_path, capsys):
    (tmp_path / "a.json").write_bytes(encoded(rich()))
    (tmp_path / "manifest.json").write_text("{}")
    (tmp_path / "chat.jsonl").write_text('{"messages": []}\n')
    (tmp_path / "part.jsonl.gz").write_bytes(gzip.compress((encoded(rich()) + b"\n") * 2))
    assert run(capsys, tmp_path, tmp_path / "a.json") == (0, ["3 valid, 0 invalid"])

    bad = document(step(tool_calls=[call(arguments=[])]))
    (tmp_path / "part.jsonl").write_bytes(b"\n".join([encoded(rich()), b"", encoded(bad)]))
    (tmp_path / "part.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    (tmp_path / "trajectory.json").touch()
    assert run(capsys, tmp_path) == (
        1,
        [
            f"{tmp_path}/part.jsonl:3: steps[0].tool_calls[0].arguments: should be an object",
            f"{tmp_path}/part.jsonl.zst: The archive is cut short. What precedes the cut was read.",
            f"{tmp_path}/trajectory.json: not a JSON object",
            "4 valid, 3 invalid",
        ],
    )


def test_nothing_to_check_is_a_wrong_call(tmp_path, capsys):
    (tmp_path / "notes.json").write_text("{}")
    assert run(capsys, tmp_path) == (2, [f"spanloom: no ATIF document found in {tmp_path}"])
    assert run(capsys, tmp_path / "x") == (2, [f"spanloom: no input matches {tmp_path}/x"])


ONE, TWO = (encoded(document(step("user"), step(), session_id=name)) for name in "ab")


@pytest.mark.parametrize(
    ("name", "data", "count"),
    [
        ("array.json", b"[%s,\n%s]" % (ONE, TWO), 2),
        ("lines.json", ONE + b"\n" + TWO, 2),
        ("marked.jsonl", b"\xef\xbb\xbf" + ONE + b"\r\n" + TWO, 2),
        ("marked.json", b"\xef\xbb\xbf" + ONE, 1),
        ("lines.gzip", gzip.compress(ONE + b"\n" + TWO), 2),
        ("compressed.json", gzip.compress(ONE), 1),
        ("plain.json.gz", ONE, 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_convert_reads_is_valid(tmp_path, capsys, name, data, count):
    path = dumps.write(tmp_path / "in" / name, data)
    manifest = dumps.convert(path, tmp_path / "out", **{"from": "atif", "to": ["atif-files"]})
    assert manifest["counts"]["traces_converted"] == count
    for given in (path, tmp_path / "out"):
        assert run(capsys, given) == (0, [f"{count} valid, 0 invalid"])


def test_names_cannot_drive_the_terminal(tmp_path, capsys):
    path = tmp_path / "a\x1b[2J.json"
    path.write_bytes(encoded(document(step(), **{"x\n\u202e": 1})))
    assert run(capsys, path)[1][0].startswith(rf"{tmp_path}/a\x1b[2J.json: x\n\u202e: is not a member")


def test_plain():
    assert plain("é 日本 👩\u200d💻 \\n\xa0") == "é 日本 👩\u200d💻 \\n\xa0"
    assert plain("\x07\x7f\x9b\u2066\u2028\udcff\U000e0041\n") == r"\x07\x7f\x9b\u2066\u2028\udcff\U000e0041\n"
    assert plain("a\r\n\tb", keep_newlines=True) == "a\\r\n\tb"
