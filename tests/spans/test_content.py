"""Every place in which a span can hold messages, and every dialect that it can hold them in."""

import json

import pytest

from tests.cases.build import answer, asks, call, result, span, stories, system, told, user
from tests.cases.checking import chat_rows, codes, converted

ASKED, ANSWERED = [user("q")], [answer("a")]
LONE = {"required": "n"}
PLACES = [
    ("gen_ai.input.messages", "gen_ai.output.messages"),
    ("gen_ai.input", "gen_ai.output"),
    ("openresponses.input", "openresponses.output"),
    ("input", "output"),
    ("orq.input.value", "orq.output.value"),
    ("orq.openresponses.request", "orq.openresponses.response"),
    ("gen_ai.prompt", "gen_ai.completion"),
]
WRAPPINGS = {
    "list": lambda messages: messages,
    "numbered": lambda messages: {"0": messages[0]},
    "text": json.dumps,
    "boxed": lambda messages: {"_value": json.dumps(messages)},
    "boxed string": lambda messages: {"string": json.dumps(messages)},
    "messages": lambda messages: {"messages": messages},
    "message": lambda messages: {"message": messages[0]},
    "lone": lambda messages: messages[0],
    "bare": lambda messages: messages[0]["content"],
    "quoted": lambda messages: json.dumps(messages[0]["content"]),
}


def model_call(attributes, **fields):
    return span("c", 0, attributes, type="span.chat_completion", **fields)


def row_of(asked, *replies, **attributes):
    return chat_rows([call("c", 0, asked, *(replies or ANSWERED), attributes=attributes)])[0]


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_each_wrapping_in_each_place(wrap):
    for asked, answered in PLACES:
        assert stories(model_call({asked: wrap(ASKED), answered: wrap(ANSWERED)})) == ["main ok u:q a:a"], asked
    assert stories(model_call({}, input=wrap(ASKED), output=wrap(ANSWERED))) == ["main ok u:q a:a"]


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.input": {"prompt": "q"}, "gen_ai.output": {"completion": "a"}},
        {"gen_ai.input": ASKED, "gen_ai.output": {"choices": [{"message": answer("a")}]}},
        {"gen_ai.input": ASKED, "gen_ai.output": {"choices": [{"text": "a"}]}},
        {"input": {"model": "m", "input": "q"}, "output": {"output": [{"type": "message"} | answer("a")]}},
        {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "q", "gen_ai.completion.0.content": "a"},
        {"llm.input_messages.0.message.content": "q", "llm.output_messages.0.message.content": "a"},
        {"gen_ai.input.messages.0.parts.0.content": "q", "gen_ai.output.messages.0.parts.0.content": "a"},
        {"gen_ai.input.messages": [], "openresponses.input": ASKED, "gen_ai.output": ANSWERED},
        {"gen_ai.input.messages": '[{"role": "us', "input": ASKED, "gen_ai.output": ANSWERED},
        {"gen_ai.input.messages": ASKED, "input": [user("no")], "gen_ai.output": ANSWERED, "output": [answer("no")]},
    ],
)
def test_bodies_indexed_keys_and_the_first_usable_place(attributes):
    assert stories(model_call(attributes)) == ["main ok u:q a:a"]


@pytest.mark.parametrize(
    "events",
    [
        [{"name": "details", "attributes": {"gen_ai.input.messages": ASKED, "gen_ai.output.messages": ANSWERED}}],
        [{"name": "prompt", "attributes": {"gen_ai.prompt": json.dumps(ASKED), "gen_ai.completion": "a"}}],
        [
            {"name": "gen_ai.user.message", "attributes": {"content": '[{"text": "q"}]'}},
            {"name": "gen_ai.choice", "attributes": {"message": json.dumps(answer("a"))}},
        ],
    ],
)
def test_events(events):
    assert stories(model_call({}, events=events)) == ["main ok u:q a:a"]


def test_numbered_messages_are_in_the_order_of_their_numbers():
    messages = dict(sorted((str(n), (answer if n % 2 else user)(str(n))) for n in range(11)))
    assert [message["content"] for message in row_of(messages)["messages"]] == [*map(str, range(11)), "a"]


@pytest.mark.parametrize("key", ["content", "parts"])
@pytest.mark.parametrize(
    "part",
    [
        *({"type": "text", "content": "q"}, {"kind": "text", "text": "q"}, {"type": "text", "text": "q"}),
        *({"type": "input_text", "text": "q"}, {"type": "output_text", "text": "q"}, {"text": "q"}, "q"),
    ],
)
def test_text(key, part):
    assert told(row_of([{"role": "user", key: [part]}])) == ["u:q", "a:a"]


def test_roles():
    roles = ["system", "developer", "human", "agent", "user", "model", "USER", "ai", "user"]
    row = row_of([{"role": role, "content": role} for role in roles])
    assert "".join(message["role"][0] for message in row["messages"]) == "ssuauauaua"


@pytest.mark.parametrize("arguments", [{"n": 1}, '{"n":1}'])
def test_tool_calls(arguments):
    function = {"name": "f", "arguments": arguments}
    for reply in (
        {"role": "assistant", "tool_calls": [{"id": "k", "type": "function", "function": function}]},
        {"role": "assistant", "tool_calls": {"0": {"id": "k", "function": function}}},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "k"} | function]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "k", "name": "f", "input": arguments}]},
        {"type": "function_call", "id": "fc_1", "call_id": "k"} | function,
    ):
        (made,) = row_of(ASKED, reply)["messages"][1]["tool_calls"]
        assert made == {"id": "k", "type": "function", "function": {"name": "f", "arguments": '{"n":1}'}}


def test_the_old_function_call_is_answered_by_name():
    made = {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}}
    row = row_of([*ASKED, made, {"role": "function", "name": "f", "content": "7"}])
    assert row["status"] == "ok"
    assert row["messages"][2] == result(row["messages"][1]["tool_calls"][0]["id"], "7")


@pytest.mark.parametrize("text", ['{ "n": 1.10, "id": 123456789012345678901234567890 }', '{"n": ', "[1]", "{}"])
def test_arguments_stay_as_written(text):
    assert row_of(ASKED, asks("k", text))["messages"][1]["tool_calls"][0]["function"]["arguments"] == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *(("x", "x"), (0, "0"), (False, "false"), (None, "null"), ([], "[]"), ({"0": "a"}, '{"0":"a"}')),
        ([{"type": "cat", "text": "x"}], '[{"type":"cat","text":"x"}]'),
        ([{"type": "text", "text": "x"}, {"type": "input_text", "text": "y"}], "x\ny"),
    ],
)
def test_tool_results(value, text):
    for message in (
        result("k", value),
        {"type": "function_call_output", "call_id": "k", "output": value},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "k", "response": value}]},
        {"role": "assistant", "parts": [{"type": "tool_call_response", "id": "k", "result": value}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "k", "content": value}]},
    ):
        assert row_of([*ASKED, asks("k"), message])["messages"][2] == result("k", text)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}},
        {"type": "input_image", "image_url": "data:image/png;base64,QQ=="},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "QQ=="},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QQ=="}},
        {"kind": "file", "file": {"mimeType": "image/png", "bytes": "QQ=="}},
    ],
)
def test_images(part):
    content = row_of([user([part])])["messages"][0]["content"]
    assert content == [{"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}}]


def test_parts_in_an_indexed_attribute_are_json_text():
    parts = [{"type": "text", "text": "q"}, {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]
    (row,) = chat_rows([model_call({"gen_ai.prompt.0.content": json.dumps(parts), "gen_ai.completion.0.content": "a"})])
    assert row["messages"][0]["content"] == parts


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.tool.definitions": {"0": {"type": "function", "function": {"name": "f", "parameters": LONE}}}},
        {"gen_ai.tool.definitions": [{"type": "function", "name": "f", "parameters": {"required": {"0": "n"}}}]},
        {"gen_ai.tool.definitions": [{"name": "f", "input_schema": {"required": ["n"]}}]},
        {"openresponses.tools": '[{"type": "function", "name": "f", "parameters": {"required": ["n"]}}]'},
    ],
)
def test_tool_definitions(attributes):
    wanted = {"type": "function", "function": {"name": "f", "parameters": {"required": ["n"]}}}
    assert row_of(ASKED, **attributes)["tools"] == [wanted]


@pytest.mark.parametrize("key", ["gen_ai.system_instructions", "openresponses.instructions"])
@pytest.mark.parametrize("value", ["s", {"_value": "s"}, [{"type": "text", "content": "s"}], '[{"text": "s"}]'])
def test_instructions(key, value):
    assert told(row_of(ASKED, **{key: value})) == ["s:s", "u:q", "a:a"]
    assert told(row_of([system("s"), *ASKED], **{key: value})) == ["s:s", "u:q", "a:a"]


@pytest.mark.parametrize(
    "replies",
    [
        [{"role": "assistant", "parts": [{"type": "reasoning", "content": "hm"}, {"type": "text", "content": "a"}]}],
        [{"type": "reasoning", "content": [{"type": "reasoning_text", "text": "hm"}]}, answer("a")],
        [{"type": "reasoning", "content": [], "summary": [{"type": "summary_text", "text": "hm"}]}, answer("a")],
        [answer([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "a"}])],
        *([answer("a") | {field: "hm"}] for field in ("reasoning_content", "reasoning", "thinking")),
    ],
)
def test_reasoning(replies):
    _, step = converted([call("c", 0, ASKED, *replies)], "chat").conversations[0].trajectory.steps
    assert (step.message, step.reasoning_content) == ("a", "hm")


@pytest.mark.parametrize(
    "attributes",
    [
        {"openresponses.input": {"items": {"count": 2}}, "gen_ai.output": ANSWERED},
        {"gen_ai.input": "[REDACTED]", "gen_ai.output": ANSWERED},
        {"gen_ai.input": [user("[REDACTED]")], "gen_ai.output": ANSWERED},
        {"gen_ai.input": ASKED, "output": {"output_masking": True}},
        {"gen_ai.input.messages": {"0": user("q"), "2": user("r")}, "gen_ai.output": ANSWERED},
    ],
)
def test_missing_content_makes_a_row_incomplete(attributes):
    (row,) = chat_rows([model_call(attributes)])
    assert (row["status"], codes(row)) == ("incomplete", {"content_missing"})


@pytest.mark.parametrize(
    "output", [{"type": "text"}, {"messages": []}, {"id": "r", "choices": []}, {"error": {"code": 5}}]
)
def test_what_stands_around_messages_is_no_answer(output):
    (row,) = chat_rows([model_call({"gen_ai": {"input": ASKED, "output": output}})])
    assert row["messages"] == ASKED


def test_structured_output_is_an_answer():
    spans = model_call({"gen_ai": {"input": ASKED, "output": {"type": "cat", "legs": 4}}})
    assert stories(spans) == ['main ok u:q a:{"type":"cat","legs":4}']


def test_a_bad_part_costs_only_itself():
    row = row_of([user([{"type": "text", "text": "q"}, {"type": "image_url"}, 7])])
    assert (told(row), row["losses"]) == (["u:q", "a:a"], [{"code": "part_invalid", "count": 2}])


def test_wherever_an_input_is_cut_only_the_start_of_what_was_said_is_left():
    blocks = [{"type": "text", "text": "second"}, {"type": "image_url", "image_url": {"url": "https://a.example/b"}}]
    text = json.dumps([system("rules"), user("first"), answer("reply"), user(blocks)])
    for at in range(1, len(text)):
        row = row_of(text[:at])
        *kept, last = told(row)
        assert (row["status"], last) == ("incomplete", "a:a")
        assert " ".join(["s:rules", "u:first", "a:reply", "u:second"]).startswith(" ".join(kept)), text[:at]
