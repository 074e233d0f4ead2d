import pytest

from spanloom import Loss
from tests.edges.build import (
    PICTURE,
    asked,
    called,
    conversation,
    dumped,
    response,
    returned,
    said,
    thought,
    turns,
)

ROUTES = pytest.mark.parametrize(
    "to_chat", [lambda source: source.to_chat(), lambda source: source.to_atif().to_chat()], ids=["direct", "via atif"]
)


@ROUTES
def test_reasoning_is_counted_and_warned_of_once(to_chat, warnings):
    converted = to_chat(conversation(thought("a"), said("One."), asked(), thought("b"), said("Two.")))
    assert turns(converted) == [("assistant", "One."), ("user", "Go."), ("assistant", "Two.")]
    assert converted.losses[Loss.REASONING_DROPPED] == 2
    assert len(warnings) == 1


@ROUTES
def test_text_after_a_call_joins_its_message_and_leaves_the_result_adjacent(to_chat):
    converted = to_chat(conversation(called("a"), said("Looking."), returned("a")))
    assert turns(converted) == [("assistant", "Looking."), ("tool", "found")]


@ROUTES
def test_a_late_result_moves_up_to_its_call(to_chat):
    converted = to_chat(conversation(called("a"), asked("Well?"), returned("a")))
    assert turns(converted) == [("assistant", None), ("tool", "found"), ("user", "Well?")]
    assert converted.losses[Loss.RESULT_MOVED] == 1


@ROUTES
def test_a_result_with_no_call_becomes_a_user_message(to_chat):
    converted = to_chat(conversation(asked(), returned("gone")))
    assert turns(converted) == [("user", "Go."), ("user", "found")]
    assert converted.losses[Loss.RESULT_ORPHANED] == 1


@ROUTES
def test_text_parts_join_with_newlines_and_skip_empty_ones(to_chat):
    parts = [{"type": "input_text", "text": text} for text in ("a", "", "b")]
    converted = to_chat(conversation(asked(parts), said("a", "", "b"), called("a"), returned("a", parts)))
    assert turns(converted) == [("user", "a\nb"), ("assistant", "a\nb"), ("tool", "a\nb")]


@ROUTES
@pytest.mark.parametrize(
    ("output", "text"),
    [
        ([{"id": 1}, {"id": 2}], '[{"id":1},{"id":2}]'),
        ([{"type": "text", "text": "t", "page": 3}], '[{"type":"text","text":"t","page":3}]'),
        ([{"type": "car"}], '[{"type":"car"}]'),
        (["a", "b"], '["a","b"]'),
        ({"n": 1}, '{"n":1}'),
        (None, ""),
    ],
)
def test_a_result_that_is_data_stays_json_text(to_chat, output, text):
    assert turns(to_chat(conversation(called("a"), returned("a", output))))[1] == ("tool", text)


@ROUTES
@pytest.mark.parametrize("text", [{"value": "x"}, 7, None])
def test_a_text_part_that_is_no_string_is_dropped_with_a_warning(to_chat, text, warnings):
    converted = to_chat(conversation(asked([{"type": "input_text", "text": each} for each in (text, "kept")])))
    assert turns(converted) == [("user", "kept")]
    assert converted.losses[Loss.PART_INVALID] == len(warnings) == 1


def test_media_in_a_result_stays_typed_without_its_malformed_fields():
    output = [
        {"type": "input_image", "image_url": PICTURE, "detail": 3},
        {"type": "input_file", "file_id": "file-1", "filename": 4},
    ]
    converted = conversation(called("a"), returned("a", output)).to_chat()
    assert dumped(converted.messages[1])["content"] == [
        {"type": "image_url", "image_url": {"url": PICTURE}},
        {"type": "file", "file": {"file_id": "file-1"}},
    ]
    assert converted.losses == {Loss.VALUE_INVALID: 2}


@ROUTES
def test_what_chat_has_no_message_for_is_counted(to_chat):
    items = [{"type": "web_search_call", "id": "ws"}, {"type": "compaction"}, asked(role="critic"), said("Done.")]
    converted = to_chat(conversation(*items))
    assert turns(converted) == [("assistant", "Done.")]
    assert converted.losses.keys() >= {Loss.PART_DROPPED, Loss.COMPACTION_DROPPED, Loss.MESSAGE_INVALID}


@ROUTES
def test_a_retried_attempt_is_no_message_and_a_last_one_keeps_its_partial_output(to_chat):
    responses = [response(said("Ha"), status="failed"), response(said("Half"), status="failed")]
    converted = to_chat(conversation(asked(), said("Ha"), said("Half"), responses=responses))
    assert turns(converted) == [("user", "Go."), ("assistant", "Half")]
    assert converted.losses[Loss.ATTEMPT_DROPPED] == 1
