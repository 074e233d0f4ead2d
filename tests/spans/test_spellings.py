"""Every spelling of a span's ids, times, status, kind, model, usage and conversation."""

import pytest

from spanloom.errors import Rejected
from spanloom.spans.layouts import unwrap
from spanloom.spans.reader import read_trace
from tests.cases.build import answer, call, span, stories, user
from tests.cases.checking import chat_rows, codes
from tests.messy.layouts import nested

SAID = {"gen_ai.input.messages": [user("q")], "gen_ai.output.messages": [answer("a")]}
HEX = "0af7651916cd43dd8448eb211c80319c"


@pytest.fixture(params=[dict, nested])
def row_with(request):
    """The row of one call with more fields. As in Orq's docs, `@x` is the attribute x, dotted or nested."""

    def convert(fields):
        attributes = SAID | {key[1:]: value for key, value in fields.items() if key[0] == "@"}
        top = nested({key: value for key, value in fields.items() if key[0] != "@"})
        return chat_rows([{"trace_id": "t", "span_id": "s", "attributes": request.param(attributes)} | top])[0]

    return convert


@pytest.mark.parametrize(
    "record",
    [
        {"trace_id": "t", "span_id": "s", "parent_span_id": "p"},
        {"context": {"trace_id": "t", "span_id": "s"}, "parent_id": "p"},
        {"trace_id": "t", "_id": "s", "parent_span_id": "", "parent_id": "p"},
        {"trace_id": "t", "id": "s", "attributes": {"orq": {"bridge": {"parent_span_id": "p"}}}},
        {"traceId": "t", "spanId": "s", "parentSpanId": "p"},
        {"span": {"summary": {"trace_id": "t", "span_id": "s", "parent_span_id": "p"}, "attributes": {}}},
        {"trace_id": "t", "spans": [{"span_id": "s", "parent_span_id": "p"}]},
        {"object": "list", "data": [{"trace_id": "t", "span_id": "s", "parent_span_id": "p"}]},
        {"data": {"trace_id": "t", "span_id": "s", "parent_span_id": "p"}},
        {"items": [{"trace_id": "t", "span_id": "s", "parent_span_id": "p"}], "has_more": False},
        [{"id": "t", "spans": {"object": "list", "data": [{"span_id": "s", "parent_span_id": "p"}]}}],
    ],
)
def test_ids_and_envelopes(record):
    (read,) = read_trace(unwrap(record)).spans
    assert (read.trace_id, read.span_id, read.parent_span_id) == ("t", "s", "p")


@pytest.mark.parametrize("trace_id", [HEX, HEX.upper(), "CvdlGRbNQ92ESOshHIAxnA=="])
def test_otlp_ids(trace_id):
    record = {"traceId": trace_id, "spanId": "APBnqgupArc=", "parentSpanId": "0" * 16}
    (read,) = read_trace(unwrap({"batches": [{"scopeSpans": [{"spans": [record]}]}]})).spans
    assert (read.trace_id, read.span_id, read.parent_span_id) == (HEX, "00f067aa0ba902b7", None)


@pytest.mark.parametrize("key", ["started_at", "start_time"])
@pytest.mark.parametrize(
    "time",
    [
        *("2026-01-05T09:00:00.250Z", "2026-01-05T11:00:00.25+02:00", "2026-01-05 09:00:00.250"),
        *("2026-01-05T09:00:00.250000000Z", 1767603600.25, 1767603600250, 1767603600250000, 1767603600250000000),
        *("1767603600.25", "1767603600250", "1767603600250000", "1767603600250000000"),
    ],
)
def test_times(row_with, key, time):
    assert row_with({key: time})["started_at"] == "2026-01-05T09:00:00.250000Z"


@pytest.mark.parametrize(
    "fields",
    [
        *({"ended_at": 1767603602}, {"end_time": "2026-01-05T09:00:02Z"}, {"endTimeUnixNano": "1767603602000000000"}),
        *({"duration": 2000}, {"duration_ms": 2000}, {"duration_ns": 2 * 10**9}, {"@orq.duration": 2000}),
    ],
)
def test_ends_and_durations(row_with, fields):
    assert row_with({"startTimeUnixNano": "1767603600000000000"} | fields)["ended_at"] == "2026-01-05T09:00:02.000000Z"


def test_an_unreadable_time_is_unset_and_counted(row_with):
    row = row_with({"started_at": "yesterday"})
    assert (row["started_at"], codes(row)) == (None, {"value_invalid"})


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        *(({"status": value}, "ok") for value in ("ok", "unset", 0, 1, {"code": "OK"}, {"code": "Ok"}, {"code": 1})),
        *(({"status": value}, "failed") for value in ("error", "failed", 2, {"code": "Error"}, {"code": 2})),
        ({"status": {"code": "STATUS_CODE_ERROR"}}, "failed"),
        ({"status_code": "ERROR"}, "failed"),
        ({"failed": True}, "failed"),
        ({"failed": False, "@http.response.status_code": 200}, "ok"),
        ({"status": "ok", "@otel.status_code": "ERROR"}, "failed"),
        ({"status": "ok", "@http.response.status_code": "503"}, "failed"),
        ({"status": "ok", "@error.type": "timeout"}, "failed"),
        ({"status": "ok", "@gen_ai.response.finish_reasons": ["error"]}, "failed"),
        *(({"@gen_ai.response.finish_reasons": v}, "incomplete") for v in (["length"], "max_tokens", '["length"]')),
        ({"@gen_ai.response.finish_reasons": {"0": "content_filter"}}, "incomplete"),
        *(({f"@orq.masking.{what}": True}, "incomplete") for what in ("input", "output", "system")),
        ({"@claude_code.conversation_truncated": True}, "incomplete"),
    ],
)
def test_status(row_with, fields, status):
    assert row_with(fields)["status"] == status


USAGE = {
    "prompt_tokens": ("@input_tokens", "@prompt_tokens", "prompt_tokens"),
    "completion_tokens": ("@output_tokens", "@completion_tokens", "completion_tokens"),
    "cached_tokens": (
        *("@prompt_tokens_details.cached_tokens", "@cache_read.input_tokens", "@cache_read_input_tokens"),
        "prompt_cached_tokens",
    ),
    "reasoning_tokens": (
        *("@reasoning.output_tokens", "@completion_tokens_details.reasoning_tokens", "completion_reasoning_tokens"),
    ),
    "cost_usd": ("@total_cost", "@cost"),
}


@pytest.mark.parametrize("value", [7, "7"])
@pytest.mark.parametrize(("name", "key"), [(name, key) for name, keys in USAGE.items() for key in keys])
def test_usage(row_with, name, key, value):
    key = f"@gen_ai.usage.{key[1:]}" if key[0] == "@" else f"usage.{key}"
    assert row_with({key: value})["usage"][name] == 7


@pytest.mark.parametrize("key", ["total_cost", "cost.total", "@orq.billing.total_cost"])
def test_cost(row_with, key):
    assert row_with({key: 0.5})["usage"]["cost_usd"] == 0.5


def test_a_summary_s_zero_yields_to_a_count(row_with):
    assert row_with({"usage.prompt_tokens": 0, "@gen_ai.usage.prompt_tokens": 9})["usage"]["prompt_tokens"] == 9


@pytest.mark.parametrize("key", ["@gen_ai.response.model", "@gen_ai.request.model", "model"])
def test_model(row_with, key):
    assert row_with({key: "m1"})["model"] == "m1"


@pytest.mark.parametrize(
    "key",
    [
        *("session_id", "thread_id", "@orq.thread_id", "@orq.session_id", "@gen_ai.conversation.id"),
        *("@metadata.session_id", "@claude_code.session_id"),
    ],
)
def test_session(row_with, key):
    assert row_with({key: "s1"})["session_id"] == "s1"


@pytest.mark.parametrize(
    "fields",
    [
        *({"type": f"span.{name}", "operation": "x"} for name in ("chat_completion", "responses", "completion", "llm")),
        *({"@gen_ai.operation.name": name} for name in ("chat m1", "chat-completion", "generate_content", "responses")),
        {"@orq.span_type": "span.responses", "operation": "x"},
        {"@type": "chat_completion", "operation": "x"},
        {"@orq.span.kind": "llm", "operation": "x"},
    ],
)
def test_kinds_of_model_call(row_with, fields):
    # Only on a model call is bare text a message.
    bare = {"@gen_ai.input.messages": None, "@gen_ai.output.messages": None, "input": "q", "output": "a"}
    assert row_with(fields | bare)["messages"] == [user("q"), answer("a")]


@pytest.mark.parametrize("name", ["embedding", "retrieval", "moderation", "tool", "agent_tool_execution", "evaluator"])
def test_kinds_that_hold_no_conversation(row_with, name):
    with pytest.raises(Rejected) as caught:
        row_with({"type": f"span.{name}"})
    assert caught.value.reason == "no_model_call"


def test_list_rows_are_rejected_as_summaries():
    with pytest.raises(Rejected) as caught:
        chat_rows([{"trace_id": "t", "span_id": "s", "type": "span.chat_completion"}])
    assert caught.value.reason == "summaries_only"


def test_a_summary_and_a_detail_of_one_span_are_merged():
    summary = {"trace_id": "t", "span_id": "c", "status": "error", "usage": {"prompt_tokens": 9}}
    (row,) = chat_rows([summary, call("c", 0, [user("q")], answer("a"), status="ok")])
    assert (row["status"], row["usage"]["prompt_tokens"], len(row["messages"])) == ("failed", 9, 2)


def test_copies_are_merged_when_their_attributes_are_json_text():
    asked = span("c", None, attributes='{"gen_ai.input.messages": [{"role": "user", "content": "a long question"}]}')
    assert stories(asked, call("c", None, None, answer("a"))) == ["main ok u:a long question a:a"]
