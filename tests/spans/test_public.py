"""Captures that other projects published give the conversation that a reader sees in them."""

import json

import pytest

from spanloom.errors import Rejected
from spanloom.spans.layouts import trace_id_of, unwrap
from tests.cases.checking import chat_rows, differences, read_records


def traces_in(path):
    traces = {}
    for span in unwrap(json.loads(path.read_text())):
        if isinstance(span, Rejected):
            raise span
        traces.setdefault(trace_id_of(span), []).append(span)
    return traces


def outline(row):
    roles = "".join(message["role"][0] for message in row["messages"])
    calls = [call["function"]["name"] for message in row["messages"] for call in message.get("tool_calls", ())]
    return " ".join([row["kind"], row["status"], roles, *calls]), row["usage"]["prompt_tokens"]


def test_the_real_orq_captures(shared):
    folder = shared / "public" / "orq"
    traces = {name: spans for path in (folder / "captures").iterdir() for name, spans in traces_in(path).items()}
    expected = read_records(folder / "expected.jsonl")
    assert len(traces) == len(expected) == 2
    for wanted in expected:
        assert differences(chat_rows(traces[wanted["trace_id"]]), wanted) == []


# Model-labelled: each row's kind, status, roles and tool calls, and its prompt tokens.
OUTLINES = {
    "orq/other/cli_chat": [("main ok ssuata weather", None)],
    "orq/other/cli_claude_code": [("main ok uataa Bash", None)],
    "otlp/agentevals__tempo_export_with_batches": [("main ok suata helm_list_releases", 4648)],
    "otlp/agentprism__smol_deep_research_agent": [
        ("main ok suauaua", 8805),
        ("side ok ua", 941),
        ("side ok ua", 1453),
        # This framework hands a tool's result back as a user's message, which answers no call.
        ("side incomplete suauaua web_search final_answer", 6753),
    ],
    "otlp/assert__genai_otel_traces": [
        ("main incomplete aat get_weather", 120),
        ("main incomplete at search_flights", 200),
    ],
    "otlp/strands__openai_agents_genai_live_spans": [
        ("main ok suatata ask_research_specialist ask_math_specialist", 905),
        ("subagent ok suata lookup_stock_price", 315),
        ("subagent ok suatata multiply_numbers multiply_numbers", 650),
    ],
    "otlp/strands__pydantic_ai_live_spans": [("main ok suata get_weather", 1251)],
}


@pytest.mark.parametrize("name", OUTLINES)
def test_conversations(shared, name):
    traces = traces_in(shared / "public" / f"{name}.json")
    assert [outline(row) for spans in traces.values() for row in chat_rows(spans)] == OUTLINES[name]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("cli_responses_unavailable", "no_message_content"),
        ("conversation_endpoint_agent", "not_a_span"),
        ("list_spans_agent_responses", "summaries_only"),
        ("list_spans_gateway_chat", "summaries_only"),
    ],
)
def test_rejections(shared, name, reason):
    with pytest.raises(Rejected) as caught:
        chat_rows(*traces_in(shared / "public" / "orq" / "other" / f"{name}.json").values())
    assert caught.value.reason == reason
