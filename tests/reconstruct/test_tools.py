"""Tool calls, their results and their spans, when the recording of one of them is damaged."""

import pytest

from spanloom import AtifTrajectory, Options, convert_trace
from tests.cases.build import answer, asks, call, result, span, stories, tool, user
from tests.cases.checking import chat_rows, codes

Q, A = user("q"), answer("a")
BERN, OSLO = '{"city":"Bern"}', '{"city":"Oslo"}'


def turn(*calls, text=None):
    """An assistant message with calls given as id and arguments."""
    return {"role": "assistant", "content": text, "tool_calls": [asks(*each)["tool_calls"][0] for each in calls]}


def named(name, at, output=None, arguments=None, *, span_id=None, call_id=None, **fields):
    ran = tool(span_id or f"t{at}", at, call_id, output, arguments, **fields)
    return ran | {"attributes": ran["attributes"] | {"gen_ai.tool.name": name}}


BOTH = turn(("k", BERN), ("j", OSLO), text="wait")
RESULTS = [result("k", "7"), result("j", "8")]


def said(row):
    return [
        (message["content"], [(each["id"], each["function"]["arguments"]) for each in message.get("tool_calls", ())])
        for message in row["messages"]
    ]


@pytest.mark.parametrize(
    "recorded",
    [
        answer(""),
        answer("wait"),
        turn(("j", OSLO), text="wait"),
        turn(("k", BERN), ("j", OSLO)),
        turn((None, BERN), (None, OSLO), text="wait"),
        turn(("k", ""), ("j", '{"ci'), text="wait"),
        turn((None, ""), (None, ""), text="wait"),
    ],
    ids=["nothing", "no calls", "one call", "no text", "no ids", "no arguments", "no ids or arguments"],
)
def test_a_damaged_reply_yields_to_its_replay(recorded):
    (row,) = chat_rows([call("c1", 0, [Q], recorded), call("c2", 4, [Q, BOTH, *RESULTS], A)])
    assert said(row) == [("q", []), ("wait", [("k", BERN), ("j", OSLO)]), ("7", []), ("8", []), ("a", [])]
    assert row["status"] == "ok"


@pytest.mark.parametrize(
    ("recorded", "ran", "kept"), [(OSLO, BERN, OSLO), ("{city: Bern", None, "{city: Bern"), ("{city: Bern", BERN, BERN)]
)
def test_other_arguments_yield_only_if_they_are_broken_and_a_tool_span_agrees(recorded, ran, kept):
    replay = [Q, asks("k", BERN), result("k", "7")]
    (row,) = chat_rows([call("c1", 0, [Q], asks("k", recorded)), tool("t", 1, "k", "7", ran), call("c2", 4, replay, A)])
    assert said(row)[1] == (None, [("k", kept)])


def test_a_tracer_that_keeps_only_the_last_chunk_leaves_the_last_reply_in_doubt():
    last = call("c2", 4, [Q, BOTH, *RESULTS], A, attributes={"gen_ai.usage.output_tokens": 40})
    (row,) = chat_rows([call("c1", 0, [Q], turn(("k", BERN), ("j", OSLO))), last])
    assert "reading_uncertain" in codes(row)


@pytest.mark.parametrize(
    ("calls", "results"),
    [
        (("k", "j"), (None, None)),
        (("fc_1", "fc_2"), ("call_1", "call_2")),
        (("k", "j"), ("k", "other")),
        (("look_1", "look_2"), ("look_0", "look_1")),
    ],
)
@pytest.mark.parametrize("is_recorded", [True, False])
def test_results_without_usable_ids_are_paired_by_order(calls, results, is_recorded):
    made = turn((calls[0], BERN), (calls[1], OSLO))
    last = call("c2", 2, [Q, made, result(results[0], "7"), result(results[1], "8")], A)
    (row,) = chat_rows([call("c1", 0, [Q], made), last] if is_recorded else [last])
    assert [(each["tool_call_id"], each["content"]) for each in row["messages"][2:4]] == [
        *zip(calls, "78", strict=True)
    ]
    assert (row["status"], codes(row)) == ("ok", {"result_paired"})


def test_results_are_not_paired_when_the_numbers_differ():
    assert stories(call("c1", 0, [Q, BOTH, result(None, "7")], A)) == ["main incomplete u:q a:wait+k+j u:7 a:a"]


def test_a_tool_that_the_provider_ran_need_not_be_replayed():
    ran = [asks("k"), result("k", "7"), A]
    spans = [call("c1", 0, [Q], *ran), call("c2", 2, [Q, A, user("more")], answer("b"))]
    assert stories(*spans) == ["main ok u:q a:+k t:7 a:a u:more a:b"]


SPANS = {
    "wrapped arguments": [named("look", 1, "8", {"kwargs": {"city": "Oslo"}}), named("look", 2, "7", {"kwargs": BERN})],
    "printed arguments": [named("look", 1, "8", "(city='Oslo')"), named("look", 2, "7", "{'city': 'Bern'}")],
    "another name": [named("run_tool", 1, "8", "Oslo"), named("desk.look", 2, "7", "Bern")],
    "two instrumentations": [
        *(named("look", 1, call_id="k", span_id="a"), named("look", 1, "7", BERN)),
        *(named("look", 2, call_id="j", span_id="b"), named("look", 2, "8", OSLO)),
    ],
    "nested": [
        *(named("tool", 1, "7"), named("look", 1, call_id="k", span_id="a", parent="t1")),
        *(named("look", 2, "8", OSLO), named("look", 2, call_id="j", span_id="b", parent="t2")),
    ],
    "inside a batch": [
        named("tools", 1, until=3),
        *(named("look", 2, "7", BERN, span_id="a", parent="t1"), named("look", 2, "8", OSLO, span_id="b", parent="t1")),
    ],
    "under the model span": [named("look", 0, "7", BERN, parent="c1"), named("look", 1, "8", OSLO, parent="c1")],
    "in another scope": [
        span("j", 1, type="span.guardrail", until=3),
        *(named("look", 1, "7", BERN, parent="j"), named("look", 2, "8", call_id="j", parent="j")),
    ],
}


@pytest.mark.parametrize("name", SPANS)
def test_tool_spans_give_the_results_that_a_history_leaves_out(name):
    spans = [call("c1", 0, [Q], BOTH), *SPANS[name], call("c2", 4, [Q, BOTH], A)]
    (row,) = chat_rows(spans)
    assert [(each["tool_call_id"], each["content"]) for each in row["messages"][2:-1]] == [("k", "7"), ("j", "8")]
    assert row["status"] == "ok"
    assert chat_rows(spans[::-1]) == [row]


def test_spans_that_only_their_order_tells_apart_leave_a_missing_result_in_doubt():
    spans = [call("c1", 0, [Q], BOTH), named("look", 1, "7"), named("look", 2, "8")]
    assert chat_rows([*spans, call("c2", 4, [Q, BOTH, *RESULTS], A)])[0]["status"] == "ok"
    assert "reading_uncertain" in codes(chat_rows([*spans, call("c2", 4, [Q, BOTH], A)])[0])


@pytest.mark.parametrize("extra", [named("look", 3, "9", '{"city":"Rome"}'), named("pay", 3), named("pay", 6, "done")])
def test_a_tool_span_whose_call_is_absent_makes_the_row_incomplete(extra):
    spans = [call("c1", 0, [Q], BOTH), named("look", 1, "7", BERN), named("look", 2, "8", OSLO), extra]
    (row,) = chat_rows([*spans, call("c2", 4, [Q, BOTH, *RESULTS], A)])
    assert (row["status"], codes(row)) == ("incomplete", {"tool_span_unmatched"})


def run(*steps):
    """An ATIF run in which no result names its call. Each agent step is a list of tools and a list of results."""
    made = [{"step_id": 1, "source": "user", "message": "q"}]
    for n, (tools, results) in enumerate(steps, 2):
        calls = [{"tool_call_id": f"k{n}{at}", "function_name": name, "arguments": {}} for at, name in enumerate(tools)]
        made.append({"step_id": n, "source": "agent", "message": "a", "tool_calls": calls or None})
        made[-1]["observation"] = {"results": [{"content": each} for each in results]} if results else None
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": {"name": "n", "version": "1"}, "steps": made}


def trained(document):
    rows = convert_trace(document, Options(source="atif", to=["openai-sft"])).rows("openai-sft")
    return ["".join(message["role"][0] for message in row["messages"]) for row in rows]


def test_atif_results_are_paired_by_order():
    document = run((["ls", "cat"], ["7", "8"]), ([], []))
    (row,) = convert_trace(document, Options(source="atif")).rows()
    assert [(each["tool_call_id"], each["content"]) for each in row["messages"][2:4]] == [("k20", "7"), ("k21", "8")]
    assert (row["status"], codes(row), trained(document)) == ("ok", {"result_paired"}, ["uatta"])
    trajectory = AtifTrajectory.model_validate(document)
    assert [message.role for message in trajectory.to_chat().messages].count("tool") == 2
    assert trajectory == AtifTrajectory.model_validate(document)
    assert trained(run((["ls", "cat"], ["7"]), ([], []))) == []


@pytest.mark.parametrize(
    ("second", "named", "results"),
    [("bash_command", None, ["", "$ ls"]), ("mark_task_complete", "k20", ["$ ls", ""])],
)
def test_commands_that_are_typed_into_one_terminal_share_its_screen(second, named, results):
    document = run((["bash_command", second], ["$ ls"]), (["mark_task_complete"], ["$"]))
    assert trained(document) == []  # Any agent may have a tool of that name.
    document["steps"][1]["observation"]["results"][0]["source_call_id"] = named
    for made in document["steps"][1]["tool_calls"]:
        made["arguments"] = {"keystrokes": "ls\n", "duration": 0.1} if made["function_name"] == "bash_command" else {}
    (row,) = convert_trace(document, Options(source="atif")).rows()
    assert [each["content"] for each in row["messages"][2:4]] == results
    assert (row["status"], codes(row), trained(document)) == ("ok", {"result_paired"}, ["uatta"])


def test_a_training_row_stops_before_an_observation_that_ends_the_run():
    assert trained(run(([], ["$ ls"]), ([], ["$"]))) == ["uaua"]
    assert trained(run((["bash_command"], ["$ ls"]), (["mark_task_complete"], ["$"]))) == ["uata"]
    assert trained(run((["bash_command"], ["$ ls"]))) == []
