"""Depth, times and histories in text: the readings that have a quick way and a thorough one."""

import json
from datetime import UTC, datetime

import pytest

from spanloom import OtelTrace, jsonio
from spanloom.losses import Loss, Losses
from spanloom.spans.values import as_time


@pytest.mark.parametrize("padding", ["", "x" * 30_000, "[{" * 300])
@pytest.mark.parametrize("levels", [1, 7, 8, 9, 40])
def test_depth_counts_levels_and_not_the_brackets_in_texts(levels, padding):
    value = [padding]
    for level in range(levels - 1):
        value = {"a": 1, "b": value} if level % 2 else [0, value]
    assert jsonio.nests_deeper(value, 8, jsonio.dumps(value)) == (levels > 8)


@pytest.mark.parametrize(
    ("value", "microsecond"),
    [
        (1796083200, 0),
        ("1796083200.25", 250_000),
        (1796083200123, 123_000),
        ("1796083200123456", 123_456),
        (1796083200123456999, 123_456),
        ("1796083200123456999", 123_456),
        (1.7960832001e12, 100_000),
    ],
)
def test_a_time_is_exact_in_any_unit(value, microsecond):
    assert as_time(value, Losses()) == datetime(2026, 12, 1, microsecond=microsecond, tzinfo=UTC)


@pytest.mark.parametrize("value", [True, -5, 10**400, "9" * 21, "9" * 5000, "soon", [1]])
def test_what_is_no_time_is_counted(value):
    losses = Losses()
    assert (as_time(value, losses), losses) == (None, {Loss.VALUE_INVALID: 1})


def inputs_of(texts):
    attributes = [{"gen_ai.operation.name": "chat", "gen_ai.input.messages": text} for text in texts]
    spans = [{"span_id": f"s{at}", "attributes": each} for at, each in enumerate(attributes)]
    return [
        ([message.parts[0].content for message in span.input_messages], span.input_losses)
        for span in OtelTrace.from_orq(spans).spans
    ]


@pytest.mark.parametrize("form", [list, lambda messages: dict(enumerate(messages))])
def test_a_history_in_text_that_extends_the_last_reads_as_it_does_alone(form):
    messages = [{"role": "user", "content": f"Question {number}"} for number in range(4)]
    texts = [json.dumps(form(messages[:count])) for count in (1, 3, 4)]
    damaged = [f"{texts[0][:-1]},{texts[0][-1]}", texts[2][:-9], f'{texts[0][:-1]}, "5": {json.dumps(messages[3])}}}']
    for later in [texts[1:], *([text] for text in damaged)]:
        assert inputs_of([texts[0], *later])[1:] == [inputs_of([text])[0] for text in later]
    assert inputs_of(texts)[-1] == ([message["content"] for message in messages], None)


ASKED, ANSWERED = [{"role": "user", "content": "Hi"}], [{"role": "assistant", "content": "Hello"}]


@pytest.mark.parametrize("spell", [json.dumps, lambda value: value])
@pytest.mark.parametrize(
    "recorded",
    [
        {"gen_ai.input.messages": {"0": ASKED}},
        {"gen_ai.input.messages": [ASKED]},
        {"gen_ai.input.messages": {"0": "junk"}, "input.value": ASKED},
        {"gen_ai.input.messages": ["junk"], "input.value": ASKED},
        {"gen_ai.output.messages": {"0": "junk"}, "output.value": ANSWERED},
        {"gen_ai.output.messages": ["junk"], "output.value": ANSWERED},
    ],
)
def test_a_list_of_something_else_is_not_taken_for_the_messages(recorded, spell):
    attributes = {"gen_ai.input.messages": ASKED, "gen_ai.output.messages": ANSWERED} | recorded
    attributes = {"gen_ai.operation.name": "chat"} | {name: spell(value) for name, value in attributes.items()}
    chat = OtelTrace.from_orq([{"span_id": "s", "attributes": attributes}]).to_chat()
    assert chat.model_dump(exclude_none=True)["messages"] == ASKED + ANSWERED


def test_tuples_count_as_levels():
    value = {"a": ((((1,),),),)}
    assert [jsonio.nests_deeper(value, limit, jsonio.dumps(value)) for limit in (4, 5)] == [True, False]
