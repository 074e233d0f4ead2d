"""Windows, dates, filters, gates and the config."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from spanloom_beam import Config
from spanloom_beam.config import load_config
from spanloom_beam.days import dated
from spanloom_beam.errors import UsageError
from tests.job import dumps
from tests.job.dumps import conversations, gates, rows, said, trace, traces, write

MIDNIGHT = datetime(2026, 12, 2, tzinfo=UTC)
CONFIGS = Path(__file__).parents[2] / "configs"


def test_traces_that_cross_midnight_come_out_once_and_whole(tmp_path):
    starts = {"early": -3600, "crossing": -3, "on the stroke": 0, "late": 3600}
    spans = [span for name, at in starts.items() for span in trace(name, start=MIDNIGHT + timedelta(seconds=at))]
    for day in ("2026-12-01", "2026-12-02"):
        write(tmp_path / day / "spans.jsonl", [span for span in spans if span["started_at"].startswith(day)])
    inputs = [tmp_path / name for name in ("{date-1}", "{date}", "{date+1}")]
    for day, names in (("2026-12-01", ["early", "crossing"]), ("2026-12-02", ["on the stroke", "late"])):
        counts = dumps.convert(inputs, tmp_path / "out" / "{date}", date=day)["counts"]
        assert conversations(tmp_path / "out" / day) == {name: said(name) for name in names}
        assert (counts["traces"], counts["traces_filtered"]) == (4, 2)
    with pytest.raises(UsageError, match=r"no input matches .*2026-12-03"):
        dumps.convert(inputs, tmp_path / "out" / "{date}", date="2026-12-03")


def test_a_trace_without_time_is_in_no_window_and_a_missing_root_is_counted(tmp_path):
    timeless = [{key: value for key, value in span.items() if not key.endswith("_at")} for span in trace("timeless")]
    source = write(tmp_path / "a.jsonl", timeless + trace("rootless")[1:])
    manifest = dumps.convert(source, tmp_path / "out", since="2026-12-01T13:00:00+01:00")
    assert (manifest["rejected"], manifest["losses"]) == ({"no_time": 1}, {"chat": {"root_missing": 1}})


def test_dates_in_paths():
    assert dated("d/{date-1:%Y/%m/%d}/{date}", date(2027, 1, 1)) == "d/2026/12/31/2027-01-01"
    assert Config(date="yesterday").until.date() == datetime.now(UTC).date()
    with pytest.raises(UsageError, match="--date is needed"):
        dated("d/{date}", None)


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    judge = {"trace_id": "plain", "span_id": "judge", "parent_span_id": "root", "type": "span.evaluator"}
    verdict = dumps.call("plain", 9, [{"role": "user", "content": "Safe?"}], "Yes") | {"parent_span_id": "judge"}
    spans = [
        *(*trace("plain"), judge, verdict),
        *trace("other agent", agent="guide"),
        *trace("other model", **{"gen_ai.response.model": "large-2"}),
        *trace("failed", turns=1, **{"error.type": "timeout"}),
    ]
    return write(tmp_path_factory.mktemp("varied") / "a.jsonl", spans)


@pytest.mark.parametrize(
    ("wanted", "kept"),
    [
        ({"agents": ["guide"]}, [("other agent", "main")]),
        ({"models": ["large-2"]}, [("other model", "main")]),
        ({"statuses": ["failed"]}, [("failed", "main")]),
        ({"kinds": ["side"]}, [("plain", "side")]),
        ({"trace_ids": ["plain"]}, [("plain", "main"), ("plain", "side")]),
        ({"trace_ids": ["plain"], "kinds": ["main"]}, [("plain", "main")]),
    ],
)
def test_filters(varied, tmp_path, wanted, kept):
    counts = dumps.convert(varied, tmp_path, filter=wanted)["counts"]
    assert sorted((row["trace_id"], row["kind"]) for row in rows(tmp_path)) == kept
    assert (counts["traces_converted"], counts["traces_filtered"]) == (1, 3)


def test_a_sample_is_the_same_each_time_and_nests(tmp_path):
    source = write(tmp_path / "a.jsonl", traces(300, turns=1))

    def sample(**wanted):
        dumps.convert(source, tmp_path / "out", filter=wanted, overwrite=True, force=True)
        return set(conversations(tmp_path / "out"))

    small = sample(sample=0.2)
    assert 40 < len(small) < 80
    assert sample(sample=0.2) == small < sample(sample=0.5)
    assert sample(sample=0.2, seed=1) != small


def test_a_row_has_the_contracts_fields_and_the_chosen_attributes(tmp_path):
    dumps.convert(write(tmp_path / "a.jsonl", trace("t", turns=1)), tmp_path / "out", attributes=["app.user", "env"])
    (row,) = rows(tmp_path / "out")
    assert len(row.pop("id")) == 32
    assert row == {
        "trace_id": "t",
        "parent_id": None,
        "kind": "main",
        "session_id": None,
        "agent": "clerk",
        "model": "small-1",
        "started_at": "2026-12-01T12:00:02.000000Z",
        "ended_at": "2026-12-01T12:00:03.000000Z",
        "status": "ok",
        "scores": {},
        "side_call": False,
        "response_ids": [None],
        "previous_response_id": None,
        "losses": [],
        "tools": [],
        "attributes": {"app.user": "7", "env": None},
        "usage": {"prompt_tokens": 10}
        | dict.fromkeys(("completion_tokens", "cached_tokens", "reasoning_tokens", "cost_usd")),
        "messages": [{"role": "user", "content": "t asks 1 é"}, {"role": "assistant", "content": "t hears 1"}],
    }


def test_gates_on_content_loss_and_on_nothing_converted(tmp_path):
    source = write(tmp_path / "a.jsonl", [*traces(3), dumps.call("cut", 1, '[{"role": "user", "content": "Wh', "Yes")])
    for options, failed in (
        ({}, []),
        ({"gates": {"max_content_loss": 0.25}}, []),
        ({"gates": {"max_content_loss": 0.2}}, ["max_content_loss"]),
        ({"filter": {"agents": ["nobody"]}}, ["min_traces"]),
    ):
        assert gates(dumps.convert(source, tmp_path / "out", overwrite=True, force=True, **options)) == failed


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.name)
def test_the_shipped_configs_load(path):
    assert load_config(str(path), {"date": "2026-12-01"}) != Config(date="2026-12-01")


def test_the_date_flag_overrides_the_files_window(tmp_path):
    config = load_config(str(write(tmp_path / "c.toml", b'since = "2020-01-01"')), {"date": "2026-12-02"})
    assert config.since == MIDNIGHT


def test_flags_override_the_file(tmp_path):
    path = write(tmp_path / "c.toml", b'to = ["atif"]\nrunner = "DirectRunner"\n[filter]\nsample = 0.5\nagents = ["a"]')
    config = load_config(str(path), {"to": ["chat"], "filter": {"agents": ["b"]}})
    assert (config.to, config.runner, config.filter.agents, config.filter.sample) == (["chat"], "direct", ["b"], 0.5)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b"shards = 3", "shards: Extra inputs"),
        (b"[limits]\ndepth = 0", "limits.depth"),
        (b'to = ["csv"]', "to.0"),
        (b'since = "2027-01-02"\nuntil = "2027-01-01"', "since must be before until"),
        (b'from = "chat"\nattributes = ["a"]', "copied from spans"),
        (b"to = [", "cannot read the config"),
    ],
)
def test_a_wrong_config_is_named(tmp_path, text, named):
    with pytest.raises(UsageError, match=named):
        load_config(str(write(tmp_path / "c.toml", text)), {})
