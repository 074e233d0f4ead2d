"""Conversations that end in a tool call: by design, or because the last model call's span was lost."""

import json

import pytest

from tests.cases.build import answer, asks, call, result, span, tool, user
from tests.cases.checking import chat_rows

SAID, FOUND = "It ships on Monday.", "Order 7 is packed."


def status_under(output, *, has_run=True, **fields):
    root = span("r", 0, {"acme.final_output": output}, until=9, name="POST /ask", **fields)
    asked = call("c", 1, [user("Where is it?")], asks("k", json.dumps({"note": "Look for order 7."})), parent="r")
    return chat_rows([root, asked, *[tool("t", 3, "k", FOUND, parent="r")] * has_run])[0]["status"]


@pytest.mark.parametrize("output", [SAID, json.dumps({"answer": SAID}), repr({"messages": [answer(SAID)]})])
def test_an_answer_that_only_the_root_has_shows_a_lost_call(output):
    assert status_under(output) == "incomplete"


@pytest.mark.parametrize("output", [FOUND, "Look for order 7.", "ok", json.dumps({"messages": [result("k", FOUND)]})])
def test_a_run_may_return_its_last_result_or_arguments(output):
    assert status_under(output) == "ok"


def test_a_run_may_pause_or_fail_after_a_tool_call():
    assert status_under("Waiting for approval.", has_run=False) == "ok"
    assert status_under("Something went wrong.", status="error") == "ok"


@pytest.mark.parametrize(("sent", "status"), [("Where is it?", "ok"), ("Where is it? Be brief.", "incomplete")])
def test_a_request_below_a_call_must_agree_with_it(sent, status):
    body = json.dumps({"messages": [user(sent)], "user": "u" * 200})
    request = span("h", 1, {"http.request.body.text": body}, parent="c", name="POST")
    assert chat_rows([call("c", 1, [user("Where is it?")], answer(SAID)), request])[0]["status"] == status
