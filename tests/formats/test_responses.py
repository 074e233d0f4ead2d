import pytest
from openai.types import responses as sdk

from spanloom import ResponsesConversation
from tests.edges.build import agent, asked, called, conversation, response, returned, said, thought, trajectory, user

ITEMS = (asked(), thought("hm"), called("a"), returned("a"), said("Done."))


def test_empty_outputs_are_filled_with_one_run_of_output_items_each():
    empty = [response(), response(id="resp_2")]
    first, second = conversation(*ITEMS, responses=empty).responses
    assert [item.type for item in first.output] == ["reasoning", "function_call"]
    assert first.output[1].call_id == "a"
    assert second.output[0].content == said("Done.")["content"]
    assert empty[0].output == []


def test_a_failed_response_may_stay_empty():
    responses = [response(status="failed"), response(), response()]
    assert [len(each.output) for each in conversation(*ITEMS, responses=responses).responses] == [0, 2, 1]


def test_named_outputs_may_split_a_run_and_differ_in_ids():
    responses = [response(said("One.") | {"id": "msg_1", "status": "completed"}), response(said("Two."))]
    assert conversation(said("One."), asked("Two.", "assistant"), responses=responses).responses == responses


@pytest.mark.parametrize(
    ("outputs", "complaint"),
    [
        ([[]], "1 responses for 2 runs"),
        ([[], [], []], "3 responses for 2 runs"),
        ([[thought("hm"), called("a")], [said("Other.")]], "does not match"),
        ([[thought("hm"), called("b")], [said("Done.")]], "does not match"),
        ([[called("a"), thought("hm")], [said("Done.")]], "does not match"),
        ([[thought("hm"), called("a")], [said("Done."), said("More.")]], "does not match"),
        ([[thought("hm"), called("a")]], r"items\[4\]"),
        ([[thought("hm"), called("a"), said("Done.")]], "spans an input item"),
        ([[{"type": "compaction", "encrypted_content": "x"}]], "compaction item is a transcript marker"),
        ([[returned("a")]], "not model output"),
    ],
)
def test_outputs_that_disagree_with_the_items_are_refused(outputs, complaint):
    with pytest.raises(ValueError, match=complaint):
        conversation(*ITEMS, responses=[response(*output) for output in outputs])


@pytest.mark.parametrize("kind", ["custom_tool_call", "mcp_call"])
def test_custom_and_mcp_calls_are_output_items(kind):
    item = {"type": kind, "call_id": "a", "name": "run"}
    assert conversation(item, responses=[response()]).responses[0].output[0].type == kind
    with pytest.raises(ValueError, match="no response names"):
        conversation(said("Hi."), item, responses=[response(said("Hi."))])


def test_objects_of_the_openai_package_are_accepted():
    source = trajectory(user(), agent("Done.", model_name="m", metrics={"prompt_tokens": 3})).to_responses()
    answer = sdk.Response.model_validate(source.responses[0].model_dump())
    step = conversation(asked(), *answer.output, responses=[answer]).to_atif().steps[1]
    assert (step.message, step.model_name, step.metrics.prompt_tokens) == ("Done.", "m", 3)


def test_an_item_of_unknown_type_is_kept_with_a_warning(warnings):
    assert conversation({"type": "hologram"}).items == [{"type": "hologram"}]
    assert len(warnings) == 1


def test_a_dumped_conversation_loads_equal():
    source = trajectory(user(), agent(extra={"error_type": "timeout"}), agent("Done.")).to_responses()
    assert ResponsesConversation.model_validate_json(source.model_dump_json()) == source
