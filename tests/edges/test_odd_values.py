"""Items and free-form slots can hold any JSON. None of it may crash an edge or make it write an invalid document."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from spanloom import AtifTrajectory, ChatConversation, OtelTrace, ResponsesConversation
from spanloom.formats import slots
from tests.edges.build import agent, asked, conversation, response, result, said, system, trajectory, user

ITEM_TYPES = ["message", "reasoning", "function_call", "function_call_output", "custom_tool_call_output", "mcp_call"]
PART_TYPES = ["input_text", "input_image", "input_file", "refusal", "compaction", "function", "custom"]
MEMBERS = ["type", "role", "content", "summary", "text", "call_id", "id", "name", "arguments", "output", "image_url"]
MEMBERS += ["status", "start_timestamp", "end_timestamp", "metadata", "temperature", "code", "reason"]
SLOTS = sorted(value for name, value in vars(slots).items() if name.isupper() and isinstance(value, str))

scalars = st.sampled_from([None, True, 0, -1, 2.5, 1e300, "", "a", "error", "assistant", *ITEM_TYPES, *PART_TYPES])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(MEMBERS), inner, max_size=3),
    max_leaves=5,
)
items = st.builds(
    lambda kind, role, members: {"type": kind, "role": role, "call_id": "a", "name": "look"} | members,
    st.sampled_from(ITEM_TYPES),
    st.sampled_from(["user", "assistant"]),
    st.dictionaries(st.sampled_from(MEMBERS), values, max_size=3),
)
extras = st.dictionaries(st.sampled_from(SLOTS), values, max_size=4)


def assert_converts(source):
    others = [name for name in ("to_chat", "to_responses", "to_atif", "to_otel") if hasattr(source, name)]
    for converted in (getattr(source, name)() for name in others):
        assert isinstance(converted, AtifTrajectory | ChatConversation | OtelTrace | ResponsesConversation)
        type(converted).model_validate_json(converted.model_dump_json())
        if isinstance(converted, OtelTrace):
            json.dumps(converted.to_otlp(), allow_nan=False)


@settings(max_examples=60)
@given(st.lists(items, max_size=4))
def test_any_items_convert(odd):
    assert_converts(conversation(asked(), *odd))


@settings(max_examples=40)
@given(extras)
def test_any_response_metadata_converts(metadata):
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    assert_converts(conversation(said("Hi."), responses=[response(said("Hi."), metadata=metadata, usage=usage)]))


@settings(max_examples=60)
@given(extras)
def test_any_extra_converts(extra):
    step = agent(calls="a", results=[result("a", extra=extra)], metrics={"extra": extra}, extra=extra)
    step["tool_calls"][0]["extra"] = extra
    assert_converts(trajectory(system("", extra=extra), user(extra=extra), step, extra=extra))
