import json

from spanloom.edges.otel_to_atif import otel_to_atif
from spanloom.losses import Loss
from spanloom.reconstruct.explain import Role, explain
from spanloom.spans.reader import read_trace
from tests.inspecting.dumps import call


def taken_for(spans):
    trace = read_trace(spans)
    conversations = {f"row{number}": each for number, each in enumerate(otel_to_atif(trace).walk())}
    return {finding.span.span_id: finding for finding in explain(trace.spans, conversations)}


def step(span_id, kind, second, parent=None, attributes=()):
    span = call("t", span_id=span_id, second=second, type=kind, parent_span_id=parent)
    return span | {"attributes": dict(attributes)}


def tool(span_id, second, name, call_id=None):
    attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id, "gen_ai.tool.call.result": "14"}
    return step(span_id, "span.tool", second, attributes=attributes)


def test_tool_spans_go_to_their_turns_even_when_a_call_id_is_reused():
    asks = {"role": "assistant", "tool_calls": [{"id": "x", "function": {"name": "stock", "arguments": "{}"}}]}
    history, spans = [{"role": "user", "content": "Stock?"}], [tool("stray", 0, "audit")]
    for turn in (1, 2):
        messages = {"gen_ai.input.messages": history, "gen_ai.output.messages": [asks]}
        spans += [call("t", span_id=f"c{turn}", second=2 * turn, attributes=messages)]
        spans += [tool(f"t{turn}", 2 * turn + 1, "stock", "x")]
        history = [*history, asks, {"role": "tool", "tool_call_id": "x", "content": "14"}]
    assert {name: f"{each.role} {each.detail}" for name, each in taken_for(spans).items()} == {
        "stray": "tool matched to no call",
        "c1": "turn 1 of row0",
        "t1": "tool called in turn 1 of row0",
        "c2": "turn 2 of row0",
        "t2": "tool called in turn 2 of row0",
    }


def test_a_nested_record_of_one_call_is_a_copy_and_a_lookup_is_ignored():
    spans = [call("t", span_id="outer"), call("t", span_id="inner", parent_span_id="outer")]
    found = taken_for([*spans, step("lookup", "span.embedding", 3, "outer")])
    assert [(each.role, each.depth) for each in found.values()] == [(Role.COPY, 0), (Role.TURN, 1), (Role.IGNORED, 1)]


def test_a_loss_is_marked_on_the_span_it_arose_on():
    cut = json.dumps([{"role": "user", "content": "Which shelf is it on?"}])[:-9]
    found = taken_for([call("t", span_id="whole"), call("t", second=5, attributes={"gen_ai.input.messages": cut})])
    assert Loss.INPUT_CUT in found["c1"].losses
    assert found["whole"].losses == []


def test_the_spans_of_a_rejected_trace_are_explained_too():
    trace = read_trace([step("judge", "span.evaluator", 0), step("blank", "span.chat_completion", 1, "judge")])
    judge, blank = explain(trace.spans, {})
    assert (judge.role, blank.role) == (Role.JUDGE, Role.IGNORED)
    assert "no messages" in blank.detail
