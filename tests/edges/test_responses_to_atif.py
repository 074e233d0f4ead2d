import pytest

from spanloom import Loss
from tests.edges.build import (
    FLAT_TOOL,
    IMAGE,
    PICTURE,
    TOOL,
    asked,
    called,
    conversation,
    dumped,
    kinds,
    response,
    returned,
    said,
    steps,
    thought,
)

SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
CUSTOM = {"type": "custom_tool_call", "call_id": "k", "name": "sh", "input": "ls"}
CUSTOM_RESULT = {"type": "custom_tool_call_output", "call_id": "k", "output": "a.txt"}
MCP = {"type": "mcp_call", "id": "mcp_1", "name": "ping", "arguments": "{}", "server_label": "docs"}


def step_of(**members):
    return conversation(said("Hi."), responses=[response(**members)]).to_atif().steps[0]


def test_a_result_closes_a_step_and_items_alone_merge_consecutive_turns():
    converted = conversation(asked(), called("a"), returned("a"), said("One."), said("Two.")).to_atif()
    assert steps(converted) == [("user", "Go."), ("agent", ""), ("agent", "One.\nTwo.")]
    assert [step.step_id for step in converted.steps] == [1, 2, 3]
    assert dumped(converted.steps[1].observation) == {"results": [{"source_call_id": "a", "content": "found"}]}
    assert converted.schema_version == "ATIF-v1.7"
    assert not converted.losses


def test_each_response_starts_a_step_and_describes_it():
    responses = [response(said("One."), model="small"), response(said("Two."), model="large")]
    converted = conversation(said("One."), said("Two."), responses=responses).to_atif()
    assert [(step.message, step.model_name) for step in converted.steps] == [("One.", "small"), ("Two.", "large")]


def test_the_agent_and_session_are_given_or_else_depend_only_on_the_items():
    given = conversation(asked()).to_atif(agent_name="scout", agent_version="2", session_id="s")
    assert (given.agent.name, given.agent.version, given.session_id) == ("scout", "2", "s")
    default = conversation(asked()).to_atif()
    assert (default.agent.name, default.agent.version) == ("unknown", "unknown")
    assert default.session_id == conversation(asked()).to_atif().session_id
    assert default.session_id != conversation(asked("Stop.")).to_atif().session_id


@pytest.mark.parametrize("items", [[], [{"type": "item_reference", "id": "msg_1"}]])
def test_a_conversation_with_no_step_is_refused(items):
    with pytest.raises(ValueError, match="at least one step"):
        conversation(*items).to_atif()


def test_usage_times_and_settings_land_in_fields_and_slots():
    usage = {
        "input_tokens": 9,
        "output_tokens": 4,
        "total_tokens": 13,
        "input_tokens_details": {"cached_tokens": 2},
        "output_tokens_details": {"reasoning_tokens": 1},
    }
    step = step_of(usage=usage, created_at=60, completed_at=62, temperature=0.5, metadata={"team": "maps"})
    assert dumped(step.metrics) == {
        "prompt_tokens": 9,
        "completion_tokens": 4,
        "cached_tokens": 2,
        "extra": {"reasoning_tokens": 1, "total_tokens": 13},
    }
    assert step.timestamp == "1970-01-01T00:01:00+00:00"
    assert step.extra == {
        "response_id": "resp_1",
        "invocation": {"start_timestamp": 60, "end_timestamp": 62},
        "settings": {"temperature": 0.5, "metadata": {"team": "maps"}},
    }


@pytest.mark.parametrize(
    ("members", "extra"),
    [
        (
            {"status": "failed", "error": {"code": "invalid_prompt", "message": "Too long."}},
            {"error_type": "invalid_prompt", "status": "failed"},
        ),
        (
            {"error": {"code": "server_error", "message": "x"}, "metadata": {"atif_error_type": "timeout"}},
            {"error_type": "timeout"},
        ),
        (
            {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
            {"finish_reasons": ["length"], "incomplete_details": {"reason": "max_output_tokens"}},
        ),
        (
            {"incomplete_details": {"reason": "content_filter"}, "metadata": {"atif_finish_reasons": '["safety"]'}},
            {"finish_reasons": ["safety"]},
        ),
        ({"status": "cancelled"}, {"status": "cancelled"}),
    ],
)
def test_the_outcome_is_read_and_metadata_wins(members, extra):
    assert step_of(**members).extra.items() >= extra.items()


@pytest.mark.parametrize("members", [{"metadata": {"atif_finish_reasons": "stop"}}, {"created_at": 1e30}])
def test_an_unreadable_value_is_counted_and_unset(members):
    converted = conversation(said("Hi."), responses=[response(**members)]).to_atif()
    assert converted.losses == {Loss.VALUE_INVALID: 1}
    assert (converted.steps[0].timestamp, converted.steps[0].extra) == (None, {"response_id": "resp_1"})


def test_a_failed_call_with_no_output_is_a_step_and_an_error_span():
    failure = response(error={"code": "rate_limit_exceeded", "message": "Slow down."}, status="failed")
    source = conversation(asked(), said("Hi."), responses=[failure, response(said("Hi."))])
    assert steps(source.to_atif()) == [("user", "Go."), ("agent", ""), ("agent", "Hi.")]
    span = source.to_otel().spans[1]
    assert (span.status, span.error_type) == ("error", "rate_limit_exceeded")


def test_an_empty_answer_stays_apart_from_no_answer():
    responses = [response(said(""), model="m"), response(model="m")]
    back = conversation(said(""), asked(), responses=responses).to_atif().to_responses()
    assert kinds(back) == ["assistant", "user"]
    assert [len(each.output) for each in back.responses] == [1, 0]


def test_the_developer_role_is_kept_for_the_return_trip():
    converted = conversation(asked("Be brief.", "developer")).to_atif()
    assert (converted.steps[0].source, converted.steps[0].extra) == ("system", {"original_role": "developer"})
    assert kinds(converted.to_responses()) == ["developer"]


def test_reasoning_keeps_its_text_and_only_a_mark_of_its_encrypted_form():
    items = [thought("a", content=[{"type": "reasoning_text", "text": "b"}]), thought("", encrypted_content="zz")]
    converted = conversation(*items).to_atif()
    assert (converted.steps[0].reasoning_content, converted.steps[0].extra) == ("a\nb", {"encrypted_reasoning": True})
    assert converted.losses == {Loss.REASONING_DROPPED: 1}


@pytest.mark.parametrize(
    ("text", "value", "counted"),
    [('{"q":1}', {"q": 1}, 0), ('{"q": 1.50}', {"q": 1.5}, 0), ("", {}, 0), ('{"q', {}, 1), ("[1]", {}, 1)],
)
def test_arguments_come_back_byte_for_byte(text, value, counted):
    converted = conversation(called("a", text)).to_atif()
    assert converted.steps[0].tool_calls[0].arguments == value
    assert converted.losses.get(Loss.ARGUMENTS_NOT_OBJECT, 0) == counted
    assert converted.to_responses().items[0]["arguments"] == text


def test_a_missing_or_repeated_call_id_is_replaced_and_results_pair_up_in_order():
    source = conversation(called("a"), called("a"), called(None), returned("a", "first"), returned("a", "second"))
    step = source.to_atif().steps[0]
    ids = [call.tool_call_id for call in step.tool_calls]
    assert len(set(ids)) == 3
    assert [(each.source_call_id, each.content) for each in step.observation.results] == [
        ("a", "first"),
        (ids[1], "second"),
    ]
    assert source.to_atif().losses == {Loss.CALL_ID_INVENTED: 2}
    assert source.to_atif() == source.to_atif()


def test_an_id_reused_in_a_later_turn_links_to_the_later_call():
    converted = conversation(called("a"), returned("a", "one"), called("a"), returned("a", "two")).to_atif()
    assert [step.observation.results[0].content for step in converted.steps] == ["one", "two"]


def test_an_orphaned_result_is_kept_with_the_id_it_named():
    converted = conversation(called("a"), returned("gone"), asked(), called("last")).to_atif()
    assert dumped(converted.steps[0].observation.results[0]) == {
        "content": "found",
        "extra": {"orphan_call_id": "gone"},
    }
    assert converted.losses == {Loss.RESULT_ORPHANED: 1}


def test_images_stay_typed_and_files_become_markers(warnings):
    parts = [{"type": "input_image", "image_url": PICTURE}, {"type": "input_file", "file_id": "f", "filename": "a.pdf"}]
    converted = conversation(asked(parts), called("a"), returned("a", parts), asked(parts, "assistant")).to_atif()
    expected = [IMAGE, {"type": "text", "text": "[file: a.pdf]"}]
    assert dumped(converted.steps[0])["message"] == expected
    assert dumped(converted.steps[1].observation.results[0])["content"] == expected
    assert converted.losses == {Loss.MEDIA_TO_MARKER: 2, Loss.PART_DROPPED: 2}
    assert len(warnings) == 2


def test_a_compaction_is_a_system_step_that_restores_its_item():
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "zz"}
    converted = conversation(said("One."), item, said("Two.")).to_atif()
    assert steps(converted) == [("agent", "One."), ("system", ""), ("agent", "Two.")]
    assert converted.steps[1].extra == {
        "context_management": {"type": "compaction", "boundary": "replace"},
        "evaluatorq.compaction": [item],
    }
    assert converted.to_responses().items[1] == item


@pytest.mark.parametrize(
    "items",
    [
        [CUSTOM, called("a"), CUSTOM_RESULT, returned("a")],
        [called("a"), CUSTOM, returned("a"), CUSTOM_RESULT],
        [thought("hm"), SEARCH, said("Found."), MCP],
        [SEARCH],
    ],
)
def test_custom_mcp_and_built_in_calls_return_in_their_order(items):
    converted = conversation(*items).to_atif()
    back = converted.to_responses()
    assert len(converted.steps) == 1 and not converted.losses
    assert [item["type"] for item in back.items] == [item["type"] for item in items]
    assert all(item in back.items for item in items if item in (SEARCH, CUSTOM, CUSTOM_RESULT, MCP))
    assert back.to_atif().steps == converted.steps


@pytest.mark.parametrize(
    "outputs", [[[said("One.")], [SEARCH, said("Two.")]], [[said("One.")], [SEARCH], [said("Two.")]]]
)
def test_a_built_in_call_belongs_to_the_response_that_names_it(outputs):
    responses = [response(*output) for output in outputs]
    converted = conversation(said("One."), SEARCH, said("Two."), responses=responses).to_atif()
    assert ["evaluatorq.responses_output_items" in step.extra for step in converted.steps] == [
        SEARCH in output for output in outputs
    ]


def test_an_unknown_item_is_counted():
    assert conversation(asked(), {"type": "hologram"}).to_atif().losses == {Loss.PART_DROPPED: 1}


def test_the_tools_of_every_response_become_the_agents():
    search = {"type": "web_search"}
    responses = [response(tools=[FLAT_TOOL]), response(tools=[FLAT_TOOL | {"description": "New."}, search])]
    converted = conversation(said("One."), asked(), said("Two."), responses=responses).to_atif()
    assert converted.agent.tool_definitions == [TOOL, search]
    assert converted.losses == {Loss.TOOL_REDEFINED: 1}
    assert [each.tools for each in converted.to_responses().responses] == [each.tools for each in responses]
