import json
import re
from datetime import UTC, datetime

import pytest

from spanloom import OtelSpan, OtelTrace
from tests.edges.build import TOOL, agent, trajectory, user


def written(trace):
    (resource,) = trace.to_otlp()["resourceSpans"]
    (scope,) = resource["scopeSpans"]
    return [
        span | {"attributes": {pair["key"]: pair["value"] for pair in span["attributes"]}} for span in scope["spans"]
    ]


def lone(**members):
    return written(OtelTrace(spans=[OtelSpan(**{"trace_id": "a" * 32, "span_id": "b" * 16} | members)]))[0]


def test_hex_ids_times_and_status_are_written_as_otlp_spells_them():
    start = datetime(2026, 3, 1, microsecond=123456, tzinfo=UTC)
    assert lone(name="work", parent_span_id="c" * 16, start_time=start, status="error", error_type="timeout") == {
        "traceId": "a" * 32,
        "spanId": "b" * 16,
        "parentSpanId": "c" * 16,
        "name": "work",
        "kind": 1,
        "startTimeUnixNano": "1772323200123456000",
        "endTimeUnixNano": "0",
        "attributes": {"error.type": {"stringValue": "timeout"}},
        "status": {"code": 2},
    }


@pytest.mark.parametrize("odd", ["01JQ8ZK3V7W2X9Y4A5B6C7D8EF", "0" * 16, "B" * 16, "b" * 16 + "\n"])
def test_other_ids_are_hashed_with_links_kept_and_originals_as_attributes(odd):
    spans = [OtelSpan(trace_id=odd, span_id=odd), OtelSpan(trace_id="", span_id="b" * 16, parent_span_id=odd)]
    parent, child = written(OtelTrace(spans=spans))
    assert re.fullmatch("[0-9a-f]{32} [0-9a-f]{16}", f"{parent['traceId']} {parent['spanId']}")
    assert (child["traceId"], child["parentSpanId"]) == (parent["traceId"], parent["spanId"])
    original = {"stringValue": odd}
    assert parent["attributes"] == {"spanloom.trace_id": original, "spanloom.span_id": original}
    assert child["attributes"] == {"spanloom.trace_id": original, "spanloom.parent_span_id": original}


def test_namespaces_become_dotted_keys_and_data_stays_whole():
    attributes = {
        "app": {"on": True, "rate": 0.5, "count": 1, "huge": 2**70, "unset": None},
        "app.count": 2,
        "gen_ai": {"tool": {"call": {"arguments": {"q": ["a", None]}}}},
    }
    values = {"arrayValue": {"values": [{"stringValue": "a"}, {}]}}
    assert lone(attributes=attributes)["attributes"] == {
        "app.on": {"boolValue": True},
        "app.rate": {"doubleValue": 0.5},
        "app.count": {"intValue": "2"},
        "app.huge": {"stringValue": str(2**70)},
        "gen_ai.tool.call.arguments": {"kvlistValue": {"values": [{"key": "q", "value": values}]}},
    }


def test_messages_and_tools_are_json_text_and_no_finish_reason_is_made_up():
    source = trajectory(user(), agent("Hi."))
    source.agent.tool_definitions = [TOOL]
    attributes = written(source.to_otel())[1]["attributes"]
    names = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.definitions")
    assert [json.loads(attributes[name]["stringValue"]) for name in names] == [
        [{"role": "user", "parts": [{"type": "text", "content": "Go."}]}],
        [{"role": "assistant", "parts": [{"type": "text", "content": "Hi."}], "finish_reason": ""}],
        [{"type": "function", **TOOL["function"]}],
    ]
