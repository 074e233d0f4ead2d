"""Signs on a trace's spans that a conversation is not whole, and the harmless attributes that look like them."""

import json

import pytest

from spanloom import Options, convert_trace
from tests.cases.build import answer, asks, call, result, span, system, tool, user
from tests.cases.checking import chat_rows, codes

PROSE = " ".join(f"Rule {number} says that refunds need a receipt." for number in range(60))
SCHEMAS = json.dumps([{"name": "look", "description": PROSE, "parameters": {"properties": {}}}])
INPUT_TOKENS, OUTPUT_TOKENS = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"


def asked(attributes, *history, **fields):
    return call("c", 1, [*history, user("Q")], answer("A"), attributes=attributes, **fields)


def outcome(*spans):
    row = chat_rows(list(spans))[0]
    return row["status"], codes(row) - {"root_missing"}


OK = ("ok", set())


@pytest.mark.parametrize("name", ["gen_ai.response.finish_reasons", "acme.stopReason", "acme.choice.0.finish_reason"])
@pytest.mark.parametrize("reason", ["stop", "end_turn", "STOP", "FinishReason.STOP", ["stop"], '["stop"]', "completed"])
def test_a_known_normal_end_is_ok_wherever_it_is_kept(name, reason):
    assert outcome(asked({name: reason})) == OK


@pytest.mark.parametrize("name", ["gen_ai.response.finish_reasons", "acme.stopReason", "acme.choice.0.finish_reason"])
@pytest.mark.parametrize("reason", ["length", "MAX_TOKENS", "RECITATION", "pause_turn", "new_word", ["length"]])
def test_any_other_end_is_flagged(name, reason):
    assert outcome(asked({name: reason})) == ("incomplete", {"answer_stopped"})


@pytest.mark.parametrize("name", ["gen_ai.response.finish_reasons", "acme.stopReason"])
@pytest.mark.parametrize("reason", ["endTurn", "<FinishReason.STOP: 1>", "[<FinishReason.STOP: 'STOP'>]", "stopstop"])
def test_a_normal_end_is_ok_in_another_spelling(name, reason):
    assert outcome(asked({name: reason})) == OK


@pytest.mark.parametrize(
    ("attributes", "code"),
    [
        ({"gen_ai.request.max_tokens": 50, OUTPUT_TOKENS: 50}, "answer_stopped"),
        ({"acme.reply": '{"finish_reason": "length", "content": "A"}'}, "answer_stopped"),
        ({"gen_ai.response.finish_reasons": ["stop"], "acme.stop_reason": "max_tokens"}, "answer_stopped"),
        ({"gen_ai.response.finish_reasons": ["tool_calls"]}, "content_missing"),
        ({"acme.previous_response_id": "resp_0"}, "history_on_server"),
        ({"gen_ai.system_instructions_ref": "s3://bucket/1"}, "input_unread"),
        ({"gen_ai.tool.definitions_ref": "s3://bucket/2"}, "input_unread"),
        ({"acme.message_count": 5}, "input_unread"),
        ({"acme.system_prompt": "Be brief."}, "input_unread"),
        ({"acme.response.tool_calls": '[{"name": "look"}]'}, "input_unread"),
        ({"acme.input_truncated": True}, "input_unread"),
        ({"acme.context": PROSE, INPUT_TOKENS: 900}, "input_unread"),
        ({"acme.context": json.dumps({"rules": PROSE.split(". ")}), INPUT_TOKENS: 900}, "input_unread"),
        ({"acme.tools": SCHEMAS}, "input_unread"),
    ],
)
def test_a_sign_of_more_than_was_read_is_flagged(attributes, code):
    assert outcome(asked(attributes)) == ("incomplete", {code})
    # The provider's SDK may trace the same request, without its messages.
    inner = span("sdk", 1, {"gen_ai.operation.name": "chat"}, parent="c")
    assert "max_tokens" in str(attributes) or outcome(asked(attributes), inner) == ("incomplete", {code})


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.request.max_tokens": 50, OUTPUT_TOKENS: 49},
        {"gen_ai.response.finish_reasons": ["stop"], "vllm.stop_reason": 128009},
        {"acme.previous_response_id": "None"},
        {"git.ref": "main", "acme.message_count": 1, "acme.input_truncated": False},
        {"acme.system_prompt": "support-v3"},
        {"acme.response.tool_calls": "[]", "acme.response.parallel_tool_calls": "true"},
        {"acme.notes": PROSE, INPUT_TOKENS: 20},
        {"exception.stacktrace": PROSE, "acme.signature": "x" * 5000, INPUT_TOKENS: 900},
        {INPUT_TOKENS: 90_000},
    ],
)
def test_an_attribute_that_only_looks_like_a_sign_is_harmless(attributes):
    assert outcome(asked(attributes)) == OK


def test_a_second_copy_of_what_was_read_is_harmless():
    assert outcome(asked({"acme.system_prompt": PROSE, "acme.copy": PROSE, INPUT_TOKENS: 9000}, system(PROSE))) == OK


def test_many_unread_sentences_are_judged_by_a_sample():
    unread = [f"Sentence number {number} is not in the input." for number in range(20_000)]
    attributes = {"acme.context": json.dumps(unread), INPUT_TOKENS: 1_000_000}
    assert outcome(asked(attributes, system("Be brief. " * 100_000))) == ("incomplete", {"input_unread"})


def test_a_previous_response_that_is_in_the_trace_is_harmless():
    first = call("c", 0, [user("1")], answer("A"), attributes={"gen_ai.response.id": "resp_1"})
    ids = {"gen_ai.response.id": "resp_2", "gen_ai.request.previous_response.id": "resp_1"}
    assert outcome(first, call("d", 2, [user("2")], answer("B"), attributes=ids))[0] == "ok"


@pytest.mark.parametrize(("count", "status"), [(0, "ok"), (3, "incomplete")])
def test_dropped_attributes_are_flagged(count, status):
    assert outcome(asked({}, droppedAttributesCount=count))[0] == status


@pytest.mark.parametrize(("reason", "status"), [("length", "incomplete"), ("stop", "ok")])
def test_the_finish_reason_may_be_on_the_span_around_the_call(reason, status):
    passed_on = json.dumps({"update": [{"text": "A", "metadata": {"finish_reason": reason}}]})
    assert outcome(span("node", 0, {"acme.result": passed_on}, until=3), asked({}, parent="node"))[0] == status


@pytest.mark.parametrize(
    ("text", "total", "status"), [(")", 99, "incomplete"), (PROSE, 99, "ok"), (")", None, "ok")], ids=range(3)
)
def test_openllmetrys_last_chunk_of_a_gemini_stream_is_flagged(text, total, status):
    about = {"gen_ai.provider.name": "gcp.gen_ai", "gen_ai.request.model": "gemini-2.5-flash"}
    usage = {OUTPUT_TOKENS: 46, "gen_ai.usage.total_tokens": total}
    assert outcome(call("c", 0, [user("Q")], answer(text), attributes=about | usage))[0] == status


@pytest.mark.parametrize(
    ("other", "status"),
    [
        (span("x", 5, {"acme.model": "m1", "acme.prompt_tokens": 80}), "incomplete"),
        (span("x", 5, {"acme.model": "m1", "acme.log": json.dumps([user(PROSE)])}), "incomplete"),
        (span("x", 1, {"acme.model": "m1", "acme.prompt_tokens": 80}), "ok"),
        (span("x", 5, {"car.model": "Volvo 240"}), "ok"),
        (span("x", 5, {"gen_ai.operation.name": "embeddings", "acme.model": "e1", INPUT_TOKENS: 80}), "ok"),
    ],
    ids=["usage", "messages", "at the same time", "no call", "embedding"],
)
def test_a_span_that_shows_another_model_call_is_flagged(other, status):
    assert outcome(asked({}), other)[0] == status


@pytest.mark.parametrize(("total", "status"), [(10, "ok"), (25, "incomplete")])
def test_a_last_call_that_only_the_total_shows_is_flagged(total, status):
    agent = span("a", 0, {"gen_ai.operation.name": "invoke_agent", OUTPUT_TOKENS: total}, until=9)
    first = call("c", 1, [user("Q")], asks("k"), attributes={OUTPUT_TOKENS: 10}, parent="a")
    assert outcome(agent, first, tool("t", 2, "k", "fog", parent="a"))[0] == status


def test_a_tool_span_whose_call_is_absent_is_flagged():
    first = call("c", 1, [user("Q")], asks("k"))
    last = call("d", 5, [user("Q"), asks("k"), result("k", "fog")], answer("A"))
    assert outcome(first, tool("t", 2, "k", "fog"), last) == OK
    assert outcome(asked({}), tool("t", 2, "other", "rain"))[0] == "incomplete"


@pytest.mark.parametrize(
    ("attributes", "reason", "cause"),
    [
        ({"http.route": "/ask"}, "no_model_call", "is a model call"),
        ({"gen_ai.operation.name": "chat"}, "no_message_content", "capture was off"),
        ({"gen_ai.operation.name": "chat", "gen_ai.input.messages_ref": "s3://b/1"}, "no_message_content", "_ref"),
        ({"acme.chat": json.dumps([user(PROSE)])}, "unknown_tracer", "acme.chat"),
        ({"acme.chat.0.role": "user", "acme.chat.0.text": "Q"}, "unknown_tracer", "acme.chat.0.role"),
        ({"acme.model": "m1", "acme.prompt_tokens": 80}, "unknown_tracer", "acme.prompt_tokens"),
        ({"acme.model": "m1", "acme.prompt": "Q"}, "unknown_tracer", "acme.prompt"),
        ({"acme": {"modelName": "m1", "completionText": "A"}}, "unknown_tracer", "acme.completionText"),
        ({"acme.prompt": "Q", "acme.answer": "A"}, "unknown_tracer", "acme.answer, acme.prompt"),
        ({"acme.engine": "openai/gpt-4o", "acme.input": "Q"}, "unknown_tracer", "acme.input"),
        ({"acme.chat": '[{"role": "user", "content": "Q"}]'}, "unknown_tracer", "acme.chat"),
        ({"device.model.name": "Pixel", "http.request.body": PROSE}, "no_model_call", "is a model call"),
        ({"orm.model": "User", "db.query.text": "SELECT 1", "db.result": "1"}, "no_model_call", "is a model call"),
        ({"oauth.prompt": "consent", "http.response.status_code": 200}, "no_model_call", "is a model call"),
        ({"app.user": '{"role": "user", "id": 7}'}, "no_model_call", "is a model call"),
        ({"acme.model": "gemini-embedding-001", "acme.input": "Q"}, "no_model_call", "is a model call"),
    ],
)
def test_a_rejection_names_its_cause(attributes, reason, cause):
    rejection = convert_trace([span("x", 0, attributes)], Options()).rejection
    assert (rejection.reason, cause in rejection.detail) == (reason, True)


@pytest.mark.parametrize(
    ("name", "value", "loss"),
    [
        ("acme/Finish Reason", "length", "answer_stopped"),
        ("acme.finish_reason", {"unified": "length", "raw": "max_tokens"}, "answer_stopped"),
        ("acme.termination_reason", "max_tokens", "answer_stopped"),
        ("acme.response.status", "incomplete", "answer_stopped"),
        ("acme.stream.aborted", True, "answer_stopped"),
        ("gen_ai.response.finish_reasons", ["stop", "length"], "answer_stopped"),
        ("acme.request", '{"previous_response_id": "resp_1"}', "history_on_server"),
        ("acme.request.params", "{'system': 'Be brief.'}", "input_unread"),
        ("acme.request.instructions", "Be brief.", "input_unread"),
        ("acme.system_prompt", ["Be brief."], "input_unread"),
        ("acme.request.cached_content", "cachedContents/1", "input_unread"),
        ("otel.dropped_attributes_count", 3, "input_unread"),
        ("acme.tools", '[{"name": "look", "parameters": {"properties": {}}}]', "input_unread"),
        ("acme.end_reason", "user_left", None),
        ("acme.response.status", 200, None),
        ("order.delivery_instructions", "Leave it at the door.", None),
        ("messaging.batch.message_count", 14, None),
        ("acme.tools", ["look"], None),
    ],
)
def test_an_unknown_producers_short_attributes(name, value, loss):
    assert outcome(asked({name: value})) == (("incomplete", {loss}) if loss else OK)


def exchanged(request, response):
    return span("c", 1, {"openinference.span.kind": "LLM", "input.value": request, "output.value": response})


@pytest.mark.parametrize("write", [json.dumps, repr])
@pytest.mark.parametrize(
    ("sent", "got"),
    [
        ({"model": "m", "prompt": "Q"}, {"response": "A", "done_reason": "stop"}),
        ({"model": "m", "prompt": "Q"}, {"generation": "A", "stop_reason": "stop"}),
        ({"inputText": "Q"}, {"results": [{"outputText": "A"}]}),
        ({"model": "m", "prompt": "Q", "history": [user("Hi"), answer("Hello")]}, answer("A")),
    ],
)
def test_another_providers_body_is_not_taken_for_speech(sent, got, write):
    assert outcome(exchanged(write(sent), write(got)))[0] == "incomplete"


@pytest.mark.parametrize(
    ("end", "status"), [('"finish_reason": "stop"}]}\n\ndata: [DONE]\n\n', "ok"), ("", "incomplete")]
)
def test_a_stream_is_read_as_it_came_over_http(end, status):
    events = 'data: {"choices": [{"delta": {"content": "A"}}]}\n\ndata: {"choices": [{"delta": {}, ' + end
    (row,) = chat_rows([exchanged(json.dumps({"systemPrompt": "S", "messages": [user("Q")]}), events)])
    assert (row["status"], [message["content"] for message in row["messages"]]) == (status, ["S", "Q", "A"])


def beside(attributes):
    return span("r", 0, until=9), asked({}, parent="r"), span("x", 5, attributes, parent="r", name="acme")


@pytest.mark.parametrize(
    ("attributes", "status"),
    [
        ({"acme.model": "gpt-4o", "acme.prompt": "And then?", "acme.completion": "B"}, "incomplete"),
        ({"acme.model": "gpt-4o", "acme.messages": json.dumps([user("Q"), answer("A"), user("Q2")])}, "incomplete"),
        ({"acme.model": "gpt-4o", "acme.usage": '{"input_tokens": 4}'}, "incomplete"),
        ({"acme.model": "gpt-4o", "acme.output_tokens": 3}, "incomplete"),
        ({"http.request.body": json.dumps({"model": "gpt-4o", "messages": [user(PROSE)]})}, "incomplete"),
        ({"acme.tool.name": "refund", "acme.tool.result": "done"}, "incomplete"),
        ({"app.model": "gpt-4o", "app.saved": json.dumps([user("Q"), answer("A")] * 9)}, "ok"),
        ({"app.loaded": json.dumps([user(PROSE)])}, "ok"),
        ({"acme.model": "text-embedding-3-small", "acme.input_tokens": 9}, "ok"),
        ({"device.model.name": "Pixel", "app.input": "tap"}, "ok"),
    ],
)
def test_a_later_span_in_unknown_words(attributes, status):
    assert outcome(*beside(attributes))[0] == status


@pytest.mark.parametrize(
    ("attributes", "loss"),
    [
        ({"acme.agent.instructions": "Be brief."}, "input_unread"),
        ({"acme.finish_reason": "length", "acme.output": "A"}, "answer_stopped"),
    ],
)
def test_an_agents_span_in_unknown_words(attributes, loss):
    agent = span("r", 0, {"gen_ai.operation.name": "invoke_agent"} | attributes, until=9)
    assert outcome(agent, asked({}, parent="r")) == ("incomplete", {loss})


def test_a_finish_reason_on_any_event_counts():
    events = [{"name": "acme.done", "attributes": {"finish_reason": "length"}}]
    assert outcome(asked({}, events=events)) == ("incomplete", {"answer_stopped"})


@pytest.mark.parametrize(
    ("question", "reply", "loss"),
    [
        (user("Q"), answer("A") | {"status": "incomplete"}, "answer_stopped"),
        (user("Q"), answer(""), "content_missing"),
        (user("Q") | {"images": ["iVBORw0KGgo="]}, answer("A"), "part_invalid"),
        (user("Log in."), asks("k", '{"key": "[REDACTED]"}'), "content_missing"),
        (user("Log in with [REDACTED]."), asks("k", '{"key": "[REDACTED]"}'), None),
    ],
)
def test_what_a_message_shows_beside_its_text(question, reply, loss):
    spans = [call("c", 1, [question], reply, attributes={OUTPUT_TOKENS: 90})]
    assert outcome(*spans) == (("incomplete", {loss}) if loss else OK)


@pytest.mark.parametrize(
    "nest", [lambda calls: {"toolCalls": calls}, lambda calls: {"additional_kwargs": {"tool_calls": calls}}]
)
def test_tool_calls_under_another_name_are_read(nest):
    (row,) = chat_rows([call("c", 1, [user("Q")], answer("A") | nest(asks("k")["tool_calls"]))])
    assert [made["id"] for made in row["messages"][-1]["tool_calls"]] == ["k"]
