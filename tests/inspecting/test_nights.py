"""`show` and `report` on a folder of nights, and finding a trace by less than its whole id."""

import re
from datetime import timedelta

import pytest

from spanloom_beam.inspect.nights import nights_in
from spanloom_beam.inspect.reporting.trend import trend_of
from tests.job import dumps
from tests.job.dumps import START, trace, write

DAYS = {0: ["abc1", "abc"], 1: ["abd2"], 3: ["xyz3", "xyz4", "abc5"]}
SESSION = 'talk "é" 1'


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """Three nights, with a gap. One session runs over two of them, and the last has a trace with no content."""
    root = tmp_path_factory.mktemp("week")
    for offset, names in DAYS.items():
        start, spans = START + timedelta(days=offset), []
        for name in names:
            spans += trace(
                name, start=start, **{"gen_ai.conversation.id": SESSION if name in ("xyz3", "abd2") else name * 2}
            )
        if offset == 3:
            spans.append(dumps.call("silent", 1, None, "", start=start) | {"attributes": {}})
        write(root / f"dumps/{start.date()}/a.jsonl", spans)
        dumps.convert(root / "dumps/{date}", root / "<b>nights/{date:%Y/%m/%d}", date=start.date(), to=["otel", "chat"])
    write(root / "<b>nights/notes/manifest.json", b"{}")
    return root


@pytest.mark.parametrize("place", ["<b>nights", "dumps"])
@pytest.mark.parametrize(
    ("text", "shown"),
    [("xyz4", ["xyz4"]), ("abc", ["abc"]), ("abd", ["abd2"]), ("sil", ["silent"]), (SESSION, ["abd2", "xyz3"])],
)
def test_show_finds_a_whole_id_the_start_of_one_or_a_session(spanloom, week, place, text, shown):
    code, printed = spanloom("show", text, week / place)
    assert (code, re.findall(r"^Trace (\S+)", printed, re.MULTILINE)) == (0, shown)
    assert ("the run in" in printed) == (place != "dumps")


@pytest.mark.parametrize("place", ["<b>nights", "<b>nights/2026/12/04", "dumps"])
def test_show_lists_the_ids_that_start_alike_and_says_when_there_is_none(spanloom, week, place):
    assert spanloom("show", "xy", week / place) == (
        2,
        "spanloom: several traces have an id that starts with xy: xyz3, xyz4\n",
    )
    code, printed = spanloom("show", "clerk", week / place)
    assert (code, "has the id clerk" in printed) == (2, True)


def test_the_trend_has_a_slot_for_each_day(week):
    trend = trend_of("nights", nights_in(str(week / "<b>nights")))
    assert [(series.title, series.values) for series in trend.series[:2]] == [
        ("Traces converted", [2, 1, None, 3]),
        ("Traces rejected", [0, 0, None, 0.25]),
    ]


def test_the_report_of_a_folder_has_the_trend_and_the_latest_night(spanloom, week):
    assert spanloom("report", week / "<b>nights")[0] == 0
    page = (week / "<b>nights/report.html").read_text()
    assert "<b>nights" not in page
    for text in ("No run</span> for 2026-12-03", "2026-12-04</span> 1 of 4 traces", "2026/12/04</h1>", 'id="changes"'):
        assert text in page
    assert spanloom("report", week / "<b>nights", "--out", week / "<b>nights/2026/12/01/manifest.json")[0] == 2
    assert "holds no finished run" in spanloom("report", week / "dumps")[1]
