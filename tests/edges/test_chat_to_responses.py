from spanloom import Loss
from tests.edges.build import FLAT_TOOL, PICTURE, TEXT, TOOL, calling, chat, kinds, turns

IMAGE = {"type": "image_url", "image_url": {"url": PICTURE}}


def tool(call_id, content="found"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def test_a_turn_becomes_its_text_then_its_calls_with_arguments_as_written(warnings):
    source = chat({"role": "user", "content": "Go."}, calling("a", content="On it.", arguments='{"q":  1}'), tool("a"))
    converted = source.to_responses()
    assert kinds(converted) == ["user", "assistant", "function_call", "function_call_output"]
    assert converted.items[2] == {"type": "function_call", "call_id": "a", "name": "look", "arguments": '{"q":  1}'}
    assert converted.responses is None
    assert not converted.losses and not warnings


def test_the_return_trip_renames_developer_and_names_each_result(warnings):
    converted = chat({"role": "developer", "content": "Be brief."}, calling("a"), tool("a")).to_responses()
    assert kinds(converted)[0] == "developer"
    back = converted.to_chat()
    assert turns(back) == [("system", "Be brief."), ("assistant", None), ("tool", "found")]
    assert back.messages[2].name == "look"
    assert back.losses == {Loss.DEVELOPER_TO_SYSTEM: 1}
    assert len(warnings) == 1


def test_a_result_with_no_call_id_becomes_a_user_message_after_the_linked_results(warnings):
    converted = chat(calling("a"), tool(None, "stray"), tool("a"), {"role": "assistant"}).to_responses()
    assert kinds(converted) == ["function_call", "function_call_output", "user", "assistant"]
    assert converted.items[2]["content"] == "stray"
    assert converted.losses == {Loss.RESULT_ORPHANED: 1, Loss.RESULT_AS_MESSAGE: 1}
    assert warnings


def test_only_fc_item_ids_travel_and_other_ids_and_names_are_counted():
    message = calling("a", "b") | {"name": "bot"}
    message["tool_calls"][0]["item_id"], message["tool_calls"][1]["item_id"] = "fc_1", "other"
    converted = chat(message).to_responses()
    assert [item.get("id") for item in converted.items] == ["fc_1", None]
    assert converted.losses == {Loss.METADATA_DROPPED: 2}
    assert converted.to_atif().to_chat().messages[0].tool_calls[0].item_id == "fc_1"


def test_media_stays_typed_for_users_and_tools_only():
    file = {"type": "file", "file": {"file_id": "file-1"}}
    audio = {"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}}
    converted = chat(
        {"role": "system", "content": [IMAGE]},
        {"role": "user", "content": [IMAGE, file, audio]},
        calling("a", content=[TEXT, IMAGE]),
        tool("a", [TEXT, IMAGE]),
    ).to_responses()
    image = {"type": "input_image", "image_url": PICTURE, "detail": "auto"}
    assert converted.items[0]["content"] == [{"type": "input_text", "text": f"[image: {PICTURE}]"}]
    assert converted.items[1]["content"] == [
        image,
        {"type": "input_file", "file_id": "file-1"},
        {"type": "input_text", "text": "[audio: wav]"},
    ]
    assert [part["text"] for part in converted.items[2]["content"]] == ["see"]
    assert converted.items[4]["output"] == [{"type": "input_text", "text": "see"}, image]
    assert converted.losses == {Loss.MEDIA_TO_MARKER: 2, Loss.PART_DROPPED: 1}


def test_the_text_parts_of_a_result_are_joined():
    parts = [{"type": "text", "text": text} for text in ("a", "", "b")]
    assert chat(calling("a"), tool("a", parts)).to_responses().items[1]["output"] == "a\nb"


def test_a_refusal_stays_typed_as_far_as_otel_and_is_the_answer_in_chat():
    source = chat({"role": "assistant", "content": None, "refusal": "No."})
    assert source.to_responses().items[0]["content"] == [{"type": "refusal", "refusal": "No."}]
    assert source.to_atif().to_responses().items[0]["content"] == [{"type": "refusal", "refusal": "No."}]
    assert source.to_otel().spans[1].output_messages[0].parts[0].type == "refusal"
    assert turns(source.to_responses().to_chat()) == [("assistant", "No.")]


def test_tools_travel_on_every_edge():
    source = chat({"role": "user", "content": "Go."}, tools=[TOOL])
    assert source.to_responses().tools == source.to_atif().to_responses().tools == [FLAT_TOOL]
    assert source.to_atif().agent.tool_definitions == source.to_atif().to_chat().tools == [TOOL]
    assert source.to_otel().spans[1].attributes["gen_ai.tool.definitions"] == [{"type": "function", **TOOL["function"]}]


def test_chat_gives_spans_no_times_usage_or_models():
    spans = chat(calling("a"), tool("a")).to_otel(agent_name="scout", agent_version="2").spans
    assert (spans[0].attributes["gen_ai.agent.name"], spans[0].attributes["gen_ai.agent.version"]) == ("scout", "2")
    assert not any(span.start_time or span.end_time for span in spans)
    assert not [name for span in spans for name in span.attributes if "usage" in name or "model" in name]
