import os

import pytest

from spanloom import AtifTrajectory, Rejected, follow_atif
from spanloom.atif_reader import follow, syntax
from tests.atif_reader.documents import AUDIO, delegating, document, encoded, observed, step

ROOT = "s3://bucket/job"


def followed(files):
    """Follow the first of some files in a pretend object store. Gives also the names that were asked for."""
    store = {f"{ROOT}/{name}": raw if isinstance(raw, bytes) else encoded(raw) for name, raw in files.items()}
    asked = []

    def load(path):
        asked.append(path.removeprefix(f"{ROOT}/"))
        if path not in store:
            raise FileNotFoundError(path)
        return store[path]

    trajectory, absorbed = follow_atif(next(iter(store)), root=ROOT, load=load)
    AtifTrajectory.from_json(trajectory.to_json())
    return trajectory, [path.removeprefix(f"{ROOT}/") for path in absorbed], asked


def naming(*paths, **members):
    return document(delegating(*({"trajectory_path": path} for path in paths)), **members)


def ref_ids(turn):
    return [ref.trajectory_id for ref in turn.observation.results[0].subagent_trajectory_ref]


def test_a_continuation_adds_only_what_is_new():
    first = document(
        step("user", "task"),
        step(message="ls", observation=observed({"content": "a.txt"}), metrics={"prompt_tokens": 1}),
        continued_trajectory_ref="b.json",
    )
    copied = [step(*turn, is_copied_context=True) for turn in [("user", "task"), ("agent", "ls"), ("user", "a.txt")]]
    second = document(
        *copied,
        step("user", "summary", is_copied_context=True),
        step(message="ls", metrics={"prompt_tokens": 2}),
        agent={"name": "a", "version": "1", "model_name": "other", "tool_definitions": [{"name": "t"}]},
        final_metrics={"total_prompt_tokens": 99},
        notes="second half",
    )
    trajectory, absorbed, _ = followed({"t/a.json": first, "t/b.json": second})
    assert [turn.message for turn in trajectory.steps] == ["task", "ls", "summary", "ls"]
    assert (absorbed, trajectory.losses, trajectory.continued_trajectory_ref) == (["t/b.json"], {}, None)
    assert (trajectory.steps[3].model_name, trajectory.agent.tool_definitions) == ("other", [{"name": "t"}])
    assert trajectory.final_metrics.total_prompt_tokens == 3
    segment = trajectory.extra["segments"][1]
    assert (segment["first_step_id"], segment["notes"]) == (3, "second half")


@pytest.mark.parametrize("name", ["absent.json", "junk.json", "a.json", "../a.json"])
def test_a_continuation_that_cannot_be_had_is_a_cut(name):
    trajectory, absorbed, _ = followed({"a.json": document(step(), continued_trajectory_ref=name), "junk.json": b"[]"})
    assert (trajectory.losses, trajectory.continued_trajectory_ref, absorbed) == ({"document_cut": 1}, name, [])


def test_subagents_of_a_continuation_keep_their_references():
    def part(text, **members):
        child = document(step(message=text), trajectory_id="k")
        return document(delegating({"trajectory_id": "k"}), subagent_trajectories=[child], **members)

    files = {"a": part("one", continued_trajectory_ref="b"), "b": part("two", continued_trajectory_ref="c")}
    trajectory, _, _ = followed(files | {"c": part("one")})
    said = {child.trajectory_id: child.steps[0].message for child in trajectory.subagent_trajectories}
    assert [said[ref_ids(turn)[0]] for turn in trajectory.steps] == ["one", "two", "one"]
    assert (len(said), trajectory.losses) == (2, {})


def test_subagent_files_are_embedded_once_and_relative_to_their_referrer():
    files = {
        "a.json": naming("sub/k.json", f"{ROOT}/sub/./k.json", "twin.json", "absent.json", "absent.json"),
        "sub/k.json": naming("deep.json", "../a.json", trajectory_id="k"),
        "sub/deep.json": document(step("user", [AUDIO]), version="ATIF-v1.8"),
        "twin.json": document(step(), trajectory_id="k"),
    }
    trajectory, absorbed, asked = followed(files)
    child, twin = trajectory.subagent_trajectories
    assert ref_ids(trajectory.steps[0]) == ["k", "k", twin.trajectory_id, None, None]
    assert (absorbed, asked) == (list(files)[1:], [*files, "absent.json"])
    assert (trajectory.losses, child.losses) == ({"subagent_dropped": 2}, {"subagent_dropped": 1})
    assert trajectory.schema_version == "ATIF-v1.8"


@pytest.mark.parametrize(
    "name", ["../k.json", "../job2/k.json", "/k.json", "s3://other/job/k.json", f"{ROOT}/../k.json", "file:///k.json"]
)
def test_nothing_outside_an_object_store_root_is_asked_for(name):
    trajectory, _, asked = followed({"a.json": naming(name)})
    assert (asked, trajectory.losses) == (["a.json"], {"subagent_dropped": 1})


def test_nothing_outside_a_local_root_is_read(tmp_path, monkeypatch):
    root = tmp_path / "job"
    root.mkdir()
    for path in (tmp_path / "out.json", root / "in.json"):
        path.write_bytes(encoded(document(step())))
    (root / "link.json").symlink_to(tmp_path / "out.json")
    (root / "up").symlink_to(tmp_path)
    (root / "alias.json").symlink_to(root / "in.json")
    os.mkfifo(root / "pipe")
    refused = ["../out.json", str(tmp_path / "out.json"), "link.json", "up/out.json", "pipe", ".", "a\0b", "x" * 5000]
    (root / "a.json").write_bytes(encoded(naming(*refused, "alias.json", str(root / "in.json"))))
    monkeypatch.chdir(root)
    for path, inside in [(root / "a.json", str(root / "in.json")), ("a.json", "in.json")]:
        trajectory, absorbed = follow_atif(path)
        assert (absorbed, trajectory.losses) == ([inside], {"subagent_dropped": len(refused)})


def test_long_chains_are_bounded(monkeypatch):
    chain = {str(at): document(step(), continued_trajectory_ref=str(at + 1)) for at in range(1500)}
    monkeypatch.setattr(follow, "MAX_FILES", 1200)
    trajectory, absorbed, _ = followed(chain)
    assert (len(trajectory.steps), len(absorbed), trajectory.losses) == (1201, 1200, {"document_cut": 1})

    trajectory, absorbed, _ = followed({str(at): naming(str(at + 1), str(at + 1)) for at in range(100)})
    assert (len(absorbed), trajectory.all_losses()) == (follow.MAX_LEVELS, {"subagent_dropped": 2})

    monkeypatch.setattr(syntax, "MAX_SIZE", 3 * len(encoded(chain["1"])))
    assert followed(chain)[1] == ["1", "2", "3"]


def test_a_rejection_names_the_file():
    with pytest.raises(Rejected, match=r"a\.json: not a JSON object"):
        follow_atif("a.json", document=b"[]")


def test_a_terminus_run_is_joined(shared):
    paths = sorted((shared / "public/atif").glob("*terminus*"))
    files = {"trajectory" + path.name.partition(".trajectory")[2]: path.read_bytes() for path in reversed(paths)}
    trajectory, absorbed, _ = followed(files)
    assert (absorbed, len(trajectory.steps)) == (["trajectory.cont-1.json"], 5 + 8 - 1)
    assert trajectory.losses == {"subagent_dropped": 3}
