import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanloom import AtifTrajectory, Loss, OtelTrace, read_atif
from tests.edges.build import AUDIO, TEXT, agent, asked, conversation, document, dumped, result, said, trajectory, user
from tests.edges.runs import chats, free_form, trajectories

quick = settings(max_examples=40)


def read_back(trace):
    request = json.loads(json.dumps(trace.to_otlp()))
    return OtelTrace.from_orq(request["resourceSpans"][0]["scopeSpans"][0]["spans"])


def via_otlp(source):
    return read_back(source.to_otel())


ROUTES = {"responses": lambda source: source.to_responses(), "otel": lambda source: source.to_otel(), "otlp": via_otlp}


def assert_kept(source, back):
    """Every member of every step is back. A step may have gained members, such as its span's ancestry."""
    assert len(back.steps) == len(source.steps)
    for before, after in zip(map(dumped, source.steps), map(dumped, back.steps), strict=True):
        assert after.pop("extra", {}).items() >= before.pop("extra", {}).items()
        assert after.pop("llm_call_count", 1) == before.pop("llm_call_count", 1)
        assert after == before
    assert back.agent.tool_definitions == source.agent.tool_definitions


@quick
@given(chats())
def test_chat_comes_back_equal_from_every_format(source):
    for there in (source.to_responses(), source.to_atif(), source.to_otel(), via_otlp(source)):
        back = there.to_chat()
        assert back == source
        assert not back.losses.has_content_loss()


@quick
@given(trajectories())
def test_atif_comes_back_from_responses_and_otel(source):
    for route in ROUTES.values():
        back = route(source).to_atif()
        assert_kept(source, back)
        assert not back.losses.has_content_loss()
        assert AtifTrajectory.from_json(back.to_json()) == back


@quick
@given(trajectories())
def test_responses_come_back_equal_from_atif(trajectory):
    source = trajectory.to_responses()
    loaded = type(source).model_validate_json(source.model_dump_json())
    assert loaded.to_atif(session_id="s").to_responses() == source
    assert loaded.to_chat() == trajectory.to_chat()


@quick
@given(trajectories(), st.randoms(use_true_random=False))
def test_the_order_of_written_spans_does_not_matter(source, random):
    trace = source.to_otel()
    assert OtelTrace(spans=random.sample(trace.spans, len(trace.spans))).to_atif() == trace.to_atif()


@quick
@given(free_form, free_form, free_form, free_form)
def test_free_form_members_come_back_from_otel(on_trajectory, on_step, on_call, on_result):
    step = agent(calls="a", results=[result("a", extra=on_result), result("a", "more", extra=on_result)], extra=on_step)
    step["tool_calls"][0]["extra"] = on_call
    source = trajectory(user(), step, extra=on_trajectory, final_metrics={"total_steps": 9})
    source.agent.model_name = "small"
    for trace in (source.to_otel(), via_otlp(source)):
        back = trace.to_atif()
        assert_kept(source, back)
        assert back.extra.items() >= (on_trajectory or {}).items()
        assert (back.final_metrics, back.agent, back.losses) == (source.final_metrics, source.agent, {})


SECRET = "needle"
KEPT = None
METADATA = Loss.METADATA_DROPPED
# A step that holds the secret, and what becomes of the secret by way of Responses, OTel and chat.
ADDITIONS = {
    "audio": (
        user([TEXT, AUDIO | {"source": {"media_type": "audio/wav", "path": f"data:audio/wav;base64,{SECRET}"}}]),
        (Loss.MEDIA_TO_MARKER, KEPT, Loss.MEDIA_TO_MARKER),
    ),
    "user extra": (user(extra={"note": SECRET}), (METADATA, METADATA, METADATA)),
    "reasoning": (agent("Hi.", reasoning_content=SECRET), (KEPT, KEPT, Loss.REASONING_DROPPED)),
    "reasoning effort": (agent("Hi.", reasoning_effort=SECRET), (METADATA, METADATA, METADATA)),
    "model": (agent("Hi.", model_name=SECRET), (KEPT, KEPT, METADATA)),
    "metrics extra": (agent("Hi.", metrics={"extra": {"tier": SECRET}}), (METADATA, Loss.METRICS_DROPPED, METADATA)),
    "result with no call": (agent("Hi.", results=[{"content": SECRET}]), (KEPT, Loss.RESULT_DROPPED, KEPT)),
    "second result": (agent(calls="x", results=[result("x"), result("x", SECRET)]), (KEPT, KEPT, KEPT)),
    "result extra": (agent(calls="x", results=[result("x", extra={"note": SECRET})]), (METADATA, KEPT, METADATA)),
    "subagent file": (
        agent(calls="x", results=[result("x", subagent_trajectory_ref=[{"trajectory_path": SECRET}])]),
        (Loss.SUBAGENT_DROPPED, Loss.SUBAGENT_DROPPED, Loss.SUBAGENT_DROPPED),
    ),
    "assistant file": (
        agent("Hi.", extra={"non_text_parts": [{"type": "file", "modality": "document", "file_id": SECRET}]}),
        (Loss.PART_DROPPED, KEPT, Loss.PART_DROPPED),
    ),
    "MCP call": (
        agent(extra={"evaluatorq.responses_output_items": [{"type": "mcp_call", "name": SECRET}]}),
        (KEPT, KEPT, Loss.PART_DROPPED),
    ),
}


@pytest.mark.parametrize("name", ADDITIONS)
@settings(max_examples=8)
@given(source=trajectories())
def test_whatever_is_added_to_a_run_comes_back_or_is_counted(name, source):
    addition, fates = ADDITIONS[name]
    steps = [user(), *(dumped(step) | {"step_id": step.step_id + 1} for step in source.steps)]
    routes = (AtifTrajectory.to_responses, AtifTrajectory.to_otel, AtifTrajectory.to_chat)
    for route, loss in zip(routes, fates, strict=True):
        back = route(trajectory(*steps, addition)).to_atif()
        assert (SECRET in back.to_json()) == (loss is KEPT), route.__name__
        if loss is METADATA and route is not AtifTrajectory.to_otel:
            # These routes count metadata once for every document, so the addition cannot raise the count.
            assert loss in back.losses
        elif loss is not KEPT:
            without = route(trajectory(*steps)).to_atif()
            assert back.losses.get(loss, 0) > without.losses.get(loss, 0), route.__name__


@pytest.mark.parametrize("route", ["otel", "otlp"])
def test_subagents_come_back_under_the_result_that_named_them(route):
    inner = document(user("Deeper."), agent("Deepest."), trajectory_id="inner")
    named = agent(calls="a", results=[result("a"), result("a", subagent_trajectory_ref=[{"trajectory_id": "inner"}])])
    outer = document(user("Dig."), named, trajectory_id="outer", subagent_trajectories=[inner])
    step = agent(calls="a", results=[result("a", subagent_trajectory_ref=[{"trajectory_id": "outer"}])])
    apart = document(agent("Aside."), agent("Still aside."), trajectory_id="apart")
    source = trajectory(user(), step, subagent_trajectories=[outer, apart])

    def outline(trajectory):
        results = [each for step in trajectory.steps if step.observation for each in step.observation.results]
        return (
            [step.message for step in trajectory.steps],
            [[ref.trajectory_id for ref in each.subagent_trajectory_ref or ()] for each in results],
            {child.trajectory_id: outline(child) for child in trajectory.subagent_trajectories or ()},
        )

    assert outline(ROUTES[route](source).to_atif()) == outline(source)


@pytest.mark.parametrize("route", ["otel", "otlp"])
def test_compactions_refusals_roles_and_custom_calls_come_back_from_otel(route):
    source = conversation(
        asked("Be brief.", "developer"),
        said("One."),
        {"type": "compaction", "id": "cmp_1", "encrypted_content": "zz"},
        asked(),
        {"type": "custom_tool_call", "call_id": "k", "name": "sh", "input": "ls"},
        {"type": "custom_tool_call_output", "call_id": "k", "output": "a.txt"},
        asked([{"type": "refusal", "refusal": "No."}], "assistant"),
    ).to_atif()
    assert_kept(source, ROUTES[route](source).to_atif())


def test_a_loss_on_the_way_to_otel_is_still_known_on_the_way_back():
    source = trajectory(user(), agent("ls", results=[{"content": "a.txt"}]))
    assert source.to_otel().to_chat().losses[Loss.RESULT_DROPPED] == 1


def test_a_span_read_from_a_dump_keeps_its_ids_type_error_and_losses_through_otlp():
    attributes = {"gen_ai.input.messages": '[{"role": "user", "content": "Half a quest'}
    raw = {"trace_id": "01JQ8ZK3", "span_id": "01JQ8ZK4", "type": "span.responses", "attributes": attributes}
    trace = OtelTrace.from_orq([raw | {"status": {"code": 2, "message": "Overloaded."}}])
    back = read_back(trace)
    assert back.to_atif() == trace.to_atif()
    assert back.to_atif().losses == trace.to_atif().losses == {Loss.INPUT_CUT: 1}


def test_public_trajectories_convert_to_every_format_with_no_observation_missing_from_chat(shared):
    paths = sorted((shared / "public" / "atif").glob("*.json"))
    assert paths
    for path in paths:
        source = read_atif(path).to_trajectory()
        said = "\n".join(str(message.content) for message in source.to_chat().messages)
        results = [each for step in source.steps if step.observation for each in step.observation.results]
        assert all(each.content in said for each in results if isinstance(each.content, str))
        spoken = [step.message for step in source.steps]
        assert [step.message for step in via_otlp(source).to_atif().steps] == spoken
        assert Loss.PART_DROPPED not in source.to_responses().to_atif().losses
