"""The real command, killed part-way and run again."""

import json
import os
import signal
import subprocess
import sys

import pytest

from spanloom_beam.pull import dump
from tests.job import dumps
from tests.pull.orq_server import error, passing_faults
from tests.pull.pulled import ids_of, spans_in

EAGER = """
from spanloom_beam import cli
from spanloom_beam.pull import client, dump
client._backoff = lambda failures: 0.001
dump._CHECKPOINT_SECONDS, dump._PART_BYTES = 0.01, 20_000
cli.run()
"""
"""The command with short waits and small files, so that a short pull passes many checkpoints."""


def pull_until(orq, out, *, spans, sending=signal.SIGKILL):
    """Send a signal when the server has been asked for so many more spans."""
    usual, last = orq.fault, orq.calls["span"] + spans
    flags = ["pull", "--date", "2026-12-01", "--out", out, "--host", orq.url, "--rate", "inf"]
    with subprocess.Popen([sys.executable, "-c", EAGER, *flags], stdout=subprocess.PIPE, text=True) as process:

        def fault(call, answer):
            if call.route == "span" and orq.calls["span"] == last:
                os.kill(process.pid, sending)
            return usual(call, answer)

        orq.fault = fault
        text = process.communicate(timeout=120)[0]
    orq.fault = usual
    return process.returncode, text


def test_a_killed_pull_shows_nothing_and_resumes(orq, pull, out):
    spans = dumps.traces(150, turns=4)
    orq.add(spans)
    orq.fault = passing_faults(0.05)
    assert pull_until(orq, out, spans=200)[0] == -signal.SIGKILL
    code, text = pull_until(orq, out, spans=200, sending=signal.SIGTERM)
    assert (code, spans_in(out)) == (1, [])
    assert "the same command resumes" in text
    orq.calls.clear()
    assert pull().code == 0
    assert spans_in(out) == ids_of(spans)
    assert orq.calls["span"] < len(spans) - 100


@pytest.mark.parametrize(
    "damage",
    [
        lambda part: part.write_bytes(part.read_bytes() + b"\x28\xb5\x2f\xfd half a frame"),
        lambda part: part.with_name("part-0002.jsonl.zst").write_bytes(b"\x28\xb5"),
        lambda part: part.write_bytes(part.read_bytes()[:-5]),
        lambda part: part.unlink(),
        lambda part: (part.parents[1] / dump.INDEX).unlink(),
    ],
    ids=["unrecorded end", "unrecorded file", "cut file", "lost file", "lost index"],
)
def test_what_a_kill_or_a_power_cut_can_leave_is_put_right(orq, pull, out, damage):
    orq.add(dumps.traces(3))
    orq.fault = lambda call, answer: error(401) if call.trace_id == "t0002" else None
    pull("--concurrency", 1)
    damage(out / ".2026-12-01.1/part-0001.jsonl.zst")
    orq.fault = lambda call, answer: None
    assert pull().code == 0
    assert spans_in(out) == ids_of(dumps.traces(3))


def test_a_generated_night_is_right_after_faults_and_kills(orq, pull, out, tmp_path, shared):
    subprocess.run([sys.executable, shared / "tools/make_dump.py", tmp_path, "--traces=120"], check=True)
    spans = [json.loads(line) for path in (tmp_path / "spans").iterdir() for line in path.read_bytes().splitlines()]
    orq.add(spans)
    orq.page_size, orq.fault = 10, passing_faults(0.05)
    for _ in range(2):
        assert pull_until(orq, out, spans=150)[0] == -signal.SIGKILL
    assert pull().code == 0
    assert spans_in(out) == ids_of(spans)
    dumps.convert(out, tmp_path / "night")
    subprocess.run([sys.executable, shared / "tools/check.py", "expected.jsonl", "night"], cwd=tmp_path, check=True)
