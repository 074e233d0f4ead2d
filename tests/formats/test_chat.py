import pytest
from openai.types.chat import ChatCompletionMessage

from spanloom import ChatConversation, FunctionCall, Loss, Message, StrategyToolCall
from tests.edges.build import PICTURE, TEXT, calling, chat, dumped


def test_ordinary_openai_dicts_are_read_whole():
    messages = [
        {"role": "user", "name": "ada", "content": [TEXT, {"type": "image_url", "image_url": {"url": PICTURE}}]},
        {"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}}]},
        {"role": "user", "content": [{"type": "file", "file": {"file_id": "file-1"}}]},
        {"role": "assistant", "refusal": "No."},
    ]
    read = chat(*messages, calling("a") | {"annotations": [], "audio": None})
    assert dumped(read)["messages"] == [*messages, {"role": "assistant", "tool_calls": calling("a")["tool_calls"]}]
    assert not read.losses


def test_parts_may_be_spelled_as_in_responses():
    parts = [{"type": "input_text", "text": "see"}, {"type": "input_image", "image_url": PICTURE, "detail": "low"}]
    assert dumped(Message(role="user", content=parts))["content"] == [
        TEXT,
        {"type": "image_url", "image_url": {"url": PICTURE, "detail": "low"}},
    ]


def test_models_sdk_objects_and_arguments_as_an_object_all_give_the_same_message():
    call = StrategyToolCall(id="a", function=FunctionCall(name="look", arguments='{"q":1}'))
    sdk = ChatCompletionMessage.model_validate(calling("a", arguments='{"q":1}'))
    assert chat(Message(role="assistant", tool_calls=[call])) == chat(sdk) == chat(calling("a", arguments={"q": 1}))


@pytest.mark.parametrize(("data", "text"), [([{"id": 1}], '[{"id":1}]'), ({"n": 2}, '{"n":2}'), ([], "[]")])
def test_a_result_that_is_data_becomes_json_text(data, text):
    assert chat({"role": "tool", "tool_call_id": "a", "content": data}).messages[0].content == text


def test_members_with_no_field_are_counted(warnings):
    message = {"role": "assistant", "reasoning_content": "hm", "function_call": {"name": "look"}, "weight": 1}
    expected = {Loss.REASONING_DROPPED: 1, Loss.PART_DROPPED: 1, Loss.METADATA_DROPPED: 1}
    assert chat(message).losses == ChatConversation.model_validate({"messages": [message]}).losses == expected
    assert len(warnings) == 4
    assert chat(message).to_atif().losses == expected


@pytest.mark.parametrize("message", [{"role": "narrator"}, {"role": "user", "content": [{"type": "smell"}]}, "hello"])
def test_an_unknown_role_or_part_is_refused(message):
    with pytest.raises(ValueError, match=r"messages\.0"):
        chat(message)
