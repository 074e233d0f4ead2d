"""What the commands print is true, and reads well, for the smallest input too."""

import re

import pytest

from spanloom_beam import Config
from spanloom_beam.cli import main
from spanloom_beam.cli.summary import summary
from spanloom_beam.wording import counted
from tests.cases.build import answer, call, user
from tests.job import dumps


def asked(number, model):
    attributes = {"gen_ai.request.model": model}
    history = [user("Hi."), answer("Hello."), user("Bye.")][: 2 * number + 1]
    reply = answer(["Hello.", "Goodbye."][number])
    return call(f"c{number}", 2 * number, history, reply, attributes=attributes) | {"trace_id": "t"}


@pytest.fixture
def dump(tmp_path):
    return dumps.write(tmp_path / "in" / "a.jsonl", [asked(0, "small")])


def test_only_one_is_singular():
    assert [counted(number, "row") for number in (0, 1, 1001)] == ["0 rows", "1 row", "1,001 rows"]


def test_one_of_everything_is_printed_in_the_singular(tmp_path, dump, capsys):
    dumps.write(tmp_path / "in" / "a.png", b"\x89PNG\r\n" + bytes(99))
    scores = dumps.write(tmp_path / "scores.csv", b"trace_id,name,value\nabsent,tone,1\n")
    out = tmp_path / "out"
    manifest = dumps.convert(tmp_path / "in", out, to=["trl"], scores=[str(scores)], split={"test": 1})
    printed = summary(manifest, Config(scores=[str(scores)]))
    assert "from 1 record in 1 file; 1 other file skipped" in printed
    assert main(["calibrate", str(dump), "--workers", "1"]) == main(["report", str(out)]) == 0
    printed += "".join(capsys.readouterr()) + (out / "report.html").read_text()
    assert all(text in printed for text in ("1 trace measured", "1 turn taught", "1 row in test", "1 matches no"))
    assert re.findall(r"\b1 (?:(?:trace|record|file|turn|row)s|match)\b|\(s\)", printed) == []


@pytest.mark.parametrize(
    ("shares", "empty"), [({"validation": 1e-6}, ["validation"]), ({"test": 1 - 1e-6}, ["train"]), ({"test": 1}, [])]
)
def test_the_summary_names_a_split_that_got_no_rows(tmp_path, dump, shares, empty):
    printed = summary(dumps.convert(dump, tmp_path / "out", split=shares), Config())
    assert re.findall(r"there is no folder chat/(\w+)", printed) == empty
    assert not any((tmp_path / "out" / "chat" / split).exists() for split in empty)


def test_the_help_says_which_model_the_filter_compares(tmp_path, capsys):
    dump = dumps.write(tmp_path / "a.jsonl", [asked(0, "small"), asked(1, "large")])
    for model, kept in (("small", 0), ("large", 1)):
        assert dumps.convert(dump, tmp_path / model, filter={"models": [model]})["counts"]["traces_converted"] == kept
    with pytest.raises(SystemExit):
        main(["convert", "--help"])
    assert "whose main conversation's last call used this model" in " ".join(capsys.readouterr().out.split())
