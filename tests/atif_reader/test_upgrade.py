import copy
import json

import atif.v1
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanloom import AtifTrajectory, Reason, Rejected, check_atif, parse_atif, upgrade_atif
from spanloom.atif_reader import VERSIONS
from spanloom.formats import slots
from spanloom.formats.content import arguments_text, plain_text
from spanloom.losses import Losses
from tests.atif_reader.documents import AUDIO, call, document, encoded, observed, rich, step


def upgraded(*steps, **members):
    """The upgrade, which must be valid, the same from text and from a dict, and leave the dict alone."""
    raw = document(*steps, **members)
    before = encoded(raw)
    trajectory = upgrade_atif(raw)
    from_text = upgrade_atif(before)
    assert (trajectory, trajectory.losses, encoded(raw)) == (from_text, from_text.losses, before)
    assert AtifTrajectory.from_json(trajectory.to_json()).steps == trajectory.steps
    return trajectory


def test_a_valid_document_is_read_as_from_json_reads_it():
    trajectory = upgrade_atif(encoded(rich()))
    assert (trajectory, trajectory.all_losses()) == (AtifTrajectory.from_json(rich()), {})


@pytest.mark.parametrize("version", VERSIONS)
def test_a_known_version_needs_no_repair(version):
    trajectory = upgraded(step(), version=version)
    assert (trajectory.schema_version, trajectory.losses) == (max(version, "ATIF-v1.7"), {})


def test_other_versions_become_the_newest():
    later, audio = upgraded(step(), version="ATIF-v2.0"), upgraded(step("user", [AUDIO]))
    assert later.extra == {"schema_version": "ATIF-v2.0"}
    for trajectory in (later, audio, upgraded(step(), version=None)):
        assert (trajectory.schema_version, trajectory.losses) == ("ATIF-v1.8", {"block_repaired": 1})


TEXT = {"type": "text", "text": "t"}


@pytest.mark.parametrize(
    ("written", "expected", "losses"),
    [
        (step(mine=1, extra={"mine": 2}), {"extra": {"mine": 2, "atif.mine": 1}}, {"block_repaired": 1}),
        (step(extra="note"), {"extra": {"extra": "note"}}, {"block_repaired": 1}),
        (step("Assistant"), {"source": "agent"}, {"block_repaired": 1}),
        (step(step_id=0), {"step_id": 1}, {"block_repaired": 1}),
        (step(step_id=9), {"step_id": 1}, {"block_repaired": 1}),
        (step(timestamp="noon"), {"extra": {"timestamp": "noon"}}, {"value_invalid": 1}),
        (step(timestamp=20260101, mine=None), {"timestamp": None}, {"value_invalid": 1, "block_repaired": 1}),
        (step("user", model_name="m"), {"extra": {"model_name": "m"}}, {"block_repaired": 1}),
        (step("user", tool_calls=[call()]), {"extra": {"tool_calls": [call()]}}, {"part_invalid": 1}),
        (step(llm_call_count="0", reasoning_content="r"), {"reasoning_content": "r"}, {"block_repaired": 1}),
        (step(message=None), {"message": ""}, {"block_repaired": 1}),
        (step(message=None, body="b"), {"extra": {"body": "b"}}, {"block_repaired": 2, "part_invalid": 1}),
        (step(message={"a": 1}), {"message": '{"a":1}'}, {"block_repaired": 1}),
        (step(message=TEXT), {"message": [TEXT]}, {"block_repaired": 1}),
        (step(message=["t", TEXT | {"cache": 1}]), {"message": [TEXT, TEXT]}, {"block_repaired": 2}),
        (step(message=[TEXT, {"type": "x"}]), {"extra": {"message[1]": {"type": "x"}}}, {"part_invalid": 1}),
        (
            step(message=[{"type": "audio", "source": {"media_type": "audio/opus", "path": "a"}}]),
            {"message": [{"type": "text", "text": "[audio: a]"}]},
            {"block_repaired": 1, "media_to_marker": 1},
        ),
        (
            step(metrics={"prompt_tokens": "12", "completion_tokens": 1.5, "cached_tokens": 3.0}),
            {"metrics": {"prompt_tokens": 12, "cached_tokens": 3, "extra": {"completion_tokens": 1.5}}},
            {"value_invalid": 1},
        ),
        (step(metrics={"cost_usd": float("nan")}), {"metrics": {}}, {"number_repaired": 1}),
        (step(message="a\ud83d"), {"message": "a\ufffd"}, {"text_repaired": 1}),
        (step(tool_calls=["x", call()]), {"tool_calls": [call()]}, {"part_invalid": 1}),
        (
            step(tool_calls=[call(7)], observation=observed({"source_call_id": 7, "content": "r"})),
            {"tool_calls": [call("7")], "observation": observed({"source_call_id": "7", "content": "r"})},
            {"block_repaired": 2},
        ),
        (step(observation={"results": None}), {"observation": None}, {"block_repaired": 1}),
        (step(observation="out"), {"observation": observed({"content": "out"})}, {"block_repaired": 2}),
        (
            step(observation=observed({"content": [{"type": "row", "id": 1}]})),
            {"observation": observed({"content": '[{"type":"row","id":1}]'})},
            {"block_repaired": 1},
        ),
        (
            step(observation=observed({"source_call_id": "gone", "content": "r"})),
            {"observation": observed({"content": "r", "extra": {slots.ORPHAN_CALL_ID: "gone"}})},
            {"result_orphaned": 1},
        ),
        (
            step(observation=observed({"subagent_trajectory_ref": {"trajectory_path": "k.json"}})),
            {"observation": observed({"subagent_trajectory_ref": [{"trajectory_path": "k.json"}]})},
            {"block_repaired": 1},
        ),
        (
            step(observation=observed({"subagent_trajectory_ref": [{"session_id": "s"}]})),
            {"observation": observed({"extra": {"subagent_trajectory_ref[0]": {"session_id": "s"}}})},
            {"subagent_dropped": 1},
        ),
    ],
)
def test_step_repairs(written, expected, losses):
    trajectory = upgraded(written)
    members = trajectory.to_json_dict()["steps"][0]
    assert ({name: members.get(name) for name in expected}, trajectory.losses) == (expected, losses)


@pytest.mark.parametrize(
    ("arguments", "value", "text", "loss"),
    [
        (["fast"], {}, '["fast"]', "arguments_not_object"),
        ('{"a": ', {}, '{"a": ', "arguments_not_object"),
        ('{"a": 1}', {"a": 1}, '{"a": 1}', "block_repaired"),
        (None, {}, "{}", "block_repaired"),
    ],
)
def test_arguments_keep_their_text(arguments, value, text, loss):
    trajectory = upgraded(step(tool_calls=[call(arguments=arguments)]))
    made = trajectory.steps[0].tool_calls[0]
    assert (made.arguments, arguments_text(made), trajectory.losses) == (value, text, {loss: 1})


def test_calls_without_ids_get_distinct_ones():
    trajectory = upgraded(step(tool_calls=[call(None), call(None)]), step(tool_calls=[call(None)]))
    assert len({each.tool_call_id for turn in trajectory.steps for each in turn.tool_calls}) == 3
    assert trajectory.losses == {"call_id_invented": 3}


def test_a_late_result_moves_to_its_call_once():
    late = step("user", observation=observed({"source_call_id": "c1", "content": "r"}))
    trajectory = upgraded(step(tool_calls=[call()]), late, late)
    assert [turn.observation and turn.observation.results[0].source_call_id for turn in trajectory.steps] == [
        "c1",
        None,
        None,
    ]
    assert trajectory.losses == {"result_moved": 1, "result_orphaned": 1}


def test_unreadable_steps_are_set_aside():
    trajectory = upgraded(step(), "oops", step("narrator"), step(message="last"))
    assert [(turn.step_id, turn.message) for turn in trajectory.steps] == [(1, "hello"), (2, "last")]
    assert trajectory.extra == {"steps[1]": "oops", "steps[2]": {"step_id": 3, **step("narrator")}}
    assert trajectory.losses == {"message_invalid": 2}


def test_the_agent_is_completed():
    assert upgraded(step(), agent=None).agent.name == "unknown"
    trajectory = upgraded(step(), agent={"name": "a", "version": 1.5, "tool_definitions": [{"name": "t"}, "u"]})
    assert (trajectory.agent.version, trajectory.agent.tool_definitions) == ("1.5", [{"name": "t"}])
    assert trajectory.losses == {"block_repaired": 1, "tool_invalid": 1}


def test_embedded_trajectories_have_their_own_losses_and_ids():
    twin = document(step(), trajectory_id="k")
    trajectory = upgraded(step(), subagent_trajectories=[twin, twin, document(step(message="\ud800")), document(), 5])
    children = trajectory.subagent_trajectories
    assert len({child.trajectory_id for child in children} - {None}) == 3
    assert [child.losses for child in children] == [
        {},
        {"block_repaired": 1},
        {"block_repaired": 1, "text_repaired": 1},
    ]
    assert trajectory.losses == {"subagent_dropped": 2}


def test_cut_and_damaged_bytes_are_counted_and_not_logged(warnings):
    assert upgrade_atif(encoded(rich())[:-9]).losses == {"document_cut": 1, "subagent_dropped": 1}
    damaged = upgrade_atif(b"\xef\xbb\xbf" + encoded(document(step(message="a#"))).replace(b"#", b"\xff"))
    assert (damaged.steps[0].message, damaged.losses, warnings) == ("a\ufffd", {"text_repaired": 1}, [])


@pytest.mark.parametrize("raw", [{}, [], document(), document("secret"), encoded(rich())[:120], b"secret"])
def test_nothing_usable_is_rejected(raw):
    with pytest.raises(Rejected) as refusal:
        upgrade_atif(raw)
    assert refusal.value.reason is Reason.INVALID_DOCUMENT
    assert "secret" not in refusal.value.detail


def test_the_deepest_document_can_be_written_and_a_deeper_one_is_refused():
    def nested(levels):
        return {"x": json.loads("[" * levels + "]" * levels)}

    assert upgrade_atif(document(step(), extra=nested(248))).to_json()
    with pytest.raises(Rejected, match="nesting_too_deep"):
        upgrade_atif(document(step(), extra=nested(249)))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


NAMES = st.sampled_from(["type", "text", "source", "path", "results", "content", "extra", "id", "name", "odd"])
LEAVES = st.sampled_from([None, True, 0, -1, 2.5, 10**30, 10**400, float("inf"), "", "7", "text", "user", "\udc00"])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner), max_leaves=3)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 999), st.none() | NAMES, JUNK), min_size=1, max_size=4))
def test_any_damage_gives_a_valid_trajectory_that_keeps_all_text(damage):
    raw = copy.deepcopy(rich())
    for position, name, junk in damage:
        everywhere = list(places(raw))
        holder, key = everywhere[position % len(everywhere)]
        holder[name if name and isinstance(holder, dict) else key] = copy.deepcopy(junk)
    data = encoded(raw)
    assert json.loads(parse_atif(data).to_json()) == json.loads(data)
    faults = check_atif(data)
    try:
        trajectory = upgrade_atif(data)
    except Rejected:
        assert faults
        return
    written = trajectory.to_json()
    assert check_atif(written) == []
    atif.v1.Trajectory.model_validate_json(written)
    assert bool(faults) == bool(trajectory.all_losses())
    assert all(text in written for text in ("look", "naïve 🙂", "hm", "a.png") if text in str(raw))


def test_public_files_read_write_back_and_convert(shared):
    paths = sorted((shared / "public/atif").glob("*.json"))
    assert paths
    for path in paths:
        data = path.read_bytes()
        assert json.loads(parse_atif(data).to_json(), parse_float=str) == json.loads(data, parse_float=str)
        trajectory = upgrade_atif(data)
        assert trajectory.all_losses() == ({"arguments_not_object": 1} if "cleanup" in path.name else {})
        assert trajectory.to_responses().items
        assert trajectory.to_otel().spans
        chat = json.dumps(trajectory.to_chat().model_dump(mode="json"))
        for turn in trajectory.steps:
            for result in turn.observation.results if turn.observation else ():
                assert all(json.dumps(line)[1:-1] in chat for line in plain_text(result.content, Losses()).split("\n"))
        for size in range(1, len(data.rstrip()), 37):
            assert parse_atif(data[:size]).cut
