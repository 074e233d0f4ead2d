import pickle
from datetime import UTC, datetime
from unittest.mock import ANY

import pytest

from spanloom import Loss, OtelSpan, OtelTrace
from spanloom.formats.otel import OtelReasoningPart, OtelTextPart, new_text_part
from tests.edges.build import steps, turns


def span(span_id, second=None, **members):
    start = None if second is None else datetime(2026, 3, 1, second=second)
    return OtelSpan(**{"trace_id": "t", "span_id": span_id, "start_time": start} | members)


def message(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": part} if type(part) is str else part for part in parts]}


def call(second, asked, *answered, **attributes):
    attributes |= {"gen_ai.input.messages": asked, "gen_ai.output.messages": list(answered)}
    time = f"2026-03-01T10:00:{second:02}Z"
    ids = {"span_id": f"s{second}", "parent_span_id": "root"}
    return ids | {"started_at": time, "ended_at": time, "attributes": {"gen_ai.operation.name": "chat"} | attributes}


def other(span_id, operation, **attributes):
    return {"span_id": span_id, "attributes": {"gen_ai.operation.name": operation} | attributes}


HI, HELLO, MORE, DONE = (
    message("user", "Hi"),
    message("agent", "Hello"),
    message("user", "More"),
    message("agent", "Done"),
)
FOUR_STEPS = [("user", "Hi"), ("agent", "Hello"), ("user", "More"), ("agent", "Done")]


def test_a_naive_time_is_utc():
    assert span("a", 5).start_time == datetime(2026, 3, 1, second=5, tzinfo=UTC)


def test_roots_and_children_come_in_start_order_with_untimed_spans_last():
    children = [span(id, second, parent_span_id="late") for id, second in (("untimed", None), ("b", 3), ("a", 3))]
    trace = OtelTrace(spans=[span("late", 2), span("stray", 1, parent_span_id="gone"), *children])
    assert [each.span_id for each in trace.roots()] == ["stray", "late"]
    assert [each.span_id for each in trace.children("late")] == ["a", "b", "untimed"]


def test_a_trace_has_one_id_which_spans_may_leave_out():
    assert OtelTrace(spans=[span("a", trace_id=""), span("b")]).trace_id == "t"
    with pytest.raises(ValueError, match="2 different trace ids"):
        OtelTrace(spans=[span("a"), span("b", trace_id="u")])
    with pytest.raises(ValueError, match="2 different trace ids"):
        OtelTrace.from_orq([{"span_id": id, "trace_id": id} for id in "ab"])


@pytest.mark.parametrize("raws", [[], [other("tool", "execute_tool")]])
def test_a_trace_with_no_model_call_is_refused(raws):
    with pytest.raises(ValueError):
        OtelTrace.from_orq(raws).to_atif()


def test_the_agent_is_as_given_or_else_as_its_span_says():
    root = other("root", "invoke_agent", **{"gen_ai.agent.name": "scout", "gen_ai.agent.version": "2"})
    trace = OtelTrace.from_orq([root, call(1, [HI], HELLO)])
    agents = [trace.to_atif(), trace.to_atif(agent_name="own"), OtelTrace.from_orq([call(1, [HI], HELLO)]).to_atif()]
    assert [(each.agent.name, each.agent.version) for each in agents] == [
        ("scout", "2"),
        ("own", "2"),
        ("unknown", "unknown"),
    ]
    assert turns(trace.to_responses(agent_name="own").to_chat()) == turns(trace.to_chat())


@pytest.mark.parametrize(
    "raws",
    [
        [call(1, [HI], HELLO), call(2, [HI, HELLO, MORE], DONE)],
        [call(1, [HI], HELLO), call(2, [MORE], DONE)],
        [call(2, [HI, HELLO, MORE], DONE), other("lookup", "embeddings")],
    ],
    ids=["cumulative", "per turn", "history only"],
)
def test_each_turn_becomes_one_step(raws):
    assert steps(OtelTrace.from_orq(raws).to_atif()) == FOUR_STEPS


def test_changed_instructions_become_a_new_system_step():
    first = call(1, [HI], HELLO, **{"gen_ai.system_instructions": "Be brief."})
    second = call(2, [HI, HELLO, MORE], DONE, **{"gen_ai.system_instructions": "Be kind."})
    expected = [("system", "Be brief."), *FOUR_STEPS[:2], ("system", "Be kind."), *FOUR_STEPS[2:]]
    assert steps(OtelTrace.from_orq([first, second]).to_atif()) == expected


def test_a_result_with_no_call_is_kept_in_atif_and_dropped_again_in_otel(warnings):
    stray = message("tool", {"type": "tool_call_response", "id": "gone", "response": "found"})
    converted = OtelTrace.from_orq([call(1, [HI, HELLO, stray], DONE)]).to_atif()
    (result,) = converted.steps[1].observation.results
    assert (result.source_call_id, result.extra) == (None, {"orphan_call_id": "gone"})
    assert any(Loss.RESULT_ORPHANED in warning for warning in warnings)
    assert converted.to_otel().losses[Loss.RESULT_DROPPED] == 1


def test_the_traces_own_value_beats_a_carried_one(warnings):
    carried = {"evaluatorq.atif.step.extra": '{"finish_reasons": ["length"], "k": 1}'}
    raw = call(1, [HI], HELLO, **carried, **{"gen_ai.response.finish_reasons": ["stop"]})
    extra = OtelTrace.from_orq([raw]).to_atif().steps[1].extra
    assert (extra["finish_reasons"], extra["k"]) == (["stop"], 1)
    assert any(Loss.VALUE_CONFLICT in warning for warning in warnings)


def test_parsed_messages_leave_the_attributes_and_a_malformed_one_is_skipped(warnings):
    (read,) = OtelTrace.from_orq([call(1, [HI, 7], HELLO) | {"type": "span.responses"}]).spans
    assert (read.span_type, read.attributes) == ("span.responses", {"gen_ai.operation.name": "chat"})
    assert [each.role for each in read.input_messages + read.output_messages] == ["user", "assistant"]
    assert len(warnings) == 1


def test_parts_compare_by_type_and_value():
    built, validated = new_text_part(content="a"), OtelTextPart(content="a")
    assert len({built, validated, pickle.loads(pickle.dumps(built))}) == 1
    assert built not in (OtelTextPart(content="b"), OtelTextPart(content="a", note=1), OtelReasoningPart(content="a"))
    assert built == ANY
