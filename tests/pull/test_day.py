"""Which traces a pull saves, and what pulling a day again does."""

import json
import shutil
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from spanloom_beam.cli import main
from spanloom_beam.config import load_config
from spanloom_beam.pull import dump, meter
from spanloom_beam.pull.options import load_options
from spanloom_beam.storage import compression
from tests.job import dumps
from tests.pull.orq_server import error, passing_faults
from tests.pull.pulled import ids_of, snapshot, spans_in, visible_files

MIDNIGHT = datetime(2026, 12, 2, tzinfo=UTC)


def test_a_day_from_a_faulty_server_converts_to_the_same_rows_as_its_spans(orq, pull, out, tmp_path, monkeypatch):
    monkeypatch.setattr(dump, "_BUFFER_BYTES", 5000)
    monkeypatch.setattr(dump, "_PART_BYTES", 2000)
    spans = dumps.traces(40, turns=8) + dumps.trace("a/b c?é#%41")
    orq.add(spans)
    orq.page_size, orq.fault = 7, passing_faults(0.15)
    assert pull().code == 0
    assert spans_in(out) == ids_of(spans)
    assert len(visible_files(out)) > 3
    dumps.convert(out, tmp_path / "pulled")
    dumps.convert(dumps.write(tmp_path / "spans.jsonl", spans), tmp_path / "direct")
    assert dumps.lines(tmp_path / "pulled") == dumps.lines(tmp_path / "direct")
    assert len(dumps.lines(tmp_path / "direct")) == 41


@pytest.mark.parametrize("window_on", ["started_at", "ended_at"])
def test_a_trace_is_saved_whole_with_the_day_on_which_it_starts(orq, pull, out, window_on):
    crossing = dumps.trace("crossing", start=MIDNIGHT - timedelta(seconds=3))
    scored = [*dumps.trace("scored"), dumps.call("scored", 9, [], "fine", start=MIDNIGHT + timedelta(days=2))]
    second = dumps.trace("second", start=MIDNIGHT)
    orq.add(crossing + scored + second)
    orq.window_on = window_on
    assert pull("--out", out / "{date}", date="2026-12-01..2026-12-02").code == 0
    assert spans_in(out / "2026-12-01") == ids_of(crossing + scored)
    assert spans_in(out / "2026-12-02") == ids_of(second)


def test_a_trace_that_ends_beyond_the_search_of_its_own_day_is_saved_with_the_day_that_finds_it(orq, pull, out):
    spans = [*dumps.trace("long"), dumps.call("long", 9, [], "done", start=MIDNIGHT + timedelta(days=3))]
    orq.add(spans)
    pull("--out", out / "{date}", date="2026-12-01..2026-12-05")
    assert spans_in(out) == spans_in(out / "2026-12-05") == ids_of(spans)


def test_an_unchanged_day_fetches_no_span_and_touches_no_file(orq, pull, out):
    orq.add(dumps.traces(5))
    pull()
    before = snapshot(out)
    orq.calls.clear()
    result = pull()
    assert (result.code, orq.calls["span"], snapshot(out)) == (0, 0, before)
    assert "5 traces: 0 new, 0 with late spans, 5 unchanged" in result.text


def test_late_spans_and_traces_go_to_a_new_file(orq, pull, out, tmp_path):
    spans = dumps.traces(3, turns=3)
    late = [spans[2], *spans[8:]]  # The first leaves its trace's start and end as they were.
    orq.add(span for span in spans if span not in late)
    pull()
    first = snapshot(out / "2026-12-01.1")
    orq.add(late)
    assert "3 traces: 1 new, 1 with late spans, 1 unchanged" in pull().text
    assert (snapshot(out / "2026-12-01.1"), spans_in(out / "2026-12-01.2")) == (first, ids_of(late))
    dumps.convert(out, tmp_path / "night")
    assert dumps.conversations(tmp_path / "night") == {name: dumps.said(name, 3) for name in orq.traces}


def test_a_span_that_was_still_open_is_fetched_again(orq, pull, out, tmp_path):
    spans = dumps.trace("t", turns=1)
    orq.add([spans[0], spans[1] | {"ended_at": None, "attributes": {"gen_ai.request.model": "small-1"}}])
    pull()
    orq.add(spans)
    pull()
    dumps.convert(out, tmp_path / "night")
    assert dumps.conversations(tmp_path / "night") == {"t": dumps.said("t", 1)}


def test_traces_that_orq_no_longer_lists_stay_saved(orq, pull, out):
    orq.add(dumps.traces(2))
    pull()
    del orq.traces["t0000"]
    orq.add([])
    assert pull().code == 0
    assert spans_in(out) == ids_of(dumps.traces(2))


def test_a_deleted_file_is_fetched_again(orq, pull, out):
    orq.add(dumps.traces(2))
    pull()
    shutil.rmtree(out / "2026-12-01.1")
    assert pull().code == 0
    assert spans_in(out) == ids_of(dumps.traces(2))


def test_a_trace_that_may_still_be_running_is_left_for_the_next_pull(orq, pull, out):
    start = datetime.now(UTC) - timedelta(seconds=30)
    orq.add(dumps.trace("t", start=start))
    result = pull(date=str(start.date()))
    assert "1 still running" in result.text
    assert spans_in(out) == []
    assert pull("--settle-minutes", 0, date=str(start.date())).code == 0
    assert spans_in(out) == ids_of(dumps.trace("t"))


def test_a_finished_day_that_lacks_a_running_trace_does_not_exit_0(orq, pull):
    start = datetime.now(UTC) - timedelta(days=1)
    orq.add([*dumps.trace("t", start=start), dumps.call("t", 9, [], "", start=start + timedelta(hours=23, minutes=58))])
    assert pull(date=str(start.date())).code == 3


def test_the_answer_is_saved_as_it_came(orq, pull, out):
    orq.add(dumps.trace("t", turns=0))
    sent = []
    orq.fault = lambda call, answer: sent.append(answer) if call.route == "span" else None
    pull()
    assert compression.zstd.decompress(visible_files(out)[0].read_bytes()).decode() == json.dumps(sent[0]) + "\n"


def test_what_only_the_list_says_of_a_span_is_kept(orq, pull, out, tmp_path):
    spans = dumps.traces(2, odd=[float("nan"), "\ud83d"])
    orq.add(spans)
    orq.fault = lambda call, answer: (
        {"span": {"attributes": answer["span"]["attributes"]}} if "span" in answer else None
    )
    assert pull().code == 0
    dumps.convert(out, tmp_path / "night")
    assert dumps.conversations(tmp_path / "night") == {name: dumps.said(name) for name in orq.traces}
    assert all(row["started_at"] for row in dumps.rows(tmp_path / "night"))


def test_a_span_with_no_detail_is_saved_as_its_summary(orq, pull, out, tmp_path):
    spans = dumps.trace("t")
    spans[2]["has_detail"] = False
    orq.add(spans)
    orq.fault = lambda call, answer: error(404) if call.span_id == "c2" else None
    assert pull().code == 0
    assert spans_in(out) == ids_of(spans)
    dumps.convert(out, tmp_path / "night")
    assert [row["status"] for row in dumps.rows(tmp_path / "night")] == ["incomplete"]


def test_a_range_goes_on_past_failed_days(orq, pull, out):
    orq.add(dumps.traces(1) + dumps.trace("last", start=MIDNIGHT + timedelta(days=1)))
    orq.retained_from = MIDNIGHT - timedelta(days=1)
    result = pull(date="2026-11-30..2026-12-03")
    assert result.code == 2
    assert [line[:34] for line in result.text.splitlines()[:4]] == [
        "2026-11-30  exit 2  the day is out",
        "2026-12-01  exit 0  1 trace: 1 new",
        "2026-12-02  exit 3  no traces: the",
        "2026-12-03  exit 0  1 trace: 1 new",
    ]
    assert len(spans_in(out)) == 6


def test_progress_is_logged_with_the_time_left(orq, pull, monkeypatch):
    monkeypatch.setattr(meter, "_FIRST_LOG_SECONDS", 0)
    orq.add(dumps.traces(3))
    events = [json.loads(line) for line in pull().text.splitlines() if '"progress"' in line]
    assert (events[-1]["traces"], events[-1]["of"]) == (1, 3)
    assert events[-1]["seconds_left"] >= 0


def test_one_config_file_serves_pull_and_convert(orq, pull, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orq.add(dumps.traces(2))
    text = 'date = 2026-12-01\ninputs = ["dumps/{date}"]\nout = "night"\n[pull]\nout = "dumps/{date}"\nrate = 999\n'
    dumps.write(tmp_path / "c.toml", text.encode())
    assert main(["pull", "--config", "c.toml"]) == 0
    assert spans_in(tmp_path / "dumps/2026-12-01") == ids_of(dumps.traces(2))
    assert load_config("c.toml", {}).date == date(2026, 12, 1)


def test_the_shipped_config_pulls_into_the_folders_that_it_converts():
    path = str(Path(__file__).parents[2] / "configs/nightly.toml")
    options, config = load_options(path, {}), load_config(path, {"date": "yesterday"})
    assert options.out in config.inputs
    assert config.date in options.days


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--date", "soon"], "not a day"),
        (["--date", "today+1"], "has not begun"),
        (["--rate", "0"], "rate"),
        (["--out", "s3://bucket/dump"], "local folder"),
    ],
)
def test_a_wrong_call_makes_no_request(orq, pull, flags, message):
    result = pull(*flags)
    assert (result.code, orq.calls) == (2, {})
    assert message in result.text


def test_two_pulls_do_not_share_a_folder(pull, out):
    with dump.open_dump(out, date(2026, 12, 1)):
        result = pull()
    assert result.code == 2
    assert "another pull" in result.text
