"""Texts that are not what anyone said, and the harmless texts that look like them."""

import json

import pytest

from tests.cases.build import answer, asks, call, result, user
from tests.cases.checking import chat_rows, codes

PLACES = {
    "user": lambda text: call("c", 0, [user(text)], answer("A")),
    "answer": lambda text: call("c", 0, [user("Q")], answer(text)),
    "result": lambda text: call("c", 0, [user("Q"), asks("k"), result("k", text)], answer("A")),
}


def row_with(text, place):
    return chat_rows([PLACES[place](text)])[0]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "text",
    [
        *("[REDACTED]", "__REDACTED__", "REDACTED", "<masked>", "[PII_REDACTED]", "********", "redacted-by-litellm"),
        *("[Scrubbed due to 'password']", "[Filtered]", "[content omitted]", "<not serializable>", "[object Object]"),
        *("[object Promise]", "{{REDACTED}}", "████████"),
        "I will look. [tool: look]",
    ],
)
def test_a_mask_or_stub_is_flagged(text, place):
    row = row_with(text, place)
    assert (row["status"], "content_missing" in codes(row)) == ("incomplete", True)


@pytest.mark.parametrize("place", ["user", "answer"])
@pytest.mark.parametrize(
    "text",
    [
        "ChatCompletionMessage(content='Hi', role='assistant', tool_calls=None)",
        "[ResponseFunctionToolCall(arguments='{}', call_id='k', name='look', type='function_call')]",
        "[TextBlock(citations=None, text='Hi', type='text')]",
        "content='Hi' additional_kwargs={} response_metadata={}",
        "{'role': 'assistant', 'content': 'Hi'}",
        "Content(\n  parts=[Part(text='Hi')],\n  role='model'\n)",
        "<openai.Stream object at 0x7f2ea84e51d0>",
        '[{"type": "text", "text": "Hi"}]',
        '[{"role": "system", "content": "S"}, {"role": "user", "content": "Q"}]',
        '{"choices": [{"message": {"role": "assistant", "content": "Hi"}}]}',
        '{"lc": 1, "id": ["AIMessage"], "kwargs": {"content": "Hi"}}',
        '""',
        "ModelResponse(parts=[TextPart(content='Hi')], model_name='m')",
        "ChatCompletion(id='c', choices=[Choice(message=ChatCompletionMessage(content='Hi', role='assistant', tool_ca",
        "parts=[Part(\n  text='Hi'\n)] role='model'",
        "AssistantMessage [messageType=ASSISTANT, toolCalls=[], textContent=Hi]",
        "com.acme.ChatResponse@1b6d3586",
        "{ role: 'assistant', content: 'Hi' }",
        "OpenAI.Chat.ChatCompletion",
    ],
)
def test_an_object_in_place_of_a_text_is_flagged(text, place):
    row = row_with(text, place)
    assert (row["status"], "object_as_text" in codes(row)) == ("incomplete", True)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "text",
    [
        *("[done]", "[1]", "<yes>", "**Filtered results**", '["hidden", "shown"]', "[3 files omitted]", "<div hidden>"),
        *("Redacted", "The name is [REDACTED], as you asked.", "None", "true"),
        "{'name': 'Ola', 'role': 'admin'}",
        "{'type': 'text', 'label': 'Name'}",
        "User(name='Ola', role='admin')",
        "User(name='Ola', role='user')",
        "{ role: 'user', name: 'Ola' }",
        "{ role: 'user', content: 'Hi' } is what I sent. Why did it fail?",
        '[{"type": "function", "name": "main", "line": 3}]',
        "Pod(name='web', annotations={})",
        "messages=[{'role': 'user', 'content': 'Hi'}]\nsend(messages)",
        "Agent(role='assistant')\nrun()",
        "Why does this fail? Message(role='user', content=None)",
        "```python\n{'role': 'user', 'content': 'Hi'}\n```",
        '{"role": "admin", "name": "Ola"}',
        '{"choices": ["tea", "coffee"]}',
        '{"type": "function", "name": "add", "signature": "add(a, b)"}',
        '[{"text": "Buy milk"}, {"text": "Call Ola"}]',
        '[{"type": "function", "name": "add"}, {"type": "class", "name": "Sum"}]',
        '[{"type": "image", "count": 3}]',
        json.dumps([user("Judge this"), answer("transcript")]),
    ],
)
def test_a_text_that_only_looks_like_one_is_kept(text, place):
    row = row_with(text, place)
    assert (row["status"], text in [message["content"] for message in row["messages"]]) == ("ok", True)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("a.txt\nb.txt\n... [truncated 900 lines]", "ok"),
        ("Weather(city='Oslo', sky='fog')", "ok"),
        ("[{'role': 'user', 'content': 'A row of the table'}]", "ok"),
        ("content='fog' name='look' tool_call_id='k'", "incomplete"),
        ('[{"text": "fog"}]', "incomplete"),
    ],
)
def test_a_tool_may_cut_or_print_its_own_output(text, status):
    row = row_with(text, "result")
    assert (row["status"], row["messages"][2]["content"]) == (status, text)


@pytest.mark.parametrize(
    "text",
    [
        *("***", "[content removed]", "<content capture disabled>", "<Content omitted due to privacy settings>"),
        *("<1234 bytes>", "It ships o[TRUNCATED]", "It ships o... (12 more characters)", "It <truncated 12 chars>"),
    ],
)
def test_a_notice_of_what_was_left_out_is_flagged_unless_a_tool_gave_it(text):
    assert [row_with(text, place)["status"] for place in PLACES] == ["incomplete", "incomplete", "ok"]


@pytest.mark.parametrize("text", ["", "The first part of it... [truncated]"])
def test_a_user_turn_that_is_empty_or_cut_is_flagged(text):
    assert row_with(text, "user")["status"] == "incomplete"


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("data:image/png;base64,iVBORw0KGgo=", "ok"),
        ("https://example.com/cat.png", "ok"),
        ("data:image/png;base64,[base64_data truncated]", "incomplete"),
        ("@@@langfuseMedia:type=image/png|id=1@@@", "incomplete"),
        ("mlflow-attachment://1", "incomplete"),
    ],
)
def test_an_image_that_is_only_named_is_flagged(url, status):
    assert row_with([{"type": "image_url", "image_url": {"url": url}}], "user")["status"] == status


@pytest.mark.parametrize(
    "unit", ["[", "<", "a='", "a=['x', ", "{'a': ", '[{"', "... [", "[tool: ", "role=", "<a ", "\\"]
)
def test_a_long_text_made_to_stall_a_pattern_is_kept(unit):
    """At this length, a pattern that is quadratic would run for minutes."""
    text = unit * (400_000 // len(unit)) + "e"
    assert row_with(text, "answer")["messages"][-1]["content"] == text
