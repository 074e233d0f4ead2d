import pytest

from spanloom import Loss
from tests.edges.build import (
    AUDIO,
    IMAGE,
    PICTURE,
    TEXT,
    agent,
    document,
    kinds,
    result,
    steps,
    system,
    trajectory,
    turns,
    user,
)


def test_each_agent_step_has_a_response_so_steps_stay_apart():
    source = trajectory(user(), agent("One.", reasoning_content="hm", calls="a"), agent("Two."))
    converted = source.to_responses()
    assert [[item.type for item in each.output] for each in converted.responses] == [
        ["reasoning", "message", "function_call"],
        ["message"],
    ]
    assert steps(converted.to_atif()) == steps(source)


def test_placeholders_read_back_as_absent():
    source = trajectory(user(), agent("Done."), agent(""))
    converted = source.to_responses()
    assert "temperature" in converted.responses[0].metadata["atif_unset_settings"].split(",")
    assert converted.to_atif().steps == source.steps


def test_an_unset_count_is_written_as_zero_and_reads_back_unset():
    source = trajectory(agent("Done.", metrics={"prompt_tokens": 7, "cached_tokens": 0}))
    (response,) = source.to_responses().responses
    assert (response.usage.input_tokens, response.usage.output_tokens, response.usage.total_tokens) == (7, 0, 7)
    assert response.metadata["atif_unset_usage"] == "completion_tokens,reasoning_tokens,total_tokens"
    assert source.to_responses().to_atif().steps[0].metrics == source.steps[0].metrics


@pytest.mark.parametrize("metrics", [{"cost_usd": 0.1}, {"logprobs": [-1.0]}, {"prompt_token_ids": [1]}])
def test_cost_token_ids_and_logprobs_are_dropped_with_a_warning(metrics, warnings):
    assert trajectory(agent("Done.", metrics=metrics)).to_responses().losses[Loss.METRICS_DROPPED] == 1
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("extra", "status", "detail", "stored"),
    [
        ({"error_type": "timeout"}, "failed", "server_error", {"atif_error_type": "timeout"}),
        ({"error_type": "invalid_prompt"}, "failed", "invalid_prompt", {}),
        ({"invocation": {"status": "error"}}, "failed", "server_error", {"atif_error_type": ""}),
        (
            {"finish_reasons": ["error"]},
            "failed",
            "server_error",
            {"atif_error_type": "", "atif_finish_reasons": '["error"]'},
        ),
        ({"finish_reasons": ["length"]}, "incomplete", "max_output_tokens", {}),
        ({"finish_reasons": ["content_filter"]}, "incomplete", "content_filter", {}),
        (
            {"finish_reasons": ["max_tokens"]},
            "incomplete",
            "max_output_tokens",
            {"atif_finish_reasons": '["max_tokens"]'},
        ),
        ({"finish_reasons": ["stop"]}, "completed", None, {"atif_finish_reasons": '["stop"]'}),
    ],
)
def test_an_outcome_survives_the_closed_lists(extra, status, detail, stored):
    converted = trajectory(agent("Hi", extra=extra)).to_responses()
    (response,) = converted.responses
    error, details = response.error, response.incomplete_details
    assert (response.status, error.code if error else details and details.reason) == (status, detail)
    assert {key: value for key, value in response.metadata.items() if "error" in key or "finish" in key} == stored
    back = converted.to_atif().steps[0].extra
    assert [back.get(key) for key in ("error_type", "finish_reasons")] == [
        extra.get(key) for key in ("error_type", "finish_reasons")
    ]


def test_a_failed_call_with_no_output_keeps_its_place_and_its_retry_mark():
    failure = agent(extra={"error_type": "timeout", "retried": True})
    source = trajectory(user("One."), failure, user("Two."), agent("Done."), failure)
    back = source.to_responses().to_atif()
    assert steps(back) == steps(source)
    assert back.steps[1].extra["retried"] is True


def test_unlinked_observations_reach_chat_as_user_messages():
    source = trajectory(
        system(observation={"results": [{"content": "booted"}]}),
        agent("ls", calls="a", results=[{"content": "a.txt"}, result("a")]),
    )
    converted = source.to_chat()
    assert turns(converted) == [
        ("system", "Be brief."),
        ("user", "booted"),
        ("assistant", "ls"),
        ("tool", "found"),
        ("user", "a.txt"),
    ]
    assert converted.losses[Loss.RESULT_AS_MESSAGE] == 2
    assert not converted.losses.has_content_loss()


def test_several_results_or_text_parts_of_one_call_become_one_output():
    source = trajectory(agent(calls="a", results=[result("a", [TEXT, TEXT]), result("a", "more")]))
    assert kinds(source.to_responses()) == ["function_call", "function_call_output"]
    assert source.to_responses().items[1]["output"] == "see\nsee\nmore"


def test_only_images_with_a_url_stay_typed():
    local = {"type": "image", "source": {"media_type": "image/png", "path": "shots/1.png"}}
    converted = trajectory(user([IMAGE, local, AUDIO])).to_responses()
    assert [part.get("image_url") or part["text"] for part in converted.items[0]["content"]] == [
        PICTURE,
        "[image: shots/1.png]",
        "[audio: hum.wav]",
    ]
    assert converted.losses[Loss.MEDIA_TO_MARKER] == 2


def test_subagents_are_dropped_with_a_warning(warnings):
    refs = [{"trajectory_id": "child"}, {"trajectory_path": "other.json"}]
    source = trajectory(
        agent(calls="a", results=[result("a", subagent_trajectory_ref=refs)]),
        subagent_trajectories=[document(user(), trajectory_id="child")],
    )
    assert source.to_responses().losses[Loss.SUBAGENT_DROPPED] == 2
    assert len(warnings) == 1
    assert source.to_chat().losses[Loss.SUBAGENT_DROPPED] == 2


def test_a_carried_item_that_is_out_of_place_is_counted_and_left_out():
    extra = {
        "evaluatorq.responses_output_items": [{"type": "compaction"}, 7],
        "evaluatorq.responses_result_items": [{"type": "reasoning"}],
    }
    converted = trajectory(agent("Hi.", extra=extra)).to_responses()
    assert kinds(converted) == ["assistant"]
    assert converted.losses[Loss.VALUE_INVALID] == 3


def test_invented_ids_repeat_for_one_trace_and_differ_between_two_of_a_session():
    def ids(trace_id):
        converted = trajectory(agent("Hi."), session_id="s", extra={"trace_id": trace_id}).to_responses()
        return {converted.items[0]["id"], converted.responses[0].id}

    assert ids("one") == ids("one")
    assert not ids("one") & ids("two")
