import json

import atif.v1
import pytest

from spanloom import AtifTrajectory, Loss
from tests.edges.build import AUDIO, IMAGE, TEXT, agent, document, result, trajectory, user


def child(*steps, **members):
    embedded = document(*steps, trajectory_id="child", **members)
    del embedded["schema_version"]
    return embedded


AUDIO_PLACES = {
    "message": document(user([AUDIO])),
    "result": document(agent(calls="a", results=[result("a", [TEXT, AUDIO])])),
    "subagent": document(user(), subagent_trajectories=[child(user([AUDIO]))]),
    "subagent's subagent": document(
        user(), subagent_trajectories=[child(user(), subagent_trajectories=[child(user([AUDIO]))])]
    ),
}


@pytest.mark.parametrize("spell", [dict, json.dumps, lambda value: json.dumps(value).encode()])
@pytest.mark.parametrize("version", ["ATIF-v1.7", "ATIF-v1.8"])
def test_text_bytes_and_dicts_read_and_keep_their_version(spell, version):
    source = document(user([TEXT, IMAGE]), agent("Done."), schema_version=version)
    read = AtifTrajectory.from_json(spell(source))
    assert json.loads(read.to_json()) == read.to_json_dict() == source
    assert not read.has_audio()


@pytest.mark.parametrize("version", ["ATIF-v1.6", "ATIF-v1.9", "1.7", "", 1.7, None])
def test_other_versions_are_refused(version):
    with pytest.raises(ValueError, match="schema_version"):
        AtifTrajectory.from_json(document(user(), schema_version=version))


def test_only_the_root_of_a_document_must_give_a_version():
    with pytest.raises(ValueError, match="no schema_version"):
        AtifTrajectory.from_json(child(user()))
    assert AtifTrajectory.model_validate_json(json.dumps(child(user()))).schema_version == "ATIF-v1.7"
    read = AtifTrajectory.from_json(document(user(), subagent_trajectories=[child(user())]))
    assert read.subagent_trajectories[0].schema_version == "ATIF-v1.7"


@pytest.mark.parametrize("text", ["[]", "3", "null", "{", "", b"\xff", "[" * 100_000], ids=lambda text: repr(text[:4]))
def test_what_is_not_a_json_object_is_refused(text):
    with pytest.raises(ValueError):
        AtifTrajectory.from_json(text)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (document(user(step_id=2)), "count up from 1"),
        (document(user(colour="red")), "colour"),
        (document(user(model_name="m")), "agent steps only"),
        (document(user(timestamp="noon")), "timestamp"),
        (document(user([{"type": "image", "source": AUDIO["source"]}])), "image source"),
        (document(user([{"type": "text"}])), "text part"),
        (document(agent(calls="a", results=[result("b")])), "names no tool call"),
        (document(agent(llm_call_count=0, reasoning_content="hm")), "llm_call_count 0"),
        (document(agent(results=[{"subagent_trajectory_ref": [{"session_id": "s"}]}])), "trajectory_path"),
        (document(user(), subagent_trajectories=[child(user()), child(user())]), "of its own"),
        (document(user(), subagent_trajectories=[document(user())]), "of its own"),
    ],
)
def test_a_broken_rule_is_refused_here_as_by_the_reference_package(source, complaint):
    with pytest.raises(ValueError, match=complaint):
        AtifTrajectory.from_json(source)
    with pytest.raises(ValueError):
        atif.v1.Trajectory.model_validate(source)


def test_a_trajectory_needs_a_step():
    with pytest.raises(ValueError, match="steps"):
        AtifTrajectory.from_json(document())


@pytest.mark.parametrize("place", AUDIO_PLACES)
def test_audio_anywhere_needs_version_1_8(place):
    source = AUDIO_PLACES[place]
    with pytest.raises(ValueError, match=r"ATIF-v1\.8"):
        AtifTrajectory.from_json(source)
    built = AtifTrajectory.model_validate_json(json.dumps(source))
    assert built.has_audio()
    with pytest.raises(ValueError, match="audio"):
        built.to_json(version="1.7")
    written = AtifTrajectory.from_json(built.to_json())
    assert {each.schema_version for each in written.walk()} == {"ATIF-v1.8"}
    assert built.schema_version == "ATIF-v1.7"
    atif.v1.Trajectory.model_validate(built.to_json_dict())


@pytest.mark.parametrize(
    ("own", "forced", "written"), [("1.7", "1.8", "1.8"), ("1.8", "1.7", "1.7"), ("1.8", None, "1.8")]
)
def test_one_version_is_stamped_on_the_whole_document(own, forced, written):
    source = trajectory(user(), schema_version=f"ATIF-v{own}", subagent_trajectories=[child(user())])
    value = json.loads(source.to_json(version=forced))
    assert value["schema_version"] == value["subagent_trajectories"][0]["schema_version"] == f"ATIF-v{written}"


def test_an_unknown_version_cannot_be_forced():
    with pytest.raises(ValueError, match=r"'1\.6'"):
        trajectory(user()).to_json(version="1.6")


def test_nulls_and_long_integers_in_free_form_members_are_written_back():
    source = document(agent(extra={"absent": None, "long": 10**30}))
    assert json.loads(AtifTrajectory.from_json(json.dumps(source)).to_json()) == source


def test_what_strict_json_cannot_hold_is_repaired_and_counted(warnings):
    read = AtifTrajectory.from_json(json.dumps(document(agent("\ud83d", metrics={"cost_usd": float("nan")}))))
    assert (read.steps[0].message, read.steps[0].metrics.cost_usd) == ("\ufffd", None)
    assert read.losses == {Loss.TEXT_REPAIRED: 1, Loss.NUMBER_REPAIRED: 1}
    assert len(warnings) == 2
