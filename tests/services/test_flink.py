"""Flink inside the job server's own process, with the Python steps in the command's."""

import json
import subprocess
import sys

import pytest

from tests.job import dumps
from tests.joining import chats
from tests.scores.test_files import SCORED, scored_night, scores_in
from tests.services.conftest import FORMATS
from tests.services.servers import assert_same_run, events, installed


@pytest.fixture
def flink():
    jar = installed("SPANLOOM_TEST_FLINK_JAR")
    return ["--runner=flink", "--workers=2", "--", "--flink_master=[local]", f"--flink_job_server_jar={jar}"]


def test_the_rows_and_counters_are_those_of_the_direct_runner(flink, corpus, tmp_path):
    done = dumps.spanloom("convert", corpus.folder, "--out", tmp_path, "--to", ",".join(FORMATS), *flink)
    assert done.returncode == 0, done.stderr
    assert_same_run(tmp_path, corpus.direct)
    manifest, counters = (
        json.loads((tmp_path / "manifest.json").read_bytes()),
        events(done.stderr)["finished"]["counters"],
    )
    assert sum(entry["path"].startswith("chat/") for entry in manifest["files"]) == 2
    assert counters["traces_converted"] == manifest["counts"]["traces_converted"]
    losses = {name.removeprefix("loss_"): count for name, count in counters.items() if name.startswith("loss_")}
    assert losses == manifest["losses"]["chat"] != {}


def test_joined_rows_and_their_splits_are_those_of_the_direct_runner(flink, tmp_path):
    dump = dumps.write(tmp_path / "in.jsonl", [span for spans in chats.week() for span in spans])
    options = ["--to=chat,openai-sft,trl", "--where=scores.good > 0", "--split=validation=0.3", "--redact"]
    for out, runner in (("direct", []), ("flink", flink)):
        done = dumps.spanloom("convert", dump, "--out", tmp_path / out, *options, *runner)
        assert done.returncode == 0, done.stderr
    assert_same_run(tmp_path / "flink", tmp_path / "direct")
    assert {row["reason"] for row in dumps.rows(tmp_path / "flink", "excluded")} >= {"superseded", "duplicate"}


def test_a_failed_job_exits_with_1_and_its_cause(flink, tmp_path):
    dump = dumps.write(tmp_path / "in.jsonl", dumps.traces(1))
    script = (
        "import spanloom_beam.cli as cli, spanloom_beam.write.shards as shards\n"
        "def full(*_): raise OSError(28, 'No space left on device')\n"
        "shards.ShardWriter.write = full\n"
        "cli.run()"
    )
    command = [sys.executable, "-c", script, "convert", dump, "--out", tmp_path / "out", *flink]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 1, done.stderr
    cause = events(done.stderr)["failed, and nothing was published"]["cause"]
    assert cause == "Flink: OSError: [Errno 28] No space left on device"
    assert not (tmp_path / "out").exists()


def test_an_option_that_flink_does_not_know_exits_with_2(flink, tmp_path):
    dump = dumps.write(tmp_path / "in.jsonl", dumps.traces(1))
    options = ["--number_of_execution_retries=1", "--paralelism=3"]
    done = dumps.spanloom("convert", dump, "--out", tmp_path / "out", *flink, *options)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "spanloom: Beam has no option --paralelism")


def test_scores_from_files_reach_their_traces(flink, tmp_path):
    dump, files = scored_night(tmp_path)
    direct = dumps.convert(dump, tmp_path / "direct", scores=files)
    done = dumps.spanloom("convert", dump, "--out", tmp_path / "flink", *(f"--scores={path}" for path in files), *flink)
    assert done.returncode == 0, done.stderr
    assert scores_in(tmp_path / "flink") == SCORED
    assert dumps.lines(tmp_path / "flink") == dumps.lines(tmp_path / "direct")
    assert json.loads((tmp_path / "flink" / "manifest.json").read_bytes())["counts"] == direct["counts"]
