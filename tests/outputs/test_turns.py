"""Turns that a later trace replays: in `eval`, and in the documented Parquet queries."""

import re
from pathlib import Path

import duckdb
import pytest

from spanloom import Options, Score, convert_trace
from spanloom.errors import Reason

from .dumps import ANSWER, ASK, WEATHER, Output, calls, conversation, judged, result, says, span

ROOT = Path(__file__).parents[2]
AGENT = {"gen_ai.agent.name": "helper", "gen_ai.usage.cost": 0.25}
FIRST = [ASK, says("assistant", calls()), result(), ANSWER]
SECOND = [
    says("user", "And now?"),
    says("assistant", calls(call_id="c2")),
    result(call_id="c2"),
    says("assistant", "Sun."),
]


def tool(trace_id, call_id, second, **members):
    facts = {"gen_ai.tool.name": "weather", "gen_ai.tool.call.id": call_id}
    return span(trace_id, "tool", "execute_tool", second=second, attributes=facts, **members)


def score(trace_id, name, value):
    facts = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value}
    return span(trace_id, name, "evaluate", second=30, attributes=facts)


ONE = [*conversation("one", *FIRST, tools=[WEATHER], attributes=AGENT), tool("one", "call00001", 2)]
TWO = [
    *conversation("two", *FIRST, *SECOND, tools=[WEATHER], attributes=AGENT)[2:],
    tool("two", "c2", 6, status="error"),
]
OPEN = [*conversation("open", *FIRST[:2], attributes=AGENT), tool("open", "call00001", 2)]
SCORES = [score("one", "correctness", 1), score("two", "correctness", 0.5), score("two", "thumb", "down")]


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    return Output(tmp_path_factory.mktemp("chats"), [*ONE, *TWO, *OPEN, *SCORES], to=["parquet"])


def query(text, output):
    return duckdb.sql(text.replace("'night/", f"'{output.folder}/")).fetchall()


ANSWERS = {
    "-- Which tools fail, and how long do they take?": [("helper", "weather", 3, pytest.approx(1 / 3), 500)],
    "-- How does each model score?": [("small", "correctness", None, 2, 0.75), ("small", "thumb", "down", 1, None)],
    "-- How many model calls were made, and at what cost?": [("small", 5, 50, 1.25)],
}


def test_every_documented_query_gives_the_known_answer(chats):
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    queries = [text for page in pages for text in re.findall(r"```sql\n(.*?)```", page.read_text(), re.DOTALL)]
    assert {text.partition("\n")[0]: query(text, chats) for text in queries} == ANSWERS


def test_what_comes_only_from_a_history_is_marked(chats):
    steps = "SELECT source, replayed FROM 'night/parquet/steps-*.parquet' WHERE trace_id = 'two' ORDER BY step_id"
    assert query(steps, chats) == [
        *[("user", True), ("agent", True), ("agent", True)],
        *[("user", False), ("agent", False), ("agent", False)],
    ]
    assert query(
        "SELECT trace_id, call_id, replayed, status FROM 'night/parquet/tool_calls-*.parquet' ORDER BY ALL", chats
    ) == [
        ("one", "call00001", False, "ok"),
        ("open", "call00001", False, "ok"),
        ("two", "c2", False, "error"),
        ("two", "call00001", True, None),
    ]


def test_eval_has_each_recorded_turn_with_all_that_came_before():
    converted = convert_trace(TWO, Options(to=["chat", "eval"]), scores=[Score("thumb", "up")])
    (chat,), (call, answer) = converted.rows(), converted.rows("eval")
    assert (call["inputs"]["messages"], call["expected_output"]) == (chat["messages"][:5], chat["messages"][5])
    assert (answer["inputs"]["messages"], answer["expected_output"]) == (chat["messages"][:7], "Sun.")
    assert (call["turn"], answer["turn"], answer["row_id"]) == (3, 4, chat["id"])
    assert len({call["id"], answer["id"], chat["id"]}) == 3
    assert answer["inputs"]["tools"] == chat["tools"] != []
    assert answer["scores"] == answer["inputs"]["scores"] == {"thumb": "up"}


@pytest.mark.parametrize("name", ["atif", "responses", "chat"])
def test_an_earlier_run_gives_the_same_turns(name):
    first = convert_trace(TWO, Options(to=[name, "eval"]))
    again = convert_trace(first.lines()[name], Options(source=name, to=["eval"]))
    assert [(row["id"], row["inputs"]) for row in again.rows("eval")] == [
        (row["id"], row["inputs"]) for row in first.rows("eval")
    ]


def test_eval_leaves_out_judges_and_failed_calls():
    converted = convert_trace([*conversation("t", ASK, ANSWER, status="error"), *judged("t")], Options(to=["eval"]))
    assert converted.rows("eval") == []
    assert [row["reason"] for row in converted.rows("excluded")] == ["failed", "side_call"]
    (row,) = convert_trace(judged("t"), Options(to=["eval"], filter={"kinds": ["main", "side"]})).rows("eval")
    assert row["expected_output"] == "9"


def test_eval_refuses_a_trace_whose_repeated_history_passes_the_limit():
    row = {"messages": [{"role": role, "content": "x" * 100} for role in ("user", "assistant") * 100]}
    options = Options(source="chat", to=["eval"], limits={"trace_mb": 0.1})
    assert convert_trace(row, options).rejection.reason is Reason.TRACE_TOO_LARGE
