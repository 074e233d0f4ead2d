import json
import re
from datetime import timedelta
from html.parser import HTMLParser

import pytest

from spanloom.losses import Loss
from spanloom.rows.models import Row, Usage
from spanloom_beam import Config, run_job
from spanloom_beam.cli.summary import summary
from spanloom_beam.inspect import runs
from spanloom_beam.inspect.reporting import digest
from tests.inspecting import dumps
from tests.inspecting.dumps import EXAMPLES, FORMATS, SHOWN, amended, call, write
from tests.job import dumps as job_dumps


class Page(HTMLParser):
    """What a browser would make of the page: its elements, their attributes, and its text with single spaces."""

    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.attributes, self.texts = path.read_text(), set(), set(), []
        self.feed(self.source)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def report(spanloom, tmp_path):
    def page(*arguments):
        path = tmp_path / "page.html"
        assert spanloom("report", *arguments, "--out", path) == (0, f"{path}\n")
        return Page(path)

    return page


def test_the_example_dump_passes_the_gates(example_run):
    manifest = runs.open_run(str(example_run))
    assert manifest["failed_gates"] == []
    assert (manifest["counts"]["traces_converted"], manifest["rejected"]) == (15, {"no_message_content": 1})


def test_the_page_accounts_for_traces_losses_and_rejections(report, example_run):
    text = report(example_run).text
    assert "Traces in 16 73 records Converted 15 93.8% of traces Rejected 1 6.2% of traces Filtered 0" in text
    assert "14 ok 82.4% 2 incomplete 11.8% 1 failed 5.9%" in text
    assert f"input_cut {Loss.INPUT_CUT.meaning} 1 {dumps.CUT} Metadata lost" in text
    assert f"attempt_dropped {Loss.ATTEMPT_DROPPED.meaning} In chat (1) 1 {dumps.RETRY}" in text
    assert re.search(rf"metrics_dropped {Loss.METRICS_DROPPED.meaning} In responses \(33\) 33( \w{{32}}){{3}}", text)
    assert re.search(rf"no_message_content The model calls hold no messages[^1]* 1 {dumps.NO_CONTENT}", text)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_rows_own_totals(report, example_run, tmp_path, name):
    rows = [json.loads(line) for path in example_run.glob("chat/*") for line in path.read_text().splitlines()]
    prompt, cost = (sum(row["usage"][key] for row in rows) for key in ("prompt_tokens", "cost_usd"))
    text = report(amended(example_run, tmp_path / "run", options={"to": [name]})).text
    assert f"Tokens {prompt:,} prompt" in text and f"Cost ${cost:.2f}" in text
    assert "15 main, 1 s" in text
    assert "fitment 1 0% 0% 265 66 $0.0002" in text
    assert "gemini-2.5-flash 3 66.7% 0%" in text
    assert dumps.CUT in text


def test_tags_and_rows_left_out_are_listed(report, training_run):
    text = report(training_run).text
    assert f"tool_loop 1 14 0 {dumps.TOOL_LOOP}" in text
    assert re.search(r"openai-sft 13 0 [\d.]+ kB 2 incomplete, 1 failed, 1 side_call", text)
    assert "fitment 1 0% 0% 265 66" in text


def test_a_run_of_training_sets_alone_is_reported_from_its_manifest(report, training_run, example_run, tmp_path):
    run = amended(training_run, tmp_path / "run", options={"to": ["openai-sft", "trl"]})
    text = report(run, "--compare", example_run).text
    assert "Converted 15" in text and "These totals come from the manifest" in text
    assert f"{Loss.HISTORY_REWRITTEN.meaning} 2 {dumps.WINDOW}" in text
    assert "no format in common" in text and "Prompt tokens" not in text


def test_markup_and_escapes_are_plain_text_and_nothing_is_fetched(report, hostile_run, example_run):
    page = report(hostile_run, "--compare", example_run)
    for field in ("id", "rejected", "agent", "model"):
        assert field + SHOWN in page.text
    assert r"<img src=x>\x1b[2J.jsonl:3" in page.text
    assert page.source.replace("\n", "").isprintable()
    assert page.tags.isdisjoint({"script", "img", "link", "a", "iframe", "object"})
    assert page.attributes <= {
        *("lang", "charset", "http-equiv", "content", "name", "class", "id"),
        *("style", "title", "role", "aria-label", "colspan", "data-label"),
    }
    assert not re.search(r"url\(|@import|https?:", page.source)
    assert "gates failed" in page.text


def test_an_earlier_run_is_compared_by_rates(report, example_run, tmp_path):
    dump = write(tmp_path / "d.jsonl", [call("t", attributes={"gen_ai.agent.name": "retired"})])
    run_job(Config(inputs=[str(dump), str(EXAMPLES / "gateway.json")], out=str(tmp_path / "earlier")))
    text = report(example_run, "--compare", tmp_path / "earlier").text
    changes = text[text.index("What changed") : text.index("Losses each")]
    assert "Traces in 7 16 2.3 times as high" in changes
    assert "Traces rejected 14.3% 6.2% -8.0 points" in changes
    assert "Loss: input_cut 166.7 66.7 -60.0%" in changes
    assert "Loss: attempt_dropped 0.0 66.7 new" in changes
    assert "metrics_dropped" not in changes  # It is a loss of a format that the earlier run did not write.
    assert "New agents order-support, parts-advisor, stock-analyst, fitment Absent agents retired" in changes
    assert 'Option to ["chat"] → ["chat","responses","atif","otel"]' in changes


def test_a_run_with_nothing_converted_has_a_page(report, example_run, tmp_path):
    (tmp_path / "d.jsonl").write_text("not JSON\n")
    run_job(Config(inputs=[str(tmp_path / "d.jsonl")], out=str(tmp_path / "out")))
    text = report(tmp_path / "out", "--compare", example_run).text
    assert "0 traces converted gates.min_traces" in text and "d.jsonl:1" in text


def test_the_page_goes_into_the_run_but_never_over_its_files(spanloom, example_run, tmp_path):
    run = amended(example_run, tmp_path / "run")
    assert spanloom("report", run) == (0, f"{run}/report.html\n")
    assert "All gates passed" in Page(run / "report.html").text
    for target, fault in ((run / "manifest.json", "is part of the run"), (tmp_path, "cannot write")):
        code, text = spanloom("report", run, "--out", target)
        assert code == 2 and fault in text


def test_a_damaged_or_absent_run_is_named(spanloom, example_run, tmp_path):
    run = amended(example_run, tmp_path / "run")
    shard = next(run.glob("chat/*"))
    data = shard.read_bytes()
    for damaged, fault in ((data[: data.index(b"\n") + 1], "and the run wrote"), (b"?" + data[1:], "cannot read")):
        shard.write_bytes(damaged)
        code, text = spanloom("report", run)
        assert code == 2 and fault in text and shard.name in text
    shard.unlink()
    assert "is missing" in spanloom("report", run)[1]
    assert "holds no finished run" in spanloom("report", tmp_path / "absent")[1]


def test_a_digest_stays_small_however_varied_the_rows(monkeypatch):
    monkeypatch.setattr(digest, "MOST_NAMES", 20)
    found = digest.Digest("", {}, "chat")
    for year in range(2000, 2500):
        known = {"agent": f"agent {year}", "started_at": f"{year}-01-01T00:00:00Z"}
        known |= dict.fromkeys(("parent_id", "session_id", "ended_at")) | {"usage": Usage(None, None, None, None, 1)}
        found.add(Row(trace_id=str(-year), id="", kind="main", status="failed", losses=[], **{"model": None} | known))
    assert (len(found.agents.named), found.agents.overflow.cost, found.totals.cost) == (20, 480, 500)
    assert len(found.timeline.starts()) <= digest.MOST_BARS
    assert sum(found.timeline.counts[start, "failed"] for start in found.timeline.starts()) == 500
    assert found.status_examples["failed"] == ["-2000", "-2001", "-2002"]


def test_the_neighbouring_days_are_not_counted_as_filtered(tmp_path, spanloom):
    days = [job_dumps.trace(f"t{day}", start=job_dumps.START + timedelta(days=day)) for day in (-1, 0, 1)]
    dump = job_dumps.write(tmp_path / "in.jsonl", [span for spans in days for span in spans])
    counts = job_dumps.convert(dump, tmp_path / "out", date="2026-12-01")["counts"]
    assert (counts["traces"], counts["traces_filtered"], counts["traces_outside_window"]) == (3, 2, 2)
    assert spanloom("report", tmp_path / "out", "--out", tmp_path / "r.html")[0] == 0
    text = Page(tmp_path / "r.html").text
    assert "Traces in 1 and 2 of other days Converted 1 100% of traces Rejected 0 0% of traces Filtered 0" in text


def test_a_loss_code_from_another_version_is_shown_as_lost_content(tmp_path, spanloom):
    out = tmp_path / "out"
    job_dumps.convert(job_dumps.write(tmp_path / "in.jsonl", job_dumps.trace("t")[1:]), out)
    for path in (out / "manifest.json", *out.glob("chat/*")):
        path.write_text(path.read_text().replace("root_missing", "from_the_sky"))
    assert spanloom("report", out, "--compare", out, "--out", tmp_path / "r.html")[0] == 0
    assert "from_the_sky This version of spanloom does not know" in Page(tmp_path / "r.html").text
    assert "content    from_the_sky (1) in main" in spanloom("show", "t", out, "--no-inputs")[1]
    assert "Content lost:  from_the_sky 1" in summary(runs.open_run(str(out)), Config(out=str(out)))
