import argparse
import subprocess
import sys
from ast import literal_eval
from importlib.util import find_spec

import pytest

from spanloom.signals import TAG_NAMES, Thresholds
from spanloom_beam.cli import main
from spanloom_beam.cli.commands import convert
from spanloom_beam.config import load_config
from spanloom_beam.errors import UsageError

from .dumps import ANSWER, ASK, Output, calls, conversation, looping, result, says, with_subagent, write

THREE = [*conversation("plain", ASK, ANSWER), *looping("loop"), *with_subagent("subagent")]


def test_tags_are_on_rows_and_in_the_manifest(night):
    mains = [row for row in night.rows("chat") if row["kind"] == "main"]
    assert [row["trace_id"] for row in mains if row["tags"]["tool_loop"]] == ["loop"]
    for tag in TAG_NAMES:
        verdicts = [row["tags"][tag] for row in mains]
        expected = {"fired": verdicts.count(True), "clear": verdicts.count(False), "inconclusive": verdicts.count(None)}
        assert night.manifest["tags"][tag] == expected
    assert night.main("responses", "loop")["tags"] == night.main("chat", "loop")["tags"]


def test_there_are_none_unless_asked_for(tmp_path):
    output = Output(tmp_path, THREE)
    assert "tags" not in output.manifest
    assert "tags" not in output.main("chat", "loop")


@pytest.mark.parametrize(
    ("wanted", "kept"),
    [
        ({"tags": ["tool_loop", "stalled"]}, ["loop"]),
        ({"without_tags": ["tool_loop", "long_autonomous_run"]}, ["plain", "subagent", "subagent"]),
    ],
)
def test_filtering(tmp_path, wanted, kept):
    output = Output(tmp_path, THREE, filter=wanted)
    assert sorted(row["trace_id"] for row in output.rows("chat")) == kept
    assert output.manifest["counts"]["traces_filtered"] == 3 - len(set(kept))


def test_redaction_does_not_make_a_loop(tmp_path):
    turns = [
        message
        for n in range(3)
        for message in (says("assistant", calls({"to": f"{n}@example.com"}, call_id=f"c{n}")), result(call_id=f"c{n}"))
    ]
    output = Output(tmp_path, conversation("t", ASK, *turns, ANSWER), tags=True, redact=True)
    assert not output.main("chat", "t")["tags"]["tool_loop"]


def test_the_flags_reach_the_config():
    convert.add_arguments(parser := argparse.ArgumentParser())
    flags = "--with-tag stalled --without-tag tool_loop,error_heavy --reasoning --redact-pattern x"
    config = load_config(None, convert.flags_of(parser.parse_args(flags.split())))
    assert (config.filter.tags, config.filter.without_tags) == (["stalled"], ["tool_loop", "error_heavy"])
    assert config.tags and config.redact and config.trl.reasoning


@pytest.mark.parametrize(
    ("flags", "said"),
    [({"filter": {"tags": ["loops"]}}, "not one of long_autonomous_run"), ({"thresholds": "no.toml"}, "read no.toml")],
)
def test_wrong_options_are_named(flags, said):
    with pytest.raises(UsageError, match=said):
        load_config(None, flags)


def test_calibrated_thresholds_decide_the_tags(tmp_path, capsys):
    spans = [span for n in range(30) for span in looping(f"t{n}", times=1 + (n == 0))]
    dump, file, config = write(tmp_path / "spans.jsonl", spans), tmp_path / "own.toml", tmp_path / "nightly.toml"
    config.write_text(f"inputs = ['{dump}']\nthresholds = '{file}'\nfilter.tags = ['stalled']")
    command = ["calibrate", "--config", str(config), "--out", str(file)]
    assert main(command) == 0
    assert "30 traces measured" in capsys.readouterr().err
    assert Thresholds.load(file).max_autonomous_steps == 3
    assert main(command) == 2
    assert main(["calibrate", dump, "--workers", "2"]) == 0
    assert capsys.readouterr().out == file.read_text()

    output = Output(tmp_path, spans, thresholds=str(file))
    assert [row["trace_id"] for row in output.rows("chat") if row["tags"]["long_autonomous_run"]] == ["t0"]
    assert output.manifest["options"]["thresholds"]["max_autonomous_steps"] == 3


def test_calibrating_on_nothing_writes_nothing(tmp_path):
    dump = write(tmp_path / "spans.jsonl", THREE)
    assert main(["calibrate", dump, "--agent", "nobody", "--out", str(tmp_path / "own.toml")]) == 1
    assert not (tmp_path / "own.toml").exists()


def test_a_worker_imports_nothing_that_only_some_runs_need():
    unwanted = "{'apache_beam', 'pyarrow', 're2', 'spanloom.outputs.trl', 'spanloom.outputs.parquet'}"
    code = f"import sys, spanloom_beam.job as job; job.Config(); assert not {unwanted} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(map(find_spec, literal_eval(unwanted)))  # A module that was renamed would never be found imported.
