"""The parts of the lab that need no producer installed."""

import json
from dataclasses import asdict

import pytest

from benchmarks.lab.catalogue import GAPS, LAB, RECIPES, TABLES, Recipe
from benchmarks.lab.script import CONVERSATION, Request, reply_to
from benchmarks.lab.truth import write_expected


def test_recipes_name_scripts_environments_and_gaps_that_exist():
    for recipe in RECIPES.values():
        assert (LAB / "recipes" / recipe.run.split()[0]).is_file()
        assert recipe.environment in TABLES["pypi"] | TABLES["npm"]
    assert {gap for recipe in RECIPES.values() for gap in recipe.gaps} == set(GAPS)


def expected_of(folder, *, turns, gaps=()):
    """The broken scenarios and the expected lines, for a Gemini client that stops after some turns."""
    history, exchanges = [{"role": "system", "content": CONVERSATION["system"]}], []
    for turn in range(turns):
        request = Request(history, ["find_book", "reserve", "leave_note"])
        reply = reply_to(request, scenario="tools", turn=turn, name=f"r{turn}")
        exchanges.append({"agent": request.agent, "request": asdict(request), "reply": asdict(reply)})
        history = history + [{"role": "tool", "content": json.dumps({"output": call.id})} for call in reply.calls]
    (folder / "wire.json").write_text(json.dumps([{"scenario": "tools", "traces": ["a1"], "exchanges": exchanges}]))
    recipe = Recipe("any", "clients", "any.py", [], ["gemini"], scenarios=["tools"], gaps=list(gaps))
    broken = write_expected(recipe, "gemini", folder)
    return broken, [json.loads(line) for line in (folder / "expected.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize(("gaps", "first_result"), [([], '{"output": "r0a"}'), (["bare-results"], "r0a")])
def test_the_expected_conversation_is_the_wire_less_the_gaps(tmp_path, gaps, first_result):
    broken, (line,) = expected_of(tmp_path, turns=4, gaps=gaps)
    roles = " ".join(message["role"] for message in line["messages"])
    assert roles == "system assistant tool tool assistant tool assistant tool assistant"
    assert (broken, line["prompt_tokens"], line["messages"][2]["content"]) == ([], 1000, first_result)


def test_a_run_that_stops_early_is_reported_and_not_taken_for_the_truth(tmp_path):
    assert expected_of(tmp_path, turns=2) == (["tools"], [])
