import pytest

from spanloom import compute_signals
from spanloom.signals import TAG_NAMES, Thresholds, tags_of
from tests.signals.runs import agent, call, letters, run, user, varied

CASES = [
    ("long_autonomous_run", True, [user(), *[agent()] * 231]),
    ("long_autonomous_run", True, [user(0), agent(at=1373)]),
    ("long_autonomous_run", False, [user(0), *[agent(at=1372)] * 230]),
    ("long_autonomous_run", None, [user(), agent()]),
    ("delegation_heavy", False, [user(), agent()]),
    ("delegation_heavy", None, [user()]),
    ("error_heavy", True, [*letters("ABC"), *varied(29)]),
    ("error_heavy", False, [*letters("ABC"), *varied(30)]),
    ("error_heavy", False, letters("AB")),
    ("error_heavy", False, [agent()]),
    ("error_heavy", None, varied(1, status=None)),
    ("tool_churn", True, [*varied(160), *varied(16)]),
    ("tool_churn", True, varied(176, "f", status="error")),
    ("tool_churn", False, letters("a" * 175)),
    ("tool_churn", False, varied(176)),
    ("tool_churn", None, varied(176, "f", status=None)),
    ("tool_loop", True, letters("aaa", status=None)),
    ("tool_loop", True, varied(72, "f")),
    ("tool_loop", True, varied(21, "f", status="error")),
    ("tool_loop", False, varied(20, "f", status="error")),
    ("tool_loop", False, varied(71, "f")),
    ("tool_loop", None, varied(2, "f", status=None)),
    ("stalled", True, letters("abab")),
    ("stalled", True, varied(15, "f", status="error")),
    ("stalled", False, varied(14, "f", status="error")),
    ("stalled", False, [*letters("abab"), agent()]),
    ("stalled", None, varied(2, "f", status=None)),
    ("output_heavy", True, varied(1, content="x" * 58_915)),
    ("output_heavy", True, varied(25, content="x" * 58_000)),
    ("output_heavy", False, varied(1, content="x" * 58_914)),
    ("output_heavy", None, [agent(call(answered=False))]),
    ("inefficient_execution", True, letters("aaa")),
    ("inefficient_execution", True, letters("A", content="")),
    ("inefficient_execution", False, letters("a", content="")),
    ("inefficient_execution", False, letters("a", status=None)),
    ("inefficient_execution", None, letters("a", content="", status=None)),
]


@pytest.mark.parametrize(("tag", "expected", "steps"), CASES)
def test_tags_at_their_edges(tag, expected, steps):
    trajectory = run(*steps)
    assert tags_of(trajectory)[tag] is expected
    report = compute_signals(trajectory)
    result = report.results[tag]
    assert result.value is expected
    assert (tag in report.values(), bool(result.reason)) == (expected is not None,) * 2
    assert bool(result.no_basis) == (expected is None)


@pytest.mark.parametrize(("delegated", "expected"), [(7, False), (8, True)])
def test_delegation(delegated, expected):
    helper = run(*[agent()] * delegated, name="helper")
    assert tags_of(run(agent(call(starts="helper")), agent(), embeds=[helper]))["delegation_heavy"] is expected


def test_explanations_give_the_deciding_facts():
    results = compute_signals(run(user(), *letters("aaa"))).results
    assert results["stalled"].reason == "terminal_answer_present is false; tool_loop_count is 1, above 0"
    assert results["tool_churn"].reason == "tool_call_count is 3, not above 175"
    assert results["long_autonomous_run"].no_basis == (
        "max_autonomous_duration_ms is unknown: no user turn has a timestamp"
    )


def test_own_thresholds_are_used_and_nothing_is_logged(warnings):
    image = {"type": "image", "source": {"media_type": "image/png", "path": "plot.png"}}
    tags = tags_of(run(user(), agent(call(content=[image]))), Thresholds(max_autonomous_steps=1))
    assert tuple(tags) == TAG_NAMES
    assert tags["long_autonomous_run"] is True
    assert warnings == []
