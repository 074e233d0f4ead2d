"""Any JSON value anywhere in a span gives valid rows or a rejection, and leaves the input as it was."""

import json
import random
from copy import deepcopy
from functools import cache

import atif.v1
import pytest
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam
from pydantic import TypeAdapter

from spanloom.errors import Rejected
from spanloom.spans.layouts import unwrap
from spanloom.spans.parts import READERS, UNTYPED
from spanloom.spans.vocabulary import VOCABULARY
from tests import messy
from tests.cases.checking import all_lines, read_cases

SPANS = [list(unwrap(records)) for records, _ in read_cases().values()]
VALUES = [
    *(None, True, False, 0, -1, 2, 1.5, 1e308, 10**30, float("nan"), float("inf"), "", " ", "x", "\ud83d", "9" * 5000),
    *("[", "{", '[{"role":', '"x"', "[1]", '{"a":NaN}', '["\\ud83d"]', "[REDACTED]", "9999-12-31T23:59:59-12:00", "²"),
    *([], [None], [[]], [{}], ["x"], {}, {"0": None}, {"1": "x"}, {"_value": None}, {"count": 1}, {"\ud83d": 1}),
    *({"type": []}, {"role": {}}, {"role": "tool"}, {"name": "f"}, {"function": {"name": "f", "parameters": 1}}),
    *("user", "assistant", "tool", "system", "chat", "execute_tool", "invoke_agent", "trace", "error", "c1", "root"),
]
KEYS = [
    *("role", "content", "contents", "parts", "type", "id", "name", "arguments", "tool_calls", "function_call", "text"),
    *("response", "refusal", "reasoning", "finish_reason", "message", "messages", "choices", "uri", "data", "modality"),
    *("usage", "cost", "status", "events", "input", "output", "duration", "model", "parent_span_id", "mime_type"),
    *UNTYPED,
]
ATTRIBUTES = [name for names in VOCABULARY.spellings.values() for name in names]
ATTRIBUTES += [*sorted(VOCABULARY.places), "gen_ai.prompt.0.role", "llm.tools.0.tool"]
TOOL = {"type": "function", "name": "look", "description": "Look.", "parameters": {"type": "object", "required": ["q"]}}


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        if key != "trace_id":
            yield value, key
            yield from places(value[key])


def mutated(seed):
    rng = random.Random(seed)
    spans = rng.choice(SPANS) if seed % 3 else list(unwrap(messy.trace(seed, faults={"places", "dialects"})[0]))[:4]
    spans = json.loads(json.dumps(spans))
    for span in spans if seed % 2 else ():  # Neither source of spans defines any tools.
        if isinstance(span.get("attributes"), dict):
            span["attributes"]["gen_ai.tool.definitions"] = [deepcopy(TOOL)]
    for _ in range(rng.choice((1, 2, 4, 8))):
        spots = [spot for span in spans for spot in places(span)]
        (holder, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
        value = rng.choice(VALUES) if rng.random() < 0.7 else other[other_key]
        value, change = json.loads(json.dumps(value)), rng.randrange(7)
        if change == 0 and isinstance(holder, dict):
            holder[rng.choice(KEYS)] = value
        elif change == 1 and isinstance(attributes := rng.choice(spans).get("attributes"), dict):
            attributes[rng.choice(ATTRIBUTES)] = value
        elif change == 2:
            holder[key] = json.dumps(holder[key])[: rng.choice((None, rng.randrange(200)))]
        elif change == 3 and isinstance(holder, dict):
            holder["type"] = rng.choice(list(READERS))
        elif change == 4 and len(spots) > 8:
            del holder[key]
        else:
            holder[key] = value
    return spans


@cache
def openai_types():
    return TypeAdapter(ChatCompletionMessageParam), TypeAdapter(ChatCompletionFunctionToolParam)


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def check(seed):
    """Check the lines of one mutated trace. Returns its chat rows, or none if it was rejected."""
    spans = [span for span in unwrap(mutated(seed)) if isinstance(span, dict)]
    before = json.dumps(spans)
    try:
        lines = all_lines(spans)
    except Rejected:
        return []
    assert json.dumps(spans) == before, seed
    assert all_lines(spans[::-1]) == lines, seed
    documents = {name: [json.loads(line.decode(), parse_constant=refuse) for line in lines[name]] for name in lines}
    atif.v1.Trajectory.model_validate(documents["atif"][0])
    message_type, tool_type = openai_types()
    for row in documents["chat"]:
        for message in row["messages"]:
            # The openai types are lazy about lists: they check an item only when it is read.
            valid = message_type.validate_python(message)
            assert len(list(valid.get("tool_calls", ()))) == len(message.get("tool_calls", ()))
            assert len(list(valid["content"] or ())) == len(message["content"] or ())
        for tool in row["tools"]:
            tool_type.validate_python(tool)
    return documents["chat"]


@pytest.mark.parametrize("batch", range(4))
def test_mutated_spans_convert_or_are_rejected(batch):
    converted = [rows for seed in range(100 * batch, 100 * batch + 100) if (rows := check(seed))]
    # The checks above prove nothing unless most traces convert, and some with tools.
    assert len(converted) > 50
    assert sum(bool(rows[0]["tools"]) for rows in converted) > 10
