"""`convert_trace`, the job's conversion of one trace without Beam."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from spanloom import ConvertedTrace, Options, Rejected, convert_trace
from tests.job.dumps import trace

ROOT = Path(__file__).parents[1]


def test_the_manuals_example_runs_without_beam():
    page = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")
    code = re.search(r"## One trace, without Beam.*?```python\n(.*?)```", page, re.DOTALL)[1]
    code += "import sys; assert not {'apache_beam', 'spanloom_beam', 'pyarrow'} & set(sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).startswith("main ")


def test_dicts_bytes_text_and_an_envelope_give_the_same_lines():
    spans = trace("t")
    texts = [json.dumps(span) for span in spans]
    expected = convert_trace(spans).lines()
    assert json.loads(expected["chat"][0])["trace_id"] == "t"
    for records in (texts, [text.encode() for text in texts], json.dumps({"spans": spans})):
        assert convert_trace(records).lines() == expected


def test_a_bad_record_is_named_and_counted_on_the_row():
    converted = convert_trace([b'{"span_id": "cut', *trace("t")])
    assert [(position, fault.reason) for position, fault in converted.records.faults] == [(0, "invalid_json")]
    assert {"code": "span_unreadable", "count": 1} in converted.rows()[0]["losses"]


def test_a_filtered_trace_has_no_rows():
    converted = convert_trace(trace("t"), Options(filter={"agents": ["nobody"]}))
    assert (converted.rows(), converted.rejection) == ([], None)


@pytest.mark.parametrize(("records", "why"), [([], "no records"), ([*trace("a"), *trace("b")], "2 traces")])
def test_asking_a_rejected_trace_for_rows_raises(records, why):
    with pytest.raises(Rejected, match=why):
        convert_trace(records).rows()


def test_asking_for_a_format_that_was_not_written_raises():
    with pytest.raises(ValueError, match="no trl rows"):
        convert_trace(trace("t")).rows("trl")


def test_a_large_trace_holds_each_repeated_message_once_and_converts_the_same(monkeypatch):
    spans = trace("long", turns=5)
    spans[1]["attributes"]["look.alike"] = [{"n": 1}, {"n": True}, {"n": 1.0}]
    expected = convert_trace(spans).lines()
    monkeypatch.setattr("spanloom.spans.records._LARGE_TRACE_BYTES", 0)
    converted = convert_trace(spans)
    values = [span["attributes"] for span in converted.records.values[1:]]
    assert len({id(each["gen_ai.input.messages"][0]) for each in values}) == 1
    assert [type(each["n"]) for each in values[0]["look.alike"]] == [int, bool, float]
    assert converted.lines() == expected


def test_a_trace_whose_rows_in_every_format_would_be_too_large_is_rejected():
    spans, limits = trace("x" * 10_000, turns=1), {"trace_mb": 0.055}
    assert convert_trace(spans, Options(to=["chat", "atif"], limits=limits)).rejection is None
    rejection = convert_trace(spans, Options(to=["chat", "atif", "responses"], limits=limits)).rejection
    assert "in 3 formats is over limits.trace_mb" in rejection.detail


def test_many_short_steps_count_against_the_limit_in_each_further_format():
    row = {"messages": [{"role": role, "content": "x"} for role in ("user", "assistant") * 100]}
    options = {"source": "chat", "limits": {"trace_mb": 0.1}}
    assert convert_trace(row, Options(to=["chat"], **options)).rejection is None
    assert convert_trace(row, Options(to=["chat", "atif"], **options)).rejection.reason == "trace_too_large"


def test_signatures_can_be_read_though_they_name_classes_that_are_imported_late():
    assert "posts" in inspect.signature(ConvertedTrace).parameters
    assert "Redactor" in str(inspect.signature(Options.redactor))
