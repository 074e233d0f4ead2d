"""The compiled build must not crash the interpreter, whatever it is given. `.ci/run` runs the tests on both builds."""

import ast
import graphlib
import json
import os
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from spanloom import ChatConversation, Options, OtelTrace, Reason, convert_trace, jsonio
from spanloom.compiled import is_compiled

ROOT = Path(__file__).parents[1]
SHALLOW = {
    "spanloom.spans.attributes.remove": "one level for each dot in a name of our own",
    "spanloom.spans.attributes._keys": "one level for each dot in a name of our own",
    "spanloom.reconstruct.messages_to_steps._write_divided": "the parts that it passes on divide no further",
    "spanloom.spans.otlp._value": "it counts its depth, and stops at MAX_DEPTH",
    "spanloom.audit.texts._check": "a part's text has no parts",
}
"""Functions that recurse only a few levels, whatever the input, and why."""


def compiled_modules():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    hook, top = build["targets"]["wheel"]["hooks"]["custom"], ROOT / "converters"
    chosen, left = (
        {path for each in hook[key] for path in top.glob(f"spanloom/{each}.py")} for key in ("modules", "but")
    )
    return {
        ".".join(path.relative_to(top).with_suffix("").parts): ast.parse(path.read_text()) for path in chosen - left
    }


def definitions(tree):
    """Each function, method and top-level table of a module, as its name and its node."""
    for node in tree.body:
        for each in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(each, ast.FunctionDef):
                yield each.name, each
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name):
                yield target.id, node


def test_all_recursion_in_compiled_code_is_bounded():
    mentions = {}
    for module, tree in compiled_modules().items():
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        homes = {alias.name: f"{node.module}.{alias.name}" for node in imports for alias in node.names}
        for name, node in definitions(tree):
            is_bounded = "bounded" in map(ast.unparse, getattr(node, "decorator_list", ()))
            if is_bounded or f"{module}.{name}" in SHALLOW:
                continue
            named = mentions.setdefault(f"{module}.{name}", set())
            local = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
            local |= {
                each.id
                for each in ast.walk(node)
                if isinstance(getattr(each, "ctx", None), ast.Store) and isinstance(each, ast.Name)
            }
            for each in ast.walk(node):
                if isinstance(each, ast.Name) and each.id not in local:
                    named.add(homes.get(each.id, f"{module}.{each.id}"))
                elif isinstance(each, ast.Call) and isinstance(method := each.func, ast.Attribute):
                    owner = ast.unparse(method.value)
                    if owner in homes or owner == "self" or owner[:1] == "_":
                        named.add(f"{homes.get(owner, module)}.{method.attr}")
    assert len(mentions) > 300
    graphlib.TopologicalSorter(mentions).prepare()  # Its error names the cycle. Mark one function of it `@bounded`.


def nested(wrap):
    value = "x"
    for _ in range(150_000):
        value = wrap(value)
    return value


def with_each_value_replaced(value, other):
    yield other
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in members:
        for changed in with_each_value_replaced(inner, other):
            copy = value.copy()
            copy[key] = changed
            yield copy


@pytest.mark.parametrize("key", [None, "message", "messages", "content", "items", "0", "spans"])
def test_a_value_nested_without_end_is_an_error_and_no_crash(key):
    deep = nested(lambda inner: [inner] if key is None else {key: inner})
    message = {"role": "assistant", "content": "A", "tool_calls": [{"id": "c", "name": "f", "arguments": {}}]}
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": [{"role": "tool", "tool_call_id": "c", "content": "B"}],
        "gen_ai.output": {"choices": [{"message": message}]},
        "gen_ai.tool.definitions": [{"name": "f", "parameters": {"items": {}}}],
    }
    span = {"trace_id": "t", "span_id": "s", "start_time": 1, "name": "chat", "attributes": attributes}
    converted = 0
    for changed in with_each_value_replaced(span, deep):
        with suppress(ValueError):
            trace = OtelTrace.from_otlp({"spans": [changed, span | {"span_id": "other"}]})
            converted += bool(trace.to_chat().messages and trace.to_otlp())
    assert converted


def chat_span(**attributes):
    said = {
        "input.messages": [{"role": "user", "content": "Q"}],
        "output.messages": [{"role": "assistant", "content": "A"}],
    }
    named = {f"gen_ai.{name}": value for name, value in (said | {"operation.name": "chat"} | attributes).items()}
    return {"trace_id": "t", "span_id": "s", "start_time": 1, "attributes": named}


def test_a_token_limit_stays_a_whole_number():
    (row,) = convert_trace(chat_span(**{"request.max_tokens": 2048}), Options(to=["responses"])).rows("responses")
    assert (repr(row["responses"][0]["max_output_tokens"]), row["losses"]) == ("2048", [])


def test_a_span_that_is_no_dict_is_a_value_error():
    with pytest.raises(ValueError, match="span 1 is a list, not a dict"):
        OtelTrace.from_orq([chat_span(), []])


@pytest.mark.parametrize("depth", [300, 400, 30_000])
def test_json_inside_a_string_is_too_deep_at_the_same_depth_in_both_builds(depth):
    span = chat_span(**{"input.messages": f'[{{"role": "user", "content": {"[" * depth}1{"]" * depth}}}]'})
    assert convert_trace(span).rejection.reason is Reason.NESTING_TOO_DEEP
    with pytest.raises(ValueError, match="nesting_too_deep"):
        OtelTrace.from_json(json.dumps(span))


def test_a_tools_result_nested_without_end_is_a_value_error():
    with pytest.raises(ValueError, match="nesting_too_deep"):
        ChatConversation(messages=[{"role": "tool", "tool_call_id": "c", "content": nested(lambda inner: [inner])}])


def test_a_time_too_large_for_a_float_is_no_time():
    (document,) = convert_trace(chat_span(), Options(to=["atif"])).rows("atif")
    del document["extra"]  # It holds the times of the row that it was written with.
    document["steps"][-1]["extra"] = {"invocation": {"start_timestamp": 10**400, "end_timestamp": -(10**400)}}
    (row,) = convert_trace(document, Options(source="atif", to=["chat", "responses", "otel", "openai-sft"])).rows()
    assert row["ended_at"] is None


def test_a_row_with_a_huge_count_of_losses_can_be_joined():
    (row,) = convert_trace(chat_span()).rows()
    row["losses"] = [{"code": "history_rewritten", "count": 10**400}]
    (joined,) = convert_trace(row, Options(source="chat", sessions="join")).rows()
    assert joined["losses"] == [{"code": "history_rewritten", "count": 2**31}]


@pytest.mark.skipif(not is_compiled(), reason="this is the pure build")
def test_both_builds_make_the_same_of_damaged_traces():
    subprocess.run([sys.executable, "-m", "benchmarks.fuzz.builds", "0", "200"], cwd=ROOT, check=True)


def test_the_version_says_which_build_this_is():
    said = subprocess.check_output([sys.executable, "-m", "spanloom_beam", "--version"], text=True)
    assert said.endswith("(compiled)\n" if is_compiled() else "(pure Python)\n")
    assert is_compiled() == (not jsonio.__file__.endswith(".py"))
    assert os.environ.get("SPANLOOM_TEST_BUILD", said) in said


def test_a_trajectory_is_still_written_after_a_tuple_was_assigned_to_it():
    trajectory = ChatConversation(messages=[{"role": "user", "content": "Hi"}]).to_atif()
    trajectory.steps = tuple(trajectory.steps)
    with pytest.warns(UserWarning, match="Expected `list"):
        assert json.loads(trajectory.to_json())["steps"][0]["message"] == "Hi"
