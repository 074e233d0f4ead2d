"""Ranges of days, `--refresh`, and the guard that keeps a good run from being replaced by a worse one."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from spanloom_beam import Config, Run, open_pipeline
from spanloom_beam.cli import converting, main
from spanloom_beam.errors import RunFailed, UsageError
from spanloom_beam.job import build
from spanloom_beam.runners.local import SharedPool
from spanloom_beam.write import replacing
from tests.job import dumps
from tests.job.dumps import START, conversations, files_in, listed, said, trace, traces, write

NEIGHBOURS = ["dumps/{date-1}", "dumps/{date}", "dumps/{date+1}"]


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    """The command, in this process and in `tmp_path`. It returns the exit code and what was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(converting.progress, "log_to_stderr", lambda *_, **__: None)
    handlers = {number: signal.getsignal(number) for number in converting._SIGNALS}

    def run(*arguments):
        code = main(["convert", "--workers=1", *map(str, arguments)])
        return code, "".join(capsys.readouterr())

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


def day(number):
    return (START + timedelta(days=number)).date().isoformat()


def write_day(root, number, spans=None):
    spans = spans or trace(f"day {number}", start=START + timedelta(days=number))
    return write(root / "dumps" / day(number) / "spans.jsonl", spans)


def states(printed):
    return [line.split(":")[0].split("  ", 1)[1] for line in printed.splitlines()]


@pytest.mark.parametrize(
    ("data", "options", "said_why"),
    [
        (None, {"filter": {"agents": ["mistyped"]}}, "fails gates.min_traces"),
        (b"", {}, "has 0 traces, under half of the earlier run's 10"),
        (None, {"filter": {"trace_ids": ["t0001"]}}, "has 1 trace, under half"),
        (dumps.jsonl(traces(4)), {}, "has 4 traces, under half"),
        (gzip.compress(dumps.jsonl(traces(10)))[:-4], {}, "fails gates.max_damaged_files"),
    ],
    ids=["mistyped agent", "empty dump", "one trace", "part of the dump", "cut file"],
)
def test_a_worse_run_replaces_a_finished_one_only_by_force(tmp_path, data, options, said_why):
    source, out = write(tmp_path / "in.jsonl", traces(10)), tmp_path / "out"
    earlier = dumps.convert(source, out)
    if data is not None:
        write(source, data)
    for replace in ("overwrite", "refresh"):
        with pytest.raises(RunFailed, match=f"left as it was: the new run .*{said_why}.*--force"):
            dumps.convert(source, out, **{replace: True}, **options)
        assert (files_in(out), len(dumps.rows(out))) == (listed(earlier), 10)
    with pytest.raises(UsageError, match="holds a finished run"):
        dumps.convert(source, out, force=True, **options)
    assert listed(dumps.convert(source, out, overwrite=True, force=True, **options)) == files_in(out) != listed(earlier)


def test_half_of_the_traces_and_a_gate_that_failed_before_are_no_worse(tmp_path):
    for count in (10, 5):
        source = write(tmp_path / "in.jsonl", dumps.jsonl(traces(count)) + b"{bad\n")
        manifest = dumps.convert(source, tmp_path / "out", overwrite=True)
        assert (manifest["counts"]["traces_converted"], bool(manifest["failed_gates"])) == (count, True)


@pytest.mark.parametrize("detached", [False, True])
def test_the_guard_holds_in_a_users_pipeline_and_in_a_job_that_publishes_itself(tmp_path, detached):
    source, out = write(tmp_path / "in.jsonl", traces(3)), tmp_path / "out"
    earlier = dumps.convert(source, out)
    config = Config(inputs=[str(source)], out=str(out), overwrite=True, filter={"trace_ids": ["t0000"]})
    with pytest.raises((RunFailed, RuntimeError), match="under half"), Run(config) as run:
        run.detached = detached
        with open_pipeline(config) as pipeline:
            build(pipeline, run)
        run.publish()
    assert files_in(out) == listed(earlier)


def test_refreshing_takes_in_late_spans_and_gives_each_trace_once_and_whole(convert, tmp_path):
    """Spans are filed by the day they arrive. Some traces cross midnight, and some have a span two days late."""
    arrivals = {number: [] for number in range(8)}
    expected = {}
    for number in range(5):
        noon = START + timedelta(days=number)
        plain, late = trace(f"plain {number}", start=noon), trace(f"late {number}", start=noon)
        crossing = trace(f"crossing {number}", start=noon + timedelta(hours=12, seconds=-3))
        arrivals[number] += [*plain, *late[:-1], *crossing[:-1]]
        arrivals[number + 1].append(crossing[-1])
        arrivals[number + 2].append(late[-1])
        expected[day(number)] = {
            name: said(name) for name in (f"{kind} {number}" for kind in ("plain", "late", "crossing"))
        }
    flags = ["--config", Path(__file__).parents[2] / "configs/nightly.toml", "--out", "nights/{date}", "--date"]
    for number in range(4):
        write_day(tmp_path, number, arrivals[number])
    code, printed = convert(*flags, f"{day(0)}..{day(3)}")
    assert (code, states(printed)) == (0, ["exit 0  published"] * 4)
    assert printed.endswith(f"no input for {day(4)}, {day(5)}, {day(6)}\n")
    assert conversations(tmp_path / "nights" / day(3)) != expected[day(3)]
    for number in range(4, 7):
        write_day(tmp_path, number, arrivals[number])
    code, printed = convert(*flags, f"{day(0)}..{day(4)}")
    assert (code, states(printed)) == (0, ["exit 0  unchanged"] + ["exit 0  published"] * 4)
    assert {night.name: conversations(night) for night in (tmp_path / "nights").iterdir()} == expected


def test_what_counts_as_a_change(convert, tmp_path, monkeypatch):
    source = write_day(tmp_path, 0)
    out = tmp_path / "night"

    def is_redone(*flags):
        code, printed = convert(*NEIGHBOURS, "--out", out, "--date", day(0), "--refresh", *flags)
        assert code == 0
        assert files_in(out) == listed(json.loads((out / "manifest.json").read_bytes()))
        return "left alone" not in printed

    assert is_redone()
    write(out / f"_spanloom-{'0' * 16}" / "lease", b"")
    assert not is_redone("--force", "--workers=2")
    write(source, source.read_bytes().replace(b"hears", b"heard"))
    assert is_redone()
    write_day(tmp_path, 1)
    assert is_redone()
    next((out / "chat").iterdir()).unlink()
    assert is_redone()
    assert is_redone("--overwrite")
    assert [is_redone("--redact-pattern", pattern) for pattern in ("one", "one", "two")] == [True, False, True]
    monkeypatch.setenv("SPANLOOM_REDACT_KEY", "another key")
    assert is_redone("--redact-pattern", "two")
    monkeypatch.setattr(replacing, "version", lambda _: "99")
    assert is_redone("--redact-pattern", "two")


def test_pruning_an_old_dump_does_not_cut_the_next_night(convert, tmp_path):
    for number in range(2):
        write_day(tmp_path, number)
    flags = [*NEIGHBOURS, "--out", "nights/{date}", "--refresh", "--date", f"{day(1)}..{day(1)}"]
    convert(*flags)
    shutil.rmtree(tmp_path / "dumps" / day(0))
    assert states(convert(*flags)[1]) == ["exit 0  unchanged"]
    write_day(tmp_path, 2)
    code, printed = convert(*flags)
    assert (code, f"the dump of {day(0)} is gone" in printed) == (1, True)
    assert states(convert(*flags, "--force")[1]) == ["exit 0  published"]


def test_an_unchanged_night_keeps_its_exit_code_and_costs_no_dump_and_no_beam(tmp_path):
    source = write(tmp_path / "dumps/in.jsonl", dumps.jsonl(trace("one")) + b"{bad\n")
    dumps.convert(source.parent, tmp_path / "out")
    script = """if True:
        import sys
        from spanloom_beam.cli import main
        opened = []
        sys.addaudithook(lambda event, given: event == "open" and "in.jsonl" in str(given[0]) and opened.append(given))
        print(main(sys.argv[1:]), opened, "apache_beam" in sys.modules)
    """
    call = [sys.executable, "-c", script, "convert", source.parent, "--out", tmp_path / "out", "--refresh"]
    assert subprocess.run(call, capture_output=True, text=True, check=True).stdout.endswith("\n3 [] False\n")


def test_a_range_goes_on_past_bad_days_on_the_same_workers(tmp_path):
    for number in (0, 1, 3, 4):
        write_day(tmp_path, number)
    dumps.convert(write(tmp_path / "more.jsonl", traces(3)), tmp_path / "nights" / day(1))
    write(tmp_path / "dumps" / day(3) / "cut.jsonl.gz", gzip.compress(dumps.jsonl(trace("cut")))[:-4])
    write(tmp_path / "c.toml", f'date = "{day(0)}..{day(4)}"\nout = "nights/{{date}}"\nrefresh = true'.encode())
    script = "import os, sys; os.register_at_fork(before=lambda: print('fork', 'apache_beam' in sys.modules)); "
    call = [sys.executable, "-c", script + "from spanloom_beam.cli import run; run()", "convert", "dumps/{date}"]
    done = subprocess.run([*call, "--config=c.toml", "--workers=2"], cwd=tmp_path, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert [line[:18] for line in lines[-5:]] == [f"{day(at)}  exit {code}" for at, code in enumerate((0, 1, 2, 3, 0))]
    assert (done.returncode, set(lines[:-5])) == (1, {"fork False"})
    assert conversations(tmp_path / "nights" / day(4)) == {"day 4": said("day 4")}


def test_a_day_that_loses_a_worker_does_not_fail_the_next():
    config = Config(workers=2)
    with closing(SharedPool()) as shared:
        with pytest.raises(RunFailed, match="worker process died"), shared.lent(config) as pool:
            pool.submit(os._exit, (1,)).result()
        with shared.lent(config) as pool:
            assert pool.submit(range, (2,)).result() == [0, 1]


def test_a_signal_during_a_commit_lets_that_day_publish_and_stops_the_range(convert, tmp_path, monkeypatch):
    for number in range(3):
        write_day(tmp_path, number)
    publish = Run.publish
    monkeypatch.setattr(Run, "publish", lambda run: signal.raise_signal(signal.SIGTERM) or publish(run))
    code, printed = convert("dumps/{date}", "--out", "nights/{date}", "--date", f"{day(0)}..{day(2)}")
    assert (code, states(printed)) == (1, ["exit 0  published", "exit 1  stopped by SIGTERM", "exit 1  not started"])


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--date", f"{day(0)}..{day(1)}", "--out", "one"], "put {date} in --out"),
        (["--date", f"{day(1)}..{day(0)}"], "ends before it starts"),
        (["--date", f"{day(0)}..{day(1)}", "--since", day(0)], "its own window"),
        (["--date", day(1), "--since", day(0), "--until", day(7)], f"the window includes {day(3)}"),
        (["--date", day(1), "--since", day(-5)], f"the window includes {day(-5)}"),
        (["--date", day(0), "--since", f"{day(0)}T00:00+02:00"], f"the window includes {day(-1)}"),
    ],
)
def test_a_range_or_window_that_cannot_be_right_is_refused(convert, tmp_path, flags, named):
    for number in range(7):
        write_day(tmp_path, number)
    code, printed = convert(*NEIGHBOURS, "--out", "nights/{date}", *flags)
    assert (code, named in printed, os.listdir(tmp_path)) == (2, True, ["dumps"])


def test_a_window_that_the_dated_inputs_cover_is_converted(convert, tmp_path):
    write(tmp_path / "2026-12/a.jsonl", [*trace("first"), *trace("third", start=START + timedelta(days=2))])
    assert convert("{date:%Y-%m}", "--out", "week", "--date", day(0), "--until", day(7))[0] == 0
    assert sorted(conversations(tmp_path / "week")) == ["first", "third"]


@pytest.mark.parametrize(
    ("redirect", "damage", "code"),
    [(">&- 2>&-", b"", 0), (">/dev/full 2>/dev/full", b"{bad\n", 3), ("| true", b"", 0)],
)
def test_a_published_run_keeps_its_exit_code_when_nothing_can_be_printed(tmp_path, redirect, damage, code):
    source = write(tmp_path / "in.jsonl", dumps.jsonl(trace("one")) + damage)
    call = dumps.command("convert", source, "--out", tmp_path / "out", "--workers=2")
    done = subprocess.run(["bash", "-o", "pipefail", "-c", f'"$@" {redirect}', "bash", *call], timeout=120)
    assert (done.returncode, conversations(tmp_path / "out")) == (code, {"one": said("one")})


def test_files_of_scores_among_the_dumps_are_not_read_as_spans(tmp_path, convert):
    for number in range(2):
        score = {"trace_id": f"day {number}", "name": "thumb", "value": number}
        write(write_day(tmp_path, number).with_name("scores.jsonl"), json.dumps(score).encode())
    code, _ = convert(*NEIGHBOURS, "--date", day(1), "--scores", "dumps/{date}/scores.jsonl", "--out", "out")
    assert (code, [row["scores"] for row in dumps.rows(tmp_path / "out")]) == (0, [{"thumb": 1}])
    assert not dumps.lines(tmp_path / "out", "rejected")


def test_a_report_goes_with_the_run_that_it_describes(tmp_path, convert):
    page, again = tmp_path / "out" / "report.html", [write_day(tmp_path, 0), "--out", "out"]
    assert convert(*again)[0] == main(["report", "out"]) == convert(*again, "--refresh")[0] == 0
    assert convert(*again, "--refresh", "--agent", "mistyped")[0] == 1
    assert page.exists()
    assert convert(*again, "--refresh", "--tags")[0] == 0
    assert not page.exists()
    page.write_text("<title>Our own</title>")
    assert convert(*again, "--overwrite")[0] == 0
    assert page.exists()
