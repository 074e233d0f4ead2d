"""One small trace per production fault. The expected results are model-labelled."""

import pytest

from spanloom.errors import Rejected
from tests.cases.build import answer, asks, call, result, user
from tests.cases.checking import all_lines, chat_rows, converted, differences, read_cases

CASES = read_cases()
CONVERTIBLE = [name for name, (_, expected) in CASES.items() if not expected.get("rejected")]


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_a_case_gives_its_conversation(name):
    records, expected = CASES[name]
    rows = chat_rows(records)
    assert differences(rows, expected) == []
    assert rows[0]["losses"] or not expected.get("lossy")
    for text in expected.get("elsewhere", ()):
        assert [row["kind"] for row in rows if text in [message["content"] for message in row["messages"]]] == ["side"]


def test_calls_without_content_are_rejected():
    with pytest.raises(Rejected) as caught:
        chat_rows(CASES["content_capture_off"][0])
    assert caught.value.reason == "no_message_content"


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_the_order_of_spans_changes_no_byte(name):
    records = CASES[name][0]
    assert all_lines(records) == all_lines(records[::-1])


@pytest.mark.parametrize("name", [name for name in CONVERTIBLE if name != "empty_call_ids"])
def test_the_otel_line_reads_back_as_the_same_chat_rows(name):
    records = CASES[name][0]
    assert chat_rows(converted(records, "otel").rows("otel")) == chat_rows(records)


def test_the_otel_line_counts_the_results_that_it_cannot_link():
    records = [call("c1", 0, [user("q"), asks("k"), result("x", "7"), result("y", "0")], answer("a"))]
    written = converted(records, "otel").written["otel"]
    assert written.losses[0]["result_dropped"] == 2
    kept = [message for message in chat_rows(records)[0]["messages"] if message["content"] not in ("7", "0")]
    assert chat_rows(written.lines)[0]["messages"] == kept
