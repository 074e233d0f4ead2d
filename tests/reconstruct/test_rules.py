"""The rules that decide between two readings of a trace, each on the smallest trace that shows it."""

import json

import pytest

from tests.cases.build import answer, asks, call, result, span, stories, system, tool, user
from tests.cases.checking import chat_rows, codes, converted

Q1, A1, Q2, A2, Q3, A3 = (make(f"{letter}{n}") for n in (1, 2, 3) for make, letter in ((user, "q"), (answer, "a")))
OK = answer("OK")
FIRST = call("c1", 0, [Q1], A1)
ERROR = {"status": "error"}
AGENT = {"gen_ai.operation.name": "invoke_agent"}


def cut(messages, before):
    text = json.dumps(messages)
    return text[: text.index(before)]


JOINS = {
    "per-turn input is joined": ([FIRST, call("c2", 2, [Q2], A2)], ["main ok u:q1 a:a1 u:q2 a:a2"]),
    "a prompt sent only once is no other prompt": (
        [call("c1", 0, [system("s"), Q1], A1), call("c2", 2, [Q2], A2)],
        ["main ok s:s u:q1 a:a1 u:q2 a:a2"],
    ),
    "another parent": ([FIRST, call("c2", 2, [Q2], A2, parent="p")], ["main ok u:q2 a:a2", "side ok u:q1 a:a1"]),
    "overlapping times": ([FIRST, call("c2", 0.5, [Q2], A2)], ["main ok u:q1 a:a1", "side ok u:q2 a:a2"]),
    "a call starts when its outermost copy does": (
        [FIRST, call("sdk", 0.5, [Q2], A2, until=4), call("c2", 2, [Q2], A2, parent="sdk")],
        ["main ok u:q1 a:a1", "side ok u:q2 a:a2"],
    ),
    "another prompt": (
        [FIRST, call("c2", 2, [system("s"), Q2], A2)],
        ["main ok s:s u:q2 a:a2", "side ok u:q1 a:a1"],
    ),
    "a thread that replays its history": (
        [FIRST, call("c2", 2, [Q1, A1, Q2], A2), call("c3", 4, [Q3], A3)],
        ["main ok u:q1 a:a1 u:q2 a:a2", "side ok u:q3 a:a3"],
    ),
    "a stranger between two turns": (
        [FIRST, call("c2", 2, [Q3], A3), call("c3", 4, [Q1, A1, Q2], A2)],
        ["main ok u:q1 a:a1 u:q2 a:a2", "side ok u:q3 a:a3"],
    ),
    "the main thread has the most calls": (
        [call("b", 0, [system("s"), Q3], A3), call("c1", 2, [system("t"), Q1], A1), call("c2", 4, [Q1, A1, Q2], A2)],
        ["main ok s:t u:q1 a:a1 u:q2 a:a2", "side ok s:s u:q3 a:a3"],
    ),
    "per-turn results that differ only in type": (
        [
            call("c1", 0, [Q1], asks("k")),
            call("c2", 2, [result("k", 0)], asks("k")),
            call("c3", 4, [result("k", False)], A1),
        ],
        ["main ok u:q1 a:+k t:0 a:+k t:false a:a1"],
    ),
}
HISTORIES = {
    "a lost call's short reply is not an earlier call's": (
        [call("c1", 0, [Q1], OK), call("c2", 2, [Q1, OK, Q2], A2), call("c4", 6, [Q1, OK, Q2, A2, Q3, OK, Q1], A3)],
        ["main ok u:q1 a:OK u:q2 a:a2 u:q3 a:OK u:q1 a:a3"],
    ),
    "the middle of a history is dropped": (
        [
            *(FIRST, call("c2", 2, [Q1, A1, Q2], A2), call("c3", 4, [Q1, A1, Q2, A2, Q3], A3)),
            call("c4", 6, [Q1, A1, A3, user("q4")], OK),
        ],
        ["main ok u:q1 a:a1 u:q2 a:a2 u:q3 a:a3 u:q4 a:OK"],
    ),
    "a summary takes the place of old turns": (
        [FIRST, call("c2", 2, [Q1, A1, Q2], A2), call("c3", 4, [user("So far: q1."), Q2, A2, Q3], A3)],
        ["main ok u:q1 a:a1 u:q2 a:a2 u:q3 a:a3"],
    ),
    "a compaction restarts the history": (
        [FIRST, call("c2", 2, [{"type": "compaction", "content": "So far"}, Q2], A2)],
        ["main ok u:q1 a:a1 s:So far u:q2 a:a2"],
    ),
    "a rewritten reply stays as the model gave it": (
        [FIRST, call("c2", 2, [Q1, answer("edited"), Q2], A2)],
        ["main ok u:q1 a:a1 u:q2 a:a2"],
    ),
    "a replay may rename a call": (
        [call("c1", 0, [Q1], asks("k")), call("c2", 2, [Q1, asks("other"), result("other", "7")], A1)],
        ["main ok u:q1 a:+k t:7 a:a1"],
    ),
    "the alternative that was used is kept": (
        [call("c1", 0, [Q1], OK, A1, attributes={"gen_ai.request.choice.count": 2}), call("c2", 2, [Q1, A1, Q2], A2)],
        ["main ok u:q1 a:a1 u:q2 a:a2"],
    ),
    "a result in an output closes the turn": (
        [
            call("c1", 0, [Q1], asks("k"), result("k", "7"), A1),
            call("c2", 2, [Q1, asks("k"), result("k", "7"), A1, Q2], A2),
        ],
        ["main ok u:q1 a:+k t:7 a:a1 u:q2 a:a2"],
    ),
    "a turn that was split stays one, though no span recorded it": (
        [call("c1", 0, [Q1, A1, asks("k") | {"content": ""}, result("k", "7")], A2)],
        ["main ok u:q1 a:a1+k t:7 a:a2"],
    ),
    "a prefill is joined to the reply in the replay": (
        [call("c1", 0, [Q1, answer("{")], answer("}")), call("c2", 2, [Q1, answer("{}"), Q2], A2)],
        ["main ok u:q1 a:{ a:} u:q2 a:a2"],
    ),
    "the same prefill in each call": (
        [
            call("c1", 0, [Q1, answer("{")], answer("1}")),
            call("c2", 2, [Q1, answer("{1}"), Q2, answer("{")], answer("2}")),
        ],
        ["main ok u:q1 a:{ a:1} u:q2 a:{ a:2}"],
    ),
    "a prefilled reply is known in a history that drops the retrieved context": (
        [
            call("c1", 0, [Q1], A1),
            call("c2", 2, [Q1, A1, user("docs q2"), answer("So:")], answer(" yes")),
            call("c3", 4, [Q1, A1, Q2, answer("So: yes"), user("docs q3")], A3),
        ],
        ["main ok u:q1 a:a1 u:docs q2 a:So: a: yes u:docs q3 a:a3"],
    ),
    "a summary that is acknowledged in the words of the last reply": (
        [FIRST, call("c2", 2, [Q1, A1, Q2], OK), call("c3", 4, [user("summary"), OK, Q2, OK, Q3], A3)],
        ["main ok u:q1 a:a1 u:q2 a:OK u:q3 a:a3"],
    ),
    "a fork is a row of its own": (
        [FIRST, call("c2", 2, [Q1, A1, Q2], A2), call("c3", 4, [Q1, A1, Q3], A3)],
        ["main ok u:q1 a:a1 u:q2 a:a2", "side ok u:q1 a:a1 u:q3 a:a3"],
    ),
}
DAMAGE = {
    "a cut prompt is restored": (
        [call("c1", 0, cut([system("s"), Q1], "tem"), A1), call("c2", 2, [system("s"), Q1, A1, Q2], A2)],
        ["main ok s:s u:q1 a:a1 u:q2 a:a2"],
    ),
    "input and output are both restored": (
        [
            call("c1", 0, cut([Q1], "1"), attributes={"gen_ai.output.messages": cut([A1], "1")}),
            call("c2", 2, [Q1, A1, Q2], A2),
        ],
        ["main ok u:q1 a:a1 u:q2 a:a2"],
    ),
    "a blanked result does not restore a cut one": (
        [
            call("c1", 0, [Q1], asks("k")),
            call("c2", 2, cut([Q1, asks("k"), result("k", "7 tins")], " tins"), A1),
            call("c3", 4, [Q1, asks("k"), result("k", "[cleared]"), A1, Q2], A2),
        ],
        ["main incomplete u:q1 a:+k t:7 a:a1 u:q2 a:a2"],
    ),
    "a call still in flight": ([FIRST, call("c2", 2, [Q1, A1, Q2])], ["main incomplete u:q1 a:a1 u:q2"]),
    "a retry with a shorter history": (
        [FIRST, call("c2", 2, [Q1, A1, Q2], **ERROR), call("c3", 4, [Q2], A2)],
        ["main ok u:q1 a:a1 u:q2 a:a2"],
    ),
    "the user goes on after a failure": (
        [call("c1", 0, [Q1], answer("a"), **ERROR), call("c2", 2, [Q1, Q2], A2)],
        ["main ok u:q1 u:q2 a:a2"],
    ),
    "a failed attempt's tool call is not made": (
        [call("c1", 0, [Q1], asks("k"), **ERROR), call("c2", 2, [Q1], A1)],
        ["main ok u:q1 a:a1"],
    ),
    "a partial answer that the history keeps": (
        [call("c1", 0, [Q1], A1, **ERROR), call("c2", 2, [Q1, A1, Q2], A2)],
        ["main incomplete u:q1 a:a1 u:q2 a:a2"],
    ),
}
TREES = {
    "a judge alone is the main row": (
        [span("j", 0, type="span.evaluator"), call("c1", 0, [Q1], A1, parent="j")],
        ["main ok u:q1 a:a1"],
    ),
    "a judge that is sent the history": (
        [FIRST, span("j", 2, type="span.evaluator"), call("c2", 2, [Q1, A1, Q2], A2, parent="j")],
        ["main ok u:q1 a:a1", "side ok u:q1 a:a1 u:q2 a:a2"],
    ),
    "a guardrail below a call": (
        [call("c1", 0, [Q1], A1, until=5), call("g", 1, [system("guard"), Q1], OK, parent="c1")],
        ["main ok u:q1 a:a1", "side ok s:guard u:q1 a:OK"],
    ),
    "a gateway's request with only a guardrail below it": (
        [call("r", 0, [Q1], A1, type="trace", until=9), call("g", 1, [system("guard"), Q2], OK, parent="r")],
        ["main ok u:q1 a:a1", "side ok s:guard u:q2 a:OK"],
    ),
    "a gateway's answer shows that the last call is missing": (
        [call("r", 0, [Q1], A1, type="trace", until=9), call("c1", 1, [Q1], asks("k"), parent="r")],
        ["main incomplete u:q1 a:+k"],
    ),
    "a gateway may reword an answer": (
        [call("r", 0, [Q1], OK, type="trace", until=9), call("c1", 1, [Q1], A1, parent="r")],
        ["main ok u:q1 a:a1"],
    ),
    "an agent span per turn hosts one conversation": (
        [
            *(span("t1", 0, AGENT), call("c1", 0, [Q1], A1, parent="t1")),
            *(span("t2", 2, AGENT), call("c2", 2, [Q1, A1, Q2], A2, parent="t2")),
        ],
        ["main ok u:q1 a:a1 u:q2 a:a2"],
    ),
    "an agent that runs while another waits is its subagent": (
        [
            *(call("c1", 0, [Q1], asks("k")), call("c2", 9, [Q1, asks("k"), result("k", "7")], A1)),
            *(span("s", 2, AGENT, until=8), call("s1", 2, [Q2], A2, parent="s")),
        ],
        ["main ok u:q1 a:+k t:7 a:a1", "subagent ok u:q2 a:a2"],
    ),
    "an agent that nothing waits for competes to be the main thread": (
        [
            *(span("r", 0, type="trace", until=9), call("c1", 0, [Q1], asks("k"), parent="r")),
            *(span("s", 2, type="span.agent", until=8, parent="r"), call("s1", 2, [Q2], A2, parent="s")),
            call("s2", 4, [Q2, A2, Q3], A3, parent="s"),
        ],
        ["main ok u:q2 a:a2 u:q3 a:a3", "side ok u:q1 a:+k"],
    ),
    "the model's view of a result beats the tool span's": (
        [
            call("c1", 0, [Q1], asks("k")),
            tool("t", 1, "k", "raw"),
            call("c2", 2, [Q1, asks("k"), result("k", "7")], A1),
        ],
        ["main ok u:q1 a:+k t:7 a:a1"],
    ),
    "a reused id goes to the call with the same arguments": (
        [
            call("c1", None, [Q1], asks("k", '{"n":1}')),
            call("c2", None, [Q1, asks("k", '{"n":1}'), Q2], asks("k", '{"n":2}')),
            tool("t", None, "k", "7", {"n": 2}),
        ],
        ["main incomplete u:q1 a:+k u:q2 a:+k t:7"],
    ),
}
RULES = JOINS | HISTORIES | DAMAGE | TREES


@pytest.mark.parametrize("name", RULES)
def test_rule(name):
    spans, expected = RULES[name]
    assert stories(*spans) == stories(*reversed(spans)) == expected


@pytest.mark.parametrize(("second", "rows"), [("a.png", 1), ("b.png", 2)])
def test_simultaneous_calls_are_copies_only_if_their_images_are_the_same(second, rows):
    asked = [[user(["see", {"type": "image_url", "image_url": f"https://x.example/{n}"}])] for n in ("a.png", second)]
    assert len(chat_rows([call(f"c{n}", 0, each, OK) for n, each in enumerate(asked)])) == rows


def test_a_join_is_counted_as_a_repair():
    assert codes(chat_rows([FIRST, call("c2", 2, [Q2], A2)])[0]) == {"turn_joined"}


def test_a_retried_attempt_stays_in_atif_with_its_error_and_its_tokens_count():
    failed = call("c1", 0, [Q1], answer("a"), tokens=3, attributes={"error.type": "timeout"})
    (main,) = converted([failed, call("c2", 2, [Q1], A1, tokens=4)], "chat").conversations
    _, attempt, retry = main.trajectory.steps
    assert (attempt.message, attempt.extra["error_type"], retry.message) == ("a", "timeout", "a1")
    assert main.row.usage.prompt_tokens == 7


def test_a_summary_of_calls_without_content_has_their_tokens():
    blanks = [call(f"c{n}", n, None, tokens=n, parent="r") for n in (2, 4)]
    (row,) = chat_rows([call("r", 0, [Q1], A1, type="trace", until=9), *blanks])
    assert (row["messages"], row["usage"]["prompt_tokens"]) == ([Q1, A1], 6)


def test_a_repeated_call_whose_id_the_history_renumbers_is_there_once_a_turn():
    spans, history, reminder = [], [Q1], user("be brief")
    for n in range(3):
        spans.append(call(f"c{n}", 2 * n, [*history, reminder], asks("call_0")))
        history = [*history, asks(f"call_{n}"), result(f"call_{n}", f"state {n}")]
    (row,) = chat_rows([*spans, call("c3", 6, [*history, reminder], A1)])
    results = [message["content"] for message in row["messages"] if message["role"] == "tool"]
    assert (row["status"], results) == ("ok", ["state 0", "state 1", "state 2"])


def test_an_applications_own_repeated_reply_is_no_cause_for_doubt():
    spans, history = [], [Q1]
    for n in range(3):
        spans.append(call(f"c{n}", 2 * n, [*history, user("be brief")], answer(f"edit {n}")))
        history = [*history, answer(f"edit {n}"), user("committed"), OK, user(f"next {n}")]
    assert [row["status"] for row in chat_rows(spans)] == ["ok"]
