"""The five providers' requests, responses and streams, under each dialect that records them whole.

The responses and chunks are the lab server's, which the providers' own SDKs accept.
"""

import json

import pytest

from benchmarks.lab.apis import APIS
from benchmarks.lab.script import Call, Reply
from tests.cases.build import span
from tests.cases.checking import chat_rows, codes, plain

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
LOOK = {"name": "look", "description": "Look outside."}
OSLO = {"city": "Oslo"}
REQUESTS = {
    "chat": {
        "model": "m1",
        "tools": [{"type": "function", "function": LOOK | {"parameters": SCHEMA}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Rain?"},
            {"role": "assistant", "tool_calls": [{"id": "k", "function": {"name": "look", "arguments": OSLO}}]},
            {"role": "tool", "tool_call_id": "k", "content": '{"sky": "fog"}'},
        ],
    },
    "responses": {
        "model": "m1",
        "instructions": "Be brief.",
        "tools": [{"type": "function", "parameters": SCHEMA} | LOOK],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
            {"type": "function_call", "id": "fc_1", "call_id": "k", "name": "look", "arguments": json.dumps(OSLO)},
            {"type": "function_call_output", "call_id": "k", "output": '{"sky": "fog"}'},
        ],
    },
    "anthropic": {
        "model": "m1",
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [LOOK | {"input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": "Rain?"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "k", "name": "look", "input": OSLO}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "k", "content": '{"sky": "fog"}'}]},
        ],
    },
    "gemini": {
        "model": "m1",
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [LOOK | {"parameters": SCHEMA}]}],
        "contents": [
            {"role": "user", "parts": [{"text": "Rain?"}]},
            {"role": "model", "parts": [{"functionCall": {"id": "k", "name": "look", "args": OSLO}}]},
            {"role": "user", "parts": [{"functionResponse": {"id": "k", "name": "look", "response": {"sky": "fog"}}}]},
        ],
    },
    "bedrock": {
        "modelId": "m1",
        "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {"tools": [{"toolSpec": LOOK | {"inputSchema": {"json": SCHEMA}}}]},
        "messages": [
            {"role": "user", "content": [{"text": "Rain?"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "k", "name": "look", "input": OSLO}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "k", "content": [{"json": {"sky": "fog"}}]}}]},
        ],
    },
}
ASKED = [
    ("system", "Be brief.", None, []),
    ("user", "Rain?", None, []),
    ("assistant", None, None, [("k", "look", OSLO)]),
    ("tool", {"sky": "fog"}, "k", []),
]
PLACES = {
    "openinference": ({"openinference.span.kind": "LLM"}, "input.value", "output.value"),
    "langfuse": ({"langfuse.observation.type": "generation"}, *(f"langfuse.observation.{x}put" for x in ("in", "out"))),
    "mlflow": ({"mlflow.spanType": '"CHAT_MODEL"'}, "mlflow.spanInputs", "mlflow.spanOutputs"),
    "langsmith": ({"langsmith.span.kind": "llm"}, "gen_ai.prompt", "gen_ai.completion"),
    "orq": ({"orq.span_type": "span.chat_completion"}, "orq.input.value", "orq.output.value"),
}
TEXT = "Fog in Oslo, so I will try Tromsø and 東京 too."
CALLS = [Call("a", "look", {"city": "Tromsø, the one in Norway"}), Call("b", "look", {"city": "東京"})]
ENDINGS = ("'finish_reason': 'stop'", "end_turn", "STOP", "response.completed")
every_api = pytest.mark.parametrize("api", APIS)


def chunks_of(api, reply):
    frames = APIS[api].stream(reply, {"model": "m1", "stream_options": {"include_usage": True}})
    if api != "bedrock":
        return [json.loads(frame.partition(b"data: ")[2]) for frame in frames if b"[DONE]" not in frame]
    # As botocore gives them: the payload under the name that the first header holds.
    ends = ((frame, 12 + int.from_bytes(frame[4:8])) for frame in frames)
    return [{frame[27 : 27 + frame[26]].decode(): json.loads(frame[end:-4])} for frame, end in ends]


def row_of(api, response, dialect="openinference", written=json.dumps):
    marks, asked, answered = PLACES[dialect]
    (row,) = chat_rows([span("c", 0, marks | {asked: written(REQUESTS[api]), answered: written(response)})])
    return row


def whole(api, reply):
    return APIS[api].whole(reply, {"model": "m1"})


@every_api
@pytest.mark.parametrize("dialect", PLACES)
@pytest.mark.parametrize("response_of", [whole, chunks_of])
def test_a_call_is_read_from_its_bodies(api, dialect, response_of):
    row = row_of(api, response_of(api, Reply("r", TEXT, 120, 30, CALLS)), dialect)
    *asked, (role, text, _, calls) = map(plain, row["messages"])
    assert (asked, role, text) == (ASKED, "assistant", TEXT)
    assert [made[1:] for made in calls] == [(each.name, each.arguments) for each in CALLS]
    assert api == "gemini" or [made[0][-2:] for made in calls] == ["_a", "_b"]
    assert row["tools"] == [{"type": "function", "function": LOOK | {"parameters": SCHEMA}}]
    assert (row["status"], row["model"]) == ("ok", "m1")
    assert (row["usage"]["prompt_tokens"], row["usage"]["completion_tokens"]) == (120, 30)


@every_api
@pytest.mark.parametrize("written", [repr, lambda body: body])
def test_bodies_may_be_printed_or_parsed(api, written):
    response = whole(api, Reply("r", TEXT, 120, 30))
    row = row_of(api, response, written=written)
    assert ([*map(plain, row["messages"])], row["status"]) == ([*ASKED, ("assistant", TEXT, None, [])], "ok")


@every_api
@pytest.mark.parametrize("response_of", [whole, chunks_of])
def test_counts_include_the_cache_and_the_thinking(api, response_of):
    reply = Reply("r", TEXT, 1120, 50, thinking="Is fog rain?", reasoning_tokens=20, cache_read=100, cache_written=900)
    row = row_of(api, response_of(api, reply))
    counts = [row["usage"][f"{kind}_tokens"] for kind in ("prompt", "completion", "cached")]
    assert (counts, row["messages"][-1]["content"], row["status"]) == ([1120, 50, 100], TEXT, "ok")


@every_api
@pytest.mark.parametrize("response_of", [whole, chunks_of])
def test_an_answer_that_reached_the_token_limit_is_incomplete(api, response_of):
    row = row_of(api, response_of(api, Reply("r", TEXT, 120, 30, cut=True)))
    assert (row["status"], "answer_stopped" in codes(row)) == ("incomplete", True)


@every_api
def test_a_stream_is_incomplete_wherever_it_breaks_off(api):
    chunks = chunks_of(api, Reply("r", TEXT, 120, 30))
    ending = next(at for at, chunk in enumerate(chunks) if any(word in str(chunk) for word in ENDINGS))
    assert {row_of(api, chunks[:count])["status"] for count in range(1, ending + 1)} == {"incomplete"}


@pytest.mark.parametrize(
    ("api", "member"),
    [
        ("responses", {"previous_response_id": "resp_0"}),
        ("responses", {"conversation": {"id": "conv_1"}}),
        ("responses", {"prompt": {"id": "pmpt_1"}}),
        ("gemini", {"cachedContent": "cachedContents/1"}),
    ],
)
def test_a_request_that_names_stored_input_is_incomplete(api, member, monkeypatch):
    monkeypatch.setitem(REQUESTS, api, REQUESTS[api] | member)
    assert "history_on_server" in codes(row_of(api, whole(api, Reply("r", TEXT, 120, 30))))


def test_a_prompt_that_gemini_blocked_is_not_ok():
    assert row_of("gemini", {"promptFeedback": {"blockReason": "SAFETY"}, "candidates": []})["status"] != "ok"


@pytest.mark.parametrize(
    "text",
    [
        '{"city": "Oslo", "role": "capital"}',
        '[{"task": "Buy milk"}, {"task": "Call Ola"}]',
        '{"city": "Oslo"} is what I found.',
        "{'city': 'Oslo'}",
        "[1] See the forecast.",
    ],
)
def test_an_answer_that_is_only_text_stays_as_it_is(text):
    row = row_of("chat", text, written=lambda body: body if body is text else json.dumps(body))
    assert (row["messages"][-1]["content"], row["status"]) == (text, "ok")
