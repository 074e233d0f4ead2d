"""`--scores`: the reader, and the job that brings each score to its trace."""

import gzip
import io
import json

import pytest

from spanloom.errors import Rejected
from spanloom_beam.cli import main
from spanloom_beam.scores.files import BadLine, read_scores
from tests.job import dumps

CLEAN = [("t1", False, "tone", 0.85), ("s1", True, "thumb", "up"), ("t2", False, "safe", True)]
CSV = "trace_id,session_id,name,value\nt1,,tone,0.85\n,s1,thumb,up\nt2,,safe,true\n"
JSONL = """{"trace_id": "t1", "session_id": "s0", "name": "tone", "value": 0.85}

{"trace_id": null, "session_id": "s1", "name": "thumb", "value": "up"}
{"trace_id": "t2", "name": "safe", "value": true}"""


def read(data):
    lines = read_scores(io.BufferedReader(io.BytesIO(data if isinstance(data, bytes) else data.encode())))
    return [
        (line.number, line.fault.detail)
        if isinstance(line, BadLine)
        else (line.key, line.is_session, line.score.name, line.score.value)
        for line in lines
    ]


@pytest.mark.parametrize(
    "data",
    [
        CSV,
        JSONL,
        "\ufeff" + JSONL.replace("\n", "\r\n"),
        pytest.param(gzip.compress(CSV.encode()), id="gzipped"),  # Its bytes hold the time, so they cannot be its id.
        CSV.replace("\n", "\r"),
        CSV.replace(",", "\t").replace("0.85", "85%"),
        "\ufeffsep=;\r\n" + CSV.replace(",", ";").replace("0.85", "0,85").replace("true", "TRUE") + ";;;\r\n",
        'Week 49\n\n"Trace ID", sessionId, Name, Value, Note\nt1,,tone, 0.85,"a\nb"\n,s1,thumb,up\nt2,,safe,True',
    ],
)
def test_a_file_as_people_save_it(data):
    assert read(data) == CLEAN


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b",tone,1", "neither a trace_id nor"),
        (b"t,,1", "no name"),
        (b"t,tone,", "value is missing"),
        (b"t,tone,NaN", "not a finite number"),
        (b"t,tone,#DIV/0!", "spreadsheet's error"),
        (b't,tone,"1,234"', "more than one way"),
        (b"t,tone,1,01/02/2026", "neither ISO 8601"),
        (b"t,tone,0,85,", "neither ISO 8601"),
        (b"t,tone,1,,extra", "more cells"),
        (b"1.23457E+31,tone,1", "rounded the id"),
        (b"t,tone,tr\xe8s bien", "not UTF-8"),
        (b't,"to"ne,1', "not valid CSV"),
    ],
)
def test_a_bad_line_costs_only_itself(line, cause):
    (number, detail), good = read(b"trace_id,name,value,time\n" + line + b"\nt1,tone,0.85\n")
    assert (number, cause in detail, good) == (2, True, CLEAN[0])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("id,score\nt,1\n", "with the columns"),
        ("trace_id,name,value,value\n", "twice"),
        ('[{"trace_id": "t"}]', "JSON array"),
        (CSV.encode("utf-16"), "UTF-16"),
        (gzip.compress(CSV.encode())[:-9], "ends early"),
        (b"x" * (2 << 20), "has over"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_says_why(data, cause):
    with pytest.raises(Rejected, match=cause):
        read(data)


def scored_night(folder):
    """Three traces, two of them in one session, and two files of scores."""
    spans = [span for name in "ab" for span in dumps.trace(name, **{"session.id": "chat"})] + dumps.trace("c")
    late = [
        {"trace_id": "a", "name": "tone", "value": 0.9},
        {"trace_id": "c", "name": "fit", "value": 2, "time": "2026-12-03T00:00:00Z"},
        {"trace_id": "c", "name": "fit", "value": 1, "time": "2026-12-03T04:00:00+05:30"},
        {"trace_id": "gone", "name": "tone", "value": 1},
    ]
    early = b"trace_id,session_id,name,value\na,,tone,0.1\n,chat,tone,0.5\n,nobody,tone,1\n,chat,thumb,up\n"
    files = dumps.write(folder / "early.csv", early), dumps.write(folder / "late.jsonl", late)
    return dumps.write(folder / "spans.jsonl", spans), list(map(str, files))


SCORED = {"a": {"thumb": "up", "tone": 0.9}, "b": {"thumb": "up", "tone": 0.5}, "c": {"fit": 2}}


def scores_in(out):
    return {row["trace_id"]: row["scores"] for row in dumps.rows(out)}


def test_scores_reach_their_traces_from_spans_and_from_an_earlier_run(tmp_path):
    dump, files = scored_night(tmp_path)
    counts = dumps.convert(dump, tmp_path / "direct", scores=files, workers=2)["counts"]
    assert scores_in(tmp_path / "direct") == SCORED
    assert (counts["traces"], counts["scores_read"], counts["scores_unmatched"]) == (3, 8, 2)
    dumps.convert(dump, tmp_path / "night")
    dumps.convert(tmp_path / "night", tmp_path / "again", scores=files, **{"from": "chat"})
    assert dumps.lines(tmp_path / "again") == dumps.lines(tmp_path / "direct")


def test_a_changed_file_of_scores_refreshes_the_run_and_a_bad_line_fails_a_gate(tmp_path):
    dump = dumps.write(tmp_path / "spans.jsonl", dumps.trace("a"))
    file = dumps.write(tmp_path / "thumbs.csv", b"trace_id,name,value\n")
    dumps.convert(dump, tmp_path / "out", scores=[str(file)], refresh=True)
    file.write_text("trace_id,name,value\na,thumb,down\na,tone\n")
    manifest = dumps.convert(dump, tmp_path / "out", scores=[str(file)], refresh=True, force=True)
    assert scores_in(tmp_path / "out") == {"a": {"thumb": "down"}}
    (rejection,) = dumps.rows(tmp_path / "out", "rejected")
    assert (rejection["reason"], rejection["source"], rejection["line"]) == ("invalid_score", str(file), 3)
    assert dumps.gates(manifest) == ["max_unreadable_records"]


def test_the_command_selects_shows_and_reports(tmp_path, capsys):
    dump, files = scored_night(tmp_path)
    out = tmp_path / "out"
    given = ["convert", dump, "--out", out, "--scores", files[0], "--scores", files[1]]
    assert dumps.spanloom(*given, "--where", "scores.tone >").returncode == 2
    assert dumps.spanloom(*given, "--scores", tmp_path / "absent.csv").returncode == 2
    assert not out.exists()
    done = dumps.spanloom(*given, "--where", "scores.tone >= 0.8 or scores.tnoe > 0", "--attribute", "app.usr")
    assert list(scores_in(out)) == ["a"]
    assert "No trace has:  scores.tnoe, attributes.app.usr\n" in done.stdout
    assert json.loads((out / "manifest.json").read_text())["filtered"] == {"where": 2}
    assert main(["show", "a", str(out)]) == main(["report", str(out), "--out", str(tmp_path / "r.html")]) == 0
    shown, page = capsys.readouterr().out, (tmp_path / "r.html").read_text()
    assert "scores thumb = up, tone = 0.9" in shown
    assert "no longer convert" not in shown
    assert all(text in page for text in ("Mean 0.9", "8 read, of which 2 match no trace", "scores.tnoe"))
