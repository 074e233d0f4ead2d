import asyncio

import pytest
from pydantic import BaseModel

from spanloom import Message, compute_signals, signal_evaluators
from spanloom.signals import TAG_NAMES, Thresholds
from tests.signals.runs import agent, letters, run, user, varied

LOOPING = run(user(), *letters("aaa"))


class ForeignChat(BaseModel):
    messages: list[dict]


def score(output, tag="tool_loop", **options):
    [evaluator] = signal_evaluators(tag, **options)
    return asyncio.run(evaluator["scorer"]({"data": None, "output": output}))


def test_there_is_one_evaluator_per_tag():
    assert tuple(evaluator["name"] for evaluator in signal_evaluators()) == TAG_NAMES
    with pytest.raises(ValueError, match="no tag 'loop'"):
        signal_evaluators(["stalled", "loop"])


def test_a_fired_tag_fails_and_a_quiet_one_passes():
    explanation = "tool_loop fired: tool_loop_count is 1, above 0"
    assert score(LOOPING) == {"value": True, "pass": False, "explanation": explanation}
    quiet = score(LOOPING, thresholds=Thresholds(tool_loop_count=1))
    assert (quiet.value, quiet.pass_) == (False, True)


def test_missing_evidence_neither_passes_nor_fails():
    result = score(run(*varied(2, "f", status=None)))
    assert (result.value, result.pass_) == (None, None)
    assert "is not recorded" in result.explanation


@pytest.mark.parametrize(
    "output",
    [None, "secret", 3, [], ["secret"], {"answer": "secret"}, {"steps": "secret"}, {"spans": []}, [{"role": "secret"}]],
)
def test_what_is_not_a_run_is_inconclusive_and_not_quoted(output):
    result = score(output)
    assert (result.value, result.pass_) == (None, None)
    assert result.explanation.startswith("The output cannot be tagged: ")
    assert "secret" not in result.explanation
    with pytest.raises(ValueError):
        compute_signals(output)


@pytest.mark.parametrize(
    "shape",
    [
        lambda run: run.to_chat(),
        lambda run: run.to_responses(),
        lambda run: run.to_otel(),
        lambda run: run.to_json_dict(),
        lambda run: run.to_chat().model_dump(),
        lambda run: run.to_responses().model_dump(),
        lambda run: run.to_otel().model_dump(mode="json"),
        lambda run: run.to_chat().messages,
        lambda run: run.to_chat().model_dump()["messages"],
        lambda run: ForeignChat(**run.to_chat().model_dump()),
    ],
)
def test_every_shape_of_a_run_is_tagged(shape):
    output = shape(LOOPING)
    assert score(output, "stalled").value is True
    assert compute_signals(output).values()["max_autonomous_steps"] == 6


def test_a_list_may_mix_models_and_dicts():
    mixed = [Message(role="user", content="Hi"), {"role": "assistant", "content": "Hello."}]
    assert compute_signals(mixed).values() == compute_signals(run(user(), agent())).values()
