"""Rows and documents that another tool wrote, or that someone edited."""

import pytest

from spanloom import Options, convert_trace

FIELDS = {
    "session_id": 7,
    "started_at": "2026-12-01T15:30:00+05:30",
    "ended_at": 1796119201500,
    "usage": {"prompt_tokens": "502", "completion_tokens": 9.0, "cached_tokens": "many", "cost_usd": "0.25"},
    "attributes": {"user": 7},
}
ASK, ANSWER = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
STEPS = [{"step_id": 1, "source": "user", "message": "Hi"}, {"step_id": 2, "source": "agent", "message": "Hello"}]
ATIF = {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": STEPS}
RECORDS = {
    "chat": FIELDS | {"messages": [ASK, ANSWER | {"reasoning_content": "Greet."}]},
    "responses": FIELDS | {"items": [ASK, {"type": "unheard_of"}, ANSWER]},
    "atif": ATIF | {"unheard_of": 1, "extra": {"spanloom.row": FIELDS}},
}


@pytest.mark.parametrize("source", RECORDS)
def test_fields_are_read_as_those_of_spans_are_and_nothing_is_logged(source, warnings):
    (row,) = convert_trace(RECORDS[source], Options(source=source)).rows()
    assert (row["started_at"], row["ended_at"]) == ("2026-12-01T10:00:00.000000Z", "2026-12-01T10:00:01.500000Z")
    assert list(row["usage"].values()) == [502, 9, None, None, 0.25]
    assert (row["session_id"], row["attributes"]) == ("7", {"user": "7"})
    assert {"code": "value_invalid", "count": 1} in row["losses"]
    assert warnings == []


COUNTS = {"input_tokens": "502", "output_tokens": "9", "total_tokens": "511"}
OUTPUT = [ANSWER | {"type": "message", "content": [{"type": "output_text", "text": "Hello"}]}]
RESPONSE = {"id": "r", "model": "m", "created_at": "1796119200", "output": OUTPUT, "usage": COUNTS}
CALL = {"timestamp": FIELDS["started_at"], "metrics": {"prompt_tokens": "502", "completion_tokens": "9"}}


@pytest.mark.parametrize(
    ("source", "record"),
    [
        ("chat", {"messages": [ASK, ANSWER], "usage": COUNTS, "started_at": "2026-12-01 10:00:00"}),
        ("responses", {"items": [ASK, *OUTPUT], "responses": [RESPONSE]}),
        ("atif", ATIF | {"steps": [STEPS[0], STEPS[1] | CALL]}),
        ("atif", ATIF | {
            "steps": [STEPS[0] | {"timestamp": FIELDS["started_at"]}, STEPS[1]],
            "final_metrics": {"total_prompt_tokens": "502", "total_completion_tokens": "9"},
        }),
    ],
)  # fmt: skip
def test_each_formats_own_counts_and_times(source, record):
    (row,) = convert_trace(record, Options(source=source)).rows()
    assert (row["usage"]["prompt_tokens"], row["usage"]["completion_tokens"]) == (502, 9)
    assert row["started_at"] == "2026-12-01T10:00:00.000000Z"
