"""Which calls are the conversation: drafts, the main thread, subagents, handoffs and spans that call no model."""

import json

import pytest

from tests.cases.build import answer, asks, call, result, span, stories, system, tool, user
from tests.cases.checking import chat_rows, codes

Q1, A1, Q2, A2, Q3, A3 = (make(f"{letter}{n}") for n in (1, 2, 3) for make, letter in ((user, "q"), (answer, "a")))
S, T, NO, LONG = system("s"), system("t"), answer("no"), answer("It ships today.")
AGENT = {"gen_ai.operation.name": "invoke_agent"}
LOOK = {"type": "function", "name": "look", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}


def root(output, **more):
    return span("r", 0, {"gen_ai.operation.name": "chain", "output.value": output} | more, until=50)


def under(parent, *spans):
    return [each | {"parent_span_id": each["parent_span_id"] or parent} for each in spans]


def response(response_id, previous=None):
    return {"gen_ai.response.id": response_id, "gen_ai.request.previous_response_id": previous}


DRAFTS = {
    "the last draft stands": (
        [call("c1", 0, [S, Q1], NO), call("c2", 2, [S, Q1], A2), call("c3", 4, [S, Q1], A1)],
        ["main ok s:s u:q1 a:a1", "side ok s:s u:q1 a:no", "side ok s:s u:q1 a:a2"],
    ),
    "drafts that run at the same time": (
        [call("c1", 0, [Q1], NO, until=3), call("c2", 1, [Q1], A1, until=4)],
        ["main ok u:q1 a:a1", "side ok u:q1 a:no"],
    ),
    "the draft that a history continues stands": (
        [call("c1", 0, [Q1], A1), call("c2", 2, [Q1], NO), call("c3", 4, [Q1, A1, Q2], A2)],
        ["main ok u:q1 a:a1 u:q2 a:a2", "side ok u:q1 a:no"],
    ),
    "drafts of a later turn, with a failure between them": (
        [
            *(call("c1", 0, [Q1], A1), call("c2", 2, [Q1, A1, Q2], NO)),
            *(call("c3", 4, [Q1, A1, Q2], status="error"), call("c4", 6, [Q1, A1, Q2], A2)),
        ],
        ["main ok u:q1 a:a1 u:q2 a:a2", "side ok u:q1 a:a1 u:q2 a:no"],
    ),
    "a second draft that goes on with a tool": (
        [call("c1", 0, [Q1], NO), call("c2", 2, [Q1], asks("k")), call("c3", 4, [Q1, asks("k"), result("k", "7")], A1)],
        ["main ok u:q1 a:+k t:7 a:a1", "side ok u:q1 a:no"],
    ),
    "a tool call that never ran is a draft": (
        [call("c1", 0, [Q1], asks("k"), tokens=9), call("c2", 2, [Q1], A1, tokens=9)],
        ["main ok u:q1 a:a1", "side ok u:q1 a:+k"],
    ),
    "a tool span shows that the loop went on": (
        [
            *(call("c1", 0, [Q1], asks("k")), tool("t1", 1, "k", "7")),
            *(call("c2", 2, [Q1], asks("j")), tool("t2", 3, "j", "8"), call("c3", 4, [Q1], A1)),
        ],
        ["main ok u:q1 a:+k t:7 a:+j t:8 a:a1"],
    ),
    "token counts show that the loop went on": (
        [call("c1", 0, [Q1], asks("k"), tokens=9), call("c2", 2, [Q1], A1, tokens=30)],
        ["main incomplete u:q1 a:+k a:a1"],
    ),
    "the user repeats themselves in per-turn input": (
        [call("c1", 0, [S, Q1], A1), call("c2", 2, [S, Q2], A2), call("c3", 4, [S, Q2], A3)],
        ["main ok s:s u:q1 a:a1 u:q2 a:a2 u:q2 a:a3"],
    ),
    "the root's output picks an earlier draft": (
        [root("a1"), *under("r", call("c1", 1, [Q1], A1), call("c2", 3, [Q1], NO))],
        ["main ok u:q1 a:a1", "side ok u:q1 a:no"],
    ),
    "a response id joins calls under different parents": (
        [
            call("c1", 0, [Q1], A1, attributes=response("r1"), parent="p1"),
            call("c2", 2, [Q2], NO, attributes=response("r2", "r1"), parent="p2"),
            call("c3", 4, [Q2], A2, attributes=response("r3", "r1"), parent="p3"),
        ],
        ["main ok u:q1 a:a1 u:q2 a:a2", "side incomplete u:q2 a:no"],
    ),
}
MAIN = {
    "the root's output beats the most calls": (
        [
            root(json.dumps({"intent": "a3", "answer": "a1"})),
            *under("r", call("c1", 1, [S, Q1], A1), call("c2", 3, [T, Q2], A2), call("c3", 5, [T, Q2, A2, Q3], A3)),
        ],
        ["main ok s:s u:q1 a:a1", "side ok s:t u:q2 a:a2 u:q3 a:a3"],
    ),
    "an agent's output messages": (
        [
            span("g", 0, AGENT | {"gen_ai.output.messages": [A1]}, until=9),
            *under("g", call("c1", 1, [S, Q1], A1), call("c2", 3, [T, Q1], A2)),
        ],
        ["main ok s:s u:q1 a:a1", "side ok s:t u:q1 a:a2"],
    ),
    "a classifier's label in the next input is no final reply": (
        [call("c1", 0, [T, Q1], answer("billing")), call("c2", 2, [system("billing"), Q1], A1)],
        ["main ok s:billing u:q1 a:a1", "side ok s:t u:q1 a:billing"],
    ),
    "a title call is sent the final reply": (
        [call("c1", 0, [S, Q1], LONG), call("c2", 2, [T, user("Desk: It ships today.")], A2)],
        ["main ok s:s u:q1 a:It ships today.", "side ok s:t u:Desk: It ships today. a:a2"],
    ),
    "a helper's reply in a tool result does not demote its caller": (
        [
            *(call("c1", 0, [S, Q1], asks("k")), call("h", 2, [T, Q2], LONG)),
            call("c2", 4, [S, Q1, asks("k"), result("k", "It ships today.")], A1),
        ],
        ["main ok s:s u:q1 a:+k t:It ships today. a:a1", "side ok s:t u:q2 a:It ships today."],
    ),
    "a title call that is sent the whole history": (
        [root("a1"), *under("r", call("c1", 1, [S, Q1], A1), call("c2", 3, [S, Q1, A1, Q2], A2))],
        ["main ok s:s u:q1 a:a1", "side ok s:s u:q1 a:a1 u:q2 a:a2"],
    ),
    "a judge with a prompt of its own and no new input": (
        [call("c1", 0, [S, Q1], A1), call("c2", 2, [T, Q1, A1], NO)],
        ["main ok s:s u:q1 a:a1", "side ok s:t u:q1 a:a1 a:no"],
    ),
}
AGENTS = {
    "an agent in a tool needs no agent span": (
        [
            *(call("c1", 0, [Q1], asks("k")), tool("t", 1, "k", "7", until=8)),
            *under("t", call("s1", 2, [Q2], asks("j")), call("s2", 4, [Q2, asks("j"), result("j", "8")], A2)),
            call("c2", 9, [Q1, asks("k"), result("k", "7")], A1),
        ],
        ["main ok u:q1 a:+k t:7 a:a1", "subagent ok u:q2 a:+j t:8 a:a2"],
    ),
    "a handoff to an agent whose span is nested": (
        [
            *(span("a", 0, AGENT, until=9), call("c1", 1, [S, Q1], asks("k"), parent="a")),
            span("b", 3, AGENT, until=8, parent="a"),
            call("c2", 4, [T, Q1, asks("k"), result("k", "7")], A1, parent="b"),
        ],
        ["main ok s:s u:q1 a:+k t:7 s:t a:a1"],
    ),
    "a subagent whose reply is the root's output": (
        [
            *(root("a2"), call("c1", 1, [Q1], asks("k"), parent="r"), tool("t", 2, "k", "a2", until=8, parent="r")),
            *(span("g", 3, AGENT, until=7, parent="t"), call("s1", 4, [Q2], A2, parent="g")),
        ],
        ["main ok u:q2 a:a2", "side ok u:q1 a:+k t:a2"],
    ),
    "the prompt comes from the agent's span, for its own conversation only": (
        [
            span("g", 0, AGENT | {"gen_ai.system_instructions": "s"}, until=9),
            *under("g", call("h", 1, [T, Q1], NO), call("c1", 3, [Q1], A1, parent="w"), span("w", 3)),
        ],
        ["main ok s:s u:q1 a:a1", "side ok s:t u:q1 a:no"],
    ),
    "instructions that repeat two system messages": (
        [call("c1", 0, [S, T, Q1], A1, attributes={"gen_ai.system_instructions": "s\n\nt"})],
        ["main ok s:s s:t u:q1 a:a1"],
    ),
    "a step that only builds the request": (
        [
            call("p", 0, None, answer("Message(text='Any rope')"), attributes={"input.value": '{"strict": false}'}),
            call("c1", 1, [user("Any rope")], A1),
        ],
        ["main ok u:Any rope a:a1"],
    ),
}
DOUBTS = {
    "a reply that the next history leaves out": (
        [call("c1", 0, [Q1], A1), call("c2", 2, [Q1, Q2], A2)],
        ["main incomplete u:q1 a:a1 u:q2 a:a2"],
    ),
    "per-turn input after two calls with the same input": (
        [call("c1", 0, [S, Q1], NO), call("c2", 2, [S, Q1], A1), call("c3", 4, [S, Q2], A2)],
        ["main incomplete s:s u:q1 a:a1 u:q2 a:a2", "side ok s:s u:q1 a:no"],
    ),
    "per-turn input of one conversation that cannot be joined": (
        [
            call(f"c{n}", 2 * n, [asked], said, attributes={"gen_ai.conversation.id": "x"}, parent=f"p{n}")
            for n, (asked, said) in enumerate([(Q1, A1), (Q2, A2)])
        ],
        ["main incomplete u:q2 a:a2", "side ok u:q1 a:a1"],
    ),
    "a lost call beside a change of prompt": (
        [call("c1", 0, [S, Q1], A1), call("c3", 4, [T, Q1, A1, Q2, A2, Q3], A3)],
        ["main incomplete s:s u:q1 a:a1 s:t u:q2 a:a2 u:q3 a:a3"],
    ),
    "a last call with another prompt and without the tools": (
        [
            call("c1", 0, [S, Q1], A1, attributes={"gen_ai.tool.definitions": [LOOK]}),
            call("c2", 2, [T, Q1, A1, Q2], A2),
        ],
        ["main incomplete s:s u:q1 a:a1 s:t u:q2 a:a2"],
    ),
    "a fork that may be a window over a repeated turn": (
        [call("c1", 0, [Q1], A1), call("c2", 2, [Q1, A1, Q1], A1), call("c3", 4, [Q1, A1, Q2], A2)],
        ["main incomplete u:q1 a:a1 u:q1 a:a1", "side incomplete u:q1 a:a1 u:q2 a:a2"],
    ),
    "a window that opens at a reminder": (
        [call("c1", 0, [S, Q1], A1), call("c2", 2, [S, Q1, A1, T, Q2], A2), call("c3", 4, [S, T, Q2, A2, Q3], A3)],
        ["main ok s:s u:q1 a:a1 s:t u:q2 a:a2 u:q3 a:a3"],
    ),
    "a blank call between per-turn calls": (
        [call("c1", 0, [Q1], A1), call("c2", 2, None), call("c3", 4, [Q3], A3)],
        ["main incomplete u:q1 a:a1 u:q3 a:a3"],
    ),
    "a blank call after the last one, under a span of its own": (
        [call("c1", 0, [Q1], A1, parent="p1"), call("c2", 2, None, parent="p2")],
        ["main incomplete u:q1 a:a1"],
    ),
    "a blank call that a whole history rules out": (
        [call("c1", 0, [Q1], A1), call("c2", 2, None), call("c3", 4, [Q1, A1, Q2], A2)],
        ["main ok u:q1 a:a1 u:q2 a:a2"],
    ),
}
RULES = DRAFTS | MAIN | AGENTS | DOUBTS


@pytest.mark.parametrize("name", RULES)
def test_rule(name):
    spans, expected = RULES[name]
    assert stories(*spans) == stories(*reversed(spans)) == expected


@pytest.mark.parametrize(
    "copy",
    [
        call("b", 0.2, None, tokens=9, until=0.9),
        call("b", 0.2, None, tokens=9, until=0.9, parent="c1"),
        call("b", 0.2, None, until=0.5, status="error"),
        call("b", 5, None, tokens=9, attributes=response("r1")),
        call("b", 5, [Q1], A1, tokens=9, attributes=response("r1")),
    ],
    ids=["sibling", "nested", "failed attempt", "same response id", "same response id and messages"],
)
def test_a_copy_of_a_call_adds_nothing(copy):
    (row,) = chat_rows([call("c1", 0, [Q1], A1, tokens=9, attributes=response("r1")), copy])
    assert (row["status"], row["usage"]["prompt_tokens"], codes(row)) == ("ok", 9, set())


@pytest.mark.parametrize("own", [None, [{"type": "function", "name": "look"}]])
def test_tools_and_their_schemas_come_from_the_agents_span(own):
    agent = span("g", 0, AGENT | {"gen_ai.tool.definitions": [LOOK]}, until=9)
    (row,) = chat_rows([agent, call("c1", 1, [Q1], A1, attributes={"gen_ai.tool.definitions": own}, parent="g")])
    assert [each["function"]["parameters"] for each in row["tools"]] == [LOOK["parameters"]]
