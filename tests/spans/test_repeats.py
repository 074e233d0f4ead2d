"""Leaving repeated histories and tools out of the parse changes nothing but the time that it takes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloom import OtelTrace
from spanloom.spans.records import parse_records
from spanloom.spans.repeats import RepeatParser
from tests.messy.layouts import nested

TOOLS = [{"name": "look", "description": "x" * 100_000, "parameters": {"type": "object"}}]
"""So long that three spans make a trace which is searched for repeats."""


def span(number, history, **more):
    attributes = {"gen_ai.input.messages": history, "gen_ai.tool.definitions": TOOLS}
    return more | {"trace_id": "t", "span_id": str(number), "attributes": attributes}


def said(*texts):
    return [{"role": "user", "content": text * 300} for text in texts]


def numbered(items):
    return {str(at): item for at, item in enumerate(items)}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("form", [list, numbered])
@pytest.mark.parametrize("nest", [dict, nested])
def test_records_share_what_they_repeat(nest, form, indent):
    spans = [span(len(history), form(history)) for history in (said("a"), said("a", "b"), said("a", "b", "c"))]
    spans = [each | {"attributes": nest(each["attributes"])} for each in spans]
    parser = RepeatParser(200, histories=True, is_private=False)
    parsed = [parser.parse(json.dumps(each, indent=indent).encode()) for each in spans]
    assert parsed == spans
    first, last = (each["attributes"] for each in parsed[::2])
    first, last = (each.get("gen_ai.input.messages") or each["gen_ai"]["input"]["messages"] for each in (first, last))
    assert first[0 if type(first) is list else "0"] is last[0 if type(last) is list else "0"]


VALUES = st.sampled_from([0, 1, 1.0, 10, True, False, None, "", "\0cut", "]", [], {}, 2**70, *said("a", "b")])


@given(st.lists(st.lists(VALUES, max_size=3), min_size=3, max_size=6), st.booleans())
def test_any_histories_parse_as_they_do_alone(endings, also_outside):
    histories = [said("a") + ending for ending in endings]
    spans = [span(at, each, **({"input": each} if also_outside else {})) for at, each in enumerate(histories)]
    parsed = parse_records([json.dumps(each).encode() for each in spans], 200).values
    assert sorted(map(json.dumps, parsed)) == sorted(map(json.dumps, spans))


def test_damage_and_depth_in_a_history_are_found_as_anywhere_else():
    deep = json.loads("[" * 199 + "]" * 199)
    histories = [said("a"), [*said("a"), deep], [*said("a"), float("nan")], [*said("a"), "BAD"]]
    records = [json.dumps(span(at, each)).encode().replace(b"BAD", b"\xff") for at, each in enumerate(histories)]
    parsed = parse_records(records, 200)
    assert [(at, fault.reason) for at, fault in parsed.faults] == [(1, "nesting_too_deep"), (3, "invalid_utf8")]
    assert [each["attributes"]["gen_ai.input.messages"][1:] for each in parsed.values] == [[], [None]]


def tools_of(record, **options):
    return parse_records([json.dumps(record).encode()], options.pop("depth", 200), **options)


def with_tools(tools, **more):
    return {"trace_id": "t", "span_id": "s", "attributes": {"gen_ai.tool.definitions": tools}} | more


def test_traces_share_their_tools_only_inside_the_library():
    first, second = (tools_of(with_tools(TOOLS), is_private=True).values[0]["attributes"] for _ in range(2))
    assert first["gen_ai.tool.definitions"] is second["gen_ai.tool.definitions"]
    record = json.dumps(with_tools(TOOLS))
    OtelTrace.from_json([record]).spans[0].attribute("gen_ai.tool.definitions")[0]["name"] = "changed"
    assert OtelTrace.from_json([record]).spans[0].attribute("gen_ai.tool.definitions") == TOOLS


@pytest.mark.parametrize("form", [list, json.dumps])
def test_tool_lists_that_open_alike_are_told_apart(form):
    for number in [*range(10), *range(10)]:
        record = with_tools(form([*TOOLS, {"name": f"tool{number}"}]))
        assert tools_of(record, is_private=True).values == [record]


def test_known_tools_under_another_name_stay_where_they_are():
    tools_of(with_tools(TOOLS), is_private=True)
    for record in (with_tools([], definitions=TOOLS), with_tools(TOOLS, definitions=TOOLS)):
        assert tools_of(record, is_private=True).values == [record]


def test_known_tools_still_count_towards_the_depth():
    record = with_tools([*TOOLS, json.loads("[" * 20 + "]" * 20)])
    assert tools_of(record).values == [record]
    assert [fault.reason for _, fault in tools_of(record, depth=10).faults] == ["nesting_too_deep"]


def test_damage_beside_known_tools_is_found_as_anywhere_else():
    whole = json.dumps(with_tools(TOOLS, cost=1)).encode()
    parsed = parse_records([whole, whole.replace(b'"cost": 1', b'"cost": NaN'), whole[:-1] + b", "], 200)
    assert [each["cost"] for each in parsed.values] == [1, None]
    assert [(at, fault.reason) for at, fault in parsed.faults] == [(2, "invalid_json")]
