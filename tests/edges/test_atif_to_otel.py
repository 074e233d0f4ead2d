import json
import re
from datetime import UTC, datetime

import pytest

from spanloom import Loss
from tests.edges.build import AUDIO, IMAGE, PICTURE, TEXT, agent, document, dumped, result, system, trajectory, user


def of_kind(trace, operation):
    return [span for span in trace.spans if span.operation == operation]


def roles(span):
    return [message.role for message in span.input_messages]


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def test_a_run_is_an_agent_span_over_chat_spans_with_cumulative_input_and_tool_spans(warnings):
    trace = trajectory(user(), agent(calls="a", results=[result("a")]), agent("Done."), session_id="s").to_otel()
    root, first, tool, second = trace.spans
    assert [span.operation for span in trace.spans] == ["invoke_agent", "chat", "execute_tool", "chat"]
    assert trace.roots() == [root] and len(trace.children(root.span_id)) == 3
    assert root.attributes == {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "scout",
        "gen_ai.agent.version": "2",
        "gen_ai.conversation.id": "s",
    }
    assert tool.attributes == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "look",
        "gen_ai.tool.call.id": "a",
        "gen_ai.tool.call.arguments": '{"q":"a"}',
        "gen_ai.tool.call.result": "found",
        "spanloom.call_ordinal": 0,
    }
    assert (roles(first), roles(second)) == (["user"], ["user", "assistant", "tool"])
    assert second.input_messages[1] is first.output_messages[0]
    assert not trace.losses and not warnings


def test_an_opening_system_step_is_instructions_and_a_later_one_a_message():
    first, second = of_kind(trajectory(system(), agent("One."), system("Stop."), agent("Two.")).to_otel(), "chat")
    assert first.system_instructions[0].content == second.system_instructions[0].content == "Be brief."
    assert (roles(first), roles(second)) == ([], ["assistant", "system"])


@pytest.mark.parametrize(
    ("steps", "expected"), [([agent("Hi."), user()], ["assistant", "user"]), ([system(), user()], ["user"])]
)
def test_steps_after_the_last_agent_turn_go_in_a_span_with_input_only(steps, expected):
    last = trajectory(*steps).to_otel().spans[-1]
    assert (last.operation, roles(last), last.output_messages, last.start_time) == ("chat", expected, None, None)


def test_a_call_writes_its_model_usage_settings_times_and_outcome():
    extra = {
        "response_id": "resp_1",
        "requested_model": "alias",
        "finish_reasons": ["length"],
        "settings": {"temperature": 0, "max_output_tokens": 5},
        "invocation": {"status": "ok", "start_timestamp": 60.5, "end_timestamp": 62},
    }
    metrics = {"prompt_tokens": 9, "cached_tokens": 0, "cost_usd": 0.25, "extra": {"reasoning_tokens": 1}}
    root, span = trajectory(agent("Hi", model_name="m", metrics=metrics, extra=extra)).to_otel().spans
    assert {name: value for name, value in span.attributes.items() if name.startswith("gen_ai.")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "alias",
        "gen_ai.request.temperature": 0,
        "gen_ai.request.max_tokens": 5,
        "gen_ai.response.model": "m",
        "gen_ai.response.id": "resp_1",
        "gen_ai.response.finish_reasons": ["length"],
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "gen_ai.usage.reasoning.output_tokens": 1,
        "gen_ai.usage.total_cost": 0.25,
    }
    assert (span.start_time, span.end_time) == (root.start_time, root.end_time) == (at(60.5), at(62))
    assert (span.status, span.output_messages[0].finish_reason) == ("ok", "length")


def test_free_form_members_travel_as_json_text():
    outcome = {"start_timestamp": 5, "end_timestamp": 6, "status": "error"}
    step = agent(calls="a", results=[result("a", extra=outcome), result("a", "more")], extra={"s": 1})
    step["tool_calls"][0]["extra"] = {"c": 1}
    root, chat, tool = trajectory(step, extra={"t": 1}, final_metrics={"total_steps": 1}).to_otel().spans
    carried = [
        {name: json.loads(text) for name, text in span.attributes.items() if name.startswith("evaluatorq.")}
        for span in (root, chat, tool)
    ]
    assert carried == [
        {"evaluatorq.atif.trajectory.extra": {"t": 1}, "evaluatorq.atif.final_metrics": {"total_steps": 1}},
        {"evaluatorq.atif.step.extra": {"s": 1}},
        {
            "evaluatorq.atif.tool_call.extra": {"c": 1},
            "evaluatorq.atif.result.extra": outcome,
            "evaluatorq.atif.additional_results": [result("a", "more")],
        },
    ]
    assert (tool.start_time, tool.end_time, tool.status) == (at(5), at(6), "error")


def test_a_result_with_no_call_and_a_subagent_that_is_not_embedded_are_dropped_with_warnings(warnings):
    results = [{"content": "stray"}, result("a", subagent_trajectory_ref=[{"trajectory_path": "other.json"}])]
    trace = trajectory(agent(calls="a", results=results), agent("Done.")).to_otel()
    assert "stray" not in trace.model_dump_json()
    assert trace.losses == {Loss.RESULT_DROPPED: 1, Loss.SUBAGENT_DROPPED: 1}
    assert len(warnings) == 2


def test_a_subagent_sits_under_the_tool_span_that_names_it_or_else_under_its_parent():
    results = [result("a"), result("a", subagent_trajectory_ref=[{"trajectory_id": "named"}])]
    children = [document(agent("Hi."), trajectory_id=name) for name in ("named", "unnamed")]
    trace = trajectory(agent(calls="a", results=results), subagent_trajectories=children).to_otel()
    root, named, unnamed = of_kind(trace, "invoke_agent")
    assert (named.parent_span_id, unnamed.parent_span_id) == (of_kind(trace, "execute_tool")[0].span_id, root.span_id)
    assert named.attributes["evaluatorq.atif.subagent_result_offset"] == 1
    assert named.attributes["evaluatorq.atif.subagent_source_trajectory_id"] == "named"
    assert len({span.span_id for span in trace.spans}) == len(trace.spans) == 7


def test_media_is_typed_and_the_text_parts_of_a_result_are_joined():
    inline = {"type": "image", "source": {"media_type": "image/gif", "path": "data:image/gif;base64,R0lG"}}
    step = agent(calls="ab", results=[result("a", [TEXT, TEXT]), result("b", [IMAGE])])
    _, chat, joined, typed = trajectory(user([IMAGE, inline, AUDIO]), step).to_otel().spans
    picture = {"type": "uri", "mime_type": "image/png", "modality": "image", "uri": PICTURE}
    assert dumped(chat.input_messages[0])["parts"] == [
        picture,
        {"type": "blob", "mime_type": "image/gif", "modality": "image", "content": "R0lG"},
        {"type": "uri", "mime_type": "audio/wav", "modality": "audio", "uri": "hum.wav"},
    ]
    assert [span.attributes["gen_ai.tool.call.result"] for span in (joined, typed)] == ["see\nsee", [picture]]


@pytest.mark.parametrize(
    ("source", "loss"),
    [
        (trajectory(user(timestamp="2026-03-01T10:00:00Z")), Loss.METADATA_DROPPED),
        (trajectory(user(extra={"mood": "calm"})), Loss.METADATA_DROPPED),
        (trajectory(user(), notes="First try."), Loss.METADATA_DROPPED),
        (trajectory(agent(reasoning_effort="low")), Loss.METADATA_DROPPED),
        (trajectory(agent(metrics={"logprobs": [-1.0]})), Loss.METRICS_DROPPED),
        (trajectory(system(extra={"context_management": {}})), Loss.COMPACTION_DROPPED),
        (trajectory(agent(extra={"invocation": {"start_timestamp": 1e30}})), Loss.VALUE_INVALID),
        (trajectory(agent(extra={"non_text_parts": "none"})), Loss.VALUE_INVALID),
    ],
)
def test_what_has_no_slot_or_cannot_be_read_is_counted(source, loss):
    assert source.to_otel().losses == {loss: 1}


def test_ids_are_hashes_of_the_trace_and_session_or_else_of_the_document():
    def ids(*steps, **members):
        trace = trajectory(*steps, **members).to_otel()
        return [trace.trace_id, *(span.span_id for span in trace.spans)]

    assert re.fullmatch("[0-9a-f]{32}( [0-9a-f]{16})+", " ".join(ids(user())))
    assert ids(user()) == ids(user())
    assert not {*ids(user())} & {*ids(user("Stop."))}
    assert ids(user(), session_id="s") == ids(user("Stop."), session_id="s")
    one, two = (ids(user(), session_id="s", extra={"trace_id": name}) for name in ("one", "two"))
    assert one[0] == "one"
    assert not {*one} & {*two}
